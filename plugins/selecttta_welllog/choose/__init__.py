"""Choose: which curve and which lap each piece of a path belongs to."""
