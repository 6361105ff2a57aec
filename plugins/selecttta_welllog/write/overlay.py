"""The traces drawn over the straightened tracks, as one picture or as a page that scrolls."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from selecttta_welllog.arrays import Floats, Pixels, runs
from selecttta_welllog.choose.tracer import Doubt
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, STRIP_WIDTH, to_column
from selecttta_welllog.results import Digitized, Gap, TracedTrack
from selecttta_welllog.write.pages import data_url, write_html

_PICTURE_ROWS = 4096
_PAGE_ROWS = 2048
_MOST_PICTURE_PIXELS = 40_000_000
_RULER, _BAR, _LEGEND = 112, 7, 20
_LOW_CONFIDENCE, _LOW_ROWS = 0.5, 24
# Pictures hold indices into this palette: 16 greys, then the edges' colour, then the curves'.
_CURVE_COLOURS = [(220, 20, 40), (0, 90, 240), (0, 150, 60), (200, 0, 200), (235, 130, 0), (0, 160, 170)]
_PALETTE = [*((120 + 9 * level,) * 3 for level in range(16)), (0, 0, 0), (240, 190, 0), *_CURVE_COLOURS]
_WHITE, _BLACK, _EDGE, _FIRST_CURVE = 15, 16, 17, 18


def default_suffix(length: float) -> str:
    """A picture for a log of up to ten track widths, and a page for a longer one."""
    return ".overlay.png" if length <= 10 else ".overlay.html"


def write_picture(result: Digitized, path: Path) -> None:
    """A PNG, in which a long log is folded into columns and, past 40 Mpx, shrunk."""
    pages = [_draw(result, *rows, legend=True) for rows in _page_rows(result, _PICTURE_ROWS)]
    tallest = max(map(len, pages))
    shrink = int(np.ceil(np.sqrt(len(pages) * tallest * pages[0].shape[1] / _MOST_PICTURE_PIXELS)))
    padded = [np.pad(page, ((0, tallest - len(page)), (0, 0)), constant_values=_WHITE) for page in pages]
    if shrink > 1:
        # The curves have the highest indices, so this keeps their thin lines.
        kernel = np.ones((shrink, shrink), np.uint8)
        padded = [
            np.where((top := cv2.dilate(page, kernel)) > _WHITE, top, page)[::shrink, ::shrink]
            for page in padded
        ]
    path.write_bytes(_png(np.hstack(padded)))


def write_page(result: Digitized, path: Path) -> None:
    """A self-contained page: the doubtful intervals, longest first, each linked to its place in the log."""
    strip = result.tracks[0].strip
    doubts = [(curve.name, gap) for curve in result.curves.values() for gap in curve.gaps] + _unsure(result)
    doubts.sort(key=lambda entry: entry[1].top - entry[1].bottom)
    pages = (_draw(result, *span, legend=False) for span in _page_rows(result, _PAGE_ROWS))
    write_html(
        path,
        "overlay.html",
        result=result,
        colours={name: _PALETTE[_colour(result, name)] for name in result.curves},
        doubts=[result.gap_rows(*entry) for entry in doubts],
        tops=strip.strip_rows(result.ties.row_at(np.array([gap.top for _, gap in doubts]))),
        pages=((*page.shape, data_url(_png(page))) for page in pages),
    )


def _unsure(result: Digitized) -> list[tuple[str, Gap]]:
    """Stretches that have values, but faint ones."""
    least = _LOW_ROWS * len(result.depth) / len(result.tracks[0].strip.grey)
    return [
        (
            name,
            Gap(float(result.depth[start]), float(result.depth[stop - 1]), "has values, with low confidence"),
        )
        for name, curve in result.curves.items()
        for start, stop in runs((curve.confidence < _LOW_CONFIDENCE) & ~np.isnan(curve.values))
        if stop - start >= least
    ]


def _page_rows(result: Digitized, rows: int) -> list[tuple[int, int]]:
    height = len(result.tracks[0].strip.grey)
    return [(start, min(start + rows, height)) for start in range(0, height, rows)]


def _colour(result: Digitized, name: str) -> int:
    return _FIRST_CURVE + list(result.curves).index(name) % len(_CURVE_COLOURS)


def _draw(result: Digitized, start: int, stop: int, *, legend: bool) -> Pixels:
    """Rows of the first track's strip, with a ruler on the left and the other tracks stretched to match."""
    first = result.tracks[0].strip
    scan_rows = first.scan_rows(np.arange(start, stop, dtype=float))
    ruler = np.full((stop - start, _RULER), _WHITE, np.uint8)
    for row in range(0, stop - start - 34, 128):
        depth = result.ties.depth_at(np.array(scan_rows[row]))
        ruler[row, 4:] = _BLACK
        write_label(ruler, f"{depth:.1f} {result.depth_unit}", 4, row + 15, _BLACK)
        write_label(ruler, f"row {max(scan_rows[row], 0):.0f}", 4, row + 31, _BLACK)
    parts = [np.pad(ruler, ((_LEGEND * legend, 0), (0, 0)), constant_values=_WHITE)]
    for track in result.tracks:
        header = np.full((_LEGEND, STRIP_WIDTH + _BAR * (len(track.traces) + 1)), _WHITE, np.uint8)
        for index, name in enumerate(track.traces):
            write_label(header, name, LEFT_EDGE + 100 * index, 15, _colour(result, name))
        parts.append(np.vstack([header[: _LEGEND * legend], _draw_track(result, track, scan_rows)]))
    return np.hstack(parts)


def _draw_track(result: Digitized, track: TracedTrack, scan_rows: Floats) -> Pixels:
    """A bar at the side, in a curve's colour, marks the rows in which it is NULL."""
    rows = np.rint(track.strip.strip_rows(scan_rows)).astype(int).clip(0, len(track.strip.grey) - 1)
    bars = ((0, 0), (0, _BAR * (len(track.traces) + 1)))
    picture = np.pad(track.strip.grey[rows] >> 4, bars, constant_values=_WHITE)
    picture[::2, [LEFT_EDGE, RIGHT_EDGE]] = _EDGE
    for index, (name, trace) in enumerate(track.traces.items()):
        colour, missing = _colour(result, name), trace.doubt[rows] != Doubt.NONE
        picture[missing, STRIP_WIDTH + _BAR * index + 1 : STRIP_WIDTH + _BAR * (index + 1)] = colour
        points = np.c_[np.rint(to_column(np.nan_to_num(trace.place[rows]))), np.arange(len(rows))].astype(
            np.int32
        )
        for lap in np.unique(trace.lap[rows]):
            lines = [points[start:stop] for start, stop in runs(~missing & (trace.lap[rows] == lap))]
            cv2.polylines(picture, lines, False, (colour,), 2)
    return picture


def write_label(picture: Pixels, text: str, x: int, baseline: int, colour: int | tuple[int, ...]) -> None:
    """Write without smoothing, which would turn palette indices into other colours."""
    area = picture[max(0, baseline - 14) : baseline + 4, x : x + 10 * len(text)]
    letters = np.zeros((18, 10 * len(text)), np.uint8)
    cv2.putText(letters, text, (0, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.52, (255,))
    area[letters[: area.shape[0], : area.shape[1]] > 135] = colour


def _png(indices: Pixels) -> bytes:
    image = Image.fromarray(indices)
    image.putpalette([level for colour in _PALETTE for level in colour])
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


WRITERS = {".png": write_picture, ".html": write_page}
