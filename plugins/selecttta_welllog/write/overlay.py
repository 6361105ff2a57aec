"""The traces drawn over the straightened tracks, as one picture."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from selecttta_welllog.arrays import Floats, Pixels, runs
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, STRIP_WIDTH, to_column
from selecttta_welllog.plan.scales import plain, round_step
from selecttta_welllog.results import Digitized, TracedTrack

Colour = tuple[int, int, int]
COLOURS = [(220, 20, 40), (0, 90, 240), (0, 150, 60), (200, 0, 200), (235, 130, 0), (0, 160, 170)]
_EDGE, _BLACK = (240, 190, 0), (0, 0, 0)
_COLUMN_ROWS, _ROWS_PER_LABEL = 4096, 128
_MOST_PIXELS = 40_000_000
_RULER, _BAR, _LEGEND = 112, 7, 20


def default_suffix(length: float) -> str:
    """A picture for a log of up to ten track widths, and a page for a longer one."""
    return ".overlay.png" if length <= 10 else ".overlay.html"


def colour_of(result: Digitized, name: str) -> Colour:
    return COLOURS[list(result.curves).index(name) % len(COLOURS)]


def depth_labels(result: Digitized) -> list[tuple[float, str]]:
    """Round depths, and the scan row of each."""
    first, last = result.ties.depths[0], result.ties.depths[-1]
    count = max(2, len(result.tracks[0].strip.pixels) // _ROWS_PER_LABEL)
    depths = result.ties.samples(round_step(2.5 * (last - first) / (count + 1)))
    rows = result.ties.row_at(depths).tolist()
    return [(row, f"{plain(depth)} {result.depth_unit}") for row, depth in zip(rows, depths, strict=True)]


def write_picture(result: Digitized, path: Path) -> None:
    """A PNG, in which a long log is folded into columns and, past 40 Mpx, shrunk."""
    height = len(result.tracks[0].strip.pixels)
    zoom = min(1, np.sqrt(_MOST_PIXELS / (height * (_RULER + len(result.tracks) * STRIP_WIDTH))))
    columns = []
    for start in range(0, height, _COLUMN_ROWS):
        drawn = _draw(result, start, min(start + _COLUMN_ROWS, height))
        column = _white(min(height, _COLUMN_ROWS) + _LEGEND, drawn.shape[1])
        column[: len(drawn)] = drawn
        columns.append(cv2.resize(column, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
    Image.fromarray(np.hstack(columns)).save(path, "PNG", compress_level=2)


def _draw(result: Digitized, start: int, stop: int) -> Pixels:
    """Rows of the first track's strip, with a ruler on the left and the other tracks stretched to match."""
    first = result.tracks[0].strip
    ruler = _white(stop - start + _LEGEND, _RULER)
    for scan_row, label in depth_labels(result):
        if start <= (row := max(0, round(float(first.strip_rows(np.array(scan_row)))))) < stop:
            ruler[(y := row - start + _LEGEND), 4:] = _BLACK
            _write(ruler, label, 4, y - 4, _BLACK)
            _write(ruler, f"row {scan_row:.0f}", 4, y + 16, _BLACK)
    scan_rows = first.scan_rows(np.arange(start, stop, dtype=float))
    return np.hstack([ruler, *(_draw_track(result, track, scan_rows) for track in result.tracks)])


def _draw_track(result: Digitized, track: TracedTrack, scan_rows: Floats) -> Pixels:
    """A bar at the side, in a curve's colour, marks the rows in which it is NULL."""
    rows = np.rint(track.strip.strip_rows(scan_rows)).astype(int).clip(0, len(track.strip.pixels) - 1)
    whole = _white(_LEGEND + len(rows), STRIP_WIDTH + _BAR * (len(track.traces) + 1))
    picture = whole[_LEGEND:]
    picture[:, :STRIP_WIDTH] = 128 + np.atleast_3d(track.strip.pixels[rows]) // 2
    picture[::2, [LEFT_EDGE, RIGHT_EDGE]] = _EDGE
    for index, (name, trace) in enumerate(track.traces.items()):
        colour, read, laps = colour_of(result, name), trace.read[rows], trace.lap[rows]
        _write(whole, name, LEFT_EDGE + 100 * index, 15, colour)
        picture[~read, STRIP_WIDTH + _BAR * index + 1 : STRIP_WIDTH + _BAR * (index + 1)] = colour
        columns = np.rint(to_column(np.nan_to_num(trace.guess[rows])))
        points = np.c_[columns, np.arange(len(rows))].astype(np.int32)
        lines = [points[start:stop] for lap in np.unique(laps) for start, stop in runs(read & (laps == lap))]
        cv2.polylines(picture, lines, False, colour, 2)
    return whole


def _white(rows: int, columns: int) -> Pixels:
    return np.full((rows, columns, 3), 255, np.uint8)


def _write(picture: Pixels, text: str, x: int, baseline: int, colour: Colour) -> None:
    cv2.putText(picture, text, (x, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.52, colour)
