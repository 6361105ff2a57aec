"""Trace: the paths that strokes take down a strip."""
