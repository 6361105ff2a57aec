"""The commands that every modality shares, and their flags."""

import argparse
from collections.abc import Iterable, Mapping
from typing import Any

from selecttta import registry
from selecttta.cli.flags import add_model_flag, add_source_flags, add_tta_flags, comma_separated
from selecttta.hooks import Command
from selecttta.io import json_line

_FIXED_BY_SWEEPS = ("--aggregate", "--keep-label", "--adaptive", "--gate")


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


def _study_arguments(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    parser.add_argument("data", metavar="DATA", help="a labelled file or folder")
    parser.add_argument("--sample", type=int, help="use at most so many examples, drawn at random")
    add_model_flag(parser)
    add_tta_flags(parser, without=without)
    add_source_flags(parser)
    parser.set_defaults(progress=True)


def _report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="OUT", help="write the figures, and a row per example")
    parser.add_argument("--csv", metavar="OUT", help="write the figures as CSV")
    parser.add_argument("--report", metavar="OUT.html", help="write a page with plots and changed examples")


def _evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    _study_arguments(parser)
    _report_arguments(parser)
    parser.add_argument(
        "--methods", nargs="*", help="aggregators and presets to add (default: mean max vote)"
    )
    parser.add_argument("--threshold", type=float, help="count the scores that TTA moves across this")
    parser.add_argument("--threshold-label", help="whose score that is (default: the top label's)")


def _ablate_arguments(parser: argparse.ArgumentParser) -> None:
    _study_arguments(parser, without=("--roles", "--n-views", "--seed", *_FIXED_BY_SWEEPS))
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the report and the cache")
    sweep = parser.add_argument_group("what to vary")
    sweep.add_argument("--roles", nargs="+", help="role sets such as gold gold+bonus (default: all 15)")
    sweep.add_argument("--n-views", nargs="+", type=_integers, action=_Flat, help="such as 1 2 4, or 1-32")
    sweep.add_argument(
        "--alphas", nargs="+", type=_numbers, action=_Flat, help="default: 0 0.25 0.5 0.75 0.9"
    )
    sweep.add_argument("--seeds", nargs="+", type=_integers, action=_Flat, help="default: 0")
    sweep.add_argument("--aggregates", nargs="*", help="default: mean max vote smote")
    sweep.add_argument("--judges", nargs="*", help="default: original familiarity")
    sweep.add_argument("--policies", nargs="+", help="other view sets, such as policy1 swap+delete")


def _tune_arguments(parser: argparse.ArgumentParser) -> None:
    chosen = ("--preset", "--config", "--views", "--roles", "--n-views", "--alpha")
    _study_arguments(parser, without=(*chosen, *_FIXED_BY_SWEEPS))
    _report_arguments(parser)
    parser.add_argument("--out", required=True, metavar="CONFIG", help="the config file to write")
    parser.add_argument("--budget", type=float, help="most passes per input, on average (default: 4)")
    parser.add_argument("--candidates", nargs="+", help="view sets to compare, such as repair+policy6")
    parser.add_argument(
        "--seeds", nargs="+", type=_integers, action=_Flat, help="a gain must hold with each (default: 0 1 2)"
    )
    parser.add_argument("--cache", metavar="FILE", help="keep the model's outputs here for later runs")


def _integers(text: str) -> list[int]:
    bounds = [part.split("-") for part in comma_separated(text)]
    return [number for ends in bounds for number in range(int(ends[0]), min(int(ends[-1]), 10**4) + 1)]


def _numbers(text: str) -> list[float]:
    return [float(part) for part in comma_separated(text)]


class _Flat(argparse.Action):
    def __call__(self, parser: object, namespace: Any, values: Any, option_string: object = None) -> None:
        setattr(namespace, self.dest, [value for group in values for value in group])


def _print_records(records: Iterable[Mapping[str, Any]] | None) -> None:
    for record in records or ():
        print(json_line(record), end="", flush=True)


def commands() -> dict[str, Command]:
    """The shared commands, then the plugins'."""
    shared = [
        Command(
            "classify",
            "Label each record of a file or folder.",
            "selecttta.classification:classify",
            _classify_arguments,
            _print_records,
        ),
        Command(
            "explain",
            "Show one input's views, their roles and the mixed answer.",
            "selecttta.classification:explain",
            _explain_arguments,
        ),
        Command(
            "evaluate",
            "Measure on labelled data whether TTA helps, and what it costs.",
            "selecttta.evaluation.comparison:evaluate",
            _evaluate_arguments,
        ),
        Command(
            "ablate",
            "Vary roles, views, weight, judge and aggregator on labelled data.",
            "selecttta.evaluation.ablation:ablate",
            _ablate_arguments,
        ),
        Command(
            "tune",
            "Pick settings for a cost budget from labelled data, and save them.",
            "selecttta.evaluation.tuning:tune",
            _tune_arguments,
        ),
        Command("plugins", "List the plugins and what they offer.", "selecttta.cli.commands:plugins"),
    ]
    return {command.name: command for command in shared} | registry.commands()


def plugins() -> str:
    """A readable list of the plugins, their tasks, views, presets, aggregators and commands."""
    manager, faults = registry.load()
    lines = ["plugins"]
    lines += [
        f"  {name}: {manager.get_canonical_name(plugin)}" for name, plugin in manager.list_name_plugin()
    ]
    lines += [f"  {fault}" for fault in faults]
    for task in registry.tasks():
        lines.append(f"task {task}")
        lines.append(f"  views: {', '.join(registry.views(task))}")
        lines.append(f"  presets: {', '.join(registry.presets(task))}")
    lines.append(f"aggregators: {', '.join(registry.aggregators())}")
    lines.append(f"commands: {', '.join(commands())}")
    return "\n".join(lines)
