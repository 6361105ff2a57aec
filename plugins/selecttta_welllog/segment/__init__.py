"""Segment: each pixel's chance of being on a solid or a dashed curve."""
