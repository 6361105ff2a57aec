"""The `classify` and `explain` commands, for any modality."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from selecttta.errors import InputError
from selecttta.hooks import Record
from selecttta.io.journal import Journal, check_output
from selecttta.loading import find_source, load_engine, take_read_options

if TYPE_CHECKING:
    from selecttta.method.engine import Engine
    from selecttta.method.outcome import Outcome
    from selecttta.prediction import Prediction

ADDED_FIELDS = tuple(
    "prediction" + suffix for suffix in ("", "_score", "_views", "_agreement", "_changed", "_note")
)


def classify(
    source: str | os.PathLike[str] = "-",
    *,
    model: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    stream: bool = False,
    **options: Any,
) -> Iterable[dict[str, Any]] | None:
    """Label each record of a file or folder.

    Returns the records, in order, each with its `prediction` (lazily with `stream=True`). With
    `out`, writes them there instead; a run that was interrupted goes on where it stopped.
    Other keywords are those of `wrap` and of the file's reader.
    """
    name = os.fspath(source)
    if out is not None:
        check_output(out, name)
    kind = find_source(name, options.pop("task", None))
    read_options = take_read_options(kind, options)
    records = kind.read(name, **read_options)
    engine, note_for = load_engine(model, kind, **options)
    total = len(records) if isinstance(records, Sized) else None

    def labelled(skipped: int) -> Iterable[dict[str, Any]]:
        rows = label_records(engine, note_for, itertools.islice(records, skipped, None))
        return tqdm(rows, total=total, initial=skipped, unit="record", disable=not progress, mininterval=0.5)

    if out is None:
        return labelled(0) if stream else list(labelled(0))
    with Journal(out, name, engine, read_options) as journal:
        journal.extend(labelled(journal.rows))
    return None


def explain(source: str | os.PathLike[str], *, model: Any = None, **options: Any) -> "Prediction":
    """One text's or image's Prediction. Unless told otherwise, every view runs, so that roles show."""
    name = os.fspath(source)
    kind = find_source(name, options.pop("task", None))
    engine, _ = load_engine(model, kind, **{"adaptive": False, **options})
    return next(engine.run([engine.adapter.read(name)])).prediction()


def label_records(
    engine: "Engine", note_for: Callable[[Any], str | None], records: Iterable[Record]
) -> Iterator[dict[str, Any]]:
    """Each record's fields with its prediction. An input that cannot be used gets a note instead."""
    for window in engine.windows(records):
        for record in window:
            if taken := record.fields.keys() & ADDED_FIELDS:
                raise InputError(f"the input already has a field {min(taken)!r}; rename or remove it")
            if record.input is not None:
                try:
                    record.input = engine.adapter.read(record.input)
                    record.note = record.note or note_for(record.input)
                except InputError as error:
                    record.input, record.note = None, str(error)
        outcomes = engine.run([record.input for record in window if record.input is not None])
        for record in window:
            answer = (None,) * 5 if record.input is None else _answer(next(outcomes))
            yield record.fields | dict(zip(ADDED_FIELDS, (*answer, record.note), strict=True))


def _answer(outcome: "Outcome") -> tuple[Any, ...]:
    prediction = outcome.prediction()
    label: Any = prediction.label
    score: Any = prediction.score
    scores = dict(zip(prediction.labels, prediction.probabilities.tolist(), strict=True))
    if outcome.head.is_values:
        label, score = (score if len(scores) == 1 else scores), None
    elif not outcome.head.is_exclusive:
        label, score = [name for name, value in scores.items() if value > 0.5], scores
    return label, score, prediction.n_views, prediction.agreement, prediction.changed
