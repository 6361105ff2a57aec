"""The chance that a traced value is right, from the signs of the ways in which tracing goes wrong.

Each sign grows with the risk, and the network's weights are positive. So however unlike the generated logs
a scan is, one more sign of trouble can never make a value more trusted.
"""

import pathlib
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
from safetensors.numpy import load_file
from scipy.ndimage import distance_transform_cdt, maximum_filter1d, uniform_filter1d
from scipy.special import expit

from selecttta_welllog.arrays import Flags, Floats, Pixels
from selecttta_welllog.choose.strands import pen_of
from selecttta_welllog.choose.traces import Doubt, Draft, Trace
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, TRACK_WIDTH
from selecttta_welllog.trace.paths import Path

WEIGHTS = pathlib.Path(__file__).with_name("confidence.safetensors")
LEAST_CONFIDENCE = 0.9
# A pick vouches for its own stroke, less and less with the rows from it.
_VOUCHED_ROWS = 400


@cache
def _shipped() -> Mapping[str, Floats]:
    return load_file(WEIGHTS)


def judge(draft: Draft, signs: Floats, least: float, picked: Sequence[int] = ()) -> Trace:
    """The draft with each row's chance, and NULL where that is below the `least`."""
    weights = _shipped()
    hidden = np.tanh(signs @ weights["hidden"] + weights["bias"])
    stroke = expit(-np.c_[signs, hidden] @ weights["risk"] - weights["base"]).astype(float)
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


def signs_of(
    draft: Draft, second: Draft | None, others: Sequence[Floats], own: Pixels, ink: Pixels
) -> Floats:
    """[row, sign]. `second` is the draft from another view, and `others` are the places of other curves."""
    path, present = draft.path, draft.path.present
    starts, stops = np.array(path.stretches() or [(0, len(present))]).T
    piece = (np.searchsorted(starts, np.arange(len(present)), "right") - 1).clip(0)

    def around(values: Floats | Flags, rows: int) -> Floats:
        totals, counts = uniform_filter1d(np.array([values * present, present], float), rows)
        return np.asarray(totals / counts.clip(1e-3))

    def by_piece(values: Floats | Flags) -> Floats:
        return np.asarray((np.bincount(piece, values * present) / (stops - starts))[piece])

    def near(rows: Flags, reach: int) -> Floats:
        return np.asarray(np.exp(-distance_transform_cdt(~rows) / reach) * rows.any())

    close, wide = partial(around, rows=5), partial(around, rows=65)
    gaps = np.hypot(path[stops[:-1] - 1].gap_to(path[starts[1:]]).clip(0), starts[1:] - stops[:-1])
    wrapped = draft.lap[stops[:-1] - 1] != draft.lap[starts[1:]]
    leaps = np.r_[0, np.log1p(gaps / 8) / 3 * ~wrapped, 0]
    leap_in, leap_out = leaps[piece], leaps[piece + 1]
    since, until = (np.abs(np.arange(len(present)) - end[piece]) for end in (starts, stops - 1))
    short, brief = (np.exp(-(stops - starts) / rows)[piece] for rows in (300, 30))
    width = (path.high - path.low) * present
    faint, other_style = 1 - path.own, path.other / (path.own + path.other + 0.05)
    pen = pen_of(path, ink)
    unlike = np.abs(pen - np.median(pen[present | ~present.any()], axis=0)).sum(1).clip(0, 2)
    shared = np.any(
        [present & False, *(np.abs(draft.place - place) < 3 / TRACK_WIDTH for place in others)], 0
    )
    at_edge = present & path.at_edge()
    if second is None:
        differs = unseen = present & False
    else:
        differs, unseen = (
            np.abs(draft.place + draft.lap - second.place - second.lap) > 0.03,
            ~second.path.present,
        )
    signs = [
        # How plain the stroke is.
        *(mean(values) for values in (faint, other_style) for mean in (close, wide, by_piece)),
        wide(unlike),
        by_piece(unlike),
        *(mean(_clutter(path, own, ink)) for mean in (wide, by_piece)),
        # A flank or a thicket of spikes has no one place.
        np.log1p(width / 8) / 2,
        np.log1p(maximum_filter1d(width, 5) / 8) / 2,
        np.log1p(np.abs(np.gradient(path.centre)) / 4) / 2,
        # How it joins the rest of the curve.
        short,
        brief,
        short * np.minimum(leap_in, leap_out),
        short * np.maximum(leap_in, leap_out),
        np.maximum(leap_in * np.exp(-since / 30), leap_out * np.exp(-until / 30)),
        np.exp(-np.minimum(since, until) / 3),
        1 - uniform_filter1d(present.astype(float), 301),
        near(width > TRACK_WIDTH / 4, 30),
        # What else it could be.
        wide(_unclaimed(own, [draft.place, *others])),
        close(shared),
        wide(shared),
        *(np.log1p(1e3 * (1 - chance).clip(0)) / 7 for chance in (draft.curve_chance, draft.lap_chance)),
        near(at_edge, 3),
        near(at_edge, 60),
        draft.lap != 0,
        # What another view makes of it.
        *(mean(values) for values in (differs, unseen) for mean in (close, wide)),
        differs,
        present * 0 + (second is None),
        present * 0 if second is None else 1 - np.minimum(second.curve_chance, second.lap_chance),
    ]
    return np.array(signs, np.float32).T


def _clutter(path: Path, own: Pixels, ink: Pixels) -> Floats:
    """How much more ink than usual lies close beside the stroke and is no curve's, as in handwriting."""
    aside = np.arange(3, 12)
    columns = np.c_[path.low[:, None] - aside, path.high[:, None] + aside].clip(0, ink.shape[1] - 1)
    stray = np.take_along_axis(ink, columns, 1) * (np.take_along_axis(own, columns, 1) < 50)
    amount = uniform_filter1d(stray.mean(1), 25)
    usual = np.median(amount[path.present | ~path.present.any()])
    return np.asarray(np.log((amount + 15) / (usual + 15)).clip(0))


def _unclaimed(own: Pixels, places: Sequence[Floats]) -> Flags:
    """The rows in which a sure stroke of the curve's style lies apart from every traced curve."""
    rows, columns = np.divmod(np.flatnonzero(own > 150), own.shape[1])
    free = (columns > LEFT_EDGE) & (columns < RIGHT_EDGE)
    for place in places:
        free &= ~(np.abs(columns - LEFT_EDGE - TRACK_WIDTH * place[rows]) < 16)
    return np.bincount(rows[free], minlength=len(own)) > 0
