"""Adapters and wrappers for each kind of text model."""
