"""Smooth random signals and fields."""

import cv2
import numpy as np

from selecttta_welllog.arrays import Floats, Pixels


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def field(rng: np.random.Generator, shape: tuple[int, ...], down: float, across: float) -> Pixels:
    """Noise of about unit deviation whose features measure `down` by `across` pixels."""
    height, width = shape
    knots = rng.random((int(height / down) + 2, int(width / across) + 2), dtype=np.float32)
    return cv2.resize((knots - 0.5) * 4.5, (width, height))


def wave(rng: np.random.Generator, length: int, period: float) -> Floats:
    """A smooth signal of about unit deviation, with one free value every `period` samples."""
    knots = rng.standard_normal((int(length / period) + 4, 1))
    smooth = cv2.resize(knots, (1, max(length, round(len(knots) * period))), interpolation=cv2.INTER_CUBIC)
    start = (len(smooth) - length) // 2
    return np.asarray(smooth[start : start + length, 0], dtype=float)
