"""Long logs whose curves run through a series of formations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from selecttta_welllog.arrays import Floats, Ints
from selecttta_welllog.synthetic.log import GeneratedLog, Stroke, generate_log
from selecttta_welllog.synthetic.noise import log_uniform, wave
from selecttta_welllog.synthetic.photo import photograph
from selecttta_welllog.synthetic.shapes import random_shape

_TRACK_WIDTHS = 16


class _Rock(NamedTuple):
    """What all the tools see: each row's formation and beds, and each formation's level and unrest."""

    formation: Ints
    detail: Floats
    levels: Floats
    unrest: Floats


def weaving_log(seed: int) -> GeneratedLog:
    """Two or three solid curves, in one pen half of the time. Some wrap, and some stop for a while."""
    rng = np.random.default_rng([seed, _TRACK_WIDTHS])
    width = int(log_uniform(rng, 330, 700))
    rows = _TRACK_WIDTHS * width
    rock = _rock(rng, rows, width)
    home, pen, one_pen = rng.uniform(0.2, 0.6), log_uniform(rng, 0.004, 0.012) * width, rng.random() < 0.55
    strokes = []
    for dashed in [False] * rng.choice([2, 3], p=[0.9, 0.1]) + [True] * (rng.random() < 0.12):
        wraps = rng.random() < 0.25
        shape = _curve(rng, rock, width, home + rng.normal(0, 0.07), 1.5 if wraps else 0.9)
        if rng.random() < 0.08:
            start = rng.integers(rows)
            shape[start : start + int(log_uniform(rng, 0.1, 8) * width)] = np.nan
        strokes.append(Stroke(shape, dashed, pen * (1 if one_pen else log_uniform(rng, 0.7, 1.4)), wraps))
    wear = 0.8 * rng.random() * (rng.random() < 0.8)
    return generate_log(
        int(rng.integers(2**32)), strokes=strokes, width=width, wear=wear, seams=rng.poisson(3)
    )


def troubled_log(seed: int, scribbled: bool = False) -> GeneratedLog:
    """One to three curves of either style, with all that misleads a tracer.

    They weave, keep each other company, stop, leave the track or go on to a backup scale, on worn, scratched
    and written-on paper. A `scribbled` log is short and has far more marks, and most of its curves stop.
    """
    rng = np.random.default_rng([seed, 7])
    width = int(log_uniform(rng, 330, 600))
    rock, pen = _rock(rng, (3 if scribbled else 7) * width, width), log_uniform(rng, 0.004, 0.012) * width
    strokes: list[Stroke] = []
    for index in range(rng.choice([1, 2, 3], p=[0.2, 0.6, 0.2])):
        leaves, dashed = rng.random() < (0.2 if index else 0.55), bool(rng.random() < (0.5 if index else 0.1))
        shape = _curve(rng, rock, width, rng.uniform(0.15, 0.8) + 0.2 * leaves, 1.6 if leaves else 0.9)
        shape = _as_logged(rng, shape, width)
        stroke = Stroke(shape, dashed, pen * log_uniform(rng, 0.7, 1.3))
        if leaves and (kind := rng.random()) < 0.75:
            stroke = replace(stroke, wraps=kind < 0.45, hatched=not dashed and rng.random() < 0.4)
            if not stroke.wraps:
                steep = np.where(shape > 0.9, 0.9 * np.exp(3 * (shape - 0.9)), shape).clip(max=9.8)
                stroke = replace(stroke, shape=steep, tenfold=rng.choice([0.5, 0.9, 1.0]))
        elif index and rng.random() < 0.25:
            apart = wave(rng, len(shape), log_uniform(rng, 0.1, 1.5) * width) + rng.normal()
            company = strokes[0].shape + log_uniform(rng, 0.01, 0.06) * apart.clip(rng.choice([0, -9]))
            stroke = replace(stroke, shape=company)
        if rng.random() < (0.8 if scribbled else 0.2):
            start = rng.integers(len(shape))
            stroke.shape[start : start + int(log_uniform(rng, 0.1, 2) * width)] = np.nan
        strokes.append(stroke)
    log = generate_log(
        int(rng.integers(2**32)),
        strokes=strokes,
        width=width,
        wear=0.85 * rng.random(),
        seams=rng.poisson(2),
        marks=rng.poisson(20 if scribbled else 8),
    )
    return photograph(log, seed) if rng.random() < 0.1 else log


def tidy_log(seed: int) -> GeneratedLog:
    """A good scan of a solid curve and a second one, mostly dashed, that often cross."""
    rng = np.random.default_rng([seed, 8])
    width = int(log_uniform(rng, 400, 900))
    rock, strokes = _rock(rng, round(log_uniform(rng, 1.5, 5) * width), width), []
    for dashed in (False, bool(rng.random() < 0.7)):
        # Scales are chosen so that a curve fills a good part of its track.
        shape, span = _as_logged(rng, _curve(rng, rock, width, 0.5, 0.9), width), rng.uniform(0.15, 0.75)
        shape = rng.uniform(0.03, 0.97 - span) + span * (shape - shape.min()) / np.ptp(shape)
        strokes.append(Stroke(shape, dashed, log_uniform(rng, 0.004, 0.012) * width))
    wear = 0.4 * rng.random() * (rng.random() < 0.6)
    return generate_log(int(rng.integers(2**32)), strokes=strokes, width=width, wear=wear)


def _as_logged(rng: np.random.Generator, shape: Floats, width: int) -> Floats:
    """A tool sees no bed finer than its samples. Finer detail would make every steep flank seem a gamble."""
    rows, apart = np.arange(len(shape)), log_uniform(rng, 0.003, 0.012) * width
    samples = np.arange(0, len(shape) + apart, apart)
    return np.asarray(np.interp(rows, samples, np.interp(samples, rows, gaussian_filter1d(shape, apart / 2))))


def _rock(rng: np.random.Generator, rows: int, width: int) -> _Rock:
    formation = np.cumsum(rng.random(rows) < 1 / (log_uniform(rng, 0.8, 7) * width), dtype=int)
    return _Rock(formation, _detail(rng, rows, width), *rng.standard_normal((2, formation[-1] + 1)))


def _detail(rng: np.random.Generator, rows: int, width: int) -> Floats:
    """A curve's wiggles, of unit deviation."""
    shape = random_shape(rng, rows, width)
    shape = shape - gaussian_filter1d(shape, log_uniform(rng, 0.1, 0.5) * width)
    return np.asarray(shape / shape.std())


def _curve(rng: np.random.Generator, rock: _Rock, width: int, home: float, furthest: float) -> Floats:
    """From one formation to the next, a real curve can change its place and liveliness entirely."""
    rows, count = len(rock.formation), len(rock.levels)

    def by_formation(values: Floats) -> Floats:
        return np.asarray(gaussian_filter1d(values[rock.formation], log_uniform(rng, 0.002, 0.1) * width))

    def like(common: Floats, own: Floats) -> Floats:
        shared = rng.uniform(-1, 1) * (rng.random() < 0.7)
        return np.asarray(shared * common + np.sqrt(1 - shared**2) * own)

    detail = like(rock.detail, _detail(rng, rows, width))
    smooth = gaussian_filter1d(detail, log_uniform(rng, 0.003, 0.02) * width)
    detail += by_formation(1.0 * (rng.random(count) < rng.random())) * (smooth - detail)
    levels = log_uniform(rng, 0.04, 0.3) * furthest * like(rock.levels, rng.standard_normal(count))
    level = by_formation((home + levels * rng.random(count) ** 0.5).clip(0.08, furthest))
    mood = by_formation(rng.uniform(0.2, 1.3) * like(rock.unrest, rng.standard_normal(count)))
    mood += rng.uniform(0, 0.7) * wave(rng, rows, log_uniform(rng, 0.15, 1) * width)
    trend = log_uniform(rng, 0.01, 0.09) * wave(rng, rows, log_uniform(rng, 0.7, 6) * width)
    return level + trend + np.minimum(log_uniform(rng, 0.005, 0.07) * np.exp(mood), 0.15) * detail
