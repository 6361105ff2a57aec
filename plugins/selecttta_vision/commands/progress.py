"""Lets `segment` go on after an interrupt, without the images that it has finished."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from selecttta.io.journal import Journal
from selecttta.method.engine import Engine

Record = dict[str, Any]


class _Finished(Journal):
    """A hidden journal with a line per finished image. The pictures are the result, so it just ends."""

    def __init__(self, folder: Path, sources: Sequence[Path], engine: Engine) -> None:
        # One for each set of sources, so that several runs can fill one folder at once.
        super().__init__(
            folder / f".segment-{_digest([each.resolve() for each in sources])[:12]}", "-", engine, {}
        )
        # Each line vouches for its own image, so only the model and the settings identify the run.
        self.run = (identity := engine.identity()) and _digest(identity)

    def entries(self) -> dict[str, Record]:
        return {entry["job"]: entry for entry in map(json.loads, self._lines())}

    def _publish(self) -> None:
        pass


def resumed(
    segment_file: Callable[[Path, Path], Record],
    stems: Mapping[Path, Path],
    folder: Path,
    sources: Sequence[Path],
    engine: Engine,
) -> Iterator[Record]:
    """Each image's record: an interrupted run's where its files are unchanged, or else a new one."""
    with _Finished(folder, sources, engine) as journal:
        finished = journal.entries()
        for path, stem in stems.items():
            job = _digest((path, stem, _stamps([path])))
            if (entry := finished.get(job)) and entry["pictures"] == _picture_stamps(entry["record"]):
                yield entry["record"]
                continue
            record = segment_file(path, stem)
            if "error" not in record:
                journal.extend([{"job": job, "record": record, "pictures": _picture_stamps(record)}])
            yield record


def _picture_stamps(record: Record) -> str:
    return _stamps(value for name, value in record.items() if name != "file" and isinstance(value, str))


def _stamps(paths: Iterable[str | Path]) -> str:
    """A digest that changes when one of the files is written, replaced or removed."""
    found = [(os.path.abspath(path), os.stat(path)) for path in paths if os.path.exists(path)]
    return _digest([(path, status.st_size, status.st_mtime_ns) for path, status in found])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
