"""The modules that `selecttta.wrap` returns for a bare image model."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from selecttta import Engine, InputError, Prediction, Settings, Wrapper
from selecttta_vision.files.images import PICTURE_TYPES
from selecttta_vision.masks.bands import Band, MaskPrediction, bands_of
from selecttta_vision.models.adapter import ImageAdapter
from selecttta_vision.models.containers import Packaging, repack


class _ImageWrapper(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.model = engine.adapter.model

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    def forward(self, pixel_values: Any, **keywords: Any) -> Any:
        """The mixed output, in the model's own terms and container. Keywords go to every pass."""
        engine, images = self._engine_for(pixel_values, keywords), _images(pixel_values)
        if not images:
            # There is nothing to mix, and only the model knows the shape of its answer.
            return self.model(pixel_values, **keywords) if hasattr(pixel_values, "shape") else torch.empty(0)
        return self._mixed(engine, images)

    def _mixed(self, engine: Engine, images: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _engine_for(self, given: Any, keywords: dict[str, Any]) -> Engine:
        # A function that is called with NumPy arrays may know nothing else.
        as_array = isinstance(given, np.ndarray) and not isinstance(self.model, nn.Module)
        if not (as_array or keywords):
            return self.engine
        for name, value in keywords.items():
            if isinstance(value, Tensor | np.ndarray):
                raise InputError(f"{name} is an array, and only the images can be batched and given views")
        adapter = cast(ImageAdapter, self.engine.adapter)
        changed = adapter.calling(lambda batch: self.model(batch.numpy() if as_array else batch, **keywords))
        return replace(self.engine, adapter=changed)


class Classifier(_ImageWrapper):
    """An image classifier with selective TTA."""

    def explain(self, images: Any) -> list[Prediction]:
        """One Prediction per image, with each view's confidence, similarity and role."""
        return Wrapper(self._engine_for(images, {})).explain(_images(images))

    def _mixed(self, engine: Engine, images: Sequence[Any]) -> Any:
        outputs, plain_passes = [], []
        for [outcome] in engine.run_inputs(images):
            outputs.append(outcome.output.to(outcome.reading.raw.dtype))
            plain_passes.append(outcome.reading.notes["packaging"])
        return repack(torch.stack(outputs), plain_passes, with_others=True)


class Segmenter(_ImageWrapper):
    """A segmentation model with selective TTA. Its outputs have the size of its inputs."""

    def explain(self, images: Any) -> list[MaskPrediction]:
        """Each image's mask, probabilities and uncertainty, and the views behind each tile."""
        engine = self._engine_for(images, {})
        return [MaskPrediction.of(bands_of(parts)) for parts in engine.run_inputs(_images(images))]

    def stream(self, image: Any) -> Iterator[Band]:
        """One image's mask from top to bottom, band by band, so that it is never whole in memory.

        `image` is a path, a Pillow image, or anything `[channels, *space]` that has a `shape` and can
        be sliced, such as a tensor or a memory map.
        """
        return bands_of(next(self._engine_for(image, {}).run_inputs([image])))

    def _mixed(self, engine: Engine, images: Sequence[Any]) -> Any:
        adapter = cast(Any, engine.adapter)
        opened = [adapter.open(image) for image in images]
        size = tuple(opened[0].shape[1:])
        if any(tuple(image.shape[1:]) != size for image in opened):
            raise InputError("images of different sizes do not fit in one output; use .explain(images)")
        whole = all(len(axis) == 1 for axis in adapter.tiling.cut(size))
        plain_passes: list[Packaging] = []
        mixed = None
        for index, parts in enumerate(engine.run_inputs(opened)):
            first = next(parts)
            packaging = first.reading.notes["packaging"]
            if not plain_passes or (whole and packaging.returned is not packaging.main):
                plain_passes.append(packaging)
            for band in bands_of(itertools.chain([first], parts), reports=False):
                if mixed is None:
                    plain = torch.as_tensor(plain_passes[0].main)
                    dtype = plain.dtype if plain.is_floating_point() else torch.float32
                    mixed = band.output.new_empty((len(opened), len(band.output), *size), dtype=dtype)
                mixed[index, :, band.rows] = band.output
        assert mixed is not None
        return repack(mixed, plain_passes, with_others=whole)


def _images(given: Any) -> list[Any]:
    if isinstance(given, PICTURE_TYPES):
        return [given]
    if isinstance(given, Tensor | np.ndarray) and given.ndim not in (4, 5):
        raise InputError(
            f"a batch is [images, channels, rows, columns], channels-first, or has one more axis for "
            f"volumes; this one has shape {tuple(given.shape)}"
        )
    if not isinstance(given, Iterable):
        raise InputError(f"expected a batch of images, not a {type(given).__name__}")
    return list(given)
