"""The journal of a long run, with which an interrupted one loses and repeats nothing."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from selecttta.io.files import locked
from selecttta.io.writer import json_line

JOURNAL_VERSION = 1


def digest(value: object) -> str:
    import hashlib  # not for `--help` to wait for

    return hashlib.sha256(repr(value).encode()).hexdigest()


class Journal:
    """`NAME.partial`: a line that identifies the run, then a JSON line per finished piece of work.

    It is removed when the block ends well, and otherwise stays for the next run with the same digests
    of the `run` and of the `files` that it names. A run of None cannot be recognised, and starts over.
    """

    def __init__(self, name: Path, run: str | None, files: str | None = None) -> None:
        self.path = name.with_name(name.name + ".partial")
        self.run, self.files, self.count = run, files, 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(locked(self.path, wait=False))
            self.path.touch(0o600)  # It holds the input's records.
            self.path.chmod(0o600)
            self._file = stack.enter_context(self.path.open("a+b"))
            self._keep_finished()
            self._stack = stack.pop_all()
        return self

    def _header(self, **more: Any) -> bytes:
        return json_line({"format_version": JOURNAL_VERSION, "run": self.run, **more}).encode()

    def _keep_finished(self) -> None:
        self._file.seek(0)
        first = self._file.readline()
        if self.run is None or first not in (self._header(files=self.files), self._header()):
            self.start_over("its data, model or settings differ or cannot be recognised" if first else None)
            return
        end = len(first)
        while (line := self._file.readline()).endswith(b"\n"):  # A kill can leave half a line.
            self.count, end = self.count + 1, end + len(line)
        self._file.truncate(end)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            next(file)
            yield from map(json.loads, file)

    def add(self, entry: Mapping[str, Any]) -> None:
        self._file.write(json_line(entry).encode())
        self._file.flush()
        self.count += 1

    def start_over(self, reason: str | None) -> None:
        if reason:
            print(f"not resuming from {self.path}: {reason}", file=sys.stderr)
        self._file.truncate(0)
        self._file.write(self._header(files=self.files))
        self._file.flush()
        self.count = 0

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._stack:
            self._file.close()
            if error_type is None or not self.count:
                self.path.unlink()
