"""A report as one self-contained HTML page."""

import base64
import html
import io
from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selecttta.evaluation.report import CURVE, Report, Result
from selecttta.io.render import html_table

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem; }
.verdict { font-size: 1.1rem; background: #eef3fa; border-left: 4px solid #2f6fb7; padding: .7rem 1rem; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1rem; }
.plots img { width: 100%; max-width: 36rem; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem .7rem; border-bottom: 1px solid #dde3ea; }
.figures td { white-space: nowrap; }
summary, h2 { font-size: 1.15rem; font-weight: 600; margin: 1.4rem 0 .4rem; }
"""
_LONGEST_EXAMPLE = 600


def page(report: Report) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{html.escape(report.title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{_STYLE}</style><body>{body(report)}</body></html>\n"
    )


def body(report: Report) -> str:
    tables = report.tables()
    parts = [f'<h1>{html.escape(report.title)}</h1><p class="verdict">{html.escape(report.verdict)}</p>']
    parts += [f"<p>{html.escape(note)}</p>" for note in report.notes]
    parts.append(f'<div class="table figures">{html_table(tables.pop(""))}</div>')
    plots = {
        "Gain against views": _against_views,
        "Gain against cost": _against_cost,
        "Roles": _roles,
        "Reliability": _reliability,
    }
    parts.append(f'<div class="plots">{"".join(_picture(report, *plot) for plot in plots.items())}</div>')
    for group, rows in tables.items():
        opened = "" if group == CURVE else " open"
        table = f'<div class="table figures">{html_table(rows)}</div>'
        parts.append(
            f"<details{opened}><summary>{html.escape(group.capitalize())}</summary>{table}</details>"
        )
    total = sum(report.results[1].change[4:])
    parts.append(f"<h2>Examples that changed ({len(report.changed)} of {total})</h2>")
    if report.changed:
        header = ("", "input", "truth", "one pass", "with TTA")
        rows = [[cell[:_LONGEST_EXAMPLE] for cell in row] for row in (header, *report.changed)]
        parts.append(f'<div class="table">{html_table(rows)}</div>')
    return "\n".join(parts)


def _picture(report: Report, title: str, draw: Callable[[Report, Axes], None]) -> str:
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
    encoded = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{encoded}">'


def _gains(report: Report, axes: Axes, results: list[Result]) -> list[list[float]]:
    """Label the axis of gains, and return their means and the two ends of their intervals."""
    scale, unit = (100, " (points)") if report.scorer.is_share else (1, "")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_ylabel(f"change in {report.scorer.headline}{unit}")
    return [[scale * result.change[part] for result in results] for part in range(3)]


def _against_views(report: Report, axes: Axes) -> None:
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


def _against_cost(report: Report, axes: Axes) -> None:
    for result in report.results[1:]:
        if result.group in ("", "aggregator", "policy", "best of each view set"):
            [mean], [low], [high] = _gains(report, axes, [result])
            [point] = axes.plot(result.passes, mean, marker="o", linestyle="", label=result.name)
            axes.vlines(result.passes, low, high, color=point.get_color(), alpha=0.35)
    axes.plot(1, 0, marker="s", color="grey", linestyle="", label="one pass")
    axes.set_xlabel("passes per input")


def _roles(report: Report, axes: Axes) -> None:
    for shift, key, label in ((-0.2, "views", "share of views"), (0.2, "empty", "inputs where it is empty")):
        if shares := [100 * role[key] for role in report.roles.values()]:
            axes.bar([place + shift for place in range(len(shares))], shares, 0.4, label=label)
    axes.set_xticks(range(len(report.roles)), report.roles)
    axes.margins(y=0.3)
    axes.set_ylabel("%")


def _reliability(report: Report, axes: Axes) -> None:
    for name, bins in report.reliability.items():
        if bins:
            said, right, counts = zip(*bins, strict=True)
            [line] = axes.plot(said, right, linewidth=1, label=name)
            areas = [8 + 200 * count / sum(counts) for count in counts]
            axes.scatter(said, right, areas, color=line.get_color(), alpha=0.7)
    if axes.has_data():
        axes.axline((1, 1), slope=1, color="grey", linewidth=0.8, linestyle="--")
        axes.set(xlabel="confidence (a dot's area shows its count)", ylabel="accuracy")
