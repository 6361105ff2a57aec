"""Keeps to the picked curve among several of one line style."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_erosion, grey_opening, maximum_filter1d, uniform_filter1d
from scipy.special import softmax

from selecttta_welllog.arrays import Floats, Ints, both_ways, runs
from selecttta_welllog.choose.strands import Strands, cut_steps
from selecttta_welllog.choose.weaver import hypotheses, scores, shipped_layers, weigh
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE
from selecttta_welllog.trace.paths import Path, Point

# Lengths are in strip pixels, and evidence is in nats.
PICK_REACH = 6
_PICKED = 200.0
_WRAPS, _WRAP_ROWS = 5.0, 1000
_SURE, _CERTAIN = 0.9, 0.995
_CLOSE = 18
_RUN_UP = 48
_SPARE_ROW = 0.02
_PEN_ROWS, _PEN_ODDS = 64, 1.5
_LEAST_CONTRAST, _GREAT_CONTRAST = 0.1, 0.3
_LONG_DOUBT = 1000
_FEWEST_BLOCKS, _KNOWN_BLOCKS = 5, 30


class Choice(NamedTuple):
    path: Path
    """The likeliest course of the curve."""
    chance: Floats
    """That it is there, or where that course is absent, that it is out of sight."""
    rival: Path
    """The course that takes the next likeliest stroke wherever there is a doubt."""


def choose_among(strands: Strands, picks: Sequence[Point], others: Sequence[Point], wraps: int = 0) -> Choice:
    """Follow the curve that passes the `picks`, and not the points picked for `others`.

    `wraps` is 1 if this curve has a backup scale and another has none, and -1 if it is the other way round.
    """
    evidence = wraps * _wrap_evidence(strands)
    for point, sign in (dict.fromkeys(others, -1) | dict.fromkeys(picks, 1)).items():
        distance, (row, _), index = min((*strands.path[at].nearest(point), at) for at in range(len(evidence)))
        # A pick on a stroke that two curves share chooses neither.
        if distance <= PICK_REACH and strands.clear[index, row]:
            evidence[index, row] = sign * _PICKED
    if evidence.max() < _PICKED:
        return Choice(strands.path[-1], np.zeros(len(evidence[0])), strands.path[-1])
    return _choose(strands, _chance(strands, evidence))


def _wrap_evidence(strands: Strands) -> Floats:
    """[strand, row]. Wraps come in runs, and a run counts once."""
    path = strands.path
    left, right = path.present & (path.low <= LEFT_EDGE + 2), path.present & (path.high >= RIGHT_EDGE - 2)
    near_left, near_right = (maximum_filter1d(side.any(0), 7) for side in (left, right))
    wrapping = strands.clear & ((left & near_right & ~right) | (right & near_left & ~left))
    nearby = uniform_filter1d(wrapping.sum(0, dtype=float), _WRAP_ROWS, mode="constant") * _WRAP_ROWS
    return np.asarray(_WRAPS * wrapping / nearby.clip(1))


def _chance(strands: Strands, evidence: Floats) -> Floats:
    """[strand, row]: the chance that the curve is there."""
    first = _from_picks(strands, evidence)
    picked = np.flatnonzero(evidence.max(0) >= _PICKED)
    if (by_pen := _pen_evidence(strands, first, picked)).any():
        return _from_picks(strands.mirrored(), np.where(evidence == 0, by_pen, evidence))
    # A second opinion comes from the mirror image. It starts from the furthest rows that are certain, and so
    # knows the curve's looks before it passes the pick.
    certain = np.flatnonzero(binary_erosion((first * strands.clear).max(0) > _CERTAIN, np.ones(9)))
    evidence = evidence.copy()
    for row in np.r_[certain[:1], certain[-1:]]:
        evidence[first[:, row].argmax(), row] = _PICKED
    return _with_lasting_doubt((first + _from_picks(strands.mirrored(), evidence)) / 2, picked)


def _with_lasting_doubt(chance: Floats, picked: Ints) -> Floats:
    """Curves in one pen that were confused for long are never quite told apart again, until the next pick."""
    doubt = grey_opening(1 - chance.max(0), _LONG_DOUBT)
    parts = np.split(doubt, picked)
    down, up = ([np.maximum.accumulate(part[::way])[::way] for part in parts] for way in (1, -1))
    carried = np.concatenate([up[0], *map(np.minimum, down[1:-1], up[1:-1]), down[-1]])
    rows, (second, best) = np.arange(len(doubt)), np.argsort(chance, axis=0)[-2:]
    moved = (chance[best, rows] - (1 - carried / 2)).clip(0)
    chance[best, rows] -= moved
    chance[second, rows] += moved
    return chance


def _pen_evidence(strands: Strands, chance: Floats, picked: Ints) -> Floats:
    """[strand, row]. If this curve is the wider or the plainer of two near its picks, it stays so.

    The two are compared within the same rows, where fading and bleeding affect them alike.
    """
    evidence, pair = np.zeros(chance.shape), strands.path[:2]
    slow = np.abs(np.gradient(pair.centre, axis=1)) < 2

    def traits(strand: int, rows: Ints) -> Floats:
        # Whatever else a stroke meets can only widen it.
        widths = np.sort(strands.pen[strand, rows[slow[strand, rows]], 0])
        return np.array([widths[len(widths) // 5], pair.own[strand, rows].mean()])

    blocks = [
        rows
        for start, stop in runs(strands.clear[0] & strands.clear[1])
        for rows in np.array_split(np.arange(start, stop), 1 + (stop - start) // _PEN_ROWS)
        # A straight stroke may lie on a grid line.
        if slow[:, rows].sum(1).min() > _PEN_ROWS / 5 and np.ptp(pair.centre[:, rows], axis=1).min() > 2
    ]
    middles = np.array([rows[len(rows) // 2] for rows in blocks], int)
    sides = chance[0, middles] - chance[1, middles]
    nearest = np.abs(middles[:, None] - picked).min(1).argsort()
    if (
        len(known := nearest[np.abs(sides[nearest]) > _SURE][:_KNOWN_BLOCKS]) == 0
        or len(blocks) < _FEWEST_BLOCKS
    ):
        return evidence
    contrasts = np.array([traits(0, rows) - traits(1, rows) for rows in blocks])
    own = contrasts[known] * np.sign(sides[known, None])
    usual, least = np.median(own, axis=0), _LEAST_CONTRAST
    if len(known) < _FEWEST_BLOCKS:
        # If the two differ greatly all along, a few blocks are enough to say which is which.
        usual, least = np.sign(usual) * np.median(np.abs(contrasts), axis=0), _GREAT_CONTRAST
    telling = (np.abs(usual) > least) & (np.mean(own * usual > 0, axis=0) > 0.85)
    for rows, odds in zip(blocks, (contrasts[:, telling] / usual[telling]).clip(-1, 1).sum(1), strict=True):
        evidence[:2, rows] = np.array([[odds], [-odds]]) * _PEN_ODDS / _PEN_ROWS
    return evidence


def _from_picks(strands: Strands, evidence: Floats) -> Floats:
    """Down from the first pick and up from the last. Between them, the surer pass has the greater say."""
    up = slice(None, None, -1)
    passes = np.array([_follow(strands, evidence), _follow(strands.rows(up), evidence[:, up])[:, up]])
    return np.asarray(softmax(np.nanmean(np.log(passes + 1e-9), axis=0), axis=0))


def _follow(strands: Strands, evidence: Floats) -> Floats:
    """The chances from just above the first pick downwards, and NaN before."""
    row, curve = np.argwhere(evidence.T >= _PICKED)[0]
    piece_starts = [start for start, _ in strands.path[curve].where(strands.clear[curve]).stretches()]
    top = max(row - _RUN_UP, *(start for start in piece_starts if start <= row))
    steps = cut_steps(strands.rows(slice(top, None)))
    step_of = np.searchsorted(steps.start, np.arange(evidence.shape[1] - top), "right") - 1
    on_strand = hypotheses(len(evidence))[:, curve]
    said = np.zeros((len(steps.start), len(on_strand)))
    # The spare curve is there to take stray marks and ruled lines, and not a curve's own stroke.
    lively = (
        strands.clear & (strands.path.own > 0.8) & (np.abs(np.gradient(strands.path.centre, axis=1)) > 0.1)
    )
    by_row = evidence.T @ on_strand.T - _SPARE_ROW * lively.T @ hypotheses(len(evidence))[:, -1].T
    np.add.at(said, step_of, by_row[top:])
    fits = weigh(steps, said, shipped_layers())
    to, onward = both_ways(lambda step: scores(fits[step]), said)
    chance = np.full(evidence.shape, np.nan)
    chance[:, top:] = (softmax(to + onward, axis=1) @ on_strand)[step_of].T
    return chance


def _choose(strands: Strands, chance: Floats) -> Choice:
    path, rows = strands.path, np.arange(chance.shape[1])
    second, best = np.argsort(chance, axis=0)[-2:]
    second = np.where((chance[second, rows] > 1 - _SURE) & path.present[second, rows], second, best)
    # Where all that the curve could be lies close together, it does not matter which it is.
    alike = path.present & (np.abs(path.centre - path.centre[best, rows]) <= _CLOSE)
    alike = np.where(path.present[best, rows], alike, ~path.present)
    # Where one curve sweeps across another, their stroke says little of either.
    readable = path.where(path.present & ~(strands.touching & (path.high - path.low > _CLOSE)))
    return Choice(readable[best, rows], (chance * alike).sum(0), readable[second, rows])
