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

from selecttta.assembly import with_settings
from selecttta.errors import InputError, OptionError
from selecttta.evaluation import scorers
from selecttta.evaluation.paired import compare
from selecttta.evaluation.report import Report, Result
from selecttta.hooks import Record, Source, is_missing
from selecttta.loading import find_source, load_engine, take_read_options
from selecttta.method.engine import Engine
from selecttta.method.outcome import Outcome
from selecttta.method.roles import Floats
from selecttta.settings import load_config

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
    """As given, and read anew for each run, so that images are not all in memory."""
    targets: list[Any]
    scorer: scorers.Scorer
    notes: list[str]
    progress: bool

    @property
    def probe(self) -> Any:
        return self.engine.adapter.read(self.inputs[0])

    def outcomes(self, engine: Engine, title: str, places: Iterable[int] | None = None) -> Iterator[Outcome]:
        inputs = self.inputs if places is None else [self.inputs[place] for place in places]
        outcomes = engine.run(map(engine.adapter.read, inputs))
        yield from tqdm(outcomes, title, len(inputs), leave=False, disable=not self.progress, mininterval=0.5)

    def run_engine(self, engine: Engine, title: str, places: Iterable[int] | None = None) -> Run:
        """Score an engine, on some of the examples or on all."""
        places = list(range(len(self.inputs)) if places is None else places)
        tallies, passes = [], []
        for outcome, place in zip(self.outcomes(engine, title, places), places, strict=True):
            tallies.append(self.scorer.tally(outcome.probabilities[None], self.targets[place])[0])
            passes.append(outcome.passes)
        return Run(np.array(tallies), float(np.mean(passes)))

    def call_wrapper(self, engine: Engine, title: str) -> Run:
        """Run and time the very object that `wrap` returns."""
        wrapper, passes, seconds = engine.adapter.wrapper(engine), [], 0.0
        tallies: list[Floats] = []
        with tqdm(desc=title, total=len(self.inputs), leave=False, disable=not self.progress) as bar:
            for window in engine.windows(self.inputs):
                start = time.perf_counter()
                predictions = wrapper.explain(window)
                seconds += time.perf_counter() - start
                for prediction in predictions:
                    answer = torch.from_numpy(prediction.probabilities)[None]
                    tallies.append(self.scorer.tally(answer, self.targets[len(tallies)])[0])
                    passes.append(prediction.passes)
                bar.update(len(window))
        return Run(np.array(tallies), float(np.mean(passes)), seconds / len(self.inputs))

    def result(self, group: str, name: str, runs: Sequence[Run], one_pass: Run, **settings: Any) -> Result:
        """A method's figures, averaged over its runs, one per seed."""
        scorer = self.scorer
        values = np.mean([scorer.values(run.tallies) for run in runs], axis=0)
        per_run = [scorer.metrics(run.tallies, one_pass.tallies) for run in runs]
        metrics = {scorer.headline: float(values.mean())}
        metrics |= {key: float(np.mean([each.get(key, 0) for each in per_run])) for key in per_run[0]}
        [change] = compare(values, scorer.values(one_pass.tallies))
        passes = float(np.mean([run.passes for run in runs]))
        return Result(group, name, metrics, change, passes, runs[0].seconds, settings, values)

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
        return self.engine.adapter.describe(self.engine.adapter.read(given)) or f"example {place + 1}"


def open_study(
    data: Any,
    *,
    model: Any = None,
    targets: Iterable[Any] | None = None,
    sample: int | None = None,
    threshold: float | None = None,
    threshold_label: str | None = None,
    progress: bool = False,
    whole_images: bool = False,
    **options: Any,
) -> Study:
    """Read the data, load the model, and check that their labels match.

    `whole_images` says that the caller never runs the wrapper, which is what cuts an image into tiles.
    """
    saved = load_config(options["config"]) if options.get("config") else {}
    if whole_images and (options.get("tile") or saved.get("tile")):
        raise OptionError(
            "ablate and tune run each image whole; leave tile out, or compare tiles with evaluate"
        )
    if sample is not None and sample < 1:
        raise OptionError(f"sample must be at least 1, not {sample!r}")
    source: Source | None
    if isinstance(data, str | os.PathLike):
        source = find_source(os.fspath(data), options.pop("task", None))
        records = list(source.read(os.fspath(data), labelled=True, **take_read_options(source, options)))
    else:
        records = _paired_up(list(data), targets)
        is_named = model is None or isinstance(model, str | os.PathLike)
        source = find_source(str(records[0].input), options.get("task")) if is_named and records else None
    if sample is not None and sample < len(records):
        records = [records[at] for at in sorted(random.Random(0).sample(range(len(records)), sample))]
    engine, note_for = load_engine(model, source, **options)
    usable, notes = _usable(records, engine, note_for)
    if engine.options.get("tile"):
        rows = "every row" if whole_images else "each aggregator's row"
        notes.append(f"the model is wrapped with tiles, but {rows} ran on whole images")
    first = next(with_settings(engine, n_views=0).run([engine.adapter.read(usable[0].input)]))
    scorer = source.scorer() if source and source.scorer else _scorer_for(first, threshold, threshold_label)
    if threshold is not None and not isinstance(scorer, scorers.Classes):
        raise OptionError("a threshold applies only to a classifier with one label per input")
    truths = scorer.encode([record.target for record in usable])
    return Study(engine, [record.input for record in usable], truths, scorer, notes, progress)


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
            note = note_for(engine.adapter.read(record.input))
            usable.append(record)
        except InputError as error:
            note = f"left out, {error}"
        if note:
            trouble.setdefault(note, []).append(number)
    notes = [f"{len(at)} of {len(records)} {note} (first: record {at[0]})" for note, at in trouble.items()]
    if not usable:
        raise InputError("the data has no labelled examples" + "".join(f"; {note}" for note in notes[:1]))
    return usable, notes


def _scorer_for(first: Outcome, threshold: float | None, watched: str | None) -> scorers.Scorer:
    head = first.head
    if head.is_values:
        return scorers.Values()
    if head.is_exclusive or head.classes == 1:
        is_map = first.original.ndim > 1
        return scorers.Masks(first.labels) if is_map else scorers.Classes(first.labels, threshold, watched)
    if first.original.ndim > 1:
        raise OptionError("masks with several independent channels cannot be scored against one class map")
    return scorers.LabelSets(first.labels)
