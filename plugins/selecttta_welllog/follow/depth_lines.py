"""Counts the printed depth lines down a track."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d, grey_opening, median_filter

from selecttta_welllog.arrays import Flags, Floats
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, Strip, ink_of
from selecttta_welllog.peaks import find_peaks

_SLICES = 16
_FEWEST_LINES = 8
# In line spacings: how far a line may be from where it is due, and how much further for each that is missed.
_DUE, _DUE_PER_MISS = 0.17, 0.015
_MOST_MISSED = 10
_NEIGHBOURS = 21


class DepthLines(NamedTuple):
    """One entry for each line that was found."""

    rows: Floats
    """Scan rows."""
    counts: Floats
    """Its number in the grid, in which the lines that were not found count too."""
    slipped: Flags
    """The count may have gained or lost a line since the one before, as at a splice."""
    heavy: Flags


def find_depth_lines(strip: Strip) -> DepthLines | None:
    """None where the track has no regular depth lines."""
    # Lines sag least at the middle.
    rows, weights = _peaks(line_profile(strip, slice(3, -3)))
    if len(rows) <= _FEWEST_LINES:
        return None
    # Where the lines lie far apart, stray marks fall between them, and only a shorter run may be regular.
    for length in (_FEWEST_LINES, _FEWEST_LINES // 2):
        gaps = sliding_window_view(np.diff(rows), length)
        spacings = gaps.mean(1)
        if len(regular := np.flatnonzero(np.abs(np.diff(gaps)).max(1) < _DUE * spacings)):
            break
    else:
        return None
    start = regular[np.argsort(spacings[regular])[len(regular) // 2]]
    spacing, start = float(spacings[start]), int(start) + length // 2
    upward = _count_on(-rows[start::-1], spacing)[:0:-1] * [-1, -1, 1]
    downward = _count_on(rows[start:], spacing)
    found, counts, _ = np.vstack([upward, downward]).T
    slipped = np.r_[0, upward[:, 2], downward[1:, 2]] > 0
    # Across a gap, the running spacing can lock onto stray marks. The lines on both sides give that away.
    gaps, steps = np.diff(rows[found.astype(int) + start]), np.diff(counts)
    usual = median_filter(gaps / steps, _NEIGHBOURS, mode="nearest")
    slipped[1:] |= (steps > 1) & (np.abs(gaps / usual - steps) > _DUE)
    weights = weights[found.astype(int) + start]
    around = sliding_window_view(np.pad(weights, 2, "reflect"), 5)[:, [0, 1, 3, 4]]
    heavy = weights > 1.15 * np.median(around, axis=1)
    return DepthLines(strip.scan_rows(rows[found.astype(int) + start]), counts, slipped, heavy)


def line_profile(strip: Strip, part: slice = slice(None)) -> Floats:
    """How much darker than its neighbours each row is, across most of a `part` of the track's slices."""
    ink = ink_of(strip.grey)[:, LEFT_EDGE:RIGHT_EDGE]
    slices = cv2.resize(ink, (_SLICES, len(ink)), interpolation=cv2.INTER_AREA)[:, part]
    # The darkest slices hold curves.
    profile = np.percentile(slices - grey_opening(slices, (15, 1)), 35, axis=1)
    return np.asarray(gaussian_filter1d(profile - grey_opening(profile, 15), 0.7))


def _peaks(profile: Floats) -> tuple[Floats, Floats]:
    """The rows of the lines, and their weight."""
    peaks, rises = find_peaks(profile, prominence=3)
    kept = rises > 0.12 * np.percentile(np.r_[0, rises], 90)
    peaks, rises = peaks[kept], rises[kept]
    # How far each line reaches up and down, at half its height.
    sides = profile.take(peaks[:, None] + np.array([-1, 1])[:, None, None] * np.arange(9), mode="clip")
    sides = np.minimum.accumulate(sides, axis=2) - (profile[peaks] - rises / 2)[:, None]
    up, down = (sides[..., :-1] / (sides[..., :-1] - sides[..., 1:]).clip(1e-6)).clip(0, 1).sum(2)
    return peaks + (down - up) / 2, profile[peaks] * (up + down)


def _count_on(rows: Floats, spacing: float) -> Floats:
    """[line, (index, count, slipped)]: from the first row on, each that lies where a line is due."""
    lines, missed = [(0, 0, False)], 0
    while (due := rows[lines[-1][0]] + (missed + 1) * spacing) < rows[-1] + spacing:
        last, count, _ = lines[-1]
        after = int(np.searchsorted(rows, due))
        index = min(after - 1, min(after, len(rows) - 1), key=lambda at: abs(rows[at] - due))
        error = (rows[index] - due) / spacing
        if index > last and abs(error) < _DUE + _DUE_PER_MISS * missed:
            lines.append((index, count + missed + 1, abs(error) > _DUE or missed > _MOST_MISSED))
            # The spacing changes along a photo, and where paper stretched. A wide one is measured well.
            spacing *= 1 + min(max(spacing / 50, 0.3), 0.9) * error / (missed + 1) * (abs(error) < _DUE)
            missed = 0
        else:
            missed += 1
    return np.array(lines, float)
