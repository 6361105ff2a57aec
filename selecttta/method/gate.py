"""Decides where more views may still change the answer. A heuristic: no such gate is exact."""

from torch import Tensor

from selecttta.method.evidence import Evidence

_ROUNDS = 4
_STANDARD_ERRORS = 2.5
_PRIOR_SPREAD = 0.25  # a few views that happen to agree are weak proof that the rest will


def round_size(planned: int) -> int:
    """How many views an input gets between two looks at its answer."""
    return max(2, -(-planned // _ROUNDS))


def unsettled(evidence: Evidence, mixed: Tensor, planned: int, views_weight: float) -> Tensor:
    """Boolean `[*space]`: where the views yet to run could plausibly overturn `mixed`."""
    ran = evidence.n_views
    variance = evidence.scatter().amax(0).add_(_PRIOR_SPREAD**2).div_(ran)
    # The standard error of a sample drawn from `planned` views; a margin moves twice as far.
    reach = variance.sqrt_().mul_(_STANDARD_ERRORS * (1 / ran - 1 / planned) ** 0.5 * 2 * views_weight)
    return evidence.head.margin(mixed) < reach
