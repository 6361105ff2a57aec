"""A track cut out, straightened and brought to the one width that the U-Net and the tracer work at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from selecttta_welllog.arrays import Flags, Floats, Pixels

TRACK_WIDTH = 416
MARGIN = 16
STRIP_WIDTH = TRACK_WIDTH + 2 * MARGIN
LEFT_EDGE = MARGIN
RIGHT_EDGE = MARGIN + TRACK_WIDTH
_BAND_ROWS = 1024
_MOST_ENLARGEMENT = 2.0
_DARKEST_PAPER = 40

ReadRows = Callable[[int, int, int, int], Pixels]
"""Gives the pixels of (top, bottom, left, right). The columns may reach past the scan."""


class Tilt(NamedTuple):
    """How the depth lines lie. Shares of the track's width are as the scan shows them."""

    rows: tuple[float, ...] = (0.0,)
    falls: tuple[float, ...] = (0.0,)
    """At each of those scan rows, the rows by which a depth line falls from the left edge to the right."""
    nearer: float = 1.0
    """How much larger the right edge shows than the left, where it was nearer the camera."""
    pivot: float = 0.5
    """The share of the width at which scan rows are counted."""

    def drop(self, scan_rows: Pixels, shares: Pixels) -> Pixels:
        return np.asarray((shares - self.pivot) * np.interp(scan_rows, self.rows, self.falls))

    def in_perspective(self, places: Pixels, way: int = 1) -> Pixels:
        """Where places on the paper show, or with a `way` of -1, the other way round."""
        return np.asarray(places / (places + (1 - places) * self.nearer**way))


LEVEL = Tilt()


@dataclass(frozen=True)
class Strip:
    """`pixels` show scan rows from `top` on; `left` and `right` are the track's edges in each of them."""

    pixels: Pixels
    """Grey or RGB."""
    top: int
    left: Floats
    right: Floats
    tilt: Tilt = LEVEL

    @cached_property
    def grey(self) -> Pixels:
        return grey_of(self.pixels)

    @property
    def rows_per_scan_row(self) -> float:
        return len(self.pixels) / len(self.left)

    def scan_rows(self, rows: Floats) -> Floats:
        return (rows + 0.5) / self.rows_per_scan_row - 0.5 + self.top

    def strip_rows(self, scan_rows: Floats) -> Floats:
        return (scan_rows - self.top + 0.5) * self.rows_per_scan_row - 0.5

    def between(self, top: float, bottom: float) -> Flags:
        """The rows that show any of the scan rows from `top` to `bottom`."""
        first, last = self.strip_rows(np.array([top, bottom]))
        rows = np.arange(len(self.pixels))
        return np.asarray((rows >= np.floor(first)) & (rows <= np.ceil(last)))

    def locate(self, scan_row: float, scan_column: float) -> tuple[int, int]:
        """The row and column that show a point of the scan."""
        left, right = self._edges_at(np.array(scan_row))
        share = (scan_column - left) / (right - left)
        level = np.array(scan_row)
        for _ in range(3):
            level = scan_row - self.tilt.drop(level, share)
        return round(float(self.strip_rows(level))), round(
            float(to_column(self.tilt.in_perspective(share, -1)))
        )

    def on_scan(self, rows: Pixels, places: Pixels) -> tuple[Pixels, Pixels]:
        """The scan rows and columns of places, in track widths, in rows of the strip."""
        level, shares = self.scan_rows(rows), self.tilt.in_perspective(places)
        scan_rows = level + self.tilt.drop(level, shares)
        left, right = self._edges_at(scan_rows if self.tilt != LEVEL else level)
        return scan_rows, left + shares * (right - left)

    def _edges_at(self, scan_rows: Pixels) -> tuple[Pixels, Pixels]:
        rows = np.arange(self.top, self.top + len(self.left))
        return np.interp(scan_rows, rows, self.left), np.interp(scan_rows, rows, self.right)


def to_fraction(columns: Floats) -> Floats:
    """Turn strip columns into track widths from the left edge."""
    return (columns - LEFT_EDGE) / TRACK_WIDTH


def to_column(fractions: Floats) -> Floats:
    return fractions * TRACK_WIDTH + LEFT_EDGE


def cut_strip(read: ReadRows, top: int, left: Floats, right: Floats, tilt: Tilt = LEVEL) -> Strip:
    """Resample a track band by band, so that a long scan is never unpacked whole."""
    zoom = TRACK_WIDTH / float(np.median(right - left))
    height = max(2, round(len(left) * min(zoom, _MOST_ENLARGEMENT)))
    channels = read(top, top + 1, 0, 1).shape[2:]
    strip = Strip(np.empty((height, STRIP_WIDTH, *channels), np.uint8), top, left, right, tilt)
    places = to_fraction(np.arange(STRIP_WIDTH, dtype=float))
    for start in range(0, height, _BAND_ROWS):
        rows = np.arange(start, min(start + _BAND_ROWS, height), dtype=float)
        source_rows, columns = strip.on_scan(rows[:, None], places)
        rows = strip.scan_rows(rows)
        y0, y1 = (
            max(0, min(int(source_rows.min()), int(rows[0])) - 8),
            max(int(source_rows.max()), int(rows[0])) + 9,
        )
        x0, x1 = int(columns.min()) - 8, int(columns.max()) + 9
        band = read(y0, y1, x0, x1)
        if zoom < 0.8:
            # Without this, thin lines fall between the samples.
            band = cv2.GaussianBlur(band, (0, 0), 0.35 / zoom)
        strip.pixels[start : start + len(rows)] = cv2.remap(
            band,
            (columns - x0).astype(np.float32),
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
        band = np.pad(band, ((0, 0), (before, after), (0, 0))[: band.ndim], "maximum", stat_length=24)
    return band[:, left + before : right + before]


def grey_of(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def ink_of(pixels: Pixels) -> Pixels:
    """Darkness against the nearby paper, 0 to 255, which takes out uneven light and yellowing."""
    height, width = pixels.shape[:2]
    small = cv2.resize(pixels, (max(1, width // 3), max(1, height // 3)), interpolation=cv2.INTER_AREA)
    paper = cv2.blur(cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((11, 11), np.uint8)), (7, 7))
    paper = cv2.resize(np.maximum(paper, _DARKEST_PAPER), (width, height))
    return cv2.bitwise_not(cv2.divide(pixels, paper, paper, 255), paper)
