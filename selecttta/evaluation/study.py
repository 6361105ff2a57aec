"""A model, labelled examples and a scorer: what `evaluate`, `ablate` and `tune` start from."""

import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from selecttta import registry
from selecttta.assembly import with_settings
from selecttta.errors import InputError, OptionError
from selecttta.evaluation import scorers
from selecttta.evaluation.figures import Result
from selecttta.evaluation.paired import compare, parts_of_mean
from selecttta.evaluation.report import Report
from selecttta.evaluation.sweep import joined
from selecttta.hooks import Record, Source, is_missing
from selecttta.loading import load_engine, source_with, take_read_options
from selecttta.method.engine import Engine
from selecttta.method.outcome import Outcome
from selecttta.method.roles import Floats

_MOST_CHANGES_SHOWN = 200


class Run(NamedTuple):
    """One method's answers: tallies `[examples, numbers]`, and its cost per input."""

    tallies: Floats
    passes: float
    seconds: float | None = None


@dataclass
class Study:
    engine: Engine
    inputs: list[Any]
    """As given, and read anew for each run, so that large ones are not all in memory."""
    targets: list[Any]
    scorer: scorers.Scorer
    notes: list[str]
    progress: bool

    @property
    def probe(self) -> Any:
        return _first_item(self.engine, self.inputs[0])

    def outcomes(
        self, engine: Engine, title: str, places: Sequence[int] | None = None
    ) -> Iterator[tuple[list[Outcome], Any]]:
        """The outcomes of each example's parts, and its target."""
        places = range(len(self.inputs)) if places is None else places
        # Not a list, which would be read whole a second time.
        examples = map(list, engine.run_inputs(tuple(self.inputs[place] for place in places)))
        shown = tqdm(examples, title, len(places), leave=False, disable=not self.progress, mininterval=0.5)
        return zip(shown, (self.targets[place] for place in places), strict=True)

    def run_engine(
        self, engine: Engine, title: str, places: Sequence[int] | None = None, *, timed: bool = False
    ) -> Run:
        """Score an engine, on some of the examples or on all. Scoring is no part of its time."""
        tallies, passes, seconds, start = [], [], 0.0, time.perf_counter()
        for parts, target in self.outcomes(engine, title, places):
            answer = joined(parts, (part.probabilities[None, :, None] for part in parts)).cpu()
            seconds += time.perf_counter() - start
            tallies.append(self.scorer.under(parts[0].head).tally(answer, target)[0])
            passes.append(sum(part.passes for part in parts) / len(parts))
            start = time.perf_counter()
        return Run(np.array(tallies), float(np.mean(passes)), seconds / len(passes) if timed else None)

    def result(self, group: str, name: str, runs: Sequence[Run], one_pass: Run, **settings: Any) -> Result:
        """A method's figures, averaged over its runs, one per seed."""
        scorer = self.scorer
        values = np.mean([scorer.values(run.tallies) for run in runs], axis=0)
        parts = np.mean([self.parts(run.tallies) for run in runs], axis=0)
        per_run = [scorer.metrics(run.tallies, one_pass.tallies) for run in runs]
        metrics = {scorer.headline: float(parts.mean())}
        metrics |= {key: float(np.mean([each.get(key, 0) for each in per_run])) for key in per_run[0]}
        [change] = compare(values, scorer.values(one_pass.tallies), parts - self.parts(one_pass.tallies))
        passes = float(np.mean([run.passes for run in runs]))
        return Result(group, name, metrics, change, passes, runs[0].seconds, settings, values)

    def parts(self, tallies: Floats) -> Floats:
        return parts_of_mean(self.scorer.values(tallies), self.scorer.weights(tallies))

    def report(self, title: str, results: list[Result], one_pass: Run, main: Run, **parts: Any) -> Report:
        """The report on `results`, whose first two are `one_pass` and `main`."""
        scorer = self.scorer
        gains = scorer.gains(main.tallies, one_pass.tallies)
        changed = [
            (
                "better" if gains[at] > 0 else "worse",
                self._name_of(at),
                scorer.truth(self.targets[at]),
                scorer.describe(one_pass.tallies[at]),
                scorer.describe(main.tallies[at]),
            )
            for at in np.argsort(-np.abs(gains), kind="stable")[:_MOST_CHANGES_SHOWN]
            if gains[at]
        ]
        pairs = zip(results, (one_pass, main), strict=False)
        reliability = {result.name: scorer.reliability(run.tallies) for result, run in pairs}
        return Report(title, len(self.inputs), scorer, results, self.notes, changed, reliability, **parts)

    def _name_of(self, place: int) -> str:
        given = self.inputs[place]
        if isinstance(given, os.PathLike):
            return Path(given).name
        return self.engine.adapter.describe(_first_item(self.engine, given)) or f"example {place + 1}"


def open_study(
    data: Any,
    *,
    model: Any = None,
    targets: Iterable[Any] | None = None,
    sample: int | None = None,
    threshold: float | None = None,
    threshold_label: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Study:
    """Read the data, load the model, and check that their labels match."""
    if sample is not None and sample < 1:
        raise OptionError(f"sample must be at least 1, not {sample!r}")
    source: Source | None
    if isinstance(data, str | os.PathLike):
        source = source_with(os.fspath(data), model, options)
        records = list(source.read(os.fspath(data), labelled=True, **take_read_options(source, options)))
    else:
        records = _paired_up(list(data), targets)
        is_named = model is None or isinstance(model, str | os.PathLike)
        source = source_with(str(records[0].input), model, options) if is_named and records else None
    if sample is not None and sample < len(records):
        records = [records[at] for at in sorted(random.Random(0).sample(range(len(records)), sample))]
    engine, note_for = load_engine(model, source, **options)
    usable, notes = _usable(records, engine, note_for)
    first = next(with_settings(engine, n_views=0).run([_first_item(engine, usable[0].input)]))
    scorer = source.scorer() if source and source.scorer else _scorer_for(first, threshold, threshold_label)
    if threshold is not None and not isinstance(scorer, scorers.Classes):
        raise OptionError("a threshold applies only to a classifier with one label per input")
    inputs = [record.input for record in usable]
    truths = scorer.encode_examples(inputs, [record.target for record in usable])
    return Study(engine, inputs, truths, scorer, notes, progress)


def _paired_up(inputs: list[Any], targets: Iterable[Any] | None) -> list[Record]:
    if targets is None:
        raise OptionError("data must be a path, or a list of inputs with their true labels as targets=")
    truths = [each.item() if isinstance(each, torch.Tensor) and not each.ndim else each for each in targets]
    if len(truths) != len(inputs):
        raise InputError(f"there are {len(inputs)} inputs and {len(truths)} targets")
    return [Record({}, given, target=truth) for given, truth in zip(inputs, truths, strict=True)]


def _usable(records: list[Record], engine: Engine, note_for: Any) -> tuple[list[Record], list[str]]:
    """The records that can be scored, and a line on each kind of trouble."""
    usable = []
    takes_no_label = engine.adapter.outputs.startswith("multilabel")
    trouble: dict[str, list[int]] = {}
    for number, record in enumerate(records, 1):
        try:
            if record.input is None:
                raise InputError(record.note or "missing input")
            if is_missing(record.target) and not (takes_no_label and record.target == ""):
                raise InputError("missing label")
            note = note_for(_first_item(engine, record.input))
            usable.append(record)
        except InputError as error:
            note = f"left out, {error}"
        if note:
            trouble.setdefault(note, []).append(number)
    notes = [f"{len(at)} of {len(records)} {note} (first: record {at[0]})" for note, at in trouble.items()]
    if not usable:
        raise InputError("the data has no labelled examples" + "".join(f"; {note}" for note in notes[:1]))
    return usable, notes


def _first_item(engine: Engine, given: Any) -> Any:
    return engine.adapter.read(engine.adapter.split(given)[0])


def _scorer_for(first: Outcome, threshold: float | None, watched: str | None) -> scorers.Scorer:
    head, task = first.head, registry.tasks()[first.adapter.task]
    if (own := task.scorer(first)) is not None:
        return own
    if len(first.labels) != head.classes:
        raise OptionError("this model has several outputs, and only one can be scored; wrap that one alone")
    if head.is_values:
        return scorers.Values()
    if first.probabilities.ndim > 1:
        raise OptionError(f"the task {task.name} gives maps, and its plugin has no scorer for them")
    if head.is_exclusive or head.classes == 1:
        return scorers.Classes(first.labels, threshold, watched)
    return scorers.LabelSets(first.labels)
