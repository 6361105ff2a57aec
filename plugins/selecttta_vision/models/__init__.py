"""Adapters and wrappers for each kind of image model."""
