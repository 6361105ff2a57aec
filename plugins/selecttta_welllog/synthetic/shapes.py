"""Curve shapes, in track widths from the left edge."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from selecttta_welllog.arrays import Floats
from selecttta_welllog.synthetic.noise import log_uniform, wave


def random_shape(rng: np.random.Generator, rows: int, width: int) -> Floats:
    """Anything from a nearly straight caliper to a spiky microlog; it may leave the range 0 to 1."""
    unit = width / 400
    shape = rng.uniform(0.05, 0.95) + log_uniform(rng, 0.004, 0.2) * wave(rng, rows, 120 * unit)
    liveliness = log_uniform(rng, 0.002, 0.03) if rng.random() < 0.25 else log_uniform(rng, 0.015, 0.13)
    finest = log_uniform(rng, 1.3, 14)
    falloff = rng.uniform(0.3, 1.0)
    detail = np.zeros(rows)
    for period in finest * 2.0 ** np.arange(int(np.log2(50 / finest)) + 1):
        detail += (period / 30) ** falloff * wave(rng, rows, max(1.0, period * unit))
    if rng.random() < 0.3:
        detail = rng.choice([-1, 1]) * np.expm1(np.clip(0.7 * detail, -3, 1.8))
    shape += liveliness * detail
    if rng.random() < 0.35:
        beds = np.cumsum(rng.random(rows) < 1 / (rng.uniform(20, 120) * unit))
        steps = rng.normal(0, log_uniform(rng, 0.02, 0.2), beds[-1] + 1)[beds]
        shape += gaussian_filter1d(steps, log_uniform(rng, 0.4, 4) * unit)
    if rng.random() < 0.35:
        side = rng.choice([-1, 1])
        for _ in range(rng.poisson(rows / (70 * unit))):
            reach = (np.arange(rows) - rng.uniform(0, rows)) / (log_uniform(rng, 1, 7) * unit)
            shape += side * log_uniform(rng, 0.04, 0.6) * np.exp(-np.minimum(reach**2, 50))
    if rng.random() < 0.2:
        # A plotter joins samples with straight lines.
        samples = np.arange(0, rows + 20, log_uniform(rng, 1.5, 6) * unit)
        values = np.interp(samples, np.arange(rows), shape) + rng.normal(0, 0.3 * liveliness, len(samples))
        shape = np.interp(np.arange(rows), samples, values)
    return np.asarray(shape)


def caliper_shape(rng: np.random.Generator, rows: int, width: int, grid_lines: Floats) -> Floats:
    """A hole that is in gauge but for its washouts: little tells this curve from the grid."""
    unit = width / 400
    gauge = rng.uniform(0.03, 0.97)
    if rng.random() < 0.3:
        gauge = rng.choice(grid_lines[1:-1]) + rng.normal(0, 0.005)
    shape = gauge + log_uniform(rng, 0.0003, 0.004) * wave(rng, rows, log_uniform(rng, 4, 60) * unit)
    if rng.random() < 0.5:
        washout = np.clip(wave(rng, rows, 60 * unit) - 0.3, 0, 1) * log_uniform(rng, 0.01, 0.3)
        shape += rng.choice([-1, 1]) * washout * (1 + 0.3 * wave(rng, rows, 6 * unit))
    return np.asarray(shape)
