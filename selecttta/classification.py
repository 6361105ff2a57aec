"""The `classify` and `explain` commands, for any modality."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from selecttta.errors import InputError, unknown
from selecttta.hooks import Record
from selecttta.io import Journal, check_writable, digest, write_csv
from selecttta.io.writer import write_json_lines
from selecttta.loading import find_source, load_engine, take_read_options
from selecttta.windows import in_windows

if TYPE_CHECKING:
    from selecttta.method.engine import Engine
    from selecttta.method.outcome import Outcome
    from selecttta.prediction import Prediction

ADDED_FIELDS = tuple(
    "prediction" + suffix for suffix in ("", "_score", "_views", "_agreement", "_changed", "_note")
)
_WRITERS = {".jsonl": write_json_lines, ".csv": write_csv}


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
        if Path(out).suffix.lower() not in _WRITERS:
            raise unknown("output format", Path(out).suffix, _WRITERS)
        check_writable(out, inputs=[name])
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
    with Journal(Path(out), _identify_run(name, engine, read_options)) as journal:
        if journal.count:
            print(f"resuming after {journal.count} records in {journal.path}", file=sys.stderr)
        for row in labelled(journal.count):
            journal.add(row)
        _WRITERS[Path(out).suffix.lower()](out, journal, like=name)
    return None


def _identify_run(source: str, engine: "Engine", read_options: Mapping[str, Any]) -> str | None:
    """A digest of the data, the model and the settings. None where one of them cannot be pinned down."""
    path = Path(source)
    if source == "-" or not (path.is_file() or path.is_dir()) or (model := engine.identity()) is None:
        return None
    ours = (".partial", ".lock", *_WRITERS)
    files = (
        [each for each in sorted(path.rglob("*")) if not each.name.endswith(ours)]
        if path.is_dir()
        else [path]
    )
    data = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return digest((data, model, sorted(read_options.items())))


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
    for window in in_windows(records, lambda record: engine.adapter.window, is_stream=True):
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
    label, score = outcome.head.columns(prediction)
    return label, score, prediction.n_views, prediction.agreement, prediction.changed
