"""Takes one track through the stages: follow, cut, segment, trace, choose and check."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from threadpoolctl import threadpool_limits

from selecttta import InputError
from selecttta_welllog.arrays import Flags, Floats, Pixels
from selecttta_welllog.check.repeats import find_repeats
from selecttta_welllog.check.sections import check_sections, find_breaks
from selecttta_welllog.choose.curves import Sheet, by_hand, trace_curves
from selecttta_welllog.choose.traces import Doubt, Trace
from selecttta_welllog.cut.inks import Ink, Palette
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.cut.strip import LEFT_EDGE, LEVEL, RIGHT_EDGE, Strip, cut_strip, ink_of
from selecttta_welllog.cut.tilt import find_tilt
from selecttta_welllog.follow.course import follow_track
from selecttta_welllog.follow.slant import askew
from selecttta_welllog.plan.notation import Curve, Track, require_picks
from selecttta_welllog.plan.scales import DepthTies
from selecttta_welllog.results import TracedTrack
from selecttta_welllog.segment.segmenter import Maps, Segmenter

MAX_LENGTH = 2000
_DARK_ABOVE = 0.52
_DIM_ABOVE = 0.3
_LARGE_JUMP = 0.07
_PRINTED_ABOVE = 0.015
# In track widths: enough to show the depth lines that the outermost ties are on.
_PAST_TIES = 0.025


def check_on_scan(scan: Scan, track: Track, ties: DepthTies) -> None:
    size = f"the scan, which is {scan.width} x {scan.height} pixels"
    size += "; if it lies sideways, add --rotate 90 or 270" * (scan.width > 2 * scan.height)
    for row in (row for row in ties.rows if not 0 <= row <= scan.height):
        raise InputError(f"the depth tie at row {row:.10g} is outside {size}")
    for edges in track.edges:
        left, right, at = edges
        if left < 0 or right > scan.width or not 0 <= (at or 0) <= scan.height:
            raise InputError(f"the track {edges} is outside {size}")
        if np.ptp([*ties.rows, ties.rows[0] if at is None else at]) > MAX_LENGTH * (right - left):
            raise InputError(f"the track {edges} is longer than the limit of {MAX_LENGTH:,} times its width")
    for curve in track.curves:
        for row in (row for row in curve.marked_rows if not ties.rows[0] <= row <= ties.rows[-1]):
            raise InputError(f"the point of {curve.name} at row {row:.10g} is outside the depth ties")


class Cut(NamedTuple):
    """A track between the outermost ties. The flags are for each row of the strip."""

    strip: Strip
    no_grid: Flags
    lost: Flags
    """The edges are not to be trusted."""


def cut_track(
    scan: Scan, track: Track, ties: DepthTies, fixed_edges: bool, tie_column: float | None = None
) -> Cut:
    """Tilted depth lines are levelled about `tie_column`, where the ties were read."""
    edges = track.edges[0]
    beyond = _PAST_TIES * (edges.right - edges.left)
    top = int(np.clip(ties.rows[0] - beyond, 0, scan.height - 1))
    bottom = min(int(ties.rows[-1] + beyond) + 1, scan.height)
    # Edges that were read outside the ties are followed from there.
    start = top if edges.row is None else min(top, int(edges.row))
    course = follow_track(
        scan.read_grey, start, min(max(bottom, int(edges.row or 0) + 1), scan.height), edges
    )
    rows, follows = slice(top - start, bottom - start), len(track.edges) == 1 and not fixed_edges
    left, right = course.left[rows], course.right[rows]
    if not follows:
        lefts, rights, at = zip(*track.edges, strict=True)
        left, right = (
            np.interp(range(top, bottom), [row or 0 for row in at], side) for side in (lefts, rights)
        )
    strip = cut_strip(scan.read, top, left, right)
    pivot = 0.5 if tie_column is None else (tie_column - edges.left) / (edges.right - edges.left)
    if not fixed_edges and (tilt := find_tilt(strip, pivot)) != LEVEL:
        strip = cut_strip(scan.read, top, left, right, tilt)
    scan_rows = np.rint(strip.scan_rows(np.arange(len(strip.grey), dtype=float))).astype(int)
    in_course = scan_rows.clip(top, bottom - 1) - start
    lost = course.lost[in_course] | askew(strip) if follows else np.zeros(len(in_course), bool)
    return Cut(strip, course.no_grid[in_course], lost)


def _darkness(strip: Strip) -> tuple[Floats, Flags]:
    """Each row's share of ink, and whether it has none."""
    ink = ink_of(strip.grey)[:, LEFT_EDGE:RIGHT_EDGE]
    return uniform_filter1d(ink.mean(1) / 255, 64), maximum_filter1d(ink.max(1), 16) < 40


def read_track(
    cut: Cut, curves: Sequence[Curve], ties: DepthTies, segmenter: Segmenter, least: float, progress: bool
) -> tuple[TracedTrack, list[str]]:
    """The traced track, and notes for the user."""
    strip, palette = cut.strip, Palette(cut.strip)
    inks = palette.inks_of(curves)
    require_picks(curves, inks)
    darkness, blank = _darkness(strip)
    traces: dict[str, Trace] = {}
    repeats, passes = np.zeros(len(strip.grey), bool), []

    def mirrored(which: Ink, ink: Pixels, rows: slice) -> Maps:
        maps = segmenter.mirrored(ink[rows])
        palette.wipe(which, maps.solid, maps.dashed, rows=rows)
        return maps

    for each in dict.fromkeys(inks):
        ink, own = palette.separate(each), [c for c, its in zip(curves, inks, strict=True) if its == each]
        maps = segmenter(ink, sorted({curve.style for curve in own}), progress)
        palette.wipe(each, maps.solid, maps.dashed)
        repeats |= find_repeats(np.maximum(maps.solid, maps.dashed), ink)
        mirror = None if segmenter.settings.n_views == 0 else partial(mirrored, each, ink)
        # The products are small, and threads that wait for the next would slow the U-Net's passes between.
        with threadpool_limits(1, "blas"):
            traces |= trace_curves(
                Sheet.of(strip, ink, maps, own, mirror), strip, least, insist=not cut.lost.all()
            )
        passes.append(maps.passes)
    # In a track that is mostly black, the lighter parts are smears too.
    dark = darkness > (_DIM_ABOVE if np.median(darkness) > _DARK_ABOVE else _DARK_ABOVE)
    breaks = find_breaks(cut.no_grid, np.any([trace.doubt != Doubt.MISSING for trace in traces.values()], 0))
    notes = check_sections(strip, ties, breaks, (darkness > _PRINTED_ABOVE) & ~dark, repeats)
    jumps = np.abs(np.diff(strip.left)) / (strip.right - strip.left)[1:]
    notes += [
        f"the track jumps by {jumps[row]:.2f} of its width at row {strip.top + row}; check its edges there"
        for row in np.flatnonzero(jumps > _LARGE_JUMP)
    ]
    if strip.tilt != LEVEL:
        notes.append("the depth lines tilt; the rows of the ties count at the middle of the first track")
    checked = {}
    for curve in curves:
        trace = traces[curve.name].without(breaks, Doubt.MISSING).without(cut.lost, Doubt.TRACK_LOST)
        checked[curve.name] = by_hand(
            strip, curve, trace.without(blank, Doubt.BLANK).without(dark, Doubt.DARK)
        )
    return TracedTrack(strip, tuple(curves), checked, float(np.mean(passes))), notes
