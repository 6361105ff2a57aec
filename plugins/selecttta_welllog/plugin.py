"""The entry point. It imports nothing heavy, so that `selecttta --help` stays quick."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from selecttta import Command, Source, hookimpl
from selecttta.cli import add_tta_flags
from selecttta.hooks import Deferred
from selecttta.io import open_text
from selecttta_vision.files.folders import files_read

WEIGHTS = Source(
    "segmentation",
    claims=bool,
    read=list,
    load=Deferred("selecttta_welllog.segment.weights:load_unet"),
    default_model="dice",
)
"""Only ever used to load a model."""
_MODEL_HELP = "dice (default), tversky, a .safetensors file from train_unet, or module:factory"
_DEVICE_HELP = "where the model runs, such as cpu or cuda:0"


class _GroupByTrack(argparse.Action):
    """Collects --track and --curve in order: each curve belongs to the edges before it."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        groups = namespace.track = namespace.track or [{"track": [], "curve": []}]
        if self.const == "track" and groups[-1]["track"] and groups[-1]["curve"]:
            groups.append({"track": [], "curve": []})
        groups[-1][self.const].append(value)


def _scan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scan", help="a scan or photo of a log: an image or a PDF")
    parser.add_argument("--page", type=int, help="the page of a PDF or TIFF, from 1")
    parser.add_argument("--rotate", type=int, choices=(0, 90, 180, 270), help="turn the scan clockwise first")


def _digitize_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    grouped: dict[str, Any] = {"action": _GroupByTrack, "dest": "track", "required": True}
    _scan_arguments(parser)
    add("--track", const="track", metavar="X0:X1[@ROW]", help="a track's edges in pixels", **grouped)
    add(
        "--curve",
        const="curve",
        metavar="NAME:UNIT:LEFT:RIGHT",
        help="a curve of the track before it; add :log, :dashed, a colour, or more values of its scale",
        **grouped,
    )
    add("--depth", action="append", required=True, metavar="ROW=DEPTH", help="a depth tie; give two or more")
    add("--depth-unit", required=True, choices=("ft", "m"))
    add("--out", required=True, help="a .las or .csv file")
    add("--step", type=float, help="the depth between samples (default: one or two rows' worth)")
    add("--fixed-edges", action="store_true", help="take the edges as given, and do not follow the track")
    add("--backup", action="append", metavar="NAME:LEFT:RIGHT", help="a curve's scale after it wraps")
    add("--pick", action="append", metavar="NAME@ROW=X", help="a point that a curve passes through")
    add("--erase", action="append", metavar="NAME@TOP:BOTTOM", help="rows in which a curve is to be NULL")
    add("--draw", action="append", metavar="NAME@ROW=X,ROW=X", help="a stretch of a curve, point by point")
    add("--lap", action="append", metavar="NAME@TOP:BOTTOM=main", help="or =backup: the scale in these rows")
    add(
        "--min-confidence",
        type=float,
        help="NULL below this chance of being right (default: 0.9)",
    )
    add("--linear-depth", action="store_true", help="take the ties as given, and ignore the depth lines")
    add("--header", action="append", metavar="NAME[.UNIT]=VALUE", help="a further field of the LAS header")
    add("--well", help="the well's name, for the LAS header")
    add("--uwi", help="the unique well identifier, for the LAS header")
    add("--overlay", help="a .png or .html file to check the traces on (default: beside --out)")
    add("--bench", metavar="PAGE.html", help="also write a page that compares one to eight passes")
    add("--save-settings", metavar="FILE.json", help="save this run for `selecttta replay`")
    add("--model", help=_MODEL_HELP)
    add("--outputs", help="what a factory's model returns: logits (default) or probabilities")
    add("--device", help=_DEVICE_HELP)
    add_tta_flags(parser)
    parser.set_defaults(progress=True)


def _preview_arguments(parser: argparse.ArgumentParser) -> None:
    _scan_arguments(parser)
    parser.add_argument("--out", required=True, help="a .png file, or an .html page to click the settings on")
    parser.add_argument("--rows", metavar="TOP:BOTTOM", help="show only these rows, larger")


def _replay_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", help="a file from digitize --save-settings, or a folder of them")
    parser.add_argument("--model", help=f"in place of the saved one: {_MODEL_HELP}")
    parser.add_argument("--device", help=_DEVICE_HELP)
    parser.set_defaults(progress=True)


def _training_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, help="the .safetensors file; run again to resume")
    parser.add_argument("--loss", choices=("dice", "tversky"), help="default: dice")
    parser.add_argument("--start", metavar="WEIGHTS", help="tune these: dice, tversky or a .safetensors file")
    parser.add_argument("--logs", type=int, help="how many logs to generate, split 80/20 (default: 15000)")
    parser.add_argument("--epochs", type=int, help="default: 9")
    parser.add_argument("--batch", type=int, help="logs per step (default: 8)")
    parser.add_argument("--seed", type=int, help="default: 0")
    parser.add_argument("--device", help=_DEVICE_HELP)


def _report(result: object) -> None:
    print(result, file=sys.stderr)


def _report_each(outcomes: Mapping[str, object]) -> int:
    for file, outcome in outcomes.items():
        _report(
            f"selecttta: error: {file}: {outcome}" if isinstance(outcome, Exception) else f"{file}: {outcome}"
        )
    return 2 * any(isinstance(outcome, Exception) for outcome in outcomes.values())


def _traces(argument: str) -> Iterator[Path]:
    for labels in Path(argument).glob("*.csv") if os.path.isdir(argument) else ():
        with open_text(labels.open("rb")) as file, suppress(UnicodeError):
            if {"row", "column"} <= set(re.findall(r"\w+", file.read(1000).lower())):
                yield labels


# Sources are asked in the reverse of this order, and the vision plugin claims any folder of images.
@hookimpl(trylast=True)
def selecttta_sources() -> list[Source]:
    return [
        Source(
            "segmentation",
            lambda argument: any(_traces(argument)),
            Deferred("selecttta_welllog.evaluation.scorer:read_windows"),
            Deferred("selecttta_welllog.segment.segmenter:wrap_segmenter"),
            default_model="dice",
            scorer=Deferred("selecttta_welllog.evaluation.scorer:CurveScorer"),
            files=lambda folder: [*_traces(folder), *files_read(folder)],
        )
    ]


@hookimpl
def selecttta_commands() -> list[Command]:
    return [
        Command(
            "digitize",
            "Turn the curves of a paper well log into a LAS or CSV file.",
            "selecttta_welllog.commands.digitize:digitize",
            _digitize_arguments,
            _report,
            models=WEIGHTS,
        ),
        Command(
            "preview",
            "Draw a well log with pixel rulers and the tracks found on it.",
            "selecttta_welllog.commands.preview:preview",
            _preview_arguments,
        ),
        Command(
            "replay",
            "Digitize again from a settings file, or from each one in a folder.",
            "selecttta_welllog.commands.replay:replay",
            _replay_arguments,
            _report_each,
        ),
        Command(
            "train_unet",
            "Train the well-log U-Net on generated logs.",
            "selecttta_welllog.training.unet:train_unet",
            _training_arguments,
        ),
    ]
