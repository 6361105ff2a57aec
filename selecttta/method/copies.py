"""The two values that pass through a model: a copy goes in, and a reading comes out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from selecttta.errors import ModelError
from selecttta.tensors import stacked

Restored = tuple[Tensor, Tensor | None]
"""An output in the original's frame, and a boolean mask of what the copy saw, or None for everything."""


class WayBack:
    """Brings a copy's output into the frame of its original. This one leaves it as it is."""

    def restore(self, output: Tensor, original: Any) -> Restored:
        """Move the raw output `[classes, *space]` back. The mask is `[*space]`.

        The output must be a valid one outside the mask too; it gets no vote there.
        """
        return output, None

    def restore_batch(self, outputs: Sequence[Tensor], originals: Sequence[Any]) -> Restored:
        """`restore` for inputs whose own outputs have one shape, stacked. Override it to save time."""
        return _stack(list(map(self.restore, outputs, originals)))


UNMOVED = WayBack()


class Reading(NamedTuple):
    """What one forward pass says about one item."""

    raw: Tensor
    """`[classes, *space]`, as the model gave it."""
    features: Tensor | None = None
    """`[d]`. Without features, similarity is measured on the outputs."""
    notes: Mapping[str, Any] = {}
    """Whatever else the adapter's own head, judge or wrapper needs. A cache keeps the tensors."""


class Copy(NamedTuple):
    """An altered input. Its way back knows the draw, the offsets or the box that made it."""

    name: str
    item: Any
    way_back: WayBack = UNMOVED
    original: Any = None
    """What it was made from, which the way back gets."""
    reading: Reading | None = None
    """If a repair has run the item already, so that the engine need not."""


def restore_all(copies: Sequence[Copy], outputs: Sequence[Tensor]) -> Restored:
    """The outputs, brought back and stacked. Copies that share a way back take it together."""
    ways = [copy.way_back for copy in copies]
    if ways.count(ways[0]) == len(ways):
        return ways[0].restore_batch(outputs, [copy.original for copy in copies])
    alone = (restore_all([copy], [output]) for copy, output in zip(copies, outputs, strict=True))
    return _stack([(output[0], None if seen is None else seen[0]) for output, seen in alone])


def _stack(restored: Sequence[Restored]) -> Restored:
    outputs, masks = zip(*restored, strict=True)
    if len({output.shape for output in outputs}) > 1:
        raise ModelError("the outputs for a view cannot be registered: their shapes vary")
    if all(mask is None for mask in masks):
        return stacked(outputs), None
    everything = torch.ones_like(outputs[0][0], dtype=torch.bool)
    return stacked(outputs), stacked([everything if mask is None else mask for mask in masks])
