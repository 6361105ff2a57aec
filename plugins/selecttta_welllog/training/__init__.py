"""The trainers of the shipped weights."""
