"""Keeps to the picked curve among several of one line style.

The paths are cut into pieces wherever they break or touch. The curve is a chain of pieces, and each piece
is judged by how well it joins its neighbours and by how much it looks like the rest of the chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, runs
from selecttta_welllog.pathfinding import Path, Point
from selecttta_welllog.strip import STRIP_WIDTH, TRACK_WIDTH

# Scores are in nats, and lengths in strip pixels.
PICK_REACH = 6
_PER_ROW = 0.08
_PICKED = 1e4
_WORST_LINK = 14.0
_LINKS = 48
_LINKED = 12.0
_WANDER, _MOMENTUM = 1.5, 0.7
_APART, _TURN, _GAP = 3.0, 1.5, 3.0
_SURE = 0.95
_LEARNING_REACH = (0, 400, 1500, 6000, np.inf)
# For pen width, darkness, roughness and place: the rows that make one independent look, and the least spread.
_LOOKS = ((6, 0.06), (10, 0.08), (15, 0.25), (50, 20.0))
# The rows over which three judges remember each of those. A short memory can drift onto the wrong curve, and
# a long one is misled where the rock changes, so a piece is sure only if all agree.
_MEMORIES = ((np.inf, np.inf, 400, 400), (np.inf, np.inf, 1500, 1), (np.inf,) * 4)
_BIN = 32
_LONGEST_MERGE = 400
_CLOSE = 16


@dataclass(frozen=True)
class _Pieces:
    """Sorted by `start`. `head` and `tail` hold the low column, high column and slope of each end."""

    path: Ints
    start: Ints
    stop: Ints
    head: Floats
    tail: Floats
    looks: Floats
    picked: Floats
    """1 for a piece that was picked for the curve, -1 for one picked for another."""


def choose_among(
    paths: list[Path], ink: Pixels, picks: Sequence[Point], others: Sequence[Point]
) -> tuple[Path, Flags]:
    """Return the picked curve, and the rows in which it cannot be told from another."""
    paths = [_through_merges(path, paths) for path in paths]
    contact = [
        np.any([path.touches(other) for other in paths if other is not path], axis=0) for path in paths
    ]
    pieces = _cut(paths, contact, ink, dict.fromkeys(others, -1) | dict.fromkeys(picks, 1))
    if pieces is None:
        # A pick on a stroke that two curves share chooses neither.
        return replace(paths[0], present=np.zeros(len(ink), bool)), np.ones(len(ink), bool)
    links, scores = _link(pieces), _PER_ROW * (pieces.stop - pieces.start) + _PICKED * pieces.picked
    # The curve's looks are learnt from the picked pieces outwards, so that an early slip cannot teach them.
    picked = pieces.picked > 0
    away = np.maximum(
        pieces.start[:, None] - pieces.stop[picked], pieces.start[picked] - pieces.stop[:, None]
    ).min(1)
    beliefs = []
    for memories in _MEMORIES:
        belief = picked.astype(float)
        for reach in _LEARNING_REACH:
            likeness = _likeness(pieces, np.where(away < reach, belief, 0.5), memories)
            belief = _believe(pieces, links, scores + likeness)
        beliefs.append(belief)
    belief = np.mean(beliefs, axis=0)

    chance = np.zeros((len(paths), len(ink)))
    for path, start, stop, value in zip(pieces.path, pieces.start, pieces.stop, belief, strict=True):
        chance[path, start:stop] = value
    stacked = Path(*(np.array([getattr(path, field.name) for path in paths]) for field in fields(Path)))
    sure = chance.max(0) > _SURE
    possible = np.where(sure, chance > _SURE, (chance > 1 - _SURE) | contact)
    low, high = (
        np.where(possible, stacked.low, STRIP_WIDTH).min(0),
        np.where(possible, stacked.high, 0).max(0),
    )
    # Where all that the curve could be lies close together, it does not matter which it is.
    close = (possible.sum(0) > 1) & (high - low <= _CLOSE)
    for start, stop in runs(~sure):
        rows = slice(start, stop)
        ends = [
            (end, beyond) for end, beyond in ((start, start - 1), (stop - 1, stop)) if 0 <= beyond < len(ink)
        ]
        close[rows] &= any(max(low[a] - high[b], low[b] - high[a]) <= _CLOSE for a, b in ends)

    def mean(values: Floats) -> Floats:
        return np.asarray((values * possible).sum(0) / possible.sum(0).clip(1))

    curve = Path(sure | close, low, high, mean(stacked.centre), mean(stacked.own), mean(stacked.other))
    return curve, possible.any(0) & ~curve.present


def _through_merges(path: Path, paths: list[Path]) -> Path:
    """Where a path runs into another and later comes out of it, the stroke between belongs to both."""
    merged = Path(*(getattr(path, field.name).copy() for field in fields(Path)))
    for start, stop in runs(~path.present):
        if start == 0 or stop == len(path.present):
            continue
        ends = [start - 1, stop]
        for other in paths:
            apart = np.maximum(path.low[ends] - other.high[ends], other.low[ends] - path.high[ends])
            if (
                other.present[start - 1 : stop + 1].all()
                and apart.max() <= 6
                and stop - start <= _LONGEST_MERGE
            ):
                for field in fields(Path):
                    getattr(merged, field.name)[start:stop] = getattr(other, field.name)[start:stop]
    return merged


def _cut(paths: list[Path], contact: list[Flags], ink: Pixels, picks: dict[Point, int]) -> _Pieces | None:
    """None if no piece was picked."""
    pieces, marks = [], np.zeros((len(paths), len(ink)), int)
    for point, sign in picks.items():
        distance, (row, _), index = min((*path.nearest(point), index) for index, path in enumerate(paths))
        marks[index, row] = sign * (distance <= PICK_REACH)
    for index, (path, touching) in enumerate(zip(paths, contact, strict=True)):
        looks = _looks(path, ink)
        cuts = np.unique([row for other in paths if other is not path for row in _changeovers(path, other)])
        stretches = replace(path, present=path.present & ~touching).stretches()
        bounds = ([first, *cuts[(cuts > first + 2) & (cuts < last - 2)], last] for first, last in stretches)
        for start, stop in chain.from_iterable(map(pairwise, bounds)):
            reach = min(5, stop - start - 1)
            head, tail = (
                (
                    path.low[end],
                    path.high[end],
                    (path.centre[first + reach] - path.centre[first]) / max(reach, 1),
                )
                for end, first in ((start, start), (stop - 1, stop - 1 - reach))
            )
            picked = marks[index, start:stop].max() or marks[index, start:stop].min()
            rows = looks[start:stop]
            look = (*np.median(rows[:, :2], axis=0), *rows[:, 2:].mean(0))
            pieces.append((index, start, stop, head, tail, look, picked))
    pieces.sort(key=lambda piece: piece[1])
    return (
        _Pieces(*map(np.array, zip(*pieces, strict=True))) if any(piece[-1] > 0 for piece in pieces) else None
    )


def _changeovers(path: Path, other: Path) -> list[int]:
    """Rows at which the path may have changed to the other's curve: where that breaks, or is passed."""
    both = path.present & other.present
    passed = np.diff(path.centre > other.centre) & both[1:] & both[:-1]
    return [*chain.from_iterable(other.stretches()), *np.flatnonzero(passed) + 1]


def _looks(path: Path, ink: Pixels) -> Floats:
    """[rows, 4]: the logarithms of pen width, darkness and roughness, and the curve's place."""
    slope = np.gradient(path.centre)
    across = np.arange(-7, 8) / np.hypot(1, slope)[:, None]
    rows = np.rint(np.arange(len(ink))[:, None] - across * slope[:, None]).astype(int).clip(0, len(ink) - 1)
    section = ink[rows, np.rint(path.centre[:, None] + across).astype(int).clip(0, STRIP_WIDTH - 1)]
    # Ink counts from the middle outwards only while it gets no darker, which leaves out nearby grid lines.
    mass = sum(np.minimum.accumulate(half, axis=1).sum(1) for half in (section[:, 7:], section[:, 6::-1]))
    darkness = section[:, 6:9].max(1) + 1.0
    roughness = uniform_filter1d(np.minimum(np.abs(slope), 4), 5)
    return np.column_stack([*np.log([mass / darkness + 0.5, darkness + 10, roughness + 0.1]), path.centre])


def _likeness(pieces: _Pieces, belief: Floats, memories: Sequence[float]) -> Floats:
    """The log odds that each piece looks like those believed to be the curve, not those ruled out."""
    lengths = pieces.stop - pieces.start
    bins = (pieces.start + pieces.stop) // (2 * _BIN)
    odds, own = np.zeros(len(belief)), belief > _SURE
    # Only a piece beside the curve is surely another. One that was merely passed over may be the curve
    # itself, and learning from it would drive the curve out of its own log.
    found = np.zeros(pieces.stop.max() + 1)
    for start, stop in zip(pieces.start[own], pieces.stop[own], strict=True):
        found[start + 1 : stop + 1] = 1
    beside = np.diff(np.cumsum(found)[np.c_[pieces.start, pieces.stop]])[:, 0] > lengths / 3
    for look, (rows_per_look, least_spread), memory in zip(pieces.looks.T, _LOOKS, memories, strict=True):
        fits, known = [], np.ones(len(belief))
        for group in (own, beside & (belief < 1 - _SURE)):
            moments = np.minimum(lengths, 200) * group * look ** np.arange(3)[:, None]
            binned = np.array([np.bincount(bins, moment) for moment in moments])
            places = np.arange(binned.shape[1]) * _BIN
            kernel = np.exp(-np.abs(np.r_[-places[:0:-1], places]) / memory)
            # What the group looks like around each piece, leaving the piece itself out.
            nearby = fftconvolve(binned, kernel[None], "same", axes=1)[:, bins] - moments
            mean, square = nearby[1:] / np.maximum(nearby[0], 1e-3)
            variance = np.maximum(square - mean**2, 0) + least_spread**2
            # Student's t with five degrees of freedom: a curve is unlike itself now and then.
            fits.append(-3 * np.log1p((look - mean) ** 2 / (5 * variance)) - np.log(variance) / 2)
            known *= nearby[0].clip(0) / (nearby[0].clip(0) + 20)
        # A long piece may be unlike its curve as a whole, so its say grows only with the root of its length.
        count = lengths / rows_per_look
        odds += (fits[0] - fits[1]) * known * np.minimum(count, np.sqrt(count))
    return _relative(pieces, odds)


def _relative(pieces: _Pieces, odds: Floats) -> Floats:
    """Where several pieces run and none looks right, the curve is likelier the best of them than gone."""
    rates = np.full((pieces.path.max() + 1, pieces.stop.max()), -np.inf)
    for path, start, stop, total in zip(pieces.path, pieces.start, pieces.stop, odds, strict=True):
        rates[path, start:stop] = total / (stop - start)
    lift = np.r_[0, np.cumsum(np.where(np.isfinite(rates).sum(0) > 1, (-rates.max(0)).clip(0), 0))]
    return np.asarray(odds + lift[pieces.stop] - lift[pieces.start])


def _link(pieces: _Pieces) -> tuple[Ints, Floats]:
    """For each piece, the next ones to start and the log chance that each is its continuation."""
    count = len(pieces.start)
    following = np.searchsorted(pieces.start, pieces.stop)[:, None] + np.arange(_LINKS)
    exists, following = following < count, following.clip(max=count - 1)
    gap = (pieces.start[following] - pieces.stop[:, None]).clip(0)
    tail, head = pieces.tail[:, None], pieces.head[following]
    apart = np.maximum(head[..., 0] - tail[..., 1], tail[..., 0] - head[..., 1]).clip(0)
    apart = np.minimum(apart, np.abs(TRACK_WIDTH - apart) + 4)
    speed = np.maximum(np.abs(head[..., 2]), np.abs(tail[..., 2]))
    turn = np.abs(head[..., 2] - tail[..., 2]) / (speed + 0.5)
    reach = 2 + gap**0.7 * (_WANDER + _MOMENTUM * speed)
    weights = exists * np.exp(
        _LINKED - _APART * np.log1p(apart / reach) - _TURN * turn - _GAP * np.log1p(gap / 2)
    )
    # The other curves go on too, so each end wants one partner. Belief propagation over that matching
    # makes a poor link cheap where there is no better one, and so does not favour the smoother curve.
    free = np.ones_like(weights)
    for _ in range(30):
        offers = weights * free
        claims = weights / (1 + offers.sum(1, keepdims=True) - offers)
        free = 1 / (1 + np.bincount(following.ravel(), claims.ravel())[following] - claims)
    offers = weights * free
    ends_here = 1 / (1 + offers.sum(1, keepdims=True))
    begins_here = 1 / (1 + np.bincount(following.ravel(), claims.ravel())[following])
    # A curve that vanishes comes back as a piece that nothing leads to.
    chances = np.log(ends_here * (offers + 0.3 * begins_here) + np.exp(-_WORST_LINK))
    return following, np.where(exists, chances, -np.inf)


def _believe(pieces: _Pieces, links: tuple[Ints, Floats], scores: Floats) -> Floats:
    """The chance that each piece is on the curve, summed over all chains (forward-backward)."""
    following, chances = links
    forward = -np.minimum(pieces.start, _WORST_LINK)
    for index, score in enumerate(scores):
        forward[index] += score
        np.logaddexp.at(forward, following[index], forward[index] + chances[index])
    finish = -np.minimum(pieces.stop.max() - pieces.stop, _WORST_LINK)
    backward = finish.copy()
    for index in reversed(range(len(scores))):
        onward = chances[index] + scores[following[index]] + backward[following[index]]
        backward[index] = np.logaddexp(finish[index], np.logaddexp.reduce(onward))
    return np.asarray(np.exp(forward + backward - np.logaddexp.reduce(forward + finish)))
