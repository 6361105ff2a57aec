"""Measures the tilt of the depth lines, along which a skewed scan or photo must be read."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, LEVEL, RIGHT_EDGE, TRACK_WIDTH, Strip, Tilt, ink_of

_SLOPES = np.linspace(-0.2, 0.2, 201)
# Depth lines are often printed this far off level by themselves.
_LEAST_SLOPE = 0.0125
_SHOWS = 0.3
_SLICE, _CELL = 13, 64
_BLOCK_ROWS, _MOST_BLOCKS = 512, 24
_LEAST_FAN = 0.02
_STEADY = 0.1


def find_tilt(strip: Strip, pivot: float) -> Tilt:
    """The tilt of a strip that was cut level. It changes where the paper curls, and along a slanted photo."""
    height = len(strip.grey)
    whole = height <= _BLOCK_ROWS * _MOST_BLOCKS
    tops = np.linspace(0, height - _BLOCK_ROWS, _MOST_BLOCKS).astype(int)
    blocks = [np.arange(height)] if whole else [np.arange(top, top + _BLOCK_ROWS) for top in tops]
    shares = np.hstack(
        [lined_up(ink_of(strip.grey[rows])[:, LEFT_EDGE:RIGHT_EDGE], _SLOPES) for rows in blocks]
    )
    middles = np.array([cell.mean() for cell in np.array_split(np.concatenate(blocks), shares.shape[1])])
    shows = shares.max(0) > _SHOWS
    if shows.mean() < 0.3:
        return _square_to_the_edges(strip, pivot) if whole else LEVEL
    # A seam or a pencil line sways single cells.
    slopes = median_filter(_SLOPES[shares.argmax(0)][shows], 5, mode="nearest")
    if np.percentile(np.abs(slopes), 80) < _LEAST_SLOPE:
        return LEVEL
    rows = strip.scan_rows(middles[shows])
    falls = gaussian_filter1d(slopes, 1, mode="nearest") * TRACK_WIDTH / strip.rows_per_scan_row
    fan = _fan(strip, rows, falls) if whole and len(rows) > 8 else 0
    # Slopes were measured against the rows at the middle of the track.
    at_pivot = rows + (pivot - 0.5) * falls
    falls = falls / (1 + fan * (pivot - 0.5))
    return Tilt(tuple(at_pivot.tolist()), tuple(falls.tolist()), (1 + fan / 2) / (1 - fan / 2), pivot)


def _square_to_the_edges(strip: Strip, pivot: float) -> Tilt:
    """For depth lines too few or faint to show their tilt. A turned page tilts them as its edges lean."""
    middle = (strip.left + strip.right) / 2
    if len(middle) < 2:
        return LEVEL
    rows = np.arange(len(middle))
    lean, start = np.polyfit(rows, middle, 1)
    # A scan that drifts does not lean steadily.
    if abs(lean) < _LEAST_SLOPE or np.std(middle - start - lean * rows) > _STEADY * abs(lean) * len(rows):
        return LEVEL
    falls = -lean * (strip.right - strip.left)[[0, -1]]
    return Tilt((strip.top, strip.top + len(rows) - 1), tuple(falls.tolist()), 1.0, pivot)


def _fan(strip: Strip, rows: Floats, falls: Floats) -> float:
    """How fast the depth lines spread towards the right. Bent paper turns them too, but with its edges."""
    middle, width = (strip.left + strip.right) / 2, np.median(strip.right - strip.left)
    bend = 2 * np.polyfit(np.arange(len(middle)), middle, 2)[0] * width
    fan = float(np.polyfit(rows, falls, 1)[0] + bend)
    return fan if abs(fan) > _LEAST_FAN else 0.0


def lined_up(ink: Pixels, slopes: Floats) -> Pixels:
    """[slope, cell of rows]: the share of the level edges that line up from side to side."""
    count, rows = ink.shape[1] // _SLICE, len(ink)
    slices = cv2.resize(ink.astype(np.float32), (count, rows), interpolation=cv2.INTER_AREA).T
    # Differences from row to row leave out the upright lines and the light.
    # They are smoothed, or the slopes that need no interpolation would seem the noisiest.
    edges = gaussian_filter1d(slices, 0.9, order=1, mode="nearest").copy()
    powers = np.empty((len(slopes), 2, rows), np.float32)
    for power, shift in zip(powers, slopes * _SLICE, strict=True):
        shear = np.array([[1, shift, -shift * (count - 1) / 2], [0, 1, 0]])
        level = cv2.warpAffine(edges, shear, (rows, count), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        power[:] = level.sum(0) ** 2, count * (level**2).sum(0) + 0.1
    size = max(1, rows // _CELL), 2 * len(slopes)
    in_cells = cv2.resize(powers.reshape(-1, rows), size, interpolation=cv2.INTER_AREA)
    return np.asarray(in_cells[::2] / in_cells[1::2])
