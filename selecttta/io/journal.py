"""Streams classified records to a file, so that an interrupted run loses and repeats nothing."""

import csv
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from selecttta.errors import InputError, unknown
from selecttta.io.files import check_writable, replacing, spreadsheet_text

if TYPE_CHECKING:
    from selecttta.method.engine import Engine

JOURNAL_VERSION = 1
_FORMATS = (".jsonl", ".csv")


def check_output(out: str | os.PathLike[str], source: str) -> None:
    if Path(out).suffix.lower() not in _FORMATS:
        raise unknown("output format", Path(out).suffix, _FORMATS)
    check_writable(out, inputs=[source])


def json_line(record: Mapping[str, Any]) -> str:
    return json.dumps(record) + "\n"


class Journal:
    """`OUT.partial`: a line that identifies the run, then a JSON line per finished record.

    It becomes `OUT` when the block ends well, and otherwise stays for the next run.
    """

    def __init__(
        self, out: str | os.PathLike[str], source: str, engine: "Engine", read_options: Mapping[str, Any]
    ) -> None:
        self.out = Path(out)
        self.path = self.out.with_name(self.out.name + ".partial")
        self.run = _identify_run(source, engine, read_options)
        self.rows = 0
        self._lock = FileLock(f"{self.path}.lock", timeout=0)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another run is writing {self.out}") from None
        header = json_line({"format_version": JOURNAL_VERSION, "run": self.run}).encode()
        with self.path.open("a+b") as journal:
            journal.seek(0)
            end = len(header) if self.run is not None and journal.readline() == header else 0
            # A kill can leave half a line at the end.
            while end and (line := journal.readline()).endswith(b"\n"):
                self.rows, end = self.rows + 1, end + len(line)
            journal.truncate(end)
            journal.write(b"" if end else header)
        if self.rows:
            print(f"resuming after {self.rows} records in {self.path}", file=sys.stderr)
        return self

    def extend(self, records: Iterable[Mapping[str, Any]]) -> None:
        with self.path.open("a", encoding="utf-8", newline="", buffering=1) as journal:
            for record in records:
                journal.write(json_line(record))
                self.rows += 1

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._publish()
            if error_type is None or not self.rows:
                self.path.unlink()
        finally:
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def _lines(self) -> Iterator[str]:
        with self.path.open(encoding="utf-8") as journal:
            next(journal)
            yield from journal

    def _publish(self) -> None:
        with (
            replacing(self.out) as temporary,
            temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            if self.out.suffix.lower() == ".jsonl":
                file.writelines(self._lines())
                return
            columns = dict.fromkeys(name for line in self._lines() for name in json.loads(line))
            writer = csv.writer(file)
            writer.writerow(map(spreadsheet_text, columns))
            for record in map(json.loads, self._lines()):
                writer.writerow(_cell(record.get(name)) for name in columns)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return spreadsheet_text(value or "")
    return json.dumps(value, ensure_ascii=False)


def _identify_run(source: str, engine: "Engine", read_options: Mapping[str, Any]) -> str | None:
    """A digest of the data, the model and the settings. None where one of them cannot be pinned down."""
    path = Path(source)
    if source == "-" or not (path.is_file() or path.is_dir()) or (model := engine.identity()) is None:
        return None
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    data = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    ours = (".partial", ".lock", *_FORMATS) if path.is_dir() else ()
    data = [entry for entry in data if not entry[0].endswith(ours)]
    return hashlib.sha256(repr((data, model, sorted(read_options.items()))).encode()).hexdigest()
