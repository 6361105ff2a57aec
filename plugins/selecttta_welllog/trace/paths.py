"""The cheapest path down a map of curve probabilities, and the stroke that it lies on in each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, STRIP_WIDTH

FAINTEST = 0.15
"""Below this probability a path is on bare paper."""
# Costs are in nats. A row on a sure stroke costs about 0, and one on blank paper 3.9.
_FLOOR = 0.02
_ABSENT_ROW = 1.7
_TAKEN_ROW = 2.2
_APPEAR = 9.0
_JUMP = 15.0
_WRAP = 2.0
_SIDEWAYS_ON_STROKE = 0.01
_SIDEWAYS_ON_PAPER = 0.3
# The U-Net can mistake a curve's style for a stretch, so the other style counts for a little.
_OTHER_STYLE = 0.13
_OUTSIDE = 7
_PICK_REACH = 2
_WIDEST_JOIN = 6
_BLOCK, _SECTION, _LOOK_AHEAD = 2048, 32_768, 1024
_COLUMNS = np.arange(STRIP_WIDTH, dtype=np.int16)

Point = tuple[int, int]
"""A row and a column of a strip."""


def apart(low: Pixels, high: Pixels, other_low: Pixels, other_high: Pixels) -> Pixels:
    """The distance between two spans of columns; 0 or less if they overlap."""
    return np.asarray(np.maximum(low - other_high, other_low - high))


@dataclass(frozen=True)
class Path:
    """In each row: the stroke's first and last column, its centre, and its peak probabilities."""

    present: Flags
    low: Ints
    high: Ints
    centre: Floats
    own: Floats
    other: Floats

    def __iter__(self) -> Iterator[Pixels]:
        return iter((self.present, self.low, self.high, self.centre, self.own, self.other))

    def __getitem__(self, at: Any) -> "Path":
        return Path(*(part[at] for part in self))

    def patched(self, rows: Flags, patch: "Path") -> "Path":
        return Path(*(np.where(rows, new, old) for new, old in zip(patch, self, strict=True)))

    def where(self, present: Flags) -> "Path":
        return replace(self, present=present)

    def at_edge(self, within: int = 4) -> Flags:
        return (self.low <= LEFT_EDGE + within) | (self.high >= RIGHT_EDGE - within)

    def gap_to(self, other: "Path") -> Ints:
        return apart(self.low, self.high, other.low, other.high)

    def touches(self, other: "Path", within: int = 2) -> Flags:
        return self.present & other.present & (self.gap_to(other) <= within)

    def joined(self) -> Flags:
        """Whether the stroke runs on from each row to the next."""
        return self[..., :-1].touches(self[..., 1:], _WIDEST_JOIN)

    def stretches(self, cuts: Sequence[int] = ()) -> list[tuple[int, int]]:
        """(start, stop) of each stretch in which the stroke runs on. One also starts at each cut."""
        joined = self.joined()
        joined[[row - 1 for row in cuts if row]] = False
        starts, lasts = self.present & ~np.r_[False, joined], self.present & ~np.r_[joined, False]
        return list(zip(np.flatnonzero(starts).tolist(), (np.flatnonzero(lasts) + 1).tolist(), strict=True))

    def nearest(self, point: Point) -> tuple[float, Point]:
        """The distance from a point to the stroke in the rows around it, and where on the stroke that is."""
        rows = np.arange(max(0, point[0] - 8), min(point[0] + 9, len(self.present)))
        columns = np.clip(point[1], self.low[rows], self.high[rows])
        distances = np.where(self.present[rows], np.hypot(rows - point[0], columns - point[1]), np.inf)
        best = distances.argmin()
        return float(distances[best]), (int(rows[best]), int(columns[best]))


def find_path(own: Pixels, other: Pixels, taken: list[Path], through: Point | None = None) -> Path:
    """Find one curve in the probabilities (0 to 255) of its own style and of the other one.

    It keeps off the `taken` paths except to cross them, and passes `through` a point if given one.
    """
    columns = np.full(len(own), -1)
    # The search remembers two bytes a pixel, so a long strip goes in sections, each on from the one before.
    for top in range(0, len(own), _SECTION):
        rows = slice(top, top + _SECTION + _LOOK_AHEAD)
        point = (0, int(columns[top])) if columns[top] >= 0 else None
        if through and top <= through[0] < top + _SECTION:
            point = (through[0] - top, through[1])
        columns[rows] = _cheapest_columns(own[rows], other[rows], [path[rows] for path in taken], point)
    blocks = [
        _strokes_at(own[rows], other[rows], columns[rows])
        for rows in (slice(start, start + _BLOCK) for start in range(0, len(own), _BLOCK))
    ]
    return Path(columns >= 0, *map(np.concatenate, zip(*blocks, strict=True)))


def _sideways(own: Pixels, other: Pixels) -> Pixels:
    """The running total of what it costs to move along each row: little through a stroke, much over paper."""
    paper = np.maximum(1 - own * np.float32(1 / 160) - other * np.float32(1 / 320), 0)
    return np.cumsum(_SIDEWAYS_ON_STROKE + _SIDEWAYS_ON_PAPER * paper * paper, axis=1)


def _cheapest_columns(own: Pixels, other: Pixels, taken: list[Path], through: Point | None) -> Ints:
    """Viterbi over the columns and one state for "absent", which is returned as -1."""
    height = len(own)
    # Row r holds the cost of being in each state just above row r, counted from the cheapest.
    history = np.empty((height, STRIP_WIDTH), np.float16)
    absent_history = np.empty(height)
    cost, absent = np.zeros(STRIP_WIDTH, np.float32), 0.0
    for start in range(0, height, _BLOCK):
        rows = slice(start, start + _BLOCK)
        staying = -np.log(
            _FLOOR + own[rows] * np.float32(1 / 255) + other[rows] * np.float32(_OTHER_STYLE / 255)
        )
        staying[:, : LEFT_EDGE - _OUTSIDE] = staying[:, RIGHT_EDGE + _OUTSIDE + 1 :] = -np.log(_FLOOR)
        for path in taken:
            covered = (path.low[rows, None] - 2 <= _COLUMNS) & (path.high[rows, None] + 2 >= _COLUMNS)
            np.maximum(staying, _TAKEN_ROW, out=staying, where=covered & path.present[rows, None])
        along = _sideways(own[rows], other[rows])
        from_left, from_right = (_WRAP + np.abs(along - along[:, [edge]]) for edge in (LEFT_EDGE, RIGHT_EDGE))
        block = np.empty_like(along)
        for index, total in enumerate(along):
            block[index], absent_history[start + index] = cost, absent
            moved = np.minimum.accumulate(cost - total) + total
            np.minimum(moved, np.minimum.accumulate((cost + total)[::-1])[::-1] - total, out=moved)
            anywhere, at_left, at_right = min(_JUMP, absent + _APPEAR), moved[LEFT_EDGE], moved[RIGHT_EDGE]
            if at_right + _WRAP < anywhere:
                np.minimum(moved, from_left[index] + at_right, out=moved)
            if at_left + _WRAP < anywhere:
                np.minimum(moved, from_right[index] + at_left, out=moved)
            cost = np.minimum(moved, anywhere, out=moved)
            cost += staying[index]
            absent = min(absent, _APPEAR) + _ABSENT_ROW
            if through and through[0] == start + index:
                cost[np.abs(_COLUMNS - through[1]) > _PICK_REACH] += 1000
                absent += 1000
            cheapest = cost[cost.argmin()]
            cost -= cheapest
            absent -= float(cheapest)
        history[rows] = block

    columns = np.empty(height, np.intp)
    column = -1 if absent < 0 else int(cost.argmin())
    for start in reversed(range(0, height, _BLOCK)):
        rows = slice(start, start + _BLOCK)
        along, block = _sideways(own[rows], other[rows]), history[rows].astype(np.float32)
        for index in reversed(range(len(block))):
            columns[start + index] = column
            column = _step_back(column, block[index], absent_history[start + index], along[index])
    return columns


def _step_back(column: int, cost: Pixels, absent: float, total: Pixels) -> int:
    """The state above from which `column` is reached most cheaply."""
    if column < 0:
        return -1 if absent <= _APPEAR else int(cost.argmin())
    here = total[column]
    arriving = cost + np.abs(total - here)
    best = int(arriving.argmin())
    if arriving[best] <= min(_WRAP, absent + _APPEAR):
        return best
    options = [(arriving[best], best), (_JUMP, int(cost.argmin())), (absent + _APPEAR, -1)]
    for leaves, enters in ((LEFT_EDGE, RIGHT_EDGE), (RIGHT_EDGE, LEFT_EDGE)):
        if (last_leg := _WRAP + abs(here - total[enters])) < arriving[best]:
            leaving = cost + np.abs(total - total[leaves])
            options.append((leaving.min() + last_leg, int(leaving.argmin())))
    return min(options)[1]


def _strokes_at(own: Pixels, other: Pixels, columns: Ints) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Widen each row's column to the stroke around it, and take the stroke's centre of mass."""
    rows, at = np.arange(len(columns)), np.maximum(columns, 0)
    own_here, other_here = own[rows, at], other[rows, at]
    # Where the styles are confused, the stroke is made of both.
    confused = (2 * other_here.astype(int) > own_here)[:, None]
    weight = np.where(confused, own.astype(np.int16) + other, own)
    off = weight < np.maximum(0.4 * weight[rows, at], 1).astype(np.int16)[:, None]
    before, after = off & (at[:, None] > _COLUMNS), off & (at[:, None] < _COLUMNS)
    before[:, 0] = after[:, -1] = True
    low, high = np.minimum(STRIP_WIDTH - before[:, ::-1].argmax(1), at), np.maximum(after.argmax(1) - 1, at)
    weight *= (low[:, None] - 1 <= _COLUMNS) & (high[:, None] + 1 >= _COLUMNS)
    mass = weight.sum(1)
    centre = np.where(
        mass > 0, weight.astype(np.float32) @ _COLUMNS.astype(np.float32) / np.maximum(mass, 1), at
    )
    return low, high, centre, own_here / 255, other_here / 255
