"""Brings the scores of a copy's tokens back to the tokens of the original, by way of their characters."""

from collections.abc import Iterator, Sequence

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from selecttta import WayBack
from selecttta_text.entities.passage import Passage
from selecttta_text.revision import Revision

NOWHERE = -1
_WORD_OR_MARK = regex.compile(r"\w+|\S")
_CASED_WORD = regex.compile(r"[\p{LC}\p{M}]+")


class Registration(WayBack):
    """A token whose word the copy dropped or replaced gets no vote from it."""

    def __init__(self, original: Passage, copy: Passage, labels: Sequence[str]) -> None:
        self.sources = torch.from_numpy(_sources(original, copy))
        self.continuations = [
            (at, labels.index(inside))
            for at, label in enumerate(labels)
            if label.startswith("B-") and (inside := "I-" + label[2:]) in labels
        ]

    def restore(self, output: Tensor, original: object) -> tuple[Tensor, Tensor]:
        moved = output[:, self.sources]
        # Where the original has several pieces for one of the copy's, only the first begins the entity.
        goes_on = torch.cat([torch.tensor([False]), self.sources[1:] == self.sources[:-1]])
        goes_on &= self.sources != NOWHERE
        least = moved.amin(0)
        for begins, inside in self.continuations:
            moved[inside, goes_on] = moved[inside, goes_on].logaddexp(moved[begins, goes_on])
            moved[begins, goes_on] = least[goes_on]
        return moved, self.sources != NOWHERE


def _sources(original: Passage, copy: Passage) -> NDArray[np.int64]:
    """For each token of the original, the copy's token that holds its first character."""
    text, altered = original.seen_text, copy.seen_text
    tokens = _tokens_by_character(copy, set(_CASED_WORD.findall(text)))[places_in(altered, text)].tolist()
    found = (
        next((tokens[at] for at in range(start, end) if tokens[at] != NOWHERE and text[at].strip()), NOWHERE)
        for start, end in original.spans.tolist()
    )
    return np.fromiter(found, np.int64)


def _tokens_by_character(copy: Passage, unchanged: set[str]) -> NDArray[np.int64]:
    """Which token speaks for each character. One more entry, at the end, answers for `NOWHERE`."""
    tokens = np.full(len(copy.text) + 1, NOWHERE)
    # Where chunks overlap, the token with most text on both sides of it writes last.
    context = np.concatenate([np.minimum(np.arange(size), np.arange(size)[::-1]) for size in copy.lengths])
    for token in np.argsort(context, kind="stable"):
        tokens[slice(*copy.spans[token])] = token
    # Models are trained on a word's first piece, and an altered word's other pieces have no counterpart.
    for word in _CASED_WORD.finditer(copy.text):
        if word[0] not in unchanged:
            tokens[word.start() : word.end()] = tokens[word.start()]
    return tokens


def places_in(altered: str, text: str) -> NDArray[np.int64]:
    """Where each character of `text` stands in `altered`, in whatever case, or `NOWHERE`."""
    text, altered = _folded(text), _folded(altered)
    places = np.arange(len(text))
    done = shift = 0
    for start, end, growth in _changed_stretches(Revision(text).becoming(altered, "view")):
        places[done:start] += shift
        inside = _matched(text[start:end], altered[start + shift : end + shift + growth])
        places[start:end] = np.where(inside == NOWHERE, NOWHERE, inside + start + shift)
        done, shift = end, shift + growth
    places[done:] += shift
    return places


def _folded(text: str) -> str:
    """In lower case, and exactly as long."""
    return text.lower() if text.isascii() else "".join(character.lower()[0] for character in text)


def _changed_stretches(revision: Revision) -> Iterator[tuple[int, int, int]]:
    """Start, end and growth. Edits that only spaces part are one, as splitting a word can make two."""
    stretch = None
    for start, end, replacement, _ in revision.edits:
        growth = len(replacement) - (end - start)
        if stretch and not revision.original[stretch[1] : start].strip():
            stretch = stretch[0], end, stretch[2] + growth
            continue
        if stretch:
            yield stretch
        stretch = start, end, growth
    if stretch:
        yield stretch


def _matched(old: str, new: str) -> NDArray[np.int64]:
    """Letter by letter, for the words of which over half is left."""
    places, is_kept = np.full(len(old), NOWHERE), np.zeros(len(old), bool)
    for tag, start, end, new_start, new_end in Levenshtein.opcodes(old, new):
        if tag in ("equal", "replace"):
            places[start:end], is_kept[start:end] = np.arange(new_start, new_end), tag == "equal"
    for word in _WORD_OR_MARK.finditer(old):
        if is_kept[word.start() : word.end()].mean() <= 0.5:
            places[word.start() : word.end()] = NOWHERE
    return places
