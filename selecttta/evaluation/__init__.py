"""Does TTA help this model, and what does it cost? `evaluate`, `ablate` and `tune`."""
