"""Reads a table's rows as records: which of its columns hold the text, its pair and the label."""

import functools
import os
from collections.abc import Collection, Iterator
from typing import Any

from selecttta import InputError, Record
from selecttta.hooks import is_missing
from selecttta.io import Table, plain_name

TEXT_NAMES = ("text", "sentence", "review", "content", "comment", "message", "tweet", "body", "question")
_PAIR_NAMES = {
    "text": "text_pair",
    "sentence1": "sentence2",
    "text1": "text2",
    "question1": "question2",
    "premise": "hypothesis",
}
_LABEL_NAMES = ("label", "labels", "class", "target", "category", "sentiment")


def read_records(
    source: str,
    *,
    labelled: bool = False,
    column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    **options: Any,
) -> "Iterator[Record] | _Records":
    """The records of a file, checked whole before the first is returned. A pipe is read as it comes."""
    if os.path.isdir(source):
        raise InputError(f"{source} is a folder with no images")
    names = [column] if column else [*TEXT_NAMES, *_PAIR_NAMES]
    table = Table(source, names, advice="name the text's column with --column", **options)
    labels = [label_column] if label_column else _LABEL_NAMES
    records = _Records(table, column, pair_column, labels if labelled else ())
    return records if table.is_file else iter(records)


class _Records:
    def __init__(self, table: Table, text: str | None, pair: str | None, labels: Collection[str]) -> None:
        self.table, self.text, self.pair, self.labels = table, text, pair, labels
        self.count = sum(1 for _ in self) if table.is_file else 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Record]:
        columns_of = functools.lru_cache(self._columns)
        texts: list[str] = []
        label, problem, has_texts = None, None, False
        for _, cells in self.table:
            try:
                texts, label = columns_of(tuple(cells))
            except InputError as error:
                problem = problem or error
                if "json" not in self.table.format:  # A JSON record may leave out a field that others have.
                    break
            values = [cells.get(name) for name in texts]
            record = Record(cells, target=cells.get(label) if label else None)
            if odd := [value for value in values if isinstance(value, list | dict | bytes)]:
                record.note = f"a {type(odd[0]).__name__} stands in place of the text"
                problem = problem or InputError(f"{record.note}; give one record for each text")
            elif not values or any(map(is_missing, values)):
                record.note = "missing text"
            else:
                record.input = dict(zip(("text", "text_pair"), map(str, values), strict=False))
            has_texts |= bool(texts) and not odd
            yield record
        if problem and not has_texts:
            raise InputError(f"{self.table.name}: {problem}")

    def _columns(self, names: Collection[str]) -> tuple[list[str], str | None]:
        def named(wanted: Collection[str], what: str, flag: str) -> str:
            found = [name for name in names if name in wanted] if len(wanted) == 1 else []
            found = found or [name for name in names if plain_name(name) in map(plain_name, wanted)]
            preferred = [name for name in found if plain_name(name) == next(iter(wanted))]
            if len(preferred or found) != 1:
                raise InputError(f"cannot tell which of {list(names)} holds the {what}; name it with {flag}")
            return (preferred or found)[0]

        text, pair = self.text, self.pair
        for first, second in _PAIR_NAMES.items():
            if text is None and pair is None and {first, second} <= set(map(plain_name, names)):
                text, pair = first, second
        texts = [named([text] if text else TEXT_NAMES, "text", "--column")]
        texts += [named([pair], "second text", "--pair-column")] if pair else []
        return texts, named(self.labels, "label", "--label-column") if self.labels else None
