"""Tells the main scale from the backup scale, on which a curve carries on after it leaves the track."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, both_ways
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH, to_fraction
from selecttta_welllog.trace.paths import FAINTEST, Path, apart

_LAPS = np.array([0, 1, -1, 2])
# Costs are in nats. A curve is on its main scale unless it was seen to leave it.
_ROW_COST = np.array([0, 0.0005, 0.0015, 0.003])
_STRETCH_COST = np.array([0, 0, 0.7, 3.0])
# What it costs to wrap unseen, to leap without wrapping, and to ignore a sweep round the track. A wrap is
# likelier where the user declares a backup scale.
_UNDECLARED, _DECLARED = (5.0, 2.0, 2.5), (2.0, 4.0, 7.0)
_END_OFF_MAIN, _PICKED_OFF_MAIN = 2.25, 3.0
_OUTSIDE = 0.012
_WORST_STEP = 14.0
_SURE = 0.9
_LONGEST_SWEEP = 30
_PEN = 4


def count_laps(
    path: Path, strokes: Pixels | None, backup_offset: float | None, picked: Sequence[int]
) -> tuple[Ints, Flags]:
    """Each row's lap, and whether it is sure, given the rows that were `picked` and the map of `strokes`.

    Counting the wraps one by one would let a single missed one offset the rest of the log, so the laps of
    all unbroken stretches are weighed together (forward-backward), by how well their ends then join.
    """
    height = len(path.present)
    stretches = path.where(path.present & (path.own + path.other >= FAINTEST)).stretches()
    if not stretches:
        return np.zeros(height, int), np.ones(height, bool)
    offsets, order = _LAPS.astype(float), [0, 1, 2, 3]
    unseen_cost, leap_cost, sweep_cost = _UNDECLARED if backup_offset is None else _DECLARED
    if backup_offset is not None:
        offsets[np.sign(backup_offset) == _LAPS] = backup_offset
        order = order if backup_offset > 0 else [0, 2, 1, 3]

    starts, stops = np.array(stretches).T
    ends, begins = stops[:-1] - 1, starts[1:]
    low, high = to_fraction(path.low.astype(float)), to_fraction(path.high.astype(float))
    # [break, lap before, lap after]: how far apart the two ends would be on unrolled paper.
    change = offsets - offsets[:, None]
    tail, head = ([side[rows, None, None] for side in (low, high)] for rows in (ends, begins))
    leap = apart(tail[0], tail[1], head[0] + change, head[1] + change).clip(0)
    # A stroke that runs on into the margin has gone off scale there, and has not wrapped.
    outside = np.any([(side[1] < -_OUTSIDE) | (side[0] > 1 + _OUTSIDE) for side in (tail, head)], axis=0)
    leap += outside * (change != 0)
    gap = (begins - ends)[:, None, None]
    # The thin flank of a spike often fails to print, so a leap tells of a wrap only from edge to edge.
    worst_leap = leap_cost + (_WORST_STEP - leap_cost) * np.exp(-leap[:, 0, 1:3].min(1) / 0.06)[:, None, None]
    steps = np.minimum(leap / (0.03 + 0.004 * gap), np.where(change == 0, worst_leap, _WORST_STEP))
    unseen = np.where(change == 0, 0.15 * (_LAPS != 0), np.where(_LAPS == 0, 0.3, 1))
    steps += unseen_cost * ((leap > 0.25) | (gap > 50)) * unseen
    for index, (end, begin) in enumerate(zip(ends, begins, strict=True)):
        if strokes is not None and begin - end <= _LONGEST_SWEEP:
            rows = slice(max(0, end - 4), begin + 5)
            if way := _sweep(strokes[rows], path.centre[end], path.centre[begin]):
                steps[index] = np.where(
                    _LAPS - _LAPS[:, None] == way, 0, np.maximum(steps[index], sweep_cost)
                )
    staying = (stops - starts)[:, None] * _ROW_COST[order] + _STRETCH_COST[order]
    for end in (0, -1):
        staying[end] += _END_OFF_MAIN * np.sqrt(_ROW_COST[order] / _ROW_COST[1])
    for row in picked:
        staying[min(np.searchsorted(stops, row, "right"), len(stops) - 1), 1:] += _PICKED_OFF_MAIN

    to, onward = both_ways(lambda index: -steps[index - 1] if index else np.zeros_like(change), -staying)
    beliefs = softmax(to + onward, axis=1)
    # A row that was bridged has a lap only if the stretches on both sides agree on it.
    above = (np.searchsorted(starts, np.arange(height), "right") - 1).clip(0)
    below = np.searchsorted(stops, np.arange(height), "right").clip(max=len(stops) - 1)
    laps, sure = _LAPS[beliefs.argmax(1)], beliefs.max(1) > _SURE
    return laps[above], sure[above] & sure[below] & (laps[above] == laps[below])


def round_the_edge(path: Path, centre: Floats, own: Pixels) -> tuple[Floats, Ints]:
    """Centre each stroke that an edge cuts in two on both of its parts; and the laps that this adds."""
    centre, track = centre.copy(), own[:, LEFT_EDGE : RIGHT_EDGE + 1]
    laps = np.zeros(len(centre), int)
    for way, reach in ((1, RIGHT_EDGE - path.high), (-1, path.low - LEFT_EDGE)):
        rows = np.flatnonzero(path.present & (reach <= 2) & (track[:, ::way][:, :3].max(1) > 128))
        near, far = (
            np.logical_and.accumulate(track[rows, ::side][:, 2:] > 100, axis=1).sum(1) for side in (-way, way)
        )
        cut = (far > _PEN) & (far + near < TRACK_WIDTH)
        centre[rows[cut]] = (RIGHT_EDGE if way > 0 else LEFT_EDGE) + way * (far - near)[cut] / 2
        laps[rows[cut]] = way * (far > near)[cut]
    return centre - laps * TRACK_WIDTH, laps


def _sweep(strokes: Pixels, tail: float, head: float) -> int:
    """1 or -1 if a stroke in these rows leads from the tail out by that edge and round to the head.

    A path cannot follow a pen that crosses the whole track within a few rows. A seam or a depth line crosses
    it too, but does not move down all the way round.
    """
    weights = strokes[:, LEFT_EDGE:RIGHT_EDGE].astype(float) ** 2
    rows, squares = np.arange(len(strokes)) ** np.array([[1], [2]]) @ weights / weights.sum(0).clip(1)
    # One thin stroke in a column, and not a thicket of spikes.
    inked = (weights.max(0) > 25**2) & (squares - rows**2 < 2**2)
    for way in (1, -1):
        length = TRACK_WIDTH + way * (head - tail)
        route = np.rint(tail - LEFT_EDGE + way * np.arange(8, length - 8)).astype(int)
        laps, columns = np.divmod(route, TRACK_WIDTH)
        if length > TRACK_WIDTH / 3 and np.ptp(laps) and inked[columns].mean() > 0.7:
            fifths = [np.median(part) for part in np.array_split(rows[columns[inked[columns]]], 5)]
            if fifths[-1] - fifths[0] > 1.5 and np.diff(fifths).min() > -0.3:
                return way
    return 0
