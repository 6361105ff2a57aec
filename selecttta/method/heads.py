"""What a model's outputs mean. Tensors here are `[classes, *space]` unless a `dim` says otherwise."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from selecttta.errors import ModelError, OptionError, unknown
from selecttta.method.copies import Copy, Reading, Restored, restore_all
from selecttta.prediction import Prediction

OUTPUT_KINDS = ("logits", "multilabel", "probabilities", "multilabel-probabilities", "values")
_ROUNDING_SLACK = 1e-2  # half-precision probabilities overshoot 1 by nearly this much


@dataclass(frozen=True)
class Head:
    """Classes that compete, for a whole input or at each place in it. Subclass it for other meanings."""

    classes: int
    is_logits: bool = True
    tilt: tuple[float, ...] = ()
    """Added to each class's probability before deciding, for a model with a threshold of its own."""
    is_exclusive: ClassVar[bool] = True
    is_values: ClassVar[bool] = False

    def names(self, labels: Sequence[str] | None) -> Sequence[str]:
        if labels and len(labels) != self.classes:
            raise OptionError(f"labels names {len(labels)} classes, but the model has {self.classes}")
        return labels or [str(index) for index in range(self.classes)]

    def align(self, copies: Sequence[Copy], readings: Sequence[Reading], originals: Tensor) -> Restored:
        """Each input's copy, as raw outputs in the frame of `originals`: `[inputs, classes, *space]`."""
        return restore_all(copies, [reading.raw for reading in readings])

    def probabilities(self, raw: Tensor) -> Tensor:
        """For a batch `[inputs, classes, *space]`."""
        # Near-certain views tie in float32, so the few numbers of a classifier get float64.
        precise = raw.dtype == torch.float64 or (raw.ndim == 2 and not raw.is_mps)
        numbers = raw.to(torch.float64 if precise else torch.float32)
        return self._squashed(numbers) if self.is_logits else numbers

    def _squashed(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def check(self, batches: Sequence[Tensor]) -> None:
        """Refuse what are no probabilities, with one wait for the device in all."""
        bounds = torch.stack([bound for batch in batches for bound in batch.aminmax()])
        low, high = map(float, bounds.cpu().aminmax())
        if not -torch.inf < low <= high < torch.inf:
            raise ModelError("the model returned NaN or infinity")
        if not self.is_values and (low < -_ROUNDING_SLACK or high > 1 + _ROUNDING_SLACK):
            raise ModelError(
                f"the model returned numbers from {low:.3g} to {high:.3g}, which are not probabilities; "
                'pass outputs="logits" or outputs="values"'
            )

    def raw_like(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        """Raw outputs, on the original's scale, whose probabilities are `mixed`."""
        if not self.is_logits:
            return mixed
        limits, original_raw = torch.finfo(mixed.dtype), original_raw.to(mixed.dtype)
        raw = mixed.clamp_min(limits.tiny).log_().add_(self._log_scale(mixed, original, original_raw))
        # Where the views changed nothing, the round trip must not add rounding error.
        unchanged = (mixed - original).abs_().sub_(original, alpha=4 * limits.eps) <= 0
        return torch.where(unchanged, original_raw, raw, out=raw)

    def _log_scale(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        """The original's `logsumexp`, without working out its exponentials again."""
        return original_raw.amax(0).sub_(original.amax(0).log_())

    def confidence(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return probabilities.amax(dim)

    def tilted(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        if not self.tilt:
            return probabilities
        return (probabilities.movedim(dim, -1) + probabilities.new_tensor(self.tilt)).movedim(-1, dim)

    def margin(self, probabilities: Tensor) -> Tensor:
        """How far the answer is from changing: 0 at a tie, 1 at certainty."""
        probabilities = self.tilted(probabilities)
        if probabilities.ndim <= 2:
            return torch.sub(*probabilities.topk(2, dim=0).values)
        if len(probabilities) == 2:
            return torch.sub(*probabilities).abs_()
        # topk across the channels of a map is some twenty times slower than this sweep.
        best, second = torch.maximum(*probabilities[:2]), torch.minimum(*probabilities[:2])
        for channel in probabilities[2:]:
            torch.minimum(best, second.clamp_min_(channel), out=second)
            best.clamp_min_(channel)
        return best.sub_(second)

    def leader(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        """The number of the class that names the answer. `dim` is kept, at length 1."""
        return self.tilted(probabilities, dim).max(dim, keepdim=True).indices

    def decisions(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        """True for each class that the probabilities claim, in the same shape."""
        claimed = torch.zeros_like(probabilities, dtype=torch.bool)
        return claimed.scatter_(dim, self.leader(probabilities, dim), True)

    def prediction(self, item: Any, reading: Reading, **fields: Any) -> Prediction:
        """What `explain` returns for an item, given its first pass and the fields of a Prediction."""
        if reading.raw.ndim > 1:
            raise ModelError("this model returns a map, not one score per class")
        return Prediction(**fields)

    def columns(self, prediction: Prediction) -> tuple[Any, Any]:
        """The `prediction` and `prediction_score` that `classify` writes."""
        return prediction.label, prediction.score


class IndependentLabels(Head):
    """Each class is its own yes or no, and an input is as doubtful as its most doubtful label."""

    is_exclusive = False

    def _squashed(self, logits: Tensor) -> Tensor:
        # `sigmoid` rounds by a number's place in its batch, which would part identical views.
        return logits.neg().exp_().add_(1).reciprocal_()

    def _log_scale(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        return (1 - mixed).clamp_min_(torch.finfo(mixed.dtype).eps / 2).log_().neg_()

    def confidence(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return (probabilities - 0.5).abs().amin(dim) + 0.5

    def margin(self, probabilities: Tensor) -> Tensor:
        return (2 * self.tilted(probabilities) - 1).abs().amin(0)

    def decisions(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return self.tilted(probabilities, dim) > 0.5

    def columns(self, prediction: Prediction) -> tuple[Any, Any]:
        scores = dict(zip(prediction.labels, prediction.probabilities.tolist(), strict=True))
        claimed = self.decisions(torch.from_numpy(prediction.probabilities)).tolist()
        return list(itertools.compress(prediction.labels, claimed)), scores


class PlainValues(Head):
    """Numbers with no confidence and no label. They stand where other heads have probabilities."""

    is_exclusive, is_values = False, True

    def columns(self, prediction: Prediction) -> tuple[Any, Any]:
        values = dict(zip(prediction.labels, prediction.probabilities.tolist(), strict=True))
        return prediction.score if len(values) == 1 else values, None


@functools.cache
def head_for(outputs: str, classes: int) -> Head:
    """The head for one of `OUTPUT_KINDS`. A lone class is a yes or no."""
    if outputs not in OUTPUT_KINDS:
        raise unknown("outputs", outputs, OUTPUT_KINDS)
    competing = Head if classes > 1 and not outputs.startswith("multilabel") else IndependentLabels
    return (PlainValues if outputs == "values" else competing)(classes, outputs in ("logits", "multilabel"))
