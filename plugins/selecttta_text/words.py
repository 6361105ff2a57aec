"""Finds the words that a view may touch, and edits them without disturbing anything else."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

Item = str | tuple[str, str]

# Scripts written without spaces are left out: a run of their letters is no word.
_LETTER = r"[^\W\d_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
# A word stands between spaces, with at most quotes, round brackets and closing marks around it.
# That leaves out numbers, URLs, handles, hashtags, paths and tokens such as [SEP] or <mask>.
_WORD = re.compile(
    rf"""(?<!\S)(?!['’](?:s|re|ve|ll|d|m|t)\b)["'“‘«„(¿¡]*+
    ({_LETTER}++(?:['’-]{_LETTER}++)*+)
    ["'”’»).,;:!?…]*+(?!\S)""",
    re.VERBOSE,
)


class Span(NamedTuple):
    """`text` stands, or is to stand, in the place `start:end`."""

    start: int
    end: int
    text: str


def texts_of(item: Item) -> tuple[str, ...]:
    return (item,) if isinstance(item, str) else item


def map_texts(function: Callable[[str], str], item: Item) -> Item:
    return function(item) if isinstance(item, str) else (function(item[0]), function(item[1]))


def editable_words(text: str, special_tokens: Collection[str] = ()) -> list[Span]:
    return [
        Span(*match.span(1), match[1])
        for match in _WORD.finditer(text)
        if match[1] not in special_tokens and match[0] not in special_tokens
    ]


def replaced(text: str, edits: Iterable[Span]) -> str:
    """`text` with the edits made. Of two that overlap, the later one gives way."""
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def in_case_of(model: str, word: str) -> str:
    """`word`, capitalised as `model` is."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word
