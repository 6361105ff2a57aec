"""A report as one self-contained HTML page."""

import base64
import io
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selecttta.evaluation.figures import CURVE, Figures, Result, in_words
from selecttta.evaluation.tables import CLASSES, MEASURES, method_name, tables
from selecttta.io import render_page

_LONGEST_EXAMPLE = 600
_MOST_CHANGES = 1000
_LONGEST_OPEN_TABLE = 32
_CAPTIONS = {
    MEASURES: "The verdict does not rest on these.",
    CLASSES: "Each pair is one pass, then TTA. Examples are counted under their true class.",
    "selection": "Which views are mixed, at the same weight for the original.",
    "alpha": "The original's largest weight.",
    "judge": "What a view should be similar to: the original, or what the model knows (familiarity).",
    "kind of view": "Without the copies of one kind, and with those alone. A copy can be of several kinds.",
}


def page(report: Figures, *, whole: bool = True) -> str:
    """With `whole=False`, only the body, for a notebook."""
    plots = {
        "Gain against views": _against_views,
        "Gain against cost": _against_cost,
        "Roles": _roles,
        "Reliability": _reliability,
    }
    shown = tables(report)
    return render_page(
        __package__,
        "page.html",
        report=report,
        whole=whole,
        tables=shown,
        folded={CURVE, *(title for title, rows in shown.items() if len(rows) > _LONGEST_OPEN_TABLE)},
        captions=_CAPTIONS,
        plots={title: _picture(report, title, draw) for title, draw in plots.items()},
        changed=report.changed[:_MOST_CHANGES],
        longest=_LONGEST_EXAMPLE,
        encoded=_encoded,
    )


def _encoded(picture: bytes) -> str:
    return base64.b64encode(picture).decode()


def _picture(report: Figures, title: str, draw: Callable[[Figures, Axes], None]) -> str:
    figure = Figure(figsize=(5.6, 3.6))
    figure.subplots_adjust(0.14, 0.15, 0.97, 0.9)
    axes = figure.subplots()
    draw(report, axes)
    if not axes.has_data():
        return ""
    axes.set_title(title, loc="left", fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return _encoded(picture.getvalue())


def _gains(report: Figures, axes: Axes, results: list[Result]) -> list[list[float]]:
    """Label the axis of gains, and return their means and the two ends of their intervals."""
    scale, unit = (100, " (points)") if report.scorer.is_share else (1, "")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_ylabel(f"change in {in_words(report.scorer.headline)}{unit}")
    return [[scale * result.change[part] for result in results] for part in range(3)]


def _against_views(report: Figures, axes: Axes) -> None:
    curves: dict[str, list[Result]] = {}
    for result in report.results:
        if result.group == CURVE:
            curves.setdefault(result.settings["aggregate"], []).append(result)
    for place, (name, results) in enumerate(curves.items()):
        counts = [result.settings["n_views"] for result in results]
        mean, low, high = _gains(report, axes, results)
        axes.plot(counts, mean, marker="o", markersize=4, label=name)
        if place == 0:
            axes.fill_between(counts, low, high, alpha=0.12, label=f"95% interval of {name}")
        axes.set_xscale("log", base=2)
        ticks = [count for count in counts if count.bit_count() == 1 or count == counts[-1]]
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_xlabel("views")


def _against_cost(report: Figures, axes: Axes) -> None:
    for result in report.results[1:]:
        if result.group in ("", "aggregator", "policy", "best of each view set"):
            [mean], [low], [high] = _gains(report, axes, [result])
            [point] = axes.plot(result.passes, mean, marker="o", linestyle="", label=method_name(result))
            axes.vlines(result.passes, low, high, color=point.get_color(), alpha=0.35)
    axes.plot(1, 0, marker="s", color="grey", linestyle="", label="one pass")
    axes.set_xlabel("passes per input")
    axes.set_xlim(right=axes.get_xlim()[1] + 0.6 * np.ptp(axes.get_xlim()))  # Room for the legend.


def _roles(report: Figures, axes: Axes) -> None:
    for shift, key, label in ((-0.2, "views", "share of views"), (0.2, "empty", "inputs where it is empty")):
        if shares := [100 * role[key] for role in report.roles.values()]:
            axes.bar([place + shift for place in range(len(shares))], shares, 0.4, label=label)
    axes.set_xticks(range(len(report.roles)), report.roles)
    axes.margins(y=0.3)
    axes.set_ylabel("%")


def _reliability(report: Figures, axes: Axes) -> None:
    for result in report.results[:2]:
        if bins := report.reliability[result.name]:
            said, right, counts = zip(*bins, strict=True)
            [line] = axes.plot(said, right, linewidth=1, label=method_name(result))
            areas = [8 + 200 * count / sum(counts) for count in counts]
            axes.scatter(said, right, areas, color=line.get_color(), alpha=0.7)
    if axes.has_data():
        axes.axline((1, 1), slope=1, color="grey", linewidth=0.8, linestyle="--")
        axes.set(xlabel="confidence (a dot's area shows its count)", ylabel="accuracy")
