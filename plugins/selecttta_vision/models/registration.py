"""Brings a model's outputs into the frame and the class order of the original image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from selecttta import Copy, FunctionView, ModelError, OptionError, Repair, View, ViewError, WayBack
from selecttta_vision.views import Invertible

Pairs = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Mirrored(WayBack):
    """The way back from a mirror image, after which left and right classes change places."""

    way_back: WayBack
    pairs: Pairs

    def restore_batch(
        self, outputs: Sequence[Tensor], originals: Sequence[Any]
    ) -> tuple[Tensor, Tensor | None]:
        restored, seen = self.way_back.restore_batch(outputs, originals)
        return restored[:, mirrored_order(self.pairs, restored.shape[1], "class")], seen


def mirrored_order(pairs: Pairs, count: int, noun: str) -> list[int]:
    """The numbers of a model's classes or points, with each pair exchanged."""
    order = list(range(count))
    for left, right in pairs:
        if max(left, right) >= count:
            raise OptionError(f"mirror_pairs names {noun} {max(left, right)}; the model has {count}")
        order[left], order[right] = right, left
    return order


def checked_copy(copy: Copy, image: Tensor) -> Tensor:
    """The copy's pixels, if a model that takes `image` can take them."""
    made = copy.item
    if not isinstance(made, Tensor) or made.ndim != image.ndim or made.shape[0] != image.shape[0]:
        found = f"shape {tuple(made.shape)}" if isinstance(made, Tensor) else type(made).__name__
        raise ViewError(
            f"the view {copy.name} must return a [channels, *space] tensor like its input "
            f"{tuple(image.shape)}, not {found}"
        )
    return made


def checked_view(candidate: Any, *, dense: bool) -> View | Repair:
    """An entry of `views=` as a view. For a mask it must have an inverse."""
    if isinstance(candidate, Repair):
        return candidate
    if isinstance(candidate, tuple) and len(candidate) == 2 and all(map(callable, candidate)):
        return Invertible(*candidate)
    if isinstance(candidate, type) or not (isinstance(candidate, View) or callable(candidate)):
        raise ViewError(f"{candidate!r} is not a view; give a name, a view such as Flip(), or a function")
    view = candidate if isinstance(candidate, View) else FunctionView(candidate)
    if dense and type(view).restore is View.restore and type(view).copies is View.copies:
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
