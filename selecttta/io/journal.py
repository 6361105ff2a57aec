"""The journal of a long run, with which an interrupted one loses and repeats nothing."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from selecttta.errors import InputError
from selecttta.io.writer import json_line

JOURNAL_VERSION = 1


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


class Journal:
    """`NAME.partial`: a line that identifies the run, then a JSON line per finished piece of work.

    It is removed when the block ends well, and otherwise stays for the next run with the same `run`.
    A run of None cannot be recognised, and starts over.
    """

    def __init__(self, name: Path, run: str | None) -> None:
        from filelock import FileLock

        self.name, self.path = name, name.with_name(name.name + ".partial")
        self.header = {"format_version": JOURNAL_VERSION, "run": run}
        self.count = 0
        self._lock = FileLock(f"{self.path}.lock", timeout=0)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except TimeoutError:
            raise InputError(f"another run is writing {self.name}") from None
        self.path.touch(0o600)  # It holds the input's records.
        self.path.chmod(0o600)
        self._file = self.path.open("a+b")
        self._file.seek(0)
        first = self._file.readline()
        if self.header["run"] is None or first != json_line(self.header).encode():
            self.clear()
            return self
        end = len(first)
        while (line := self._file.readline()).endswith(b"\n"):  # A kill can leave half a line.
            self.count, end = self.count + 1, end + len(line)
        self._file.truncate(end)
        return self

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            next(file)
            yield from map(json.loads, file)

    def add(self, entry: Mapping[str, Any]) -> None:
        self._file.write(json_line(entry).encode())
        self._file.flush()
        self.count += 1

    def clear(self) -> None:
        self._file.truncate(0)
        self.add(self.header)
        self.count = 0

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            self._file.close()
            if error_type is None or not self.count:
                self.path.unlink()
        finally:
            self._lock.release()
            Path(self._lock.lock_file).unlink(missing_ok=True)
