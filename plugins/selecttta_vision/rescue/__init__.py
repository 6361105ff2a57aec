"""Finds what is wrong with an image, and makes the copies that undo it."""
