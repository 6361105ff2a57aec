"""Views that undo damage to a text, and leave sound text alone."""
