"""A track cut out, straightened and brought to the one width that the U-Net and the tracer work at."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from selecttta_welllog.arrays import Floats, Pixels

TRACK_WIDTH = 416
MARGIN = 16
STRIP_WIDTH = TRACK_WIDTH + 2 * MARGIN
LEFT_EDGE = MARGIN
RIGHT_EDGE = MARGIN + TRACK_WIDTH
_BAND_ROWS = 1024
_MOST_ENLARGEMENT = 2.0
_DARKEST_PAPER = 40

ReadRows = Callable[[int, int, int, int], Pixels]
"""Gives the grey pixels of (top, bottom, left, right). The columns may reach past the scan."""


@dataclass(frozen=True)
class Strip:
    """`grey` shows scan rows from `top` on; `left` and `right` are the track's edges in each of them."""

    grey: Pixels
    top: int
    left: Floats
    right: Floats
    tilt: float = 0.0
    """The scan rows by which a depth line, and so a row of `grey`, falls from the left edge to the right."""
    pivot: float = 0.5
    """Where scan rows are counted, in track widths from the left edge."""

    @property
    def rows_per_scan_row(self) -> float:
        return len(self.grey) / len(self.left)

    def scan_rows(self, rows: Floats) -> Floats:
        return (rows + 0.5) / self.rows_per_scan_row - 0.5 + self.top

    def strip_rows(self, scan_rows: Floats) -> Floats:
        return (scan_rows - self.top + 0.5) * self.rows_per_scan_row - 0.5

    def fall(self, places: Floats) -> Floats:
        return (places - self.pivot) * self.tilt

    def locate(self, scan_row: float, scan_column: float) -> tuple[int, int]:
        """The row and column that show a point of the scan."""
        left, right = self._edges_at(scan_row)
        place = np.array((scan_column - left) / (right - left))
        return round(float(self.strip_rows(scan_row - self.fall(place)))), round(float(to_column(place)))

    def on_scan(self, row: float, column: float) -> tuple[float, float]:
        scan_row = float(np.clip(self.scan_rows(np.array(row)), self.top, self.top + len(self.left) - 1))
        left, right = self._edges_at(scan_row)
        place = to_fraction(np.array(column))
        return scan_row + float(self.fall(place)), left + float(place) * (right - left)

    def _edges_at(self, scan_row: float) -> tuple[float, float]:
        index = min(max(round(scan_row) - self.top, 0), len(self.left) - 1)
        return float(self.left[index]), float(self.right[index])


def to_fraction(columns: Floats) -> Floats:
    """Turn strip columns into track widths from the left edge."""
    return (columns - LEFT_EDGE) / TRACK_WIDTH


def to_column(fractions: Floats) -> Floats:
    return fractions * TRACK_WIDTH + LEFT_EDGE


def cut_strip(
    read: ReadRows, top: int, left: Floats, right: Floats, tilt: float = 0.0, pivot: float = 0.5
) -> Strip:
    """Resample a track band by band, so that a long scan is never unpacked whole."""
    zoom = TRACK_WIDTH / float(np.median(right - left))
    height = max(2, round(len(left) * min(zoom, _MOST_ENLARGEMENT)))
    strip = Strip(np.empty((height, STRIP_WIDTH), np.uint8), top, left, right, tilt, pivot)
    fractions = to_fraction(np.arange(STRIP_WIDTH, dtype=np.float32))
    scan_rows = np.arange(top, top + len(left))
    for start in range(0, height, _BAND_ROWS):
        rows = strip.scan_rows(np.arange(start, min(start + _BAND_ROWS, height), dtype=float))
        lefts, rights = (np.interp(rows, scan_rows, edge).astype(np.float32) for edge in (left, right))
        columns = lefts[:, None] + (rights - lefts)[:, None] * fractions
        source_rows = rows[:, None] + strip.fall(fractions)
        y0, y1 = (
            max(0, min(int(source_rows.min()), int(rows[0])) - 8),
            max(int(source_rows.max()), int(rows[0])) + 9,
        )
        x0, x1 = int(columns.min()) - 8, int(columns.max()) + 9
        band = read(y0, y1, x0, x1)
        if zoom < 0.8:
            # Without this, thin lines fall between the samples.
            band = cv2.GaussianBlur(band, (0, 0), 0.35 / zoom)
        strip.grey[start : start + len(rows)] = cv2.remap(
            band,
            columns - np.float32(x0),
            (source_rows - y0).astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
    return strip


def array_reader(image: Pixels) -> ReadRows:
    def read(top: int, bottom: int, left: int, right: int) -> Pixels:
        return columns_of(image[top:bottom], left, right)

    return read


def columns_of(band: Pixels, left: int, right: int) -> Pixels:
    """Cut columns out of some rows, making up those past the picture from the paper next to them."""
    before, after = max(0, -left), max(0, right - band.shape[1])
    if before or after:
        band = np.pad(band, ((0, 0), (before, after)), "maximum", stat_length=24)
    return band[:, left + before : right + before]


def ink_of(grey: Pixels) -> Pixels:
    """Darkness against the nearby paper, 0 to 255, which takes out uneven light and yellowing."""
    height, width = grey.shape
    small = cv2.resize(grey, (max(1, width // 3), max(1, height // 3)), interpolation=cv2.INTER_AREA)
    paper = cv2.blur(cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8)), (7, 7))
    paper = cv2.resize(np.maximum(paper, _DARKEST_PAPER), (width, height))
    return 255 - cv2.divide(grey, paper, scale=255)
