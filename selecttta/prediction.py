"""One input's answer, with the views behind it."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from selecttta.io.render import format_table, printable, render_page

Picture = Callable[[], bytes]
"""Makes a small JPEG. That waits until it is shown, as it takes longer than a small model's pass."""
_COUNTS_FROM = 0.005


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
    share: float | None = None
    """How much of the answer came from it. None unless the views were mixed by STTA."""
    picture: Picture | None = field(default=None, compare=False, repr=False)
    """The altered input, where it is an image."""
    similar_to: str = field(default="the original", compare=False, repr=False)

    @property
    def counted(self) -> bool:
        """Whether it had a say in the answer."""
        return self.share is None or self.share >= _COUNTS_FROM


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
    picture: Picture | None = None
    """The input, where it is an image that got views."""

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

    def __repr__(self) -> str:
        lines = [] if self.content is None else [printable(self.content)]
        lines.append(printable(self._summary()))
        if self.views:
            lines += [format_table(view_rows(self.views)), *legend(self.views)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        pictures = [("as given", self.picture)]
        return views_page(self._summary(), self.views, pictures, self.content)


def view_rows(views: Sequence[ViewReport]) -> list[list[str]]:
    """A header, and a row for each distinct view. Columns that no view fills are left out."""
    rows = [["role", "votes", "view", "label", "confidence", "similarity", "share", "input"]]
    for view, votes in Counter(views).items():
        confidence = "" if view.confidence is None else f"{view.confidence:.3f}"
        share = "" if view.share is None else f"{votes * view.share:4.0%}{' *' * view.counted}"
        cells = [view.name, view.label or "", confidence, f"{view.similarity:.4f}", share, view.content or ""]
        rows.append([view.role, str(votes), *cells])
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*filled, strict=True)]


def legend(views: Sequence[ViewReport]) -> list[str]:
    """The lines that explain a table of these views."""
    lines = [
        f"Similarity is to {views[0].similar_to}.",
        "Roles go by rank: gold is sure and similar, bonus only sure, potential only similar, risk neither.",
    ]
    if shares := [view.share for view in views if view.share is not None]:
        lines.append(f"* marks the views that counted. The original's share is {abs(1 - sum(shares)):.0%}.")
    return lines


def views_page(
    summary: str,
    views: Sequence[ViewReport],
    pictures: Sequence[tuple[str, Picture | None]],
    content: str | None = None,
) -> str:
    """For a notebook: the given pictures and those of the views, then their table and its legend."""
    figures: list[tuple[str, Picture | None, ViewReport | None]]
    figures = [(name, picture, None) for name, picture in pictures]
    figures += [(view.name, view.picture, view) for view in dict.fromkeys(views)]
    return render_page(
        __package__,
        "prediction.html",
        content=content,
        summary=summary,
        figures=[(name, b64encode(picture()).decode(), view) for name, picture, view in figures if picture],
        rows=view_rows(views),
        legend=legend(views) if views else (),
    )
