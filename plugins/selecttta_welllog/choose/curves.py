"""The curves of one ink, traced and judged together, and then corrected one pick at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.ndimage import binary_opening, label

from selecttta import InputError
from selecttta_welllog.arrays import Flags, Floats, Pixels, runs
from selecttta_welllog.choose.confidence import LEAST_CONFIDENCE, judge, signs_of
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
_ALL_READ = 0.98


def tracers(maps: Maps, ink: Pixels, dashed: Collection[bool]) -> dict[bool, Tracer]:
    """A tracer for each of the styles."""
    first, *rest = sorted(dashed)
    tracer = Tracer(*maps.own_and_other(first), ink)
    return {first: tracer} | {style: tracer.for_other_style() for style in rest}


def trace_alone(tracer: Tracer, picks: Sequence[Point] = (), others: Sequence[Point] = ()) -> Trace:
    """One curve, with no second opinion and no regard to other curves."""
    draft = tracer.trace(picks, others)
    return judge(draft, signs_of(draft, None, [], tracer.own, tracer.ink), LEAST_CONFIDENCE)


@dataclass(frozen=True)
class Sheet:
    """Some rows of one ink, with the curves on it and their tracers."""

    curves: Sequence[Curve]
    ink: Pixels
    views: Sequence[Mapping[bool, Tracer]]
    """The tracers of the mixed maps, and then those of a second opinion, if there is one."""
    given_laps: Mapping[str, Floats]
    top: int = 0

    @classmethod
    def of(cls, strip: Strip, ink: Pixels, maps: Sequence[Maps], curves: Sequence[Curve]) -> "Sheet":
        given_laps = {curve.name: np.full(len(ink), np.nan) for curve in curves}
        for curve in curves:
            for stretch, lap in curve.laps:
                given_laps[curve.name][strip.between(*stretch)] = lap
        styles = {curve.dashed for curve in curves}
        return cls(curves, ink, [tracers(each, ink, styles) for each in maps], given_laps)

    def __getitem__(self, rows: slice) -> "Sheet":
        views = [{style: tracer[rows] for style, tracer in view.items()} for view in self.views]
        given_laps = {name: laps[rows] for name, laps in self.given_laps.items()}
        return Sheet(self.curves, self.ink[rows], views, given_laps, rows.start)

    def like(self, curve: Curve) -> list[Curve]:
        return [other for other in self.curves if other.dashed == curve.dashed and other is not curve]

    def inside(self, points: Sequence[Point]) -> list[Point]:
        return [(row - self.top, column) for row, column in points if 0 <= row - self.top < len(self.ink)]

    def drafts(self, curve: Curve, picks: Picks) -> list[Draft]:
        """One from each view."""
        own = self.inside(picks[curve.name])
        others = self.inside([point for other in self.like(curve) for point in picks[other.name]])
        wraps = (1 if curve.backup else -1) * any(
            bool(c.backup) != bool(curve.backup) for c in self.like(curve)
        )
        laps = self.given_laps[curve.name]
        first, *second = (
            view[curve.dashed].trace(own, others, curve.backup_offset, wraps, laps) for view in self.views
        )
        # Which of like curves a stroke belongs to must hold in every view.
        chance = np.prod([draft.curve_chance for draft in (first, *second)], axis=0)
        return [first._replace(curve_chance=chance), *second]

    def signs(self, curve: Curve, drafts: Sequence[Draft], places: Mapping[str, Floats]) -> Floats:
        others = [place for name, place in places.items() if name != curve.name]
        second = drafts[1] if len(drafts) > 1 else None
        return signs_of(drafts[0], second, others, self.views[0][curve.dashed].own, self.ink)

    def opening_picks(self, picks: Picks) -> dict[str, list[Point]]:
        """Each curve's first pick, if it takes one to tell which curve is meant."""
        needed = (
            c
            for c in self.curves
            if picks[c.name] and (self.like(c) or self.views[0][c.dashed].mostly_several)
        )
        return {name: [] for name in picks} | {curve.name: [picks[curve.name][0]] for curve in needed}


def trace_curves(
    strip: Strip,
    ink: Pixels,
    maps: Sequence[Maps],
    curves: Sequence[Curve],
    least: float = LEAST_CONFIDENCE,
    *,
    insist: bool = True,
) -> dict[str, Trace]:
    """Trace each curve through its picks. If we `insist`, a pick on no curve or a missing one is an error."""
    sheet = Sheet.of(strip, ink, maps, curves)
    landed = land_picks(strip, sheet, insist)
    used = sheet.opening_picks({c.name: [point for curve, point in landed if curve is c] for c in curves})
    drafts = {curve.name: sheet.drafts(curve, used) for curve in curves}
    places = {name: each[0].place for name, each in drafts.items()}
    traces = {}
    for curve in curves:
        draft, picked = drafts[curve.name][0], [row for row, _ in used[curve.name]]
        if insist:
            _refuse_several(strip, curve, draft)
        traces[curve.name] = judge(draft, sheet.signs(curve, drafts[curve.name], places), least, picked)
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
        if point := sheet.views[0][curve.dashed].nearest_stroke(strip.locate(*spot)):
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
        drafts = part.drafts(curve, picks)
        places = {c.name: traces[c.name].place[rows] for c in sheet.curves if c.dashed != curve.dashed}
        picked = [at for at, _ in part.inside(picks[curve.name])]
        new = judge(drafts[0], part.signs(curve, drafts, places), least, picked)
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
