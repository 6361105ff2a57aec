"""`preview`: the scan with pixel rulers and its tracks, from which the flags of `digitize` can be read."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import TICKDOWN, TICKLEFT, TICKRIGHT, TICKUP
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from PIL import Image
from scipy.ndimage import gaussian_filter1d, median_filter, percentile_filter

from selecttta import InputError, OptionError
from selecttta.io import check_writable, replacing
from selecttta_welllog.arrays import Pixels, runs
from selecttta_welllog.commands.settings import storable
from selecttta_welllog.cut.scan import Scan, ScanSource
from selecttta_welllog.cut.strip import grey_of, ink_of
from selecttta_welllog.follow.course import Course, follow_track
from selecttta_welllog.peaks import find_peaks
from selecttta_welllog.plan.notation import NARROWEST_TRACK, Edges, parse_rows
from selecttta_welllog.write.editor import Box, write_editor

_SEARCH_WIDTH = 1000
_SEARCHED_BANDS = 40
_PICTURE_PIXELS = 12_000_000
_PANEL_HEIGHT = 3000
_GRID_LEVELS = (0.08, 0.16, 0.3)
_DPI = 100
_RULER = 70


@dataclass(frozen=True)
class Preview:
    """`tracks` are edges for `--track`; `sections` are the spans of rows that have a grid."""

    size: tuple[int, int]
    tracks: tuple[str, ...]
    sections: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        lines = ["{} x {} pixels".format(*self.size), *(f"--track {track}" for track in self.tracks)]
        lines += [f"grid in rows {top} to {bottom}" for top, bottom in self.sections]
        if self.size[0] > 2 * self.size[1]:
            lines.append("if the log lies sideways, add --rotate 90 or 270")
        return "\n".join(lines if self.tracks else [*lines, "no track found; read its edges off the rulers"])


def preview(
    scan: ScanSource,
    *,
    out: str | os.PathLike[str],
    rows: str | tuple[int, int] | None = None,
    page: int = 1,
    rotate: int = 0,
) -> Preview:
    """Show the scan, or its `rows` ("TOP:BOTTOM"), in a .png, or in an .html page that saves settings.

    Tracks that touch are found as one.
    """
    if (suffix := Path(out).suffix.lower()) not in (".png", ".html"):
        raise OptionError(f"--out must end in .png or .html, not {os.fspath(out)!r}")
    span = None if rows is None else parse_rows(rows)
    check_writable(out, [scan])
    paper = Scan(scan, page, rotate)
    top, bottom = span or (0, paper.height)
    if not 0 <= top < bottom <= paper.height:
        raise InputError(f"rows {top} to {bottom} are not within the scan, which has {paper.height}")
    found = _find_tracks(paper, top, bottom)
    courses = [follow_track(paper.read_grey, top, bottom, edges) for edges in found]
    tracks = []
    for edges, course in zip(found, courses, strict=True):
        row = int(edges.row or 0)
        left, right = np.clip([course.left[row - top], course.right[row - top]], 0, paper.width)
        tracks.append(f"{left:.0f}:{right:.0f}@{row}")
    with replacing(out) as temporary:
        if suffix == ".png":
            _draw(paper, top, bottom, courses).savefig(temporary, dpi=_DPI, pil_kwargs={"compress_level": 1})
        else:
            given = {
                "scan": scan,
                "page": page,
                "rotate": rotate,
                "track": [{"track": [t], "curve": []} for t in tracks],
            }
            given |= {"out": Path(out).with_suffix(".las"), "overlay": Path(out).with_suffix(".overlay.html")}
            write_editor(temporary, paper, Box(top, bottom, 0, paper.width), partial(storable, given))
    sections = runs(np.any([~course.no_grid for course in courses], axis=0)) if courses else []
    long = tuple((top + start, top + stop) for start, stop in sections if stop - start > paper.width / 4)
    return Preview((paper.width, paper.height), tuple(tracks), long)


def _find_tracks(paper: Scan, top: int, bottom: int) -> list[Edges]:
    """Depth lines darken a track from edge to edge, and leave the margins and the depth column white."""
    zoom, height = _SEARCH_WIDTH / paper.width, min(max(1, paper.width // 4), bottom - top)
    starts = np.unique(np.linspace(top, bottom - height, _SEARCHED_BANDS).astype(int))
    findings = []
    for start in starts:
        ink = ink_of(grey_of(paper.shrunk(start, start + height, 0, paper.width, zoom)))
        for spans in filter(None, _gridded_spans(ink)):
            findings.append(
                [Edges(left / zoom, right / zoom, int(start + height // 2)) for left, right in spans]
            )
    findings = [found for found in findings if all(e.right - e.left >= NARROWEST_TRACK for e in found)]
    if not findings:
        return []
    # Headers and stains each give their own answer; the log gives the same widths again and again.
    widths = [np.array([edges.right - edges.left for edges in found]) * zoom for found in findings]
    agreeing = [sum(len(a) == len(b) and np.abs(a - b).max() < 6 for b in widths) for a in widths]
    # A stained depth column joins two tracks into one, so two that are found apart count for more.
    votes = [
        count * width.sum() ** 2 * min(len(width), 2) ** 2
        for count, width in zip(agreeing, widths, strict=True)
    ]
    return findings[int(np.argmax(votes))]


def _gridded_spans(ink: Pixels) -> Iterator[list[tuple[int, int]]]:
    """The tracks in a band of rows, for each level of darkness that may mean a grid."""
    profile = ink.mean(0)
    lines = find_peaks(gaussian_filter1d(profile, 0.8), prominence=15)[0]
    floor = percentile_filter(profile, 30, 13)
    paper, grid = np.percentile(floor, [2, 60])
    # Dirt darkens a margin too, but its edges do not carry on from column to column as those of lines do.
    edges = np.diff(ink.astype(np.float32), axis=0)
    carried = (np.roll(edges, 3, 1) * np.roll(edges, -3, 1)).sum(0) / ((edges**2).sum(0) + 1)
    # A black fill hides the lines, and belongs to its track.
    carried = median_filter(np.where(profile > 230, 1, carried), 9)
    for level in _GRID_LEVELS:
        spans = []
        for start, stop in runs(median_filter(floor, 15) > paper + level * (grid - paper)):
            ruled = start + np.flatnonzero(
                carried[start:stop] >= 0.2 * np.median(carried[start:stop]).clip(0)
            )
            inside = lines[(lines > start - 12) & (lines < stop + 12)]
            if len(inside) >= 5 and len(ruled) > _SEARCH_WIDTH / 12:
                ends = ruled[[0, -1]]
                nearest = inside[np.abs(inside - ends[:, None]).argmin(1)]
                left, right = np.where(np.abs(nearest - ends) < 12, nearest, ends).tolist()
                spans.append((left, right))
        yield spans


def _draw(paper: Scan, top: int, bottom: int, courses: list[Course]) -> Figure:
    """A long scan is folded into panels, each with its own rulers."""
    zoom = min(1.0, 4000 / paper.width, np.sqrt(_PICTURE_PIXELS / (paper.width * (bottom - top))))
    bounds = np.linspace(top, bottom, int(np.ceil((bottom - top) * zoom / _PANEL_HEIGHT)) + 1).astype(int)
    width, height = paper.width * zoom, (bounds[1] - top) * zoom
    whole = ((len(bounds) - 1) * (width + _RULER) + 20, height + _RULER)
    figure = Figure((whole[0] / _DPI, whole[1] / _DPI))
    for index, (start, stop) in enumerate(pairwise(bounds)):
        corner = ((index * (width + _RULER) + _RULER) / whole[0], _RULER / 2 / whole[1])
        axes = figure.add_axes((*corner, width / whole[0], height / whole[1]))
        extent = (-0.5, paper.width - 0.5, stop - 0.5, start - 0.5)
        picture = np.asarray(Image.fromarray(paper.shrunk(start, stop, 0, paper.width, zoom)).convert("RGBA"))
        axes.imshow(picture, extent=extent, aspect="auto", interpolation="nearest")
        rows = np.arange(start, stop, max(1, int(1 / zoom)))
        for course in courses:
            for edge in (course.left, course.right):
                axes.plot(np.where(course.lost, np.nan, edge)[rows - top], rows, "r", linewidth=0.8)
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.tick_params(top=True, labeltop=True, right=True, labelsize=8)
        axes.ticklabel_format(style="plain", useOffset=False)
        for axis, length in ((axes.xaxis, width), (axes.yaxis, height)):
            axis.set_major_locator(MaxNLocator(max(2, int(length / 60)), steps=[1, 2, 5, 10], integer=True))
        _subdivide_rulers(axes, 10 if zoom > 0.5 else 5)
    return figure


def _subdivide_rulers(axes: Axes, parts: int) -> None:
    """One line of markers a side, since Matplotlib spends milliseconds on each minor tick of its own."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    columns, rows = (
        np.linspace(ticks[0], ticks[-1], parts * (len(ticks) - 1) + 1)
        for ticks in (axes.get_xticks(), axes.get_yticks())
    )
    columns, rows = columns[(columns > left) & (columns < right)], rows[(rows > top) & (rows < bottom)]
    sides: dict[int, tuple[ArrayLike, ArrayLike]] = {
        TICKLEFT: (left, rows),
        TICKRIGHT: (right, rows),
        TICKUP: (columns, top),
        TICKDOWN: (columns, bottom),
    }
    for marker, points in sides.items():
        axes.plot(
            *np.broadcast_arrays(*points), "k", linestyle="", marker=marker, ms=2, mew=0.6, clip_on=False
        )
