"""The figures of a study: each method beside one pass, and the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from selecttta.evaluation.breakdown import Kind
from selecttta.evaluation.paired import FEWEST_CHANGES, SIGNIFICANT, Change
from selecttta.evaluation.scorers import Scorer
from selecttta.evaluation.traces import Lead
from selecttta.io.writer import plain
from selecttta.method.roles import Floats

REPORT_VERSION = 2
CURVE = "number of views"
"""The group of results that is plotted against the number of views."""
_ENOUGH_FOR_RARE_LOSSES = 50
_SPELT_OUT = {"mae": "mean absolute error", "f1": "F1", "iou": "IoU", "dice": "Dice"}


@dataclass(frozen=True, eq=False)
class Result:
    """One method beside one pass."""

    group: str
    name: str
    metrics: dict[str, float]
    change: Change
    """In the headline metric."""
    passes: float
    seconds: float | None
    """Per input. None where the method's answers were derived from another's run."""
    settings: Mapping[str, Any]
    values: Floats
    """The headline figure of each example."""
    by_seed: Sequence[float]
    """The change with each seed alone."""


class Changed(NamedTuple):
    """An example whose answer changed, as it is shown."""

    effect: str
    input: str
    truth: str
    before: str
    after: str
    lead: Lead | None


@dataclass(repr=False, kw_only=True)
class Figures:
    """All that a study found."""

    title: str
    scorer: Scorer
    results: list[Result]
    """One pass first, then the method that the verdict is about."""
    notes: list[str]
    rows: Sequence[Mapping[str, Any]]
    """One per example."""
    changed: Sequence[Changed]
    """The largest changes first."""
    kinds: Sequence[Kind]
    classes: Sequence[Mapping[str, Any]]
    reliability: Mapping[str, Sequence[tuple[float, float, int]]]
    origin: Mapping[str, Any]
    """The model, data, settings, seeds and versions."""
    roles: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    config: Mapping[str, Any] | None = None
    """The keywords of `wrap` that `tune` recommends."""
    advice: str = ""

    def __post_init__(self) -> None:
        one_pass, main = self.results[:2]
        if len(main.by_seed) > 1:
            alone = ", ".join(self.shown(each, "+") for each in main.by_seed)
            self.notes.append(
                f"With each seed alone, the change is {alone}. Methods show their means over the seeds. "
                "Kinds, classes and changed answers are of the first."
            )
        if 0 < (changed := int((main.values != one_pass.values).sum())) < FEWEST_CHANGES:
            self.notes.append(f"Only {changed} got better or worse, and a verdict needs {FEWEST_CHANGES}.")
        elif (
            self._helps
            and changed < _ENOUGH_FOR_RARE_LOSSES
            and (np.r_[main.values, one_pass.values] % 1).any()
        ):
            # A rarer loss is missed by more studies than may wrongly say "helps".
            rarity = 1 - (SIGNIFICANT / 2) ** (1 / changed)
            self.notes.append(
                f"With {changed} changed examples, a large loss on up to {rarity:.0%} of such inputs "
                "could have gone unseen. The verdict assumes that there is none."
            )

    @property
    def _helps(self) -> bool:
        change = self.results[1].change
        return change.low > 0 if self.scorer.higher_is_better else change.high < 0

    @property
    def examples(self) -> int:
        return len(self.rows)

    @property
    def findings(self) -> list[str]:
        """A sentence on each kind of repair and of view."""
        return [kind.sentence for kind in self.kinds]

    @property
    def verdict(self) -> str:
        one_pass, main = self.results[:2]
        change, headline = main.change, self.scorer.headline
        finding = "No measurable difference"
        if not change.low <= 0 <= change.high:
            finding = "TTA helps" if self._helps else "TTA hurts"
        before, after = (self.shown(result.metrics[headline]) for result in (one_pass, main))
        return (
            f"{finding}: {in_words(headline)} {before} -> {after} on {self.examples} examples, a change of "
            f"{self.shown_change(change)} (p = {shown_p(change)}), for {main.passes:.2f} passes per input."
            f" {self.advice}"
        ).strip()

    def shown(self, value: float, sign: str = "") -> str:
        scaled, digits = (100 * value, 2) if self.scorer.is_share else (value, 4)
        # Rounding must not move the end of an interval onto zero.
        return f"{scaled:{sign}.1g}" if scaled and not round(scaled, digits) else f"{scaled:{sign}.{digits}f}"

    def shown_change(self, change: Change) -> str:
        mean, low, high = (self.shown(value, "+") for value in change[:3])
        return f"{mean} [{low}, {high}]"

    def figures(self, result: Result) -> dict[str, Any]:
        change = result.change
        better, worse = change[4:] if self.scorer.higher_is_better else change[4:][::-1]
        figures = {
            **result.settings,
            **result.metrics,
            **{"change": change.mean, "change_low": change.low, "change_high": change.high},
            **{"p_value": change.p_value, "fixed": better, "broken": worse},
            **{"passes": result.passes, "seconds_per_input": result.seconds},
            **({"change_by_seed": result.by_seed} if len(result.by_seed) > 1 else {}),
        }
        return dict(plain(figures))

    def as_dict(self) -> dict[str, Any]:
        """Methods by name, each further group as a list, and then the study itself. Shares are fractions."""
        content: dict[str, Any] = {}
        for result in self.results:
            if result.group:
                content.setdefault(result.group, []).append({"name": result.name, **self.figures(result)})
            else:
                content[result.name] = self.figures(result)
        about = {"examples": self.examples, "metric": self.scorer.headline, "verdict": self.verdict}
        about |= {"notes": self.notes, "role_shares": self.roles, "config": self.config}
        about |= {"kinds": [kind._asdict() for kind in self.kinds], "classes": self.classes, **self.origin}
        return content | dict(plain(about | {"format_version": REPORT_VERSION, "rows": self.rows}))

    @cached_property
    def _content(self) -> dict[str, Any]:
        return self.as_dict()

    def __getitem__(self, name: str) -> Any:
        return self._content[name]


def in_words(metric: str) -> str:
    return " ".join(_SPELT_OUT.get(word, word) for word in metric.split("_"))


def shown_p(change: Change) -> str:
    """With as many digits as it takes to fall on the right side of 0.05."""
    texts = (f"{change.p_value:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if (float(text) < SIGNIFICANT) == (change.p_value < SIGNIFICANT))
