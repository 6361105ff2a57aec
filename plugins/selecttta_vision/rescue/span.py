"""Which values of a tensor mean black and white, and so how to mend it or show it as a picture."""

import io
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from selecttta_vision.rescue.planes import Pixels, grey, middle_slice
from selecttta_vision.rescue.tones import sampled

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CLIP = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_NORMALISATIONS = ((0, 1), (0.5, 0.5), _IMAGENET, _CLIP, (0, 1 / 255))
"""The usual means and deviations of pixels from 0 to 1, narrowest range first."""
_OVERSHOOT = 0.02
_THUMBNAIL_SIDE = 128


class Span(NamedTuple):
    """Per channel."""

    black: Pixels
    white: Pixels

    @classmethod
    def under(cls, mean: object, deviation: object, channels: int) -> "Span":
        """Of pixels from 0 to 1, once they are normalised."""
        ends = ((end - np.asarray(mean, np.float32)) / np.asarray(deviation, np.float32) for end in (0, 1))
        return cls(*(np.broadcast_to(end, channels) for end in ends))

    @classmethod
    def guess(cls, values: Pixels, usual_mean: Pixels | None = None) -> "Span":
        """From `[channels, values]`: a usual normalisation that fits, or else the values' own range."""
        channels = len(values)
        spans = [cls.under(*each, channels) for each in _NORMALISATIONS if np.size(each[0]) in (1, channels)]
        units = [span.to_unit(sampled(values)) for span in spans]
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
        return np.asarray((values - black) / (white - black), np.float32)

    def to_tensor(self, pixels: Pixels, like: Tensor) -> Tensor:
        black, white = (end.reshape(-1, *[1] * (pixels.ndim - 1)) for end in self)
        tensor = torch.from_numpy(np.ascontiguousarray(black + pixels * (white - black)))
        if not like.is_floating_point():
            limits = torch.iinfo(like.dtype)
            tensor = tensor.round().clamp(limits.min, limits.max)
        return tensor.to(like)


def on_host(tensor: Tensor) -> Pixels:
    return tensor.detach().float().cpu().numpy()


def thumbnail(tensor: Tensor, span: Span | None = None) -> bytes:
    """A small JPEG of an image or of a volume's middle slice: in colour for three channels, else in grey."""
    step = max(1, min(tensor.shape[-2:]) // (2 * _THUMBNAIL_SIDE))
    values = np.nan_to_num(middle_slice(on_host(tensor[..., ::step, ::step])))
    unit = (span or Span.guess(sampled(values))).to_unit(values)
    picture = as_photo(unit if len(unit) == 3 else np.repeat(grey(unit)[None], 3, 0))
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def as_photo(pixels: Pixels) -> Image.Image:
    return Image.fromarray((pixels.clip(0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0))


def _is_inside(unit: Pixels, slack: float = _OVERSHOOT) -> bool:
    return bool(np.abs(unit - 0.5).max() <= 0.5 + slack)
