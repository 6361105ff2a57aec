"""A curve's place in each row of a strip, or the reason why it has none."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from selecttta_welllog.arrays import Flags, Floats, Ints, runs
from selecttta_welllog.cut.strip import TRACK_WIDTH
from selecttta_welllog.trace.paths import Path
from selecttta_welllog.trace.strays import SHORTEST_ISLAND

GROSS_ERROR = 0.05
"""In track widths. A value that is further off is wrong."""


class Doubt(IntEnum):
    """Why a row is NULL."""

    NONE = 0
    MISSING = 1
    OFF_SCALE = 2
    WRAPPED = 3
    AMBIGUOUS = 4
    DARK = 5
    TRACK_LOST = 6
    BLANK = 7
    UNSURE = 8
    LAP = 9
    ERASED = 10
    DEPTH = 11

    @property
    def reason(self) -> str:
        return (
            "",
            "no curve found",
            "off scale",
            "wrapped; declare the scale with --backup",
            "several curves fit; choose with --pick",
            "the track is black, or too dark to read",
            "the track's borders were lost; give them with --track X0:X1@ROW",
            "the track is blank",
            "the stroke may not be this curve; confirm it with --pick",
            "main or backup scale; choose with --lap",
            "erased",
            "too steep for a depth that is only guessed; add a --depth tie",
        )[self]


class Draft(NamedTuple):
    """The tracer's best guess in each row, before it is judged."""

    path: Path
    place: Floats
    """Where the curve is on the paper, in track widths from the left edge; NaN where the path is absent."""
    lap: Ints
    """0 on the main scale, 1 after the curve left by the right edge, -1 by the left."""
    curve_chance: Floats
    """That the stroke is this curve's and not a like one's."""
    lap_chance: Floats
    doubt: Ints
    """Where there can be no value, however sure the stroke."""
    candidates: Floats
    """[rows, 2]: the places of two curves of this style, where no pick chose between them; else NaN."""
    rival: Floats
    """The place of the next likeliest stroke, where there is a doubt between like curves; else NaN."""


class Opinion(NamedTuple):
    """What another view makes of a curve."""

    place: Floats
    chance: Floats


@dataclass(frozen=True)
class Trace:
    guess: Floats
    """The draft's place, which is kept in rows that are NULL."""
    lap: Ints
    confidence: Floats
    """The chance that the guess is right."""
    doubt: Ints

    @property
    def read(self) -> Flags:
        return np.asarray(self.doubt == Doubt.NONE)

    @property
    def place(self) -> Floats:
        return np.where(self.read, self.guess, np.nan)

    def __getitem__(self, rows: slice) -> "Trace":
        return Trace(self.guess[rows], self.lap[rows], self.confidence[rows], self.doubt[rows])

    def patched(self, rows: Flags, patch: "Trace", top: int = 0) -> "Trace":
        """The trace with some `rows` of a patch that starts at the row `top`."""
        parts = {part.name: getattr(self, part.name).copy() for part in fields(self)}
        for name, part in parts.items():
            part[top : top + len(rows)][rows] = getattr(patch, name)[rows]
        return Trace(**parts)

    def without(self, rows: Flags, doubt: Doubt) -> "Trace":
        """The trace with these rows made NULL."""
        return replace(
            self, confidence=np.where(rows, 0, self.confidence), doubt=np.where(rows, doubt, self.doubt)
        )

    def steady_within(self, rows: float) -> "Trace":
        """The trace without the values that would be wrong if their depth were off by so many rows."""
        place, size = self.guess + self.lap, 2 * round(rows) + 1
        moves = (maximum_filter1d(np.nan_to_num(way * place, nan=-9), size) - way * place for way in (1, -1))
        return self.without(self.read & (np.maximum(*moves) > GROSS_ERROR), Doubt.DEPTH)

    def coincides_with(self, other: "Trace") -> Flags:
        """Stretches in which both follow one stroke through its swings. One of them has lost its own."""
        place = self.place
        same = np.abs(place - other.place) < 2 / TRACK_WIDTH
        for start, stop in runs(same):
            same[start:stop] = stop - start >= SHORTEST_ISLAND and np.ptp(place[start:stop]) > 0.04
        return np.asarray(same)
