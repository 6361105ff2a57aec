"""Takes one track through the stages: follow, cut, segment, trace, choose and check."""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from selecttta import InputError
from selecttta_welllog.arrays import Flags
from selecttta_welllog.check.repeats import find_repeats
from selecttta_welllog.check.sections import check_sections, find_breaks
from selecttta_welllog.choose.curves import refuse_several, trace_curves
from selecttta_welllog.choose.tracer import Doubt
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH, Strip, cut_strip, ink_of
from selecttta_welllog.cut.tilt import find_tilt
from selecttta_welllog.follow.course import follow_track
from selecttta_welllog.plan.notation import Track
from selecttta_welllog.plan.scales import DepthTies
from selecttta_welllog.results import TracedTrack
from selecttta_welllog.segment.segmenter import segment
from selecttta_welllog.trace.gridlines import weaken_grid_lines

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
        refuse_several(strip, curve, traces[curve.name])
    return TracedTrack(strip, track.curves, traces, maps.passes), notes
