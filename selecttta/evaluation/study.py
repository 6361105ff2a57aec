"""A model, labelled examples and a scorer: what `evaluate`, `ablate` and `tune` start from."""

import hashlib
import itertools
import os
import random
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from selecttta.evaluation.breakdown import by_class, by_kind
from selecttta.evaluation.figures import Changed, Result
from selecttta.evaluation.origin import model_record, settings_record, versions
from selecttta.evaluation.paired import NO_CHANGE, compare, parts_of_mean
from selecttta.evaluation.report import Report
from selecttta.evaluation.sweep import joined
from selecttta.evaluation.traces import Trace, trace
from selecttta.hooks import Record, Source, is_missing
from selecttta.loading import load_engine, source_with, take_read_options
from selecttta.method.engine import Engine
from selecttta.method.roles import Floats
from selecttta.outcome import Outcome


class Run(NamedTuple):
    """One method's answers: tallies `[examples, numbers]`, and its cost per input."""

    tallies: Floats
    passes: float
    seconds: float | None = None
    traces: Sequence[Trace] = ()
    is_chosen: bool = False
    """Whether each fold's settings were chosen on the other folds."""


@dataclass
class Study:
    engine: Engine
    inputs: list[Any]
    """As given, and read anew for each run, so that large ones are not all in memory."""
    targets: list[Any]
    numbers: list[int]
    """Each example's place among the data's records, from 1."""
    scorer: scorers.Scorer
    notes: list[str]
    progress: bool
    model: Any
    """As it was given."""
    data: dict[str, Any]
    """What the report records of it."""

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
        self,
        engine: Engine,
        title: str,
        places: Sequence[int] | None = None,
        *,
        against: Run | None = None,
        timed: bool = False,
    ) -> Run:
        """Score an engine, on some of the examples or on all. Scoring is no part of its time.

        With one pass over all the examples to hold it `against`, the run traces each of its own.
        """
        places = range(len(self.inputs)) if places is None else places
        tallies, passes, traces, seconds, start = [], [], [], 0.0, time.perf_counter()
        for place, (parts, target) in zip(places, self.outcomes(engine, title, places), strict=True):
            answer = joined(parts, (part.probabilities[None, :, None] for part in parts)).cpu()
            seconds += time.perf_counter() - start
            tallies.append(self.scorer.under(parts[0].head).tally(answer, target)[0])
            passes.append(sum(part.passes for part in parts) / len(parts))
            if against is not None:
                traces.append(
                    trace(parts, is_changed=bool(self._effect(against.tallies[place], tallies[-1])))
                )
            start = time.perf_counter()
        return Run(
            np.array(tallies), float(np.mean(passes)), seconds / len(passes) if timed else None, traces
        )

    def result(self, group: str, name: str, runs: Sequence[Run], one_pass: Run, **settings: Any) -> Result:
        """A method's figures, averaged over its runs, one per seed."""
        scorer = self.scorer
        values = np.array([scorer.values(run.tallies) for run in runs])
        parts = np.array([self.parts(run.tallies) for run in runs])
        per_run = [scorer.metrics(run.tallies, one_pass.tallies) for run in runs]
        metrics = {scorer.headline: float(parts.mean())}
        metrics |= {key: float(np.mean([each.get(key, 0) for each in per_run])) for key in per_run[0]}
        differences, plain = parts - self.parts(one_pass.tallies), scorer.values(one_pass.tallies)
        if runs[0] is one_pass:
            change = NO_CHANGE
        else:
            [change] = compare(
                values[:, None], plain, differences, is_share=scorer.is_share, is_chosen=runs[0].is_chosen
            )
        passes, by_seed = float(np.mean([run.passes for run in runs])), differences.mean(1).tolist()
        return Result(
            group, name, metrics, change, passes, runs[0].seconds, settings, values.mean(0), by_seed
        )

    def parts(self, tallies: Floats) -> Floats:
        return parts_of_mean(self.scorer.values(tallies), self.scorer.weights(tallies))

    def report(
        self,
        title: str,
        results: list[Result],
        one_pass: Run,
        main: Run,
        engine: Engine,
        seeds: Sequence[int] = (),
        **parts: Any,
    ) -> Report:
        """The report on `results`, whose first two are `one_pass` and, for its first seed, `main`."""
        scorer, gains = self.scorer, self.scorer.gains(main.tallies, one_pass.tallies)
        rows = [self._row(at, results, one_pass, main) for at in range(len(self.inputs))]
        changed = [
            Changed(
                rows[at]["effect"],
                self._name_of(at),
                scorer.truth(self.targets[at]),
                scorer.describe(one_pass.tallies[at]),
                scorer.describe(main.tallies[at]),
                main.traces[at].lead,
            )
            for at in np.argsort(-np.abs(gains), kind="stable")
            if rows[at]["effect"]
        ]
        pairs = zip(results, (one_pass, main), strict=False)
        wording = {kind: words for repair in engine.repairs for kind, words in repair.findings.items()}
        origin = {
            "model": model_record(engine, self.model),
            "data": self.data,
            "settings": settings_record(engine),
            "seeds": list(seeds or [engine.settings.seed]),
            "versions": versions(),
        }
        return Report(
            title=title,
            scorer=scorer,
            results=results,
            notes=[*self.notes, *scorer.notes],
            rows=rows,
            changed=changed,
            kinds=by_kind(main.traces, [row["effect"] for row in rows], wording),
            classes=by_class(scorer, one_pass.tallies, main.tallies),
            reliability={result.name: scorer.reliability(run.tallies) for result, run in pairs},
            origin=origin,
            **parts,
        )

    def _effect(self, before: Floats, after: Floats) -> str | None:
        scorer = self.scorer
        if rise := float(scorer.values(after)) - float(scorer.values(before)):
            return "fixed" if (rise > 0) == scorer.higher_is_better else "broken"
        return None if scorer.answer(before) == scorer.answer(after) else "still wrong"

    def _row(self, place: int, results: Sequence[Result], one_pass: Run, main: Run) -> dict[str, Any]:
        """It names the example and holds none of its text, so that it can be shared where the data cannot."""
        traced = main.traces[place]
        answers = {
            result.name: {"answer": self.scorer.answer(run.tallies[place]), "value": result.values[place]}
            for result, run in zip(results, (one_pass, main), strict=False)
        }
        return {
            "record": self.numbers[place],
            "file": self._file_of(place),
            "truth": self.scorer.truth(self.targets[place])
            if answers["single"]["answer"] is not None
            else None,
            **answers,
            "effect": self._effect(one_pass.tallies[place], main.tallies[place]),
            "passes": traced.passes,
            "found": traced.found,
            "copy": traced.lead and traced.lead.name,
        }

    def _file_of(self, place: int) -> str | None:
        given, source = self.inputs[place], self.data["source"]
        if not isinstance(given, os.PathLike):
            return None
        path = Path(given)
        return path.relative_to(source).as_posix() if source and Path(source) in path.parents else path.name

    def _name_of(self, place: int) -> str:
        return (
            self._file_of(place)
            or self.engine.adapter.describe(_first_item(self.engine, self.inputs[place]))
            or f"record {self.numbers[place]}"
        )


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
    numbers: Sequence[int] = range(1, len(records) + 1)
    if sample is not None and sample < len(records):
        numbers = sorted(random.Random(0).sample(numbers, sample))
    engine, note_for = load_engine(model, source, **options)
    usable, notes, digest = _usable({number: records[number - 1] for number in numbers}, engine, note_for)
    inputs = [record.input for record in usable.values()]
    first = next(with_settings(engine, n_views=0).run([_first_item(engine, inputs[0])]))
    if source and source.scorer:
        scorer = source.scorer()
    else:
        labels = (each.target for each in records if each.input is not None and not is_missing(each.target))
        scorer = _scorer_for(first, labels, threshold, threshold_label)
    if threshold is not None and not isinstance(scorer, scorers.Classes):
        raise OptionError("a threshold applies only to a classifier with one label per input")
    truths = scorer.encode_examples(inputs, [record.target for record in usable.values()])
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    about = {"source": path, "records": len(records), "sample": sample, "sha256": digest}
    model = source.default_model if model is None and source else model
    return Study(engine, inputs, truths, list(usable), scorer, notes, progress, model, about)


def _paired_up(inputs: list[Any], targets: Iterable[Any] | None) -> list[Record]:
    if targets is None:
        raise OptionError("data must be a path, or a list of inputs with their true labels as targets=")
    truths = [each.item() if isinstance(each, torch.Tensor) and not each.ndim else each for each in targets]
    if len(truths) != len(inputs):
        raise InputError(f"there are {len(inputs)} inputs and {len(truths)} targets")
    return [Record({}, given, target=truth) for given, truth in zip(inputs, truths, strict=True)]


def _usable(
    records: Mapping[int, Record], engine: Engine, note_for: Any
) -> tuple[dict[int, Record], list[str], str]:
    """The numbered records that can be scored, a line on each kind of trouble, and a digest of the former."""
    usable, digest, adapter = {}, hashlib.sha256(), engine.adapter
    takes_no_label = engine.adapter.outputs.startswith("multilabel")
    trouble: dict[str, list[int]] = {}
    for number, record in records.items():
        try:
            if record.input is None:
                raise InputError(record.note or "missing input")
            if is_missing(record.target) and not (takes_no_label and record.target == ""):
                raise InputError("missing label")
            items = map(adapter.read, adapter.split(record.input))
            note = note_for(first := next(items))
            keys = b"".join(map(adapter.key, itertools.chain([first], items)))
            usable[number] = record
            digest.update(hashlib.sha256(keys).digest() + hashlib.sha256(_content(record.target)).digest())
        except InputError as error:
            note = f"left out, {error}"
        if note:
            trouble.setdefault(note, []).append(number)
    notes = [f"{len(at)} of {len(records)} {note} (first: record {at[0]})" for note, at in trouble.items()]
    if not usable:
        raise InputError("the data has no labelled examples" + "".join(f"; {note}" for note in notes[:1]))
    return usable, notes, digest.hexdigest()


def _content(target: Any) -> bytes:
    if isinstance(target, np.ndarray | torch.Tensor):
        array = target.detach().cpu().double().numpy() if isinstance(target, torch.Tensor) else target
        return repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    if isinstance(target, list | tuple):
        return b",".join(map(_content, target))
    return ascii(str(target)).encode()


def _first_item(engine: Engine, given: Any) -> Any:
    return engine.adapter.read(engine.adapter.split(given)[0])


def _scorer_for(
    first: Outcome, labels: Iterable[Any], threshold: float | None, watched: str | None
) -> scorers.Scorer:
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
        return scorers.Classes(first.labels, labels, threshold, watched)
    return scorers.LabelSets(first.labels)
