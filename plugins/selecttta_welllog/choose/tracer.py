"""From the probability maps of one line style to a draft of each curve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import (
    binary_opening,
    gaussian_filter1d,
    maximum_filter1d,
    minimum_filter1d,
    uniform_filter1d,
)

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, blocks, runs, where_above
from selecttta_welllog.choose.identity import PICK_REACH, choose_among
from selecttta_welllog.choose.laps import count_laps, round_the_edge
from selecttta_welllog.choose.strands import Strands
from selecttta_welllog.choose.traces import Doubt, Draft, Opinion
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, to_fraction
from selecttta_welllog.plan.scales import EDGE_SLACK
from selecttta_welllog.trace.gridlines import STRAIGHT_LINE, along_lines, grid_pixels, line_through, weakened
from selecttta_welllog.trace.paths import Path, Point, find_path
from selecttta_welllog.trace.strays import (
    borrowed_rows,
    bridge,
    clean,
    on_strokes,
    under_other_style,
    without_detours,
    without_far_lines,
    without_loose_ends,
)

# Lengths are in strip pixels.
MOSTLY_SEVERAL = 0.3
_HINT_OF_OTHER = 0.1
_RIVAL_ROWS = 300
_SNAP = 12
_MOST_CURVES = 4
_PEGGED_ROWS = 16
_UNSEEN = 0.9
_MOSTLY_SEEN = 0.5
_SAMPLED_PIECES = 6


class Tracer:
    """Finds the curves of one line style, given its probabilities (0 to 255) and those of the other style."""

    def __init__(self, own: Pixels, other: Pixels, ink: Pixels) -> None:
        self.own, self._other, self.ink = own, other, ink

    def __getitem__(self, rows: slice) -> "Tracer":
        whole = len(self.ink[rows]) == len(self.ink)
        return self if whole else Tracer(self.own[rows], self._other[rows], self.ink[rows])

    @property
    def mostly_several(self) -> bool:
        """Whether only a pick can say which curve is meant."""
        paths, rivalry = self._unpicked
        return len(paths) > 1 and bool(rivalry.sum() >= MOSTLY_SEVERAL * paths[0].present.sum())

    def sampled(self) -> "Tracer":
        """Pieces from all along a long strip, which tell as well as the whole what it mostly holds."""
        pieces = blocks(len(self.ink))
        if (step := len(pieces) // _SAMPLED_PIECES) < 2:
            return self
        layers = self.own, self._other, self.ink
        return Tracer(*(np.vstack([pixels[rows] for rows in pieces[step // 2 :: step]]) for pixels in layers))

    @cached_property
    def _on_grid(self) -> tuple[Ints, Ints]:
        return grid_pixels(self.own, self.ink)

    def _weakened(self) -> Pixels:
        return weakened(self.own, self._on_grid)

    @cached_property
    def _unpicked(self) -> tuple[list[Path], Flags]:
        paths, rivalry = _find_curves(self._weakened(), self._other)
        return [without_detours(paths[0], self.own, self._other), *paths[1:]], rivalry

    @cached_property
    def _candidates(self) -> list[Path]:
        """A picked curve is followed by its continuity and its looks, so it may run along the grid."""
        return (_find_curves(self.own, self._other) if len(self._on_grid[0]) else self._unpicked)[0]

    def strands(self, picks: Sequence[Point]) -> Strands:
        """The strokes that a picked curve may be made of, with those that only a pick finds."""
        paths = list(self._candidates)
        for pick in picks:
            if any(path.nearest(pick)[0] <= PICK_REACH for path in paths):
                continue
            own = self.own
            if self._other[pick] > own[pick]:
                # Around the pick, the user knows the style better than the U-Net does.
                own, rows = own.copy(), slice(max(0, pick[0] - _RIVAL_ROWS // 2), pick[0] + _RIVAL_ROWS // 2)
                own[rows] = np.maximum(own[rows], self._other[rows] // 2)
            led = bridge(on_strokes(find_path(own, self._other, paths, pick)))
            if led.nearest(pick)[0] > PICK_REACH and (line := line_through(self.ink, pick)):
                led = led.patched(line.present, line)
            # The pick vouches for its own stroke, and not for what else the path comes across.
            vouched = np.zeros_like(led.present)
            for start, stop in led.stretches():
                vouched[start:stop] = start <= pick[0] < stop
            # It most likely fills a gap in a strand that was found.
            taken = [np.sum(path.present & vouched & ~path.touches(led)) for path in paths]
            if min(taken) <= _SNAP or len(paths) == _MOST_CURVES:
                free = int(np.argmin(taken))
                paths[free] = paths[free].patched(vouched, led)
            else:
                paths.append(led.where(vouched | without_loose_ends(clean(led), []).present))
        return Strands.of(paths, self.ink)

    def trace(
        self,
        picks: Sequence[Point] = (),
        others: Sequence[Point] = (),
        wraps: int = 0,
        backup_offset: float | None = None,
        given_laps: Floats | None = None,
    ) -> Draft:
        """Trace the curve that passes the `picks`; see `choose_among` for those, `others` and `wraps`.

        `backup_offset` places the backup scale (see `Curve.backup_offset`). Rows on any other lap are NULL.
        `given_laps` overrule the count, except where they are NaN.
        """
        candidates = np.full((len(self.ink), 2), np.nan)
        picked = [row for row, _ in picks]
        if picks:
            path, chance, rival = choose_among(self.strands([*picks, *others]), picks, others, wraps)
            path, rival = self._told_from_grid(bridge(path), picked), bridge(rival)
        else:
            paths, rivalry = self._unpicked
            path, chance = paths[0], 1.0 - rivalry
            if self.mostly_several:
                both = rivalry & path.present & paths[1].present
                candidates[both] = to_fraction(np.c_[path.centre, paths[1].centre][both])
            elif len(paths) > 1:
                path, chance = self._past_rivals()
            chance = chance * ~borrowed_rows(path, self.own, self._other)
            rival = path.where(np.zeros_like(path.present))
        path = under_other_style(path, self.own, self._other)

        # Strokes that sweep round the track are not this curve's, if only another has a backup scale.
        strokes = None if wraps < 0 else np.maximum(self.own, self._other)
        count = partial(count_laps, strokes=strokes, ink=self.ink, backup_offset=backup_offset, picked=picked)
        laps, lap_chance = count(path)
        contested = rival.present & (rival.centre != path.centre)
        if contested.any():
            # Two strokes side by side may be a whole lap apart.
            chance = np.where(contested & (count(rival)[0] != laps), np.minimum(chance, 0.5), chance)
        centre = _sharpen(path)
        # On a tenfold backup scale, a curve does not come back in at the other edge.
        if np.isclose(abs(backup_offset or 1), 1):
            centre, further = round_the_edge(path, centre, self.own)
            laps += further
        if given_laps is not None:
            given = ~np.isnan(given_laps)
            laps[given], lap_chance[given] = given_laps[given], 1
        doubt = np.full(len(laps), Doubt.NONE, np.int8)
        doubt[(laps != 0) & (laps != np.sign(backup_offset or 0))] = (
            Doubt.WRAPPED if backup_offset is None else Doubt.OFF_SCALE
        )
        doubt[~path.present] = np.where(chance < _UNSEEN, Doubt.AMBIGUOUS, Doubt.MISSING)[~path.present]
        doubt[_off_scale(path)] = Doubt.OFF_SCALE
        place = np.where(path.present, to_fraction(centre), np.nan)
        if backup_offset and abs(backup_offset) < 0.99:
            # A tenfold backup repeats the main scale in its first tenth, where its pen may merely rest.
            doubt[(laps != 0) & (np.abs(place + backup_offset - 0.5) < 0.5 + EDGE_SLACK)] = Doubt.OFF_SCALE
        rival_place = np.where(contested, to_fraction(rival.centre), np.nan)
        return Draft(path, place, laps, chance, lap_chance, doubt, candidates, rival_place)

    def opinion(self, anchors: Sequence[Point], others: Sequence[Point], wraps: int) -> Opinion:
        """Where a curve runs between the points at which it is known; or with none, the clearest curve."""
        if anchors:
            strands = self.strands([*anchors[:1], *others[:1]])
            path, chance, _ = choose_among(strands, anchors, others, wraps)
        else:
            path, chance = self._unpicked[0][0], np.ones(len(self.ink))
        path = under_other_style(bridge(path), self.own, self._other)
        # Where this view has lost the curve altogether, it knows nothing of its identity.
        place = np.where(path.present, to_fraction(_sharpen(path)), np.nan)
        return Opinion(place, np.where(path.present, chance, 1))

    def stands_alone(self, point: Point) -> bool:
        """Whether just one stroke passes near the point, and goes on by itself for some rows."""
        rows, columns = (slice(max(0, at - 2 * _SNAP), at + 2 * _SNAP + 1) for at in point)
        strokes = np.diff(self.own[rows, columns] > 100, prepend=False, append=False).sum(1) // 2
        return bool(strokes.max() == 1)

    def nearest_stroke(self, point: Point) -> Point | None:
        """Where a pick lands: on the nearest stroke within reach, a straight or a misjudged one included."""
        rows, columns = (slice(max(0, at - _SNAP), max(0, at + _SNAP + 1)) for at in point)
        strength = (self.own[rows, columns] + self._other[rows, columns] / 2) / 255
        # A sure stroke wins over a nearer straight line, which may be the grid.
        for least in (0.45, 0.8 * STRAIGHT_LINE):
            if len(found := np.argwhere(strength > least) + np.array([rows.start, columns.start])):
                row, column = found[np.hypot(*(found - point).T).argmin()]
                return int(row), int(column)
        line = line_through(self.ink, point)
        return None if line is None else (point[0], int(line.centre[0]))

    def for_other_style(self) -> "Tracer":
        """The other style's tracer. Fine dots can pass for a solid line, so if this style has just one curve,
        its other strokes go to the other style wherever they bear a hint of it, there or nearby."""
        own, other = self._other.copy(), self.own.copy()
        if not self.mostly_several:
            path = self._unpicked[0][0]
            rows, columns = where_above(other, 25)
            spare = path.present[rows] & ((columns < path.low[rows] - 2) | (columns > path.high[rows] + 2))
            at = rows[spare], columns[spare]
            hints, strokes = (
                uniform_filter1d(np.bincount(at[0], pixels[at], len(own)), 2 * _RIVAL_ROWS)
                for pixels in (own, other)
            )
            hint = np.maximum(own[at] / 255, (hints / strokes.clip(1))[at[0]])
            moved = (other[at] * np.minimum(hint / _HINT_OF_OTHER, 1)).astype(np.uint8)
            own[at] += np.minimum(moved, 255 - own[at])
            other[at] -= moved
        return Tracer(own, other, self.ink)

    def _told_from_grid(self, path: Path, picked: Sequence[int]) -> Path:
        """A picked curve keeps a straight stretch that is picked, or that joins two parts of it."""
        path = along_lines(without_far_lines(path, picked), self.own, self.ink)
        own = self._weakened()[np.arange(len(path.own)), np.rint(path.centre).astype(int)] / 255
        firm = without_loose_ends(replace(path, own=own), []).present
        for start, stop in runs(path.present & ~firm):
            firm[start:stop] = any(start <= row < stop for row in picked)
        for start, stop in runs(~firm):
            rows = slice(start - 1, stop + 1)
            if start > 0 and stop < len(firm) and path.present[rows].mean() > _MOSTLY_SEEN:
                steps = np.abs(np.diff(path.centre[rows][path.present[rows]]))
                firm[rows] |= path.present[rows] & (steps.max() <= _SNAP)
        return path.where(firm)

    def _past_rivals(self) -> tuple[Path, Floats]:
        """The curve that is alone for most of the log, followed through the stretches where it is not."""
        paths, rivalry = self._unpicked
        first = paths[0]
        alone = first.present & ~np.any([path.present for path in paths[1:]], axis=0)
        rows = [(start + stop) // 2 for start, stop in runs(alone) if stop - start > _RIVAL_ROWS / 3]
        chosen, chance, _ = choose_among(
            Strands.of(paths, self.ink), [(row, int(first.centre[row])) for row in rows], []
        )
        return bridge(first.patched(rivalry, chosen)), np.where(rivalry, chance, 1)


def _find_curves(own: Pixels, other: Pixels) -> tuple[list[Path], Flags]:
    """The clearest curve, then each further one of its style; and the rows in which there are several."""
    paths = [clean(find_path(own, other, []))]
    rivalry = np.zeros(len(own), bool)
    window = min(_RIVAL_ROWS, len(own))

    def lasting(rows: Flags, share: float) -> Flags:
        return np.asarray(uniform_filter1d(rows.astype(float), window) > share)

    # Looking for a path is slow, and most tracks hold nothing more to find.
    while len(paths) < _MOST_CURVES and lasting(_rows_with_more(own, paths), 0.6).any():
        path = clean(find_path(own, other, paths))
        sure = path.present & paths[0].present & (path.own > 0.6) & ~path.touches(paths[0])
        # What runs along an edge is the border, or a curve that is off its scale.
        sure &= ~lasting(path.present & path.at_edge(), 0.6)
        # A dashed curve passes for solid here and there; a second solid curve does so throughout.
        beside = lasting(sure, 0.6) & ~lasting(path.present & (path.other > path.own), 0.08)
        beside &= ~lasting(path.present & (path.other > _HINT_OF_OTHER), 0.5)
        beside &= ~_partly_other_style(path.where(path.present & ~path.touches(paths[0])))
        if beside.sum() < window / 4:
            break
        paths.append(path)
        rivalry |= maximum_filter1d(beside, window) & minimum_filter1d(maximum_filter1d(sure, 33), 33)
    return [without_loose_ends(path, paths) for path in paths], rivalry


def _partly_other_style(path: Path) -> Flags:
    """The unbroken stretches that are plainly of the other style for a good part of their length."""
    rows = np.zeros_like(path.present)
    for start, stop in path.stretches():
        rows[start:stop] = np.mean(path.other[start:stop] > path.own[start:stop]) > 0.15
    return rows


def _rows_with_more(own: Pixels, paths: list[Path]) -> Flags:
    rows, columns = where_above(own, 150)
    free = np.ones(len(rows), bool)
    for path in paths:
        free &= (columns < path.low[rows] - 2) | (columns > path.high[rows] + 2)
    return np.bincount(rows[free], minlength=len(own)) > 0


def _sharpen(path: Path) -> Floats:
    """Undo the smoothing that a stroke's own thickness brings, which would cut every spike short."""
    centre = path.centre.copy()
    for start, stop in path.stretches():
        rows = slice(start, stop)
        if stop - start > 4:
            detail = centre[rows] - gaussian_filter1d(centre[rows], 1.3, mode="nearest")
            centre[rows] = np.clip(centre[rows] + 0.7 * detail, path.low[rows], path.high[rows])
    return centre


def _off_scale(path: Path) -> Flags:
    """Rows in which the pen lies against an edge, and gaps that the curve enters and leaves by an edge."""
    against = path.present & ((path.centre <= LEFT_EDGE + 1) | (path.centre >= RIGHT_EDGE - 1))
    off = np.asarray(binary_opening(against, np.ones(_PEGGED_ROWS)))
    at_edge = path.at_edge(_SNAP)
    for start, stop in runs(~path.present):
        off[start:stop] = start > 0 and stop < len(off) and at_edge[start - 1] and at_edge[stop]
    return off
