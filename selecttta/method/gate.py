"""Who needs more views. A heuristic: no such gate is exact."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from selecttta.method.evidence import Evidence
from selecttta.method.heads import Head
from selecttta.tensors import unexpanded

_ROUNDS = 4
_STANDARD_ERRORS = 2.5
_PRIOR_SPREAD = 0.25  # a few views that happen to agree are weak proof that the rest will


class Gate:
    """An item goes on while any place of its answer may yet change."""

    def round_size(self, planned: int) -> int:
        """How many views an item gets between two looks at its answer."""
        return max(2, -(-planned // _ROUNDS))

    def margin(self, head: Head, probabilities: Tensor) -> Tensor:
        """What the `gate` setting is compared with: `[inputs, *space]`, 0 at a tie and 1 at certainty."""
        return head.margin(probabilities)

    def admits(self, items: Sequence[Any], evidence: Evidence, threshold: float) -> list[bool]:
        """Whether each item gets views, by its first pass."""
        doubtful = self.margin(evidence.head, evidence.original) < threshold
        return self.worth_views(items, evidence.head, doubtful, evidence.original)

    def keeps(self, items: Sequence[Any], evidence: Evidence, planned: int, weight: float) -> list[bool]:
        """Whether the views yet to run, which share `weight`, could plausibly overturn each answer."""
        ran = evidence.n_views
        variance = scatter(evidence).amax(0).add_(_PRIOR_SPREAD**2).div_(ran)
        # The standard error of a sample drawn from `planned` views; a margin moves twice as far.
        reach = variance.sqrt_().mul_(_STANDARD_ERRORS * (1 / ran - 1 / planned) ** 0.5 * 2 * weight)
        unsettled = evidence.head.margin(evidence.answer) < reach
        return self.worth_views(items, evidence.head, unsettled, evidence.answer)

    def worth_views(self, items: Sequence[Any], head: Head, unsettled: Tensor, answer: Tensor) -> list[bool]:
        """Whether each item goes on, given the `[inputs, *space]` map of places that may yet change."""
        return unsettled.reshape(len(items), -1).any(1).tolist()


def scatter(evidence: Evidence) -> Tensor:
    """The views' summed squared distances from their mean. The original stands in where one saw nothing."""
    offset, summed, squares = (torch.zeros_like(evidence.original) for _ in range(3))
    for row in evidence.rows[1:]:
        torch.sub(row.probabilities, evidence.original, out=offset)
        if row.seen is not None:
            offset *= unexpanded(row.seen).to(offset.dtype)
        summed += offset
        squares.addcmul_(offset, offset)
    return squares.addcmul_(summed, summed, value=-1 / evidence.n_views)
