"""The core's own commands and aggregators, offered through the same hooks as a plugin's."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from selecttta.commands.flags import add_model_flag, add_source_flags, add_tta_flags
from selecttta.hooks import Command, hookimpl

if TYPE_CHECKING:
    from selecttta.mixing import Aggregator


def _classify_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", help="a file, a folder, or - for standard input")
    parser.add_argument("--out", help="a .jsonl or .csv file (default: JSON lines on standard output)")
    add_model_flag(parser)
    add_tta_flags(parser)
    add_source_flags(parser)
    parser.set_defaults(progress=True, stream=True)


def _explain_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="INPUT", help="a text, or an image file")
    add_model_flag(parser)
    add_tta_flags(parser)
    add_source_flags(parser, reading=False)


def _print_records(records: Iterable[Mapping[str, Any]] | None) -> None:
    for record in records or ():
        print(json.dumps(record), flush=True)


@hookimpl
def selecttta_commands() -> list[Command]:
    return [
        Command(
            "classify",
            "Label each record of a file or folder.",
            "selecttta.commands.classifying:classify",
            _classify_arguments,
            _print_records,
        ),
        Command(
            "explain",
            "Show one input's views, their roles and the mixed answer.",
            "selecttta.commands.classifying:explain",
            _explain_arguments,
        ),
        Command("plugins", "List the plugins and what they offer.", "selecttta.commands.listing:plugins"),
    ]


@hookimpl
def selecttta_aggregators() -> Mapping[str, Aggregator]:
    from selecttta.mixing import AGGREGATORS

    return AGGREGATORS
