"""What a model's sound images are like: by the user's reference, or else by its batch-norm statistics."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import nn

from selecttta import Reading
from selecttta.familiarity import MANY_CLASSES, ReferenceIndex, shift
from selecttta_vision.models.adapter import Frame, ImageAdapter
from selecttta_vision.models.layers import NormTap
from selecttta_vision.rescue import direction
from selecttta_vision.rescue.planes import Pixels, sheet_of, smoothed
from selecttta_vision.rescue.span import on_host
from selecttta_vision.rescue.survey import Impression, Usual
from selecttta_vision.rescue.tones import sampled
from selecttta_vision.views import Flip, ImageView, Turn, Zoom


def _rough(view: ImageView) -> ImageView:
    view.is_rough = True
    return view


FLIPS = tuple(map(_rough, (Flip(), Flip(-2), Flip(-2, -1))))
TURNS = tuple(map(_rough, (Turn(90), Turn(270), Turn(180))))
MIRROR = FLIPS[0]
ZOOMS = (Zoom(1.1), Zoom(1.2))
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 4, 512
_RESTLESS_VARIANCE = 1.8
_BAND_SIGMAS = (0.6, 1.5, 4)


class Knowledge:
    """Learnt once for an adapter, whatever its settings."""

    def __init__(self, adapter: ImageAdapter) -> None:
        self.survival: dict[str, float] = {}
        """Per view's name, the share of the reference's answers that it keeps."""
        self._usual: Usual | None = None
        self._looks: ReferenceIndex | None = None
        self._features: ReferenceIndex | None = None
        examples = direction.spread_over(adapter.reference or (), _MOST_EXAMPLES)
        if examples:
            self._learn_directions(adapter, examples)
        # Such a model's own classes tell more, and for nothing.
        if not adapter.dense and getattr(adapter.tap.layer, "out_features", 0) >= MANY_CLASSES:
            return
        if len(examples) >= _FEWEST_EXAMPLES:
            self._learn_looks(adapter, examples)
        else:
            adapter.norms = NormTap.find(adapter.module)

    @property
    def is_from_reference(self) -> bool:
        return self._looks is not None

    def can_tell(self, reading: Reading) -> bool:
        return self.is_from_reference or "moments" in reading.notes

    def impression(
        self, adapter: ImageAdapter, parts: Sequence[Frame], readings: Sequence[Reading]
    ) -> Impression:
        """Of the image that these are parts of."""
        if self._looks is None or self._usual is None:
            moments = torch.stack([reading.notes["moments"] for reading in readings])
            early = sum(layer.num_features for layer in adapter.norms.layers[:2])
            mean, square, _ = on_host(moments[..., :early].mean(0))
            variances = np.sort(square - mean**2)
            return Impression(shift(moments), variances[int(0.9 * len(variances))] > _RESTLESS_VARIANCE)
        shifts = [self._looks.shift(_looks_of(parts, self._usual))]
        if self._features and (features := _features_of(readings)) is not None:
            shifts.append(self._features.shift(features))
        return Impression(float(np.mean(shifts)), feels_grain=True)

    def usual(self, adapter: ImageAdapter, part: Frame, reading: Reading) -> Usual | None:
        """The levels of the known images, in the tensor's own terms."""
        return self._usual or _usual_by_first_layer(adapter.module, adapter.norms.layers[0], part, reading)

    def _learn_directions(self, adapter: ImageAdapter, examples: Sequence[Frame]) -> None:
        views: Sequence[ImageView] = FLIPS if adapter.dense else (MIRROR, *TURNS, *ZOOMS)
        # A model of one fixed size cannot take a long image on its side.
        if any(each.pixels.shape[-2] != each.pixels.shape[-1] for each in examples):
            views = [view for view in views if view not in TURNS[:2]]
        shares = direction.survival(adapter, examples, views)
        self.survival = dict(zip((view.name for view in views), shares or (), strict=False))

    def _learn_looks(self, adapter: ImageAdapter, examples: Sequence[Frame]) -> None:
        values = np.concatenate([sampled(on_host(each.pixels))[:, ::4] for each in examples], axis=1)
        self._usual = Usual(values.mean(1), max(float(values.std(1).mean()), 1e-6))
        self._looks = ReferenceIndex(_looks_of(examples, self._usual))
        # One at a time, as their maps would not fit in memory together.
        readings = [adapter.run_views([each])[0]._replace(raw=torch.empty(0)) for each in examples]
        if (features := _features_of(readings)) is not None:
            self._features = ReferenceIndex(features)


def _features_of(readings: Sequence[Reading]) -> Pixels | None:
    found = [reading.features for reading in readings if reading.features is not None]
    return on_host(torch.stack(found)) if len(found) == len(readings) else None


def _looks_of(frames: Sequence[Frame], usual: Usual) -> Pixels:
    """Per frame: each channel's level, and the strength of its detail in brightness and colour by scale.

    These need no layers, so they serve a plain function too.
    """
    rows = []
    for frame in frames:
        pixels = (sheet_of([on_host(frame.pixels)]) - usual.mean[:, None, None]) / usual.deviation
        blurs = [
            pixels,
            *(smoothed(pixels, sigma) for sigma in _BAND_SIGMAS),
            pixels.mean((1, 2), keepdims=True),
        ]
        bands = [sampled(finer - coarser) for finer, coarser in pairwise(blurs)]
        strengths = [(band.mean(0).std(), (band - band.mean(0)).std()) for band in bands]
        rows.append(np.r_[blurs[-1].ravel(), np.log(np.ravel(strengths) + 0.01)])
    return np.array(rows, np.float32)


def _usual_by_first_layer(model: Any, norm: Any, part: Frame, reading: Reading) -> Usual | None:
    """The first convolution is linear, so the statistics of its outputs give away those of its inputs."""
    layer = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Conv3d)), None)
    if layer is None or layer.weight.shape[:2] != (norm.num_features, len(part.pixels)):
        return None
    deviation = np.sqrt(on_host(norm.running_var) + norm.eps)
    weights = on_host(layer.weight).reshape(*layer.weight.shape[:2], -1) / deviation[:, None, None]
    wanted = (on_host(norm.running_mean) - (0 if layer.bias is None else on_host(layer.bias))) / deviation
    # The reasoning fails if anything happens to the image before that layer, or between the two.
    predicted = weights.sum(2) @ sampled(on_host(part.pixels)).mean(1) - wanted
    observed, _, counts = on_host(reading.notes["moments"][:, : len(wanted)])
    if len(observed) < len(wanted):
        return None
    if (np.abs(predicted - observed) * (counts > 0)).mean() > 0.1 + 0.2 * np.abs(observed).mean():
        return None
    mean = np.linalg.lstsq(weights.sum(2), wanted)[0]
    # A filter's variance comes from broad shapes, which it sums, and from grain, which adds in squares.
    gains = np.stack([weights.sum((1, 2)) ** 2, np.square(weights.sum(1)).sum(1)], axis=1)
    return Usual(mean, float(np.sqrt(nnls(gains, np.ones(len(gains)))[0].sum())) + 1e-6)
