"""How a track's upright lines lean and converge, as on a photo that was taken at a slant."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_opening

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH, ReadRows, Strip, ink_of
from selecttta_welllog.cut.tilt import lined_up
from selecttta_welllog.plan.notation import Edges

# In track widths. Anything longer is a scan, whose lines cannot lean far.
LONGEST_PHOTO = 12
_BLOCK_ROWS = TRACK_WIDTH // 2
_SLOPES = np.linspace(-0.16, 0.16, 65)
# From the first row to the last. Less than 4% cannot be told from curl.
_WIDENINGS = np.r_[-50:-3, 0, 4:51] / 100
_PLAINLY_BETTER = 1.05
_SHOWS, _MOST_LEAN = 0.5, 0.025


class Slant(NamedTuple):
    """With each row below `row`, the track's `middle` moves by `lean` and widens by the share `fan`."""

    row: float
    middle: float
    lean: float = 0.0
    fan: float = 0.0

    def zoom(self, rows: Floats) -> Floats:
        return 1 + self.fan * (rows - self.row)

    def on_scan(self, rows: Floats, columns: Floats) -> Floats:
        """Where the lines that pass these columns at `row` are in other rows."""
        return self.middle + self.lean * (rows - self.row) + (columns - self.middle) * self.zoom(rows)

    def read_upright(self, read: ReadRows, top: int, bottom: int, left: int, right: int) -> Pixels:
        if not (self.lean or self.fan):
            return read(top, bottom, left, right)
        rows, columns = np.mgrid[top:bottom, left:right].astype(float)
        columns = self.on_scan(rows, columns)
        first = min(int(columns.min()), int(self.middle))
        band = read(top, bottom, first, max(int(columns.max()), int(self.middle)) + 2)
        return cv2.remap(band, (columns - first).astype("f"), (rows - top).astype("f"), cv2.INTER_LINEAR)


def find_slant(read: ReadRows, top: int, bottom: int, edges: Edges) -> Slant:
    """Of all fans of lines through one vanishing point, the one along which most ink lines up."""
    width, middle = edges.right - edges.left, (edges.left + edges.right) / 2
    upright = Slant(top if edges.row is None else edges.row, middle)
    count = round((bottom - top) / width * TRACK_WIDTH / _BLOCK_ROWS)
    if count < 2 or bottom - top > LONGEST_PHOTO * width:
        return upright
    left, right = round(middle - width), round(middle + width)
    size = 2 * TRACK_WIDTH, count * _BLOCK_ROWS
    ink = ink_of(cv2.resize(read(top, bottom, left, right), size, interpolation=cv2.INTER_AREA))
    shares = _upright_shares(ink, count)
    blocks, cells = np.indices(shares.shape[1:])
    below = top + (blocks + 0.5) * (bottom - top) / count - upright.row
    aside = left + (cells + 0.5) * (right - left) / shares.shape[2] - middle
    stretch = (bottom - top) / size[1] * size[0] / (right - left)
    leans, fans = _SLOPES[:, None, None, None], _WIDENINGS[:, None, None] / (bottom - top)
    slopes = (leans + fans * aside) / (1 + fans * below)
    nearest = np.rint(np.interp(slopes * stretch, _SLOPES, np.arange(len(_SLOPES)))).astype(int)
    fits, standing = shares[nearest, blocks, cells].sum(3), shares[len(_SLOPES) // 2].sum(1)
    lean, fan = np.unravel_index(fits.sum(2).argmax(), fits.shape[:2])
    # A scan that drifts leans too, but only for a part of the way.
    if np.percentile(fits[lean, fan] - _PLAINLY_BETTER * standing, 25) <= 0:
        return upright
    return upright._replace(lean=float(leans.flat[lean]), fan=float(fans.flat[fan]))


def askew(strip: Strip) -> bool:
    """Whether the grid of a straightened photo still leans, since its edges were followed wrongly."""
    if not 2 <= (count := len(strip.grey) // _BLOCK_ROWS) <= 2 * LONGEST_PHOTO:
        return False
    shares = _upright_shares(ink_of(strip.grey)[:, LEFT_EDGE:RIGHT_EDGE], count)
    upright = np.abs(_SLOPES) <= _MOST_LEAN
    leaning = (shares.max(0) > _SHOWS) & (shares.max(0) > 1.5 * shares[upright].max(0))
    # A straight stretch of curve leans too, but not across half the track and for long.
    return bool(binary_opening(leaning.mean(1) >= 0.5, np.ones(2)).any())


def _upright_shares(ink: Pixels, count: int) -> Pixels:
    """[slope, block of rows, cell of columns]: the share of the edges that line up down the block."""
    return np.stack([lined_up(block.T, _SLOPES) for block in np.array_split(ink, count)], 1)
