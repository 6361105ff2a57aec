"""Reads one track of a scan: its course, its strip, its probabilities and its traces."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from selecttta.errors import InputError
from selecttta_welllog.arrays import Flags, Pixels, runs
from selecttta_welllog.following import follow_track
from selecttta_welllog.gridlines import weaken_grid_lines
from selecttta_welllog.levelling import find_tilt
from selecttta_welllog.pathfinding import Point
from selecttta_welllog.plan import Curve, Track
from selecttta_welllog.repeats import find_repeats
from selecttta_welllog.results import TracedTrack
from selecttta_welllog.scales import DepthTies
from selecttta_welllog.scan import Scan
from selecttta_welllog.sections import check_sections, find_breaks
from selecttta_welllog.segmenting import Maps, segment
from selecttta_welllog.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH, Strip, cut_strip, ink_of, to_column
from selecttta_welllog.tracing import MOSTLY_SEVERAL, Doubt, Trace, Tracer

MAX_LENGTH = 2000
_DARK_ABOVE = 0.52
_DIM_ABOVE = 0.3
_LARGE_JUMP = 0.07
_PRINTED_ABOVE = 0.015


def check_on_scan(scan: Scan, track: Track, ties: DepthTies) -> None:
    size = f"the scan, which is {scan.width} x {scan.height} pixels"
    for row in (row for row in ties.rows if not 0 <= row <= scan.height):
        raise InputError(f"the depth tie at row {row:.10g} is outside {size}")
    for left, right, at in track.edges:
        if left < 0 or right > scan.width or not 0 <= (at or 0) <= scan.height:
            raise InputError(
                f"the track {left:g}:{right:g}{'' if at is None else f'@{at:.10g}'} is outside {size}"
            )
        if np.ptp([*ties.rows, ties.rows[0] if at is None else at]) > MAX_LENGTH * (right - left):
            raise InputError(
                f"the track {left:g}:{right:g} is longer than the limit of {MAX_LENGTH:,} times its width"
            )
    for curve in track.curves:
        for row, _ in (pick for pick in curve.picks if not ties.rows[0] <= pick.row <= ties.rows[-1]):
            raise InputError(f"the pick of {curve.name} at row {row:.10g} is outside the depth ties")


def find_strip(
    scan: Scan, track: Track, ties: DepthTies, fixed_edges: bool, tie_column: float | None = None
) -> tuple[Strip, Flags, Flags]:
    """The track between the outermost ties; then, for each strip row, "no grid here" and "edges unknown".

    Tilted depth lines are levelled about `tie_column`, where the ties were read.
    """
    top, bottom = min(int(ties.rows[0]), scan.height - 1), min(int(np.ceil(ties.rows[-1])) + 1, scan.height)
    edges = track.edges[0]
    # Edges that were read outside the ties are followed from there.
    start, stop = (
        min(top, top if edges.row is None else int(edges.row)),
        min(max(bottom, int(edges.row or 0) + 1), scan.height),
    )
    course, rows = follow_track(scan.read, start, stop, edges), slice(top - start, bottom - start)
    left, right, follows = course.left[rows], course.right[rows], len(track.edges) == 1 and not fixed_edges
    if not follows:
        lefts, rights, at = zip(*track.edges, strict=True)
        left, right = (
            np.interp(range(top, bottom), [row or 0 for row in at], side) for side in (lefts, rights)
        )
    strip = cut_strip(scan.read, top, left, right)
    if not fixed_edges and (tilt := find_tilt(strip.grey)):
        pivot = 0.5 if tie_column is None else (tie_column - edges.left) / (edges.right - edges.left)
        strip = cut_strip(scan.read, top, left, right, tilt * TRACK_WIDTH / strip.rows_per_scan_row, pivot)
    scan_rows = np.rint(strip.scan_rows(np.arange(len(strip.grey), dtype=float))).astype(int)
    in_course = scan_rows.clip(top, bottom - 1) - start
    return strip, course.no_grid[in_course], course.lost[in_course] & follows


def read_track(
    scan: Scan,
    track: Track,
    ties: DepthTies,
    segmenter: Any,
    *,
    fixed_edges: bool,
    tie_column: float,
    progress: bool = False,
) -> tuple[TracedTrack, list[str]]:
    """The traced track, and notes for the user."""
    strip, no_grid, lost = find_strip(scan, track, ties, fixed_edges, tie_column)
    ink = ink_of(strip.grey)
    darkness = uniform_filter1d(ink[:, LEFT_EDGE:RIGHT_EDGE].mean(1) / 255, 64)
    blank = maximum_filter1d(ink[:, LEFT_EDGE:RIGHT_EDGE].max(1), 16) < 40
    # In a track that is mostly black, the lighter parts are smears too.
    dark = darkness > (_DIM_ABOVE if np.median(darkness) > _DARK_ABOVE else _DARK_ABOVE)
    maps = segment(segmenter, ink, progress=progress)
    traces = trace_curves(strip, ink, maps, track.curves)
    traced = np.any([trace.doubt != Doubt.MISSING for trace in traces.values()], axis=0)
    breaks = find_breaks(no_grid, traced)
    printed = (darkness > _PRINTED_ABOVE) & ~dark
    repeats = find_repeats(weaken_grid_lines(np.maximum(maps.solid, maps.dashed), ink))
    notes = check_sections(strip, ties, breaks, printed, repeats)
    jumps = np.abs(np.diff(strip.left)) / (strip.right - strip.left)[1:]
    notes += [
        f"the track jumps by {jumps[row]:.2f} of its width at row {strip.top + row}; check its edges there"
        for row in np.flatnonzero(jumps > _LARGE_JUMP)
    ]
    if strip.tilt:
        notes.append("the depth lines tilt; the rows of the ties count at the middle of the first track")
    for curve in track.curves:
        trace = traces[curve.name].without(breaks, Doubt.MISSING).without(lost, Doubt.TRACK_LOST)
        traces[curve.name] = trace.without(blank, Doubt.BLANK).without(dark, Doubt.DARK)
        _refuse_several(strip, curve, traces[curve.name])
    return TracedTrack(strip, track.curves, traces, maps.passes), notes


def trace_curves(
    strip: Strip, ink: Pixels, maps: Maps, curves: Sequence[Curve], *, insist: bool = True
) -> dict[str, Trace]:
    """Trace each curve through its picks. A pick that is near no curve is an error, if we `insist`."""
    traces = {}
    for dashed, tracer in tracers(maps, ink, {curve.dashed for curve in curves}):
        alike = [curve for curve in curves if curve.dashed == dashed]
        points = {curve.name: _picked_points(strip, tracer, curve, insist) for curve in alike}
        for curve in alike:
            others = [point for name, picked in points.items() if name != curve.name for point in picked]
            wraps = (1 if curve.backup else -1) * (len({each.backup is None for each in alike}) > 1)
            traces[curve.name] = tracer.trace(points[curve.name], others, curve.backup_offset, wraps)
    shared = {curve.name: np.zeros(len(ink), bool) for curve in curves}
    for one, other in permutations(curves, 2):
        shared[one.name] |= (one.dashed == other.dashed) & traces[one.name].coincides_with(traces[other.name])
    return {name: traces[name].without(rows, Doubt.AMBIGUOUS) for name, rows in shared.items()}


def tracers(
    maps: Maps, ink: Pixels, dashed: Collection[bool] = (False, True)
) -> Iterator[tuple[bool, Tracer]]:
    """A tracer for each of the styles, solid first."""
    tracer = None
    for style in sorted(dashed):
        tracer = tracer.for_other_style() if tracer else Tracer(*maps.own_and_other(style), ink)
        yield style, tracer


def _picked_points(strip: Strip, tracer: Tracer, curve: Curve, insist: bool) -> list[Point]:
    points = []
    for pick in curve.picks:
        if point := tracer.nearest_stroke(strip.locate(*pick)):
            points.append(point)
        elif insist:
            raise InputError(f"no curve passes near the pick {curve.name}@{pick.row:.10g}={pick.column:g}")
    return points


def _refuse_several(strip: Strip, curve: Curve, trace: Trace) -> None:
    """Refuse a curve with no pick if another of its style runs beside it for much of the readable log."""
    several = (trace.doubt == Doubt.AMBIGUOUS) & ~np.isnan(trace.candidates).any(1)
    if not several.any() or several.sum() < MOSTLY_SEVERAL * np.sum(several | (trace.doubt == Doubt.NONE)):
        return
    start, stop = max(runs(several), key=lambda run: run[1] - run[0])
    row = start + int(np.ptp(trace.candidates[start:stop], axis=1).argmax())
    places = [strip.on_scan(row, column) for column in np.sort(to_column(trace.candidates[row]))]
    choices = " or ".join(f"--pick {curve.name}@{y:.0f}={x:.0f}" for y, x in places)
    raise InputError(f"the track has several {curve.style} curves; choose {curve.name} with {choices}")
