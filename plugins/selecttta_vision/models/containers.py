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
    named: Sequence[Any]
    """The arrays in it that are mixed."""
    index: int
    """The image's place in the batch that `returned` is for."""

    def leaves(self) -> list[Any]:
        """Everything that was returned, cut to this image where it has a batch axis."""
        return [
            leaf[self.index] if _is_batched(leaf, len(self.named[0])) else leaf
            for leaf in pytree.tree_leaves(self.returned)
        ]


def repack(
    mixed: Sequence[Tensor], plain_passes: Sequence[Packaging], given: Any, *, with_others: bool
) -> Any:
    """The mixed outputs in the model's own container. Other entries are the plain passes', or None."""
    first = plain_passes[0]
    answers = {id(like): _shaped(output, like) for output, like in zip(mixed, first.named, strict=True)}
    leaves, structure = pytree.tree_flatten(first.returned)
    if any(id(leaf) in answers for leaf in leaves):
        columns = zip(*(packaging.leaves() for packaging in plain_passes), strict=True)

        def entry(leaf: Any, column: Sequence[Any]) -> Any:
            if id(leaf) in answers or not with_others:
                return _dressed(answers.get(id(leaf)), leaf, given)
            return (
                _dressed(joined_rows(column), leaf, given) if _is_batched(leaf, len(first.named[0])) else leaf
            )

        return pytree.tree_unflatten(map(entry, leaves, columns if len(leaves) > 1 else [()]), structure)
    # An object that torch cannot take apart, such as a dataclass, is copied with its fields repacked.
    if not any(id(each) in answers for each in getattr(first.returned, "__dict__", {}).values()):
        return answers[id(first.named[0])]
    whole, fields = (
        copy.copy(first.returned),
        [replace(each, returned=vars(each.returned)) for each in plain_passes],
    )
    vars(whole).update(repack(mixed, fields, given, with_others=with_others))
    return whole


def _shaped(mixed: Tensor, like: Any) -> Any:
    """With the axes, precision and kind of array of the model's own output."""
    if like.ndim <= 2 < mixed.ndim:  # An answer about the whole image, which stood at each pixel.
        mixed = mixed.flatten(2).mean(2, dtype=None if mixed.is_mps else torch.float64)
    dtype = torch.as_tensor(like).dtype
    mixed = (mixed.squeeze(1) if like.ndim < mixed.ndim else mixed).to(
        dtype if dtype.is_floating_point else torch.float32
    )
    return mixed.cpu().numpy() if isinstance(like, np.ndarray) else mixed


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
