"""Tells the main scale from the backup scale, on which a curve carries on after it leaves the track."""

import numpy as np
from scipy.special import logsumexp

from selecttta_welllog.arrays import Flags, Ints
from selecttta_welllog.pathfinding import Path
from selecttta_welllog.strip import to_fraction

_LAPS = np.array([0, 1, -1, 2])
# Costs are in nats. A curve is on its main scale unless it was seen to leave it.
_ROW_COST = np.array([0, 0.0005, 0.0015, 0.003])
_STRETCH_COST = np.array([0, 0, 0.7, 3.0])
_UNSEEN_WRAP = 5.0
_LEAP = 2.0
_WORST_STEP = 14.0
_SURE = 0.9


def count_laps(path: Path, backup_offset: float | None) -> tuple[Ints, Flags]:
    """Each row's lap, and whether it is sure.

    Counting the wraps one by one would let a single missed one offset the rest of the log, so the laps of
    all unbroken stretches are weighed together (forward-backward), by how well their ends then join.
    """
    laps, sure = np.zeros(len(path.present), int), np.ones(len(path.present), bool)
    stretches = path.stretches()
    if not stretches:
        return laps, sure
    offsets, order = _LAPS.astype(float), [0, 1, 2, 3]
    if backup_offset is not None:
        offsets[np.sign(backup_offset) == _LAPS] = backup_offset
        order = order if backup_offset > 0 else [0, 2, 1, 3]

    starts, stops = np.array(stretches).T
    ends, begins = stops[:-1] - 1, starts[1:]
    low, high = to_fraction(path.low.astype(float)), to_fraction(path.high.astype(float))
    # [break, lap before, lap after]: how far apart the two ends would be on unrolled paper.
    change = offsets - offsets[:, None]
    apart = np.maximum(
        (low[begins] - high[ends])[:, None, None] + change, (low[ends] - high[begins])[:, None, None] - change
    ).clip(0)
    gap = (begins - ends)[:, None, None]
    # The thin flank of a spike often fails to print, so a leap tells of a wrap only from edge to edge.
    worst_leap = _LEAP + (_WORST_STEP - _LEAP) * np.exp(-apart[:, 0, 1:3].min(1) / 0.06)[:, None, None]
    steps = np.minimum(apart / (0.03 + 0.004 * gap), np.where(change == 0, worst_leap, _WORST_STEP))
    unseen = np.where(change == 0, 0.15 * (_LAPS != 0), np.where(_LAPS == 0, 0.3, 1))
    steps += _UNSEEN_WRAP * ((apart > 0.25) | (gap > 50)) * unseen
    staying = (stops - starts)[:, None] * _ROW_COST[order] + _STRETCH_COST[order]
    for end in (0, -1):
        staying[end] += 0.45 * _UNSEEN_WRAP * np.sqrt(_ROW_COST[order] / _ROW_COST[1])

    forward, backward = -staying, np.zeros_like(staying)
    for index, step in enumerate(steps):
        forward[index + 1] += np.logaddexp.reduce(forward[index][:, None] - step, axis=0)
    for index in reversed(range(len(steps))):
        backward[index] = np.logaddexp.reduce(backward[index + 1] - staying[index + 1] - steps[index], axis=1)
    beliefs = np.exp(forward + backward - logsumexp(forward[-1]))
    for (start, stop), belief in zip(stretches, beliefs, strict=True):
        laps[start:stop], sure[start:stop] = _LAPS[belief.argmax()], belief.max() > _SURE
    return laps, sure
