"""Lets `segment` go on after an interrupt, without the images that it has finished."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from selecttta.io import Journal, digest
from selecttta_vision.files.pages import Page

Record = dict[str, Any]
_MOST_PROBES = 3


def resumed(
    journal: Journal,
    stems: Mapping[Path | Page, Path],
    segment_file: Callable[[Path | Page, Path], Record],
    paints_alike: Callable[[Path | Page, Record], bool],
) -> Iterator[Record]:
    """Each image's record: an interrupted run's where its files are unchanged, or else a new one."""
    with journal:
        jobs = {path: digest((path, stem, _stamps([path]))) for path, stem in stems.items()}
        kept = {
            each["job"]: each["record"] for each in journal if each["pictures"] == _pictures(each["record"])
        }
        finished = {path: kept[job] for path, job in jobs.items() if job in kept}
        # No digest of weights covers a model's code and attributes, so a few images are done again.
        probes = list(finished.items())[:: max(4, -(-len(finished) // _MOST_PROBES))]
        if not all(paints_alike(*probe) for probe in probes):
            journal.start_over("the model segments finished images differently")
            finished.clear()
        for path, stem in stems.items():
            record = finished.get(path) or segment_file(path, stem)
            if path not in finished and "error" not in record:
                journal.add({"job": jobs[path], "record": record, "pictures": _pictures(record)})
            yield record


def _pictures(record: Record) -> str:
    return _stamps(value for name, value in record.items() if name != "file" and isinstance(value, str))


def _stamps(paths: Iterable[str | os.PathLike[str]]) -> str:
    """A digest that changes when one of the files is written, replaced or removed."""
    found = [(os.path.abspath(path), os.stat(path)) for path in paths if os.path.exists(path)]
    return digest([(path, status.st_size, status.st_mtime_ns) for path, status in found])
