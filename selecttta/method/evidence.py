"""The registered outputs of an input and its views, and what can be read from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from selecttta.method.heads import Head
from selecttta.method.roles import Floats, assign_roles, cosine_distances
from selecttta.tensors import sent, unexpanded

_DOUBTFUL_MARGIN = 0.9
_MOST_FOCUS_PIXELS = 1024


class _Focus(NamedTuple):
    pixels: tuple[Any, ...]
    counts: list[int]
    """How many of the pixels belong to each input."""


@dataclass(eq=False)
class Row:
    """What the original or one view says."""

    raw: Tensor
    """`[classes, *space]`"""
    probabilities: Tensor
    seen: Tensor | None = None
    """Boolean `[*space]`, or None if it saw everything."""
    features: Tensor | None = None
    """`[d]`"""
    # Later views do not change these, so `Evidence` works each out once and leaves it here.
    confidence: Any = None
    distance: Any = None
    focus: _Focus | None = None

    def of(self, inputs: int | Tensor, on_host: int | list[int]) -> "Row":
        """Some of a joint row's inputs, named both for its device and for NumPy."""

        def outputs(joint: Tensor) -> Tensor:
            if isinstance(inputs, int):
                return joint[:, inputs]
            return joint.transpose(0, 1)[inputs].transpose(0, 1)

        raw, seen = outputs(self.raw), self.seen
        if seen is not None:
            shared = unexpanded(seen)
            seen = shared[0 if len(shared) == 1 else inputs].expand(raw.shape[1:])
        features = None if self.features is None else self.features[inputs]
        known = (None if each is None else each[on_host] for each in (self.confidence, self.distance))
        return Row(raw, outputs(self.probabilities), seen, features, *known)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What an aggregator works from. Row 0 is the original; the views follow in order."""

    head: Head
    rows: tuple[Row, ...]
    joint: bool = False
    """Whether it holds several inputs, so that one operation serves them all.

    They lie along the first axis of `*space`, and features, confidence, distance and roles gain
    an axis of inputs too. A plugin's aggregator always gets one input.
    """

    @property
    def n_views(self) -> int:
        return len(self.rows) - 1

    @property
    def original(self) -> Tensor:
        return self.rows[0].probabilities

    @cached_property
    def raw(self) -> Tensor:
        """`[1 + views, classes, *space]`"""
        return torch.stack([row.raw for row in self.rows])

    @cached_property
    def probabilities(self) -> Tensor:
        """`[1 + views, classes, *space]`"""
        return torch.stack([row.probabilities for row in self.rows])

    @cached_property
    def seen(self) -> Tensor | None:
        """Boolean `[1 + views, 1, *space]`, or None if every view saw everything."""
        if all(row.seen is None for row in self.rows):
            return None
        everything = torch.ones_like(self.original[0], dtype=torch.bool)
        return torch.stack([everything if row.seen is None else row.seen for row in self.rows])[:, None]

    @cached_property
    def features(self) -> Tensor | None:
        """`[1 + views, d]`"""
        return _features(self.rows) if self._has_features else None

    @property
    def _has_features(self) -> bool:
        return all(row.features is not None for row in self.rows)

    def first(self, n_views: int) -> "Evidence":
        """The evidence that a run with fewer views would have had."""
        return replace(self, rows=self.rows[: n_views + 1])

    def of(self, inputs: int | list[int]) -> "Evidence":
        """One input of joint evidence, or several."""
        index = inputs if isinstance(inputs, int) else sent(torch.tensor(inputs), self.original.device)
        return Evidence(
            self.head, tuple(row.of(index, inputs) for row in self.rows), isinstance(inputs, list)
        )

    def mean(self, values: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Average `values` (by default the probabilities) over the rows that saw each pixel.

        `weights` is `[..., 1 + views]`. Its leading axes lead the result too, or for joint evidence
        stand for the inputs. Where no row has weight, the result is the original's value.
        """
        rows: Sequence[Tensor] = (
            [row.probabilities for row in self.rows] if values is None else values.unbind()
        )
        weights = torch.ones(len(rows)) if weights is None else weights
        spread_over = (1,) * (rows[0].ndim - (2 if self.joint else 0))
        votes = weights.movedim(-1, 0).reshape(len(rows), *weights.shape[:-1], *spread_over)
        counts = votes.reshape(len(rows), -1).any(1).tolist()
        mean = rows[0]
        # A running mean reads each row once, and gives back the original exactly when the views agree.
        for row, share, counted in zip(rows[1:], self._shares(votes, rows[0]), counts[1:], strict=True):
            if counted:
                mean = mean.lerp(row, share) if mean is rows[0] else mean.lerp_(row, share)
        leading = () if self.joint else weights.shape[:-1]
        return mean.expand(*leading, *mean.shape).clone() if mean is rows[0] else mean

    def _shares(self, votes: Tensor, like: Tensor) -> Iterator[Tensor]:
        """Each view's weight, as a share of the weights up to its own."""
        votes, tiny = sent(votes.to(like.dtype), like.device), torch.finfo(like.dtype).tiny
        if all(row.seen is None for row in self.rows):
            yield from (votes / votes.cumsum(0).clamp_min_(tiny))[1:]
            return
        total = votes[0]
        for row, vote in zip(self.rows[1:], votes[1:], strict=True):
            weight = vote if row.seen is None else vote * unexpanded(row.seen)
            total = total + weight
            yield weight / total.clamp_min(tiny)

    def scatter(self) -> Tensor:
        """`[classes, *space]`: the views' summed squared distances from their mean.

        The original stands in where a view saw nothing.
        """
        offset, summed, squares = (torch.zeros_like(self.original) for _ in range(3))
        for row in self.rows[1:]:
            torch.sub(row.probabilities, self.original, out=offset)
            if row.seen is not None:
                offset *= unexpanded(row.seen).to(offset.dtype)
            summed += offset
            squares.addcmul_(offset, offset)
        return squares.addcmul_(summed, summed, value=-1 / self.n_views)

    def filled(self, values: Tensor, filler: Tensor) -> Tensor:
        """`values`, with `filler` wherever a view saw nothing."""
        return values if self.seen is None else torch.where(self.seen, values, filler)

    def at_focus(self, values: Tensor) -> Tensor:
        """`[..., *space]` cut to the `[..., pixels]` on which views are judged."""
        return values[..., *self._focus.pixels]

    @property
    def _focus(self) -> _Focus:
        original = self.rows[0]
        original.focus = original.focus or self._find_focus()
        return original.focus

    def _find_focus(self) -> _Focus:
        """The pixels that the original doubts. A plain mean would measure only the background."""
        space = self.original.shape[1:]
        inputs = space[0] if self.joint else 1
        if len(space) == self.joint:
            return _Focus((slice(None) if self.joint else None,), [1] * inputs)
        if self.head.is_values:
            doubtful = torch.ones_like(self.original[0], dtype=torch.bool).reshape(inputs, -1)
        else:
            margin = self.head.margin(self.original).reshape(inputs, -1)
            doubtful = margin <= margin.amin(1, keepdim=True).clamp_min(_DOUBTFUL_MARGIN)
        # Each input keeps every so-manyth of them. A running count finds those without listing all.
        ranks = doubtful.flatten().cumsum(0, dtype=torch.int32)
        bounds = pairwise([0, *ranks.reshape(inputs, -1)[:, -1].tolist()])
        wanted = [np.arange(start, stop, -((start - stop) // _MOST_FOCUS_PIXELS)) for start, stop in bounds]
        together = sent(torch.from_numpy(np.concatenate(wanted)).int(), ranks.device)
        places = torch.searchsorted(ranks, together, right=True)
        pixels = tuple(places // space[axis + 1 :].numel() % side for axis, side in enumerate(space))
        return _Focus(pixels, list(map(len, wanted)))

    @cached_property
    def focused(self) -> Tensor:
        """`[1 + views, classes, pixels]` at the focus. The original stands in where a view saw nothing."""
        return self._focused(self.rows[1:])

    def _focused(self, views: Sequence[Row]) -> Tensor:
        original = self.at_focus(self.original)
        cut = [(self.at_focus(row.probabilities), row.seen) for row in views]
        filled = (view if seen is None else view.where(self.at_focus(seen), original) for view, seen in cut)
        return torch.stack([original, *filled])

    @cached_property
    def confidence(self) -> Floats | None:
        """Per view. Plain values have none."""
        return None if self.head.is_values else self._per_view("confidence", self._confidence_of)

    @cached_property
    def distance(self) -> Floats:
        """Each view's cosine distance from the original."""
        return self._per_view("distance", self._distance_of)

    def _per_view(self, name: str, measure: Callable[[Sequence[Row]], Floats]) -> Floats:
        if new := [row for row in self.rows[1:] if getattr(row, name) is None]:
            for row, values in zip(new, measure(new).T, strict=True):
                setattr(row, name, values)
        return np.array([getattr(row, name) for row in self.rows[1:]]).T

    def _confidence_of(self, views: Sequence[Row]) -> Floats:
        counts = np.array(self._focus.counts)
        per_pixel = self.head.confidence(self._focused(views)[1:], dim=1).cpu().double().numpy()
        means: Floats = (np.add.reduceat(per_pixel, counts.cumsum() - counts, axis=1) / counts).T
        return means if self.joint else means[0]

    def _distance_of(self, views: Sequence[Row]) -> Floats:
        if self._has_features:
            return cosine_distances(_features([self.rows[0], *views]))
        outputs = self._focused(views)
        if self.head.classes == 1:
            # Lone numbers all point one way; a second coordinate turns their size into an angle.
            outputs = torch.cat(
                [outputs, torch.ones_like(outputs) if self.head.is_values else 1 - outputs], 1
            )
        # Zeros change no cosine, so inputs with fewer pixels can be padded.
        padded = pad_sequence(list(outputs.movedim(2, 0).split(self._focus.counts)), batch_first=True)
        vectors = padded.permute(0, 2, 3, 1).flatten(2)
        return cosine_distances(vectors if self.joint else vectors[0])

    @cached_property
    def roles(self) -> NDArray[np.intp]:
        """Each view's index in `selecttta.settings.ROLES`."""
        return assign_roles(self.confidence, self.distance)


def _features(rows: Sequence[Row]) -> Tensor:
    return torch.stack([row.features for row in rows if row.features is not None], dim=-2)
