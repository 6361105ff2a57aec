"""An albumentations or kornia transform as a view.

Both libraries move a mask with its image, so a mask of the pixels' own places shows where each went.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from selecttta import Copy, View, ViewError, WayBack
from selecttta.seeds import seeded_globals
from selecttta_vision.geometry import Affine, is_inside, pixel_grid, sample


class Warp(WayBack):
    """The way back from one draw, given where each of the copy's pixels came from (-1 for nowhere)."""

    def __init__(self, sources: Tensor) -> None:
        self.sources, self.known = sources, (sources >= 0).all(0)
        self.move, self.is_affine = Affine.fit(sources, self.known)
        self.mirrors = self.move.mirrors

    def restore(self, output: Tensor, original: Tensor) -> tuple[Tensor, Tensor | None]:
        size = original.shape[1:]
        if output.ndim == 1 or torch.equal(self.sources, pixel_grid(size)):
            return output, None
        if self.is_affine:
            places = self.move.inverse()(pixel_grid(size))
            # The pixels beside a gap are blended with its filler.
            gaps = functional.max_pool2d(~self.known[None] * 1.0, 3, stride=1, padding=1)
            seen = is_inside(places, output.shape[1:], margin=0.1) & (sample(gaps, places)[0] < 0.1)
            return sample(output, places), seen.to(output.device)
        # An elastic draw has no formula: each pixel takes the mean of those that came from it.
        rows, columns = self.sources[:, self.known].round().long().to(output.device)
        restored = output.new_zeros(len(output), math.prod(size))
        index = (rows * size[1] + columns).expand(len(output), -1)
        restored.scatter_reduce_(1, index, output[:, self.known], "mean", include_self=False)
        seen = torch.zeros(size, dtype=torch.bool, device=output.device).index_put_(
            (rows, columns), torch.tensor(True)
        )
        return restored.unflatten(1, size), seen


class Transform(View):
    """With `is_tracked`, each copy gets a Warp as its way back."""

    random = True

    def __init__(self, transform: Any, *, is_tracked: bool) -> None:
        # Our own, as seeding it and running it both change it.
        self.transform, self.is_tracked, self.name = (
            copy.deepcopy(transform),
            is_tracked,
            type(transform).__name__,
        )

    def apply(self, item: Tensor, rng: np.random.Generator) -> Any:
        return self.copies([item], [rng])[0].item

    def copies(self, items: Sequence[Tensor], rngs: Sequence[np.random.Generator]) -> list[Copy]:
        made = []
        for image, rng in zip(items, rngs, strict=True):
            if image.ndim != 3:
                raise ViewError(f"the view {self.name} takes 2-D images, and this is a volume")
            # From 1 up, so that the zeros which fill a gap stand out.
            places = pixel_grid(image.shape[1:]).float() + 1 if self.is_tracked else None
            with seeded_globals(rng):
                altered, moved = self._run(image, places, rng)
            way_back = self if moved is None else Warp(moved.cpu().double() - 1)
            made.append(Copy(self.name, altered.to(image), way_back, image))
        return made

    def _run(
        self, image: Tensor, mask: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError


class Albumentation(Transform):
    def _run(
        self, image: Tensor, mask: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor | None]:
        self.transform.set_random_seed(int(rng.integers(2**32)))
        given = {"image": image.float() if image.is_floating_point() else image, "mask": mask}
        arrays = {
            name: each.movedim(0, -1).cpu().contiguous().numpy()
            for name, each in given.items()
            if each is not None
        }
        results = self.transform(**arrays)

        def planes(array: Any) -> Tensor:
            if isinstance(array, Tensor):
                raise ViewError(f"the view {self.name} ends in a conversion to tensors; leave that step out")
            return torch.from_numpy(np.atleast_3d(array).copy()).movedim(-1, 0)

        return planes(results["image"]), None if mask is None else planes(results["mask"])


class KorniaAugmentation(Transform):
    def _run(
        self, image: Tensor, mask: Tensor | None, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor | None]:
        if mask is None:
            return self.transform(image[None])[0], None
        from kornia.augmentation import AugmentationSequential

        is_sequence = isinstance(self.transform, AugmentationSequential)
        both = self.transform if is_sequence else AugmentationSequential(self.transform)
        altered, moved = both(image[None].float(), mask[None].to(image.device), data_keys=["input", "mask"])
        return altered[0], moved[0]


def as_transform(candidate: Any, *, is_tracked: bool) -> Transform | None:
    """Asks by name, as neither library is ours to import."""
    if _is_from("albumentations.", candidate):
        return Albumentation(candidate, is_tracked=is_tracked)
    return KorniaAugmentation(candidate, is_tracked=is_tracked) if _is_augmentation(candidate) else None


def _is_from(package: str, candidate: Any) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(candidate).__mro__)


def _is_augmentation(candidate: Any) -> bool:
    """In a sequence, kornia would show any other module the image but not the mask."""
    steps = candidate if isinstance(candidate, torch.nn.Sequential) else ()
    return _is_from("kornia.augmentation.", candidate) and all(map(_is_augmentation, steps))
