"""Seeded, procedural well logs with exact truth."""

from selecttta_welllog.synthetic.log import GeneratedLog, Stroke, generate_log
from selecttta_welllog.synthetic.photo import at_a_slant, photograph
from selecttta_welllog.synthetic.shapes import random_shape

__all__ = ["GeneratedLog", "Stroke", "at_a_slant", "generate_log", "photograph", "random_shape"]
