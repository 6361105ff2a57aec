"""Pixels that do not fit a Pillow image: more than 8 bits, or bands that are not colours."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from selecttta import InputError

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # as Pillow's
_SAMPLE_PIXELS = 2**16
_FEW_LEVELS = 17  # what is left of 12 bits that are taken for 16


@dataclass(frozen=True)
class Raster:
    values: NDArray[Any]
    """`[rows, columns, bands]`, as the file holds them."""
    black: float
    white: float
    """Both come from the file's type and header, never from its pixels."""
    is_colour: bool = False
    """Whether the first three bands are red, green and blue."""
    has_alpha: bool = False
    """Whether the last band is opacity."""
    no_data: float = math.nan

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """From Pillow's modes I, I;16 and F."""
        return cls(np.asarray(image)[..., None], 0, 1 if image.mode == "F" else 65535)

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def check_channels(self, channels: int) -> None:
        bands = self.values.shape[2]
        is_picture = self.is_colour or bands - self.has_alpha == 1
        if channels != bands and not (is_picture and channels in (1, 3)):
            raise InputError(f"the image has {bands} bands, and the model seems to take {channels} channels")

    def levels(self, channels: int, *box: slice) -> NDArray[np.float32]:
        """A part as `[rows, columns, channels]`, with black at 0 and white at 1. No data reads as black."""
        self.check_channels(channels)
        values = self.values[box]
        levels = (values.astype(np.float32) - np.float32(self.black)) / np.float32(self.white - self.black)
        levels[~np.isfinite(levels) | (values == self.no_data)] = 0
        if channels == levels.shape[2]:
            return levels
        picture, opacity = levels[..., : 3 if self.is_colour else 1], levels[..., -1:]
        if self.has_alpha:
            picture = picture * opacity + 1 - opacity
        if self.is_colour and channels == 1:
            picture = (picture @ _LUMA)[..., None]
        return np.repeat(picture, channels // picture.shape[2], axis=2)

    def picture(self, *box: slice) -> Image.Image:
        """A part in 8 bits."""
        levels = self.levels(3 if self.values.shape[2] - self.has_alpha > 1 else 1, *box)
        pixels = (levels.clip(0, 1) * 255).round().astype(np.uint8)
        return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])

    def viewed(self) -> Image.Image:
        """All of it in 8 bits, for a model that takes no more. Refused where that would wipe it out."""
        sample = self._sample()
        levels, kept = sample.levels(sample.values.shape[2]), len(np.unique(np.asarray(sample.picture())))
        is_clipped = 2 * np.count_nonzero((levels < 0) | (levels > 1)) > np.count_nonzero(levels)
        if is_clipped or (kept <= _FEW_LEVELS and len(np.unique(levels)) > 8 * kept):
            low, high = np.nanpercentile(sample.values.astype(float), (1, 99))
            raise InputError(
                f"the image's values run from about {low:g} to {high:g}, where its type has black at "
                f"{self.black:g} and white at {self.white:g}; scale it to that range or save it in 8 bits"
            )
        return self.picture()

    def stretched(self) -> Self:
        """For people to look at, never for a model: its colours or first band, in full contrast."""
        shown = replace(self, values=self.values[..., : 3 if self.is_colour else 1], has_alpha=False)
        low, high = np.percentile(shown._sample().levels(shown.values.shape[2]), (1, 99))
        black, white = (self.black + end * (self.white - self.black) for end in (low, high))
        return replace(shown, black=black, white=white) if low < high else shown

    def _sample(self) -> Self:
        step = math.ceil(math.sqrt(math.prod(self.size) / _SAMPLE_PIXELS))
        return replace(self, values=self.values[::step, ::step])
