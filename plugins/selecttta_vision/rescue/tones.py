"""Measures and mends exposure, contrast and colour."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from selecttta_vision.rescue.planes import Pixels, resized, smoothed

_MOST_GAIN = 24
_SAMPLE = 2**14
MIDDLE_GREY = 0.45


class Levels(NamedTuple):
    """Each channel's darkest, mean and brightest value, less a few outliers."""

    low: Pixels
    mean: Pixels
    high: Pixels

    @classmethod
    def of(cls, pixels: Pixels) -> "Levels":
        values = sampled(pixels)
        low, high = np.quantile(values, [0.004, 0.996], axis=1).astype(np.float32)
        return cls(low, values.mean(1), high)

    def joined(self) -> "Levels":
        """The same for every channel, so that a stretch keeps the colours."""
        return Levels(
            *(np.full_like(self.low, x) for x in (self.low.min(), self.mean.mean(), self.high.max()))
        )


@dataclass(frozen=True)
class Curve:
    """Per channel: `(gain * value + offset) ** power`."""

    gain: Pixels
    offset: Pixels
    power: float = 1.0

    def __call__(self, pixels: Pixels) -> Pixels:
        shape = (-1, *[1] * (pixels.ndim - 1))
        result: Pixels = pixels * self.gain.reshape(shape) + self.offset.reshape(shape)
        return result if self.power == 1 else np.maximum(result, 0) ** np.float32(self.power)


def sampled(pixels: Pixels) -> Pixels:
    """`[channels, values]`, evenly spread."""
    values = pixels.reshape(len(pixels), -1)
    return values[:, :: values.shape[1] // _SAMPLE | 1]


def stretch(levels: Levels) -> Curve:
    """From the darkest and brightest values to black and white."""
    gain = 1 / np.maximum(levels.high - levels.low, 1 / _MOST_GAIN)
    return Curve(gain, -levels.low * gain)


def bent(curve: Curve, pixels: Pixels, mean: float = MIDDLE_GREY) -> Curve:
    """The curve with the power that brings the picture's mean to `mean`."""
    values = curve(sampled(pixels)[:, ::8]).clip(1e-4, 1).ravel()
    powers = np.geomspace(0.25, 4, 49, dtype=np.float32)
    misses = np.abs((values ** powers[:, None]).mean(1) - mean)
    return replace(curve, power=float(powers[misses.argmin()]))


def light_on(pixels: Pixels, reach: float) -> Pixels:
    """The brightness over a wide area, whose radius is about `reach` of the image's side."""
    light = smoothed(resized(pixels.mean(0, keepdims=True), (32, 32)), 32 * reach)
    return resized(light, pixels.shape[-2:]).clip(0)


def evened(pixels: Pixels) -> Pixels:
    """Most of the way to even light."""
    evener = np.asarray(pixels / (light_on(pixels, 0.08) + 0.02) ** 0.8, np.float32)
    return stretch(Levels.of(evener).joined())(evener)
