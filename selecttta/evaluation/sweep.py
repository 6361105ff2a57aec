"""Scores many settings from one exhaustive run: fewer views are a prefix, and roles only pick rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from selecttta.evaluation.scorers import Scorer
from selecttta.method.engine import Engine
from selecttta.method.mixing import blend
from selecttta.method.outcome import Outcome
from selecttta.method.roles import Floats, assign_roles
from selecttta.method.views import take_turns
from selecttta.settings import ROLES

Masks = NDArray[np.bool_]


def most_views(engine: Engine) -> int:
    """The most views that the engine can give one input."""
    turns = len(take_turns(engine.views, engine.settings.n_views))
    fixed = sum(not view.random for view in engine.views)
    repaired = sum(repair.most_views for repair in engine.repairs) + fixed if engine.repairs else 0
    return max(turns, repaired if engine.settings.n_views is None else min(repaired, engine.settings.n_views))


def doublings(most: int) -> list[int]:
    """1, 2, 4 and so on, ending with `most`."""
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def kept_views(outcome: Outcome, counts: Sequence[int], role_sets: Sequence[Sequence[str]]) -> Masks:
    """`[counts, role sets, views]`: the views that STTA mixes when only the first so many have run."""
    kept = np.zeros((len(counts), len(role_sets), outcome.n_views), bool)
    if outcome.n_views:
        confidence, distance = outcome.evidence.confidence, outcome.evidence.distance
        chosen = np.array([[role in roles for role in ROLES] for roles in role_sets])
        for row, count in zip(kept, counts, strict=True):
            roles = assign_roles(None if confidence is None else confidence[:count], distance[:count])
            row[:, :count] = chosen[:, roles]
    return kept


def tally_blends(
    outcome: Outcome, kept: Masks, alphas: Sequence[float], scorer: Scorer, target: Any
) -> Floats:
    """`[alphas, *kept.shape[:-1], numbers]`: the tally of each blend of the original with kept views."""
    evidence, target, rest = scorer.narrowed(outcome.evidence, target)
    shape = evidence.original.shape
    weights = evidence.original.new_tensor(alphas) * (1 - outcome.damage)
    weights = weights.reshape(-1, *(1,) * (kept.ndim - 1 + len(shape)))
    answers = blend(evidence, torch.from_numpy(kept), weights).flatten(0, kept.ndim - 1)
    return (scorer.tally(answers, target) + rest).reshape(len(alphas), *kept.shape[:-1], -1)


def tally_engines(
    outcome: Outcome, engines: Sequence[Engine], counts: Sequence[int], scorer: Scorer, target: Any
) -> Floats:
    """`[counts, engines, numbers]`: what each engine's aggregator makes of the first so many views."""
    tallies = []
    for count in counts:
        evidence = outcome.evidence if count >= outcome.n_views else outcome.evidence.first(count)
        answers = [engine.mix(evidence, outcome.damage) for engine in engines]
        tallies.append(scorer.tally(torch.stack(answers), target))
    return np.array(tallies)


class RoleCounts:
    """How the views fall into roles, over the inputs that had any."""

    def __init__(self) -> None:
        self._counts: list[Floats] = []

    def add(self, outcome: Outcome, n_views: int) -> None:
        if outcome.n_views:
            self._counts.append(kept_views(outcome, [n_views], [[role] for role in ROLES])[0].sum(1))

    def shares(self) -> dict[str, dict[str, float]]:
        """Per role: its share of the views, and the share of inputs for which it was empty."""
        counts = np.array(self._counts)
        return {
            role: {"views": float(column.sum() / counts.sum()), "empty": float((column == 0).mean())}
            for role, column in zip(ROLES, counts.T, strict=False)
        }
