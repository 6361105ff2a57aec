"""The one path: first pass, copies where they are needed, registration, roles, mixing."""

import hashlib
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch

from selecttta.errors import InputError, ModelError, ViewError
from selecttta.forward import TooLargeError
from selecttta.method.adapter import Adapter
from selecttta.method.copies import Copy, Reading, Restored
from selecttta.method.evidence import Evidence, Row
from selecttta.method.heads import Head
from selecttta.method.judge import Judge
from selecttta.method.mixing import Aggregator, mix, shares, stta
from selecttta.method.views import Repair, Repairs, View, take_turns
from selecttta.outcome import Outcome, ViewRun
from selecttta.seeds import generator_for
from selecttta.settings import Settings
from selecttta.tensors import grouped, stacked
from selecttta.windows import in_windows


@dataclass(eq=False)
class _Case:
    """An item that may get views."""

    adapter: Adapter
    item: Any
    reading: Reading
    head: Head
    judge: Judge
    plan: Sequence[Copy | View]
    """Repaired copies, then the views that will make the others when their turn comes."""
    damage: float
    trials: int
    views: list[ViewRun] = field(default_factory=list)
    keys_run: set[bytes] = field(default_factory=set)
    outcome: Outcome = field(init=False)

    @cached_property
    def key(self) -> bytes:
        return self.adapter.key(self.item)

    @property
    def is_repaired(self) -> bool:
        return bool(self.plan) and isinstance(self.plan[0], Copy)

    def kind(self) -> Hashable:
        """Equal for cases that can share a cohort."""
        raw, features, _ = self.reading
        outputs = self.head, raw.shape, raw.dtype, getattr(features, "shape", None)
        return outputs, len(self.plan), self.is_repaired, self.judge

    def note(self, copy: Copy, key: bytes | None) -> None:
        is_new = key is None or (key != self.key and key not in self.keys_run)
        self.keys_run.add(key or b"")
        self.views.append(ViewRun(copy.name, copy.item, is_new, copy is self.plan[len(self.views)]))


@dataclass(eq=False)
class _Cohort:
    """Cases that take each step together, so that a step costs a few operations for all of them."""

    cases: Sequence[_Case]
    is_gated: bool
    evidence: Evidence

    def next_round(self) -> range:
        done, planned, gate = self.evidence.n_views, len(self.cases[0].plan), self.cases[0].adapter.gate
        return range(done, min(done + gate.round_size(planned), planned) if self.is_gated else planned)

    def release(self, going_on: Sequence[bool], rule: Settings | None) -> bool:
        """Give the other cases their outcomes and drop them. Returns whether any case is left."""
        shared = self.evidence
        weights = cache(partial(shares, shared, rule)) if rule else None
        for place, case in enumerate(self.cases):
            if not going_on[place]:
                case.outcome = Outcome(
                    case.adapter, case.item, case.reading, case.views, shared, place, case.trials, weights
                )
        staying = [place for place, goes_on in enumerate(going_on) if goes_on]
        if 0 < len(staying) < len(self.cases):
            self.cases, self.evidence = [self.cases[place] for place in staying], shared.of(staying)
        return bool(staying)

    def add_views(self, copies: Iterator[Copy], readings: Iterator[Reading]) -> None:
        """Take a copy and a reading for each view of the round and each case, and register them."""
        head, originals, aligned = self.evidence.head, self.evidence.rows[0].raw.transpose(0, 1), []
        for _ in self.next_round():
            made, read = [next(copies) for _ in self.cases], [next(readings) for _ in self.cases]
            raw, seen = head.align(made, read, originals)
            if raw.shape != originals.shape:
                raise ModelError(
                    f"the output for the view {made[0].name} has shape {tuple(raw.shape[1:])} and cannot be "
                    f"registered to the original's {tuple(originals.shape[1:])}"
                )
            aligned.append(((raw, seen), read))
        self.evidence = replace(self.evidence, rows=self.evidence.rows + _rows(head, aligned))


@dataclass(frozen=True)
class Engine:
    """Runs inputs through a model with TTA. It keeps nothing between calls, so threads can share it."""

    adapter: Adapter
    settings: Settings
    views: Sequence[View]
    repairs: Sequence[Repair]
    aggregator: Aggregator
    options: Mapping[str, Any] = field(default_factory=dict)
    """The task's own keywords, as `wrap` got them."""
    copies_may_coincide: bool = True

    def run_inputs(self, inputs: Iterable[Any]) -> Iterator[Iterator[Outcome]]:
        """For each input as the user gave it, the outcomes of its parts. Finish one before the next."""
        counts: deque[int] = deque()

        def items() -> Iterator[Any]:
            for parts in map(self.adapter.split, inputs):
                counts.append(len(parts))
                yield from map(self.adapter.read, parts)

        read = list(items()) if isinstance(inputs, list) and self.adapter.has_small_items else items()
        outcomes = self.run(read, is_stream=not isinstance(inputs, Sized))
        for first in outcomes:
            yield itertools.chain([first], itertools.islice(outcomes, counts.popleft() - 1))

    def run(self, items: Iterable[Any], *, is_stream: bool = False) -> Iterator[Outcome]:
        """One Outcome per item, in order and lazily. Items are what `adapter.read` returns."""
        for window in in_windows(items, self.adapter.window_for, is_stream):
            yield from self._run_window(window)

    def identity(self) -> str | None:
        """Equal for engines that give equal answers. None where a part is an arbitrary object."""
        named = all(isinstance(part, str) for part in (*self.settings.views, self.settings.aggregate))
        if not named or (model := self.adapter.fingerprint()) is None:
            return None
        examples = b"".join(map(self.adapter.key, self.adapter.reference or ()))
        learnt = [hashlib.sha256(examples).hexdigest()] if examples else []
        return repr((model, self.adapter.outputs, self.adapter.labels, self.settings, self.options, *learnt))

    def _run_window(self, items: list[Any]) -> Iterable[Outcome]:
        """The window is halved if its views do not fit in the device."""
        try:
            return self._run_together(items)
        except torch.OutOfMemoryError:
            if len(items) == 1:
                raise TooLargeError(
                    "one input does not fit in the device's memory; make it smaller, or use fewer views"
                ) from None
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return itertools.chain.from_iterable(map(self._run_window, halves))

    def _run_together(self, items: list[Any]) -> list[Outcome]:
        known: dict[bytes, Reading] = {}
        is_plain = self.settings.n_views == 0
        first_pass, repairs = (self.adapter.exact().run, ()) if is_plain else (self.adapter.run, self.repairs)
        readings = _read(first_pass, items, self._keys(items), known)
        found = [each.examine_batch(items, readings, self.adapter, self.settings) for each in repairs]
        cases = list(map(self._plan, items, readings, *found))
        cohorts = [self._cohort(alike) for alike in grouped(cases, _Case.kind)]
        rule = self.settings if self.aggregator is stta else None
        while cohorts := [cohort for cohort in cohorts if cohort.release(self._going_on(cohort), rule)]:
            self._run_round(cohorts, known)
        return [case.outcome for case in cases]

    def _plan(self, item: Any, reading: Reading, *found: Repairs) -> _Case:
        adapter, head, n_views = self.adapter, self.adapter.head(reading), self.settings.n_views
        repaired = [Copy(*copy) for each in found for copy in each.views]
        trials = sum(each.trials for each in found)
        worst = max(found, key=lambda each: (bool(each.views), each.damage), default=Repairs())
        judge = worst.judge or adapter.judge
        if not repaired:
            views = [*(view for each in found for view in each.if_sound), *self.views]
            turns = take_turns(views, n_views, lambda view: view.varies(adapter.offer(item, view)))
            return _Case(adapter, item, reading, head, judge, turns, 0.0, trials)
        # Random edits of a damaged input keep its damage, and would outvote the repairs.
        plan: list[Copy | View] = [*repaired, *(view for view in self.views if not view.random)]
        return _Case(adapter, item, reading, head, judge, plan[:n_views], worst.damage, trials)

    def _cohort(self, cases: Sequence[_Case]) -> _Cohort:
        readings = [case.reading for case in cases]
        head = cases[0].head
        rows = _rows(head, [((stacked([reading.raw for reading in readings]), None), readings)])
        evidence = Evidence.begin(head, cases[0].judge, rows, np.array([case.damage for case in cases]))
        is_gated = self.settings.adaptive and not (head.is_values or cases[0].is_repaired)
        return _Cohort(cases, is_gated, evidence)

    def _going_on(self, cohort: _Cohort) -> list[bool]:
        evidence, planned = cohort.evidence, len(cohort.cases[0].plan)
        if evidence.n_views == planned or not cohort.is_gated:
            return [evidence.n_views < planned] * len(cohort.cases)
        items = [case.item for case in cohort.cases]
        if not evidence.n_views:
            return self.adapter.gate.admits(items, evidence, self.settings.gate)
        views_weight = 1 - self.settings.alpha if self.aggregator is stta else 1.0
        return self.adapter.gate.keeps(items, evidence, planned, views_weight)

    def _run_round(self, cohorts: Sequence[_Cohort], known: dict[bytes, Reading]) -> None:
        steps = [(case, index) for each in cohorts for index in each.next_round() for case in each.cases]
        copies = self._copies(steps)
        items = [copy.item for copy in copies if copy.reading is None]
        try:
            keys = self._keys(items)
        except InputError as error:
            raise ViewError(f"a view made something that the model cannot take: {error}") from None
        fresh, unused_keys = iter(_read(self.adapter.run_views, items, keys, known)), iter(keys or ())
        for (case, _), copy in zip(steps, copies, strict=True):
            case.note(copy, None if copy.reading else next(unused_keys, None))
        remaining, readings = iter(copies), (copy.reading or next(fresh) for copy in copies)
        for cohort in cohorts:
            cohort.add_views(remaining, readings)
            cohort.evidence.answer = mix(cohort.evidence, self.aggregator, self.settings)

    def _copies(self, steps: Sequence[tuple[_Case, int]]) -> list[Copy]:
        """A copy per step. Each view gets all its items in one call."""
        adapter, seed, made = self.adapter, self.settings.seed, {}
        idle = generator_for(seed, b"", 0)  # for the views that draw nothing
        for group in grouped(steps, lambda step: id(step[0].plan[step[1]])):
            view = group[0][0].plan[group[0][1]]
            if isinstance(view, Copy):
                made.update(dict.fromkeys(group, view))
                continue
            rngs = [generator_for(seed, case.key, index) if view.repeats else idle for case, index in group]
            copies = view.copies([adapter.offer(case.item, view) for case, _ in group], rngs)
            for step, copy in zip(group, copies, strict=True):
                made[step] = adapter.accept(copy, step[0].item, view)
        return [made[step] for step in steps]

    def _keys(self, items: Sequence[Any]) -> list[bytes] | None:
        merges = self.copies_may_coincide and self.adapter.merge_identical
        return [self.adapter.key(item) for item in items] if merges else None


def _rows(head: Head, batches: Sequence[tuple[Restored, Sequence[Reading]]]) -> tuple[Row, ...]:
    """A row for each batch of registered outputs."""
    rows = []
    for (raw, seen), readings in batches:
        vectors = [reading.features for reading in readings if reading.features is not None]
        features = stacked(vectors) if len(vectors) == len(readings) else None
        rows.append(Row(raw.transpose(0, 1), head.probabilities(raw).transpose(0, 1), seen, features))
    head.check([row.probabilities.transpose(0, 1) for row in rows])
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
