"""The answer that an item ends with, and the views behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor

from selecttta.method.adapter import Adapter
from selecttta.method.copies import Reading
from selecttta.method.evidence import Evidence
from selecttta.method.heads import Head
from selecttta.method.roles import Floats
from selecttta.prediction import Prediction, ViewReport
from selecttta.settings import ROLES


class ViewRun(NamedTuple):
    """What is kept of a copy once it has run."""

    name: str
    item: Any
    is_new: bool
    """Whether it differs from the item and from the item's earlier copies."""
    is_repair: bool


@dataclass(eq=False)
class Outcome:
    """It holds every view's output, and its neighbours', so keep the `prediction()` and let it go."""

    adapter: Adapter
    item: Any
    reading: Reading
    """The first pass."""
    views: Sequence[ViewRun]
    shared: Evidence
    """Of all the items that were mixed together."""
    place: int
    """Which of them this is."""
    trials: int
    shares: Callable[[], Floats] | None
    """Gives each view's part in each answer, if STTA mixed them."""

    @property
    def head(self) -> Head:
        return self.shared.head

    @cached_property
    def evidence(self) -> Evidence:
        return self.shared.of(self.place)

    @property
    def probabilities(self) -> Tensor:
        """The answer, `[classes, *space]`."""
        return self.shared.answer[:, self.place]

    @property
    def output(self) -> Tensor:
        """The answer in the model's own terms: untouched without views, else in float32 or better."""
        return self.shared.outputs[self.place] if self.views else self.reading.raw

    @property
    def n_views(self) -> int:
        return len(self.views)

    @property
    def passes(self) -> int:
        return self.passes_for(self.n_views)

    def passes_for(self, n_views: int) -> int:
        """How many distinct items the original and the first views make."""
        return 1 + self.trials + sum(view.is_new for view in self.views[:n_views])

    @property
    def labels(self) -> Sequence[str]:
        return self.head.names(self.adapter.labels)

    def view_reports(self, *, pictures: bool = False) -> tuple[ViewReport, ...]:
        if not self.views:
            return ()
        shared, labels, place = self.shared, self.labels, self.place
        confidence, distance = shared.confidence, shared.distance
        similar_to = shared.judge.similar_to(shared)
        weights = None if self.shares is None else self.shares()[place].tolist()
        return tuple(
            ViewReport(
                view.name,
                self.adapter.describe(view.item),
                labels[shared.verdicts[place][0][1 + index]] if self.reading.raw.ndim == 1 else None,
                None if confidence is None else float(confidence[place, index]),
                1 - float(distance[place, index]),
                ROLES[shared.roles[place, index]],
                None if weights is None else weights[index],
                self.adapter.picture(view.item) if pictures else None,
                similar_to,
            )
            for index, view in enumerate(self.views)
        )

    def prediction(self, *, pictures: bool = False) -> Prediction:
        """The small record of this answer."""
        original, mixed = (each[self.place].copy() for each in self.shared.on_host)
        (leaders, agrees), labels = self.shared.verdicts[self.place], self.labels
        has_votes = bool(self.views) and not self.head.is_values
        return self.head.prediction(
            self.item,
            self.reading,
            labels=labels,
            label=labels[leaders[-1]],
            probabilities=mixed,
            original_label=labels[leaders[0]],
            original_probabilities=original,
            content=self.adapter.describe(self.item),
            picture=self.adapter.picture(self.item) if pictures and self.views else None,
            views=self.view_reports(pictures=pictures),
            passes=self.passes,
            agreement=sum(agrees[1:-1]) / self.n_views if has_votes else None,
            changed=has_votes and (not agrees[0] or leaders[0] != leaders[-1]),
            similarity_from="outputs" if self.reading.features is None else "features",
        )
