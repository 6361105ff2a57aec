"""Solid, dashed and dotted strokes."""

from collections.abc import Sequence

import cv2
import numpy as np

from selecttta_welllog.arrays import Floats, Pixels, runs
from selecttta_welllog.synthetic.noise import log_uniform

_FRACTION_BITS = 4


def draw_lines(canvas: Pixels, lines: Sequence[Floats], width: float, tone: float) -> None:
    """Draw polylines of (x, y) points, placed to a fraction of a pixel."""
    fixed = [np.round(line * 2**_FRACTION_BITS).astype(np.int32) for line in lines]
    # OpenCV draws a thickness above 1 about one pixel wider than asked.
    thickness = 1 if width < 2 else max(2, round(width - 1))
    cv2.polylines(canvas, fixed, False, (tone,), thickness, cv2.LINE_8, _FRACTION_BITS)


def visible_pieces(shape: Floats, left: Floats, width: float, wraps: bool) -> list[Floats]:
    """Cut a curve into the polylines that lie on the track, each carried up to the edge it leaves by."""
    steps = 4
    rows = np.arange((len(shape) - 1) * steps + 1) / steps
    fine = np.interp(rows, np.arange(len(shape)), shape)
    lefts = np.interp(rows, np.arange(len(shape)), left)
    pieces = []
    for lap in (-1, 0, 1) if wraps else (0,):
        for start, stop in runs((fine >= lap) & (fine <= lap + 1)):
            kept = np.unique(
                np.r_[max(start - 1, 0), start + -start % steps : stop : steps, min(stop, len(fine) - 1)]
            )
            kept = kept[np.isfinite(fine[kept])]
            pieces.append(np.c_[lefts[kept] + np.clip(fine[kept] - lap, 0, 1) * width, rows[kept]])
    return pieces


def dash(rng: np.random.Generator, pieces: Sequence[Floats], pen_width: float, unit: float) -> list[Floats]:
    """Cut polylines into dots, dashes, or dashes and dots."""
    gap = pen_width + max(1.5, 0.4 * pen_width, log_uniform(rng, 1.8, 9) * unit)
    long = max(log_uniform(rng, 2.5, 30) * unit, 0.4 * gap)
    patterns = [[0.5, gap], [long, gap], [long, gap, 0.5, gap]]
    pattern = np.array(patterns[rng.choice(3, p=[0.25, 0.62, 0.13])])
    # Optical recorders chop the beam by time, so their dashes stretch where the curve moves fast.
    sideways = 1.0 if rng.random() < 0.75 else rng.uniform(0.1, 0.6)
    dashes = []
    for piece in pieces:
        moves = np.diff(piece, axis=0)
        travelled = np.r_[0, np.cumsum(np.hypot(moves[:, 0] * sideways, moves[:, 1]))]
        repeats = int(travelled[-1] / pattern.sum()) + 2
        cuts = (np.r_[0, np.cumsum(np.tile(pattern, repeats))[:-1]] - rng.uniform(0, pattern.sum())).reshape(
            -1, 2
        )
        cuts = cuts[(cuts[:, 1] > 0) & (cuts[:, 0] < travelled[-1])]
        along = np.linspace(cuts[:, 0], cuts[:, 1], int(np.clip(long / 2, 2, 16)), axis=1)
        dashes += list(np.stack([np.interp(along, travelled, piece[:, axis]) for axis in (0, 1)], axis=-1))
    return dashes
