"""Small tools for working on many inputs' tensors at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Member = TypeVar("Member")


def grouped(members: Iterable[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    """The members with equal keys, each group in order."""
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """As `torch.stack`, but a lone tensor is not copied. Do not write into the result."""
    return tensors[0][None] if len(tensors) == 1 else torch.stack(tuple(tensors))


def unexpanded(tensor: Tensor) -> Tensor:
    """The tensor with each axis that `expand` stretched back at length 1, so that work on it is cheap."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def sent(tensor: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """The tensor on `device`. A copy to a GPU does not wait for the work that is queued there."""
    return tensor.to(device, dtype, non_blocking=device.type == "cuda")


def equal(one: Any, other: Any) -> bool:
    """`==`, for values that may hold tensors and arrays. NaN equals NaN."""
    if isinstance(one, Tensor):
        return one.shape == other.shape and bool(torch.isclose(one, other, 0, 0, equal_nan=True).all())
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    if isinstance(one, Mapping):
        return equal(list(one.items()), list(other.items()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(equal, one, other))
    return bool(one == other)


def two_sided(probabilities: Tensor) -> Tensor:
    """`[rows, classes, ...]`, with a lone sigmoid output as two classes."""
    return torch.cat([1 - probabilities, probabilities], 1) if probabilities.shape[1] == 1 else probabilities
