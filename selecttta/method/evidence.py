"""The registered outputs of some inputs and their views, and what can be read from them.

Outputs are `[classes, inputs, *space]` and scores `[inputs, views]`, even for one input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta.method.focus import Focus
from selecttta.method.heads import Head
from selecttta.method.roles import Floats, assign_roles
from selecttta.tensors import sent, unexpanded


class Row(NamedTuple):
    """What the originals say, or one view of each."""

    raw: Tensor
    probabilities: Tensor
    seen: Tensor | None = None
    """Boolean `[inputs, *space]`, or None if the view saw everything."""
    features: Tensor | None = None
    """`[inputs, d]`"""

    def of(self, inputs: slice | Tensor) -> "Row":
        raw, probabilities = (each.transpose(0, 1)[inputs].transpose(0, 1) for each in self[:2])
        seen = None if self.seen is None else unexpanded(self.seen)
        if seen is not None:
            seen = (seen if len(seen) == 1 else seen[inputs]).expand(raw.shape[1:])
        return Row(raw, probabilities, seen, None if self.features is None else self.features[inputs])


class _Judge(Protocol):
    def similar_to(self, evidence: "Evidence") -> str: ...

    def confidence(self, evidence: "Evidence") -> Floats: ...

    def distance(self, evidence: "Evidence") -> Floats: ...

    def trust(self, evidence: "Evidence") -> Floats: ...

    def verdict(self, evidence: "Evidence", blended: Tensor) -> Tensor: ...

    def votes(self, evidence: "Evidence") -> Floats: ...


@dataclass(eq=False)
class Evidence:
    """What an aggregator works from. Row 0 is the originals; the views follow in order."""

    head: Head
    judge: _Judge
    rows: tuple[Row, ...]
    damage: Floats
    """Of each input, from 0 to 1."""
    answer: Tensor
    """What the engine has mixed from the rows so far."""
    focus: Focus
    _scores: dict[str, Floats]
    """The confidences and distances of the views that have been judged. Later views do not change them."""

    @classmethod
    def begin(cls, head: Head, judge: _Judge, rows: Sequence[Row], damage: Floats) -> "Evidence":
        original = rows[0].probabilities
        return cls(head, judge, tuple(rows), damage, original, Focus(head, original), {})

    def first(self, n_views: int) -> "Evidence":
        """The evidence that a run with fewer views would have had."""
        scores = {name: known[:, :n_views] for name, known in self._scores.items()}
        return replace(self, rows=self.rows[: n_views + 1], _scores=scores)

    def of(self, inputs: int | list[int]) -> "Evidence":
        """One of the inputs, or several."""
        here = slice(inputs, inputs + 1) if isinstance(inputs, int) else inputs
        there = here if isinstance(here, slice) else sent(torch.tensor(here), self.original.device)
        fewer = self.begin(self.head, self.judge, [row.of(there) for row in self.rows], self.damage[here])
        scores = {name: known[here] for name, known in self._scores.items()}
        return replace(fewer, answer=self.answer[:, there], _scores=scores)

    def at(self, places: Tensor) -> "Evidence":
        """The places where a boolean `[*space]` is true, in a line."""
        rows = [
            Row(raw[..., places], probabilities[..., places], None if seen is None else seen[..., places])
            for raw, probabilities, seen, _ in self.rows
        ]
        return self.begin(self.head, self.judge, rows, self.damage)

    @property
    def n_views(self) -> int:
        return len(self.rows) - 1

    @property
    def original(self) -> Tensor:
        return self.rows[0].probabilities

    @cached_property
    def raw(self) -> Tensor:
        """`[1 + views, classes, inputs, *space]`"""
        return torch.stack([row.raw for row in self.rows])

    @cached_property
    def probabilities(self) -> Tensor:
        """`[1 + views, classes, inputs, *space]`"""
        return torch.stack([row.probabilities for row in self.rows])

    @cached_property
    def seen(self) -> Tensor | None:
        """Boolean `[1 + views, 1, inputs, *space]`, or None if every view saw everything."""
        if all(row.seen is None for row in self.rows):
            return None
        everything = torch.ones_like(self.original[0], dtype=torch.bool)
        return torch.stack([everything if row.seen is None else row.seen for row in self.rows])[:, None]

    @cached_property
    def features(self) -> Tensor | None:
        """`[inputs, 1 + views, d]`"""
        found = [row.features for row in self.rows if row.features is not None]
        return torch.stack(found, 1) if len(found) == len(self.rows) else None

    @cached_property
    def focused(self) -> Tensor:
        """`[1 + views, classes, places]` at the focus. The original stands in where a view saw nothing."""
        original, *views = (self.focus.of(row.probabilities) for row in self.rows)
        for index, row in enumerate(self.rows[1:]):
            if row.seen is not None:
                views[index] = views[index].where(self.focus.of(row.seen), original)
        return torch.stack([original, *views])

    def filled(self, values: Tensor, filler: Tensor) -> Tensor:
        """`values`, with `filler` wherever a view saw nothing."""
        return values if self.seen is None else torch.where(self.seen, values, filler)

    def mean(self, values: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Average `values` (by default the probabilities) over the rows that saw each place.

        `weights` is `[1 + views]`, or `[..., inputs, 1 + views]`, whose leading axes lead the result.
        Where no row has weight, the result is the original's value.
        """
        rows = tuple(row.probabilities for row in self.rows) if values is None else values.unbind()
        weights = torch.atleast_2d(torch.ones(len(rows)) if weights is None else weights)
        *leading, inputs, _ = weights.shape
        votes = weights.movedim(-1, 0).reshape(len(rows), *leading, 1, inputs, *[1] * (rows[0].ndim - 2))
        counts, mean = votes.flatten(1).any(1).tolist(), rows[0]
        # A running mean reads each row once, and gives back the original exactly when the views agree.
        for row, share, counted in zip(rows[1:], self._shares(votes, rows[0]), counts[1:], strict=True):
            if counted:
                mean = mean.lerp(row, share) if mean is rows[0] else mean.lerp_(row, share)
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

    def _judged(self, name: str) -> Floats:
        known = self._scores.get(name, np.empty((len(self.damage), 0)))
        if new := self.rows[1 + known.shape[1] :]:
            scores = getattr(self.judge, name)(replace(self, rows=(self.rows[0], *new), _scores={}))
            known = np.concatenate([known, scores], axis=1)
            self._scores = self._scores | {name: known}
        return known

    @property
    def confidence(self) -> Floats | None:
        """Plain values have none."""
        return None if self.head.is_values else self._judged("confidence")

    @property
    def distance(self) -> Floats:
        return self._judged("distance")

    @cached_property
    def roles(self) -> NDArray[np.intp]:
        """Each view's index in `selecttta.settings.ROLES`. A lone view is gold, and needs no judging."""
        if self.n_views == 1:
            return np.zeros((len(self.damage), 1), np.intp)
        return assign_roles(self.confidence, self.distance)

    # What one input's outcome asks for is worked out for all, as an operation costs more than its numbers.

    @cached_property
    def outputs(self) -> Sequence[Tensor]:
        """Each input's answer in the model's own terms."""
        return self.head.raw_like(self.answer, self.original, self.rows[0].raw).unbind(1)

    @cached_property
    def on_host(self) -> list[Floats]:
        """The originals and the answers, each `[inputs, classes, *space]`."""
        return [each.transpose(0, 1).cpu().double().numpy() for each in (self.original, self.answer)]

    @cached_property
    def verdicts(self) -> list[tuple[list[int], list[bool]]]:
        """Per input, for each row and then the answer: its leader, and whether it decides as the answer."""
        rows = torch.cat([self.probabilities, self.answer[None]])
        decisions = self.head.decisions(rows, dim=1).movedim(2, 0).flatten(2)
        leaders = self.head.leader(rows, dim=1).movedim(2, 0).flatten(2)[..., 0]
        return list(zip(leaders.tolist(), (decisions == decisions[:, -1:]).all(2).tolist(), strict=True))
