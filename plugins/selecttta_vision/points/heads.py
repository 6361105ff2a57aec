"""Brings a view's points back. Any view that can move a mask back can move a point."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from selecttta import Copy, Head, Reading
from selecttta.tensors import grouped
from selecttta_vision.geometry import Affine, is_inside, pixel_grid, sample
from selecttta_vision.models.registration import mirrored_order
from selecttta_vision.views import ImageView, resample

_FAINT = 0.5
"""A view that scores a point under this share of the original's score has not seen it."""


class Trail:
    """Where each pixel of an original lies in its copy, found by moving the copy's own places back."""

    def __init__(self, copy: Copy) -> None:
        self.size, self.original_size = copy.item.pixels.shape[1:], copy.original.shape[1:]
        way_back = copy.way_back.smooth() if isinstance(copy.way_back, ImageView) else copy.way_back
        places, seen = way_back.restore_batch([pixel_grid(self.size)], [copy.original])
        self.places = places[0].cpu().double()
        self.seen = torch.ones(self.original_size, dtype=torch.bool) if seen is None else seen[0].cpu()
        self.move, self.is_affine = Affine.fit(self.places, self.seen)

    @cached_property
    def _known(self) -> tuple[Tensor, Tensor]:
        return self.seen.nonzero().double(), self.places[:, self.seen].T

    def back(self, points: Tensor) -> Tensor:
        """`[axes, points]` of the copy, in the original."""
        if self.is_affine or not self.seen.any():
            return self.move.inverse()(points)
        pixels, places = self._known
        nearest = torch.cdist(points.T.nan_to_num(), places).argmin(1)
        return pixels[nearest].T

    def saw(self, points: Tensor) -> Tensor:
        """Whether the copy holds each of `[axes, points]` of the original."""
        inside = is_inside(points, self.original_size, margin=0.5)
        pixels = (
            points.nan_to_num().round().long().T.clamp(min=0).minimum(torch.tensor(self.original_size) - 1)
        )
        return inside & self.seen[*pixels.T]


@dataclass(frozen=True)
class _Points(Head):
    pairs: tuple[tuple[int, int], ...] = ()
    """Points that change places in a mirror."""
    is_exclusive, is_values = False, True

    def align(
        self, copies: Sequence[Copy], readings: Sequence[Reading], originals: Tensor
    ) -> tuple[Tensor, Tensor]:
        def kind(at: int) -> Any:
            return id(copies[at].way_back), copies[at].original.shape

        aligned = {}
        for alike in grouped(range(len(copies)), kind):
            trail = Trail(copies[alike[0]])
            aligned.update({at: self.restore(trail, readings[at].raw, originals[at]) for at in alike})
        outputs, seen = zip(*(aligned[at] for at in range(len(copies))), strict=True)
        return torch.stack(outputs), torch.stack(seen).to(originals.device)

    def restore(self, trail: Trail, output: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def order(self, trail: Trail, count: int) -> list[int]:
        exchanged = mirrored_order(self.pairs, count, "point")
        return exchanged if trail.move.mirrors else list(range(count))


class Heatmaps(_Points):
    """`[points, *space]`, at any resolution. They are mixed, and returned, at their own."""

    def restore(self, trail: Trail, output: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        size = original.shape[1:]
        scale = (trail.places.new_tensor(output.shape[1:]) / torch.tensor(trail.size)).reshape(
            -1, *[1] * len(size)
        )
        places = (resample(trail.places, size) + 0.5) * scale - 0.5
        return sample(output[self.order(trail, len(output))], places), resample(trail.seen[None], size)[0]

    def points(self, answer: Tensor, size: Sequence[int]) -> Tensor:
        """`[points, axes]`, x first: where each heatmap peaks, in the image's pixels."""
        peaks = torch.stack(torch.unravel_index(answer.flatten(1).argmax(1).cpu(), answer.shape[1:]), 1)
        return ((peaks.double() + 0.5) * torch.tensor(size) / torch.tensor(answer.shape[1:]) - 0.5).flip(1)


@dataclass(frozen=True)
class Coordinates(_Points):
    """`[x, y, perhaps z, perhaps a score; points]`. A point that the model leaves as NaN stays NaN."""

    units: str = "pixels"

    def probabilities(self, raw: Tensor) -> Tensor:
        return raw.to(torch.float32 if raw.is_mps else torch.float64).nan_to_num(
            posinf=torch.inf, neginf=-torch.inf
        )

    def raw_like(self, mixed: Tensor, original: Tensor, original_raw: Tensor) -> Tensor:
        return mixed.masked_fill(original_raw.isnan(), torch.nan)

    def restore(self, trail: Trail, output: Tensor, original: Tensor) -> tuple[Tensor, Tensor]:
        axes, given = len(trail.size), output.cpu().double()[:, self.order(trail, output.shape[1])]
        found, first = self._places(given, trail.size), original.cpu().double()
        seen = trail.saw(self._places(first, trail.original_size)) & is_inside(found, trail.size, margin=0.75)
        seen &= given[:axes].any(0) & first[:axes].any(0)  # Many models put an absent point at 0, 0.
        seen &= ~(given[axes:] < _FAINT * first[axes:].clamp_min(0)).any(0) | (first[axes:] < 0).any(0)
        scale, offset = self._units(trail.original_size)
        back = torch.cat([((trail.back(found) + offset) / scale).flip(0), given[axes:]])
        return back.nan_to_num().to(original.device, None if original.is_cpu else original.dtype), seen

    def points(self, answer: Tensor, size: Sequence[int]) -> Tensor:
        """`[points, axes]`, x first, in the image's pixels."""
        return self._places(answer.cpu().double(), size).flip(0).T

    def _places(self, output: Tensor, size: Sequence[int]) -> Tensor:
        scale, offset = self._units(size)
        return output[: len(size)].flip(0) * scale - offset

    def _units(self, size: Sequence[int]) -> tuple[Tensor | int, float]:
        """A coordinate times the first, less the second, is a place."""
        scale = torch.tensor(size)[:, None] if self.units == "fractions" else 1
        return scale, 0.0 if self.units == "pixels" else 0.5
