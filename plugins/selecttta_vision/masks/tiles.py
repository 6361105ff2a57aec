"""Cuts an image into overlapping tiles, and blends their outputs back together.

From its edge inward a tile has a halo, which is only context, then a strip in which it fades into
its neighbour, then a core that is all its own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import OptionError
from selecttta.tensors import sent

_LARGEST_STRIDE = 32


class Span(NamedTuple):
    """A tile along one axis, in the image's pixels."""

    read: slice
    kept: slice
    weights: NDArray[np.float64] | None
    """Over `kept`. At each pixel the spans' weights add up to 1. None for an axis that is not cut."""

    @property
    def inner(self) -> slice:
        """`kept`, in the tile's own pixels."""
        return slice(self.kept.start - self.read.start, self.kept.stop - self.read.start)


class Tile(NamedTuple):
    """A part of an image. Its pixels are cut out only when its turn comes."""

    image: Any
    layout: Sequence[Sequence[Span]]
    """The spans of all the image's tiles along each axis."""
    spans: tuple[Span, ...]
    shared: dict[Any, Any]
    """For what is found out once about the image, and holds for all its tiles."""

    @property
    def box(self) -> tuple[slice, ...]:
        return tuple(span.read for span in self.spans)

    @property
    def kept(self) -> tuple[slice, ...]:
        """What is used of it, in its own pixels."""
        return tuple(span.inner for span in self.spans)


@dataclass(frozen=True)
class Tiling:
    """One number for every axis, or one for each of the last axes. A side of None is not cut."""

    tile: int | Sequence[int | None] | None = None
    halo: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        for name, least in (("tile", 1), ("halo", 0)):
            given = getattr(self, name)
            sides = _per_axis(given, 3)
            whole = (
                side is None or (type(side) is not bool and isinstance(side, Integral)) for side in sides
            )
            if len(sides) > 3 or not all(whole) or any(side is not None and side < least for side in sides):
                raise OptionError(f"{name} is a whole number from {least} up, or one per axis, not {given!r}")
        if self.tile is None and self.halo is not None:
            raise OptionError("halo has no meaning without tile")
        for tile, halo in zip(_per_axis(self.tile, 3), _per_axis(self.halo, 3), strict=True):
            if tile is not None and halo is not None and 2 * halo >= tile:
                raise OptionError(f"a halo of {halo} on both sides leaves nothing of a tile of {tile}")

    def shortfall(self, size: Sequence[int]) -> list[int]:
        """How many pixels each side lacks of a whole tile."""
        return [
            max((tile or 0) - side, 0)
            for side, tile in zip(size, _per_axis(self.tile, len(size)), strict=True)
        ]

    def cut(self, size: Sequence[int]) -> list[list[Span]]:
        """The spans along each axis. The tiles are their product."""
        tiles, halos = _per_axis(self.tile, len(size)), _per_axis(self.halo, len(size))
        if max(len(tiles), len(halos)) > len(size):
            raise OptionError(f"tile and halo name three axes, and this image is {len(size)}-D")
        return [_spans(*axis) for axis in zip(size, tiles, halos, strict=True)]


def blend(spans: Sequence[Sequence[Span]], outputs: Iterator[Tensor]) -> Iterator[tuple[slice, Tensor]]:
    """Take each tile's `[classes, *space]` in turn, and yield each band of rows once it is complete."""
    rows, *others = spans
    if all(len(axis) == 1 for axis in spans):
        yield rows[0].kept, next(outputs)
        return
    carried: Tensor | None = None
    known: dict[object, Tensor] = {}
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        band = None
        for rest in itertools.product(*others):
            tile, output = (row, *rest), next(outputs)
            # Most tiles fade alike.
            if (
                fades := tuple(None if span.weights is None else span.weights.tobytes() for span in tile)
            ) not in known:
                known[fades] = _weights(tile, output)
            part, weights = output[:, *(span.inner for span in tile)], known[fades]
            if band is None:
                size = [len(part), part.shape[1], *(axis[-1].kept.stop for axis in others)]
                band = part.new_zeros(size, dtype=weights.dtype)
                if carried is not None:
                    band[:, : carried.shape[1]] = carried
            band[:, :, *(span.kept for span in rest)].addcmul_(part, weights)
        assert band is not None
        stop = row.kept.stop if following is None else following.kept.start
        done = stop - row.kept.start
        carried = band[:, done:].clone()
        yield slice(row.kept.start, stop), band[:, :done]


def _weights(tile: Sequence[Span], output: Tensor) -> Tensor:
    """For the tile's output without its halo."""
    weights = output.new_ones((), dtype=torch.promote_types(output.dtype, torch.float32))
    for span in tile:
        weights = weights[..., None]
        if span.weights is not None:
            weights = weights * sent(torch.from_numpy(span.weights).to(weights.dtype), weights.device)
    return weights


def _spans(length: int, tile: int | None, halo: int | None) -> list[Span]:
    if tile is None or length <= tile:
        return [Span(slice(0, length), slice(0, length), None)]
    if halo is None:
        halo = max(3 * tile // 32, min(tile // 4, 16))
    room = max(1, tile - 2 * halo - max(tile // 16, 1))
    # A strided model gives the same answer only where tiles start on multiples of its stride.
    unit = min(_LARGEST_STRIDE, 2 ** int(math.log2(max(1, min(tile // 8, room)))))
    step = room // unit * unit
    fade = tile - 2 * halo - step
    spans, total = [], np.zeros(length)
    for start in [*range(0, length - tile, step), length - tile]:
        read = slice(start, start + tile)
        first, last = start == 0, read.stop == length
        kept = slice(0 if first else start + halo, length if last else read.stop - halo)
        inward = np.arange(1, kept.stop - kept.start + 1) / (fade + 1)
        weights = np.minimum(1 if first else inward, 1 if last else inward[::-1]).clip(max=1)
        total[kept] += weights
        spans.append((read, kept, weights))
    return [Span(read, kept, weights / total[kept]) for read, kept, weights in spans]


def _per_axis(given: Any, axes: int) -> list[Any]:
    return [*[None] * (axes - len(given)), *given] if isinstance(given, list | tuple) else [given] * axes
