"""Follows a track's borders down the scan, by the pattern that its upright lines make in bands of rows."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_opening, maximum_filter1d, median_filter, uniform_filter1d

from selecttta_welllog.arrays import Flags, Floats, Ints, Pixels, runs
from selecttta_welllog.cut.strip import TRACK_WIDTH, ReadRows
from selecttta_welllog.follow.slant import find_slant
from selecttta_welllog.peaks import find_peaks
from selecttta_welllog.plan.notation import Edges

# Lengths are in strip pixels. The pattern takes in half a track on either side, because a
# regular grid matches itself one division over, and only its surroundings tell the two apart.
_BAND = 48
_HALF_PATTERN = TRACK_WIDTH
_PATTERN = np.arange(-_HALF_PATTERN, _HALF_PATTERN + 1)
_REACH = TRACK_WIDTH
_ZOOMS = 1 + 0.01 * np.arange(-8, 9)
_FFT_LENGTH = 1728
_UNIT = 1200
"""A correlation of 1. No cost then passes 16 bits."""
_SHIFT_COST = 0.05
_ZOOM_COST = 4.0
"""From the least zoom to the greatest."""
_SNAP = 12
_SEAM = 3.0
_LOST_BELOW = 0.22
_BRIDGED_BANDS = 3
_CURVE_LINES = 3


@dataclass(frozen=True)
class Course:
    """One entry for each scan row, from the top one."""

    left: Floats
    right: Floats
    lost: Flags
    """The edges are not to be trusted."""
    no_grid: Flags
    """The lines between the edges are missing, as in a header."""


def follow_track(read: ReadRows, top: int, bottom: int, edges: Edges) -> Course:
    """Follow the track that has about these edges at `edges.row`, or else at the top or anywhere below it."""
    slant = find_slant(read, top, bottom, edges)
    pixel = (edges.right - edges.left) / TRACK_WIDTH
    half = _REACH + _HALF_PATTERN
    middle = (edges.left + edges.right) / 2
    x0, x1 = round(middle - half * pixel), round(middle + half * pixel) + 1
    columns = middle + np.arange(-half, half + 1) * pixel - x0
    bounds = np.linspace(top, bottom, max(1, round((bottom - top) / (_BAND * pixel))) + 1).astype(int)

    def darkness(first: int, last: int) -> Pixels:
        """How much darker than the paper each pixel of some rows is, from 0 to 255."""
        band = slant.read_upright(read, first, last, x0, x1)
        paper = maximum_filter1d(band.max(0), round(24 * pixel))
        return 255 - cv2.divide(band, np.broadcast_to(np.maximum(paper, 1), band.shape).copy(), scale=255)

    def lines_of(dark: Floats) -> Floats:
        # A black fill or a stain says no more about the track than its depth lines do.
        dark = dark - np.maximum(grey_opening(dark, round(14 * pixel) | 1) - 50, 0)
        smooth = gaussian_filter1d(np.sqrt(dark / 255), 1.1 * pixel)
        return np.asarray(np.interp(columns, np.arange(x1 - x0), smooth))

    printed = np.array([lines_of(darkness(*band).mean(0, dtype=np.float32)) for band in pairwise(bounds)])
    profiles = np.array([_evened(profile) for profile in printed])
    clearest = profiles[_clearest_band(profiles), _REACH:-_REACH]
    # A scan keeps its width, and that of a photo is known only roughly from its slant.
    stiffness = _ZOOM_COST / (6 if slant.fan else 1)
    pattern = _mean_pattern(profiles, *_align(profiles, clearest, stiffness))
    shift, zoom, match = _align(profiles, pattern, stiffness)
    lost = median_filter(match, 3, mode="nearest") < max(_LOST_BELOW, 0.4 * np.percentile(match, 75))
    for start, stop in runs(lost):
        if start > 0 and stop < len(lost) and stop - start <= _BRIDGED_BANDS:
            lost[start:stop] = abs(shift[stop] - shift[start - 1]) > _SEAM

    centres = (bounds[:-1] + bounds[1:] - 1) / 2
    anchors = np.flatnonzero(~lost) if not lost.all() else np.arange(1)
    if edges.row is not None:
        anchors = anchors[[np.abs(centres[anchors] - edges.row).argmin()]]
    # The user read the edges off the scan, with its slant.
    read_at = centres[anchors] if edges.row is None else np.array([edges.row])
    moved = (slant.on_scan(read_at, middle + shift[anchors] * pixel) - middle) / pixel
    # On a photo, a wider search would find the paper's own edge.
    reach = 0 if slant.lean or slant.fan else 2
    borders = _find_borders(pattern, moved, zoom[anchors] * slant.zoom(read_at), reach)

    knots, bands = centres.tolist(), list(range(len(centres)))
    for band in np.flatnonzero((np.abs(np.diff(shift)) > _SEAM) & ~lost[1:] & ~lost[:-1]):
        # A splice moves the track from one row to the next, so find that row.
        places = [columns[half] + (shift[side] + zoom[side] * _PATTERN) * pixel for side in (band, band + 1)]
        above, below = (np.interp(np.arange(x1 - x0), place, pattern, 0, 0) for place in places)
        first, last = int(centres[band]) + 1, int(centres[band + 1])
        seam = first + int(np.cumsum(darkness(first, last) @ (above - below)).argmax())
        knots += [seam + 0.1, seam + 0.2]
        bands += [int(band), int(band) + 1]
    order = np.argsort(knots)
    rows = np.arange(top, bottom, dtype=float)
    sides = middle + (shift + zoom * borders[:, None])[:, bands] * pixel
    left, right = (slant.on_scan(rows, np.interp(rows, np.sort(knots), side[order])) for side in sides)
    no_grid = lost | _lacks_inner_lines(printed, pattern, shift, zoom, borders)
    return Course(left, right, np.repeat(lost, np.diff(bounds)), np.repeat(no_grid, np.diff(bounds)))


def _evened(profile: Floats) -> Floats:
    """No line counts for more than those of the grid, or a heavy, straight curve would be followed."""
    lines = profile - grey_opening(profile, 41)
    # Depth lines darken the track from border to border, and a spiky curve only a part of it.
    floor = grey_opening(gaussian_filter1d(profile - lines, 2), round(0.8 * TRACK_WIDTH) | 1)
    weight = np.sqrt(gaussian_filter1d(lines**2, 3))
    weights = np.sort(weight * (weight == maximum_filter1d(weight, 23)))
    most = max(weights[-_CURVE_LINES - 1], 0.012)
    profile = 0.6 * floor + lines * most / maximum_filter1d(weight, 13).clip(most)
    return np.asarray(profile - 0.62 * gaussian_filter1d(profile, 6), np.float32)


def _clearest_band(profiles: Floats) -> int:
    """A band with many lines that carry on into its neighbours: a grid, not a header or a smear."""
    inside = profiles[:, _REACH:-_REACH]
    lines = np.clip(inside - gaussian_filter1d(inside, 4), 0, 0.08)
    lasting = np.minimum(lines, np.minimum(np.roll(lines, 1, axis=0), np.roll(lines, -1, axis=0)))
    counts = median_filter(lasting.sum(1), 3, mode="nearest")
    # Not the very top, which columns of print may reach: the grid is what most of a log looks like.
    return int(np.argsort(counts)[round(0.65 * (len(counts) - 1))])


def _align(profiles: Floats, pattern: Floats, stiffness: float) -> tuple[Floats, Floats, Floats]:
    """Each band's shift, zoom and correlation with the pattern, on the best smooth course (Viterbi)."""
    zoomed = np.array([np.interp(_PATTERN / zoom, _PATTERN, pattern) for zoom in _ZOOMS], np.float32)
    zoomed -= zoomed.mean(1, keepdims=True)
    zoomed /= np.linalg.norm(zoomed, axis=1, keepdims=True) + 1e-6
    mean, square = (
        uniform_filter1d(x, len(_PATTERN))[:, _HALF_PATTERN:-_HALF_PATTERN] for x in (profiles, profiles**2)
    )
    # The floor keeps bare paper from matching by chance.
    spread = np.sqrt(len(_PATTERN) * (np.maximum(square - mean**2, 0) + 0.01**2))
    # Whole numbers, since NumPy takes their running minimum much faster.
    scores = np.empty((len(profiles), len(_ZOOMS), 2 * _REACH + 1), np.int16)
    spectra = np.fft.rfft(zoomed, _FFT_LENGTH).conj()
    for score, spectrum, its_spread in zip(scores, np.fft.rfft(profiles, _FFT_LENGTH), spread, strict=True):
        score[:] = np.fft.irfft(spectrum * spectra)[:, : len(its_spread)] * (_UNIT / its_spread)

    shift_cost = round(_UNIT * _SHIFT_COST) * np.arange(2 * _REACH + 1)
    zoom_step = round(_UNIT * stiffness / (len(_ZOOMS) - 1))
    zoom_cost = zoom_step * np.arange(len(_ZOOMS))[:, None]
    history = np.empty(scores.shape, np.uint16)
    # The track starts near where the user put it, not on its neighbour.
    cost = np.abs(shift_cost - shift_cost[_REACH]) // 10 + np.zeros_like(zoom_cost)
    for band, score in enumerate(scores):
        cost -= score
        cost -= cost.min()
        history[band] = cost
        cost = _spread(cost, shift_cost)
        for onward in (cost, cost[::-1]):
            for before, after in pairwise(onward):
                np.minimum(after, before + zoom_step, out=after)
    states = np.empty((len(scores), 2), np.intp)
    moving = np.zeros_like(cost)
    for band in reversed(range(len(scores))):
        zoom, shift = states[band] = np.unravel_index((history[band] + moving).argmin(), cost.shape)
        moving = np.abs(shift_cost - shift_cost[shift]) + np.abs(zoom_cost - zoom_cost[zoom])

    bands, (zooms, shifts) = np.arange(len(scores)), states.T
    fine_zoom = _peak_near(scores[bands, :, shifts], zooms)
    return (
        _peak_near(scores[bands, zooms], shifts) - _REACH,
        np.interp(median_filter(fine_zoom, 5, mode="nearest"), np.arange(len(_ZOOMS)), _ZOOMS),
        scores[bands, zooms, shifts] / _UNIT,
    )


def _spread(cost: Ints, steps: Ints) -> Ints:
    """The cheapest way into each state of a row, where moving costs the difference in `steps`."""
    forward = np.minimum.accumulate(cost - steps, 1) + steps
    backward = np.minimum.accumulate((cost + steps)[:, ::-1], 1)[:, ::-1] - steps
    return np.asarray(np.minimum(forward, backward))


def _peak_near(scores: Pixels, indices: Ints) -> Floats:
    """Each row's index moved to the top of the parabola through it and its neighbours."""
    around = np.clip(indices[:, None] + np.arange(-1, 2), 0, scores.shape[1] - 1)
    before, at, after = np.take_along_axis(scores, around, 1).astype(float).T
    return np.asarray(
        indices + np.clip((after - before) / np.maximum(2 * (2 * at - before - after), 1e-3), -1, 1)
    )


def _mean_pattern(profiles: Floats, shift: Floats, zoom: Floats, match: Floats) -> Floats:
    """The better half of the bands laid over each other: the grid stays, and the curves cancel out."""
    return np.asarray(_laid_straight(profiles, shift, zoom)[match >= np.median(match)].mean(0))


def _laid_straight(profiles: Floats, shift: Floats, zoom: Floats) -> Floats:
    places = np.arange(profiles.shape[1]) - profiles.shape[1] // 2
    bands = zip(profiles, shift, zoom, strict=True)
    return np.array([np.interp(at + size * _PATTERN, places, profile) for profile, at, size in bands])


def _lacks_inner_lines(
    profiles: Floats, pattern: Floats, shift: Floats, zoom: Floats, borders: Floats
) -> Flags:
    """The boxes of a header line up with a track's borders and its middle, but not with most of its lines."""
    lines = find_peaks(pattern, prominence=0.1 * float(np.ptp(pattern)))[0]
    lines = lines[(_PATTERN[lines] > borders[0] + 8) & (_PATTERN[lines] < borders[1] - 8)]
    if len(lines) < 3:
        return np.zeros(len(profiles), bool)
    laid = _laid_straight(profiles, shift, zoom)
    peaks = maximum_filter1d(laid - gaussian_filter1d(laid, 3), 5)
    # Letters make peaks too, but as many between the lines as on them.
    heights = np.median(peaks[:, lines], axis=1)
    between = lines[:-1][np.diff(lines) > 16] + np.diff(lines)[np.diff(lines) > 16] // 2
    if len(between) >= 3:
        heights -= np.median(peaks[:, between], axis=1).clip(0)
    return np.asarray(median_filter(heights, 3, mode="nearest") < 0.2 * np.percentile(heights, 75))


def _find_borders(pattern: Floats, shift: Floats, zoom: Floats, reach: int) -> Floats:
    """Where in the pattern the track's borders are, given the bands in which the user may have read them."""
    given = (np.array([-0.5, 0.5]) * TRACK_WIDTH - shift[:, None]) / zoom[:, None]
    peaks, rises = find_peaks(pattern, prominence=0.12 * float(np.ptp(pattern)))
    if not len(peaks):
        return np.asarray(given[0])
    # A faint line close beside a heavy one is its ghost, from bands that lie a little off.
    plain = 3 * rises > (rises * (np.abs(peaks[:, None] - peaks) < 8)).max(1)
    peaks, rises = peaks[plain], rises[plain]
    lines = _peak_near(np.broadcast_to(pattern, (len(peaks), len(pattern))), peaks) - _HALF_PATTERN
    # A border is a line with depth lines on one side of it and bare paper on the other.
    floor = median_filter(pattern, 25)
    rise = np.interp(lines + 16, _PATTERN, floor) - np.interp(lines - 16, _PATTERN, floor)
    outward = np.array([rise, -rise]) / max(float(np.ptp(floor)), 0.01)
    merit = 0.5 + 0.5 * rises / rises.max() + np.clip(outward, -0.5, 1)
    # Edges that miss both borders by the same amount, as beside a splice, get a wider try.
    # If that does not find both either, they stay near where they were given.
    for slips in ([0], np.arange(-reach, reach + 0.1, 0.25) * _SNAP, [0]):
        tried = np.r_[given, given[0] + np.array(slips)[:, None]]
        nearness = np.maximum(1 - ((lines - tried[..., None]) / _SNAP) ** 2, 0)
        fits = (merit * nearness).max(2)
        totals = fits.sum(1)
        band = 0 if totals[0] >= 0.6 * totals.max() else int(totals.argmax())
        if fits[band].min() > 0.5:
            break
    moves = lines[(merit * nearness)[band].argmax(1)] - tried[band]
    # A border that is not printed moves with the one that is.
    printed = fits[band] > 0
    return np.asarray(tried[band] + np.where(printed, moves, moves[printed].sum()))
