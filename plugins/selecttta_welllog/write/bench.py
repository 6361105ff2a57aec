"""The bench: a self-contained page that shows a trace firming up from one pass to eight."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from selecttta.io import replacing
from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.choose.curves import Sheet, trace_curves
from selecttta_welllog.choose.traces import Trace
from selecttta_welllog.cut.inks import Palette
from selecttta_welllog.cut.strip import Strip, to_column
from selecttta_welllog.evaluation.error import curve_error
from selecttta_welllog.results import Digitized, TracedTrack
from selecttta_welllog.segment.segmenter import Maps, Model, segment, wrap_segmenter
from selecttta_welllog.write.pages import data_url, numbers, write_html

_PASSES = 8
_MOST_ROWS = 1000


def write_bench(
    result: Digitized,
    path: str | os.PathLike[str],
    *,
    truth: Mapping[str, Floats] | None = None,
    model: Model = None,
    **options: Any,
) -> None:
    """Trace the most doubtful part of the first ink again with 1 to 8 passes, registered and not.

    `truth` gives a curve's place in each row of the scan, in track widths. `options` are those of `digitize`.
    """
    track = result.tracks[0]
    (strip, part), palette = _most_doubtful(track), Palette(track.strip)
    inks = palette.inks_of(track.curves)
    ink = palette.separate(inks[0])[part]
    scan_rows = strip.scan_rows(np.arange(len(ink), dtype=float))
    known = {
        name: np.interp(scan_rows, np.arange(len(places)), places) for name, places in (truth or {}).items()
    }
    rows = range(strip.top, strip.top + len(strip.left))
    curves = [
        replace(curve, picks=tuple(pick for pick in curve.picks if int(pick.spot.row) in rows))
        for curve, its_ink in zip(track.curves, inks, strict=True)
        if its_ink == inks[0]
    ]
    states: dict[str, list[object]] = {"registered": [], "unregistered": []}
    for kind, entries in states.items():
        for views in range(_PASSES):
            fixed: dict[str, Any] = {"n_views": views, "adaptive": False, "register": kind == "registered"}
            maps = segment(wrap_segmenter(model, **{**options, **fixed}), ink)
            palette.wipe(inks[0], maps.solid, maps.dashed, rows=part)
            found = trace_curves(Sheet.of(strip, ink, maps, curves), strip, insist=False)
            traces = [_describe(trace, known.get(name)) for name, trace in found.items()]
            entries.append({"map": data_url(_tint(maps)), "traces": traces})
    data = {"image": data_url(strip.pixels), "names": [curve.name for curve in curves], "states": states}
    top, bottom = result.ties.depth_at(scan_rows[[0, -1]])
    span = f"{top:.1f} to {bottom:.1f} {result.depth_unit}"
    with replacing(path) as temporary:
        write_html(temporary, "bench.html", span=span, width=ink.shape[1], height=len(ink), data=data)


def _most_doubtful(track: TracedTrack) -> tuple[Strip, slice]:
    """The rows that hold the least sure values, or a pick where the curve needs one."""
    strip = track.strip
    doubt = sum(np.where(np.isnan(trace.place), 0.1, 1 - trace.confidence) for trace in track.traces.values())
    totals = np.r_[0, np.cumsum(doubt)]
    length = min(_MOST_ROWS, len(strip.grey))
    start = int((totals[length:] - totals[:-length]).argmax())
    if picks := [pick for curve in track.curves for pick in curve.picks]:
        start = int(np.clip(strip.locate(*picks[0].spot)[0] - length // 2, 0, len(strip.grey) - length))
    first, last = (round(row / strip.rows_per_scan_row) for row in (start, start + length))
    rows = slice(start, start + length)
    return Strip(
        strip.pixels[rows], strip.top + first, strip.left[first:last], strip.right[first:last], strip.tilt
    ), rows


def _describe(trace: Trace, truth: Floats | None) -> dict[str, object]:
    error = None if truth is None else curve_error(trace.place + trace.lap, truth)
    return {
        "columns": numbers(to_column(trace.place), ".1f"),
        "coverage": float(np.mean(~np.isnan(trace.place))) if error is None else error.coverage,
        "mae": None if error is None or np.isnan(error.mae) else error.mae,
    }


def _tint(maps: Maps) -> Pixels:
    """Solid strokes in red and dashed ones in blue, as RGB on white, to be multiplied onto the image."""
    solid, dashed = (probabilities >> 5 << 4 for probabilities in (maps.solid, maps.dashed))
    return 255 - np.dstack([dashed, np.maximum(solid, dashed), solid])
