"""Tells the main scale from the backup scale, on which a curve carries on after it leaves the track."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.ndimage import label, uniform_filter1d
from scipy.special import softmax

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, blocks, both_ways, runs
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
_WORST_LEAP, _WORST_WRAP = 14.0, 8.0
_FLIGHT, _FLIGHT_ROWS = TRACK_WIDTH // 6, 24
_LONGEST_SWEEP = 30
_PEN = 4
_HATCHED_ROW, _FEWEST_HATCHED = 0.08, 50


def count_laps(
    path: Path, strokes: Pixels | None, ink: Pixels, backup_offset: float | None, picked: Sequence[int]
) -> tuple[Ints, Floats]:
    """Each row's lap, and its chance, given the rows that were `picked` and the map of `strokes`.

    Counting the wraps one by one would let a single missed one offset the rest of the log, so the laps of
    all unbroken stretches are weighed together (forward-backward), by how well their ends then join.
    """
    height = len(path.present)
    path = path.where(path.present & (path.own + path.other >= FAINTEST))
    # A pen that flies across the track may hide a wrap, and so may the end of some hatching.
    hatching = _hatching(path, strokes, ink, backup_offset) if backup_offset and strokes is not None else ()
    cuts = [start for start, _ in runs(path.present & (path.high - path.low > _FLIGHT))]
    cuts += [row for rows in hatching[:1] for run in runs(rows) for row in run if row < height]
    stretches = path.stretches(cuts)
    if not stretches:
        return np.zeros(height, int), np.ones(height)
    starts, stops = np.array(stretches).T
    steps = _step_costs(path, stops[:-1] - 1, starts[1:], strokes, backup_offset)
    order = [0, 2, 1, 3] if backup_offset and backup_offset < 0 else [0, 1, 2, 3]
    staying = (stops - starts)[:, None] * _ROW_COST[order] + _STRETCH_COST[order]
    for end in (0, -1):
        staying[end] += _END_OFF_MAIN * np.sqrt(_ROW_COST[order] / _ROW_COST[1])
    for row in picked:
        staying[min(np.searchsorted(stops, row, "right"), len(stops) - 1), 1:] += _PICKED_OFF_MAIN

    def weigh() -> Floats:
        to, onward = both_ways(lambda at: -steps[at - 1] if at else np.zeros(steps.shape[1:]), -staying)
        return np.asarray(softmax(to + onward, axis=1))

    beliefs = weigh()
    if hatching:
        hatched, bare = (np.add.reduceat(rows & path.present, starts, dtype=float) for rows in hatching)
        # Hatching may also mark a kind of rock, so it counts only if it goes with the wraps that were seen.
        if hatched @ beliefs[:, order[1]] > max(0.5 * hatched.sum(), _FEWEST_HATCHED):
            staying[:, 0] += _HATCHED_ROW * hatched
            staying[:, order[1]] += _HATCHED_ROW * bare
            beliefs = weigh()
    # A row that was bridged has a lap only if the stretches on both sides agree on it.
    above = (np.searchsorted(starts, np.arange(height), "right") - 1).clip(0)
    below = np.searchsorted(stops, np.arange(height), "right").clip(max=len(stops) - 1)
    laps, chance = _LAPS[beliefs.argmax(1)], beliefs.max(1)
    return laps[above], np.minimum(chance[above], chance[below]) * (laps[above] == laps[below])


def _step_costs(
    path: Path, ends: Ints, begins: Ints, strokes: Pixels | None, backup_offset: float | None
) -> Floats:
    """[break, lap before, lap after]: what it costs to go from the end of a stretch to the next one."""
    offsets = _LAPS.astype(float)
    unseen_cost, leap_cost, sweep_cost = _UNDECLARED if backup_offset is None else _DECLARED
    if backup_offset is not None:
        offsets[np.sign(backup_offset) == _LAPS] = backup_offset
    change, gap = offsets - offsets[:, None], (begins - ends)[:, None, None]
    spans = np.array([[path.low[rows], path.high[rows]] for rows in (ends, begins)], float)
    if strokes is not None:
        for index in np.flatnonzero(path[ends].gap_to(path[begins]) > _FLIGHT):
            _carry_to_edges(strokes, ends[index], begins[index], spans[..., index])
    places = to_fraction(spans[..., None, None])
    # A stroke that runs on into the margin has gone off scale there, and has not wrapped.
    outside = np.any((places[:, 1] < -_OUTSIDE) | (places[:, 0] > 1 + _OUTSIDE), axis=0)
    # Where the two ends would be on unrolled paper.
    tail, head = places[0] + offsets[:, None], places[1] + offsets
    leap = apart(tail[0], tail[1], head[0], head[1]).clip(0) + outside * (change != 0)
    # The thin flank of a spike often fails to print, so a leap is no proof of a wrap unless it is from edge
    # to edge. But one end that lies just where the two scales meet is a sign of one.
    edge_to_edge = np.exp(-leap[:, 0, 1:3].min(1) / 0.06)[:, None, None]
    worst_leap = leap_cost * (0.75 + leap) + (_WORST_LEAP - leap_cost) * edge_to_edge
    joint = (_LAPS[:, None] + _LAPS + 1) / 2
    at_joint = np.minimum(*(apart(end[0], end[1], joint, joint) for end in (tail, head))) < 0.02
    worst_wrap = _WORST_WRAP * np.where(at_joint & ~outside & (np.abs(change) <= 1), 0.45, 1)
    steps = np.minimum(leap / (0.03 + 0.004 * gap), np.where(change == 0, worst_leap, worst_wrap))
    unseen = np.where(change == 0, 0.15 * (_LAPS != 0), np.where(_LAPS == 0, 0.3, 1))
    steps += unseen_cost * ((leap > 0.25) | (gap > 50)) * unseen
    joined = path.joined()[ends]
    steps[joined] = np.where(change == 0, 0, np.maximum(steps[joined], _WORST_WRAP))
    for index in np.flatnonzero(~joined & (begins - ends <= _LONGEST_SWEEP)):
        end, begin = ends[index], begins[index]
        rows = slice(max(0, end - 4), begin + 5)
        if strokes is not None and (way := _sweep(strokes[rows], path.centre[end], path.centre[begin])):
            steps[index] = np.where(_LAPS - _LAPS[:, None] == way, 0, np.maximum(steps[index], sweep_cost))
    return np.asarray(steps)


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


def _carry_to_edges(strokes: Pixels, end: int, begin: int, spans: Floats) -> None:
    """Widen the spans of two ends, in place, to the edges that their strokes go on to.

    A path takes the short way, and so may quit a stroke before it leaves the track, above all where the
    backup trace has already begun.
    """
    reaches = []
    for onward, span in zip((strokes[end:], strokes[begin::-1]), spans, strict=True):
        parts = label(onward[:_FLIGHT_ROWS] > 50, np.ones((3, 3)))[0]
        own = parts[0, int(span[0]) : int(span[1]) + 1].max()
        columns = np.r_[span, np.flatnonzero((parts == own).any(0) & (own > 0))]
        reaches.append(int(columns.max() >= RIGHT_EDGE - _PEN) - int(columns.min() <= LEFT_EDGE + _PEN))
    for way, span in zip(reaches, spans, strict=True):
        if way and way != sum(reaches) - way:
            span[int(way > 0)] = RIGHT_EDGE if way > 0 else LEFT_EDGE


def _hatching(path: Path, strokes: Pixels, ink: Pixels, side: float) -> tuple[Flags, Flags]:
    """The rows that have slanting lines between the curve and the edge that a backup starts from, and those
    that have room for them and none."""
    columns = np.arange(LEFT_EDGE + _PEN, RIGHT_EDGE - _PEN)
    sums = []
    for rows in blocks(len(ink)):
        behind = columns < path.low[rows, None] - 6 if side > 0 else columns > path.high[rows, None] + 6
        behind &= cv2.dilate(strokes[rows], np.ones((9, 9), np.uint8))[:, columns] < 50
        across, down = (
            part[:, columns] / np.float32(1020) * behind for part in cv2.spatialGradient(ink[rows])
        )
        sums.append([(across * down).sum(1), (across**2 + down**2).sum(1), behind.sum(1)])
    slant, edges, room = uniform_filter1d(np.hstack(sums), 25)
    # The grid's edges are level or upright, and a log's hatching all leans one way.
    slanting = slant * np.sign(slant.sum()) / (edges + 0.1)
    return (slanting > 0.04) & (room > 50), (slanting < 0.015) & (room > 80)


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
        if length > TRACK_WIDTH / 3 and np.ptp(laps) and inked[columns].mean() > 0.6:
            fifths = [np.median(part) for part in np.array_split(rows[columns[inked[columns]]], 5)]
            if fifths[-1] - fifths[0] > 1.5 and np.diff(fifths).min() > -0.3:
                return way
    return 0
