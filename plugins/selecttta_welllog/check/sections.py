"""Catches depth ties that span a break in the log, past which every depth would be wrong."""

import numpy as np

from selecttta import InputError
from selecttta_welllog.arrays import Flags, runs
from selecttta_welllog.cut.strip import TRACK_WIDTH, Strip
from selecttta_welllog.plan.scales import DepthTies

_SHORTEST_BREAK = 0.2 * TRACK_WIDTH
_LONGEST_HOLE = 2.5 * TRACK_WIDTH
_SHORTEST_SECTION = 0.5 * TRACK_WIDTH


def find_breaks(no_grid: Flags, traced: Flags) -> Flags:
    """Rows of stretches with no grid and next to no curve. A grid that merely fades leaves its curve."""
    breaks = np.zeros(len(no_grid), bool)
    for start, stop in runs(no_grid):
        breaks[start:stop] = stop - start >= _SHORTEST_BREAK and traced[start:stop].mean() < 0.5
    return breaks


def check_sections(strip: Strip, ties: DepthTies, breaks: Flags, printed: Flags, repeats: Flags) -> list[str]:
    """Refuse two neighbouring ties with a header, a long gap or a repeat between them; note lesser signs."""
    notes, breaks = [], breaks | repeats
    tie_rows = np.rint(strip.strip_rows(np.array(ties.rows))).astype(int).clip(0, len(breaks))
    for start, stop in runs(breaks):
        above, below = (
            tie_rows[tie_rows <= start].max(initial=0),
            tie_rows[tie_rows >= stop].min(initial=len(breaks)),
        )
        sections = (np.sum(~breaks[above:start]), np.sum(~breaks[stop:below]))
        if min(sections) < _SHORTEST_SECTION or np.any((tie_rows > start) & (tie_rows < stop)):
            continue
        rows = "rows {:.0f} to {:.0f}".format(*strip.scan_rows(np.array([start, stop], float)))
        if printed[start:stop].mean() > 0.3 or stop - start > _LONGEST_HOLE or repeats[start:stop].any():
            raise InputError(
                f"the depth ties span a header or the gap before a repeat section, at {rows}; digitize each "
                "section by itself, or add a tie within those rows if depth does run on through them"
            )
        notes.append(f"the log breaks off at {rows}; if a repeat section starts there, digitize it by itself")
    return notes
