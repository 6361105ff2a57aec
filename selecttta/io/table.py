"""Reads the rows of a table, whatever its format."""

import io
import itertools
import json
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO

from selecttta.errors import InputError, OptionError, first_line, unknown
from selecttta.io.grid import TOP_LINES, Lines, delimited_lines, find_header

FORMATS = ("txt", "csv", "tsv", "jsonl", "json", "parquet", "xlsx")
_SYNONYMS = {"": "txt", "ndjson": "jsonl", "tab": "tsv", "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx"}
_SURE = 0.2  # chardet is less sure of a line or two, and then it is often wrong


def plain_name(name: str) -> str:
    """A column's name as it is compared: "Label Index " is "label_index"."""
    return "_".join(name.strip(' "').casefold().replace("-", " ").split())


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]
    """By column name. Those of csv, tsv and xlsx files are strings, so that NA and 007 survive."""

    def plain(self) -> dict[str, str]:
        """The cells that hold something, without spaces or quotes around it, under their `plain_name`s."""
        filled = (
            (name, str(cell).strip().strip('"')) for name, cell in self.cells.items() if cell is not None
        )
        return {plain_name(name): cell for name, cell in filled if cell}


class Table:
    """The rows of a file, or of standard input for "-". A file is read anew for each loop.

    The header is the line that has one of `names`, and `advice` says what to do if none does.
    A value with no name of its own, such as a line of a txt file, gets the first.
    """

    def __init__(
        self,
        source: str | Path,
        names: Sequence[str],
        *,
        advice: str = "",
        format: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self.path = None if source == "-" else Path(source)
        self.name = "standard input" if self.path is None else str(source)
        if self.path and not self.path.exists():
            raise InputError(f"no such file: {source}")
        suffix = Path(str(source).lower().removesuffix(".gz")).suffix[1:]
        self.format = format or _SYNONYMS.get(suffix, suffix)
        if format and format not in FORMATS:
            raise unknown("format", format, FORMATS)
        if self.format not in FORMATS:
            raise InputError(f"cannot tell the format of {source}; pass --format {'|'.join(FORMATS)}")
        self.names, self.encoding, self.sheet = names, encoding, sheet
        self.advice = advice or f"the header needs a column named {' or '.join(names)}"
        self._stamp = self._current_stamp()

    @property
    def is_file(self) -> bool:
        """Whether it can be read twice, which a pipe cannot."""
        return self.path is not None and self.path.is_file()

    def __iter__(self) -> Iterator[Row]:
        try:
            with ExitStack() as stack:
                yield from self._rows(stack)
        except UnicodeError:
            raise InputError(
                f"{self.name} holds a NUL or is not {self.encoding or 'all UTF-8'} text; "
                "pass --encoding, such as cp1252 or utf-16"
            ) from None
        except (InputError, OSError, EOFError, zlib.error) as error:
            self._check_unchanged()
            raise InputError(f"{self.name}: {error}") from None
        self._check_unchanged()

    def _current_stamp(self) -> object:
        status = self.path.stat() if self.path and self.is_file else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _check_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self.name} changed while it was being read; run the command again")

    def _is_header(self, cells: Sequence[str]) -> bool:
        return not set(map(plain_name, self.names)).isdisjoint(map(plain_name, cells))

    def _rows(self, stack: ExitStack) -> Iterator[Row]:
        stream: Any = stack.enter_context(self.path.open("rb") if self.path else sys.stdin.buffer)
        if not (stream.seekable() or self.format in ("txt", "jsonl")):
            shutil.copyfileobj(stream, spool := stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            stream = spool
            stream.seek(0)
        if self.name.lower().endswith(".gz"):
            import gzip

            stream = stack.enter_context(gzip.open(stream))  # noqa: SIM115
        if self.format == "parquet":
            return _parquet_rows(stream)
        if self.format == "xlsx":
            return self._named(self._sheet_lines(stream))
        file = stack.enter_context(open_text(stream, self.encoding))
        if self.format in ("csv", "tsv"):
            return self._named(delimited_lines(file, "\t" if self.format == "tsv" else ",", self._is_header))
        return self._text_rows(file) if self.format == "txt" else self._json_rows(file)

    def _named(self, lines: Lines) -> Iterator[Row]:
        _, header = next(lines, (0, []))
        if header and not self._is_header(header):
            raise InputError(f"found no header at or under {', '.join(header)[:200]!r}; {self.advice}")
        names = [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(f"the header has {min(repeated)!r} twice")
        unnamed = [name for name, given in zip(names, header, strict=True) if name != given]
        waiting: list[Row] = []
        for number, cells in lines:
            if "".join(cells[len(names) :]).strip():
                raise InputError(
                    f"line {number} has {len(cells)} fields and the header {len(names)}; "
                    "put quotes around a text that holds the delimiter"
                )
            row = Row(number, dict(itertools.zip_longest(names, cells[: len(names)] or [""])))
            for name in unnamed:
                if not row.cells[name]:
                    del row.cells[name]
            if "".join(cells).strip():
                yield from (*waiting, row)
                waiting.clear()
            elif len(names) == 1:  # With one column, that is how a missing value looks.
                waiting.append(row)

    def _text_rows(self, file: TextIO) -> Iterator[Row]:
        def lines() -> Lines:
            yield 0, [self.names[0]]
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                yield number, [line.rstrip("\r\n")]

        return self._named(lines())

    def _json_rows(self, file: TextIO) -> Iterator[Row]:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        for place, (number, line) in enumerate(lines):
            # Either suffix is found on one array and on JSON lines.
            is_array = not place and line.lstrip().startswith("[")
            try:
                parsed = json.loads(line + file.read() if is_array else line, parse_constant=lambda _: None)
            except (ValueError, RecursionError) as error:
                what = "the array" if is_array else f"line {number}"
                raise InputError(
                    f"{what} is not JSON ({error}); give an array or one record a line"
                ) from None
            for entry in parsed if is_array else [parsed]:
                if not isinstance(entry, dict | str):
                    raise InputError(f"line {number} holds a {type(entry).__name__}, not one JSON object")
                yield Row(number, entry if isinstance(entry, dict) else {self.names[0]: entry})

    def _sheet_lines(self, stream: IO[bytes]) -> Lines:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_filelike(stream)
            if self.sheet is not None and self.sheet not in book.sheet_names:
                raise unknown("sheet", self.sheet, book.sheet_names)
            wanted = [self.sheet] if self.sheet else book.sheet_names
            found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
            sheets = {each.name: [list(map(_shown, row)) for row in each.to_python(False)] for each in found}
        except CalamineError as error:
            raise InputError(f"it is not a readable workbook ({first_line(error)})") from None
        tops = {name: find_header({"": rows[:TOP_LINES]}, self._is_header) for name, rows in sheets.items()}
        tables = {name: found[0] for name, found in tops.items() if found}
        if len(tables) > 1:
            raise InputError(f"the sheets {list(tables)} each hold a table; name one with --sheet")
        name, skipped = next(iter(tables.items()), (next(iter(sheets)), 0))
        yield from itertools.islice(enumerate(sheets[name], 1), skipped, None)


def open_text(stream: IO[bytes], encoding: str | None = None) -> TextIO:
    """Bytes as text, in `encoding` or the one that chardet finds. A pipe is taken for UTF-8."""
    if encoding is None and stream.seekable():
        import chardet

        start = stream.tell()
        telling = b"".join(itertools.islice((x for x in stream if not x.isascii() or b"\0" in x), 1000))
        stream.seek(start)
        guess = chardet.detect(telling, encoding_era=chardet.EncodingEra.MODERN_WEB)
        encoding = guess["encoding"]
        if guess["confidence"] < _SURE and telling:
            # Excel's export, unless it is UTF-8 with a damaged part, which must be refused.
            encoding = "cp1252" if telling.decode(errors="ignore").isascii() else None
    try:
        is_utf8 = encoding is None or plain_name(encoding) in ("utf_8", "utf8")
        return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, newline="")
    except LookupError:
        raise OptionError(f"unknown encoding {encoding!r}") from None


def _shown(cell: object) -> str:
    """A workbook keeps every number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _parquet_rows(stream: IO[bytes]) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(stream).iter_batches(1024)
        yield from itertools.starmap(Row, enumerate((row for each in batches for row in each.to_pylist()), 1))
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not a readable Parquet file ({first_line(error)})") from None
