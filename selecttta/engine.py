"""The one path: first pass, views where they are needed, registration, roles, mixing."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from selecttta import adaptive
from selecttta.adapter import Adapter, Reading
from selecttta.errors import InputError, ModelError, ViewError
from selecttta.evidence import Evidence
from selecttta.mixing import Aggregator, keep_label, stta
from selecttta.outcome import Outcome
from selecttta.settings import Settings
from selecttta.views import Repair, View, generator_for, take_turns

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

    outcome: Outcome
    plan: Sequence[View]
    adaptive: bool
    keys_run: set[bytes] = field(default_factory=set)

    @cached_property
    def key(self) -> bytes:
        return self.outcome.adapter.key(self.outcome.item)

    def note_key(self, key: bytes) -> bool:
        """Whether a view with this key differs from the input and from its earlier views."""
        is_new = key != self.key and key not in self.keys_run
        self.keys_run.add(key)
        return is_new

    def next_round(self) -> range:
        done, planned = self.outcome.n_views, len(self.plan)
        return range(done, min(done + adaptive.round_size(planned), planned) if self.adaptive else planned)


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
            yield from self._run_window(window)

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
        mixed = self.aggregator(evidence, settings)
        return keep_label(evidence, mixed) if settings.keep_label else mixed

    def _run_window(self, items: list[Any]) -> list[Outcome]:
        known: dict[bytes, Reading] = {}
        readings = _read(self.adapter.run, items, self._keys(items), known)
        outcomes = [Outcome(self.adapter, *pair) for pair in zip(items, readings, strict=True)]
        turns = take_turns(self.views, self.settings.n_views)
        cases = [self._plan(outcome, turns) for outcome in outcomes]
        while cases := [case for case in cases if self._wants_more(case)]:
            self._run_round(cases, known)
        return outcomes

    def _plan(self, outcome: Outcome, turns: Sequence[View]) -> _Case:
        proposals = [] if self.settings.n_views == 0 else [r.propose(outcome.item) for r in self.repairs]
        repaired = [_Made(*copy) for proposal in proposals for copy in proposal.views]
        if not repaired:
            return _Case(outcome, turns, self.settings.adaptive and not outcome.head.is_values)
        outcome.damage = max(proposal.damage for proposal in proposals)
        # Random edits of a damaged input keep its damage, and would outvote the repairs.
        plan = [*repaired, *(view for view in self.views if not view.random)]
        return _Case(outcome, plan[: self.settings.n_views], adaptive=False)

    def passes_gate(self, outcome: Outcome, gate: float) -> bool:
        """Whether an adaptive run gives the input views. Plain values and damaged inputs always get them."""
        if outcome.head.is_values or outcome.damage:
            return True
        doubtful = self.adapter.margin(outcome.head, outcome.original) < gate
        return self.adapter.worth_more_views(doubtful, outcome.original)

    def _wants_more(self, case: _Case) -> bool:
        outcome, planned = case.outcome, len(case.plan)
        if outcome.n_views == planned or not case.adaptive:
            return outcome.n_views < planned
        if not outcome.n_views:
            return self.passes_gate(outcome, self.settings.gate)
        views_weight = 1 - self.settings.alpha if self.aggregator is stta else 1.0
        unsettled = adaptive.unsettled(outcome.evidence, outcome.probabilities, planned, views_weight)
        return self.adapter.worth_more_views(unsettled, outcome.probabilities)

    def _run_round(self, cases: Sequence[_Case], known: dict[bytes, Reading]) -> None:
        steps = [(case, index) for case in cases for index in case.next_round()]
        copies = self._make(steps)
        try:
            keys = self._keys(copies)
        except InputError as error:
            raise ViewError(f"a view made something that the model cannot take: {error}") from None
        readings = _read(self.adapter.run_views, copies, keys, known)
        for position, (case, index) in enumerate(steps):
            view, outcome, reading = case.plan[index], case.outcome, readings[position]
            raw, seen = view.restore(reading.raw, outcome.item)
            is_new = keys is None or case.note_key(keys[position])
            outcome.add_view(view.name, copies[position], Reading(raw, reading.features), seen, is_new)
        for case in cases:
            case.outcome.probabilities = self.mix(case.outcome.evidence, case.outcome.damage)

    def _make(self, steps: Sequence[tuple[_Case, int]]) -> list[Any]:
        """The altered copies. Each view gets all its inputs in one call."""
        by_view: dict[int, list[tuple[_Case, int]]] = defaultdict(list)
        for case, index in steps:
            by_view[id(case.plan[index])].append((case, index))
        made: dict[tuple[_Case, int], Any] = {}
        for group in by_view.values():
            view = group[0][0].plan[group[0][1]]
            if view.repeats:
                rngs = [generator_for(self.settings.seed, case.key, index) for case, index in group]
            else:
                rngs = [generator_for(self.settings.seed, b"", 0)] * len(group)  # It draws nothing.
            copies = view.apply_batch([case.outcome.item for case, _ in group], rngs)
            if len(copies) != len(group):
                raise ViewError(f"the view {view.name} made {len(copies)} copies of {len(group)} inputs")
            made.update(zip(group, copies, strict=True))
        return [made[step] for step in steps]

    def _keys(self, items: Sequence[Any]) -> list[bytes] | None:
        return [self.adapter.key(item) for item in items] if self.adapter.merge_identical else None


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
