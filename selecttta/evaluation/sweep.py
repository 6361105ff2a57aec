"""Scores many settings from one exhaustive run: fewer views are a prefix, and roles only pick rows."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.evaluation.scorers import Scorer
from selecttta.method.engine import Engine
from selecttta.method.evidence import Evidence
from selecttta.method.judge import Judge
from selecttta.method.mixing import blend, mix
from selecttta.method.roles import Floats, assign_roles
from selecttta.method.views import take_turns
from selecttta.outcome import Outcome, ViewRun
from selecttta.settings import ROLES

Kept = NDArray[np.bool_]
_NUMBERS_AT_ONCE = 2**24


def most_views(engine: Engine) -> int:
    """The most views that the engine can give one input."""
    turns = len(take_turns(engine.views, engine.settings.n_views))
    fixed = sum(not view.random for view in engine.views)
    repaired = sum(repair.most_views for repair in engine.repairs) + fixed if engine.repairs else 0
    return max(turns, repaired if engine.settings.n_views is None else min(repaired, engine.settings.n_views))


def doublings(most: int) -> list[int]:
    """1, 2, 4 and so on, ending with `most`."""
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def kept_views(outcome: Outcome, counts: Sequence[int], role_sets: Sequence[Sequence[str]]) -> Kept:
    """`[counts, role sets, views]`: the views that STTA mixes when only the first so many have run."""
    kept = np.zeros((len(counts), len(role_sets), outcome.n_views), bool)
    if outcome.n_views:
        # Judged together with its neighbours, which is quicker.
        confidence, distance, at = outcome.shared.confidence, outcome.shared.distance, outcome.place
        chosen = np.array([[role in roles for role in ROLES] for roles in role_sets])
        for row, count in zip(kept, counts, strict=True):
            roles = assign_roles(None if confidence is None else confidence[at, :count], distance[at, :count])
            row[:, :count] = chosen[:, roles]
    return kept


def joined(parts: Sequence[Outcome], answers: Iterable[Tensor]) -> Tensor:
    """`[answers, classes, *space]` for a whole input, from `[answers, classes, 1, *space]` for each part.

    Parts are joined in the model's own terms, as a wrapper joins them.
    """
    if len(parts) == 1:
        return next(iter(answers))[:, :, 0]
    head, adapter = parts[0].head, parts[0].adapter
    raws = (
        head.raw_like(each[:, :, 0].transpose(0, 1), part.evidence.original, part.evidence.rows[0].raw)
        for part, each in zip(parts, answers, strict=True)
    )
    whole = adapter.join([part.item for part in parts], (raw.flatten(0, 1) for raw in raws))
    return head.probabilities(whole.unflatten(0, (head.classes, -1)).transpose(0, 1))


def tally_blends(
    parts: Sequence[Outcome],
    kept: Sequence[Kept],
    counts: Sequence[int],
    alphas: Sequence[float],
    scorer: Scorer,
    target: Any,
) -> Floats:
    """`[alphas, counts, ..., numbers]` of the blends of the `[counts, ..., views]` that each part keeps."""
    wholes, scorer = [part.evidence for part in parts], scorer.under(parts[0].head)
    narrow = wholes
    rest: Floats | float = 0.0
    if len(parts) == 1:
        disputed, target, rest = scorer.narrowed(wholes[0], target)
        narrow = [disputed]
    ran = np.minimum(counts, max(part.n_views for part in parts))
    tallies = []
    # A judge may weigh each view against the others, so views that would not have run must be out of sight.
    for count in np.unique(ran).tolist():
        evidence = [
            _judged_as(some.first(count), whole.first(count))
            for some, whole in zip(narrow, wholes, strict=True)
        ]
        chosen = [each[ran == count, ..., :count] for each in kept]
        tallies.append(_tally_choices(parts, evidence, chosen, alphas, scorer, target))
    return np.concatenate(tallies, 1) + rest


def _judged_as(some: Evidence, whole: Evidence) -> Evidence:
    """Some places of an answer, with the weights that its rows have earned over all places."""
    trust, votes = whole.judge.trust(whole), whole.judge.votes(whole)
    settled = copy.copy(whole.judge)
    vars(settled).update(trust=lambda _: trust, votes=lambda _: votes)
    return replace(some, judge=settled)


def _tally_choices(
    parts: Sequence[Outcome],
    evidence: Sequence[Evidence],
    kept: Sequence[Kept],
    alphas: Sequence[float],
    scorer: Scorer,
    target: Any,
) -> Floats:
    choices = [each.reshape(math.prod(each.shape[:-1]), -1 if each.size else 0) for each in kept]
    # Many settings keep the same views, and are blended once.
    packed = np.packbits(np.hstack([*choices, np.ones((len(choices[0]), 1), bool)]), axis=1)
    _, distinct, place_of = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    weights = evidence[0].original.new_tensor(alphas).reshape(-1, *[1] * (1 + evidence[0].original.ndim))
    step = max(1, _NUMBERS_AT_ONCE // (1 + len(alphas) * sum(each.original.numel() for each in evidence)))
    tallies = []
    for some in np.split(distinct, range(step, len(distinct), step)):
        answers = (
            blend(each, torch.from_numpy(chosen[some, None]), weights).flatten(0, 1)
            for each, chosen in zip(evidence, choices, strict=True)
        )
        tallies.append(scorer.tally(joined(parts, answers), target).reshape(len(alphas), len(some), -1))
    return np.concatenate(tallies, 1)[:, place_of].reshape(len(alphas), *kept[0].shape[:-1], -1)


def tally_engines(
    parts: Sequence[Outcome], engines: Sequence[Engine], counts: Sequence[int], scorer: Scorer, target: Any
) -> Floats:
    """`[counts, engines, numbers]`: what each engine's aggregator makes of the first so many views."""

    def answers(evidence: Evidence, count: int) -> Tensor:
        fewer = evidence if count >= evidence.n_views else evidence.first(count)
        return torch.stack([mix(fewer, engine.aggregator, engine.settings) for engine in engines])

    ran, place_of = np.unique(np.minimum(counts, max(part.n_views for part in parts)), return_inverse=True)
    wholes = (joined(parts, [answers(part.evidence, count) for part in parts]) for count in ran.tolist())
    return np.array([scorer.under(parts[0].head).tally(whole, target) for whole in wholes])[place_of]


def tally_altered(
    parts: Sequence[Outcome],
    engine: Engine,
    scorer: Scorer,
    target: Any,
    *,
    judge: Judge | None = None,
    keeps: Callable[[ViewRun], bool] = lambda view: True,
) -> tuple[Floats, float]:
    """The tally and passes that the engine would have had with another judge, or only some views."""
    answers, passes = [], []
    for part in parts:
        whole, views = part.evidence, part.views[: engine.settings.n_views]
        kept = [(view, row) for view, row in zip(views, whole.rows[1:], strict=False) if keeps(view)]
        damage = whole.damage * any(view.is_repair for view, _ in kept)
        rows = [whole.rows[0], *(row for _, row in kept)]
        evidence = Evidence.begin(whole.head, judge or whole.judge, rows, damage)
        answers.append(mix(evidence, engine.aggregator, engine.settings)[None])
        passes.append(part.passes_for(0) + sum(view.is_new for view, _ in kept))
    return scorer.under(parts[0].head).tally(joined(parts, answers), target)[0], sum(passes) / len(parts)


def mean_passes(parts: Sequence[Outcome], counts: Sequence[int]) -> list[float]:
    """Per part, when only the first so many views run."""
    return [sum(part.passes_for(count) for part in parts) / len(parts) for count in counts]


class RoleCounts:
    """How the views fall into roles, over the inputs that had any."""

    def __init__(self) -> None:
        self._counts: list[Floats] = []

    def add(self, parts: Sequence[Outcome], n_views: int) -> None:
        alone = [[role] for role in ROLES]
        self._counts += [kept_views(part, [n_views], alone)[0].sum(1) for part in parts if part.n_views]

    def shares(self) -> dict[str, dict[str, float]]:
        """Per role: its share of the views, and the share of inputs for which it was empty."""
        counts = np.array(self._counts)
        return {
            role: {"views": float(column.sum() / counts.sum()), "empty": float((column == 0).mean())}
            for role, column in zip(ROLES, counts.T, strict=False)
        }
