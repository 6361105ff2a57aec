"""Finds the output to mix in whatever a model returns, and puts the mixed one back in its place."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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


def copied(returned: Any) -> Any:
    """What a model returned, with arrays of its own. An object that holds some is copied too."""

    def own(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.clone(memory_format=torch.contiguous_format)
        if isinstance(leaf, np.ndarray):
            return leaf.copy()
        fields = getattr(leaf, "__dict__", {})
        if arrays := {
            name: own(each) for name, each in fields.items() if isinstance(each, Tensor | np.ndarray)
        }:
            vars(leaf := copy.copy(leaf)).update(arrays)
        return leaf

    return own(returned) if isinstance(returned, Tensor) else pytree.tree_map(own, returned)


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


def repack(mixed: Tensor, plain_passes: Sequence[Packaging], given: Any, *, with_others: bool) -> Any:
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
            main
            if leaf is first.main
            else joined_rows(column)
            if _is_batched(leaf, len(first.main))
            else leaf
            for leaf, column in zip(leaves, columns, strict=True)
        ]
    if any(leaf is main for leaf in packed):
        return pytree.tree_unflatten(
            [_dressed(leaf, like, given) for leaf, like in zip(packed, leaves, strict=True)], structure
        )
    return _in_object(_dressed(main, first.main, given), plain_passes, given, with_others)


def _in_object(main: Any, plain_passes: Sequence[Packaging], given: Any, with_others: bool) -> Any:
    """For an object that torch cannot take apart, such as a dataclass: a copy, with its fields repacked."""
    first = plain_passes[0]
    if not any(each is first.main for each in getattr(first.returned, "__dict__", {}).values()):
        return main
    fields = [replace(each, returned=vars(each.returned)) for each in plain_passes]
    whole = copy.copy(first.returned)
    vars(whole).update(repack(torch.as_tensor(main), fields, given, with_others=with_others))
    return whole


def _dressed(output: Any, like: Any, given: Any) -> Any:
    """A subclass that passed through the model, such as MONAI's MetaTensor, gets the batch's own metadata."""
    if not isinstance(output, Tensor) or type(like) is Tensor:
        return output
    output = output.as_subclass(Tensor)
    if type(like) is type(given):
        output = output.as_subclass(type(given))
        vars(output).update(copy.deepcopy(vars(given)))
    return output


def _is_batched(leaf: Any, count: int) -> bool:
    return isinstance(leaf, Tensor | np.ndarray) and leaf.shape[:1] == (count,)


def joined_rows(parts: Sequence[Any]) -> Any:
    return torch.stack(list(parts)) if isinstance(parts[0], Tensor) else np.stack(parts)
