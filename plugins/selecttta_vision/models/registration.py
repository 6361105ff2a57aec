"""Brings a model's outputs into the frame and the class order of the original image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from selecttta.errors import ModelError, OptionError, ViewError
from selecttta.method.views import FunctionView, View
from selecttta_vision.views import ImageView, Invertible

Pairs = Sequence[tuple[int, int]]


class Registered(View):
    """A view as one model uses it: its copies are checked, and its mirrored classes swapped back."""

    def __init__(self, view: View, mirror_pairs: Pairs, *, register: bool = True) -> None:
        self.view, self.register = view, register
        self.name, self.random = view.name, view.random
        self.swaps = mirror_pairs if isinstance(view, ImageView) and view.mirrors else ()

    @property
    def repeats(self) -> bool:
        return self.view.repeats

    def apply(self, item: Any, rng: np.random.Generator) -> Any:
        return self.apply_batch([item], [rng])[0]

    def apply_batch(self, items: Sequence[Any], rngs: Sequence[np.random.Generator]) -> Sequence[Any]:
        if isinstance(self.view, ImageView) and self.view.moves_planes_alike:
            return self.view.apply_batch(items, rngs)
        # Foreign code may write into what it is given, which is the caller's own image.
        given = items if isinstance(self.view, ImageView) else [item.clone() for item in items]
        copies = self.view.apply_batch(given, rngs)
        for item, copy in zip(items, copies, strict=False):
            if not isinstance(copy, Tensor) or copy.ndim != item.ndim or len(copy) != len(item):
                made = f"shape {tuple(copy.shape)}" if isinstance(copy, Tensor) else type(copy).__name__
                raise ViewError(
                    f"the view {self.name} must return a [channels, *space] tensor like its input "
                    f"{tuple(item.shape)}, not {made}"
                )
        return copies

    def restore(self, output: Tensor, original: Any) -> tuple[Tensor, Tensor | None]:
        restored, seen = self.restore_batch([output], [original])
        return restored[0], None if seen is None else seen[0]

    def restore_batch(
        self, outputs: Sequence[Tensor], originals: Sequence[Any]
    ) -> tuple[Tensor, Tensor | None]:
        if not self.register:
            return View().restore_batch(outputs, originals)
        restored, seen = self.view.restore_batch(outputs, originals)
        if not self.swaps:
            return restored, seen
        order = list(range(restored.shape[1]))
        for left, right in self.swaps:
            if max(left, right) >= len(order):
                raise OptionError(f"mirror_pairs names class {max(left, right)}; the model has {len(order)}")
            order[left], order[right] = right, left
        return restored[:, order], seen


def checked_view(candidate: Any, *, dense: bool) -> View:
    """An entry of `views=` as a view. For a mask it must have an inverse."""
    if isinstance(candidate, tuple) and len(candidate) == 2 and all(map(callable, candidate)):
        return Invertible(*candidate)
    if isinstance(candidate, type) or not (isinstance(candidate, View) or callable(candidate)):
        raise ViewError(f"{candidate!r} is not a view; give a name, a view such as Flip(), or a function")
    view = candidate if isinstance(candidate, View) else FunctionView(candidate)
    if dense and type(view).restore is View.restore:
        raise ViewError(
            f"the view {view.name} has no inverse, so its mask cannot be moved back; "
            "give it as a pair: views=[(function, inverse)]"
        )
    return view


def checked_pairs(pairs: Sequence[Sequence[int | str]], labels: Sequence[str] | None) -> Pairs:
    """Pairs of class names or numbers, as numbers."""

    def number(entry: int | str) -> int:
        if labels is not None and entry in labels:
            return labels.index(entry)
        if isinstance(entry, int) and entry >= 0:
            return entry
        raise OptionError(f"mirror_pairs names {entry!r}, which is neither a label nor a class number")

    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise OptionError(f"mirror_pairs is a list of pairs, such as [(1, 2)], not {pairs!r}")
    numbers = [(number(left), number(right)) for left, right in pairs]
    if len({entry for pair in numbers for entry in pair}) < 2 * len(numbers):
        raise OptionError(f"mirror_pairs names a class twice: {pairs!r}")
    return numbers


def check_covers(output: Sequence[int], image: Sequence[int]) -> None:
    """Refuse an output `[batch, classes, *space]` unless it is the image at some whole stride."""
    if len(output) == len(image):
        strides = [_strides(*sides) for sides in zip(image[2:], output[2:], strict=True)]
        if all(strides) and strides[-1] & strides[-2]:
            return
    raise ModelError(
        f"an output of shape {tuple(output)} cannot be registered to an input of shape {tuple(image)}: "
        "a mask is [batch, classes, *space], at the input's size or a whole fraction of it"
    )


def _strides(side: int, reduced: int) -> set[int]:
    strides = (*range(1, 33), 64)
    return {stride for stride in strides if reduced and reduced in (side // stride, -(-side // stride))}
