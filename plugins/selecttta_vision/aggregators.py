"""More ways to mix views. Each gives the original's probabilities where all views agree with it."""

import torch
from torch import Tensor

from selecttta import Evidence, OptionError, Settings

_RECALL_QUORUM = 4  # one pass in this many is enough to claim a pixel


def geometric_mean(evidence: Evidence, settings: Settings) -> Tensor:
    """The geometric mean of the original and the views."""
    probabilities = _probabilities(evidence, "gmean")
    logarithms = probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log_()
    return _normalised(evidence, evidence.mean(logarithms).exp_())


def minimum(evidence: Evidence, settings: Settings) -> Tensor:
    """Each class's smallest probability."""
    return _normalised(evidence, evidence.filled(evidence.probabilities, evidence.original).amin(0))


def sharpened_mean(evidence: Evidence, settings: Settings) -> Tensor:
    """The squared mean of square roots. It ranks the classes as ttach's "tsharpen" does."""
    roots = _probabilities(evidence, "sharpen").clamp_min(0).sqrt_()
    return _normalised(evidence, evidence.mean(roots).square_())


def recall_vote(evidence: Evidence, settings: Settings) -> Tensor:
    """Claims what the mean claims, and what a quarter of the passes claim. Class 0 is the background."""
    mean = evidence.mean()
    scores = evidence.filled(_probabilities(evidence, "recall"), mean)
    # Ranking the negated background finds its low end in the same sweep.
    signs = torch.ones_like(mean[:, *[slice(1)] * (mean.ndim - 1)])
    if evidence.head.is_exclusive:
        signs[0] = -1
    leaders = [torch.full_like(mean, -1)] * -(-len(scores) // _RECALL_QUORUM)
    for row in scores:
        challenger = row * signs
        for rank, leader in enumerate(leaders):
            leaders[rank], challenger = torch.maximum(leader, challenger), torch.minimum(leader, challenger)
    return _normalised(evidence, torch.maximum(leaders[-1], mean * signs) * signs)


def _probabilities(evidence: Evidence, name: str) -> Tensor:
    if evidence.head.is_values:
        raise OptionError(f'aggregate="{name}" needs probabilities, and this model returns plain values')
    return evidence.probabilities


def _normalised(evidence: Evidence, scores: Tensor) -> Tensor:
    if not evidence.head.is_exclusive:
        return scores
    total = scores.sum(0)
    return torch.where(total > 0, scores / total, evidence.original)
