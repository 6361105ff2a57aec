"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from selecttta.io import format_table
from selecttta_welllog.arrays import Floats, Ints, runs
from selecttta_welllog.choose.traces import Doubt, Trace
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.cut.strip import Strip
from selecttta_welllog.plan.notation import Curve
from selecttta_welllog.plan.scales import DepthTies

_GAPS_SHOWN = 12


def values_of(curve: Curve, trace: Trace) -> Floats:
    """Each row's value, on the scale that its lap calls for."""
    values = curve.scale.value_at(trace.place)
    return np.where(trace.lap == 0, values, curve.backup.value_at(trace.place)) if curve.backup else values


class Gap(NamedTuple):
    """NULL samples from the depth `top` to `bottom`, both included."""

    top: float
    bottom: float
    reason: str


@dataclass(frozen=True, eq=False)
class DigitizedCurve:
    """One entry of `values` and of `confidence` for each depth. NaN is NULL, with confidence 0."""

    name: str
    unit: str
    values: Floats
    confidence: Floats
    gaps: tuple[Gap, ...]

    @property
    def coverage(self) -> float:
        return float(np.mean(~np.isnan(self.values)))

    @classmethod
    def sample(cls, curve: Curve, trace: Trace, rows: Floats, depth: Floats) -> "DigitizedCurve":
        """Read a trace at the strip rows that the depths fall on."""
        values = values_of(curve, trace)
        doubt = np.where(np.isnan(values) & (trace.doubt == Doubt.NONE), Doubt.OFF_SCALE, trace.doubt)
        every, nearest = np.arange(len(values)), np.rint(rows).astype(int).clip(0, len(values) - 1)
        between = np.interp(rows, every, values)
        sampled = np.where(np.isnan(between), values[nearest], between)
        confidence = np.where(np.isnan(sampled), 0, trace.confidence[nearest])
        return cls(curve.name, curve.unit, sampled, confidence, _gaps(doubt[nearest], depth))


def _gaps(doubt: Ints, depth: Floats) -> tuple[Gap, ...]:
    """Each NULL interval, with the reason that holds for most of it."""
    return tuple(
        Gap(
            float(depth[start]),
            float(depth[stop - 1]),
            Doubt(int(np.bincount(doubt[start:stop]).argmax())).reason,
        )
        for start, stop in runs(doubt != Doubt.NONE)
    )


class TracedTrack(NamedTuple):
    """What the overlay draws."""

    strip: Strip
    curves: tuple[Curve, ...]
    traces: dict[str, Trace]
    passes: float


@dataclass(frozen=True, eq=False, repr=False)
class Digitized:
    """The curves of one scan on one depth axis. `result["GR"]` gives a curve's values."""

    depth: Floats
    depth_unit: str
    step: float
    curves: dict[str, DigitizedCurve]
    ties: DepthTies
    """Those that were given, and those that the printed grid adds between them."""
    tracks: tuple[TracedTrack, ...]
    scan: Scan
    settings: Mapping[str, Any]
    """The keywords of the run, in the notation of the flags."""
    header: Mapping[str, tuple[str, str]]
    """Each field's unit and value."""
    notes: tuple[str, ...] = ()
    written: list[str] = field(default_factory=list)

    @property
    def well(self) -> str:
        return self.header["WELL"][1]

    @property
    def uwi(self) -> str:
        return self.header["UWI"][1]

    @property
    def gaps(self) -> list[tuple[str, Gap]]:
        """The NULL intervals of all curves, longest first."""
        gaps = [(curve.name, gap) for curve in self.curves.values() for gap in curve.gaps]
        return sorted(gaps, key=lambda entry: entry[1].top - entry[1].bottom)

    def __getitem__(self, name: str) -> Floats:
        return self.curves[name].values

    def gap_rows(self, name: str, gap: Gap) -> list[str]:
        """A gap as the cells of a table: curve, depths, scan rows and reason."""
        first, last = self.ties.row_at(np.array([gap.top, gap.bottom]))
        return [name, f"{gap.top:.9g} to {gap.bottom:.9g}", f"{first:.0f} to {last:.0f}", gap.reason]

    def __repr__(self) -> str:
        lines = [f"{self.depth[0]:.9g} to {self.depth[-1]:.9g} {self.depth_unit}, step {self.step:g}"]
        lines += [
            f"{curve.name}: {curve.coverage:.1%} read, NULL intervals: {len(curve.gaps)}"
            for curve in self.curves.values()
        ]
        if gaps := self.gaps:
            rows = [self.gap_rows(*entry) for entry in sorted(gaps[:_GAPS_SHOWN])]
            lines.append(
                format_table([["NULL in", f"depth ({self.depth_unit})", "scan rows", "reason"], *rows])
            )
        if len(gaps) > _GAPS_SHOWN:
            lines.append(
                f"and {len(gaps) - _GAPS_SHOWN} shorter ones, listed in a LAS file and an HTML overlay"
            )
        wrote = [f"wrote {', '.join(self.written)}"] if self.written else []
        return "\n".join([*lines, *self.notes, *wrote])
