"""The views of a text."""
