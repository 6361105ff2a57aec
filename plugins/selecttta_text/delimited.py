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
    if not any(line.strip() for line in itertools.chain(top, file)):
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
        rows = _parse(body(), delimiter, skipped + 1, is_spaced=f"{delimiter} " in top[skipped])
    number = blanks = 0
    for number, cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"line {number + skipped + 1} has {len(cells)} fields and the header {len(names)}; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        if not any(cell.strip() for cell in cells):
            blanks += len(names) == 1  # With one column, that is how a missing value looks.
            continue
        yield from ({names[0]: ""} for _ in range(blanks))
        yield dict(itertools.zip_longest(names, cells[: len(names)]))
        blanks = 0
    if not number and not is_header(names):
        raise InputError(f"it has no rows under {names}; add a header, or name the text's with --column")


def _find_header(
    top: list[str], usual: str, is_header: Callable[[Collection[str]], bool]
) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its delimiter and its names."""
    lines = {at: line for at, line in enumerate(top) if line.strip(_DELIMITERS + " \r\n")}
    delimiters = usual + _DELIMITERS

    def cells(at: int, delimiter: str) -> list[str]:
        return next(csv.reader([lines[at]], delimiter=delimiter, skipinitialspace=True))

    def width(at: int, delimiter: str) -> int:
        return sum(bool(cell.strip()) for cell in cells(at, delimiter))

    def continues_table(above: int, at: int) -> bool:
        # The commas of a title have spaces after them, and those of a table seldom do.
        return any(
            width(above, each) > 1
            and (width(above, each) >= width(at, each) > 1 or len(cells(at, each)) == width(above, each))
            and not (f"{each} " in lines[above] and f"{each} " not in lines[at])
            for each in delimiters
        )

    def stands_under_title(at: int, delimiter: str) -> bool:
        """Whether the lines above can be dropped, or this is a row that holds a column's name."""
        above, below = [each for each in lines if each < at], [each for each in lines if each > at]
        if width(at, delimiter) == 1:
            return len(above) == 1 and at - 1 not in lines and not is_header(cells(above[0], usual))
        has_rows = bool(below) and (len(cells(below[0], delimiter)) > 1 or '"' in lines[below[0]])
        return has_rows and not any(continues_table(each, at) for each in above)

    if not lines:
        raise InputError(f"its first {_MOST_TITLE_LINES} lines hold no header")
    first = min(lines)
    headers = [
        (at, width(at, each), each)
        for at in lines
        for each in reversed(delimiters)
        if is_header(cells(at, each)) and (at == first or stands_under_title(at, each))
    ]
    guesses = headers or [(first, width(first, each), each) for each in reversed(delimiters)]
    at, _, delimiter = sorted(guesses, key=lambda guess: guess[:2])[-1]
    return at, delimiter, cells(at, delimiter)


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
        yield number, [unquoted(cell) for cell in line.rstrip("\r\n").split("\t")]


def _parse(lines: Iterator[str], delimiter: str, lines_above: int, is_spaced: bool) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the row at line {start + lines_above} has a stray quote ({error})") from None
