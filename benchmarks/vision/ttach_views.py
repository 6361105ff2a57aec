"""Our image views that ttach lacks, for its side of a comparison."""

import copy
from functools import cache

import torch
import ttach
from torch.nn import functional
from ttach.base import DualTransform


class Zoom(ttach.base.ImageOnlyTransform):
    """The zoom of `flip_zoom`."""

    def __init__(self, factors):
        super().__init__("factor", factors)

    def apply_aug_image(self, image, factor=1, **kwargs):
        size = image.shape[-2:]
        height, width = (round(side / factor) for side in size)
        top, left = (size[0] - height) // 2, (size[1] - width) // 2
        return functional.interpolate(
            image[..., top : top + height, left : left + width], size, mode="bilinear"
        )


class HorizontalShift(DualTransform):
    identity_param = 0

    def __init__(self, shifts: list[int]) -> None:
        super().__init__("shift", shifts)

    def apply_aug_image(self, image, shift=0, **_):
        return image.roll(shift, -1)

    def apply_deaug_mask(self, mask, shift=0, **_):
        return mask.roll(-shift, -1)


def channels_last(model):
    """A copy of the model in the faster memory layout, as a well-tuned ttach has it."""
    tuned = _copy_of(model)
    return lambda images: tuned(images.clone(memory_format=torch.channels_last))


@cache
def _copy_of(model):
    return copy.deepcopy(model).to(memory_format=torch.channels_last)
