"""The method itself, for any modality. Start with engine.py."""
