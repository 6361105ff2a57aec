"""Notices a model that ends in a softmax or a sigmoid, so that it does not get a second one."""

from collections.abc import Callable

import torch
from torch import Tensor

_LOUDNESS = 30
_SLACK = 1e-2


def outputs_of(output: Tensor, batch: Tensor, run: Callable[[Tensor], Tensor]) -> str:
    """The kind of a batch's outputs. Logits may lie from 0 to 1 by chance, but not for loud noise too."""
    if not _is_bounded(output) or torch.equal(output, batch.to(output)):
        return "logits"
    first = batch[:1].as_subclass(Tensor)
    noise = torch.randn(first.shape, generator=torch.Generator().manual_seed(0)).to(first.device)
    output = output[:1].clone()
    try:
        loud = run((_LOUDNESS * (1 + first.abs().max()) * noise).to(first.dtype)).as_subclass(Tensor)
    except Exception:  # A model that checks the range of its input can raise anything.
        loud = run(first.max() * (noise > 0)).as_subclass(Tensor)
    if not _is_bounded(loud):
        return "logits"
    has_classes = output.ndim in (2, batch.ndim) and output.shape[1] > 1
    if has_classes and all((each.sum(1) - 1).abs().max() < _SLACK for each in (output, loud)):
        return "probabilities"
    # A model that ignores its input shows nothing.
    return "logits" if torch.equal(output, loud) else "multilabel-probabilities"


def _is_bounded(output: Tensor) -> bool:
    low, high = output.aminmax()
    return bool(low >= 0) and bool(high <= 1 + _SLACK)
