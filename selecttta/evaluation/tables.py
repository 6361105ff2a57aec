"""A study's figures as tables of text, each narrow enough for a page."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from selecttta.evaluation.figures import Figures, Result, in_words, shown_p

Table = list[list[str]]
MEASURES, CLASSES = "other measures", "each class"
_IN_WORDS = {"single": "one pass", "selecttta": "with TTA", "stta": "STTA, every view"}
_MOST_MEASURES = 24
_NO_SHARES = ("log_loss", "crossed_up", "crossed_down")


def tables(report: Figures) -> dict[str, Table]:
    """By title. The main table's is empty."""
    groups: dict[str, list[Result]] = {}
    for result in report.results:
        groups.setdefault(result.group, []).append(result)
    roles = [[role, f"{each['views']:.1%}", f"{each['empty']:.1%}"] for role, each in report.roles.items()]
    made = {
        "": _methods(report, groups[""]),
        MEASURES: _measures(report, groups[""]),
        CLASSES: _classes(report),
        **{group: _methods(report, results) for group, results in groups.items() if group},
        "share of each role": [["role", "of all views", "inputs where it is empty"], *roles],
    }
    return {title: rows for title, rows in made.items() if len(rows) > 1}


def method_name(result: Result) -> str:
    return result.name if result.group else _IN_WORDS.get(result.name, result.name)


def _methods(report: Figures, results: Sequence[Result]) -> Table:
    headline = report.scorer.headline
    header = ["method", _heading(report, headline), "change [95% interval]", "p-value", "fixed", "broken"]
    rows = [[*header, "passes", "milliseconds"]]
    for result in results:
        figures = report.figures(result)
        counts = (f"{figures[name]:.1f}".removesuffix(".0") for name in ("fixed", "broken"))
        compared = [report.shown_change(result.change), shown_p(result.change), *counts]
        rows.append(
            [
                method_name(result),
                report.shown(result.metrics[headline]),
                *([""] * 4 if result is report.results[0] else compared),
                f"{result.passes:.2f}",
                "" if result.seconds is None else f"{1000 * result.seconds:.1f}",
            ]
        )
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def _measures(report: Figures, results: Sequence[Result]) -> Table:
    """A row per measure, as there may be several for every class."""
    in_class_table = {f"{report.scorer.overlap}_{each['name']}" for each in report.classes}
    names = [name for name in results[0].metrics if name not in {report.scorer.headline, *in_class_table}]
    rows = [
        [
            _heading(report, name),
            *(_figure(report, name, each.metrics.get(name, math.nan)) for each in results),
        ]
        for name in names[:_MOST_MEASURES]
    ]
    return [["measure", *map(method_name, results)], *rows]


def _classes(report: Figures) -> Table:
    measures = (report.scorer.overlap, "precision", "recall")

    def moved(each: Mapping[str, Any], measure: str) -> str:
        pair = (each[method][measure] for method in ("single", "selecttta"))
        return " -> ".join("none" if value is None else f"{100 * value:.1f}" for value in pair)

    rows = [
        [
            each["name"],
            str(each["examples"]),
            *(moved(each, measure) for measure in measures),
            str(each["fixed"]),
            str(each["broken"]),
        ]
        for each in sorted(report.classes, key=lambda each: -each["fixed"] - each["broken"])
    ]
    return [["class", "examples", *(f"{in_words(name)}, %" for name in measures), "fixed", "broken"], *rows]


def _heading(report: Figures, metric: str) -> str:
    return in_words(metric) + ", %" * (report.scorer.is_share and metric not in _NO_SHARES)


def _figure(report: Figures, metric: str, value: float) -> str:
    return f"{round(value, 4):g}" if metric in _NO_SHARES else report.shown(value)
