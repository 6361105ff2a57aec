"""95% intervals for scores that are paired by image, from resampling the images."""

import numpy as np


def resampled_means(scores):
    return np.asarray(scores, float)[
        np.random.default_rng(0).integers(len(scores), size=(4000, len(scores)))
    ].mean(1)


def interval(differences, digits=1):
    low, high = np.quantile(resampled_means(differences), [0.025, 0.975])
    return f"{np.mean(differences):+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"


def share_won_back(clean, damaged, rescued):
    """Left out where the damage itself costs nothing for certain."""
    lost, won = resampled_means(clean - damaged), resampled_means(rescued - damaged)
    if np.quantile(lost, 0.005) <= 0:
        return "-"
    low, high = np.quantile(won[lost > 0] / lost[lost > 0], [0.025, 0.975])
    return f"{np.mean(rescued - damaged) / np.mean(clean - damaged):.0%} ({low:.0%} to {high:.0%})"
