"""One track of a paper log: grid, curves and wear put together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import minimum_filter1d

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.cut.strip import (
    LEFT_EDGE,
    TRACK_WIDTH,
    Strip,
    array_reader,
    cut_strip,
    grey_of,
    ink_of,
)
from selecttta_welllog.synthetic.grid import draw_grid, random_divisions
from selecttta_welllog.synthetic.marks import handwrite, hatch, scratch
from selecttta_welllog.synthetic.noise import field, log_uniform, wave
from selecttta_welllog.synthetic.pen import dash, draw_lines, visible_pieces
from selecttta_welllog.synthetic.shapes import caliper_shape, random_shape
from selecttta_welllog.synthetic.wear import BAD_COPY, add_seam, annotate, bleed, scan

_MASK_WIDTH = 3


@dataclass(frozen=True)
class Stroke:
    """A curve to draw. `shape` gives each row's place in track widths, or NaN where the pen was off.

    Past 0 or 1 the curve is off scale, and with `wraps` it comes back in from the other edge. With
    `tenfold`, it is drawn again at a tenth of its size wherever it is past that place. `hatched` marks the
    part that is on either backup scale. `colour` is RGB.
    """

    shape: Floats
    dashed: bool = False
    pen_width: float = 3
    wraps: bool = False
    tenfold: float | None = None
    hatched: bool = False
    colour: tuple[int, int, int] | None = None

    @property
    def on_paper(self) -> Floats:
        """Each row's place within the track."""
        if self.tenfold is not None:
            return np.where(self.shape > 1, self.shape / 10, self.shape)
        return self.shape % 1 if self.wraps else self.shape

    def unrolled(self, values: Floats) -> Floats:
        """Values as places in track widths, on paper where the backup scale carries on from the edge."""
        return values if self.tenfold is None else np.where(values > 1, 0.9 + values / 10, values)

    def pieces(self, left: Floats, width: float) -> list[Floats]:
        pieces = visible_pieces(self.shape, left, width, self.wraps)
        if self.tenfold is not None:
            backup = np.where(self.shape > self.tenfold, self.shape / 10, np.nan)
            pieces += visible_pieces(backup, left, width, False)
        return pieces


@dataclass(frozen=True)
class GeneratedLog:
    """A picture and its truth. In each row the track runs from column `left[row]` over `width` pixels."""

    image: Pixels
    left: Floats
    width: int
    strokes: tuple[Stroke, ...]

    def strip(self) -> Strip:
        return cut_strip(array_reader(self.image), 0, self.left, self.left + self.width)

    def plain_spot(self, index: int, start: int = 0, stop: int | None = None) -> tuple[int, int] | None:
        """The row and column at which a user would pick a curve: plain, slow and far from others."""
        stroke = self.strokes[index]
        places = np.nan_to_num([each.on_paper for each in self.strokes], nan=-1)
        speed = np.abs(np.gradient(places, axis=1))
        room = np.abs(np.delete(places, index, 0) - places[index]).min(0, initial=0.3)
        columns = np.rint(self.left + self.width * places[index].clip(0, 1)).astype(int)
        grey = grey_of(self.image)
        inked = grey[np.arange(len(grey)), columns] < np.median(grey[:, ::8], axis=1) - 40
        # A stretch that is as straight as the grid is not plainly the curve.
        plain = inked & (np.abs(stroke.shape - 0.5) < 0.45) & (speed[index] > 2e-4) & (speed.sum(0) < 0.003)
        row = start + int((minimum_filter1d(room, 25) * plain)[start:stop].argmax())
        return (row, int(columns[row])) if plain[row] else None

    def mask(self, strip: Strip) -> Pixels:
        """Classes in the strip's frame: the centre lines of solid (1) and dashed (2) curves, unbroken."""
        mask = np.zeros(strip.grey.shape, np.uint8)
        edge = np.full(len(self.left), float(LEFT_EDGE))
        for stroke in sorted(self.strokes, key=lambda stroke: not stroke.dashed):
            pieces = stroke.pieces(edge, TRACK_WIDTH)
            lines = [np.c_[piece[:, 0], strip.strip_rows(piece[:, 1])] for piece in pieces]
            draw_lines(mask, lines, _MASK_WIDTH, 1 + stroke.dashed)
        return mask


def generate_log(
    seed: int,
    *,
    strokes: Sequence[Stroke] | None = None,
    width: int | None = None,
    height: int | None = None,
    wear: float | None = None,
    drift: float = 0.0,
    seams: int = 0,
    marks: int = 0,
    line_spacing: float | None = None,
) -> GeneratedLog:
    """Draw one track. What is not given is drawn at random from the seed.

    `wear` runs from 0 (a clean render) to 1 (a bad photocopy). The track wanders sideways over `drift`
    track widths, and jumps at each of the `seams`. It gets as many `marks`, which are scratches and
    handwriting. With `line_spacing`, depth lines are that many rows apart, and each fifth from 0 is heavy.
    """
    rng = np.random.default_rng(seed)
    width = width or int(log_uniform(rng, 220, 1100))
    height = len(strokes[0].shape) if strokes else height or round(width * 0.42)
    wear = rng.random() if wear is None else wear
    unit = width / 400
    divisions = random_divisions(rng)
    # Marks have a generator of their own, so that a seed gives the same log with and without them.
    marking, gridded = np.random.default_rng([seed, 2]), True
    if strokes is None:
        strokes = _random_strokes(rng, height, width, divisions[0])
        seams += int(rng.random() < 0.08 + 0.15 * wear)
        strokes = [_with_random_backup(marking, stroke) for stroke in strokes]
        # One colour of a log, taken by itself, has no grid.
        marks, gridded = marks + marking.poisson(0.7), marking.random() > 0.05

    seam_rows = rng.integers(0, height, seams)
    left = _wander(rng, height, width, drift, seam_rows.tolist())
    shape = (height, int(left.max() + 1.06 * width))
    # Printed lines waver about the edges that a user gives or that are followed.
    printed = left + wear * rng.random() * unit * wave(rng, height, rng.uniform(40, 200) * unit)
    usual_pen = strokes[0].pen_width if strokes else log_uniform(rng, 1.5, 6) * unit
    ink = draw_grid(rng, shape, printed, width, divisions, usual_pen, wear, line_spacing) * gridded
    coloured = []
    for stroke in strokes:
        drawn = _draw_stroke(rng, shape, stroke, left, width, wear)
        if stroke.hatched:
            backup = left + width * np.where(stroke.shape > 1, stroke.on_paper, np.nan)
            hatch(marking, drawn, left, backup, stroke.pen_width * marking.uniform(0.5, 1.1), unit)
        np.maximum(ink, drawn, out=ink)
        coloured += [(drawn, stroke.colour)] if stroke.colour else []
    for _ in range(marks):
        (scratch if marking.random() < 0.55 else handwrite)(marking, ink, unit)
    annotate(rng, ink, unit, rng.poisson(wear * min(2.5 * height / width, 1 + 0.3 * height / width)))
    for row in seam_rows:
        add_seam(rng, ink, int(row), unit)
    finest_pen = min((stroke.pen_width for stroke in strokes), default=usual_pen)
    # Dashes that have bled together could not be told from a solid line.
    if wear > BAD_COPY and not any(stroke.dashed for stroke in strokes) and rng.random() < 0.5:
        ink = bleed(rng, ink, finest_pen, unit)
    page = scan(rng, ink, finest_pen, unit, wear)
    return GeneratedLog(_tinted(page, coloured) if coloured else page, left, width, tuple(strokes))


def _tinted(page: Pixels, coloured: Sequence[tuple[Pixels, tuple[int, int, int]]]) -> Pixels:
    """The page in RGB, with the ink under each drawing in that drawing's colour."""
    absorbed = np.full((*page.shape, 3), 255, np.uint8)
    for drawn, colour in coloured:
        absorbed[cv2.dilate(drawn, np.ones((3, 3), np.uint8)) > 0] = 255 - np.array(colour)
    return 255 - cv2.multiply(cv2.cvtColor(255 - page, cv2.COLOR_GRAY2RGB), absorbed, scale=1 / 255)


def _with_random_backup(rng: np.random.Generator, stroke: Stroke) -> Stroke:
    """Now and then, a solid curve is on a hatched backup scale for most of the way."""
    if stroke.dashed or rng.random() > 0.2:
        return stroke
    if rng.random() < 0.5:
        return replace(stroke, shape=stroke.shape + 1, wraps=True, hatched=True)
    return replace(stroke, shape=10 * stroke.shape, wraps=False, tenfold=1.0, hatched=True)


def ink_and_masks(seeds: range, rows: int) -> Pixels:
    """Random logs as the U-Net learns from them: [log, ink or mask, rows, columns]."""
    strips = ((log, log.strip()) for log in map(generate_log, seeds))
    return np.array([(ink_of(strip.grey)[:rows], log.mask(strip)[:rows]) for log, strip in strips])


def _wander(rng: np.random.Generator, height: int, width: int, drift: float, seam_rows: list[int]) -> Floats:
    offset: Floats = np.zeros(height)
    if drift:
        offset = wave(rng, height, 8 * width)
        offset *= drift * width / np.ptp(offset)
        for row in seam_rows:
            offset[row:] += rng.uniform(-0.04, 0.04) * width
    return np.asarray(offset - offset.min() + round(0.06 * width))


def _random_strokes(rng: np.random.Generator, height: int, width: int, grid_lines: Floats) -> list[Stroke]:
    solid_count = rng.choice(4, p=[0.08, 0.48, 0.37, 0.07])
    dashed_count = rng.choice(3, p=[0.38, 0.51, 0.11])
    usual_pen = log_uniform(rng, 1.3, 7.5) * width / 400
    strokes: list[Stroke] = []
    for dashed in rng.permutation([False] * solid_count + [True] * dashed_count):
        shape = random_shape(rng, height, width)
        kind = rng.random()
        if strokes and kind < 0.2:
            # Two tools that measure nearly the same thing.
            offset = rng.normal(0, 0.04) + 0.3 * (shape - shape.mean())
            shape = np.nan_to_num(strokes[-1].shape, nan=0.5) + offset
        elif strokes and kind < 0.4:
            shape += np.nan_to_num(strokes[-1].shape, nan=0.5).mean() - shape.mean() + rng.normal(0, 0.05)
        elif kind > 0.93:
            line = grid_lines[np.abs(grid_lines - np.median(shape)).argmin()]
            shape = line + rng.choice([-1, 1]) * np.maximum(shape - np.median(shape), 0)
        pen_width = float(np.clip(usual_pen * log_uniform(rng, 0.6, 1.4), 1, 13))
        if 0.75 < kind <= 0.93 and not dashed:
            shape = caliper_shape(rng, height, width, grid_lines)
        if rng.random() < 0.1:
            start = rng.integers(height)
            shape[start : start + rng.integers(height // 4, height + 1)] = np.nan
        strokes.append(Stroke(shape, bool(dashed), pen_width, wraps=rng.random() < 0.6))
    return strokes


def _draw_stroke(
    rng: np.random.Generator, shape: tuple[int, int], stroke: Stroke, left: Floats, width: int, wear: float
) -> Pixels:
    unit = width / 400
    pieces = stroke.pieces(left, width)
    if stroke.dashed:
        pieces = dash(rng, pieces, stroke.pen_width, unit)
    ink: Pixels = np.zeros(shape, np.uint8)
    tone = 255 * (1 - 0.4 * wear * rng.random() ** 2)
    if rng.random() < 0.4 * wear and stroke.pen_width > 2.5:
        # A fast beam exposes less film: strokes are thin and faint where the curve runs sideways.
        draw_lines(ink, pieces, stroke.pen_width * rng.uniform(0.25, 0.6), tone)
        speed = np.abs(np.gradient(np.nan_to_num(stroke.shape))) * width
        exposure = np.maximum(1 / (1 + speed / log_uniform(rng, 6, 60)), 0.55)
        ink = (ink * exposure[:, None].astype(np.float32)).astype(np.uint8)
        ink = cv2.dilate(ink, np.ones((1, int(stroke.pen_width / 4) * 2 + 1), np.uint8))
    else:
        draw_lines(ink, pieces, stroke.pen_width, tone)
    if rng.random() < 0.3 * wear:
        kept = 1.05 + 0.3 * field(rng, shape, 5 * unit, 5 * unit)
        ink = cv2.multiply(ink, np.clip(kept, 0, 1), dtype=cv2.CV_8U)
    return ink
