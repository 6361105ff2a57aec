"""One input's answer, with the views behind it."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from selecttta.io.render import format_table, html_table, printable


@dataclass(frozen=True)
class ViewReport:
    """One view that ran."""

    name: str
    content: str | None
    """The altered input, where it is text."""
    label: str | None
    """The view's own answer. A view of a mask has none."""
    confidence: float | None
    similarity: float
    role: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction:
    """The mixed answer for one input. For a regression head, `probabilities` holds the values."""

    labels: Sequence[str]
    label: str
    probabilities: NDArray[np.float64]
    original_label: str
    original_probabilities: NDArray[np.float64]
    """From the one plain pass."""
    content: str | None
    views: tuple[ViewReport, ...]
    passes: int
    """Distinct items that the model ran for this input, the original included."""
    agreement: float | None
    """The share of views that give the final answer. None without views, and for plain values."""
    changed: bool
    """Whether the views changed the label or, for independent labels, any yes or no."""
    similarity_from: str
    """"features", or "outputs" for a model that has no features."""

    @property
    def score(self) -> float:
        return self._of(self.label, self.probabilities)

    def _of(self, label: str, scores: NDArray[np.float64]) -> float:
        """Names can repeat: ImageNet has two cranes."""
        return float(scores[[name == label for name in self.labels]].max())

    @property
    def n_views(self) -> int:
        return len(self.views)

    def _summary(self) -> str:
        answer = f"{self.label} {self.score:.3f}"
        if not self.views:
            return f"{answer} (one pass, no views)"
        before = self._of(self.original_label, self.original_probabilities)
        facts = [f"one pass: {self.original_label} {before:.3f}"]
        facts.append(f"{self.n_views} view{'s' * (self.n_views > 1)}")
        if self.agreement is not None:
            facts.append(f"{self.agreement:.0%} agree")
        if self.similarity_from == "outputs":
            facts.append("similarity from outputs")
        return f"{answer} ({'; '.join(facts)})"

    def _rows(self) -> list[list[str]]:
        rows = [["role", "votes", "view", "label", "confidence", "similarity", "input"]]
        for view, votes in Counter(self.views).items():
            confidence = "-" if view.confidence is None else f"{view.confidence:.3f}"
            cells = [view.name, view.label or "-", confidence, f"{view.similarity:.4f}", view.content or ""]
            rows.append([view.role, str(votes), *cells])
        return rows if self.content is not None else [row[:-1] for row in rows]

    def __repr__(self) -> str:
        lines = [] if self.content is None else [printable(self.content)]
        lines.append(printable(self._summary()))
        if self.views:
            lines.append(format_table(self._rows()))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        heading = f"<p>{html.escape(self.content or '')}<br><b>{html.escape(self._summary())}</b></p>"
        return heading + (html_table(self._rows()) if self.views else "")
