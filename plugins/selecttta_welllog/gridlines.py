"""Tells straight stretches of a curve from the grid.

The U-Net sees too little of a log to know whether an upright line runs all the way down. So a grid line
that it claims is weakened, and any other upright line that it passes over is raised, to the same low level:
enough to carry a curve from one sure stroke to the next, and never enough by itself.
"""

import cv2
import numpy as np
from scipy.signal import find_peaks

from selecttta_welllog.arrays import Flags, Pixels

STRAIGHT_LINE = 0.3
_BLOCK = 4000
_STRAIGHT_RUN = np.ones((25, 1), np.uint8)
_HALF_WIDTH = 3
_BAND = 16


def weigh_straight_lines(own: Pixels, other: Pixels, ink: Pixels) -> Pixels:
    """Return one style's probabilities, with upright lines brought to `STRAIGHT_LINE`."""
    weighed = own.copy()
    count = max(1, round(len(own) / _BLOCK))
    for block, block_other, block_ink in zip(
        *(np.array_split(x, count) for x in (weighed, other, ink)), strict=True
    ):
        claimed = cv2.dilate((block > 50).view(np.uint8), np.ones((5, 1), np.uint8))
        straight = cv2.morphologyEx(claimed, cv2.MORPH_OPEN, _STRAIGHT_RUN)
        if straight.any():
            on_grid = cv2.dilate(straight, np.ones((1, 5), np.uint8)).view(bool) & _grid_columns(block_ink)
            block[on_grid] = block[on_grid] * STRAIGHT_LINE
        loose = _loose_lines(block_ink) & (block_other < 128)
        block[loose] = np.maximum(block[loose], int(255 * STRAIGHT_LINE))
    return weighed


def _bands(ink: Pixels) -> Pixels:
    return cv2.resize(ink, (ink.shape[1], max(1, len(ink) // _BAND)), interpolation=cv2.INTER_AREA)


def _loose_lines(ink: Pixels) -> Flags:
    """The middles of upright lines that last for a while, where the rest of the block has none."""
    ridges = cv2.morphologyEx(_bands(ink), cv2.MORPH_TOPHAT, np.ones((1, 11), np.uint8))
    usual = cv2.dilate(
        np.percentile(ridges, 40, axis=0, keepdims=True).astype(np.uint8), np.ones((1, 3), np.uint8)
    )
    lasting = cv2.morphologyEx(
        cv2.dilate(ridges, np.ones((1, 2), np.uint8)), cv2.MORPH_OPEN, np.ones((4, 1), np.uint8)
    )
    smooth = cv2.GaussianBlur(ridges.astype(np.float32), (5, 1), 0)
    middles = (lasting > 1.6 * usual + 10) & (smooth >= cv2.dilate(smooth, np.ones((1, 5), np.uint8)))
    # Many at once are the grid itself, shifted or printed darker.
    middles &= middles.sum(1, keepdims=True) <= 3
    lines = cv2.dilate(middles.view(np.uint8), np.ones((1, 3), np.uint8))
    return np.asarray(cv2.resize(lines, ink.shape[::-1], interpolation=cv2.INTER_NEAREST), bool)


def _grid_columns(ink: Pixels) -> Flags:
    lines = find_peaks(np.percentile(_bands(ink), 25, axis=0), prominence=8, distance=3)[0]
    if len(lines) >= 6:
        # A line that stands between two of an evenly spaced grid is a straight curve, such as a caliper.
        spacing = np.median(np.diff(lines))
        if np.mean(np.abs(np.diff(lines) - spacing) < 0.12 * spacing) > 0.6:
            between = np.abs(lines[2:] - lines[:-2] - spacing) < 0.12 * spacing
            lines = lines[~np.pad(between, 1)]
    if len(lines) < 3:
        return np.zeros(ink.shape[1], bool)
    return np.asarray((np.abs(np.arange(ink.shape[1]) - lines[:, None]) <= _HALF_WIDTH).any(0))
