"""Errors of traced curves, and their scorer for `selecttta evaluate`."""
