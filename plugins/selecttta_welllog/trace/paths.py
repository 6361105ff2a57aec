"""The cheapest path down a map of curve probabilities, and the stroke that it lies on in each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, blocks
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, STRIP_WIDTH

FAINTEST = 0.15
"""Below this probability a path is on bare paper."""
IN_LINE = 24
"""How far apart, in pixels, a crossing can leave the two ends of a stroke."""
# Costs are whole numbers, whose running minimum NumPy takes four times as fast as that of floats.
# A row on a sure stroke costs about 0, and one on blank paper 3.9 nats.
_NAT = 800
_ABSENT_ROW, _TAKEN_ROW = round(1.7 * _NAT), round(2.2 * _NAT)
_APPEAR, _JUMP, _WRAP, _BARRED = 9 * _NAT, 15 * _NAT, 2 * _NAT, 35 * _NAT
_LEVELS = np.arange(256) / 255
_STAYING = np.rint(-_NAT * np.log(0.02 + _LEVELS)).astype(np.int16)
_SIDEWAYS = np.rint(_NAT * (0.01 + 0.3 * (1 - _LEVELS) ** 2)).astype(np.uint8)
# The U-Net can mistake a curve's style for a stretch, so the other style counts for a little.
_OTHER_STYLE = 0.13
_OUTSIDE = 7
_PICK_REACH = 2
_WIDEST_JOIN = 6
_BLOCK, _SECTION, _LOOK_AHEAD = 128, 16_384, 1024
_COLUMNS = np.arange(STRIP_WIDTH, dtype=np.int16)
_POWERS = np.c_[_COLUMNS**0, _COLUMNS].astype(np.float32)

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

    def in_line(self, start: int, stop: int) -> bool:
        """Whether it has no gap or leap in these rows, though crossings may break it."""
        part = self[max(start, 0) : stop]
        return bool(part[:-1].touches(part[1:], IN_LINE).all())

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
    strokes = [_strokes_at(own[rows], other[rows], columns[rows]) for rows in blocks(len(own), 4 * _BLOCK)]
    return Path(columns >= 0, *map(np.concatenate, zip(*strokes, strict=True)))


def _sideways(own: Pixels, other: Pixels) -> Ints:
    """The running total of what it costs to move along each row: little through a stroke, much over paper."""
    steps = cv2.LUT(cv2.addWeighted(own, 1.6, other, 0.8, 0), _SIDEWAYS)
    return np.diff(cv2.integral(steps)[:, 1:], axis=0)


def _staying(own: Pixels, other: Pixels, taken: list[Path]) -> Ints:
    """What it costs to be at each pixel."""
    costs = cv2.LUT(cv2.addWeighted(own, 1, other, _OTHER_STYLE, 0), _STAYING)
    costs[:, : LEFT_EDGE - _OUTSIDE] = costs[:, RIGHT_EDGE + _OUTSIDE + 1 :] = _STAYING[0]
    for path in taken:
        covered = _within(path.low - 2, path.high + 2) & path.present[:, None]
        np.maximum(costs, _TAKEN_ROW, out=costs, where=covered)
    return costs.astype(np.int64)


def _within(low: Ints, high: Ints) -> Flags:
    return (low.astype(np.int16)[:, None] <= _COLUMNS) & (high.astype(np.int16)[:, None] >= _COLUMNS)


def _cheapest_columns(own: Pixels, other: Pixels, taken: list[Path], through: Point | None) -> Ints:
    """Viterbi over the columns and one state for "absent", which is returned as -1."""
    # Row r holds the cost of being in each state just above row r, counted from the cheapest.
    history, absent_history = np.empty((len(own), STRIP_WIDTH), np.int16), []
    cost, rightward, leftward = np.zeros((3, STRIP_WIDTH), np.int64)
    backwards, running_least = leftward[::-1], np.minimum.accumulate
    absent = cheapest = 0
    for rows in blocks(len(own), _BLOCK):
        along = _sideways(own[rows], other[rows]).astype(np.int64)
        staying = _staying(own[rows], other[rows], [path[rows] for path in taken])
        before, floors = np.empty_like(along), []
        for row, (total, stay, kept) in enumerate(zip(along, staying, before, strict=True), rows.start):
            kept[:] = cost
            floors.append(cheapest)
            absent_history.append(absent - cheapest)
            running_least(np.subtract(cost, total, rightward), out=rightward)
            np.add(cost, total, leftward)
            running_least(backwards, out=backwards)
            rightward += total
            leftward -= total
            np.minimum(rightward, leftward, out=cost)
            anywhere = min(cheapest + _JUMP, absent + _APPEAR)
            for wrapped, edge in ((cost.item(RIGHT_EDGE), LEFT_EDGE), (cost.item(LEFT_EDGE), RIGHT_EDGE)):
                if wrapped + _WRAP < anywhere:
                    np.minimum(cost, np.abs(total - total[edge]) + (wrapped + _WRAP), out=cost)
            rightward.fill(anywhere)
            np.minimum(cost, rightward, out=cost)
            cost += stay
            absent = min(absent, cheapest + _APPEAR) + _ABSENT_ROW
            if through and through[0] == row:
                cost[np.abs(_COLUMNS - through[1]) > _PICK_REACH] += _BARRED
                absent += _BARRED
            cheapest = cost.item(cost.argmin())
        history[rows] = np.minimum(before - np.array(floors)[:, None], _BARRED)

    columns = [-1 if absent < cheapest else int(cost.argmin())]
    for rows in reversed(blocks(len(own), _BLOCK)):
        costs, totals = history[rows].astype(np.int32), _sideways(own[rows], other[rows])
        for step in zip(costs[::-1], absent_history[rows][::-1], totals[::-1], strict=True):
            columns.append(_step_back(columns[-1], *step))
    return np.array(columns[-2::-1])


def _step_back(column: int, cost: Pixels, absent: int, total: Pixels) -> int:
    """The state above from which `column` is reached most cheaply."""
    if column < 0:
        return -1 if absent <= _APPEAR else int(cost.argmin())
    here = total.item(column)
    arriving = np.abs(total - here)
    arriving += cost
    best = int(arriving.argmin())
    if (least := arriving.item(best)) <= _WRAP and least <= absent + _APPEAR:
        return best
    options = [(least, best), (_JUMP, int(cost.argmin())), (absent + _APPEAR, -1)]
    for leaves, enters in ((LEFT_EDGE, RIGHT_EDGE), (RIGHT_EDGE, LEFT_EDGE)):
        if (last_leg := _WRAP + abs(here - total.item(enters))) < least:
            leaving = cost + np.abs(total - total[leaves])
            options.append((leaving.min() + last_leg, int(leaving.argmin())))
    return min(options)[1]


def _strokes_at(own: Pixels, other: Pixels, columns: Ints) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Widen each row's column to the stroke around it, and take the stroke's centre of mass."""
    rows, at = np.arange(len(columns)), np.maximum(columns, 0).astype(np.int16)
    own_here, other_here = own[rows, at], other[rows, at]
    # Where the styles are confused, the stroke is made of both.
    confused = 2 * other_here.astype(int) > own_here
    weight = own.astype(np.int16)
    weight[confused] += other[confused]
    off = weight < np.maximum(0.4 * weight[rows, at], 1).astype(np.int16)[:, None]
    before, after = off & (at[:, None] > _COLUMNS), off & (at[:, None] < _COLUMNS)
    before[:, 0] = after[:, -1] = True
    low, high = np.minimum(STRIP_WIDTH - before[:, ::-1].argmax(1), at), np.maximum(after.argmax(1) - 1, at)
    weight *= _within(low - 1, high + 1)
    mass, moment = (weight.astype(np.float32) @ _POWERS).T.astype(float)
    centre = np.where(mass > 0, moment / np.maximum(mass, 1), at)
    return low, high, centre, own_here / 255, other_here / 255
