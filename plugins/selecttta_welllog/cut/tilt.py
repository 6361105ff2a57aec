"""Measures the tilt of the depth lines, along which a skewed scan or photo must be read."""

import cv2
import numpy as np

from selecttta_welllog.arrays import Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH, ink_of

_TILTS = np.linspace(-0.1, 0.1, 161)
# Depth lines are often printed this far off level by themselves.
_LEAST_TILT = 0.0125
_BLOCK_ROWS, _MOST_BLOCKS, _SLICES = 256, 32, 32


def find_tilt(grey: Pixels) -> float:
    """The rows by which a strip's depth lines fall for each column; 0 if they are level, or do not show."""
    rows = min(_BLOCK_ROWS, len(grey))
    tops = np.linspace(0, len(grey) - rows, min(_MOST_BLOCKS, len(grey) // rows)).astype(int)
    blocks = (ink_of(grey[top : top + rows])[:, LEFT_EDGE:RIGHT_EDGE].astype(np.float32) for top in tops)
    slices = np.array([cv2.resize(block, (_SLICES, rows), interpolation=cv2.INTER_AREA) for block in blocks])
    # Differences from row to row leave out the upright lines and the light.
    spectra = np.fft.rfft(np.diff(slices, axis=1), rows, axis=1)
    columns = np.arange(_SLICES) * TRACK_WIDTH / _SLICES
    shifts = np.exp(2j * np.pi * np.fft.rfftfreq(rows)[:, None, None] * columns[:, None] * _TILTS)
    together = (np.abs(spectra.swapaxes(0, 1) @ shifts) ** 2).sum(0)
    # The share of each block's edges that line up at each tilt. One seam cannot sway the median.
    lined_up = np.median(together / (_SLICES * (np.abs(spectra) ** 2).sum((1, 2))[:, None] + 1), axis=0)
    best = lined_up.argmax()
    shows = lined_up[best] > max(0.15, 1.5 * lined_up[len(_TILTS) // 2])
    return float(_TILTS[best]) if shows and abs(_TILTS[best]) >= _LEAST_TILT else 0.0
