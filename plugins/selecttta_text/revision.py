"""An edited text that remembers its original, so that any place in it can be traced back."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

_WORD_OR_MARK = regex.compile(r"\w+|\W")


class Edit(NamedTuple):
    """`replacement` stands in the place of the characters `start:end`."""

    start: int
    end: int
    replacement: str
    kind: str
    """Such as "spelling" or "emoji". Where edits fell on one place, their kinds are joined by "+"."""


@dataclass(frozen=True)
class Revision:
    """A text with edits, which are in order, do not overlap, and count characters of `original`."""

    original: str
    edits: tuple[Edit, ...] = ()

    @cached_property
    def text(self) -> str:
        return _applied(self.original, self.edits, 0, len(self.original)) if self.edits else self.original

    @property
    def kinds(self) -> list[str]:
        return _kinds(self.edits)

    def then(self, edits: Iterable[Edit]) -> "Revision":
        """This revision with further edits, which count characters of `self.text` and do not overlap."""
        later = [(edit.start, edit.end, True, edit) for edit in edits]
        if not later:
            return self
        earlier = [(*place, False, edit) for place, edit in zip(self._places, self.edits, strict=True)]
        merged, shift = [], 0
        for group in _overlapping(earlier + later):
            start, end = group[0][0], max(end for _, end, _, _ in group)
            old = [edit for *_, is_later, edit in group if not is_later]
            new = [edit for *_, is_later, edit in group if is_later]
            lost = sum(edit.end - edit.start - len(edit.replacement) for edit in old)
            replacement = _applied(self.text, new, start, end)
            merged.append(Edit(start + shift, end + shift + lost, replacement, "+".join(_kinds(old + new))))
            shift += lost
        changes = (edit for edit in merged if edit.replacement != self.original[edit.start : edit.end])
        return Revision(self.original, tuple(changes))

    def becoming(self, text: str, kind: str) -> "Revision":
        """This revision, edited into `text` by replacing whole words and marks."""
        if text == self.text:
            return self
        before, after = _WORD_OR_MARK.findall(self.text), _WORD_OR_MARK.findall(text)
        starts = [0, *itertools.accumulate(map(len, before))]
        steps = Levenshtein.opcodes(before, after, score_hint=16)
        runs = [list(run) for same, run in itertools.groupby(steps, lambda s: s.tag == "equal") if not same]
        return self.then(
            Edit(
                starts[run[0].src_start],
                starts[run[-1].src_end],
                "".join(after[run[0].dest_start : run[-1].dest_end]),
                kind,
            )
            for run in runs
        )

    def between(self, start: int, end: int) -> "Revision":
        """Only the original's characters `start:end`, with the edits that lie wholly among them."""
        inside = [edit for edit in self.edits if start <= edit.start and edit.end <= end]
        before, after = Edit(0, start, "", "window"), Edit(end, len(self.original), "", "window")
        edits = [before] * (start > 0) + inside + [after] * (end < len(self.original))
        return Revision(self.original, tuple(edits))

    def source(self, start: int, end: int) -> tuple[int, int]:
        """The original's characters that `self.text[start:end]` came from. An edit counts as a whole."""
        return self._source_of(start)[0], self._source_of(max(start, end - 1))[end > start]

    def _source_of(self, position: int) -> tuple[int, int]:
        at = bisect.bisect(self._places, position, key=lambda place: place[0]) - 1
        if at >= 0:
            edit, (_, end) = self.edits[at], self._places[at]
            if position < end:
                return edit.start, edit.end
            position += edit.end - end
        return position, position + 1

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        """Where each replacement stands in `text`."""
        places, shift = [], 0
        for start, end, replacement, _ in self.edits:
            places.append((start + shift, start + shift + len(replacement)))
            shift += len(replacement) - (end - start)
        return places


_Placed = tuple[int, int, bool, Edit]


def _overlapping(placed: Iterable[_Placed]) -> Iterator[list[_Placed]]:
    group: list[_Placed] = []
    reach = 0
    for each in sorted(placed, key=lambda each: each[:2]):
        if group and each[0] >= reach:
            yield group
            group = []
        group.append(each)
        reach = max(reach, each[1])
    yield group


def _applied(text: str, edits: Iterable[Edit], start: int, end: int) -> str:
    pieces = []
    for edit in edits:
        pieces += [text[start : edit.start], edit.replacement]
        start = edit.end
    return "".join([*pieces, text[start:end]])


def _kinds(edits: Iterable[Edit]) -> list[str]:
    return list(dict.fromkeys(kind for edit in edits for kind in edit.kind.split("+")))
