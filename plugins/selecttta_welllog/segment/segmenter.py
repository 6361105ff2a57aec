"""Runs the U-Net, or a user's segmenter, over a strip through `selecttta.wrap`."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

import selecttta
from selecttta import ModelError, ViewError
from selecttta.loading import load_model
from selecttta.settings import load_config
from selecttta_vision.view_sets import keeps_direction
from selecttta_welllog.arrays import Pixels
from selecttta_welllog.plugin import WEIGHTS
from selecttta_welllog.segment.unet import CLASSES

Model = str | os.PathLike[str] | Any
_TILING = {"tile": (320, None), "halo": 16}
_GATE = 0.8
_DEFAULTS = {"views": "flip_shift", "aggregate": "mean", "gate": _GATE}
_HINT = 0.15
_DOUBTFUL_ROWS = 8


class Maps(NamedTuple):
    """Each line style's probabilities, from 0 to 255, and the passes that a tile got on average."""

    solid: Pixels
    dashed: Pixels
    passes: float

    def own_and_other(self, dashed: bool) -> tuple[Pixels, Pixels]:
        return (self.dashed, self.solid) if dashed else (self.solid, self.dashed)


def wrap_segmenter(
    model: Model = None, *, styles: Sequence[str] = CLASSES[1:], device: str | None = None, **options: Any
) -> Any:
    """`selecttta.wrap` with the settings that suit logs; `options` override them.

    `model` is "dice" or "tversky", a file from `train_unet`, "module:factory", or a module or function that
    maps ink [batch, 1, rows, columns] to logits of background, solid curve and dashed curve. Views are
    spent only where a curve of the `styles` ("solid", "dashed") is in doubt.
    """
    given = {name: value for name, value in options.items() if value is not None}
    if "config" in given:
        given = load_config(given.pop("config")) | given
    defaults = _DEFAULTS if given.get("preset", "default") == "default" else {}
    keywords = {"task": "segmentation", "channels": 1, **_TILING, **defaults, **given}
    keywords.setdefault(
        "doubt", partial(_in_doubt, list(map(CLASSES.index, styles)), keywords.get("gate", _GATE))
    )
    segmenter = selecttta.wrap(load_model(model, WEIGHTS, device), **keywords)
    for view in segmenter.engine.views:
        if not keeps_direction(view):
            raise ViewError(
                f"the view {view.name} does not suit a log: a vertical flip reverses depth and a rotation "
                "shears it; use flip_shift"
            )
    return segmenter


class Segmenter:
    """Gives the maps of an ink, as its views mix them or as its mirror image alone shows them."""

    def __init__(self, model: Model, device: str | None = None, **options: Any) -> None:
        self._model, self._options = load_model(model, WEIGHTS, device), options
        no_views: dict[str, Any] = options | {"n_views": 0}
        self._one_pass = wrap_segmenter(self._model, **no_views)
        self.settings = wrap_segmenter(self._model, **options).settings

    def __call__(self, ink: Pixels, styles: Sequence[str], progress: bool = False) -> Maps:
        return segment(wrap_segmenter(self._model, styles=styles, **self._options), ink, progress=progress)

    def mirrored(self, ink: Pixels) -> Maps:
        solid, dashed, passes = segment(self._one_pass, cv2.flip(ink, 1))
        return Maps(cv2.flip(solid, 1, solid), cv2.flip(dashed, 1, dashed), passes)


def _in_doubt(classes: list[int], gate: float, unsettled: Tensor, probabilities: Tensor) -> bool:
    """Whether several rows of a tile hold a hint of a wanted curve, but no pixel that is sure of it.

    The pixels along a stroke's sides are always unsettled, and move no trace, so they are not counted.
    """
    best = probabilities.amax(-1).cpu().numpy()[classes]
    return int(((best > _HINT) & (2 * best - 1 < gate)).sum()) > _DOUBTFUL_ROWS


class _InkImage:
    """A strip as the model takes it. Only the tile that is asked for is turned into floats."""

    def __init__(self, ink: Pixels) -> None:
        self.ink, self.shape = ink, (1, *ink.shape)

    def __getitem__(self, box: tuple[slice, ...]) -> Tensor:
        return torch.from_numpy(self.ink[None][box]) / 255


def segment(segmenter: Any, ink: Pixels, *, progress: bool = False) -> Maps:
    curves = np.empty((2, *ink.shape), np.uint8)
    passes = []
    with tqdm(
        desc="Segmenting", total=len(ink), unit="row", delay=2, disable=None if progress else True
    ) as bar:
        for band in segmenter.stream(_InkImage(ink)):
            if len(band.output) != len(CLASSES):
                raise ModelError(
                    f"the model gives {len(band.output)} classes; a log needs {', '.join(CLASSES)}"
                )
            curves[:, band.rows] = (band.probabilities[1:] * 255).round_().byte().cpu().numpy()
            passes += [tile.passes for tile in band.tiles]
            bar.update(band.rows.stop - band.rows.start)
    return Maps(curves[0], curves[1], float(np.mean(passes)))
