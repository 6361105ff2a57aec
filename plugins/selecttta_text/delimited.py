"""Finds the table in a csv or tsv file as people save them: any delimiter, a title, stray quotes."""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, TextIO

from selecttta.errors import InputError

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_LONGEST_FIELD = 2**30

Line = tuple[int, list[str]]


def find_table(
    file: TextIO, usual_delimiter: str, is_header: Callable[[Collection[str]], bool]
) -> Iterator[dict[str, Any]]:
    """Each row under the header, as a dict. Cells stay strings, so that NA and 007 survive."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
    file.seek(0)
    top = list(itertools.islice(file, _MOST_TITLE_LINES))
    if any("\0" in line for line in top):
        raise UnicodeError
    if not any(line.strip() for line in top):
        return
    skipped, delimiter, header = _find_header(top, usual_delimiter, is_header)
    names = [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"the header has {min(repeated)!r} twice")

    def body() -> Iterator[str]:
        file.seek(0)
        return itertools.islice(file, skipped + 1, None)

    if delimiter == "\t" and _is_unquoted(body(), len(names)):
        rows = _split_on_tabs(body(), always_quoted=top[skipped].startswith('"'))
    else:
        rows = _parse(body(), delimiter, skipped + 1)
    number = 0
    for number, cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"line {number + skipped + 1} has {len(cells)} fields and the header {len(names)}; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        # In a table of one column, an empty cell has quotes and an empty line has none.
        if any(cell.strip() for cell in cells) or (len(names) == 1 and cells):
            yield dict(itertools.zip_longest(names, cells[: len(names)]))
    if not number and not is_header(names):
        raise InputError(f"it has no rows under {names}; add a header, or name the text's with --column")


def _find_header(
    top: list[str], usual: str, is_header: Callable[[Collection[str]], bool]
) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its delimiter and its names."""
    readings: list[tuple[int, str, list[str]]] = []
    for skipped, line in enumerate(top):
        splits = [(each, next(csv.reader([line], delimiter=each), [])) for each in usual + _DELIMITERS]
        fitting = [split for split in splits if is_header(split[1])]
        delimiter, names = max(fitting or splits, key=lambda split: len(split[1]))
        if fitting:
            # Under a row as wide as itself, this is data that happens to hold a column's name.
            wider = [above for _, _, above in readings if _filled(above) >= _filled(names) > 1]
            if not wider or skipped == 0:
                return skipped, delimiter, names
            break
        readings.append((skipped, delimiter, names))
    return next((reading for reading in readings if _filled(reading[2]) > 1), readings[0])


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_unquoted(lines: Iterator[str], width: int) -> bool:
    """Whether quotes are ordinary characters: no line needs them to hold a tab or a line break."""
    for line in lines:
        cells = line.rstrip("\r\n").split("\t")
        opens_quote = any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)
        if opens_quote and len(cells) != width:
            return False
        if opens_quote and width == 1 and any(each.rstrip().endswith('"') for each in lines):
            raise InputError(
                f"the quote that opens {line[:30]!r} may be stray or may hold a line break; "
                "pass --format csv if quotes enclose texts"
            )
        if opens_quote and cells[-1].startswith('"') and cells[-1].count('"') % 2:
            # A last cell that runs on is followed by a line without its tabs.
            following = next((each for each in lines if each.strip()), None)
            if following is not None and following.count("\t") != width - 1:
                return False
    return True


def _split_on_tabs(lines: Iterator[str], always_quoted: bool) -> Iterator[Line]:
    def unquoted(cell: str) -> str:
        match = _QUOTED.fullmatch(cell)
        return match[1].replace('""', '"') if match and (always_quoted or '""' in cell) else cell

    for number, line in enumerate(lines, 1):
        if stripped := line.rstrip("\r\n"):
            yield number, [unquoted(cell) for cell in stripped.split("\t")]


def _parse(lines: Iterator[str], delimiter: str, lines_above: int) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the row at line {start + lines_above} has a stray quote ({error})") from None
