"""Which tiles get views."""

import itertools
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from selecttta import Gate, Head, OptionError

Doubt = float | Callable[[Tensor, Tensor], bool]


class TileGate(Gate):
    """Counts doubtful pixels in the part of a tile that is kept, as a model often doubts a cut edge."""

    def __init__(self, doubt: Doubt) -> None:
        if not (callable(doubt) or (isinstance(doubt, Real) and 0 <= float(doubt) <= 1)):
            raise OptionError(f"doubt must be a number from 0 to 1 or a function, not {doubt!r}")
        self.doubt = doubt

    def worth_views(self, items: Sequence[Any], head: Head, unsettled: Tensor, answer: Tensor) -> list[bool]:
        runs, start = [], 0
        for kept, alike in itertools.groupby(item.tile.kept if item.tile else () for item in items):
            tiles = slice(start, start := start + len(list(alike)))
            runs.append((unsettled[tiles, *kept], answer[:, tiles, *kept]))
        if callable(self.doubt):
            return [
                bool(self.doubt(*tile)) for run in runs for tile in zip(run[0], run[1].unbind(1), strict=True)
            ]
        # Against the area outside the commonest class, as background would swamp thin things.
        space = tuple(range(1 - unsettled.ndim, 0))
        doubtful, areas = (
            torch.cat([part.sum(space) for part in parts], -1).cpu() for parts in zip(*runs, strict=True)
        )
        pixels = torch.tensor([part.shape[1:].numel() for part, _ in runs for _ in range(len(part))])
        commonest = areas.amax(0) if head.is_exclusive else torch.maximum(areas, pixels - areas).amin(0)
        return (doubtful > self.doubt * (pixels - commonest).clamp_min(0)).tolist()
