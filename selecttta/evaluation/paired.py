"""Paired comparison of a method with one pass, on the same examples."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from selecttta.method.roles import Floats

LEVEL = 0.95


class Change(NamedTuple):
    """The mean difference from one pass, with its 95% interval and two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float
    rose: int
    """Examples whose figure went up."""
    fell: int


def parts_of_mean(values: Floats, weights: Floats | None) -> Floats:
    """Figures whose plain mean has the value and, by the delta method, the error of the weighted mean."""
    if weights is None or not weights.any(-1).all():
        return values
    shares = weights / weights.mean(-1, keepdims=True)
    mean = (shares * values).mean(-1, keepdims=True)
    return np.asarray(mean + shares * (values - mean))


def compare(values: Floats, one_pass: Floats, weighted: Floats | None = None) -> list[Change]:
    """One Change per row of `values`, which is `[methods, examples]`.

    Right-or-wrong values get McNemar's exact test and Bonett and Price's interval, which hold up
    when few answers differ. Others get the paired t test, on the `weighted` differences if given.
    """
    plain = np.atleast_2d(values) - one_pass
    differences = plain if weighted is None else np.atleast_2d(weighted)
    count, mean = differences.shape[1], differences.mean(1)
    rose, fell = (plain > 0).sum(1), (plain < 0).sum(1)
    tail = (1 + LEVEL) / 2

    up, down = (rose + 1) / (count + 2), (fell + 1) / (count + 2)
    exact_width = stats.norm.ppf(tail) * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
    exact_p = np.minimum(1, 2 * stats.binom.cdf(np.minimum(rose, fell), rose + fell, 0.5))

    freedom = max(count - 1, 1)
    error = differences.std(1) / np.sqrt(freedom) if count > 1 else np.full_like(mean, np.inf)
    t_p = 2 * stats.t.sf(np.abs(mean) / np.maximum(error, 1e-300), freedom)

    is_binary = np.isin(np.atleast_2d(values), (0, 1)).all(1) & np.isin(one_pass, (0, 1)).all()
    is_binary &= (differences == plain).all(1)
    centre = np.where(is_binary, up - down, mean)
    width = np.where(is_binary, exact_width, stats.t.ppf(tail, freedom) * error)
    columns = (mean, centre - width, centre + width, np.where(is_binary, exact_p, t_p), rose, fell)
    return [Change(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
