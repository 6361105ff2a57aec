"""The head of a model with several outputs, which lie one after another along the axis of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from selecttta import Head, Prediction, Reading


@dataclass(frozen=True)
class Several(Head):
    """Each output keeps its own meaning. An input is as doubtful as its most doubtful one."""

    parts: tuple[Head, ...] = ()
    is_exclusive = False

    @property
    def is_values(self) -> bool:  # type: ignore[override]
        return any(part.is_values for part in self.parts)

    def split(self, tensor: Tensor, dim: int = 0) -> Sequence[Tensor]:
        return tensor.split([part.classes for part in self.parts], dim)  # type: ignore[no-any-return]

    def _each(self, method: Callable[..., Tensor], dim: int, *tensors: Tensor) -> list[Tensor]:
        return list(map(method, self.parts, *(self.split(tensor, dim) for tensor in tensors)))

    def names(self, labels: Sequence[str] | None) -> Sequence[str]:
        return self.parts[0].names(labels)

    def probabilities(self, raw: Tensor) -> Tensor:
        return torch.cat(self._each(lambda part, piece: part.probabilities(piece), 1, raw), 1)

    def check(self, batches: Sequence[Tensor]) -> None:
        for part, *pieces in zip(self.parts, *(self.split(batch, 1) for batch in batches), strict=True):
            part.check(pieces)

    def raw_like(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        return torch.cat(
            self._each(lambda part, *pieces: part.raw_like(*pieces), 0, mixed, original, original_raw)
        )

    def confidence(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return torch.stack(
            self._each(lambda part, piece: part.confidence(piece, dim), dim, probabilities)
        ).amin(0)

    def margin(self, probabilities: Tensor) -> Tensor:
        return torch.stack(self._each(lambda part, piece: part.margin(piece), 0, probabilities)).amin(0)

    def leader(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return self.parts[0].leader(self.split(probabilities, dim)[0], dim)

    def decisions(self, probabilities: Tensor, dim: int = 0) -> Tensor:
        return torch.cat(self._each(lambda part, piece: part.decisions(piece, dim), dim, probabilities), dim)

    def prediction(self, item: Any, reading: Reading, **fields: Any) -> Prediction:
        """Of the first output."""
        cut = {
            name: fields[name][: self.parts[0].classes]
            for name in ("probabilities", "original_probabilities")
        }
        return self.parts[0].prediction(item, reading, **fields | cut)

    def columns(self, prediction: Prediction) -> tuple[Any, Any]:
        return self.parts[0].columns(prediction)


def parts_of(head: Head) -> Sequence[Head]:
    return head.parts if isinstance(head, Several) else (head,)


def pieces_of(head: Head, tensor: Tensor, dim: int = 0) -> Sequence[Tensor]:
    """The tensor of each output."""
    return head.split(tensor, dim) if isinstance(head, Several) else (tensor,)
