"""The page on which a user checks traces, clicks settings and corrections, and saves them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selecttta import OptionError
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.plan.notation import Curve
from selecttta_welllog.results import Digitized, TracedTrack, values_of
from selecttta_welllog.write.overlay import colour_of, depth_labels
from selecttta_welllog.write.pages import data_url, numbers, write_html

Storable = Callable[[Path], tuple[Mapping[str, Any], Sequence[str]]]
"""Gives the settings as they would be stored in a file, and those of their keys that are paths."""
_WIDEST, _MOST_PIXELS, _BAND_ROWS = 1800, 90_000_000, 2048
_MOST_POINTS = 60_000


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def write_editor(
    path: Path, scan: Scan, box: Box, storable: Storable, result: Digitized | None = None
) -> None:
    """Show a part of the scan as it is, so that every click is a row and a column of it."""
    top, bottom, left, right = box
    zoom = min(1.0, _WIDEST / (right - left), np.sqrt(_MOST_PIXELS / ((right - left) * (bottom - top))))
    data: dict[str, Any] = {"box": box._asdict(), "curves": [], "edges": [], "labels": [], "ties": None}
    try:
        data["settings"], data["paths"] = storable(path)
        refusal = ""
    except OptionError as error:
        data["settings"], refusal = None, str(error)
    if result:
        data |= _traced(result)
    spans = [(start, min(start + _BAND_ROWS, bottom)) for start in range(top, bottom, _BAND_ROWS)]
    bands = ((stop - start, data_url(scan.shrunk(start, stop, left, right, zoom))) for start, stop in spans)
    write_html(path, "editor.html", data=data, bands=bands, box=box, refusal=refusal, result=result)


def write_overlay(result: Digitized, path: Path, storable: Storable) -> None:
    strips = [track.strip for track in result.tracks]
    left, right = min(strip.left.min() for strip in strips), max(strip.right.max() for strip in strips)
    # The depths are printed beside the tracks.
    margin = 0.35 * float(np.median(strips[0].right - strips[0].left))
    rows = strips[0].top, strips[0].top + len(strips[0].left)
    box = Box(*rows, int(max(0, left - margin)), int(min(result.scan.width, right + margin)))
    write_editor(path, result.scan, box, storable, result)


def _traced(result: Digitized) -> dict[str, object]:
    edges = []
    for track in result.tracks:
        rows = np.r_[0 : len(track.strip.pixels) : 16, len(track.strip.pixels) - 1]
        sides = (track.strip.on_scan(rows, np.full(len(rows), side)) for side in (0.0, 1.0))
        edges += [{"rows": numbers(y, ".1f"), "columns": numbers(x, ".1f")} for y, x in sides]
    return {
        "curves": [_describe(result, track, curve) for track in result.tracks for curve in track.curves],
        "edges": edges,
        "labels": depth_labels(result),
        "ties": {"rows": result.ties.rows, "depths": result.ties.depths, "unit": result.depth_unit},
    }


def _describe(result: Digitized, track: TracedTrack, curve: Curve) -> dict[str, object]:
    trace = track.traces[curve.name]
    some = np.arange(0, len(trace.lap), 1 + len(trace.lap) // _MOST_POINTS)
    values = values_of(curve, trace)[some]
    rows, columns = track.strip.on_scan(some, np.nan_to_num(trace.guess[some], nan=0.5))
    gaps = result.ties.row_at(np.array([gap[:2] for gap in result.curves[curve.name].gaps]))
    return {
        "name": curve.name,
        "unit": curve.unit,
        "colour": f"rgb{colour_of(result, curve.name)}",
        "scales": [f"main scale, {curve.scale}", f"backup scale, {curve.backup}"],
        "rows": numbers(rows, ".1f"),
        "columns": numbers(np.where(np.isnan(values), np.nan, columns), ".1f"),
        "values": numbers(values, ".4g"),
        "laps": np.abs(trace.lap[some]).tolist(),
        "chances": numbers(trace.confidence[some], ".3f"),
        "gaps": gaps.tolist(),
    }
