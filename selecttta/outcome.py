"""One input on its way through the engine, and the answer that it ends with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from selecttta.adapter import Adapter, Reading
from selecttta.errors import ModelError, OptionError
from selecttta.evidence import Evidence
from selecttta.heads import Head
from selecttta.prediction import Prediction, ViewReport
from selecttta.settings import ROLES


class _Row(NamedTuple):
    name: str
    content: str | None
    raw: Tensor
    probabilities: Tensor
    seen: Tensor | None
    features: Tensor | None
    is_new: bool


@dataclass(eq=False)
class Outcome:
    """It holds every view's output, so keep the `prediction()` and let the Outcome go."""

    adapter: Adapter
    item: Any
    reading: Reading
    """The first pass."""
    damage: float = 0.0
    probabilities: Tensor = field(init=False)
    """The answer so far, `[classes, *space]`."""

    def __post_init__(self) -> None:
        raw, features = self.reading
        self.head = Head(self.adapter.outputs, len(raw))
        self.original = self.probabilities = self.head.probabilities(raw)
        self._rows = [_Row("original", None, raw, self.original, None, features, True)]

    def add_view(self, name: str, item: Any, reading: Reading, seen: Tensor | None, is_new: bool) -> None:
        """Take in one view's registered reading. It is new unless an earlier row has the same item."""
        raw, features = reading
        if raw.shape != self.original.shape:
            raise ModelError(
                f"the output for the view {name} has shape {tuple(raw.shape)} and cannot be "
                f"registered to the original's {tuple(self.original.shape)}"
            )
        probabilities = self.head.probabilities(raw)
        self._rows.append(_Row(name, self.adapter.describe(item), raw, probabilities, seen, features, is_new))
        vars(self).pop("evidence", None)

    @property
    def n_views(self) -> int:
        return len(self._rows) - 1

    @property
    def passes(self) -> int:
        return self.passes_for(self.n_views)

    def passes_for(self, n_views: int) -> int:
        """How many distinct items the original and the first views make."""
        return sum(row.is_new for row in self._rows[: n_views + 1])

    @cached_property
    def evidence(self) -> Evidence:
        _, _, raw, probabilities, masks, vectors, _ = zip(*self._rows, strict=True)
        seen = None
        if any(mask is not None for mask in masks):
            everything = torch.ones_like(self.original[0], dtype=torch.bool)
            seen = torch.stack([everything if mask is None else mask for mask in masks])[:, None]
        features = None if any(vector is None for vector in vectors) else torch.stack(vectors)
        return Evidence(self.head, raw, torch.stack(probabilities), seen, features)

    @property
    def output(self) -> Tensor:
        """The answer in the model's own terms: untouched without views, else in float32 or better."""
        if not self.n_views:
            return self.reading.raw
        return self.head.raw_like(self.probabilities, self.original, self.reading.raw)

    @property
    def labels(self) -> Sequence[str]:
        labels = self.adapter.labels or [str(index) for index in range(self.head.classes)]
        if len(labels) != self.head.classes:
            raise OptionError(f"labels names {len(labels)} classes, but the model has {self.head.classes}")
        return labels

    def view_reports(self) -> tuple[ViewReport, ...]:
        if not self.n_views:
            return ()
        evidence, labels = self.evidence, self.labels
        return tuple(
            ViewReport(
                row.name,
                row.content,
                labels[int(row.probabilities.argmax())] if row.raw.ndim == 1 else None,
                None if evidence.confidence is None else float(evidence.confidence[index]),
                1 - float(evidence.distance[index]),
                ROLES[evidence.roles[index]],
            )
            for index, row in enumerate(self._rows[1:])
        )

    def prediction(self) -> Prediction:
        """The small record of a classified input."""
        if self.original.ndim > 1:
            raise ModelError("this model returns a map, not one score per class; use `segment` for masks")
        agreement, changed = None, False
        if self.n_views and not self.head.is_values:
            answer = self.head.decisions(self.probabilities)
            agrees = (self.head.decisions(self.evidence.probabilities, dim=1) == answer).all(1)
            agreement = agrees[1:].sum().item() / self.n_views
            changed = not agrees[0] or bool(self.probabilities.argmax() != self.original.argmax())
        return Prediction(
            labels=self.labels,
            probabilities=self.probabilities.cpu().double().numpy().copy(),
            original_probabilities=self.original.cpu().double().numpy().copy(),
            content=self.adapter.describe(self.item),
            views=self.view_reports(),
            passes=self.passes,
            agreement=agreement,
            changed=changed,
            similarity_from="outputs" if self.reading.features is None else "features",
        )
