"""Finds the gaps across which a log repeats itself, where no header announces the repeat section."""

import cv2
import numpy as np
from scipy.ndimage import binary_closing

from selecttta_welllog.arrays import Flags, Floats, Pixels, runs
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH
from selecttta_welllog.trace.gridlines import STRAIGHT_LINE, grid_pixels

_SHORTEST_GAP = TRACK_WIDTH // 10
_MOST_GAPS = 12
# The lengths below are in cells.
_CELL = 4
_WINDOW = 56
_WINDOWS = 8
_ALIKE = 0.3
_PEAK = 16
_IN_STEP = 4


def find_repeats(curves: Pixels, ink: Pixels) -> Flags:
    """The rows of such gaps, given the probability (0 to 255) of any curve in a strip, which this alters."""
    on_grid = grid_pixels(curves, ink)
    curves[on_grid] = curves[on_grid] * STRAIGHT_LINE
    curves = curves[:, LEFT_EDGE:RIGHT_EDGE]
    repeats = np.zeros(len(curves), bool)
    empty = binary_closing(curves.max(1) < 128, np.ones(9))
    gaps = sorted((gap for gap in runs(empty) if np.ptp(gap) >= _SHORTEST_GAP), key=np.ptp)[-_MOST_GAPS:]
    if not gaps:
        return repeats
    cells = cv2.resize(curves, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
    cells = cv2.GaussianBlur(cells.astype(np.float32), (0, 0), 1.2)
    # Only a curve's wiggles tell where in the well it is.
    cells = cells - cv2.blur(cells, (1, 25))
    power = np.r_[0, np.cumsum((cells**2).sum(1), dtype=float)]
    norms = np.sqrt(power[_WINDOW:] - power[:-_WINDOW] + 1)
    for start, stop in gaps:
        below = range(stop // _CELL, len(norms), _WINDOW)[:_WINDOWS]
        above = range(start // _CELL - _WINDOW, -1, -_WINDOW)[:_WINDOWS]
        lags = (
            np.array(
                [lag for top in tops if (lag := _lag(cells, norms, top)) and abs(lag) > abs(top - tops[0])]
            )
            for tops in (below, above)
        )
        # Three windows on one side must each match a place on the other side, in step.
        repeats[start:stop] = any(
            np.sum(np.abs(side - lag) <= _IN_STEP) >= 3 and way * lag > 0
            for way, side in zip((1, -1), lags, strict=True)
            for lag in side
        )
    return repeats


def _lag(cells: Pixels, norms: Floats, top: int) -> int | None:
    """How far the window at `top` lies below the one other place that looks like it, if there is one."""
    by_row = cells[top : top + _WINDOW] @ cells.T
    match = sum(by_row[row, row : row + len(norms)] for row in range(_WINDOW)) / (norms * norms[top])
    match[max(0, top - _PEAK) : top + _PEAK] = 0
    best = int(match.argmax())
    likeness = match[best]
    match[max(0, best - _PEAK) : best + _PEAK] = 0
    return top - best if likeness > max(_ALIKE, 1.1 * match.max()) else None
