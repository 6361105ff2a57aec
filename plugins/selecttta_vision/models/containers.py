"""Finds the output to mix in whatever a model returns, and puts the mixed one back in its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from selecttta import ModelError

_USUAL_KEYS = ("logits", "out")


def main_output(returned: Any, key: str | int | None) -> Any:
    """The array that `key` names, or else the one that models usually mean."""
    found = returned
    if isinstance(returned, Mapping):
        if key is None:
            usual = (name for name in _USUAL_KEYS if name in returned)
            key = next(iter(returned)) if len(returned) == 1 else next(usual, None)
        if key not in returned:
            raise ModelError(f"the model returned the keys {list(returned)}; name one with output_key=")
        found = returned[key]
    elif isinstance(returned, tuple | list):
        if (key or 0) not in range(-len(returned), len(returned)):
            raise ModelError(f"the model returned {len(returned)} outputs, and output_key is {key!r}")
        found = returned[int(key or 0)]
    elif not isinstance(returned, Tensor | np.ndarray):
        found = getattr(returned, str(key or "logits"), returned)
    if not isinstance(found, Tensor | np.ndarray):
        raise ModelError(f"the model returned a {type(found).__name__}, where a tensor was expected")
    return found


@dataclass(frozen=True)
class Packaging:
    """What came with one image's output: a tuple, a dict, a Hugging Face output, or nothing."""

    returned: Any
    main: Any
    index: int
    """The image's place in the batch that `returned` is for."""

    def leaves(self) -> list[Any]:
        """Everything that was returned, cut to this image where it has a batch axis."""
        return [
            leaf[self.index] if _is_batched(leaf, len(self.main)) else leaf
            for leaf in pytree.tree_leaves(self.returned)
        ]


def repack(mixed: Tensor, plain_passes: Sequence[Packaging], *, with_others: bool) -> Any:
    """`mixed` in the model's own container. Other entries come from the plain passes, or are None."""
    first = plain_passes[0]
    main: Any = mixed.squeeze(1) if first.main.ndim < mixed.ndim else mixed
    if isinstance(first.main, np.ndarray):
        main = main.cpu().numpy()
    leaves, structure = pytree.tree_flatten(first.returned)
    if len(leaves) == 1 or not with_others:
        packed = [main if leaf is first.main else None for leaf in leaves]
    else:
        columns = zip(*(packaging.leaves() for packaging in plain_passes), strict=True)
        packed = [
            main if leaf is first.main else _stacked(column) if _is_batched(leaf, len(first.main)) else leaf
            for leaf, column in zip(leaves, columns, strict=True)
        ]
    # An object that torch cannot take apart is one opaque leaf, and cannot be rebuilt.
    return pytree.tree_unflatten(packed, structure) if any(leaf is main for leaf in packed) else main


def _is_batched(leaf: Any, count: int) -> bool:
    return isinstance(leaf, Tensor | np.ndarray) and leaf.shape[:1] == (count,)


def _stacked(parts: Sequence[Any]) -> Any:
    return torch.stack(list(parts)) if isinstance(parts[0], Tensor) else np.stack(parts)
