"""Which values of a tensor mean black and white, and so how to mend it or show it as a picture."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from selecttta_vision.rescue.planes import Pixels, grey
from selecttta_vision.rescue.tones import sampled

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CLIP = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_NORMALISATIONS: Sequence[tuple[Any, Any]] = ((0, 1), (0.5, 0.5), _IMAGENET, _CLIP, (0, 1 / 255))
"""The usual means and deviations of pixels from 0 to 1, narrowest range first."""
_OVERSHOOT = 0.02
_TELLING_VALUES = 512
_THUMBNAIL_SIDE = 128


class Span(NamedTuple):
    """Per channel."""

    black: Pixels
    white: Pixels

    @classmethod
    def under(cls, mean: object, deviation: object, channels: int) -> "Span":
        """Of pixels from 0 to 1, once they are normalised."""
        ends = ((end - np.asarray(mean, np.float32)) / np.asarray(deviation, np.float32) for end in (0, 1))
        return cls(*(np.full(channels, end, np.float32) for end in ends))

    @classmethod
    def guess(cls, values: Pixels, usual_mean: Pixels | None = None) -> "Span":
        """From `[channels, values]`: a usual normalisation that fits, or else the values' own range."""
        channels = len(values)
        spans = [
            cls.under(mean, spread, channels)
            for mean, spread in _NORMALISATIONS
            if np.size(mean) in (1, channels)
        ]
        # The ends of each channel decide whether all values fit, and a few values show the steps.
        sample = np.ascontiguousarray(sampled(values))
        telling = np.c_[sample.min(1), sample.max(1), sample[:, :: sample.shape[1] // _TELLING_VALUES | 1]]
        units = [span.to_unit(telling) for span in spans]
        # Eight-bit levels leave their steps in the values, which tells the normalisation for certain.
        for span, unit in zip(spans, units, strict=True):
            if _is_inside(unit) and np.abs(unit * 255 - np.round(unit * 255)).max() < 0.02:
                return span
        for span, unit in zip(spans, units, strict=True):
            fits_model = usual_mean is None or _is_inside(span.to_unit(usual_mean), -_OVERSHOOT / 4)
            # Nearly any values lie just above the black of 0 to 255.
            if _is_inside(unit) and fits_model and unit.max() > _OVERSHOOT:
                return span
        low, high = np.quantile(values, [0.002, 1], axis=1).astype(np.float32)
        if usual_mean is not None:
            low = np.minimum(low, usual_mean - (high - usual_mean))
            high = np.maximum(high, usual_mean + (usual_mean - low))
        return cls(low, np.maximum(high, low + 1e-6))

    def to_unit(self, values: Pixels) -> Pixels:
        black, white = (end.reshape(-1, *[1] * (values.ndim - 1)) for end in self)
        unit: Pixels = np.subtract(values, black, dtype=np.float32, order="C")
        unit /= white - black
        return unit

    def to_tensor(self, pixels: Pixels, like: Tensor) -> Tensor:
        black, white = (end.reshape(-1, *[1] * (pixels.ndim - 1)) for end in self)
        tensor = torch.from_numpy(np.ascontiguousarray(black + pixels * (white - black)))
        if not like.is_floating_point():
            limits = torch.iinfo(like.dtype)
            tensor = tensor.round().clamp(limits.min, limits.max)
        return tensor.to(like)


def on_host(tensor: Tensor) -> Pixels:
    return tensor.detach().float().cpu().numpy()


def thumbnail(tensor: Tensor, span: Span | None = None) -> Callable[[], bytes]:
    """What makes a small JPEG of an image, or of a volume's middle slice. It keeps only that many pixels."""
    if tensor.ndim > 3 or max(tensor.shape) > _THUMBNAIL_SIDE or not tensor.is_cpu:
        step = -(-max(tensor.shape[-2:]) // _THUMBNAIL_SIDE)
        plane = tensor if tensor.ndim == 3 else tensor[:, tensor.shape[1] // 2]
        tensor = plane[:, ::step, ::step].to("cpu", copy=True)
    return partial(_jpeg, tensor, span)


def _jpeg(tensor: Tensor, span: Span | None) -> bytes:
    """In colour for three channels, and else in grey."""
    values = np.nan_to_num(on_host(tensor))
    unit = (span or Span.guess(sampled(values))).to_unit(values)
    picture = as_photo(unit if len(unit) == 3 else np.repeat(grey(unit)[None], 3, 0))
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def as_photo(pixels: Pixels) -> Image.Image:
    return Image.fromarray((pixels.clip(0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0))


def _is_inside(unit: Pixels, slack: float = _OVERSHOOT) -> bool:
    return bool(np.abs(unit - 0.5).max() <= 0.5 + slack)
