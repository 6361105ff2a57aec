"""The paths of one line style as strands, with their looks, cut into steps wherever one breaks or touches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, runs
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, STRIP_WIDTH
from selecttta_welllog.trace.paths import Path

# Lengths are in strip pixels.
LOOKS = ("pen width", "darkness", "speed", "bend", "swing", "place")
# A short memory follows a curve as the rock changes, and a long one knows its pen.
_MEMORY_ROWS = np.array([40.0, 300.0, 4000.0])
# A long piece is judged in ever longer steps, so that small doubts about it cannot add up.
_CUTS = 64 * (3 ** np.arange(9) - 1) // 2
_NEAR = 16
_LOOK_AHEAD = 96
_SLOPE_ROWS = np.array([2, 5, 14])
_LONGEST_MERGE = 600


@dataclass(frozen=True)
class Strands:
    """Arrays are [strand, row]. The last strand is always absent: a curve out of sight rests there."""

    path: Path
    touching: Flags
    pen: Floats
    """[strand, row, 2]: the logarithms of the stroke's width and darkness."""

    @classmethod
    def of(cls, paths: Sequence[Path], ink: Pixels) -> "Strands":
        paths = [_through_merges(path, paths) for path in paths]
        pens = [pen_of(path, ink) for path in paths]
        paths.append(paths[0].where(np.zeros(len(ink), bool)))
        touching = [
            np.any([path.touches(other) for other in paths if other is not path], 0) for path in paths
        ]
        stacked = Path(*map(np.array, zip(*paths, strict=True)))
        return cls(stacked, np.array(touching), np.array([*pens, pens[0]], np.float32))

    @property
    def clear(self) -> Flags:
        return self.path.present & ~self.touching

    def rows(self, rows: slice) -> "Strands":
        return Strands(self.path[:, rows], self.touching[:, rows], self.pen[:, rows])

    def mirrored(self) -> "Strands":
        present, low, high, centre, own, other = self.path
        path = Path(present, STRIP_WIDTH - high, STRIP_WIDTH - low, STRIP_WIDTH - centre, own, other)
        return replace(self, path=path)


class Steps(NamedTuple):
    """Runs of rows in which no strand breaks, and one is clear of the others. [step, strand, ...]."""

    start: Ints
    stop: Ints
    clear: Flags
    head: Floats
    """Row, piece, centre, low, high and three slopes; then `END_TRAITS`."""
    tail: Floats
    held: Flags
    """The stroke runs on from the step before, and no other is near."""
    moments: Floats
    """[..., memory, 3, looks]: the rows' weight, and the weighted sums of each look and its square."""
    kept: Floats
    """[..., memory, 1, 1]: how much of what came before the step is remembered after it."""
    ahead: Floats
    """The mean looks of the rows that follow on the same piece; then five measures of how well they show."""


END_TRAITS = slice(8, None)
"""The columns of a head or tail that mean something by themselves."""


def cut_steps(strands: Strands) -> Steps:
    path, clear = strands.path, strands.clear
    count, height = clear.shape
    joined = path.where(clear).joined()
    begins = np.c_[np.ones(count, bool), ~joined & (clear[:, 1:] | clear[:, :-1])]
    row = np.arange(height)
    first = np.maximum.accumulate(np.where(begins, row, 0), axis=1)
    last = np.minimum.accumulate(np.where(np.roll(begins, -1, 1), row, height)[:, ::-1], axis=1)[:, ::-1]
    bounds = np.flatnonzero(np.isin(row - first.max(0), _CUTS))
    seen = clear[:, bounds].any(0)
    start, stop = bounds[seen], np.r_[bounds[1:], height][seen]
    strand = np.arange(count)

    def to_other(rows: Ints, beyond: Ints) -> Floats:
        here, there = path[:, None, rows], path[None, :, beyond]
        gaps = np.where(there.present & ~np.eye(count, dtype=bool)[..., None], here.gap_to(there), 200)
        return np.asarray(gaps.min(1).T)

    def end(rows: Ints, inward: int) -> Floats:
        at, beyond = (strand, rows[:, None]), (rows - inward).clip(0, height - 1)
        room = last[at] - at[1] if inward > 0 else at[1] - first[at]
        reach = np.minimum(room[..., None], _SLOPE_ROWS)
        here = path[at]
        further = path.centre[strand[:, None], rows[:, None, None] + inward * reach]
        slopes = inward * (further - here.centre[..., None]) / reach.clip(1)
        to_edge = np.minimum(here.low - LEFT_EDGE, RIGHT_EDGE - here.high)
        sizes = _squeezed(
            np.dstack([here.high - here.low, to_other(rows, beyond), to_edge, room]).clip(0, 200)
        )
        place = [at[1] + 0 * strand, first[at] * count + strand, here.centre, here.low, here.high, slopes]
        return np.dstack([*place, np.arcsinh(slopes) / 2, sizes, here.own, strands.touching.T[beyond]])

    above = (start - 1).clip(0)
    held = (clear & ~begins)[:, start].T & (
        np.minimum(to_other(start, above), to_other(start, start)) > _NEAR
    )
    looks, weights = _looks(strands, joined)
    weights *= clear[..., None]
    lengths = (stop - start)[:, None]
    window = np.minimum(last[:, start].T + 1 - start[:, None], np.maximum(lengths, _LOOK_AHEAD))

    def ahead_of(values: Floats) -> Floats:
        totals = np.zeros((count, height + 1, values.shape[2]))
        np.cumsum(values, axis=1, out=totals[:, 1:])
        return np.asarray(totals[strand, start[:, None] + window] - totals[strand, start[:, None]])

    weight, total = ahead_of(weights), ahead_of(weights * looks)
    strength = ahead_of(np.dstack([path.own, path.other]))
    sizes = _squeezed(np.dstack([weight[..., 0], window, lengths + 0 * window]))
    ahead = np.dstack([total / weight.clip(1e-3), sizes, strength / window[..., None]])
    # Rows count the less, the further they are from the end of their step.
    age = np.repeat(np.r_[bounds[1:], height], np.diff(np.r_[bounds, height])) - row
    remembered = np.empty((len(start), count, len(_MEMORY_ROWS), 3, len(LOOKS)), np.float32)
    for memory, rows in enumerate(_MEMORY_ROWS):
        moment = weights * np.exp(-age / rows).astype(np.float32)[:, None]
        for power in range(3):
            remembered[:, :, memory, power] = np.add.reduceat(moment, bounds, axis=1)[:, seen].swapaxes(0, 1)
            moment *= looks
    kept = np.exp(-(lengths * clear[:, start].T)[..., None] / _MEMORY_ROWS)[..., None, None]
    return Steps(
        start, stop, clear[:, start].T, end(start, 1), end(stop - 1, -1), held, remembered, kept, ahead
    )


def _squeezed(sizes: Floats) -> Floats:
    return np.asarray(np.log1p(sizes) / 2 - 1)


def _looks(strands: Strands, joined: Flags) -> tuple[Floats, Floats]:
    """[strand, row, look], in units in which two curves differ by about 1; and each one's weight."""
    centre = strands.path.centre
    # With the leaps from piece to piece taken out, a break does not pass for a swing.
    course = np.pad(np.cumsum(np.diff(centre) * joined, axis=1), ((0, 0), (1, 0)))
    speed, bend = (np.abs(gaussian_filter1d(course, 1, order=order, mode="nearest")) for order in (1, 2))
    swing = np.abs(course - gaussian_filter1d(course, 8, mode="nearest"))
    looks = np.dstack(
        [8 * strands.pen, np.log(np.dstack([speed + 0.1, bend + 0.04, swing + 0.3])), centre / 25]
    ).astype(np.float32)
    weights = np.ones_like(looks)
    # Where the pen runs sideways, its stroke merges with its own neighbours and with depth lines.
    weights[..., :2] = 1 / (1 + speed[..., None] ** 2 / 4)
    # Whatever else a stroke meets can only widen it, so its thinnest rows tell most about the pen.
    widths = strands.pen[..., 0]
    thinnest = np.percentile(widths[strands.clear], 10) if strands.clear.any() else 0
    weights[..., 0] *= np.exp(-5 * (widths - thinnest).clip(0, 0.9))
    return looks, weights


def pen_of(path: Path, ink: Pixels) -> Floats:
    """[row, 2]: the logarithms of the stroke's width and darkness."""
    slope, section = np.gradient(path.centre), np.empty((len(ink), 15), np.uint8)
    for offset, across in enumerate(step / np.hypot(1, slope) for step in range(-7, 8)):
        rows = np.rint(np.arange(len(ink)) - across * slope).astype(int).clip(0, len(ink) - 1)
        section[:, offset] = ink[rows, np.rint(path.centre + across).astype(int).clip(0, STRIP_WIDTH - 1)]
    # Ink counts from the middle outwards only while it gets no darker, which leaves out nearby grid lines.
    mass = sum(np.minimum.accumulate(half, axis=1).sum(1) for half in (section[:, 7:], section[:, 6::-1]))
    darkness = section[:, 6:9].max(1) + 1.0
    # The median passes over the depth lines that the stroke crosses.
    return np.asarray(median_filter(np.log(np.c_[mass / darkness + 0.5, darkness + 10]), (9, 1)))


def _through_merges(path: Path, paths: Sequence[Path]) -> Path:
    """Where a path runs into another and later comes out of it, the stroke between belongs to both."""
    merged = path
    for other in (other for other in paths if other is not path):
        shared = np.zeros_like(path.present)
        for start, stop in runs(~path.present):
            if start > 0 and stop < len(shared) and stop - start <= _LONGEST_MERGE:
                ends = [start - 1, stop]
                shared[start:stop] = (
                    other.present[start:stop].all() and path[ends].touches(other[ends], 6).all()
                )
        merged = merged.patched(shared, other)
    return merged
