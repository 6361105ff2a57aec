"""The `selecttta` command. It imports a subcommand's code only to run it."""

import argparse
import atexit
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from selecttta.cli.commands import commands
from selecttta.errors import OptionError, SelectTTAError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see {self.prog} --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="selecttta", description="Selective test-time augmentation for frozen models.")
    parser.add_argument("--version", action="version", version=metadata.version("selecttta"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in commands().items():
        command.add_arguments(subparsers.add_parser(name, help=command.help, description=command.help))
    return parser


def _spare_full_collections() -> None:
    """They walk all that torch and transformers import: a second, between start-up and exit.

    Only for a process that is the command's own.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 300)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if argv is None:
        _spare_full_collections()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        flags = vars(build_parser().parse_args(argv))
        command = commands()[flags.pop("command")]
        keywords = {name: value for name, value in flags.items() if value is not None}
        return command.show(pkgutil.resolve_name(command.function)(**keywords)) or 0
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (SelectTTAError, OSError) as error:
        print(f"selecttta: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("selecttta: interrupted", file=sys.stderr)
        return 130
