"""Finds the gaps across which a log repeats itself, where no header announces the repeat section."""

import cv2
import numpy as np
from scipy.ndimage import binary_closing

from selecttta_welllog.arrays import Flags, Pixels, runs
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH

_SHORTEST_GAP = TRACK_WIDTH // 10
_MOST_GAPS = 12
# The lengths below are in cells.
_CELL = 4
_WINDOW = 56
_WINDOWS = 8
_ALIKE = 0.3
_PEAK = 16
_IN_STEP = 4


def find_repeats(curves: Pixels) -> Flags:
    """The rows of such gaps, given the probability (0 to 255) of any curve in a strip."""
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
    for start, stop in gaps:
        repeats[start:stop] = _seen_before(cells, stop // _CELL) or _seen_before(
            cells[::-1], len(cells) - start // _CELL
        )
    return repeats


def _seen_before(cells: Pixels, gap: int) -> bool:
    """Whether three windows just below the gap each match one place above it, in step, and no other place."""
    lags = []
    for top in range(gap, len(cells) - _WINDOW, _WINDOW)[:_WINDOWS]:
        match = cv2.matchTemplate(cells, cells[top : top + _WINDOW], cv2.TM_CCORR_NORMED)[:, 0]
        match[max(0, top - _PEAK) : top + _PEAK] = 0
        best = int(match.argmax())
        likeness = match[best]
        match[max(0, best - _PEAK) : best + _PEAK] = 0
        if best < gap and likeness > max(_ALIKE, 1.1 * match.max()):
            lags.append(top - best)
    return any(sum(abs(lag - other) <= _IN_STEP for other in lags) >= 3 for lag in lags)
