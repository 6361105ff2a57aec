"""Places in an image. A pixel's centre has whole coordinates, in the order of the image's axes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_SIDE_OF_SAMPLE = 48
_LARGEST_MISFIT = 0.75  # pixels; rounding to the nearest one and clamping at an edge stay below it


def pixel_grid(size: Sequence[int]) -> Tensor:
    """`[axes, *size]`: each pixel's own place."""
    return torch.stack(
        torch.meshgrid([torch.arange(side, dtype=torch.float64) for side in size], indexing="ij")
    )


def sample(tensor: Tensor, places: Tensor) -> Tensor:
    """`[channels, *space]` read linearly at the `[axes, *other space]`. Its edges go on for ever."""
    grid = (2 * places.movedim(0, -1) + 1) / places.new_tensor(tensor.shape[1:]) - 1
    exact = tensor.to(torch.promote_types(tensor.dtype, torch.float32))[None]
    found = functional.grid_sample(
        exact, grid.flip(-1)[None].to(exact), padding_mode="border", align_corners=False
    )
    return found[0].to(tensor.dtype) if tensor.is_floating_point() else found[0].round().to(tensor.dtype)


def is_inside(places: Tensor, size: Sequence[int], margin: float = 1e-6) -> Tensor:
    """Whether each of `[axes, ...]` lies within `margin` of the pixels' centres."""
    last = places.movedim(0, -1)
    return ((last >= -margin) & (last <= places.new_tensor(size) - 1 + margin)).all(-1)


class Affine(NamedTuple):
    matrix: Tensor
    offset: Tensor

    @classmethod
    def fit(cls, places: Tensor, known: Tensor) -> tuple["Affine", bool]:
        """From each pixel to its entry of `places`, where that is `known`; and whether that fits them all."""
        steps = [slice(None, None, -(-side // _SIDE_OF_SAMPLE)) for side in known.shape]
        pixels = known[*steps].nonzero().double() * torch.tensor([each.step for each in steps])
        if not len(pixels):
            return cls(torch.eye(len(places)).double(), torch.zeros(len(places)).double()), False
        targets, sources = places[:, *steps][:, known[*steps]].T, functional.pad(pixels, (0, 1), value=1)
        # Resampling bends the edges, so only the middle is fitted.
        low, high = pixels.aminmax(dim=0)
        middle = ((pixels - (low + high) / 2).abs() <= (high - low) / 4 + 0.5).all(1)
        solution = torch.linalg.lstsq(sources[middle], targets[middle], driver="gelsd").solution
        misfit = (sources @ solution - targets).abs().max()
        return cls(solution[:-1].T, solution[-1]), bool(misfit <= _LARGEST_MISFIT)

    @property
    def mirrors(self) -> bool:
        return bool(self.matrix.det() < 0)

    def inverse(self) -> "Affine":
        matrix = torch.linalg.pinv(self.matrix)
        return Affine(matrix, -matrix @ self.offset)

    def __call__(self, places: Tensor) -> Tensor:
        return (places.movedim(0, -1) @ self.matrix.T + self.offset).movedim(-1, 0)
