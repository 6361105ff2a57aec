"""The registered outputs of one input and its views, and what can be read from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.heads import Head
from selecttta.roles import Floats, assign_roles, cosine_distances

_DOUBTFUL_MARGIN = 0.9
_MOST_FOCUS_PIXELS = 1024


@dataclass(frozen=True, eq=False)
class Evidence:
    """What an aggregator works from. Row 0 is the original; the views follow in order."""

    head: Head
    raw: tuple[Tensor, ...]
    """The raw output of each row, `[classes, *space]`."""
    probabilities: Tensor
    """`[1 + views, classes, *space]`"""
    seen: Tensor | None = None
    """Boolean `[1 + views, 1, *space]`, or None if every view saw everything."""
    features: Tensor | None = None
    """`[1 + views, d]`"""

    @property
    def n_views(self) -> int:
        return len(self.probabilities) - 1

    @property
    def original(self) -> Tensor:
        return self.probabilities[0]

    def first(self, n_views: int) -> "Evidence":
        """The evidence that a run with fewer views would have had."""
        rows = slice(n_views + 1)
        return Evidence(
            self.head,
            self.raw[rows],
            self.probabilities[rows],
            None if self.seen is None else self.seen[rows],
            None if self.features is None else self.features[rows],
        )

    def mean(self, values: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Average `values` (by default the probabilities) over the rows that saw each pixel.

        `weights` is `[..., 1 + views]`; its leading axes lead the result too. Where no row has
        weight, the result is the original's value.
        """
        values = self.probabilities if values is None else values
        if values.ndim > 2 and (weights is None or weights.ndim == 1):
            return self._mean_of_maps(values, [1.0] * len(values) if weights is None else weights.tolist())
        weights = values.new_ones(len(values)) if weights is None else weights.to(values)
        # Averaging offsets gives back the original exactly when the views agree with it.
        offsets = values - values[0]
        if self.seen is None:
            totals = weights.sum(-1).reshape(weights.shape[:-1] + (1,) * (values.ndim - 1))
        else:
            seen = self.seen.to(values.dtype)
            offsets *= seen
            totals = torch.tensordot(weights, seen, dims=1)
        summed: Tensor = torch.tensordot(weights, offsets, dims=1)
        return values[0] + summed / totals.clamp_min(torch.finfo(values.dtype).tiny)

    def _mean_of_maps(self, values: Tensor, weights: list[float]) -> Tensor:
        """Row by row: a copy of every map at once would cost more than the arithmetic."""
        summed = torch.zeros_like(values[0])
        totals = values.new_full(() if self.seen is None else self.seen.shape[1:], weights[0])
        for row, offset, seen in self._offsets(
            values, [row for row in range(1, len(values)) if weights[row]]
        ):
            summed.add_(offset, alpha=float(weights[row]))
            totals.add_(seen, alpha=float(weights[row]))
        return summed.div_(totals.clamp_min_(torch.finfo(values.dtype).tiny)).add_(values[0])

    def scatter(self) -> Tensor:
        """`[classes, *space]`: the views' summed squared distances from their mean.

        The original stands in where a view saw nothing.
        """
        if self.probabilities.ndim == 2:
            views = self.probabilities[1:]
            return (views - views.mean(0)).square().sum(0)
        summed, squares = torch.zeros_like(self.original), torch.zeros_like(self.original)
        for _, offset, _ in self._offsets(self.probabilities, range(1, 1 + self.n_views)):
            summed += offset
            squares.addcmul_(offset, offset)
        return squares.addcmul_(summed, summed, value=-1 / self.n_views)

    def _offsets(self, values: Tensor, rows: Iterable[int]) -> Iterator[tuple[int, Tensor, Tensor | float]]:
        """Each row less the original, zero where unseen, and what it saw. The rows share one buffer."""
        offset = torch.empty_like(values[0])
        for row in rows:
            torch.sub(values[row], values[0], out=offset)
            if self.seen is None:
                yield row, offset, 1.0
            else:
                # Bytes turn into floats several times faster than booleans do.
                seen = self.seen[row].view(torch.uint8).to(values.dtype)
                yield row, offset.mul_(seen), seen

    def filled(self, values: Tensor, filler: Tensor) -> Tensor:
        """`values`, with `filler` wherever a view saw nothing."""
        return values if self.seen is None else torch.where(self.seen, values, filler)

    def at_focus(self, values: Tensor) -> Tensor:
        """`[rows, classes, *space]` cut to `[rows, classes, pixels]`, on which views are judged."""
        return values.reshape(*values.shape[:2], -1)[:, :, self._focus]

    @cached_property
    def _focus(self) -> Tensor | slice:
        """The pixels that the original doubts. A plain mean would measure only the background."""
        pixels = self.original[0].numel()
        if pixels == 1 or self.head.is_values:
            return slice(None, None, -(-pixels // _MOST_FOCUS_PIXELS))
        margin = self.head.margin(self.original).flatten()
        doubtful = (margin <= margin.min().clamp_min(_DOUBTFUL_MARGIN)).nonzero()[:, 0]
        return doubtful[:: -(-len(doubtful) // _MOST_FOCUS_PIXELS)]

    @cached_property
    def focused(self) -> Tensor:
        """Probabilities at the focus. The original stands in where a view saw nothing."""
        focused = self.at_focus(self.probabilities)
        return focused if self.seen is None else torch.where(self.at_focus(self.seen), focused, focused[0])

    @cached_property
    def confidence(self) -> Floats | None:
        """Per view. Plain values have none."""
        if self.head.is_values:
            return None
        return _floats(self.head.confidence(self.focused[1:], dim=1).mean(1))

    @cached_property
    def distance(self) -> Floats:
        """Each view's cosine distance from the original."""
        vectors = _floats(self.focused.flatten(1) if self.features is None else self.features)
        if self.features is None and self.head.classes == 1:
            # Lone numbers all point one way; a second coordinate turns their size into an angle.
            other = np.ones_like(vectors) if self.head.is_values else 1 - vectors
            vectors = np.hstack([vectors, other])
        return cosine_distances(vectors[0], vectors[1:])

    @cached_property
    def roles(self) -> NDArray[np.intp]:
        """Each view's index in `selecttta.settings.ROLES`."""
        return assign_roles(self.confidence, self.distance)


def _floats(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
