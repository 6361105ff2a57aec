"""Pure functions from evidence to one answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.method.evidence import Evidence
from selecttta.method.roles import Floats
from selecttta.settings import ROLES, Settings
from selecttta.tensors import stacked

Aggregator = Callable[[Evidence, Settings], Tensor]
_FOR_MANY_INPUTS: list[Aggregator] = []


def for_many_inputs(aggregator: Aggregator) -> Aggregator:
    """Marks an aggregator that keeps the inputs apart, and so may get several at once."""
    _FOR_MANY_INPUTS.append(aggregator)
    return aggregator


def blend(evidence: Evidence, kept: Tensor, alpha: float | Tensor) -> Tensor:
    """The original at alpha times its trust, and the mean of the `kept` views (`[..., inputs, views]`)."""
    original, trust, votes = evidence.original, evidence.judge.trust(evidence), evidence.judge.votes(evidence)
    space = (1,) * (original.ndim - 2)
    if (trust != 1).any():
        alpha = alpha * original.new_tensor(trust).reshape(-1, *space)
    if (votes != 1).any():
        kept = kept * torch.from_numpy(votes)
        best = kept.amax(-1).to(original)
        alpha = _against(alpha, best.reshape(*best.shape[:-1], 1, -1, *space))
    views = evidence.mean(weights=torch.nn.functional.pad(kept, (1, 0)))
    return evidence.judge.verdict(evidence, original.lerp(views, 1 - alpha))


def _against(weight: Any, best_vote: Any) -> Any:
    """The original's weight. The views together are as strong as the best of them, and it gets the rest."""
    return (weight + 1e-30) / (weight + (1 - weight) * best_vote + 1e-30)


def _kept(evidence: Evidence, settings: Settings) -> NDArray[np.bool_]:
    return np.array([role in settings.roles for role in ROLES])[evidence.roles]


@for_many_inputs
def stta(evidence: Evidence, settings: Settings) -> Tensor:
    """The original at weight alpha, and the views of the chosen roles for the rest."""
    return blend(evidence, torch.from_numpy(_kept(evidence, settings)), settings.alpha)


def shares(evidence: Evidence, settings: Settings) -> Floats:
    """`[inputs, views]`: how much of the answer `stta` takes from each view."""
    votes = _kept(evidence, settings) * evidence.judge.votes(evidence)
    rest = 1 - _against(settings.alpha * evidence.judge.trust(evidence), votes.max(1))
    return np.asarray(votes * (rest / np.maximum(votes.sum(1), 1e-30))[:, None])


def mix(evidence: Evidence, aggregator: Aggregator, settings: Settings) -> Tensor:
    """The answer that these settings draw from the evidence."""
    if not evidence.n_views:
        return evidence.original
    if aggregator in _FOR_MANY_INPUTS:
        mixed = aggregator(evidence, settings)
    else:
        answers = [
            aggregator(evidence.of(place), replace(settings, alpha=settings.alpha * trust))[:, 0]
            for place, trust in enumerate(evidence.judge.trust(evidence))
        ]
        mixed = stacked(answers).transpose(0, 1)
    return keep_label(evidence, mixed) if settings.keep_label else mixed


def keep_label(evidence: Evidence, mixed: Tensor) -> Tensor:
    """Move `mixed` toward the original just far enough that the original's answer stands."""
    head, original = evidence.head, evidence.original
    if head.is_values:
        return mixed
    winner = head.leader(original)

    def leads(probabilities: Tensor) -> Tensor:
        over_rivals = (probabilities.gather(0, winner) - probabilities).scatter(0, winner, 1.0)
        if head.is_exclusive:
            return over_rivals
        over_threshold = torch.where(head.decisions(original), probabilities - 0.5, 0.5 - probabilities)
        return torch.cat([over_rivals, over_threshold])

    had, has = leads(head.tilted(original)), leads(head.tilted(mixed))
    # The lead must survive rounding to the model's own precision.
    raw = evidence.rows[0].raw
    precision = raw.dtype if raw.is_floating_point() else torch.float32
    needed = had.clamp_max(16 * max(torch.finfo(precision).eps, torch.finfo(torch.float32).eps))
    step = torch.where(has < needed, (needed - has) / (had - has), 0.0).amax(0)
    return mixed.lerp(original, step.clamp_max(1))
