"""How a word is usually cased, as the model's own vocabulary tells.

A tokenizer lists its pieces from the commonest down, so "Paris" stands far ahead of anything that spells
"paris", and "said" far ahead of "Said".
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from selecttta_text.repair.slips import is_common_slip, is_stretched
from selecttta_text.repair.suspects import Speller

_MOST_REMEMBERED = 50_000
_FUNCTION_WORD = 2e-3  # in any language, a word with this share of the text is no name
_COMMON_WORD, _FEWEST_FOREIGN = 5e-4, 2
_UNLISTED = 0.25  # a form that the vocabulary lacks, against its rarest entry
_LETTER_RANK = 300  # single letters are listed by code point, not by frequency
_WEIGHT_OF_PIECES = 0.15
_ONLY_IN_TITLES = 2.0  # "Airport" and "Party" are common as parts of names, and seldom names alone
_LONGEST_ACRONYM = 3
_SHORT_WORD, _LONG_WORD = 5, 7
_SHORT_MISSPELT, _MISSPELT = 3000, 30  # how many times commoner the word that was meant is
# Log odds of a capital, for words of which the vocabulary has no form or a misleading one.
_NEVER, _INFLECTED_WORD, _DICTIONARY_WORD, _STRANGE_WORD = -6.0, -2.5, 1.0, 2.5
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly", "ness", "ally", "ity", "ion")
_OWNER, _OWNS = 0.02, 2.0  # the share of a word's uses that end in 's, past which its log odds rise so much


class Form(NamedTuple):
    capitalised: str
    """The likeliest way to write the word with capitals: "Paris", "NATO" or "McDonald"."""
    odds: float
    """The log odds of that against lower case, inside a sentence."""
    is_listed: bool
    """Whether the vocabulary has it as one piece."""


class Forms:
    """`words` are a tokenizer's whole words with their ids, and `split` gives the ids of any word."""

    def __init__(
        self, words: Mapping[str, int], split: Callable[[str], Sequence[int | None]], speller: Speller
    ) -> None:
        self.split, self.speller = split, speller
        self._ids = {word: at for word, at in words.items() if len(word) > 1}
        self._first, self._last = min(self._ids.values(), default=0), max(self._ids.values(), default=0)
        self._capitalised: dict[str, list[str]] = defaultdict(list)
        for word in sorted(self._ids, key=self._ids.__getitem__):
            if not word.islower():
                self._capitalised[word.lower()].append(word)
        self._found: dict[str, Form] = {}

    def of(self, word: str) -> Form:
        """For a word in lower case."""
        if (form := self._found.get(word)) is None:
            if len(self._found) > _MOST_REMEMBERED:
                self._found.clear()
            form = self._found[word] = self._form(word)
        return form

    def are_loose(self, words: Sequence[str]) -> bool:
        """Whether they are chat or of another language, so that a strange word need not be a name."""
        lexicon = self.speller.lexicon
        if any(len(word) > 1 and word in lexicon.informal for word in words):
            return True
        strange = {word for word in words if lexicon.share(word) < _COMMON_WORD / 10}
        return len(strange) >= _FEWEST_FOREIGN and any(
            sum(language.get(word, 0.0) > _COMMON_WORD for word in strange) >= _FEWEST_FOREIGN
            for language in lexicon.other_languages
        )

    def is_misspelling(self, word: str) -> bool:
        """Whether it is how people often mistype a word that is no name, as "goverment" and "teh" are."""
        lexicon = self.speller.lexicon
        if self.speller.is_known(word) or word in self._capitalised or not lexicon.share(word):
            return False
        least = lexicon.share(word) * (_MISSPELT if len(word) > _SHORT_WORD else _SHORT_MISSPELT)
        meant = (
            each for each, _ in lexicon.near(word, 1) if each in self._ids and lexicon.share(each) > least
        )
        return any(
            (len(word) > _LONG_WORD or is_common_slip(word, each)) and self.of(each).odds < 0
            for each in meant
        )

    def _form(self, word: str) -> Form:
        lexicon, listed = self.speller.lexicon, self._capitalised.get(word)
        is_acronym = len(word) <= _LONGEST_ACRONYM and word not in lexicon.never_repaired
        capitalised = listed[0] if listed else word.upper() if is_acronym else word.capitalize()
        # "He" and "However" are common only because they open sentences.
        if word in _stop_words() or lexicon.share(word) > _FUNCTION_WORD or word in lexicon.informal:
            return Form(word.capitalize(), _NEVER, word.capitalize() in self._ids)
        if listed or word in self._ids:
            odds = self._log_share(capitalised) - self._log_share(word)
            return Form(capitalised, odds - _ONLY_IN_TITLES * (word in self._ids), bool(listed))
        by_pieces = self._log_share_of_pieces(capitalised) - self._log_share_of_pieces(word)
        return Form(capitalised, self._odds_by_lexicon(word) + _WEIGHT_OF_PIECES * by_pieces, False)

    def _odds_by_lexicon(self, word: str) -> float:
        """The dictionary holds names too. They own things, and they are not inflected."""
        lexicon = self.speller.lexicon
        if is_stretched(word) or self.is_misspelling(word):
            return _NEVER
        owns = _OWNS * (lexicon.share(f"{word}'s") > _OWNER * lexicon.share(word))
        stems = [word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending)]
        if any(stem in self._ids or stem + "e" in self._ids for stem in stems if len(stem) > 3):
            return _INFLECTED_WORD + owns
        if word not in lexicon.valid:
            return _STRANGE_WORD + owns
        relatives = (*stems, *(word + ending for ending in _ENDINGS))
        return owns + (
            _INFLECTED_WORD if any(each in lexicon.valid for each in relatives) else _DICTIONARY_WORD
        )

    def _log_share(self, form: str) -> float:
        return self._by_id(self._ids[form]) if form in self._ids else self._by_id(None) + math.log(_UNLISTED)

    def _log_share_of_pieces(self, form: str) -> float:
        return sum(map(self._by_id, self.split(form)))

    def _by_id(self, at: int | None) -> float:
        """Zipf's law, which falls off faster past the first few thousand words."""
        rank = (self._last if at is None else at) - self._first
        rank = _LETTER_RANK if rank < 0 else rank
        return math.log(0.1 / (rank + 3) / (1 + rank / 5000))


@functools.cache
def _stop_words() -> frozenset[str]:
    # scikit-learn takes a second to import, and only a cased model needs this.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS)
