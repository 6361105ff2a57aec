"""The adapter for a model that gives each pixel its classes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from selecttta import Reading
from selecttta_vision.masks.gate import Doubt, TileGate
from selecttta_vision.masks.tiles import Tile, Tiling, blend
from selecttta_vision.models.adapter import Accompanied, Frame, ImageAdapter, check_pass_size
from selecttta_vision.models.registration import check_covers
from selecttta_vision.views import resample


class SegmenterAdapter(ImageAdapter):
    """An image's parts are its tiles. Without `tile`, the whole image is the only one."""

    task = "segmentation"
    dense = True
    window = 16

    def __init__(
        self,
        model: Any,
        *,
        tile: int | Sequence[int | None] | None = None,
        halo: int | Sequence[int] | None = None,
        doubt: Doubt = 0.01,
        register: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        self.tiling, self.gate, self.register = Tiling(tile, halo), TileGate(doubt), register

    def split(self, given: Any) -> list[Accompanied]:
        given, beside = Accompanied.of(given)
        image = self.open(given)
        layout = self.tiling.cut(image.shape[1:])
        check_pass_size([axis[0].read.stop for axis in layout])
        shared: dict[Any, Any] = {}
        return [
            Accompanied(Tile(image, layout, spans, shared), beside) for spans in itertools.product(*layout)
        ]

    def read(self, given: Any) -> Frame:
        tile, beside = Accompanied.of(given)
        if isinstance(tile, Tile):
            return Frame(self.place(tile.image[:, *tile.box]), tile, beside=beside)
        return super().read(given)

    def join(self, items: Sequence[Any], outputs: Iterator[Tensor]) -> Tensor:
        return torch.cat([band for _, band in blend(items[0].tile.layout, outputs)], dim=1)

    def _forward(self, batch: Tensor, frames: Sequence[Frame], is_first: bool) -> list[Reading]:
        """An image thinner than its tile is padded with zeros, as MONAI pads it, if the model needs that."""
        size = batch.shape[2:]
        lacking = self.tiling.shortfall(size)
        try:
            return super()._forward(batch, frames, is_first)
        except Exception as error:  # Each model refuses a size in its own way.
            if isinstance(error, torch.OutOfMemoryError) or not any(lacking):
                raise
        padded = functional.pad(batch, [side for gap in lacking[::-1] for side in (gap // 2, gap - gap // 2)])
        box = [slice(gap // 2, gap // 2 + side) for gap, side in zip(lacking, size, strict=True)]
        return [each._replace(raw=each.raw[:, *box]) for each in super()._forward(padded, frames, is_first)]

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        if output.shape[1:] == batch.shape[2:]:
            output = output[:, None]
        if output.shape[2:] != batch.shape[2:]:
            check_covers(output.shape, batch.shape)
        return at_size_of(batch, output)


def at_size_of(batch: Tensor, output: Tensor) -> Sequence[Tensor]:
    """Each image's output, resampled to the image's size."""
    planes = resample(output.contiguous().flatten(0, 1), batch.shape[2:])
    return torch.unflatten(planes, 0, output.shape[:2]).unbind()
