"""The modules that `selecttta.wrap` returns for a bare image model."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from selecttta import Engine, InputError, OptionError, Outcome, Prediction, Settings, Wrapper
from selecttta_vision.files.images import PICTURE_TYPES
from selecttta_vision.masks.bands import Band, MaskPrediction, bands_of
from selecttta_vision.models.adapter import Accompanied, ImageAdapter
from selecttta_vision.models.containers import Packaging, repack
from selecttta_vision.models.several import pieces_of


class _ImageWrapper(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.model = engine.adapter.model
        if engine.settings.keep_label and len(cast(ImageAdapter, engine.adapter).keys) > 1:
            raise OptionError("keep_label holds one output's label; name only one in output_key")

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    def forward(self, pixel_values: Any, *arguments: Any, **keywords: Any) -> Any:
        """The mixed output, in the model's own terms and container. Other arguments go to every pass."""
        engine, images = self._call(pixel_values, arguments, keywords)
        if images:
            return self._mixed(engine, images, pixel_values)
        # There is nothing to mix, and only the model knows the shape of its answer.
        has_shape = hasattr(pixel_values, "shape")
        return self.model(pixel_values, *arguments, **keywords) if has_shape else torch.empty(0)

    def _mixed(self, engine: Engine, images: Sequence[Any], given: Any) -> Any:
        raise NotImplementedError

    def _call(
        self, given: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[Engine, list[Any]]:
        """The engine and the inputs of one call. An array with a row per image follows its image."""
        images, adapter = _images(given), cast(ImageAdapter, self.engine.adapter)
        # A function that is called with NumPy arrays may know nothing else.
        as_array = isinstance(given, np.ndarray) and not isinstance(self.model, nn.Module)
        if not (as_array or arguments or keywords):
            return self.engine, images
        leaves, structure = pytree.tree_flatten((arguments, keywords))
        arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor | np.ndarray)}
        for array in arrays.values() if images else ():
            size = tuple(adapter.open(images[0]).shape[1:])
            if array.ndim > 3 or (array.ndim == 3 and tuple(array.shape[1:]) == size):
                raise InputError(
                    f"an argument of shape {tuple(array.shape)} is a map, and would not move with the views; "
                    "join it to the images as more channels"
                )
        per_image = {at: array for at, array in arrays.items() if array.shape[:1] == (len(images),)}

        def call(batch: Tensor, *rows: Any) -> Any:
            filled = dict(enumerate(leaves)) | dict(zip(per_image, rows, strict=True))
            others, named = pytree.tree_unflatten(filled.values(), structure)
            return self.model(batch.cpu().numpy() if as_array else batch, *others, **named)

        inputs = [
            Accompanied(image, tuple(each[at] for each in per_image.values()))
            for at, image in enumerate(images)
        ]
        return replace(self.engine, adapter=adapter.calling(call)), inputs


class Classifier(_ImageWrapper):
    """An image classifier with selective TTA."""

    def explain(self, images: Any, *arguments: Any, **keywords: Any) -> list[Prediction]:
        """One Prediction per image, with each view's confidence, similarity and role."""
        engine, inputs = self._call(images, arguments, keywords)
        return Wrapper(engine).explain(inputs)

    def _mixed(self, engine: Engine, images: Sequence[Any], given: Any) -> Any:
        outputs, plain_passes = [], []
        for [outcome] in engine.run_inputs(images):
            outputs.append(self._as_returned(outcome))
            plain_passes.append(outcome.reading.notes["packaging"])
        return repack(pieces_of(outcome.head, torch.stack(outputs), 1), plain_passes, given, with_others=True)

    def _as_returned(self, outcome: Outcome) -> Tensor:
        return outcome.output


class Segmenter(_ImageWrapper):
    """A segmentation model with selective TTA. Its outputs have the size of its inputs."""

    def explain(self, images: Any, *arguments: Any, **keywords: Any) -> list[MaskPrediction]:
        """Each image's mask, probabilities and uncertainty, and the views behind each tile."""
        engine, inputs = self._call(images, arguments, keywords)
        return [MaskPrediction.of(bands_of(parts, pictures=True)) for parts in engine.run_inputs(inputs)]

    def stream(self, image: Any) -> Iterator[Band]:
        """One image's mask from top to bottom, band by band, so that it is never whole in memory.

        `image` is a path, a Pillow image, or anything `[channels, *space]` that has a `shape` and can
        be sliced, such as a tensor or a memory map.
        """
        engine, inputs = self._call(image[None] if isinstance(image, np.ndarray) else [image], (), {})
        return bands_of(next(engine.run_inputs(inputs)))

    def _mixed(self, engine: Engine, images: Sequence[Any], given: Any) -> Any:
        adapter = cast(Any, engine.adapter)
        opened = [Accompanied(adapter.open(image), beside) for image, beside in map(Accompanied.of, images)]
        size = tuple(opened[0].image.shape[1:])
        if any(tuple(image.shape[1:]) != size for image, _ in opened):
            raise InputError("images of different sizes do not fit in one output; use .explain(images)")
        whole = all(len(axis) == 1 for axis in adapter.tiling.cut(size))
        plain_passes: list[Packaging] = []
        mixed: list[Tensor] = []
        for index, parts in enumerate(engine.run_inputs(opened)):
            first = next(parts)
            packaging = first.reading.notes["packaging"]
            if not plain_passes or (whole and packaging.returned is not packaging.named[0]):
                plain_passes.append(packaging)
            for band in bands_of(itertools.chain([first], parts), reports=False):
                outputs, dtype = (band.output, *band.others), first.reading.raw.dtype
                mixed = mixed or [
                    each.new_empty((len(opened), len(each), *size), dtype=dtype) for each in outputs
                ]
                for batch, output in zip(mixed, outputs, strict=True):
                    batch[index, :, band.rows] = output
        return repack(mixed, plain_passes, given, with_others=whole)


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
