"""From places on the paper to values and depths."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from selecttta import OptionError
from selecttta_welllog.arrays import Floats, extended

Spacing = Literal["linear", "log", "hybrid"]
MAX_SAMPLES = 10_000_000
EDGE_SLACK = 0.01
"""How far past the end of its scale a curve may be read, in track widths: about the width of a pen."""


def plain(number: float) -> str:
    """The number with no exponent, and none of the digits that rounding errors leave."""
    return np.format_float_positional(number, precision=12, fractional=False, trim="-")


def round_step(most: float) -> float:
    """The largest of ..., 0.1, 0.2, 0.5, 1, ... that is no more than `most`."""
    exponent = int(np.floor(np.log10(most)))
    steps = (float(f"{digit}e{power}") for digit in (1, 2, 5) for power in (exponent - 1, exponent))
    return max(step for step in steps if step <= most * (1 + 1e-9))


@dataclass(frozen=True)
class Scale:
    """Values tied to places, which are in track widths from the left edge."""

    places: tuple[float, ...]
    values: tuple[float, ...]
    spacing: Spacing = "linear"

    def __post_init__(self) -> None:
        steps = np.diff(self.values)
        if not len(steps) or not (all(steps > 0) or all(steps < 0)):
            raise OptionError("a scale needs two or more values that only rise or only fall")
        if any(np.diff(self.places) <= 0) or self.places[0] < 0 or self.places[-1] > 1:
            raise OptionError("the places of a scale must rise from 0 (left edge) to at most 1 (right edge)")
        if self.spacing == "log" and min(self.values) <= 0:
            raise OptionError("a log scale cannot reach or pass through zero")
        if self.spacing == "hybrid" and len(self.values) != 3:
            raise OptionError("a hybrid scale takes exactly three values")

    def __str__(self) -> str:
        even = np.allclose(self.places, np.linspace(0, 1, len(self.places)))
        pairs = zip(self.values, self.places, strict=True)
        ties = (plain(value) + ("" if even else f" at {plain(place)}") for value, place in pairs)
        return f"{' to '.join(ties)}, {self.spacing}"

    def value_at(self, places: Floats) -> Floats:
        """NaN for places that the scale does not reach."""
        reached = (places >= self.places[0] - EDGE_SLACK) & (places <= self.places[-1] + EDGE_SLACK)
        inside = np.clip(np.nan_to_num(places), self.places[0], self.places[-1])
        if self.spacing == "hybrid":
            values = _through_three(inside, self.places, self.values)
        elif self.spacing == "log":
            values = np.exp(np.interp(inside, self.places, np.log(self.values)))
        else:
            values = np.interp(inside, self.places, self.values)
        return np.where(reached, values, np.nan)

    def place_of(self, value: float) -> float | None:
        """None for a value that is not on the scale."""
        if not min(self.values) <= value <= max(self.values):
            return None
        places = np.linspace(self.places[0], self.places[-1], 2001)
        return float(places[np.abs(self.value_at(places) - value).argmin()])


def _through_three(x: Floats, xs: tuple[float, ...], ys: tuple[float, ...]) -> Floats:
    """The one map (ax + b) / (cx + d) through three points, as a galvanometer's compressed scale is."""
    towards_last = (x - xs[0]) * (xs[2] - xs[1]) * (ys[1] - ys[0])
    towards_first = (xs[2] - x) * (xs[1] - xs[0]) * (ys[2] - ys[1])
    return (ys[2] * towards_last + ys[0] * towards_first) / (towards_last + towards_first)


@dataclass(frozen=True)
class DepthTies:
    """Depths tied to scan rows, top first, and linear between them."""

    rows: tuple[float, ...]
    depths: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.rows) < 2:
            raise OptionError("give at least two depth ties, as --depth ROW=DEPTH")
        for index in np.flatnonzero((np.diff(self.rows) < 1) | (np.diff(self.depths) <= 0)):
            upper, lower = (f"{self.rows[i]:.10g}={self.depths[i]:.10g}" for i in (index, index + 1))
            raise OptionError(
                f"the depth ties {upper} and {lower} are out of order: depth must grow down the scan, "
                "so a repeat section needs a run of its own, and a scan that is upside down --rotate 180"
            )

    def as_texts(self) -> list[str]:
        return [f"{plain(row)}={plain(depth)}" for row, depth in zip(self.rows, self.depths, strict=True)]

    def depth_at(self, rows: Floats) -> Floats:
        return extended(rows, self.rows, self.depths)

    def row_at(self, depths: Floats) -> Floats:
        return np.interp(depths, self.depths, self.rows)

    def default_step(self) -> float:
        """The largest round step that spans at most two rows, so that spikes survive."""
        most = 2 * float(np.min(np.diff(self.depths) / np.diff(self.rows)))
        return round_step(min(most, self.depths[-1] - self.depths[0]))

    def samples(self, step: float) -> Floats:
        """The multiples of `step` from the first tie to the last."""
        span = self.depths[-1] - self.depths[0]
        if not isinstance(step, int | float) or not span / MAX_SAMPLES <= step <= span:
            raise OptionError(
                f"the step must lie between {span / MAX_SAMPLES:g} and {span:g} for these ties, not {step!r}"
            )
        first, last = np.ceil(self.depths[0] / step - 1e-6), np.floor(self.depths[-1] / step + 1e-6)
        return np.round(step * np.arange(first, last + 1), len(plain(step).partition(".")[2])) + 0.0
