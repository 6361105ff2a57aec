"""Keeps of a path what lies on a curve: no bare paper, stray marks, grid lines or other curves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np
from scipy.ndimage import binary_closing, binary_opening

from selecttta_welllog.arrays import Flags, Pixels, runs
from selecttta_welllog.cut.strip import TRACK_WIDTH
from selecttta_welllog.trace.gridlines import STRAIGHT_LINE
from selecttta_welllog.trace.paths import FAINTEST, Path, find_path

# Lengths are in strip pixels.
_LONGEST_BRIDGE = 8
SHORTEST_ISLAND = 24
_RULED_ROWS, _RULED_SWAY = 16, 4
_BESIDE, _LONGEST_LOAN = 48, 1000
_ASIDE = 12
_LONGEST_COVER = 600


def on_strokes(path: Path) -> Path:
    """Without the rows on blank paper, on a depth line across the curve, or under the other style."""
    around = np.pad(path.centre, 4, "edge")
    before, after = around[:-8], around[8:]
    across = (path.low < np.minimum(before, after) - 30) & (path.high > np.maximum(before, after) + 30)
    across &= path.high - path.low > TRACK_WIDTH / 2
    # Where the other style crosses, its stroke hides this one.
    hidden = path.other > 2 * path.own
    hidden &= ~binary_opening(hidden, np.ones(_LONGEST_BRIDGE - 1)) & (path.high - path.low > 6)
    return path.where(path.present & (path.own + path.other >= FAINTEST) & ~across & ~hidden)


def clean(path: Path) -> Path:
    """Keep the rows that lie on a stroke, bridge short gaps, and drop stray marks."""
    path = bridge(on_strokes(path))
    present = path.present.copy()
    for start, stop in path.stretches():
        own, other = path.own[start:stop], path.other[start:stop]
        if own.mean() < 0.3 * other.mean():
            present[start:stop] = False
    at_edge = path.at_edge()
    for start, stop in runs(present | binary_closing(present, np.ones(2 * _LONGEST_BRIDGE))):
        short = stop - start < min(SHORTEST_ISLAND, len(present) // 2) and not at_edge[start:stop].any()
        if short or np.sum(path.own[start:stop] > 0.5) < min(0.15 * (stop - start), 50):
            present[start:stop] = False
    return path.where(present)


def without_loose_ends(path: Path, paths: list[Path]) -> Path:
    """Drop a straight line that comes from no sure stroke, or leads to none: it may be the grid."""
    present = path.present.copy()

    def leads_on(end: int, step: int) -> bool:
        point = (min(max(end + 3 * step, 0), len(present) - 1), int(path.centre[end]))
        return any(other.nearest(point)[0] <= 4 for other in paths if other is not path)

    for start, stop in path.stretches():
        firm = binary_opening(path.own[start:stop] > STRAIGHT_LINE + 0.02, np.ones(min(4, stop - start)))
        sure = np.flatnonzero(firm) + start
        head, tail = (sure[0], sure[-1] + 1) if len(sure) else (stop, start)
        for first, last, end, step in ((start, head, start, -1), (tail, stop, stop - 1, 1)):
            if last - first > _LONGEST_BRIDGE and not leads_on(end, step):
                course = path.centre[first:last]
                moves = np.abs(np.diff(course))
                sways = moves.max() < 1 and np.ptp(np.percentile(course, [5, 95])) > _RULED_SWAY - 1
                present[first:last] &= sways or np.mean(moves < 0.3) < 0.6
    return path.where(present)


def without_far_lines(path: Path, picked: Sequence[int]) -> Path:
    """Drop upright lines that a picked curve could reach only by a leap, counting outwards from its picks."""
    stretches = path.stretches()
    places = [path.centre[start:stop] for start, stop in stretches]
    kept = np.array([np.ptp(place) > _RULED_SWAY for place in places], bool)
    kept |= np.array([any(start - 8 <= row < stop + 8 for row in picked) for start, stop in stretches], bool)
    for way in (1, -1):
        last = np.inf
        for index in range(len(stretches))[::way]:
            kept[index] |= abs(places[index][::way][0] - last) <= 2 * _ASIDE
            last = places[index][::way][-1] if kept[index] else last
    present = path.present.copy()
    for start, stop in compress(stretches, ~kept):
        present[start:stop] = stop - start <= _LONGEST_BRIDGE
    return path.where(present)


def bridge(path: Path) -> Path:
    """Join ends that are a few rows apart and nearly in line: the gap of a dash, a crossing, a white seam."""
    present, centre, low, high = path.present.copy(), path.centre.copy(), path.low.copy(), path.high.copy()
    for start, stop in runs(~present):
        if start == 0 or stop == len(present) or stop - start > _LONGEST_BRIDGE:
            continue
        # A ruled line may be the grid, so it joins only what is in line with it.
        ends = path.centre[max(0, start - _RULED_ROWS) : start], path.centre[stop : stop + _RULED_ROWS]
        reach = 3 if min(map(np.ptp, ends)) < 1 else 24 + 4 * (stop - start)
        if path[start - 1].gap_to(path[stop]) <= reach:
            centre[start:stop] = np.linspace(centre[start - 1], centre[stop], stop - start + 2)[1:-1]
            low[start:stop], high[start:stop] = centre[start:stop] - 1, centre[start:stop] + 2
            present[start:stop] = True
    return replace(path, present=present, centre=centre, low=low, high=high)


def under_other_style(path: Path, own: Pixels, other: Pixels) -> Path:
    """Where a curve runs into a stroke of the other style and later comes out of it, it lay under it."""
    path = Path(*(part.copy() for part in path))
    firm = [(a, b) for a, b in path.stretches() if b - a > _BESIDE or path.other[a:b].max() > 0.5]
    for (_, start), (stop, _) in pairwise(firm):
        ends = [(row, round(path.centre[row])) for row in (start - 1, stop)]
        covered = all(other[row, max(0, column - 5) : column + 6].max() > 128 for row, column in ends)
        # Between two crossings, the curve is in plain sight.
        seen = np.sum(path.own[start:stop] > 0.5) > (stop - start) / 2
        covered &= not (seen and path.in_line(start - 1, stop + 1))
        if covered and stop - start > _LONGEST_BRIDGE and (cover := _joining(path, other, own, start, stop)):
            # A hidden curve peeps out here and there.
            beside = np.rint(cover.centre[:, None] + np.arange(-8, 9)).astype(int).clip(0, own.shape[1] - 1)
            unseen = runs(np.take_along_axis(own[start:stop], beside, 1).max(1) < 80)
            if not cover.at_edge().any() and all(b - a < _LONGEST_COVER for a, b in unseen):
                for part, patch in zip(path, replace(cover, other=cover.own), strict=True):
                    part[start:stop] = patch
    return path


def without_detours(path: Path, own: Pixels, other: Pixels) -> Path:
    """Where a path leaps to another stroke and soon back, though its own runs on, keep it on its own."""
    path = Path(*(part.copy() for part in path))
    stretches = path.stretches()
    for (_, start), (stop, _) in zip(stretches, stretches[2:], strict=False):
        if stop - start < _BESIDE and path[start - 1].gap_to(path[stop]) < _BESIDE:
            direct = _joining(path, own, other, start, stop)
            if direct and direct.own.mean() > 0.6:
                for part, patch in zip(path, direct, strict=True):
                    part[start:stop] = patch
    return path


def _joining(path: Path, own: Pixels, other: Pixels, start: int, stop: int) -> Path | None:
    """The unbroken stroke that leads through these rows from the path above to the path below, if any."""
    found = find_path(own[start:stop], other[start:stop], [], (0, round(path.centre[start - 1])))
    return found if found.stretches() == [(0, stop - start)] and found[-1].gap_to(path[stop]) <= 5 else None


def borrowed_rows(path: Path, own: Pixels, other: Pixels) -> Flags:
    """Stretches on a stroke that ran beside the curve before them and runs on after them.

    Where a curve leaves the track, the path takes any other that is there, however faint.
    """

    def runs_beside(rows: slice, column: float) -> bool:
        columns = slice(max(0, round(column) - _ASIDE // 2), round(column) + _ASIDE // 2 + 1)
        shows = (own[rows, columns] / 255 + other[rows, columns] / 255).max(1, initial=0) > FAINTEST
        return bool(
            np.sum(shows & (np.abs(path.centre[rows] - column) > _ASIDE) & path.present[rows]) > _BESIDE / 2
        )

    borrowed = np.zeros_like(path.present)
    steady = path.where(path.present & (path.high - path.low < 3 * _ASIDE))
    for start, stop in steady.stretches():
        # A stroke that merely crosses the curve also runs beside it, but the path does not leap there.
        leaps = not path.in_line(start - _LONGEST_BRIDGE, stop + _LONGEST_BRIDGE)
        if leaps and _LONGEST_BRIDGE < stop - start < _LONGEST_LOAN:
            before, after = slice(max(0, start - _BESIDE), start), slice(stop, stop + _BESIDE)
            borrowed[start:stop] = runs_beside(before, path.centre[start + 3]) and runs_beside(
                after, path.centre[stop - 4]
            )
    return borrowed
