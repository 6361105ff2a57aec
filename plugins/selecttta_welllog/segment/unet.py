"""The U-Net."""

from itertools import pairwise
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

CLASSES = ("background", "solid", "dashed")
_WIDTHS = (16, 32, 48, 64)
_STRIDE = 2 ** len(_WIDTHS)


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """Maps ink [batch, 1, rows, columns], 0 for paper and 1 for black, to logits of the three classes.

    No layer works at full resolution, where a CPU would spend most of its time: the first one strides,
    and the last one predicts the four pixels under each of its own.
    """

    def __init__(self) -> None:
        super().__init__()
        first = _WIDTHS[0]
        self.down = nn.ModuleList([nn.Sequential(_layer(1, first, 6, 2), _layer(first, first))])
        self.down.extend(
            nn.Sequential(_layer(narrow, wide, 4, 2), _layer(wide, wide))
            for narrow, wide in pairwise(_WIDTHS)
        )
        self.middle = _layer(_WIDTHS[-1], _WIDTHS[-1])
        rising = list(pairwise(reversed(_WIDTHS)))
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1, bias=False) for wide, narrow in rising)
        self.up = nn.ModuleList(
            nn.Sequential(*(_layer(narrow, narrow) for _ in range(1 if narrow == first else 2)))
            for _, narrow in rising
        )
        self.head = nn.Conv2d(first, 4 * len(CLASSES), 3, padding=1)
        with torch.no_grad():
            # Starting from "nearly all background" spares the first few hundred steps.
            self.head.get_parameter("bias")[:4] += 4

    def for_inference(self) -> Self:
        """Fold each batch norm into its convolution, in place. The model can no longer be trained."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, nn.Sequential) and isinstance(layer[-1], nn.ReLU):
                layer[0], layer[1] = (
                    fuse_conv_bn_eval(cast(nn.Conv2d, layer[0]), cast(nn.BatchNorm2d, layer[1])),
                    nn.Identity(),
                )
        return self.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def forward(self, ink: Tensor) -> Tensor:
        height, width = ink.shape[-2:]
        features = functional.pad(ink, (0, -width % _STRIDE, 0, -height % _STRIDE))
        skips = []
        for stage in self.down:
            features = stage(features).contiguous(memory_format=torch.channels_last)
            skips.append(features)
        features = skips.pop() + self.middle(features)
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            features = stage(skips.pop() + functional.interpolate(narrow(features), scale_factor=2))
        return functional.pixel_shuffle(self.head(features).contiguous(), 2)[..., :height, :width]
