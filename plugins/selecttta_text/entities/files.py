"""Reads texts with their entities: CoNLL files, and tables such as JSON lines."""

import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from selecttta import InputError, Record
from selecttta.hooks import is_missing
from selecttta.io import Table, open_text, plain_name
from selecttta_text.entities.annotations import TAG, as_list
from selecttta_text.plugin import is_conll
from selecttta_text.records import TEXT_NAMES

_WORDS_NAMES = ("tokens", "words")
_TAGS_NAMES = ("ner_tags", "tags", "labels", "ner", "label")
_SPANS_NAMES = ("entities", "spans", "label", "labels")
_COMMENT = re.compile(r"# \S+.* = |# \S+ [^\t]* |-DOCSTART-")


def read_passages(
    source: str,
    *,
    labelled: bool = False,
    column: str | None = None,
    label_column: str | None = None,
    **options: Any,
) -> Iterable[Record]:
    """A file is checked whole before the first record is returned. A pipe is read as it comes."""
    if options.get("format") == "conll" or (is_conll(source) and not options.get("format")):
        records = _conll_records(source, options.get("encoding"), labelled)
    else:
        names = [column] if column else [*TEXT_NAMES, *_WORDS_NAMES]
        table = Table(source, names, advice="name the text's column with --column", **options)
        records = _table_records(table, label_column, labelled)
    return list(records) if os.path.isfile(source) else records


def _table_records(table: Table, label_column: str | None, labelled: bool) -> Iterator[Record]:
    has_texts, names = False, None
    for _, cells in table:
        text, names = _first(cells, table.names), list(cells)
        words = as_list(_first(cells, [name for name in table.names if name in _WORDS_NAMES] or table.names))
        target = _first(cells, [label_column] if label_column else [*_SPANS_NAMES, *_TAGS_NAMES])
        # Tags belong to the words, and spans to the text.
        has_tags = any(isinstance(entry, str) for entry in as_list(target) or ())
        is_split = words and all(isinstance(word, str) for word in words)
        record = Record(cells, target=target if labelled else None)
        if is_split and (has_tags or as_list(text) == words):
            record.input = words
        elif is_missing(text):
            record.note = "missing text"
        else:
            record.input = text if isinstance(text, list | dict | bytes) else str(text)
        has_texts |= not set(map(plain_name, cells)).isdisjoint(map(plain_name, table.names))
        yield record
    if names is not None and not has_texts:
        raise InputError(f"{table.name}: cannot tell which of {names} holds the text; name it with --column")


def _first(cells: Mapping[str, Any], names: Sequence[str]) -> Any:
    plain = {plain_name(name): cell for name, cell in cells.items()}
    return next((cell for name in names if not is_missing(cell := plain.get(plain_name(name)))), None)


def _conll_records(source: str, encoding: str | None, labelled: bool) -> Iterator[Record]:
    """A word and its tag on each line, and a blank line after each sentence."""
    if source != "-" and not os.path.exists(source):
        raise InputError(f"no such file: {source}")
    with ExitStack() as stack:
        stream = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
        lines = enumerate(stack.enter_context(open_text(stream, encoding)), 1)
        try:
            for is_filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip())):
                rows = {number: _fields(line) for number, line in block if not _COMMENT.match(line)}
                if is_filled and rows:
                    yield _sentence(rows, source, labelled)
        except UnicodeError:
            raise InputError(f"{source} is not {encoding or 'UTF-8'} text; pass --encoding") from None


def _fields(line: str) -> list[str]:
    return [field.strip(" \r\n") for field in line.strip(" \t\r\n").split("\t")] if "\t" in line else line.split()


def _sentence(rows: Mapping[int, list[str]], source: str, labelled: bool) -> Record:
    """The words are the first column that does not count them, and the tags the last that holds tags."""
    columns = [list(column) for column in zip(*rows.values(), strict=False)]
    is_numbered = len(columns) > 2 and columns[0] == [str(at + 1) for at in range(len(rows))]
    words, *others = columns[is_numbered and not (len(rows) == 1 and len(columns) == 4) :]
    tagged = [column for column in others if all(map(TAG.fullmatch, column))]
    width = max(map(len, rows.values()))
    if labelled and (not tagged or len(columns) < width):
        wrong = (at for at, row in rows.items() if len(row) < max(width, 2) or not TAG.fullmatch(row[-1]))
        number = next(wrong, min(rows))
        raise InputError(
            f"line {number} of {source} is not a word with a tag such as B-PER or O: {' '.join(rows[number])[:60]!r}"
        )
    tags = tagged[-1] if tagged else None
    return Record({"tokens": words} | ({"tags": tags} if tags else {}), words, target=tags)
