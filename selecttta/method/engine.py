"""The one path: first pass, views where they are needed, registration, roles, mixing."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from selecttta.errors import InputError, ModelError, ViewError
from selecttta.forward import TooLargeError
from selecttta.method import gate as adaptive
from selecttta.method.adapter import Adapter, Reading
from selecttta.method.evidence import Evidence, Row
from selecttta.method.heads import Head
from selecttta.method.mixing import JOINT_AGGREGATORS, Aggregator, keep_label, stta
from selecttta.method.outcome import Answers, Outcome, ViewRun
from selecttta.method.views import Repair, View, generator_for, take_turns
from selecttta.settings import Settings
from selecttta.tensors import grouped, stacked

_FIRST_STREAMED_WINDOW = 32


class _Made(View):
    """A copy that a repair has already made."""

    def __init__(self, name: str, item: Any) -> None:
        self.name, self.item = name, item

    def apply(self, item: Any, rng: object) -> Any:
        return self.item


@dataclass(eq=False)
class _Case:
    """An input that may get views."""

    adapter: Adapter
    item: Any
    reading: Reading
    plan: Sequence[View]
    repairs: int = 0
    """How many views at the head of the plan are repaired copies."""
    damage: float = 0.0
    views: list[ViewRun] = field(default_factory=list)
    keys_run: set[bytes] = field(default_factory=set)
    outcome: Outcome = field(init=False)

    @cached_property
    def key(self) -> bytes:
        return self.adapter.key(self.item)

    def kind(self) -> Hashable:
        """Equal for cases that can share a cohort."""
        raw, features = self.reading
        return raw.shape, raw.dtype, None if features is None else features.shape, self.repairs, self.damage

    def note_key(self, key: bytes) -> bool:
        """Whether a view with this key differs from the input and from its earlier views."""
        is_new = key != self.key and key not in self.keys_run
        self.keys_run.add(key)
        return is_new


@dataclass(eq=False)
class _Cohort:
    """Inputs that take each step together, so that a step costs a few operations for all of them."""

    cases: Sequence[_Case]
    adaptive: bool
    evidence: Evidence
    mixed: Tensor

    @property
    def items(self) -> list[Any]:
        return [case.item for case in self.cases]

    @property
    def plan(self) -> Sequence[View]:
        """The first case's. The others differ only in what their repaired copies hold."""
        return self.cases[0].plan

    def next_round(self) -> range:
        done, planned = self.evidence.n_views, len(self.plan)
        return range(done, min(done + adaptive.round_size(planned), planned) if self.adaptive else planned)

    def release(self, going_on: Sequence[bool]) -> bool:
        """Give the other cases their outcomes and drop them. Returns whether any case is left."""
        answers = Answers(self.evidence, self.mixed)
        for place, case in enumerate(self.cases):
            if not going_on[place]:
                case.outcome = Outcome(
                    case.adapter, case.item, case.reading, case.damage, case.views, answers, place
                )
        staying = [place for place, goes_on in enumerate(going_on) if goes_on]
        if 0 < len(staying) < len(self.cases):
            self.cases = [self.cases[place] for place in staying]
            self.evidence = self.evidence.of(staying)
        return bool(staying)

    def add_views(self, views: Sequence[View], readings: Sequence[Sequence[Reading]]) -> None:
        """Register each view's readings, one per case, and add them to the evidence."""
        expected, items = self.cases[0].reading.raw.shape, self.items
        restored = [
            view.restore_batch([raw for raw, _ in each], items)
            for view, each in zip(views, readings, strict=True)
        ]
        for view, (raw, _) in zip(views, restored, strict=True):
            if raw.shape[1:] != expected:
                raise ModelError(
                    f"the output for the view {view.name} has shape {tuple(raw.shape[1:])} and cannot be "
                    f"registered to the original's {tuple(expected)}"
                )
        rows = _joint_rows(self.evidence.head, restored, readings)
        self.evidence = replace(self.evidence, rows=self.evidence.rows + rows)


@dataclass(frozen=True)
class Engine:
    """Runs items through a model with TTA. It keeps nothing between calls, so threads can share it."""

    adapter: Adapter
    settings: Settings
    views: Sequence[View]
    repairs: Sequence[Repair]
    aggregator: Aggregator
    options: Mapping[str, Any] = field(default_factory=dict)
    """The task's own keywords, as `wrap` got them."""

    def run(self, items: Iterable[Any]) -> Iterator[Outcome]:
        """One Outcome per item, in order and lazily. Items are what `adapter.read` returns."""
        for window in self.windows(items):
            yield from self.run_together(window)

    def windows(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        """The items in the groups that are worked on together."""
        most = self.adapter.window
        # A stream starts with small windows, so that its first answers come soon.
        size = most if isinstance(items, Sized) else min(most, _FIRST_STREAMED_WINDOW)
        remaining = iter(items)
        while window := list(itertools.islice(remaining, size)):
            yield window
            size = min(most, 2 * size)

    def identity(self) -> str | None:
        """Equal for engines that give equal answers. None where a part is an arbitrary object."""
        named = all(isinstance(part, str) for part in (*self.settings.views, self.settings.aggregate))
        if not named or (model := self.adapter.fingerprint()) is None:
            return None
        return repr((model, self.adapter.outputs, self.adapter.labels, self.settings, self.options))

    def mix(self, evidence: Evidence, damage: float = 0.0) -> Tensor:
        """The answer that these settings draw from the evidence."""
        if not evidence.n_views:
            return evidence.original
        settings = self.settings
        if damage:
            settings = replace(settings, alpha=settings.alpha * (1 - damage))
        if evidence.joint and self.aggregator not in JOINT_AGGREGATORS:
            inputs = map(evidence.of, range(evidence.original.shape[1]))
            mixed = stacked([self.aggregator(each, settings) for each in inputs]).transpose(0, 1)
        else:
            mixed = self.aggregator(evidence, settings)
        return keep_label(evidence, mixed) if settings.keep_label else mixed

    def passes_gate(self, outcome: Outcome, gate: float) -> bool:
        """Whether an adaptive run gives the input views. Plain values and damaged inputs always get them."""
        if outcome.head.is_values or outcome.damage:
            return True
        return self._in_doubt([outcome.item], outcome.head, outcome.original[:, None], gate)[0]

    def run_together(self, items: list[Any]) -> Iterable[Outcome]:
        """As `run`, for one window of any size. It is halved if its views do not fit in the device."""
        try:
            return self._run_window(items)
        except torch.OutOfMemoryError:
            if len(items) == 1:
                raise TooLargeError(
                    "one input does not fit in the device's memory; shrink it or its tile, or use fewer views"
                ) from None
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return itertools.chain.from_iterable(map(self.run_together, halves))

    def _run_window(self, items: list[Any]) -> list[Outcome]:
        known: dict[bytes, Reading] = {}
        readings = _read(self.adapter.run, items, self._keys(items), known)
        turns = take_turns(self.views, self.settings.n_views)
        cases = [self._plan(item, reading, turns) for item, reading in zip(items, readings, strict=True)]
        cohorts = [self._cohort(alike) for alike in grouped(cases, _Case.kind)]
        while cohorts := [cohort for cohort in cohorts if cohort.release(self._want_more(cohort))]:
            self._run_round(cohorts, known)
        return [case.outcome for case in cases]

    def _plan(self, item: Any, reading: Reading, turns: Sequence[View]) -> _Case:
        proposals = [] if self.settings.n_views == 0 else [repair.propose(item) for repair in self.repairs]
        repaired = [_Made(*copy) for proposal in proposals for copy in proposal.views]
        if not repaired:
            return _Case(self.adapter, item, reading, turns)
        # Random edits of a damaged input keep its damage, and would outvote the repairs.
        plan = [*repaired, *(view for view in self.views if not view.random)][: self.settings.n_views]
        damage = max(proposal.damage for proposal in proposals)
        return _Case(self.adapter, item, reading, plan, len(repaired), damage)

    def _cohort(self, cases: Sequence[_Case]) -> _Cohort:
        readings = [case.reading for case in cases]
        head = Head(self.adapter.outputs, len(readings[0].raw))
        rows = _joint_rows(head, [(stacked([raw for raw, _ in readings]), None)], [readings])
        is_adaptive = self.settings.adaptive and not (head.is_values or cases[0].repairs)
        return _Cohort(cases, is_adaptive, Evidence(head, rows, joint=True), rows[0].probabilities)

    def _in_doubt(self, items: Sequence[Any], head: Head, originals: Tensor, gate: float) -> list[bool]:
        return self.adapter.worth_more_views(items, self.adapter.margin(head, originals) < gate, originals)

    def _want_more(self, cohort: _Cohort) -> list[bool]:
        evidence, planned = cohort.evidence, len(cohort.plan)
        if evidence.n_views == planned or not cohort.adaptive:
            return [evidence.n_views < planned] * len(cohort.cases)
        if not evidence.n_views:
            return self._in_doubt(cohort.items, evidence.head, evidence.original, self.settings.gate)
        views_weight = 1 - self.settings.alpha if self.aggregator is stta else 1.0
        unsettled = adaptive.unsettled(evidence, cohort.mixed, planned, views_weight)
        return self.adapter.worth_more_views(cohort.items, unsettled, cohort.mixed)

    def _run_round(self, cohorts: Sequence[_Cohort], known: dict[bytes, Reading]) -> None:
        steps = [(case, index) for each in cohorts for index in each.next_round() for case in each.cases]
        copies = self._make(steps)
        try:
            keys = self._keys(copies)
        except InputError as error:
            raise ViewError(f"a view made something that the model cannot take: {error}") from None
        readings = iter(_read(self.adapter.run_views, copies, keys, known))
        for position, (case, index) in enumerate(steps):
            is_new = keys is None or case.note_key(keys[position])
            case.views.append(ViewRun(case.plan[index].name, self.adapter.describe(copies[position]), is_new))
        for cohort in cohorts:
            views = [cohort.plan[index] for index in cohort.next_round()]
            cohort.add_views(views, [list(itertools.islice(readings, len(cohort.cases))) for _ in views])
            cohort.mixed = self.mix(cohort.evidence, cohort.cases[0].damage)

    def _make(self, steps: Sequence[tuple[_Case, int]]) -> list[Any]:
        """The altered copies. Each view gets all its inputs in one call."""
        made: dict[tuple[_Case, int], Any] = {}
        idle = generator_for(self.settings.seed, b"", 0)  # for the views that draw nothing
        for group in grouped(steps, lambda step: id(step[0].plan[step[1]])):
            view = group[0][0].plan[group[0][1]]
            if view.repeats:
                rngs = [generator_for(self.settings.seed, case.key, index) for case, index in group]
            else:
                rngs = [idle] * len(group)
            copies = view.apply_batch([case.item for case, _ in group], rngs)
            if len(copies) != len(group):
                raise ViewError(f"the view {view.name} made {len(copies)} copies of {len(group)} inputs")
            made.update(zip(group, copies, strict=True))
        return [made[step] for step in steps]

    def _keys(self, items: Sequence[Any]) -> list[bytes] | None:
        return [self.adapter.key(item) for item in items] if self.adapter.merge_identical else None


def _joint_rows(
    head: Head, outputs: Sequence[tuple[Tensor, Tensor | None]], readings: Sequence[Sequence[Reading]]
) -> tuple[Row, ...]:
    """A row for each batch of registered outputs `[inputs, classes, *space]` with what they saw."""
    rows = []
    probabilities = head.of_batches([raw for raw, _ in outputs])
    for (raw, seen), converted, each in zip(outputs, probabilities, readings, strict=True):
        vectors = [features for _, features in each if features is not None]
        features = stacked(vectors) if len(vectors) == len(each) else None
        rows.append(Row(raw.transpose(0, 1), converted.transpose(0, 1), seen, features))
    return tuple(rows)


def _read(
    run: Callable[[Sequence[Any]], Sequence[Reading]],
    items: Sequence[Any],
    keys: Sequence[bytes] | None,
    known: dict[bytes, Reading],
) -> Sequence[Reading]:
    """A reading per item. What has been run once in this window is not run again."""
    new = {key: item for key, item in zip(keys or (), items, strict=False) if key not in known}
    wanted = items if keys is None else list(new.values())
    readings = run(wanted) if wanted else []
    if len(readings) != len(wanted):
        raise ModelError(f"the model returned {len(readings)} outputs for {len(wanted)} inputs")
    if keys is None:
        return readings
    known.update(zip(new, readings, strict=True))
    return [known[key] for key in keys]
