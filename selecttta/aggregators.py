"""The rivals of STTA's way to mix, and a user's own."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from selecttta.errors import ModelError, OptionError
from selecttta.method.evidence import Evidence
from selecttta.method.mixing import Aggregator, for_many_inputs, stta
from selecttta.settings import Settings


@for_many_inputs
def mean(evidence: Evidence, settings: Settings) -> Tensor:
    """The original and every view, at equal weight."""
    return evidence.mean()


@for_many_inputs
def maximum(evidence: Evidence, settings: Settings) -> Tensor:
    """Each class's largest raw output over the original and the views."""
    raw = evidence.filled(evidence.raw, evidence.raw[0]).amax(0)
    largest = evidence.head.probabilities(raw.to(evidence.original.dtype)[None])[0]
    return largest / largest.sum(0) if evidence.head.is_exclusive else largest


@for_many_inputs
def vote(evidence: Evidence, settings: Settings) -> Tensor:
    """Each class's share of the hard votes. The mean probability breaks ties."""
    if evidence.head.is_values:
        raise OptionError('aggregate="vote" needs classes, and this model returns plain values')
    probabilities = evidence.probabilities
    ballots = evidence.head.decisions(probabilities, dim=1).to(probabilities.dtype)
    return evidence.mean(ballots.lerp(probabilities, torch.finfo(probabilities.dtype).eps ** 0.5))


def smote(evidence: Evidence, settings: Settings) -> Tensor:
    """The mean, joined by one point per view on the line to that view's nearest neighbour."""
    vectors = evidence.focused.flatten(1) if evidence.features is None else evidence.features[0]
    unit = torch.nn.functional.normalize(vectors.cpu().double())
    nearest = (unit @ unit.T).fill_diagonal_(-torch.inf).argmax(1)[1:]
    along = torch.from_numpy(np.random.default_rng(settings.seed).random(evidence.n_views))
    weights = torch.cat([along.new_ones(1), 2 - along]).index_add_(0, nearest, along)
    return evidence.mean(weights=weights)


@for_many_inputs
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


class FunctionAggregator:
    """A user's function of the probabilities `[1 + views, classes, *space]`, original first."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    def __call__(self, evidence: Evidence, settings: Settings) -> Tensor:
        rows = evidence.filled(evidence.probabilities, evidence.mean())[:, :, 0].clone()
        mixed = torch.as_tensor(self.function(rows)).to(rows)
        if mixed.shape != rows.shape[1:]:
            raise ModelError(
                f"the aggregate function returned shape {tuple(mixed.shape)}, not {tuple(rows.shape[1:])}"
            )
        return mixed[:, None]
