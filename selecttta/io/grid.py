"""What libraries get wrong in a grid of cells: a header under a title, and TSV whose quotes are text."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TextIO

from selecttta.errors import InputError

TOP_LINES = 20
"""How far down the header may be."""
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

Grid = Sequence[Sequence[str]]
IsHeader = Callable[[Sequence[str]], bool]
Lines = Iterator[tuple[int, list[str]]]
"""The header and each row under it, with the number of its line."""


def find_header(grids: Mapping[str, Grid], is_header: IsHeader) -> tuple[int, str] | None:
    """The header's line and delimiter, from the top lines as each delimiter splits them.

    A row of data can hold a column's name too, so all that stands above a header must look like a title.
    """

    def is_under_title(at: int, grid: Grid) -> bool:
        above = [line for line in range(at) if _span(grid[line])]
        if not above:
            return True
        if _span(grid[at]) == 1:
            return len(above) == 1 and above[0] < at - 1 and not is_header(grid[above[0]])
        below = next(filter(_span, grid[at + 1 :]), [""])
        has_rows = len(below) > 1 or '"' in below[0]
        is_narrower = not any(
            _span(each[up]) >= _span(each[at]) > 1 for each in grids.values() for up in above
        )
        return has_rows and is_narrower and not grid[at][0].strip().isdecimal()

    found = [
        (at, sum(bool(cell.strip()) for cell in cells), -rank, delimiter)
        for rank, (delimiter, grid) in enumerate(grids.items())
        for at, cells in enumerate(grid)
        if is_header(cells) and is_under_title(at, grid)
    ]
    if not found:
        return None
    at, width, _, delimiter = max(found)
    for other, other_width, _, split_by in found:
        is_prose = _span(grids[split_by][other]) == 1 and other_width < width
        if other < at and not is_prose:
            raise InputError(
                f"line {other + 1} or line {at + 1} could be the header; remove what stands above it"
            )
    return at, delimiter


def _span(cells: Sequence[str]) -> int:
    """How many columns a line names: those it fills, and an index's empty ones before them.

    A comma with a space after it is a title's, and starts no cell.
    """
    filled = [place for place, cell in enumerate(cells) if cell.strip(" \t,;|")]
    return filled[0] + 1 + sum(cells[place][0] != " " for place in filled[1:]) if filled else 0


def delimited_lines(file: TextIO, usual_delimiter: str, is_header: IsHeader) -> Lines:
    """The lines of a csv or tsv file. Without a header that is known, just the first."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    top = list(itertools.islice(file, TOP_LINES))
    grids = {
        each: [next(csv.reader([line], delimiter=each)) for line in top] for each in usual_delimiter + ",;\t|"
    }
    if (found := find_header(grids, is_header)) is None:
        yield from [(0, [line.strip()]) for line in top if line.strip()][:1]
        return
    skipped, delimiter = found

    def lines() -> Iterator[str]:
        file.seek(0)
        return itertools.islice(file, skipped, None)

    if delimiter == "\t" and not _needs_quotes(lines(), top[skipped].count("\t")):
        for number, line in enumerate(lines(), skipped + 1):
            yield (
                number,
                [_unquoted(cell, top[skipped][0] == '"') for cell in line.rstrip("\r\n").split("\t")],
            )
        return
    is_spaced = f"{delimiter} " in top[skipped]
    reader = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the row at line {number} has a stray quote ({error})") from None


def _needs_quotes(lines: Iterable[str], tabs: int) -> bool:
    """Whether quotes hold a tab or a line break somewhere, so that they cannot be ordinary characters."""
    is_open = False
    for line in lines:
        cells = line.rstrip("\r\n").split("\t")
        if is_open and not tabs and line.rstrip().endswith('"'):
            raise InputError("a quote may be stray or may hold a line break; pass --format csv if it does")
        opens = [cell.startswith('"') and cell.count('"') % 2 for cell in cells]
        if (any(opens) or (is_open and tabs and line.strip())) and len(cells) != tabs + 1:
            return True
        is_open = bool(opens[-1]) or (is_open and not (tabs and line.strip()))
    return False


def _unquoted(cell: str, always: bool) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match and (always or '""' in cell) else cell
