"""Tells straight stretches of a curve from the grid.

The U-Net sees too little of a log to know whether an upright line runs all the way down. So a grid line
that it claims is weakened: enough to carry a curve from one sure stroke to the next, never enough by itself.
A line that it passes over counts only for a picked curve.
"""

import cv2
import numpy as np
from scipy.ndimage import binary_closing, label, uniform_filter1d

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, blocks, runs, where_above
from selecttta_welllog.cut.strip import TRACK_WIDTH
from selecttta_welllog.peaks import find_peaks
from selecttta_welllog.trace.paths import Path, Point

STRAIGHT_LINE = 0.3
_STRAIGHT_RUN = np.ones((25, 1), np.uint8)
_HALF_WIDTH = 3
_BAND = 16
_APPROACH = 8
_ALONG = 8


def grid_pixels(own: Pixels, ink: Pixels) -> tuple[Ints, Ints]:
    """The rows and columns at which one style's probabilities claim a grid line."""
    found = [np.empty((0, 2), int)]
    for rows in blocks(len(own)):
        claimed = cv2.dilate((own[rows] > 50).view(np.uint8), np.ones((5, 1), np.uint8))
        # A thicket of spikes is claimed all the way down too, but it is wide.
        claimed = cv2.morphologyEx(claimed, cv2.MORPH_TOPHAT, np.ones((7, 11), np.uint8))
        straight = cv2.morphologyEx(claimed, cv2.MORPH_OPEN, _STRAIGHT_RUN)
        if straight.any():
            on_grid = cv2.dilate(straight, np.ones((1, 5), np.uint8)).view(bool) & _grid_columns(ink[rows])
            found.append(np.transpose(where_above(on_grid, 0)) + np.array([rows.start, 0]))
    at_rows, columns = np.vstack(found).T
    return at_rows, columns


def weakened(own: Pixels, on_grid: tuple[Ints, Ints]) -> Pixels:
    own = own.copy()
    own[on_grid] = own[on_grid] * STRAIGHT_LINE
    return own


def along_lines(path: Path, own: Pixels, ink: Pixels) -> Path:
    """Where a curve runs into an upright line and later comes out of the same one, it lay on that line."""
    hidden, centre = np.zeros_like(path.present), path.centre.copy()
    for start, stop in runs(~path.present):
        ends = [slice(max(0, start - _APPROACH), start), slice(stop, stop + _APPROACH)]
        seen = [path.centre[rows][path.present[rows]] for rows in ends]
        if min(map(len, seen)) < _APPROACH / 2 or np.ptp(np.concatenate(seen)) > _ALONG:
            continue
        columns = np.linspace(path.centre[start - 1], path.centre[stop], stop - start)
        near = np.rint(columns[:, None] + np.arange(-2, 3)).astype(int).clip(0, ink.shape[1] - 1)
        line, claimed = (np.take_along_axis(pixels[start:stop], near, 1).max(1) for pixels in (ink, own))
        pen = ink[start - 1, path.low[start - 1] : path.high[start - 1] + 1].max()
        # A line that the U-Net takes for a curve is another curve, or this one would have followed it.
        hidden[start:stop] = np.mean(line > 0.5 * pen) > 0.9 and np.mean(claimed > 200) < 0.3
        centre[start:stop] = columns
    return path.patched(hidden, _upright(hidden, centre))


def line_through(ink: Pixels, point: Point) -> Path | None:
    """The upright line at a point, as far as it stays as heavy; None for a mere mark, or for the grid."""
    row, column = point
    if not (0 <= row < len(ink) and _ALONG <= column < ink.shape[1] - _ALONG):
        return None
    around = uniform_filter1d(ink[:, column - _ALONG : column + _ALONG + 1].astype(float), 3 * _BAND, axis=0)
    weight = uniform_filter1d(around, 5, axis=1) - np.percentile(around, 20, axis=1, keepdims=True)
    offset = int(weight[row, 3:-3].argmax()) + 3
    heavy = weight[:, offset] > max(0.6 * weight[row, offset], 20)
    # A seam or a crossing curve hides the line for a moment.
    heavy |= binary_closing(heavy, np.ones(4 * _BAND))
    parts = label(heavy)[0]
    line = heavy & (parts == parts[row])
    if line.sum() < TRACK_WIDTH / 2 or np.percentile(weight[:, offset], 20) > 0.4 * np.median(
        weight[line, offset]
    ):
        return None
    return _upright(line, np.full(len(ink), float(column - _ALONG + offset)))


def _upright(present: Flags, centre: Floats) -> Path:
    column = np.rint(centre).astype(int)
    return Path(present, column - 1, column + 1, centre, np.full(len(centre), STRAIGHT_LINE), 0 * centre)


def _grid_columns(ink: Pixels) -> Flags:
    bands = cv2.resize(ink, (ink.shape[1], max(1, len(ink) // _BAND)), interpolation=cv2.INTER_AREA)
    lines = find_peaks(np.percentile(bands, 25, axis=0), prominence=8, distance=3)[0]
    if len(lines) >= 6:
        # A line that stands between two of an evenly spaced grid is a straight curve, such as a caliper.
        spacing = np.median(np.diff(lines))
        if np.mean(np.abs(np.diff(lines) - spacing) < 0.12 * spacing) > 0.6:
            between = np.abs(lines[2:] - lines[:-2] - spacing) < 0.12 * spacing
            lines = lines[~np.pad(between, 1)]
    if len(lines) < 3:
        return np.zeros(ink.shape[1], bool)
    return np.asarray((np.abs(np.arange(ink.shape[1]) - lines[:, None]) <= _HALF_WIDTH).any(0))
