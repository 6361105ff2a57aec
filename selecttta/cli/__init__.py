"""The command line, and the flags that a plugin's command can share with it."""

from selecttta.cli.flags import add_model_flag, add_source_flags, add_tta_flags, comma_separated
from selecttta.cli.program import build_parser, main

__all__ = ["add_model_flag", "add_source_flags", "add_tta_flags", "build_parser", "comma_separated", "main"]
