"""Paired comparison of a method with one pass, on the same examples.

One rule gives both the p-value and the interval, so they cannot disagree. A change is ruled out if the
examples, reweighted at random (the Bayesian bootstrap), seldom average as little as that, even when they are
joined by one imagined example that goes as far the other way as any could. For right-or-wrong answers this
is McNemar's exact test. For other figures it allows for the rare large loss that misleads a t test.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.optimize.elementwise import find_root

from selecttta.method.roles import Floats

SIGNIFICANT = 0.05
LEVEL = 1 - SIGNIFICANT
CRITICAL = float(special.ndtri((1 + LEVEL) / 2))
FEWEST_CHANGES = 6
"""So many coins must fall alike for p < 0.05."""
_NEWTON_STEPS = 100
_TINY = 1e-12


class Change(NamedTuple):
    """The mean difference from one pass, with its 95% interval and two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float
    rose: float
    """Examples whose figure went up: a whole number, or the mean over several seeds."""
    fell: float


NO_CHANGE = Change(0.0, 0.0, 0.0, 1.0, 0, 0)


def parts_of_mean(values: Floats, weights: Floats | None) -> Floats:
    """Figures whose plain mean has the value and, by the delta method, the error of the weighted mean."""
    if weights is None or not weights.any(-1).all():
        return values
    shares = weights / weights.mean(-1, keepdims=True)
    mean = (shares * values).mean(-1, keepdims=True)
    return np.asarray(mean + shares * (values - mean))


def compare(
    values: Floats,
    one_pass: Floats,
    weighted: Floats | None = None,
    *,
    is_share: bool = False,
    is_chosen: bool = False,
) -> list[Change]:
    """One Change per method. `values` is `[examples]`, `[methods, examples]` or `[seeds, methods, examples]`.

    An example counts once, however many seeds it ran with. `weighted` holds the differences of
    `parts_of_mean`, for a figure that has weights. A share runs from 0 to 1. Where each fold's method
    `is_chosen` on the other folds, their luck is linked, which can double the variance.
    """
    values = np.array(values, ndmin=3, copy=None)
    plain = values - one_pass
    by_seed = plain if weighted is None else np.reshape(weighted, plain.shape)
    differences = by_seed.mean(0, dtype=float)
    rose, fell = (
        (each.sum(2).mean(0) if len(plain) > 1 else each[0].sum(1)) for each in (plain > 0, plain < 0)
    )
    changed = np.count_nonzero(plain.sum(0), axis=1)
    is_binary = (((values == 0) | (values == 1)) & ((one_pass == 0) | (one_pass == 1))).all((0, 2))
    is_plain = (by_seed == plain).all((0, 2))
    is_binary &= is_plain
    # A few changes tell nothing of how large one can be, so the imagined one is the largest possible.
    is_few, is_bounded = changed < FEWEST_CHANGES, is_binary | is_share
    worst = np.where(is_binary | (is_few & is_bounded), -np.abs(differences).max(1, initial=1), np.nan)
    limit = np.where(is_plain & is_share, -1, -np.inf)

    # The upper end is the lower end of the opposite differences.
    both = _Samples.of(np.vstack([differences, -differences]), np.tile(worst, 2), np.tile(limit, 2))
    widening = 2**0.5 if is_chosen else 1
    p_value = 2 * special.ndtr(-both.scores(np.zeros(len(both.worst))).reshape(2, -1).max(0) / widening)
    if len(plain) == 1 and not is_chosen:
        p_value = np.where(is_binary, 2 * special.bdtr(np.minimum(rose, fell), rose + fell, 0.5), p_value)
    p_value = np.minimum(np.maximum(p_value, 2 * 0.5**changed), 1)
    mean = differences.mean(1)
    ends = np.where(is_few & ~is_bounded, -np.inf, both.lower_ends(CRITICAL * widening).reshape(2, -1))
    ends = np.where(is_bounded, np.maximum(ends, -1), ends)
    # The ends are found to a few digits, which must not put zero on the wrong side.
    is_sure = (p_value < SIGNIFICANT) & (np.stack([mean, -mean]) > 0)
    low, opposite = np.where(is_sure, np.maximum(ends, _TINY), np.minimum(ends, 0))
    columns = (mean, low, 0.0 - opposite, p_value, rose, fell)
    return [Change(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def scores_above_zero(differences: Floats) -> Floats:
    """How surely the mean of each row of `[rows, examples]` is positive, as a standard normal score."""
    zeros = np.zeros(len(differences))
    return _Samples.of(differences, zeros + np.nan, zeros - np.inf).scores(zeros)


class _Samples(NamedTuple):
    """Rows of differences, each as values and how often they occur."""

    values: Floats
    counts: Floats
    worst: Floats
    """Each row's imagined example. With NaN, it mirrors the example that lies furthest out."""
    limit: Floats
    """The least that a mirrored one can be."""

    @classmethod
    def of(cls, differences: Floats, worst: Floats, limit: Floats) -> "_Samples":
        """Sorted, with equal values merged: right-or-wrong answers have three, however many there are."""
        ordered = np.sort(differences, axis=1).astype(float)
        columns = (np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0).cumsum(1)
        rows, width = np.arange(len(ordered))[:, None], int(columns.max(initial=0)) + 1
        values = ordered[:, -1:].repeat(width, 1)
        values[rows, columns] = ordered
        counts = np.bincount((rows * width + columns).ravel(), minlength=values.size)
        return cls(values, counts.reshape(values.shape).astype(float), worst, limit)

    def scores(self, means: Floats, rows: NDArray[np.intp] | slice = slice(None)) -> Floats:
        """The evidence that each row's true mean is above the given one."""
        offsets, worst = self.values[rows] - means[:, None], self.worst[rows]
        mirrored = np.maximum(-np.abs(offsets).max(1), self.limit[rows] - means)
        imagined = np.where(np.isnan(worst), mirrored, worst - means)
        counts = np.column_stack([self.counts[rows], np.ones(len(means))])
        return _saddlepoint_scores(np.column_stack([offsets, imagined]), counts)

    def lower_ends(self, critical: float) -> Floats:
        mean = np.average(self.values, axis=1, weights=self.counts)
        least, spread = self.values[:, 0], np.ptp(self.values, axis=1)
        # An end that lies further out than this is as good as none.
        floor = np.where(np.isnan(self.worst), np.maximum(least - 10 * spread, self.limit), self.worst)

        def excess(share: Floats, rows: NDArray[np.intp]) -> Floats:
            return self.scores(mean[rows] + share * (floor - mean)[rows], rows) - critical

        found = find_root(excess, (0.0, 1.0), args=(np.arange(len(mean)),), tolerances={"fatol": 1e-4})
        beyond = np.where(np.isnan(self.worst) & (spread > 0), -np.inf, floor)
        return np.where(found.success, mean + found.x * (floor - mean), beyond)


def _saddlepoint_scores(values: Floats, counts: Floats) -> Floats:
    """Per row, the chance that the values sum to more than 0 under exponential weights, as a normal score.

    This is Barndorff-Nielsen's r*, which needs no random draws and is accurate far into the tail.
    """
    values = values / np.maximum(np.abs(values).max(1, keepdims=True), _TINY)
    # The saddlepoint lies between two poles, and so exists only if the values have both signs.
    low, high = 1 / np.minimum(values.min(1), -_TINY), 1 / np.maximum(values.max(1), _TINY)
    is_mixed = (values.min(1) < -_TINY) & (values.max(1) > _TINY)
    point = np.zeros(len(values))
    for _ in range(_NEWTON_STEPS):
        tilted = values / (1 - point[:, None] * values)
        slope, curvature = (counts * tilted).sum(1), (counts * tilted**2).sum(1) + _TINY**2
        is_open = is_mixed & (slope**2 > 1e-14 * curvature)
        if not is_open.any():
            break
        low, high = np.where(slope < 0, point, low), np.where(slope > 0, point, high)
        step = point - slope / curvature
        point = np.where(is_open, np.where((low < step) & (step < high), step, (low + high) / 2), point)
    root = -np.sign(point) * np.sqrt(np.abs(2 * (counts * np.log1p(-point[:, None] * values)).sum(1)))
    is_central = np.abs(root) < 1e-3
    divisor = np.where(is_central, 1, root)
    correction = np.log(np.where(is_central, 1, -point * np.sqrt(curvature) / divisor)) / divisor
    return np.asarray(np.where(is_mixed, root + correction, 40 * np.sign(values.sum(1))))
