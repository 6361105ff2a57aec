"""The figures of a study: each method beside one pass, and the verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from selecttta.evaluation.paired import LEVEL, Change
from selecttta.evaluation.scorers import Scorer
from selecttta.method.roles import Floats

REPORT_VERSION = 1
CURVE = "number of views"
"""The group of results that is plotted against the number of views."""
_MOST_METRICS_SHOWN = 8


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


@dataclass(repr=False)
class Figures:
    """All that a study found."""

    title: str
    examples: int
    scorer: Scorer
    results: list[Result]
    """One pass first, then the method that the verdict is about."""
    notes: list[str]
    changed: Sequence[tuple[str, ...]]
    reliability: Mapping[str, Sequence[tuple[float, float, int]]]
    roles: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    config: Mapping[str, Any] | None = None
    """The keywords of `wrap` that `tune` recommends."""
    advice: str = ""

    @property
    def verdict(self) -> str:
        one_pass, main = self.results[:2]
        change, headline = main.change, self.scorer.headline
        finding = "No measurable difference"
        if change.p_value < 1 - LEVEL:
            finding = "TTA helps" if (change.mean > 0) == self.scorer.higher_is_better else "TTA hurts"
        before, after = (self.shown(result.metrics[headline]) for result in (one_pass, main))
        return (
            f"{finding}: {headline} {before} -> {after} on {self.examples} examples, a change of "
            f"{self.shown_change(change)} (p = {change.p_value:.2g}), for {main.passes:.2f} passes per input."
            f" {self.advice}"
        ).strip()

    def shown(self, value: float, sign: str = "") -> str:
        return f"{100 * value:{sign}.2f}" if self.scorer.is_share else f"{value:{sign}.4f}"

    def shown_change(self, change: Change) -> str:
        mean, low, high = (self.shown(value, "+") for value in change[:3])
        return f"{mean} [{low}, {high}]"

    def figures(self, result: Result) -> dict[str, Any]:
        change = result.change
        better, worse = change[4:] if self.scorer.higher_is_better else change[4:][::-1]
        figures = {
            **result.metrics,
            **{"change": change.mean, "change_low": change.low, "change_high": change.high},
            **{"p_value": change.p_value, "fixed": better, "broken": worse},
            **{"passes": result.passes, "seconds_per_input": result.seconds},
        }
        finite = {
            name: None if value is None or math.isinf(value) else value for name, value in figures.items()
        }
        return {**result.settings, **finite}

    def as_dict(self) -> dict[str, Any]:
        """Methods by name, then each further group as a list. Shares are fractions."""
        content: dict[str, Any] = {}
        for result in self.results:
            if result.group:
                content.setdefault(result.group, []).append({"name": result.name, **self.figures(result)})
            else:
                content[result.name] = self.figures(result)
        about = {"examples": self.examples, "verdict": self.verdict, "notes": self.notes}
        about |= {"role_shares": self.roles, "config": self.config, "format_version": REPORT_VERSION}
        return content | about

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def tables(self) -> dict[str, list[list[str]]]:
        """Rows of text per group of results, and for the roles."""
        names = list(self.results[0].metrics)[:_MOST_METRICS_SHOWN]
        header = ["method", *names, "change [95% interval]", "p", "fixed", "broken", "passes", "ms"]
        tables: dict[str, list[list[str]]] = {}
        for result in self.results:
            figures, is_baseline = self.figures(result), result is self.results[0]
            row = [result.name, *(self._metric(name, result.metrics.get(name, math.nan)) for name in names)]
            compared = [self.shown_change(result.change), f"{figures['p_value']:.2g}"]
            row += [""] * 4 if is_baseline else [*compared, str(figures["fixed"]), str(figures["broken"])]
            row += [f"{result.passes:.2f}", "" if result.seconds is None else f"{1000 * result.seconds:.1f}"]
            tables.setdefault(result.group, [header]).append(row)
        tables = {
            group: rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]
            for group, rows in tables.items()
        }
        if self.roles:
            rows = [
                [role, f"{each['views']:.1%}", f"{each['empty']:.1%}"] for role, each in self.roles.items()
            ]
            tables["share of each role"] = [["role", "of all views", "inputs where it is empty"], *rows]
        return tables

    def _metric(self, name: str, value: float) -> str:
        if name.startswith("crossed"):
            return f"{value:g}"
        return f"{value:.4f}" if name == "log_loss" else self.shown(value)
