"""The chance that a traced value is right, from the signs of the ways in which tracing goes wrong.

Each sign grows with the risk, and the network's weights are positive. So however unlike the generated logs
a scan is, one more sign of trouble can never make a value more trusted.
"""

import pathlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

import numpy as np
from safetensors.numpy import load_file
from scipy.ndimage import distance_transform_cdt, maximum_filter1d, median_filter, uniform_filter1d
from scipy.special import expit

from selecttta_welllog.arrays import Flags, Floats, Pixels, where_above
from selecttta_welllog.choose.strands import pen_of
from selecttta_welllog.choose.traces import Doubt, Draft, Opinion, Trace
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH
from selecttta_welllog.trace.paths import IN_LINE, Path

WEIGHTS = pathlib.Path(__file__).with_name("confidence.safetensors")
LEAST_CONFIDENCE = 0.9
# A pick vouches for its own stroke, less and less with the rows from it.
_VOUCHED_ROWS = 400
_DISSENT_SIGNS = 7
# Samples of the pen, eight rows apart.
_USUAL = 151
# Lengths are in strip pixels.
_ASIDE = range(3, 12)
_NEAR, _FAR = 16, 48


@cache
def _shipped() -> Mapping[str, Floats]:
    return load_file(WEIGHTS)


def judge(draft: Draft, signs: Floats, least: float, picked: Sequence[int] = ()) -> Trace:
    """The draft with each row's chance, and NULL where that is below the `least`."""
    weights = _shipped()
    hidden = np.tanh(signs @ weights["hidden"] + weights["bias"])
    direct, indirect = np.split(weights["risk"], [signs.shape[1]])
    stroke = expit(-signs @ direct - hidden @ indirect - weights["base"]).astype(float)
    chances = np.array([stroke, draft.curve_chance, draft.lap_chance])
    for start, stop in draft.path.stretches():
        for row in (row for row in picked if start <= row < stop):
            vouched = np.exp(-np.abs(np.arange(start, stop) - row) / _VOUCHED_ROWS)
            chances[:2, start:stop] = np.maximum(chances[:2, start:stop], vouched * (vouched > 0.9))
    # The network has seen the two other chances, so it is blamed only where they are high.
    reason = np.select(list(chances[1:] < least), [Doubt.AMBIGUOUS, Doubt.LAP], Doubt.UNSURE)
    confidence = chances.min(0) * (draft.doubt == Doubt.NONE)
    doubt = np.where((draft.doubt == Doubt.NONE) & (confidence < least), reason, draft.doubt)
    return Trace(draft.place, draft.lap, confidence, doubt)


def signs_of(draft: Draft, others: Sequence[Floats], own: Pixels, ink: Pixels) -> Floats:
    """[row, sign], with no second opinion yet. `others` are the places of other curves."""
    path, present = draft.path, draft.path.present
    starts, stops = np.array(path.stretches() or [(0, len(present))]).T
    piece = (np.searchsorted(starts, np.arange(len(present)), "right") - 1).clip(0)

    def by_piece(values: Floats | Flags) -> Floats:
        return np.asarray((np.bincount(piece, values * present) / (stops - starts))[piece])

    def near(rows: Flags, reach: int) -> Floats:
        return np.asarray(np.exp(-distance_transform_cdt(~rows) / reach) * rows.any())

    close, middling, wide, long = (partial(_around, present=present, rows=rows) for rows in (5, 31, 65, 401))
    gaps = np.hypot(path[stops[:-1] - 1].gap_to(path[starts[1:]]).clip(0), starts[1:] - stops[:-1])
    wrapped = draft.lap[stops[:-1] - 1] != draft.lap[starts[1:]]
    off_scale = draft.doubt == Doubt.OFF_SCALE
    leaps = np.r_[0, np.log1p(gaps / 8) / 3 * ~wrapped * ~off_scale[stops[:-1]], 0]
    leap_in, leap_out = leaps[piece], leaps[piece + 1]
    # A crossing breaks a curve into pieces that still lie in line. Such a chain is trusted as a whole.
    chain = np.r_[0, np.cumsum(gaps > IN_LINE)]
    chain_leaps = leaps[[np.searchsorted(chain, chain[piece], side) for side in ("left", "right")]]
    short_chain = np.exp(-np.bincount(chain, stops - starts) / 300)[chain[piece]]
    since, until = (np.abs(np.arange(len(present)) - end[piece]) for end in (starts, stops - 1))
    short, brief = (np.exp(-(stops - starts) / rows)[piece] for rows in (300, 30))
    width = (path.high - path.low) * present
    faint, other_style = 1 - path.own, path.other / (path.own + path.other + 0.05)
    # Dots and dashes change from row to row, so a pen is unlike only beyond what is usual for this curve.
    pen, seen = pen_of(path, ink).T, present | ~present.any()
    unlike, long_unlike = (_unusual(traits, seen) for traits in (pen, [wide(trait) for trait in pen]))
    near_mass, far_mass = _masses(path, own)
    speed, doubts = np.gradient(path.centre), 1 - np.array([draft.curve_chance, draft.lap_chance]).clip(max=1)
    clutter = _clutter(path, own, ink)
    shared = np.any(
        [present & False, *(np.abs(draft.place - place) < 3 / TRACK_WIDTH for place in others)], 0
    )
    unclaimed = _unclaimed(own, [draft.place, *others])
    at_edge = present & path.at_edge()
    signs = [
        # How plain the stroke is.
        *(mean(values) for values in (faint, other_style) for mean in (close, wide, by_piece)),
        faint,
        long(faint),
        long_unlike,
        (by_piece(unlike) - unlike[seen].mean()).clip(0),
        *(mean(clutter) for mean in (wide, by_piece)),
        # A flank or a thicket of spikes has no one place.
        far_mass / (2 * far_mass + near_mass + 0.1),
        np.log1p(close(far_mass)) / 3,
        (width / 20 - 1).clip(0, 3),
        np.log1p(middling(width) / 8) / 2,
        np.log1p(np.abs(speed) / 4) / 2,
        np.log1p(np.abs(np.gradient(speed)) / 3) / 2,
        # How it joins the rest of the curve.
        short,
        brief,
        *short_chain * np.sort(chain_leaps, axis=0),
        np.maximum(leap_in * np.exp(-since / 30), leap_out * np.exp(-until / 30)),
        np.exp(-np.minimum(since, until) / 3),
        1 - uniform_filter1d((present | off_scale).astype(float), 301),
        near(width > TRACK_WIDTH / 4, 30),
        # What else it could be.
        *(mean(unclaimed) for mean in (close, wide, by_piece)),
        short * by_piece(unclaimed),
        close(shared),
        wide(shared),
        by_piece(shared) * np.minimum(leap_in, leap_out),
        np.log1p(1e3 * doubts[0]) / 7,
        *np.log1p(30 * doubts) / 3.5,
        near(at_edge, 3),
        near(at_edge, 60),
        draft.lap != 0,
    ]
    return np.array([*signs, *[present & False] * (_DISSENT_SIGNS - 1), present | True], np.float32).T


def with_opinion(signs: Floats, draft: Draft, second: Opinion, rows: slice) -> None:
    """In these rows of the signs, put what another view makes of them in place of "there is none"."""
    present = draft.path.present[rows]
    # The edges of the track meet, as on a drum.
    differs = np.abs((draft.place[rows] - second.place + 0.5) % 1 - 0.5) > 0.03
    means = [
        _around(values, present, span) for values in (differs, np.isnan(second.place)) for span in (5, 65)
    ]
    signs[rows, -_DISSENT_SIGNS:] = np.transpose([*means, differs, 1 - second.chance, 0 * present])


def _around(values: Floats | Flags, present: Flags, rows: int) -> Floats:
    totals, counts = uniform_filter1d(np.array([values * present, present], np.float32), rows)
    return np.asarray(totals / counts.clip(1e-3))


def _unusual(traits: Iterable[Floats], seen: Flags) -> Floats:
    """How far the traits are from their running medians, as a pen also changes slowly down a log."""
    rows, sampled = np.arange(len(seen)), np.flatnonzero(seen)[::8]
    off = [np.abs(each - np.interp(rows, sampled, median_filter(each[sampled], _USUAL))) for each in traits]
    return np.asarray(np.sum(off, 0).clip(0, 2))


def _masses(path: Path, own: Pixels) -> tuple[Floats, Floats]:
    """The probability in each row that lies near the stroke's centre, and that which lies further out."""
    rows, centre, masses = np.arange(len(own)), np.rint(path.centre).astype(int), np.zeros((2, len(own)))
    for aside in range(-_FAR, _FAR + 1):
        masses[int(abs(aside) > _NEAR)] += own[rows, (centre + aside).clip(0, own.shape[1] - 1)]
    return masses[0] / 255, masses[1] / 255


def _clutter(path: Path, own: Pixels, ink: Pixels) -> Floats:
    """How much more ink than usual lies close beside the stroke and is no curve's, as in handwriting."""
    rows, stray = np.arange(len(ink)), np.zeros(len(ink))
    for columns in (edge + way * aside for edge, way in ((path.low, -1), (path.high, 1)) for aside in _ASIDE):
        at = rows, columns.clip(0, ink.shape[1] - 1)
        stray += ink[at] * (own[at] < 50)
    amount = uniform_filter1d(stray / (2 * len(_ASIDE)), 25)
    usual = np.median(amount[path.present | ~path.present.any()])
    return np.asarray(np.log((amount + 15) / (usual + 15)).clip(0))


def _unclaimed(own: Pixels, places: Sequence[Floats]) -> Flags:
    """The rows in which a sure stroke of the curve's style lies apart from every traced curve."""
    rows, columns = where_above(own, 150)
    free = (columns > LEFT_EDGE) & (columns < RIGHT_EDGE)
    for place in places:
        # On a flank, one stroke reaches far to both sides.
        speed = np.nan_to_num(np.abs((np.gradient(place) + 0.25) % 0.5 - 0.25))
        reach = 16 + 3 * TRACK_WIDTH * maximum_filter1d(speed, 5)[rows]
        free &= ~(np.abs(columns - LEFT_EDGE - TRACK_WIDTH * place[rows]) < reach)
    return np.bincount(rows[free], minlength=len(own)) > 0
