"""The adapter, the wrapper and the default views of a keypoint model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Head, InputError, ModelError, OptionError, Outcome, Reading, Scorer, ViewReport
from selecttta_vision.models.adapter import Frame, ImageAdapter
from selecttta_vision.models.wrappers import Classifier
from selecttta_vision.points.heads import Coordinates, Heatmaps
from selecttta_vision.view_sets import NAMED
from selecttta_vision.views import Compose, Flip, ImageView

_LARGEST_FRACTION = 1.5


@dataclass(frozen=True, eq=False)
class PointPrediction:
    """One image's points."""

    labels: Sequence[str]
    points: NDArray[np.float64]
    """`[points, axes]`, x first, in the image's pixels."""
    original_points: NDArray[np.float64]
    """From the one plain pass."""
    views: tuple[ViewReport, ...]
    passes: int

    @property
    def n_views(self) -> int:
        return len(self.views)


class Locator(Classifier):
    """A keypoint model with selective TTA."""

    def explain(self, images: Any, *arguments: Any, **keywords: Any) -> list[Any]:
        """A PointPrediction per image, whether the model gives coordinates or heatmaps."""
        engine, inputs = self._call(images, arguments, keywords)
        return [_prediction(outcome) for [outcome] in engine.run_inputs(inputs)]

    def _as_returned(self, outcome: Outcome) -> Tensor:
        if isinstance(outcome.head, Heatmaps):
            return outcome.output
        return outcome.output.T.reshape(outcome.reading.notes["packaging"].named[0].shape[1:])


def _prediction(outcome: Outcome) -> PointPrediction:
    head, size = cast(Heatmaps | Coordinates, outcome.head), outcome.item.pixels.shape[1:]
    points, original = (head.points(each, size).numpy() for each in (outcome.output, outcome.reading.raw))
    labels = cast(PointAdapter, outcome.adapter).point_names or list(map(str, range(len(points))))
    return PointPrediction(labels, points, original, outcome.view_reports(), outcome.passes)


class PointAdapter(ImageAdapter):
    """`outputs` names the units of coordinates, and `labels` and `mirror_pairs` name points."""

    task = "keypoints"
    dense = True
    window = 16

    def __init__(self, model: Any, *, outputs: str | None = None, **options: Any) -> None:
        super().__init__(model, outputs="values", **options)
        if len(self.keys) > 1:
            raise OptionError("a keypoint model has one output mixed; name it alone in output_key")
        self.units, self.wrapper = outputs, Locator
        self.point_names, self.labels = self.labels, None
        self.pairs, self.mirror_pairs = tuple(self.mirror_pairs), ()

    def head(self, reading: Reading) -> Head:
        if reading.raw.ndim > 2:
            return Heatmaps(len(reading.raw), False, pairs=self.pairs)
        return Coordinates(len(reading.raw), False, pairs=self.pairs, units=self.units or "pixels")

    def run(self, items: Sequence[Frame]) -> list[Reading]:
        readings = super().run(items)
        for item, (raw, _, _) in zip(items, readings, strict=True) if self.units is None else ():
            found = raw[: item.pixels.ndim - 1].nan_to_num()
            if raw.ndim == 2 and found.abs().max() <= _LARGEST_FRACTION and (found % 1).any():
                raise ModelError(
                    'these coordinates look like fractions of the image; pass outputs="fractions" if they '
                    'run from 0 to 1, or outputs="pixels"'
                )
        return readings

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        axes = batch.ndim - 2
        if output.ndim == batch.ndim:
            return output.unbind()
        if output.ndim == 2 and output.shape[1] % axes == 0:
            output = output.unflatten(1, (-1, axes))
        if output.ndim != 3 or output.shape[2] not in (axes, axes + 1):
            raise ModelError(
                f"keypoints are [batch, points, {axes}], perhaps with a score, or flat, or heatmaps "
                f"[batch, points, *space]; this model returned {tuple(output.shape)}"
            )
        return output.transpose(1, 2).unbind()


def safe_views(adapter: PointAdapter) -> list[ImageView]:
    """Small shifts. A mirror would mix left and right points, unless the user has paired them."""
    shifts = NAMED["shifts"]()
    return [Flip(), *shifts[:2], *(Compose(Flip(), each) for each in shifts[2:])] if adapter.pairs else shifts


class Distance(Scorer):
    """A tally is the mean distance of the points from the truth `[points, axes]`, where that is not NaN."""

    headline, higher_is_better, is_share = "distance", False, False

    def __init__(self, outcome: Outcome) -> None:
        if isinstance(outcome.head, Heatmaps):
            raise ModelError("only coordinates are scored; wrap a function that turns the heatmaps into them")
        self.axes = outcome.item.pixels.ndim - 1

    def tally(self, answers: Tensor, target: Any) -> NDArray[np.float64]:
        truth = torch.as_tensor(target, dtype=torch.float64).reshape(-1, self.axes).T
        if truth.shape[1] != answers.shape[2]:
            raise InputError(
                f"an image has {truth.shape[1]} true points, and the model gives {answers.shape[2]}"
            )
        distances = (answers[:, : self.axes].cpu() - truth).norm(dim=1)
        return np.asarray(distances.nanmean(1, keepdim=True).nan_to_num().numpy())

    def values(self, tallies: NDArray[np.float64]) -> NDArray[np.float64]:
        return tallies[..., 0]
