"""Reads texts with their entities: CoNLL files, and tables such as JSON lines."""

import itertools
import os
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
        first = None
        try:
            for _, block in itertools.groupby(lines, lambda line: not line[1].strip()):
                if rows := {number: _fields(line) for number, line in block if _holds_a_word(line)}:
                    first = _word_column(list(rows.values())) if first is None else first
                    yield _sentence({at: row[first:] or row for at, row in rows.items()}, source, labelled)
        except UnicodeError:
            raise InputError(f"{source} is not {encoding or 'UTF-8'} text; pass --encoding") from None


def _holds_a_word(line: str) -> bool:
    fields = line.split()
    is_comment = line.startswith("# ") and len(fields) > 1 and not TAG.fullmatch(fields[-1])
    return bool(fields) and fields[0] != "-DOCSTART-" and not is_comment


def _fields(line: str) -> list[str]:
    """Where tabs part the columns, a word may hold a space."""
    return [field.strip() for field in line.strip().split("\t")] if "\t" in line.strip() else line.split()


def _word_column(rows: Sequence[list[str]]) -> int:
    """The first, unless that counts the words."""
    return int(all(len(row) > 2 and row[0] == str(number) for number, row in enumerate(rows, 1)))


def _sentence(rows: Mapping[int, list[str]], source: str, labelled: bool) -> Record:
    """The tags are the last column that holds only tags."""
    words, *others = (list(column) for column in zip(*rows.values(), strict=False))
    tagged = [column for column in others if all(map(TAG.fullmatch, column))]
    width = max(2, *map(len, rows.values()))
    # With a mistyped tag in the last column, a column of chunk tags before it must not stand in.
    is_mistyped = others and others[-1] not in tagged and any(map(TAG.fullmatch, others[-1]))
    if labelled and (not tagged or is_mistyped or 1 + len(others) < width):
        wrong = (at for at, row in rows.items() if len(row) < width or not TAG.fullmatch(row[-1]))
        line = " ".join(rows[number := next(wrong, min(rows))])[:60]
        raise InputError(f"line {number} of {source} is not a word with a tag such as B-PER or O: {line!r}")
    tags = tagged[-1] if tagged else None
    return Record({"tokens": words} | ({"tags": tags} if tags else {}), words, target=tags)
