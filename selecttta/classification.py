"""The `classify` and `explain` commands, for any modality."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from selecttta.errors import unknown
from selecttta.hooks import Record
from selecttta.io import Journal, digest, write_csv
from selecttta.io.writer import plain, write_json_lines
from selecttta.labeller import Labeller, Row
from selecttta.loading import load_engine, source_with, take_read_options
from selecttta.provenance import check_outputs, files_digest

if TYPE_CHECKING:
    from selecttta.method.engine import Engine
    from selecttta.prediction import Prediction

_WRITERS = {".jsonl": write_json_lines, ".csv": write_csv}
_PROBES = 16
# Rounding can move an input across the gate, and so change these.
_UNSTEADY_FIELDS = ("prediction_views", "prediction_agreement")


def classify(
    source: str | os.PathLike[str] = "-",
    *,
    model: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    stream: bool = False,
    **options: Any,
) -> Iterable[Row] | None:
    """Label each record of a file or folder.

    Returns the records, in order, each with its `prediction` (lazily with `stream=True`). With
    `out`, writes them there instead; a run that was interrupted goes on where it stopped.
    Other keywords are those of `wrap` and of the file's reader.
    """
    name, named = os.fspath(source), {"model": model, **options}
    if out is not None:
        if Path(out).suffix.lower() not in _WRITERS:
            raise unknown("output format", Path(out).suffix, _WRITERS)
        check_outputs([out, f"{out}.partial"], name, named)
    kind = source_with(name, model, options)
    read_options = take_read_options(kind, options)
    records = kind.read(name, **read_options)
    files = out and files_digest(named)
    labeller = Labeller(*load_engine(model, kind, **options))
    total = len(records) if isinstance(records, Sized) else None

    def labelled(skipped: int) -> Iterator[Row]:
        rows = labeller.rows(itertools.islice(records, skipped, None))
        yield from tqdm(
            rows, total=total, initial=skipped, unit="record", disable=not progress, mininterval=0.5
        )
        labeller.check_answered()

    if out is None:
        return labelled(0) if stream else list(labelled(0))
    with Journal(Path(out), _identify_run(name, labeller.engine, read_options), files or None) as journal:
        if journal.count and not _answers_as_before(labeller, kind.read(name, **read_options), journal):
            labeller.check_answered()  # A model that is out of order costs no finished work.
            journal.start_over("the model answers finished records differently")
        if journal.count:
            print(f"resuming after {journal.count} records in {journal.path}", file=sys.stderr)
        for row in labelled(journal.count):
            journal.add(row)
        _WRITERS[Path(out).suffix.lower()](out, journal, like=name)
    return None


def explain(source: str | os.PathLike[str], *, model: Any = None, **options: Any) -> "Prediction":
    """One text's or image's Prediction. Unless told otherwise, every view runs, so that roles show."""
    name = os.fspath(source)
    kind = source_with(name, model, options)
    engine, _ = load_engine(model, kind, **{"adaptive": False, **options})
    return next(engine.run([engine.adapter.read(name)])).prediction()


def _identify_run(source: str, engine: "Engine", read_options: Mapping[str, Any]) -> str | None:
    """A digest of the data, the model and the settings. None where one of them cannot be pinned down."""
    path = Path(source)
    if source == "-" or not (path.is_file() or path.is_dir()) or (model := engine.identity()) is None:
        return None
    ours = (".partial", ".lock", *_WRITERS) if path.is_dir() else ()
    files = [each for each in [path, *sorted(path.rglob("*"))] if not each.name.endswith(ours)]
    data = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return digest((data, model, sorted(read_options.items())))


def _answers_as_before(labeller: Labeller, records: Iterable[Record], journal: Journal) -> bool:
    """Answer some finished records again, as no digest of weights covers a model's code and attributes.

    They are spread over the run, and others are the first that had views.
    """
    step, with_views = -(-journal.count // _PROBES), 0
    probes: list[tuple[Record, Row]] = []
    for place, (row, record) in enumerate(zip(journal, records, strict=False)):
        with_views += bool(row["prediction_views"])
        if place % step == 0 or (row["prediction_views"] and with_views <= _PROBES):
            probes.append((record, row))
    slack, again = _slack(labeller.engine.adapter.model), labeller.rows(record for record, _ in probes)
    return all(_agree(plain(new), old, slack) for new, (_, old) in zip(again, probes, strict=True))


def _agree(new: Any, old: Any, slack: float) -> bool:
    if isinstance(new, dict) and isinstance(old, dict):
        return all(_agree(new.get(name), old[name], slack) for name in old.keys() - _UNSTEADY_FIELDS)
    if isinstance(new, float) and isinstance(old, float):
        return abs(new - old) <= 1e-5 + slack * min(abs(old), abs(1 - old))  # A sure score moves little.
    return bool(new == old)


def _slack(model: Any) -> float:
    """How far a score may move, relatively, just because its input is in another batch."""
    weights = list(model.parameters()) if hasattr(model, "parameters") else []
    if any(weight.dtype.itemsize < 4 for weight in weights):
        return 0.1
    return 1e-3 if all(weight.is_cpu for weight in weights) else 1e-2
