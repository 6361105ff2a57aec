"""Lets `segment` go on after an interrupt, without the images that it has finished."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from selecttta import Engine
from selecttta.io import Journal, digest

Record = dict[str, Any]


def resumed(
    segment_file: Callable[[Path, Path], Record],
    stems: Mapping[Path, Path],
    folder: Path,
    sources: Sequence[Path],
    engine: Engine,
) -> Iterator[Record]:
    """Each image's record: an interrupted run's where its files are unchanged, or else a new one."""
    # A journal for each set of sources, so that several runs can fill one folder at once.
    name = folder / f".segment-{digest([each.resolve() for each in sources])[:12]}"
    # Each line vouches for its own image, so only the model and the settings identify the run.
    with Journal(name, (identity := engine.identity()) and digest(identity)) as journal:
        finished = {entry["job"]: entry for entry in journal}
        for path, stem in stems.items():
            job = digest((path, stem, _stamps([path])))
            if (entry := finished.get(job)) and entry["pictures"] == _picture_stamps(entry["record"]):
                yield entry["record"]
                continue
            record = segment_file(path, stem)
            if "error" not in record:
                journal.add({"job": job, "record": record, "pictures": _picture_stamps(record)})
            yield record


def _picture_stamps(record: Record) -> str:
    return _stamps(value for name, value in record.items() if name != "file" and isinstance(value, str))


def _stamps(paths: Iterable[str | Path]) -> str:
    """A digest that changes when one of the files is written, replaced or removed."""
    found = [(os.path.abspath(path), os.stat(path)) for path in paths if os.path.exists(path)]
    return digest([(path, status.st_size, status.st_mtime_ns) for path, status in found])
