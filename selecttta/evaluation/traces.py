"""What happened to one example: what was found in it, its kinds of view, and the copy behind its answer."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from selecttta.method.roles import Floats
from selecttta.outcome import Outcome, ViewRun


class Lead(NamedTuple):
    """The copy that moved an answer furthest."""

    name: str
    kinds: Sequence[str]
    text: str | None
    picture: bytes | None
    original_picture: bytes | None
    """Of the same part of the input."""


class Trace(NamedTuple):
    passes: float
    found: Sequence[str]
    """What the repairs were for, such as "emoji" or "dark"."""
    views: Sequence[str]
    """The kinds of all other views."""
    lead: Lead | None
    """Only where the answer changed."""


def kinds_of(view: ViewRun) -> list[str]:
    """ "emoji+spelling" has two kinds, and so has "dark: levels stretched; turn(90)": dark and turn."""
    return _distinct(step.partition(":")[0] for step in _steps(view))


def trace(parts: Sequence[Outcome], *, is_changed: bool) -> Trace:
    views = [view for part in parts for view in part.views]
    found = _distinct(kind for view in views for kind in _faults_of(view))
    others = _distinct(kind for view in views for kind in kinds_of(view) if kind not in found)
    passes = sum(part.passes for part in parts) / len(parts)
    return Trace(passes, found, others, _lead(parts) if is_changed and views else None)


def _steps(view: ViewRun) -> list[str]:
    return re.split(r"[;+]", re.sub(r"\(.*?\)+", "", view.name))


def _faults_of(view: ViewRun) -> list[str]:
    """Where a name tells the faults from their remedies, a step with no fault is a plain view."""
    if not view.is_repair:
        return []
    return [step.partition(":")[0] for step in _steps(view) if ":" in step] or kinds_of(view)


def _distinct(kinds: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, kinds))))


def _lead(parts: Sequence[Outcome]) -> Lead:
    pulls = [(part, _pulls(part)) for part in parts if part.views]
    part, its_pulls = max(pulls, key=lambda pair: pair[1].max())
    view, adapter = part.views[int(its_pulls.argmax())], part.adapter
    pictures = (draw() if draw else None for draw in map(adapter.picture, (view.item, part.item)))
    return Lead(view.name, kinds_of(view), adapter.describe(view.item), *pictures)


def _pulls(part: Outcome) -> Floats:
    """How far each view drew the answer the way that it went."""
    evidence = part.evidence
    move = evidence.answer - evidence.original
    along = [
        float(((row.probabilities - evidence.original) * move * (1 if row.seen is None else row.seen)).sum())
        for row in evidence.rows[1:]
    ]
    return np.asarray(np.multiply(along, 1 if part.shares is None else part.shares()[part.place]))
