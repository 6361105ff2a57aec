"""What a model's outputs mean. Tensors here are `[classes, *space]` unless a `dim` says otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from selecttta.errors import ModelError, unknown

OUTPUT_KINDS = ("logits", "multilabel", "probabilities", "multilabel-probabilities", "values")
_ROUNDING_SLACK = 1e-2  # half-precision probabilities overshoot 1 by nearly this much


@dataclass(frozen=True)
class Head:
    """Converts between a model's raw outputs and the probabilities that get mixed."""

    kind: str
    classes: int

    def __post_init__(self) -> None:
        if self.kind not in OUTPUT_KINDS:
            raise unknown("outputs", self.kind, OUTPUT_KINDS)

    @property
    def is_values(self) -> bool:
        """Plain numbers: no confidence, no label."""
        return self.kind == "values"

    @property
    def is_logits(self) -> bool:
        return self.kind in ("logits", "multilabel")

    @property
    def is_exclusive(self) -> bool:
        """Whether the classes compete. If not, each one is its own yes or no."""
        return self.kind in ("logits", "probabilities") and self.classes > 1

    def probabilities(self, raw: Tensor) -> Tensor:
        """Probabilities for raw outputs; plain values pass through. Refuses NaN."""
        return self.of_batches([raw[None]])[0][0]

    def of_batches(self, batches: Sequence[Tensor]) -> list[Tensor]:
        """`probabilities` for each `[inputs, classes, *space]`, with one wait for the device in all."""
        results = [self.unchecked(batch) for batch in batches]
        bounds = torch.stack([bound for result in results for bound in result.aminmax()])
        low, high = map(float, bounds.cpu().aminmax())
        if not -torch.inf < low <= high < torch.inf:
            raise ModelError("the model returned NaN or infinity")
        if not self.is_values and (low < -_ROUNDING_SLACK or high > 1 + _ROUNDING_SLACK):
            raise ModelError(
                f"the model returned numbers from {low:.3g} to {high:.3g}, which are not probabilities; "
                'pass outputs="logits" or outputs="values"'
            )
        return results

    def unchecked(self, raw: Tensor) -> Tensor:
        """The probabilities of `[inputs, classes, *space]`, for outputs that are known to be sound."""
        # Near-certain views tie in float32, so the few numbers of a classifier get float64.
        precise = raw.dtype == torch.float64 or (raw.ndim == 2 and not raw.is_mps)
        numbers = raw.to(torch.float64 if precise else torch.float32)
        if not self.is_logits:
            return numbers
        # `sigmoid` rounds by a number's place in its batch, which would part identical views.
        return numbers.softmax(1) if self.is_exclusive else numbers.neg().exp_().add_(1).reciprocal_()

    def raw_like(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        """Raw outputs, on the original's scale, whose probabilities are `mixed`."""
        if not self.is_logits:
            return mixed
        limits = torch.finfo(mixed.dtype)
        original_raw = original_raw.to(mixed.dtype)
        raw = mixed.clamp_min(limits.tiny).log_()
        if self.is_exclusive:
            raw += original_raw.logsumexp(0)
        else:
            raw -= (1 - mixed).clamp_min_(limits.eps / 2).log_()
        # Where the views changed nothing, the round trip must not add rounding error.
        unchanged = (mixed - original).abs_().sub_(original, alpha=4 * limits.eps) <= 0
        return torch.where(unchanged, original_raw, raw, out=raw)

    def confidence(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        """The largest probability, or for independent labels that of the most doubtful one."""
        if self.is_exclusive:
            return probabilities.amax(dim)
        return (probabilities - 0.5).abs().amin(dim) + 0.5

    def margin(self, probabilities: Tensor) -> Tensor:
        """How far the answer is from changing: 0 at a tie, 1 at certainty."""
        if not self.is_exclusive:
            return (2 * probabilities - 1).abs().amin(0)
        if probabilities.ndim <= 2:
            best, second = probabilities.topk(2, dim=0).values
            return torch.sub(best, second)
        # topk across the channels of a map is some twenty times slower than this sweep.
        best, second = torch.maximum(*probabilities[:2]), torch.minimum(*probabilities[:2])
        for channel in probabilities[2:]:
            second = torch.maximum(second, torch.minimum(best, channel))
            best = torch.maximum(best, channel)
        return best - second

    def decisions(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        """True for each class that the probabilities claim, in the same shape."""
        if not self.is_exclusive:
            return probabilities > 0.5
        winner = probabilities.max(dim, keepdim=True).indices
        return torch.zeros_like(probabilities, dtype=torch.bool).scatter_(dim, winner, True)
