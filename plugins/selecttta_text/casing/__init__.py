"""Restores the case of text that is all lower case, all capitals or a headline."""
