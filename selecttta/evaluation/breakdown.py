"""The main result by kind of view and by class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selecttta.evaluation.scorers import Scorer
from selecttta.evaluation.traces import Trace
from selecttta.method.roles import Floats


class Kind(NamedTuple):
    """What one kind of repair or view did."""

    name: str
    is_repair: bool
    inputs: int
    share: float
    fixed: int
    """Of a repair: among the inputs that had it. Of a view: where it made the copy behind the change."""
    broken: int
    sentence: str


def by_kind(traces: Sequence[Trace], effects: Sequence[str | None], wording: Mapping[str, str]) -> list[Kind]:
    """Repairs first, and the commonest first."""
    inputs: Counter[tuple[bool, str]] = Counter()
    credit: Counter[tuple[bool, str, str | None]] = Counter()
    for each, effect in zip(traces, effects, strict=True):
        inputs.update([*((True, name) for name in each.found), *((False, name) for name in each.views)])
        credit.update((True, name, effect) for name in each.found)
        credit.update((False, name, effect) for name in each.views if each.lead and name in each.lead.kinds)
    kinds = []
    for (is_repair, name), count in sorted(inputs.most_common(), key=lambda pair: not pair[0][0]):
        share, fixed, broken = count / len(traces), *(credit[is_repair, name, e] for e in ("fixed", "broken"))
        what = (
            f"{wording.get(name, f'had {name}')}:" if is_repair else f"got the view {name}, which was behind"
        )
        sentence = f"{_percent(share)} of your inputs {what} {fixed} fixed, {broken} broken"
        kinds.append(Kind(name, is_repair, count, share, fixed, broken, sentence))
    return kinds


def by_class(scorer: Scorer, one_pass: Floats, main: Floats) -> list[dict[str, Any]]:
    """For each class that is true or claimed anywhere. Its examples are those in which it is true."""
    classes = []
    for (name, *before), (_, *after) in zip(scorer.by_class(one_pass), scorer.by_class(main), strict=True):
        if not (np.any(before) or np.any(after)):
            continue
        is_true = before[2] > 0
        old, new = (hits[is_true] / (claims + truths)[is_true] for hits, claims, truths in (before, after))
        counts = {"examples": is_true.sum(), "fixed": (new > old).sum(), "broken": (new < old).sum()}
        pooled = {"single": _pooled(scorer, *before), "selecttta": _pooled(scorer, *after)}
        classes.append({"name": name, **{key: int(count) for key, count in counts.items()}, **pooled})
    return classes


def _pooled(scorer: Scorer, hits: Floats, claims: Floats, truths: Floats) -> dict[str, float | None]:
    totals = {scorer.overlap: (claims + truths).sum() / 2, "precision": claims.sum(), "recall": truths.sum()}
    return {name: float(hits.sum() / total) if total else None for name, total in totals.items()}


def _percent(share: float) -> str:
    """Some never reads as none, nor nearly all as all."""
    if share < 0.01:
        return "Under 1%"
    return "Over 99%" if 0.99 < share < 1 else f"{share:.0%}"
