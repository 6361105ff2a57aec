"""Reads records from txt, csv, tsv and jsonl files, and from standard input."""

import codecs
import contextlib
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from selecttta.errors import InputError, OptionError, unknown
from selecttta.hooks import Record, is_missing
from selecttta_text.delimited import find_table

Row = dict[str, Any]
FORMATS = ("txt", "csv", "tsv", "jsonl")
_SUFFIXES = {"": "txt", ".ndjson": "jsonl", ".tab": "tsv", **{f".{name}": name for name in FORMATS}}
_TEXT_NAMES = ("text", "sentence", "review", "content", "comment", "message", "tweet", "body", "question")
_PAIR_NAMES = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
)
_LABEL_NAMES = ("label", "labels", "class", "target", "category", "sentiment")


def read_records(
    source: str,
    *,
    labelled: bool = False,
    column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
) -> "Iterator[Record] | _FileRecords":
    """The records of a file, checked whole before the first is returned. A pipe is read as it comes."""
    path = Path(source)
    if source != "-" and (path.is_dir() or not path.exists()):
        raise InputError(
            f"{source} is a folder with no images" if path.is_dir() else f"no such file: {source}"
        )
    if format is None and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot tell the format of {source}; pass --format {'|'.join(FORMATS)}")
    format = format or _SUFFIXES[path.suffix.lower()]
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise OptionError(f"unknown encoding {encoding!r}") from None
    columns = _Columns(column, pair_column, label_column, labelled)
    if source != "-" and path.is_file():
        return _FileRecords(lambda: _records(path.open("rb"), source, format, encoding, columns))
    stream: Any = sys.stdin.buffer if source == "-" else path.open("rb")
    return _records(stream, "standard input" if source == "-" else source, format, encoding, columns)


class _FileRecords:
    def __init__(self, read: Callable[[], Iterator[Record]]) -> None:
        self._read = read
        self._count = sum(1 for _ in read())

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        return self._read()


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_").replace("-", "_")


@dataclass(frozen=True)
class _Columns:
    """Which fields hold the text, its pair and the label."""

    text: str | None
    pair: str | None
    label: str | None
    labelled: bool

    def is_header(self, names: Collection[str]) -> bool:
        known = (*_TEXT_NAMES, *(first for first, _ in _PAIR_NAMES))
        return any(_plain(name) in ((_plain(self.text),) if self.text else known) for name in names)

    def find(self, names: Collection[str]) -> tuple[str, str | None, str | None]:
        def named(wanted: Collection[str], what: str, flag: str) -> str:
            found = [name for name in names if name in wanted] if len(wanted) == 1 else []
            found = found or [name for name in names if _plain(name) in map(_plain, wanted)]
            preferred = [name for name in found if _plain(name) == next(iter(wanted))]
            if len(preferred or found) != 1:
                raise InputError(f"cannot tell which of {list(names)} holds the {what}; name it with {flag}")
            return (preferred or found)[0]

        text, pair = self.text, self.pair
        for first, second in _PAIR_NAMES:
            if text is None and pair is None and {first, second} <= set(map(_plain, names)):
                text, pair = first, second
        labels = [self.label] if self.label else _LABEL_NAMES
        return (
            named([text] if text else _TEXT_NAMES, "text", "--column"),
            named([pair], "second text", "--pair-column") if pair else None,
            named(labels, "label", "--label-column") if self.labelled else None,
        )


def _records(stream: Any, name: str, format: str, encoding: str, columns: _Columns) -> Iterator[Record]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(stream)
        if format in ("csv", "tsv") and not stream.seekable():
            # A table is read more than once.
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, spool)
            stream = spool
        file = stack.enter_context(io.TextIOWrapper(stream, encoding, newline=""))
        try:
            yield from _as_records(_rows(file, format, columns), columns, is_uniform=format != "jsonl")
        except UnicodeError:
            plain = encoding.removesuffix("-sig")
            raise InputError(
                f"{name} holds a NUL or is not {plain} text; pass --encoding, such as cp1252 or utf-16"
            ) from None
        except InputError as error:
            raise InputError(f"{name}: {error}") from None


def _rows(file: TextIO, format: str, columns: _Columns) -> Iterator[Row]:
    if format in ("csv", "tsv"):
        yield from find_table(file, "\t" if format == "tsv" else ",", columns.is_header)
        return
    waiting: list[Row] = []
    for number, line in enumerate(file, 1):
        if "\0" in line:
            raise UnicodeError
        if format == "txt":
            # A blank line keeps its place, so that results line up with the file, except at the end.
            waiting.append({"text": line.rstrip("\r\n")})
            if line.strip():
                yield from waiting
                waiting.clear()
        elif line.strip():
            try:
                row = json.loads(line, parse_constant=lambda _: None)
            except ValueError as error:
                raise InputError(f"line {number} is not JSON ({error})") from None
            if not isinstance(row, dict | str):
                raise InputError(f"line {number} holds a {type(row).__name__}, not one JSON object")
            yield row if isinstance(row, dict) else {"text": row}


def _as_records(rows: Iterator[Row], columns: _Columns, is_uniform: bool) -> Iterator[Record]:
    found: tuple[str, str | None, str | None] | None = None
    problem = None
    for row in rows:
        if found is None or not is_uniform:
            try:
                found = columns.find(row)
            except InputError as error:
                # A JSON line may leave out a field that the others have.
                if is_uniform:
                    raise
                problem = problem or error
        text, pair, label = found or ("", None, None)
        values = [row.get(name) for name in (text, pair) if name is not None]
        record = Record(row, target=row.get(label) if label else None)
        if any(map(is_missing, values)):
            record.note = "missing text"
        else:
            texts = [value if isinstance(value, list | dict) else str(value) for value in values]
            record.input = dict(zip(("text", "text_pair"), texts, strict=False))
        yield record
    if found is None and problem is not None:
        raise problem
