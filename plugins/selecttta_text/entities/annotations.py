"""The ways in which true entities are written down: a tag for each word, or spans of characters."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from selecttta import InputError

Span = tuple[int, int, str]
TAG = re.compile(r"O|[BIESLU][-_].+")
_OFFSET = re.compile(r"[0-9]{1,9}(\.0)?")  # tables also write 3 as 3.0 or "3"
_NAMES = (
    ("start", "start_offset", "begin"),
    ("end", "end_offset"),
    ("entity_group", "label", "type", "entity", "tag", "labels"),
)


def as_list(cell: Any) -> list[Any] | None:
    """A list, or one that a table's cell holds as JSON."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        try:
            cell = json.loads(cell)
        except ValueError:
            return None
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else None


def true_spans(given: Any, text: str, words: Sequence[tuple[int, int]]) -> set[Span]:
    """The entities that a target names. Without `words`, tags are for the words between spaces."""
    if (entries := as_list(given)) is None:
        raise InputError(f"expected a list of tags or of entities, got {given!r:.60}")
    if any(isinstance(entry, Integral) for entry in entries):
        raise InputError(
            "the tags are numbers, whose order differs from set to set; give names such as B-PER"
        )
    if not entries or not all(isinstance(entry, str) for entry in entries):
        return {_span(entry, text) for entry in entries}
    words = words or [word.span() for word in re.finditer(r"\S+", text)]
    if len(entries) != len(words):
        raise InputError(f"there are {len(words)} words and {len(entries)} tags")
    return {(words[first][0], words[last][1], kind) for first, last, kind in runs_of(entries)}


def runs_of(tags: Sequence[str]) -> Iterator[Span]:
    """The first and last word of each entity, for IOB1, IOB2, BIOES, BILOU or bare types."""
    first, kind = 0, None
    for at, tag in enumerate([*(tag.strip() for tag in tags), "O"]):
        place, name = (tag[0], tag[2:]) if TAG.fullmatch(tag) else ("I", tag)
        if kind and (name != kind or place in "BSU"):
            yield first, at - 1, kind
            kind = None
        if name and not kind:
            first, kind = at, name
        if kind and place in "ESLU":
            yield first, at, kind
            kind = None


def _span(entry: Any, text: str) -> Span:
    parts = as_list(entry)
    if isinstance(entry, Mapping):
        parts = [next((entry[name] for name in names if name in entry), None) for names in _NAMES]
    match parts:
        case [start, end, str(kind) | [str(kind)]] if all(_OFFSET.fullmatch(str(at)) for at in (start, end)):
            first, past = int(float(start)), int(float(end))
        case _:
            raise InputError(f"an entity needs a start, an end and a label, and one is {entry!r:.80}")
    found = text[first:past]
    if not (0 <= first < past <= len(text) and found.strip()):
        raise InputError(
            f"an entity from {first} to {past} holds nothing of a text of {len(text)} characters"
        )
    return past - len(found.lstrip()), first + len(found.rstrip()), kind
