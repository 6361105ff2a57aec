"""The printed grid."""

import cv2
import numpy as np

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.synthetic.noise import field, log_uniform, wave
from selecttta_welllog.synthetic.pen import draw_lines
from selecttta_welllog.synthetic.wear import BAD_COPY


def random_divisions(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the vertical lines of a linear or logarithmic grid in track widths, and 1 for each heavy one."""
    if rng.random() < 0.22:
        decades = int(rng.integers(2, 5))
        values = np.outer(10.0 ** np.arange(decades + 1), np.arange(1, 10)).ravel()
        places = (np.log10(values) - np.log10(rng.choice([1, 2]))) / decades
        inside = (places > 0.001) & (places < 0.999)
        heavy = np.arange(len(values)) % 9 == 0
        return np.r_[0, places[inside], 1], np.r_[1.0, heavy[inside], 1.0]
    count = int(rng.choice([4, 5, 8, 10, 10, 10, 10, 10, 12, 20, 20, 20]))
    every = rng.choice([count, count // 2, 5])
    return np.linspace(0, 1, count + 1), (np.arange(count + 1) % every == 0).astype(float)


def draw_grid(
    rng: np.random.Generator,
    shape: tuple[int, int],
    left: Floats,
    width: int,
    divisions: tuple[Floats, Floats],
    pen_width: float,
    wear: float,
    line_spacing: float | None,
) -> Pixels:
    """Return the grid's ink, 0 to 255. With wear its lines fade, break up and grow as heavy as the curves."""
    height = shape[0]
    unit = width / 400
    heaviest = min(6 * unit, 0.17 * width / len(divisions[0]))
    thin = max(1.0, min(pen_width * rng.uniform(0.25, 0.65 + 0.6 * wear), heaviest))
    heavy = thin * rng.uniform(1.0, 2.6)
    darkness = rng.uniform(0.35, 1.0) if rng.random() < 0.6 else 1.0
    places, is_heavy = divisions

    def weight(bold: bool) -> tuple[float, float]:
        tone = min(1.0, darkness * (1.4 if bold else 1) * (1 + 0.15 * wear * rng.standard_normal()))
        return (heavy if bold else thin) * (1 + 0.15 * wear * rng.standard_normal()), 255 * tone

    upright = np.zeros(shape, np.uint8)
    jumps = np.flatnonzero(np.abs(np.diff(left)) > 1.5)
    rows = np.unique(np.r_[0:height:12, height - 1, jumps, jumps + 1])
    lines = list(zip(places, is_heavy, strict=True))
    if wear > BAD_COPY and rng.random() < 0.3:
        # A border is the first to go, and leaves the depth lines sticking out like spikes.
        del lines[rng.choice([0, -1, int(rng.integers(len(lines)))])]
    if rng.random() < 0.1 * wear:
        lines.append((rng.uniform(0, 1), False))
    for place, bold in lines:
        # Copies thicken and thin each line in their own way, which must not make it a curve.
        points = np.c_[left[rows] + place * width + 0.35 * wear * rng.standard_normal(len(rows)), rows]
        draw_lines(upright, [points], *weight(bool(bold) or rng.random() < 0.12 * wear))

    level = np.zeros(shape, np.uint8)
    spacing = max(log_uniform(rng, 5, 70) * unit, 4 * thin)
    along = np.linspace(0, 1, 9)
    sag = wear * (rng.normal(0, 0.01) * width * along + 0.5 * unit * wave(rng, 9, 3))
    every, phase = int(rng.choice([5, 5, 10, 25])), int(rng.integers(25))
    first = rng.uniform(0, min(spacing, height))
    if line_spacing:
        first, spacing, every, phase, heavy = 0, line_spacing, 5, 0, max(heavy, 2 * thin + 1)
    for index, row in enumerate(np.arange(first, height, spacing)):
        points = np.c_[left[int(row)] + along * width, row + sag]
        draw_lines(level, [points], *weight((index + phase) % every == 0))

    down, across = np.arange(height)[:, None], np.arange(shape[1]) - (left - left[0])[:, None]
    return np.maximum(
        _break_up(rng, upright, down, unit, wear, 0), _break_up(rng, level, across, unit, wear, 1)
    )


def _break_up(
    rng: np.random.Generator, lines: Pixels, along: Pixels, unit: float, wear: float, axis: int
) -> Pixels:
    """Make lines that run along `axis` dotted or broken: the chief look-alike of a dashed curve."""
    if rng.random() < 0.12:
        period = max(3.0, log_uniform(rng, 2.5, 14) * unit)
        lines = lines * (along % period < period * rng.uniform(0.3, 0.7))
    if rng.random() < 0.75 * wear:
        grain = max(1.5, log_uniform(rng, 1.5, 12) * unit)
        sizes = (grain, 6 * unit) if axis == 0 else (5 * unit, grain)
        kept = field(rng, lines.shape, *sizes) * rng.uniform(0.2, 0.8) + rng.uniform(0.35, 1.2)
        lines = cv2.multiply(lines, np.clip(kept, 0, 1), dtype=cv2.CV_8U)
    return lines
