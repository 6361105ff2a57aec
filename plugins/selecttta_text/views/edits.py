"""Random word edits: the five operations of the STTA paper, and nlpaug's three kinds of noise."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from selecttta import View
from selecttta_text.views.neighbours import Neighbours
from selecttta_text.words import Item, Span, editable_words, in_case_of, map_texts, replaced, texts_of

_MARKS = ".,;:?!"


class WordEdit(View):
    """Edits a share of the words in each text, at least one. A lone word stays as it is."""

    random = True

    def __init__(self, special_tokens: Collection[str] = (), rate: float = 0.1) -> None:
        self.special_tokens, self.rate = special_tokens, rate

    def apply(self, item: Item, rng: Generator) -> Item:
        def edited(text: str) -> str:
            words = editable_words(text, self.special_tokens)
            if len(words) < 2:
                return text
            usable = [word for word in words if self.can_edit(word.text)]
            count = min(max(1, round(self.rate * len(words))), len(usable))
            picked = [usable[index] for index in rng.permutation(len(usable))]
            return replaced(text, self.edits(text, picked[:count], picked[count:], rng))

        return map_texts(edited, item)

    def can_edit(self, word: str) -> bool:
        return True

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        """The changes to make for the `chosen` words. `others` are the rest, shuffled."""
        raise NotImplementedError


def _pick(choices: Sequence[str], rng: Generator) -> str:
    return choices[int(rng.integers(len(choices)))]


class Punctuation(WordEdit):
    name = "punctuation"

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        for word in chosen:
            yield Span(word.start, word.start, _pick(_MARKS, rng) + " ")


class Swap(WordEdit):
    name = "swap"

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        for one, other in zip(chosen, others, strict=False):
            yield one._replace(text=other.text)
            yield other._replace(text=one.text)


class Delete(WordEdit):
    name = "delete"

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        for start, end, _ in chosen:
            # A space goes with the word, unless that would glue a mark to a neighbour.
            before, after = text[start - 1 : start], text[end : end + 1]
            if after == " " and not before.strip():
                end += 1
            elif before == " " and not after.strip():
                start -= 1
            yield Span(start, end, "")


class _NeighbourEdit(WordEdit):
    def __init__(self, neighbours: Neighbours, special_tokens: Collection[str] = ()) -> None:
        super().__init__(special_tokens)
        self.neighbours = neighbours

    def can_edit(self, word: str) -> bool:
        return self.neighbours.knows(word)

    def apply_batch(self, items: Sequence[Item], rngs: Sequence[Generator]) -> Sequence[Item]:
        texts = (text for item in items for text in texts_of(item))
        self.neighbours.prepare({word.text for text in texts for word in editable_words(text)})
        return super().apply_batch(items, rngs)


class Substitute(_NeighbourEdit):
    name = "substitute"

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        for word in chosen:
            yield word._replace(text=in_case_of(word.text, _pick(self.neighbours.of(word.text), rng)))


class Insert(_NeighbourEdit):
    name = "insert"

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        places = editable_words(text, self.special_tokens)
        for word in chosen:
            start = places[rng.integers(len(places))].start
            yield Span(start, start, _pick(self.neighbours.of(word.text), rng) + " ")


class Noise(WordEdit):
    """Keyboard slips, OCR confusions or misspellings, from nlpaug's tables.

    Only the tables are nlpaug's: its augmenters retokenize the text and use the global generators.
    """

    def __init__(self, name: str, special_tokens: Collection[str] = (), rate: float = 0.1) -> None:
        super().__init__(special_tokens, rate)
        self.name = name

    def _units(self, word: Span) -> list[Span]:
        """The parts of the word that the table has entries for."""
        letters = (Span(at, at + 1, letter) for at, letter in enumerate(word.text, word.start))
        units = [word._replace(text=word.text.lower())] if self.name == "spelling" else letters
        return [unit for unit in units if unit.text in _noise_table(self.name)]

    def can_edit(self, word: str) -> bool:
        return bool(self._units(Span(0, len(word), word)))

    def edits(self, text: str, chosen: list[Span], others: list[Span], rng: Generator) -> Iterator[Span]:
        for word in chosen:
            units = self._units(word)
            unit = units[rng.integers(len(units))]
            new = _pick(_noise_table(self.name)[unit.text], rng)
            yield unit._replace(text=in_case_of(text[unit.start : unit.end], new))


@functools.cache
def _noise_table(name: str) -> dict[str, list[str]]:
    from nlpaug.augmenter import char, word

    table: dict[str, Any]
    if name == "keyboard":
        table = char.KeyboardAug(include_special_char=False, include_upper_case=False).model.model
    else:
        table = char.OcrAug().model.model if name == "ocr" else word.SpellingAug().model.dict
    # Sorted, because nlpaug builds these lists from sets.
    return {key: sorted(values) for key, values in table.items() if values}


class SwapPair(View):
    """Exchanges the two texts of a pair. Only for symmetric tasks, such as paraphrase."""

    name = "swap_pair"

    def apply(self, item: Item, rng: np.random.Generator) -> Item:
        return item if isinstance(item, str) else (item[1], item[0])
