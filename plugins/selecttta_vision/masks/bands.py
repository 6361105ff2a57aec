"""A mask as users get it: band by band, or whole with the views behind each tile."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Head, Outcome, ViewReport
from selecttta.io import format_table
from selecttta.prediction import legend, view_rows, views_page
from selecttta_vision.masks.tiles import blend
from selecttta_vision.models.several import parts_of, pieces_of
from selecttta_vision.rescue.span import thumbnail

_THUMBNAIL_SOURCE = 256


class TileReport(NamedTuple):
    """What one tile cost. `box` has a slice per axis, halo included."""

    box: tuple[slice, ...]
    views: tuple[ViewReport, ...]
    passes: int
    picture: Callable[[], bytes] | None = None
    """Makes a small JPEG of the tile. Only the first of an image's tiles to get views has pictures."""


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
    others: Sequence[Tensor] = ()
    """As `output`, for each further entry that `output_key` names."""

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

    def _summary(self) -> str:
        size = " x ".join(map(str, self.uncertainty.shape))
        with_views = sum(bool(tile.views) for tile in self.tiles)
        return (
            f"{size} mask; {with_views} of {len(self.tiles)} tiles got views; "
            f"{self.passes:.1f} passes per tile; mean uncertainty {self.uncertainty.mean():.3f}"
        )

    def __repr__(self) -> str:
        if not self.views:
            return self._summary()
        if len(self.tiles) == 1:
            return "\n".join([self._summary(), format_table(view_rows(self.views)), *legend(self.views)])
        views = [view for tile in self.tiles for view in tile.views]
        counted = Counter((view.name, view.role) for view in views if view.counted)
        counts = Counter((view.name, view.role) for view in views)
        rows = [[*key, str(tiles), str(counted[key])] for key, tiles in counts.items()]
        table = format_table([["view", "role", "tiles", "counted in"], *rows])
        return "\n".join([self._summary(), table, *legend(self.views)[:2]])

    def _repr_html_(self) -> str:
        shown = next((tile for tile in self.tiles if tile.views), self.tiles[0])
        step = max(1, min(self.uncertainty.shape) // _THUMBNAIL_SOURCE)
        scores = torch.from_numpy(self.probabilities[..., ::step, ::step])
        classes = scores if self.mask is None or len(scores) == 1 else scores.argmax(0, keepdim=True)
        pictures = [
            ("mask", thumbnail(classes[:1] / classes[:1].abs().max().clamp_min(1))),
            ("as given" if len(self.tiles) == 1 else "the first tile with views", shown.picture),
        ]
        return views_page(self._summary(), shown.views, pictures)


def bands_of(parts: Iterator[Outcome], *, reports: bool = True, pictures: bool = False) -> Iterator[Band]:
    """One image's bands, from the outcomes of its tiles. Without `reports`, a band has no tiles or spread."""
    first = next(parts)
    joint, labels, layout = first.head, first.labels, first.item.tile.layout
    head = parts_of(joint)[0]
    tiles: list[TileReport] = []

    def output_of(outcome: Outcome) -> Tensor:
        nonlocal pictures
        if not reports:
            return outcome.output
        views = outcome.view_reports(pictures=pictures)
        picture = outcome.adapter.picture(outcome.item) if pictures and views else None
        pictures = pictures and not views
        tiles.append(TileReport(outcome.item.tile.box, views, outcome.passes, picture))
        return torch.cat([outcome.output, _spread(outcome)]) if head.is_values else outcome.output

    for rows, blended in blend(layout, map(output_of, itertools.chain([first], parts))):
        spread = blended[-1] if len(blended) > joint.classes else None
        output, *others = pieces_of(joint, blended[: joint.classes])
        yield Band(rows, output, head, labels, tuple(tiles), spread, others)
        tiles.clear()


def _spread(outcome: Outcome) -> Tensor:
    evidence = outcome.evidence
    variance = evidence.mean((evidence.probabilities - evidence.mean()).square())
    return pieces_of(outcome.head, variance)[0].amax(0).sqrt()


def _surprise(probabilities: Tensor) -> Tensor:
    return -probabilities * probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()
