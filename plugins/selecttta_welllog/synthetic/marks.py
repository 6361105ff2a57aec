"""Lines on a log that are no curves, but look like them: hatching, scratches and handwriting."""

import cv2
import numpy as np

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.synthetic.noise import field, log_uniform, wave
from selecttta_welllog.synthetic.pen import draw_lines


def hatch(rng: np.random.Generator, ink: Pixels, one: Floats, other: Floats, pen: float, unit: float) -> None:
    """Rule slanting lines between two columns in each row, except where one is NaN."""
    height, width = ink.shape
    lines = np.zeros_like(ink)
    slope, spacing = rng.choice([-1, 1]) * log_uniform(rng, 0.5, 1.8), log_uniform(rng, 15, 75) * unit
    tops = np.arange(-2 * width, height + 2 * width, spacing)
    tops += rng.normal(0, 0.1 * spacing * rng.random(), len(tops))
    draw_lines(lines, [np.array([[0, top], [width, top + slope * width]]) for top in tops], pen, 255)
    columns = np.arange(width, dtype=np.float32)
    between = (columns >= np.minimum(one, other)[:, None]) & (columns <= np.maximum(one, other)[:, None])
    np.maximum(ink, lines * between, out=ink)


def scratch(rng: np.random.Generator, ink: Pixels, unit: float) -> None:
    """A thin, grainy and nearly straight line at any angle, as a scratched film prints."""
    length = log_uniform(rng, 60, 350) * unit
    angle = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, np.pi)
    along, bow = np.linspace(-0.5, 0.5, 24) * length, 0.012 * length * wave(rng, 24, 10)
    points = (along + 1j * bow) * np.exp(1j * angle)
    row = int(rng.integers(len(ink)))
    top = max(0, row - int(length))
    band = ink[top : row + int(length)]
    line = np.zeros_like(band)
    place = np.c_[points.real + rng.integers(ink.shape[1]), points.imag + row - top]
    draw_lines(line, [place], rng.uniform(0.7, 1.8) * unit, rng.uniform(150, 255))
    kept = rng.uniform(0.4, 1.1) + 0.6 * field(rng, band.shape, 2.5 * unit, 2.5 * unit)
    np.maximum(band, cv2.multiply(line, kept.clip(0, 1), dtype=cv2.CV_8U), out=band)


def handwrite(rng: np.random.Generator, ink: Pixels, unit: float) -> None:
    """A few large, looping words, across the track or along it."""
    size, pen = log_uniform(rng, 6, 22) * unit, log_uniform(rng, 1.2, 4) * unit
    turn = np.exp(1j * (rng.normal(0, 0.25) + np.pi / 2 * rng.choice([0, 1, -1], p=[0.7, 0.15, 0.15])))
    start = rng.uniform(0, 0.8) * ink.shape[1] + 1j * rng.integers(len(ink))
    for _ in range(rng.integers(1, 4)):
        count = int(rng.integers(30, 130))
        phase = np.cumsum(0.45 + 0.15 * wave(rng, count, 8))
        reach = size * (0.7 + 0.4 * wave(rng, count, 10))
        word = 0.22 * size * phase + reach * (0.5 * np.cos(phase) + (1j - 0.3) * np.sin(phase))
        points = start + turn * word
        draw_lines(ink, [np.c_[points.real, points.imag]], pen, 255)
        start += turn * size * (0.22 * phase[-1] + 2)
