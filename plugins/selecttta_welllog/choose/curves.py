"""The curves of one ink, traced and judged together, and then corrected one pick at a time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_opening, label, maximum_filter1d

from selecttta import InputError
from selecttta_welllog.arrays import Flags, Floats, Pixels, runs
from selecttta_welllog.choose.confidence import LEAST_CONFIDENCE, judge, signs_of, with_opinion
from selecttta_welllog.choose.tracer import MOSTLY_SEVERAL, Tracer
from selecttta_welllog.choose.traces import Doubt, Draft, Trace
from selecttta_welllog.cut.strip import Strip, to_fraction
from selecttta_welllog.plan.notation import Curve
from selecttta_welllog.segment.segmenter import Maps
from selecttta_welllog.trace.paths import Point

Picks = Mapping[str, Sequence[Point]]
# Lengths are in strip pixels, and places in track widths.
_FIRST_REACH, _WINDOW_END = 1500, 200
_SAME_PLACE = 0.02
_REJOINED = np.ones(17)
_LEAP = 0.1
_HINTED = 6
_ALL_READ = 0.98
# A second opinion is sought where the chance lies between these for some rows on end.
_HOPELESS, _SURE, _LASTING, _RUN_UP = 0.6, 0.99, np.ones(9), 150
_ANCHOR_EVERY = 100


def tracers(maps: Maps, ink: Pixels, dashed: Collection[bool]) -> dict[bool, Tracer]:
    """A tracer for each of the styles."""
    first, *rest = sorted(dashed)
    tracer = Tracer(*maps.own_and_other(first), ink)
    return {first: tracer} | {style: tracer.for_other_style() for style in rest}


def trace_alone(tracer: Tracer, picks: Sequence[Point] = (), others: Sequence[Point] = ()) -> Trace:
    """One curve, with no second opinion and no regard to other curves."""
    draft = tracer.trace(picks, others)
    return judge(draft, signs_of(draft, [], tracer.own, tracer.ink), LEAST_CONFIDENCE)


class Reading(NamedTuple):
    """A curve before it is judged."""

    draft: Draft
    signs: Floats


@dataclass(frozen=True)
class Sheet:
    """Some rows of one ink, with the curves on it and their tracers."""

    curves: Sequence[Curve]
    ink: Pixels
    tracers: Mapping[bool, Tracer]
    given_laps: Mapping[str, Floats]
    mirror: Callable[[slice], Maps] | None
    """Gives the maps of some rows of the whole strip as another view sees them."""
    top: int = 0

    @classmethod
    def of(
        cls,
        strip: Strip,
        ink: Pixels,
        maps: Maps,
        curves: Sequence[Curve],
        mirror: Callable[[slice], Maps] | None = None,
    ) -> "Sheet":
        given_laps = {curve.name: np.full(len(ink), np.nan) for curve in curves}
        for curve in curves:
            for stretch, lap in curve.laps:
                given_laps[curve.name][strip.between(*stretch)] = lap
        styles = {curve.dashed for curve in curves}
        # Fine dots pass for a solid line. Where the declared dashed curve is unseen, hints of it count more.
        if len(styles) == 2 and np.mean(maps.dashed.max(1) > 150) < MOSTLY_SEVERAL:
            maps, seen = _more_dashed(maps), mirror
            mirror = None if seen is None else lambda rows: _more_dashed(seen(rows))
        return cls(curves, ink, tracers(maps, ink, styles), given_laps, mirror)

    def __getitem__(self, rows: slice) -> "Sheet":
        parts = {style: tracer[rows] for style, tracer in self.tracers.items()}
        given_laps = {name: laps[rows] for name, laps in self.given_laps.items()}
        return Sheet(self.curves, self.ink[rows], parts, given_laps, self.mirror, rows.start)

    def like(self, curve: Curve) -> list[Curve]:
        return [other for other in self.curves if other.dashed == curve.dashed and other is not curve]

    def inside(self, points: Sequence[Point]) -> list[Point]:
        return _within(points, self.top, self.top + len(self.ink))

    def read(
        self,
        curves: Sequence[Curve],
        picks: Picks,
        places: Mapping[str, Floats],
        open_rows: Flags | bool = True,
    ) -> dict[str, Reading]:
        """Trace some of the curves. `places` are the others', and only `open_rows` are asked again."""
        picks = {name: self.inside(points) for name, points in picks.items()}
        drafts = {
            c.name: self.tracers[c.dashed].trace(
                *self._guides(c, picks), c.backup_offset, self.given_laps[c.name]
            )
            for c in curves
        }
        places = {**places, **{name: draft.place for name, draft in drafts.items()}}
        readings = {}
        for curve in curves:
            others = [place for name, place in places.items() if name != curve.name]
            signs = signs_of(drafts[curve.name], others, self.tracers[curve.dashed].own, self.ink)
            readings[curve.name] = Reading(drafts[curve.name], signs)
        if self.mirror:
            self._ask_again(readings, picks, self.mirror, open_rows)
        for one, other in (
            (drafts[a.name], drafts[b.name]) for a in curves for b in self.like(a) if b in curves
        ):
            # A stroke that may be another curve's is no surer than that curve is of its own.
            claimed = np.abs(other.rival - one.place) < _SAME_PLACE
            np.minimum(one.curve_chance, other.curve_chance, out=one.curve_chance, where=claimed)
        return readings

    def _guides(self, curve: Curve, picks: Picks) -> tuple[Sequence[Point], list[Point], int]:
        """The curve's points, those of like curves, and whether wraps speak for it or for them."""
        others = [point for other in self.like(curve) for point in picks.get(other.name, ())]
        only = any(bool(other.backup) != bool(curve.backup) for other in self.like(curve))
        return picks[curve.name], others, (1 if curve.backup else -1) * only

    def _anchors(self, curve: Curve, draft: Draft, chance: Floats) -> list[Point]:
        """Points that are sure, and not merely because the like curve is so close that either would do."""
        rows = np.flatnonzero(binary_opening(chance >= _SURE, _LASTING))[::_ANCHOR_EVERY].tolist()
        points = ((row, round(draft.path.centre[row])) for row in rows)
        return list(filter(self.tracers[curve.dashed].stands_alone, points))

    def _ask_again(
        self,
        readings: Mapping[str, Reading],
        picks: Picks,
        mirror: Callable[[slice], Maps],
        open_rows: Flags | bool,
    ) -> None:
        """Trace the doubtful stretches on another view, from the sure rows around them, and note its dissent.

        Mixing hides that views disagree, and gives none to a tile whose pixels are sure.
        """
        curves = [curve for curve in self.curves if curve.name in readings]
        known, asked = {}, np.zeros(len(self.ink), bool)
        for curve in curves:
            chance = judge(*readings[curve.name], least=0).confidence
            doubtful = binary_opening((chance > _HOPELESS) & (chance < _SURE) & open_rows, _LASTING)
            known[curve.name] = list(picks[curve.name])
            if picks[curve.name]:
                known[curve.name] += self._anchors(curve, readings[curve.name].draft, chance)
                # Which curve is meant can only be told from the nearest points at which it is known.
                between = np.searchsorted(sorted(row for row, _ in known[curve.name]), np.arange(len(chance)))
                doubtful = np.isin(between, between[doubtful])
            asked |= doubtful
        for start, stop in runs(maximum_filter1d(asked, 2 * _RUN_UP + 1)):
            rows = slice(start, stop)
            anchors = {name: _within(points, start, stop) for name, points in known.items()}
            view = tracers(mirror(slice(self.top + start, self.top + stop)), self.ink[rows], self.tracers)
            for curve in (c for c in curves if anchors[c.name] or not picks[c.name]):
                draft, signs = readings[curve.name]
                second = view[curve.dashed].opinion(*self._guides(curve, anchors))
                with_opinion(signs, draft, second, rows)
                # Which of like curves a stroke belongs to must hold in both views.
                draft.curve_chance[rows] *= second.chance

    def opening_picks(self, picks: Picks) -> dict[str, list[Point]]:
        """Each curve's first pick, if it takes one to tell which curve is meant."""
        needed = (
            c
            for c in self.curves
            if picks[c.name] and (self.like(c) or self.tracers[c.dashed].sampled().mostly_several)
        )
        return {name: [] for name in picks} | {curve.name: [picks[curve.name][0]] for curve in needed}


def trace_curves(
    sheet: Sheet, strip: Strip, least: float = LEAST_CONFIDENCE, *, insist: bool = True
) -> dict[str, Trace]:
    """Trace each curve through its picks. If we `insist`, a pick on no curve or a missing one is an error."""
    curves, landed = sheet.curves, land_picks(strip, sheet, insist)
    used = sheet.opening_picks({c.name: [point for curve, point in landed if curve is c] for c in curves})
    traces = {}
    for curve, (draft, signs) in zip(curves, sheet.read(curves, used, {}).values(), strict=True):
        if insist:
            _refuse_several(strip, curve, draft)
        traces[curve.name] = judge(draft, signs, least, [row for row, _ in used[curve.name]])
    pairs = [(one.name, other.name) for one, other in permutations(curves, 2) if one.dashed == other.dashed]
    for name, rows in [(one, traces[one].coincides_with(traces[other])) for one, other in pairs]:
        traces[name] = traces[name].without(rows, Doubt.AMBIGUOUS)
    for curve, point in landed:
        if point not in used[curve.name]:
            used[curve.name].append(point)
            traces |= _corrected(sheet, traces, curve, used, least)
    return traces


def land_picks(strip: Strip, sheet: Sheet, insist: bool) -> list[tuple[Curve, Point]]:
    """Each pick on its stroke, in the order in which they were given."""
    landed = []
    given = [(pick, curve) for curve in sheet.curves for pick in curve.picks]
    for (spot, _), curve in sorted(given, key=lambda each: each[0].order):
        if point := sheet.tracers[curve.dashed].nearest_stroke(strip.locate(*spot)):
            landed.append((curve, point))
        elif insist:
            raise InputError(
                f"no curve passes near the pick {curve.name}@{spot.row:.10g}={spot.column:g}; "
                "move it, or give that stretch with --draw"
            )
    return landed


def _corrected(
    sheet: Sheet, traces: Mapping[str, Trace], curve: Curve, picks: Picks, least: float
) -> dict[str, Trace]:
    """The traces that the curve's last pick changes.

    The curve is traced again around the pick. That fills NULL rows, and if the value at the pick was wrong,
    replaces the stretch up to where the two traces rejoin.
    """
    (row, column), whole, height = picks[curve.name][-1], traces[curve.name], len(sheet.ink)
    first = len(picks[curve.name]) == 1
    confirmed = abs(whole.place[row] - to_fraction(np.array(column))) < _SAME_PLACE and not whole.lap[row]
    # A first pick also lets a curve run along the grid, which may fill any NULL.
    if confirmed and (not first or whole.read.mean() > _ALL_READ):
        return {}
    reach = height if first else _FIRST_REACH
    while True:
        rows = slice(max(0, row - reach), min(height, row + reach))
        part, old = sheet[rows], whole[rows]
        places = {c.name: traces[c.name].place[rows] for c in sheet.curves if c.dashed != curve.dashed}
        picked = [at for at, _ in part.inside(picks[curve.name])]
        new = judge(*part.read([curve], picks, places, ~(old.read & confirmed))[curve.name], least, picked)
        agree = np.abs(new.guess + new.lap - old.place - old.lap) < _SAME_PLACE
        apart = _run_at(~binary_opening(agree, _REJOINED), row - rows.start)
        gained = apart & new.read
        goes_on = [
            rows.start > 0 and gained[:_WINDOW_END].any(),
            rows.stop < height and gained[-_WINDOW_END:].any(),
        ]
        if not any(goes_on):
            break
        reach *= 4
    rivals = old.read & new.read & ~agree
    if first and rivals.sum() > max(np.sum(agree & new.read), MOSTLY_SEVERAL * old.read.sum()):
        # With no pick, the trace had followed another curve altogether.
        return {curve.name: new}
    at = row - rows.start
    taken = ~old.read & new.read
    if old.read[at] and not agree[at]:
        unbroken = np.abs(np.diff(old.place, prepend=old.place[0])) < _LEAP
        taken |= gained | (apart & _run_at(unbroken, at))
    changed = {}
    for name in (other.name for other in sheet.like(curve)):
        # A stroke is one curve's. Another that holds the picked one loses it, and elsewhere keeps its own.
        both = new.coincides_with(theirs := traces[name][rows])
        lost = both & apart & (abs(theirs.place[at] - new.guess[at]) < _SAME_PLACE)
        taken &= ~both | lost
        changed[name] = traces[name].patched(lost, theirs.without(lost, Doubt.AMBIGUOUS), rows.start)
    return changed | {curve.name: whole.patched(taken, new, rows.start)}


def _more_dashed(maps: Maps) -> Maps:
    dashed = np.minimum(cv2.convertScaleAbs(maps.dashed, alpha=_HINTED), maps.solid // 2 + maps.dashed)
    return maps._replace(solid=maps.solid - (dashed - maps.dashed), dashed=dashed)


def _within(points: Sequence[Point], start: int, stop: int) -> list[Point]:
    return [(row - start, column) for row, column in points if start <= row < stop]


def _run_at(flags: Flags, row: int) -> Flags:
    parts = label(flags)[0]
    return np.asarray(flags & (parts == parts[row]))


def _refuse_several(strip: Strip, curve: Curve, draft: Draft) -> None:
    """Refuse a curve with no pick if another of its style runs beside it for much of the readable log."""
    several = ~np.isnan(draft.candidates[:, 0])
    if not several.any() or several.sum() < MOSTLY_SEVERAL * draft.path.present.sum():
        return
    start, stop = max(runs(several), key=lambda run: run[1] - run[0])
    row = start + int(np.ptp(draft.candidates[start:stop], axis=1).argmax())
    spots = zip(*strip.on_scan(np.full(2, row), np.sort(draft.candidates[row])), strict=True)
    choices = " or ".join(f"--pick {curve.name}@{y:.0f}={x:.0f}" for y, x in spots)
    raise InputError(f"the track has several {curve.style} curves; choose {curve.name} with {choices}")


def by_hand(strip: Strip, curve: Curve, trace: Trace) -> Trace:
    """The trace without the stretches that the user erased, and with those that the user drew."""
    for stretch in curve.erased:
        trace = trace.without(strip.between(*stretch), Doubt.ERASED)
    every = np.arange(len(trace.lap))
    lap = np.zeros_like(every)
    for stretch, given in curve.laps:
        lap[strip.between(*stretch)] = given
    for line in curve.drawn:
        rows, columns = np.array(sorted(strip.locate(*spot) for spot in line), float).T
        guess = np.interp(every, rows, to_fraction(columns), np.nan, np.nan)
        trace = trace.patched(~np.isnan(guess), Trace(guess, lap, np.ones(len(every)), 0 * every))
    return trace
