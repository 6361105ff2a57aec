"""The built-in aggregators: pure functions from evidence to one answer."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from selecttta.errors import ModelError, OptionError
from selecttta.method.evidence import Evidence
from selecttta.settings import ROLES, Settings

Aggregator = Callable[[Evidence, Settings], Tensor]


def blend(evidence: Evidence, kept: Tensor, weight: float | Tensor) -> Tensor:
    """`weight` parts of the original, and the rest the mean of the `kept` views (`[..., views]`)."""
    views_mean = evidence.mean(weights=torch.nn.functional.pad(kept, (1, 0)))
    return evidence.original.lerp(views_mean, 1 - weight)


def stta(evidence: Evidence, settings: Settings) -> Tensor:
    """The original at weight alpha, and the views of the chosen roles for the rest."""
    chosen = np.array([role in settings.roles for role in ROLES])
    return blend(evidence, torch.from_numpy(chosen[evidence.roles]), settings.alpha)


def mean(evidence: Evidence, settings: Settings) -> Tensor:
    """The original and every view, at equal weight."""
    return evidence.mean()


def maximum(evidence: Evidence, settings: Settings) -> Tensor:
    """Each class's largest raw output over the original and the views."""
    raw = evidence.filled(evidence.raw, evidence.raw[0]).amax(0)
    largest = evidence.head.probabilities(raw.to(evidence.original.dtype))
    return largest / largest.sum(0) if evidence.head.is_exclusive else largest


def vote(evidence: Evidence, settings: Settings) -> Tensor:
    """Each class's share of the hard votes. The mean probability breaks ties."""
    if evidence.head.is_values:
        raise OptionError('aggregate="vote" needs classes, and this model returns plain values')
    probabilities = evidence.probabilities
    ballots = evidence.head.decisions(probabilities, dim=1).to(probabilities.dtype)
    return evidence.mean(ballots.lerp(probabilities, torch.finfo(probabilities.dtype).eps ** 0.5))


def smote(evidence: Evidence, settings: Settings) -> Tensor:
    """The mean, joined by one point per view on the line to that view's nearest neighbour."""
    vectors = evidence.focused.flatten(1) if evidence.features is None else evidence.features
    unit = torch.nn.functional.normalize(vectors.cpu().double())
    nearest = (unit @ unit.T).fill_diagonal_(-torch.inf).argmax(1)[1:]
    along = torch.from_numpy(np.random.default_rng(settings.seed).random(evidence.n_views))
    weights = torch.cat([along.new_ones(1), 2 - along]).index_add_(0, nearest, along)
    return evidence.mean(weights=weights)


def weighted(evidence: Evidence, settings: Settings) -> Tensor:
    """A weight for the original and for each view in turn, as Partial-LR learns them."""
    rows = 1 + evidence.n_views
    weights = torch.tensor((*settings.weights, *[0.0] * rows)[:rows], dtype=torch.float64)
    return evidence.mean(weights=weights)


AGGREGATORS: dict[str, Aggregator] = {
    "stta": stta,
    "mean": mean,
    "max": maximum,
    "vote": vote,
    "smote": smote,
    "weighted": weighted,
}
JOINT_AGGREGATORS = (stta, mean, maximum, vote, weighted)
"""These take joint evidence. Any other gets one input at a time."""


class FunctionAggregator:
    """A user's function of the probabilities `[1 + views, classes, *space]`, original first."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    def __call__(self, evidence: Evidence, settings: Settings) -> Tensor:
        stacked = evidence.filled(evidence.probabilities, evidence.mean()).clone()
        mixed = torch.as_tensor(self.function(stacked)).to(stacked)
        if mixed.shape != evidence.original.shape:
            raise ModelError(
                f"the aggregate function returned shape {tuple(mixed.shape)}, "
                f"not {tuple(evidence.original.shape)}"
            )
        return mixed


def keep_label(evidence: Evidence, mixed: Tensor) -> Tensor:
    """Move `mixed` toward the original just far enough that the original's answer stands."""
    head, original = evidence.head, evidence.original
    if head.is_values:
        return mixed
    winner = original.max(0, keepdim=True).indices

    def leads(probabilities: Tensor) -> Tensor:
        over_rivals = (probabilities.gather(0, winner) - probabilities).scatter(0, winner, 1.0)
        if head.is_exclusive:
            return over_rivals
        over_threshold = torch.where(original > 0.5, probabilities - 0.5, 0.5 - probabilities)
        return torch.cat([over_rivals, over_threshold])

    had, has = leads(original), leads(mixed)
    # The lead must survive rounding to the model's own precision.
    raw = evidence.rows[0].raw
    precision = raw.dtype if raw.is_floating_point() else torch.float32
    needed = had.clamp_max(16 * max(torch.finfo(precision).eps, torch.finfo(torch.float32).eps))
    step = torch.where(has < needed, (needed - has) / (had - has), 0.0).amax(0)
    return mixed.lerp(original, step.clamp_max(1))
