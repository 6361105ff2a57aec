"""A mask as users get it: band by band, or whole with the views behind each tile."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Head, Outcome, ViewReport
from selecttta.io import format_table
from selecttta_vision.masks.tiles import blend


class TileReport(NamedTuple):
    """What one tile cost. `box` has a slice per axis, halo included."""

    box: tuple[slice, ...]
    views: tuple[ViewReport, ...]
    passes: int


@dataclass(frozen=True)
class Band:
    """Some finished rows of a mask, or slices of a volume."""

    rows: slice
    output: Tensor
    """`[classes, *space]`, in the model's own terms."""
    head: Head
    labels: Sequence[str]
    tiles: tuple[TileReport, ...]
    """Those that ran since the band before."""
    spread: Tensor | None = None

    @property
    def probabilities(self) -> Tensor:
        return self.head.probabilities(self.output[None])[0]

    @property
    def mask(self) -> Tensor | None:
        """Class numbers `[*space]`; for several independent labels, booleans `[classes, *space]`."""
        if self.head.is_values:
            return None
        dtype = torch.uint8 if self.head.classes <= 256 else torch.int32
        if self.head.is_exclusive:
            return self.output.max(0).indices.to(dtype)
        claimed = self.output > (0 if self.head.is_logits else 0.5)
        return claimed[0].to(dtype) if len(claimed) == 1 else claimed

    @property
    def uncertainty(self) -> Tensor:
        """`[*space]`: entropy from 0 to 1, or for plain values the views' standard deviation."""
        if self.spread is not None:
            return self.spread
        probabilities = self.probabilities
        if self.head.is_exclusive:
            return (_surprise(probabilities).sum(0) / math.log(self.head.classes)).clamp_(0, 1)
        return ((_surprise(probabilities) + _surprise(1 - probabilities)).amax(0) / math.log(2)).clamp_(0, 1)


@dataclass(frozen=True, eq=False, repr=False)
class MaskPrediction:
    """One image's mask, with its uncertainty and the views behind each tile. See `Band` for the shapes."""

    labels: Sequence[str]
    probabilities: NDArray[Any]
    mask: NDArray[Any] | None
    uncertainty: NDArray[Any]
    tiles: tuple[TileReport, ...]

    @classmethod
    def of(cls, bands: Iterable[Band]) -> "MaskPrediction":
        parts = list(bands)
        first = parts[0]
        whole = Band(
            slice(0, parts[-1].rows.stop),
            torch.cat([band.output for band in parts], dim=1),
            first.head,
            first.labels,
            tuple(tile for band in parts for tile in band.tiles),
            None if first.spread is None else torch.cat([band.uncertainty for band in parts]),
        )
        mask = whole.mask
        probabilities, uncertainty = whole.probabilities.cpu().numpy(), whole.uncertainty.cpu().numpy()
        return cls(
            whole.labels,
            probabilities,
            None if mask is None else mask.cpu().numpy(),
            uncertainty,
            whole.tiles,
        )

    @property
    def views(self) -> tuple[ViewReport, ...]:
        """Those of the tile that got the most."""
        return max((tile.views for tile in self.tiles), key=len)

    @property
    def n_views(self) -> int:
        return len(self.views)

    @property
    def passes(self) -> float:
        """Per tile, on average."""
        return sum(tile.passes for tile in self.tiles) / len(self.tiles)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.uncertainty.shape))
        with_views = sum(bool(tile.views) for tile in self.tiles)
        summary = (
            f"{size} mask; {with_views} of {len(self.tiles)} tiles got views; "
            f"{self.passes:.1f} passes per tile; mean uncertainty {self.uncertainty.mean():.3f}"
        )
        counts = Counter((view.name, view.role) for tile in self.tiles for view in tile.views)
        rows = [[name, role, str(tiles)] for (name, role), tiles in counts.items()]
        return f"{summary}\n{format_table([['view', 'role', 'tiles'], *rows])}" if rows else summary


def bands_of(parts: Iterator[Outcome], *, reports: bool = True) -> Iterator[Band]:
    """One image's bands, from the outcomes of its tiles. Without `reports`, a band has no tiles or spread."""
    first = next(parts)
    head, labels, layout = first.head, first.labels, first.item.tile.layout
    tiles: list[TileReport] = []

    def output_of(outcome: Outcome) -> Tensor:
        if not reports:
            return outcome.output
        tiles.append(TileReport(outcome.item.tile.box, outcome.view_reports(), outcome.passes))
        return torch.cat([outcome.output, _spread(outcome)]) if head.is_values else outcome.output

    for rows, blended in blend(layout, map(output_of, itertools.chain([first], parts))):
        spread = blended[-1] if len(blended) > head.classes else None
        yield Band(rows, blended[: head.classes], head, labels, tuple(tiles), spread)
        tiles.clear()


def _spread(outcome: Outcome) -> Tensor:
    evidence = outcome.evidence
    return evidence.mean((evidence.probabilities - evidence.mean()).square()).amax(0).sqrt()


def _surprise(probabilities: Tensor) -> Tensor:
    return -probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
