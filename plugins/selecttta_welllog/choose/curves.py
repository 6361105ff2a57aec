"""All the declared curves of one track, each traced through its picks."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from selecttta import InputError
from selecttta_welllog.arrays import Pixels, runs
from selecttta_welllog.choose.tracer import MOSTLY_SEVERAL, Doubt, Trace, Tracer
from selecttta_welllog.cut.strip import (
    Strip,
    to_column,
)
from selecttta_welllog.plan.notation import Curve
from selecttta_welllog.segment.segmenter import Maps
from selecttta_welllog.trace.paths import Point


def trace_curves(
    strip: Strip, ink: Pixels, maps: Maps, curves: Sequence[Curve], *, insist: bool = True
) -> dict[str, Trace]:
    """Trace each curve through its picks. A pick that is near no curve is an error, if we `insist`."""
    traces = {}
    for dashed, tracer in tracers(maps, ink, {curve.dashed for curve in curves}):
        alike = [curve for curve in curves if curve.dashed == dashed]
        points = {curve.name: _picked_points(strip, tracer, curve, insist) for curve in alike}
        for curve in alike:
            others = [point for name, picked in points.items() if name != curve.name for point in picked]
            wraps = (1 if curve.backup else -1) * (len({each.backup is None for each in alike}) > 1)
            traces[curve.name] = tracer.trace(points[curve.name], others, curve.backup_offset, wraps)
    shared = {curve.name: np.zeros(len(ink), bool) for curve in curves}
    for one, other in permutations(curves, 2):
        shared[one.name] |= (one.dashed == other.dashed) & traces[one.name].coincides_with(traces[other.name])
    return {name: traces[name].without(rows, Doubt.AMBIGUOUS) for name, rows in shared.items()}


def tracers(
    maps: Maps, ink: Pixels, dashed: Collection[bool] = (False, True)
) -> Iterator[tuple[bool, Tracer]]:
    """A tracer for each of the styles, solid first."""
    tracer = None
    for style in sorted(dashed):
        tracer = tracer.for_other_style() if tracer else Tracer(*maps.own_and_other(style), ink)
        yield style, tracer


def _picked_points(strip: Strip, tracer: Tracer, curve: Curve, insist: bool) -> list[Point]:
    points = []
    for pick in curve.picks:
        if point := tracer.nearest_stroke(strip.locate(*pick)):
            points.append(point)
        elif insist:
            raise InputError(f"no curve passes near the pick {curve.name}@{pick.row:.10g}={pick.column:g}")
    return points


def refuse_several(strip: Strip, curve: Curve, trace: Trace) -> None:
    """Refuse a curve with no pick if another of its style runs beside it for much of the readable log."""
    several = (trace.doubt == Doubt.AMBIGUOUS) & ~np.isnan(trace.candidates).any(1)
    if not several.any() or several.sum() < MOSTLY_SEVERAL * np.sum(several | (trace.doubt == Doubt.NONE)):
        return
    start, stop = max(runs(several), key=lambda run: run[1] - run[0])
    row = start + int(np.ptp(trace.candidates[start:stop], axis=1).argmax())
    places = [strip.on_scan(row, column) for column in np.sort(to_column(trace.candidates[row]))]
    choices = " or ".join(f"--pick {curve.name}@{y:.0f}={x:.0f}" for y, x in places)
    raise InputError(f"the track has several {curve.style} curves; choose {curve.name} with {choices}")
