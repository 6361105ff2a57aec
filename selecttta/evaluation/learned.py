"""Partial-LR: one weight per view, learned from labels."""

import numpy as np

from selecttta.method.roles import Floats

_STEPS = 200


def fit_weights(of_truth: Floats) -> list[float]:
    """The weights, summing to 1, that minimise the log loss of the weighted mean of the rows.

    `of_truth` is `[rows, examples]`: the probability that the original and each view gave the true
    class. The problem is convex, and expectation-maximisation solves it with no learning rate.
    """
    chances = np.maximum(of_truth, 1e-12)
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(_STEPS):
        weights *= (chances / (weights @ chances)).mean(1)
    return [round(float(weight), 6) for weight in weights]
