"""What people, photocopiers and scanners add to a log."""

import string

import cv2
import numpy as np

from selecttta_welllog.arrays import Pixels
from selecttta_welllog.synthetic.noise import field, log_uniform, wave
from selecttta_welllog.synthetic.pen import draw_lines

BAD_COPY = 0.6
"""Above this wear, ink may bleed and whole lines may be lost."""
_MARK_SHARES = (0.26, 0.28, 0.14, 0.08, 0.12, 0.12)
_LETTERS = list(string.ascii_letters + string.digits * 4 + "  -./")


def annotate(rng: np.random.Generator, ink: Pixels, unit: float, count: int) -> None:
    """Add labels, handwriting, rules, tick marks, dirt and blots."""
    height, width = ink.shape
    for _ in range(count):
        x, y = int(rng.integers(width)), int(rng.integers(height))
        pen_width = log_uniform(rng, 1, 4.5) * unit
        kind = rng.choice(["label", "handwriting", "rule", "ticks", "dirt", "blot"], p=_MARK_SHARES)
        if kind == "label":
            _stamp_label(rng, ink, x, y, unit)
        elif kind == "handwriting":
            size = log_uniform(rng, 3, 13) * unit
            for letter in range(rng.integers(2, 8)):
                count = int(rng.integers(12, 40))
                down = size * wave(rng, count, 5)
                across = size * (2 * letter + 0.5 * wave(rng, count, 5) + np.arange(count) / 25) - 0.4 * down
                draw_lines(ink, [np.c_[x + across, y + down]], pen_width, 255)
        elif kind == "rule":
            length = rng.uniform(20, 250) * unit
            ends = np.array([[x, y], [x + length, y + length * rng.choice([0, rng.normal(0, 0.08)])]])
            draw_lines(ink, [ends], pen_width * rng.uniform(1, 2.5), 255)
        elif kind == "ticks":
            rows = np.arange(y % 20, height, rng.uniform(12, 70) * unit)
            x = int(rng.choice([0.03, 0.93]) * width)
            draw_lines(ink, [np.array([[x, row], [x + 12 * unit, row]]) for row in rows], pen_width, 255)
        elif kind == "dirt":
            patch = ink[max(0, y - int(100 * unit)) : y + int(100 * unit), x : x + int(150 * unit)]
            grain = max(1.5, log_uniform(rng, 1, 4) * unit)
            cloud = 0.6 * field(rng, patch.shape, 60 * unit, 25 * unit) + patch / 255
            patch[field(rng, patch.shape, grain, grain) + cloud > rng.uniform(0.5, 2.6)] = 255
        else:
            axes = (int(log_uniform(rng, 1.5, 45) * unit), int(log_uniform(rng, 1.5, 300) * unit))
            cv2.ellipse(ink, (x, y), axes, 0, 0, 360, (255,), -1)


def _stamp_label(rng: np.random.Generator, ink: Pixels, x: int, y: int, unit: float) -> None:
    text = "".join(rng.choice(_LETTERS, rng.integers(2, 12)))
    label: Pixels = np.zeros((44, 22 * len(text)), np.uint8)
    cv2.putText(label, text, (2, 32), int(rng.choice([0, 2, 3, 6])), 1.0, (255,), int(rng.integers(1, 4)))
    zoom = log_uniform(rng, 0.35, 1.4) * unit
    label = cv2.resize(np.rot90(label, int(rng.random() < 0.2)), None, fx=zoom, fy=zoom)
    target = ink[y : y + label.shape[0], x : x + label.shape[1]]
    np.maximum(target, label[: target.shape[0], : target.shape[1]], out=target)


def add_seam(rng: np.random.Generator, ink: Pixels, row: int, unit: float) -> None:
    """Lay a photocopy seam across the log: a dark grainy smear, a black line or a white one."""
    band = ink[row : row + max(2, int(log_uniform(rng, 2, 25) * unit))]
    kind = rng.random()
    if kind < 0.5:
        smear = field(rng, band.shape, 1.5, 2) * 0.4 + np.linspace(0.8, 0.1, len(band))[:, None]
        np.maximum(band, np.clip(smear * 255, 0, 255).astype(np.uint8), out=band)
    else:
        band[: max(1, int(rng.uniform(1, 5) * unit))] = 255 if kind < 0.8 else 0


def bleed(rng: np.random.Generator, ink: Pixels, finest_pen: float, unit: float) -> Pixels:
    """A copy of a copy: lines thicken and turn ragged, corners fill in, and patches fail to print."""
    spread = cv2.GaussianBlur(ink, (0, 0), min(rng.uniform(0.8, 2.2) * unit, 0.6 * finest_pen)).astype(
        np.float32
    )
    spread /= max(float(np.percentile(spread, 98)), 1)
    level = rng.uniform(0.2, 0.45) + 0.06 * field(rng, ink.shape, 50 * unit, 50 * unit)
    ragged = 1 + rng.uniform(0.05, 0.25) * field(rng, ink.shape, 2.5 * unit, 2.5 * unit)
    failed = (field(rng, ink.shape, 70 * unit, 70 * unit) - 1.6).clip(0) * rng.uniform(0, 2)
    return np.asarray(255 * (spread * ragged > level + failed), np.uint8)


def scan(rng: np.random.Generator, ink: Pixels, finest_pen: float, unit: float, wear: float) -> Pixels:
    """Return the page as a scanner sees it: 1-bit with speckle, or grey and faded."""
    spread = min(0.5 + wear * rng.uniform(0, 0.7) * min(unit, 2), 0.25 + 0.25 * finest_pen)
    page = cv2.GaussianBlur(ink, (0, 0), spread).astype(np.float32) / 255
    patches = field(rng, ink.shape, rng.uniform(40, 200) * unit, rng.uniform(40, 200) * unit)
    grain_size = rng.uniform(1.2, 2.5)
    grain = field(rng, ink.shape, grain_size, grain_size)
    if wear > 0 and rng.random() < 0.55:
        threshold = rng.uniform(0.25, 0.5) + patches * (0.09 * wear * rng.random())
        page = (page + grain * (0.16 * wear * rng.random()) > threshold).astype(np.float32)
        if rng.random() < 0.6:
            return np.asarray(255 - 255 * page, np.uint8)
    contrast = np.clip(1 - wear * rng.uniform(0, 0.65) + patches * (0.25 * wear * rng.random()), 0.22, 1)
    page = 0.96 - 0.96 * page * contrast + grain * (0.045 * wear * rng.random())
    return np.asarray(np.clip(page, 0, 1) * 255, np.uint8)
