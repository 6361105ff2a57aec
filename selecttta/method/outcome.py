"""The answer that an input ends with, and the views behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor

from selecttta.errors import ModelError, OptionError
from selecttta.method.adapter import Adapter, Reading
from selecttta.method.evidence import Evidence
from selecttta.method.heads import Head
from selecttta.method.roles import Floats
from selecttta.prediction import Prediction, ViewReport
from selecttta.settings import ROLES


class ViewRun(NamedTuple):
    name: str
    content: str | None
    is_new: bool
    """Whether it differs from the input and from the input's earlier views."""


@dataclass(frozen=True, eq=False)
class Answers:
    """Those of inputs that were mixed together. Whatever one of them asks for is worked out for all."""

    evidence: Evidence
    mixed: Tensor
    """`[classes, inputs, *space]`"""

    @cached_property
    def outputs(self) -> Sequence[Tensor]:
        original = self.evidence.rows[0]
        return self.evidence.head.raw_like(self.mixed, original.probabilities, original.raw).unbind(1)

    @cached_property
    def scores(self) -> tuple[Floats, Floats]:
        """A classifier's original and mixed probabilities, each `[inputs, classes]`."""
        return self.evidence.original.T.cpu().double().numpy(), self.mixed.T.cpu().double().numpy()

    @cached_property
    def leaders(self) -> list[list[int]]:
        """Per input, each row's likeliest class."""
        return self.evidence.probabilities.argmax(1).T.tolist()

    @cached_property
    def agreements(self) -> list[list[bool]]:
        """Per input, whether each row gives the mixed answer."""
        decide = self.evidence.head.decisions
        return (decide(self.evidence.probabilities, dim=1) == decide(self.mixed)).all(1).T.tolist()


@dataclass(eq=False)
class Outcome:
    """It holds every view's output, and its neighbours', so keep the `prediction()` and let it go."""

    adapter: Adapter
    item: Any
    reading: Reading
    """The first pass."""
    damage: float
    views: Sequence[ViewRun]
    answers: Answers
    place: int
    """Which of the answers is this input's."""

    @property
    def head(self) -> Head:
        return self.answers.evidence.head

    @property
    def original(self) -> Tensor:
        return self.answers.evidence.original[:, self.place]

    @property
    def probabilities(self) -> Tensor:
        """The answer, `[classes, *space]`."""
        return self.answers.mixed[:, self.place]

    @property
    def n_views(self) -> int:
        return len(self.views)

    @property
    def passes(self) -> int:
        return self.passes_for(self.n_views)

    def passes_for(self, n_views: int) -> int:
        """How many distinct items the original and the first views make."""
        return 1 + sum(view.is_new for view in self.views[:n_views])

    @cached_property
    def evidence(self) -> Evidence:
        return self.answers.evidence.of(self.place)

    @property
    def output(self) -> Tensor:
        """The answer in the model's own terms: untouched without views, else in float32 or better."""
        return self.answers.outputs[self.place] if self.views else self.reading.raw

    @property
    def labels(self) -> Sequence[str]:
        labels = self.adapter.labels or [str(index) for index in range(self.head.classes)]
        if len(labels) != self.head.classes:
            raise OptionError(f"labels names {len(labels)} classes, but the model has {self.head.classes}")
        return labels

    def view_reports(self) -> tuple[ViewReport, ...]:
        if not self.views:
            return ()
        evidence, labels, place = self.answers.evidence, self.labels, self.place
        return tuple(
            ViewReport(
                view.name,
                view.content,
                labels[self.answers.leaders[place][1 + index]] if self.reading.raw.ndim == 1 else None,
                None if evidence.confidence is None else float(evidence.confidence[place, index]),
                1 - float(evidence.distance[place, index]),
                ROLES[evidence.roles[place, index]],
            )
            for index, view in enumerate(self.views)
        )

    def prediction(self) -> Prediction:
        """The small record of a classified input."""
        if self.reading.raw.ndim > 1:
            raise ModelError("this model returns a map, not one score per class; use `segment` for masks")
        original, mixed = (scores[self.place].copy() for scores in self.answers.scores)
        agreement, changed = None, False
        if self.views and not self.head.is_values:
            agrees = self.answers.agreements[self.place]
            agreement = sum(agrees[1:]) / self.n_views
            changed = not agrees[0] or bool(mixed.argmax() != original.argmax())
        return Prediction(
            labels=self.labels,
            probabilities=mixed,
            original_probabilities=original,
            content=self.adapter.describe(self.item),
            views=self.view_reports(),
            passes=self.passes,
            agreement=agreement,
            changed=changed,
            similarity_from="outputs" if self.reading.features is None else "features",
        )
