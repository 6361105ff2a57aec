"""Holds the depth ties against the printed depth lines, and reads the depth between them from those lines."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from selecttta import InputError
from selecttta_welllog.arrays import Floats, extended
from selecttta_welllog.cut.strip import Strip
from selecttta_welllog.follow.depth_lines import DepthLines, find_depth_lines
from selecttta_welllog.follow.perspective import Perspective, find_perspective
from selecttta_welllog.plan.scales import DepthTies

# The depths that grids have between their lines.
_ROUND = np.array([0.1, 0.2, 0.25, 0.5, 1, 2, 2.5, 5, 10, 20, 25, 50, 100])
_MISREAD_ROWS = 3
_LABELLED_EVERY = 10
_FEWEST_LINES = 8
_STRETCHED, _MISCOUNT = 0.002, 0.06
_KINK, _KINKED_SHARE = 0.12, 0.1
_KNOT_ROWS = 32
# Of the rows between two ties: a track's width gives depth no better than this.
_GUESSED = 0.0075
_UNEVEN = 1.25


class _Span(NamedTuple):
    """The grid between two neighbouring ties."""

    name: str
    depth: float
    lines: float
    """How many line spacings it holds."""
    slack: float
    """How far that may be off, from slips of the count and ties that were read roughly."""
    slips: int
    labelled: bool
    """Both ties are round depths on heavy lines, as those that are read off a log are."""

    @property
    def counted(self) -> bool:
        return self.slack < 0.5 + 0.02 * self.lines

    @property
    def round_depth(self) -> float:
        """The usual depth between lines that comes nearest."""
        return float(_ROUND[np.abs(np.log(_ROUND * self.lines / self.depth)).argmin()])

    def excess(self, per_line: float) -> float:
        return abs(self.depth / per_line - self.lines)


def refined(ties: DepthTies, strip: Strip) -> tuple[DepthTies, float]:
    """The ties, with more between them wherever depth is uneven; and by how many rows it may still be off."""
    perspective, lines = find_perspective(strip), find_depth_lines(strip)
    foreshortened = _foreshortened(ties, perspective)
    slack = _GUESSED * np.diff(ties.rows) * perspective.guessed
    if lines is None:
        return foreshortened, float(slack.max())

    def count_at(rows: Floats) -> Floats:
        return extended(perspective.on_paper(rows), perspective.on_paper(lines.rows), lines.counts)

    pairs = list(pairwise(zip(ties.rows, ties.depths, strict=True)))
    spans = [_measure(lines, float(np.ptp(count_at(np.array([a[0], b[0]])))), a, b) for a, b in pairs]
    _refuse_contradictions([span for span in spans if span.counted and span.lines >= _FEWEST_LINES])
    # A perspective that rests on all the lines is truer than any one of them.
    least_bend = _MISREAD_ROWS if perspective.fan and not perspective.guessed else 1
    knots = dict(zip(foreshortened.rows, foreshortened.depths, strict=True))
    for index, (span, ((top, first), (bottom, _))) in enumerate(zip(spans, pairs, strict=True)):
        rows = np.linspace(top, bottom, max(2, round(span.lines) + 1))
        expected = (foreshortened.depth_at(rows) - first) / span.depth
        bend = (count_at(rows) - count_at(rows[:1])) / span.lines - expected
        # A count that gives a round depth for each line has not slipped. Without that proof, the lines are
        # used only where the paper is plainly stretched, and the width says nothing.
        proven = span.counted and span.excess(span.round_depth) < min(0.5, span.slack - span.slips)
        stretched = (
            span.counted and not (span.slips or perspective.narrows) and np.abs(bend).max() > _STRETCHED
        )
        # A count that just misses a round depth for each line has gained or lost some.
        stretched &= span.excess(span.round_depth) > _MISCOUNT * span.lines
        # Paper bends smoothly, and stray marks that are taken for lines do not lie so.
        smooth = np.sum(np.abs(np.diff(bend, 2)) * span.lines > _KINK) <= _KINKED_SHARE * span.lines
        bend = gaussian_filter1d(median_filter(bend, 3, mode="nearest"), 0.7, mode="nearest")
        if (proven or stretched) and smooth:
            slack[index] = 0
            if np.abs(bend).max() * (bottom - top) > least_bend:
                inner = np.array(foreshortened.rows)
                inner = _merged(inner[(inner > top) & (inner < bottom)], rows)[1:-1]
                depths = foreshortened.depth_at(inner) + span.depth * np.interp(inner, rows, bend)
                knots = {row: depth for row, depth in knots.items() if not top < row < bottom}
                knots |= zip(inner.tolist(), depths.tolist(), strict=True)
    return DepthTies(*zip(*sorted(knots.items()), strict=True)), float(slack.max())


def _foreshortened(ties: DepthTies, perspective: Perspective) -> DepthTies:
    given = np.array(ties.rows)
    rows = _merged(np.arange(given[0], given[-1], _KNOT_ROWS), given)
    depths = np.interp(perspective.on_paper(rows), perspective.on_paper(given), ties.depths)
    if np.abs(ties.row_at(depths) - rows).max() <= 1:
        return ties
    return DepthTies(tuple(rows.tolist()), tuple(depths.tolist()))


def _merged(more: Floats, rows: Floats) -> Floats:
    """The rows, and those of `more` that are not right beside one."""
    return np.union1d(more[np.abs(more[:, None] - rows).min(1) > 2], rows)


def uneven(ties: DepthTies) -> list[str]:
    changes = np.exp(np.abs(np.diff(np.log(np.diff(ties.depths) / np.diff(ties.rows)))))
    return [
        f"depth per row changes {change:.2f}-fold at the tie in row {row:.10g}; check the ties around it"
        for row, change in zip(ties.rows[1:-1], changes, strict=True)
        if change > _UNEVEN
    ]


def _measure(lines: DepthLines, count: float, *ties: tuple[float, float]) -> _Span:
    (top, first), (bottom, last) = ties
    spacing = (bottom - top) / count
    slips = int(np.sum(lines.slipped[1:] & (lines.rows[1:] > top) & (lines.rows[:-1] < bottom)))
    # Lines that were not seen, beyond the last one or in a long gap, are only guessed.
    unseen = np.diff(np.r_[top, lines.rows.clip(top, bottom), bottom]) / spacing
    slack = slips + 0.1 * np.sum(unseen[unseen > 11]) + min(0.5, 2 * _MISREAD_ROWS / spacing)
    reach = max(_MISREAD_ROWS, 0.15 * spacing)
    labelled = all(
        depth % _LABELLED_EVERY == 0 and (lines.heavy & (np.abs(lines.rows - row) <= reach)).any()
        for row, depth in ties
    )
    name = f"{top:.10g}={first:.10g} and {bottom:.10g}={last:.10g}"
    return _Span(name, last - first, count, slack, slips, labelled)


def _refuse_contradictions(spans: list[_Span]) -> None:
    """A mistyped tie is off by whole lines: from the longest span's measure, or from any usual one."""
    for span in spans:
        longest = max(spans, key=lambda other: other.lines)
        per_line = longest.depth / longest.lines
        if span.excess(per_line) > 2 + 2 * span.slack + 0.02 * span.lines:
            rival = f"and between {longest.name} they are {per_line:.4g} apart"
        elif span.labelled and span.excess(span.round_depth) > max(
            1 + span.slack, 0.9 * _LABELLED_EVERY / span.round_depth
        ):
            rival = "as no printed grid is"
        else:
            continue
        raise InputError(
            f"the grid contradicts the depth ties {span.name}: its {span.lines:.0f} lines there would be "
            f"{span.depth / span.lines:.4g} apart, {rival}; correct the ties, "
            "or keep them with --linear-depth"
        )
