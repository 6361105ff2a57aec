"""Measures the tilt of the depth lines, along which a skewed scan or photo must be read."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, LEVEL, RIGHT_EDGE, TRACK_WIDTH, Strip, Tilt, ink_of

_SLOPES = np.linspace(-0.2, 0.2, 201)
# Depth lines are often printed this far off level by themselves.
_LEAST_SLOPE = 0.0125
_SHOWS, _MOSTLY_SHOWS = 0.15, 0.3
_HINTS, _FEWEST_LINES = 0.04, 3
# A depth line crosses each quarter of the track, however faintly, and a curve seldom does.
_PARTS, _PLAIN_EDGE = 4, 3.0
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
    inks = (ink_of(strip.grey[rows])[:, LEFT_EDGE:RIGHT_EDGE] for rows in blocks)
    shares = np.hstack([lined_up(ink, _SLOPES, _PARTS, _PLAIN_EDGE) for ink in inks])
    middles = np.array([cell.mean() for cell in np.array_split(np.concatenate(blocks), shares.shape[1])])
    rows = strip.scan_rows(middles)
    steady = _steady_slopes(strip, shares, middles / height) if whole else 0 * rows
    slopes, shows = steady, shares.max(0) > _SHOWS
    if shows.mean() >= _MOSTLY_SHOWS:
        # A seam or a pencil line sways single cells.
        curl = median_filter((_SLOPES[shares.argmax(0)] - steady)[shows], 5, mode="reflect")
        slopes = steady + np.interp(rows, rows[shows], gaussian_filter1d(curl, 1, mode="nearest"))
    if np.percentile(np.abs(slopes), 80) < _LEAST_SLOPE:
        return LEVEL
    falls = slopes * TRACK_WIDTH / strip.rows_per_scan_row
    fan = _fan(strip, rows, falls) if whole and len(rows) > 8 else 0
    # Slopes were measured against the rows at the middle of the track.
    at_pivot = rows + (pivot - 0.5) * falls
    falls = falls / (1 + fan * (pivot - 0.5))
    return Tilt(tuple(at_pivot.tolist()), tuple(falls.tolist()), (1 + fan / 2) / (1 - fan / 2), pivot)


def _steady_slopes(strip: Strip, shares: Pixels, along: Floats) -> Floats:
    """Of all fans of lines, the one along which most ink lines up. A few lines are enough to show it."""
    tops, bottoms = np.indices((len(_SLOPES), len(_SLOPES)))
    cells = zip(shares.T, along, strict=True)
    fits = sum(cell[np.rint(tops + share * (bottoms - tops)).astype(int)] for cell, share in cells)
    ends = _SLOPES[list(np.unravel_index(np.argmax(fits), tops.shape))]
    slopes = np.interp(along, (0, 1), ends)
    seen = [np.interp(slope, _SLOPES, cell) > _HINTS for slope, cell in zip(slopes, shares.T, strict=True)]
    return slopes if sum(seen) >= _FEWEST_LINES else np.full(len(along), _square_to_the_edges(strip))


def _square_to_the_edges(strip: Strip) -> float:
    """The slope of the depth lines on a page that is merely turned, where they tilt as its edges lean."""
    middle, rows = (strip.left + strip.right) / 2, np.arange(len(strip.left))
    if len(middle) < 2:
        return 0
    lean, start = np.polyfit(rows, middle, 1)
    # A scan that drifts does not lean steadily.
    if np.std(middle - start - lean * rows) > _STEADY * abs(lean) * len(rows):
        return 0
    return float(-lean * np.median(strip.right - strip.left) / TRACK_WIDTH * strip.rows_per_scan_row)


def _fan(strip: Strip, rows: Floats, falls: Floats) -> float:
    """How fast the depth lines spread towards the right. Bent paper turns them too, but with its edges."""
    middle, width = (strip.left + strip.right) / 2, np.median(strip.right - strip.left)
    bend = 2 * np.polyfit(np.arange(len(middle)), middle, 2)[0] * width
    fan = float(np.polyfit(rows, falls, 1)[0] + bend)
    return fan if abs(fan) > _LEAST_FAN else 0.0


def lined_up(ink: Pixels, slopes: Floats, parts: int = 1, plain: float = np.inf) -> Pixels:
    """[slope, cell of rows]: the share of the level edges that line up from side to side.

    An edge counts as much as it shows in the faintest of the `parts` of the width, and no more than `plain`.
    """
    count, rows = ink.shape[1] // _SLICE, len(ink)
    slices = cv2.resize(ink.astype(np.float32), (count, rows), interpolation=cv2.INTER_AREA).T
    # Differences from row to row leave out the upright lines and the light.
    # They are smoothed, or the slopes that need no interpolation would seem the noisiest.
    edges = gaussian_filter1d(slices, 0.9, order=1, mode="nearest").copy()
    edges /= np.hypot(edges / plain, 1)
    powers = np.empty((len(slopes), 2, rows), np.float32)
    for power, shift in zip(powers, slopes * _SLICE, strict=True):
        shear = np.array([[1, shift, -shift * (count - 1) / 2], [0, 1, 0]])
        level = cv2.warpAffine(edges, shear, (rows, count), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        sums = parts * level.reshape(parts, -1, rows).sum(1)
        power[:] = np.maximum(sums.min(0), -sums.max(0)).clip(0) ** 2, count * (level**2).sum(0) + 0.1
    size = max(1, rows // _CELL), 2 * len(slopes)
    in_cells = cv2.resize(powers.reshape(-1, rows), size, interpolation=cv2.INTER_AREA)
    return np.asarray(in_cells[::2] / in_cells[1::2])
