"""What is known of a language's words: which are valid, how common, and what a typo may have been."""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import wordfreq
from numpy.typing import NDArray

from selecttta import OptionError
from selecttta.io import open_text
from selecttta_text.repair.characters import is_letters, without_accents
from selecttta_text.repair.letters import LetterModel
from selecttta_text.repair.search import WordIndex

RAREST = 1e-8
_SURELY_A_WORD = 1e-5  # wordfreq lists misspellings too, and none of them is this common
_WORTH_SUGGESTING = 4e-7
_WIDELY_MET = {"de": 2e-7, "fr": 2e-7, **dict.fromkeys(("en", "es", "it", "nl", "pt"), 1e-6)}
_LESS_MET = "ca cs da fi fil hu id is lt lv ms nb pl ro sh sk sl sv tr vi"
_MOST_WORDS_FOR_LETTERS = 350_000
_PAIRS_IN_CORPUS = 5e12  # about the size of the corpus behind symspellpy's word pairs


class Lexicon:
    """Frequencies are shares of running text. The larger tables load when a text first needs them."""

    def __init__(self, source: Mapping[str, float] | str, valid: Iterable[str]) -> None:
        """`source` is the frequencies, or a language's code."""
        self._source, self.language = source, source if isinstance(source, str) else ""
        self.is_english = self.language == "en"
        self.valid = frozenset(valid)
        self.informal = _informal_words() if self.is_english else frozenset()
        self.never_repaired = self.valid | self.informal
        self.shares_abroad = functools.lru_cache(maxsize=4096)(self._shares_abroad)
        self.near = functools.lru_cache(maxsize=4096)(self._near)

    def __reduce__(self) -> tuple[Any, ...]:
        # A language's tables are in the install, so its name is all that needs to travel.
        return (_language, (self.language,)) if self.language else (Lexicon, (self.frequency, self.valid))

    @functools.cached_property
    def frequency(self) -> Mapping[str, float]:
        return _common_words(self._source, 0) if isinstance(self._source, str) else self._source

    def share(self, word: str) -> float:
        return self.frequency.get(word) or RAREST * (word in self.valid)

    @functools.cached_property
    def _targets(self) -> WordIndex:
        common = (word for word, share in self.frequency.items() if share >= _WORTH_SUGGESTING)
        words = self.valid.union(word for word in common if len(word) > 3 and is_letters(word))
        # wordfreq counts every number under zeros, as in "00th".
        return WordIndex(word for word in words if "00" not in word)

    def _near(self, word: str, edits: int) -> tuple[tuple[str, int], ...]:
        """The likeliest words within so many edits, with their distances."""
        near = self._targets.within(word, edits)
        return tuple(sorted(near, key=lambda each: (-self.share(each[0]) * 0.01 ** each[1], each[0]))[:16])

    def _shares_abroad(self, word: str) -> NDArray[np.float64]:
        """In each of the other languages."""
        return np.array([words.get(word, 0.0) for words in self.other_languages])

    def affinity(self, first: str, second: str) -> float:
        """How many times more often than by chance `second` follows `first`."""
        if not self.is_english or first not in self.valid or second not in self.valid:
            return 1.0
        pairs, fewest = _english_pairs()
        by_chance = _PAIRS_IN_CORPUS * self.share(first) * self.share(second)
        # A pair that is not listed is rarer than the rarest one that is.
        return pairs.get(f"{first} {second}", min(0.5 * fewest, 0.6 * by_chance)) / by_chance

    @functools.cached_property
    def letters(self) -> LetterModel:
        return LetterModel(itertools.islice(self.frequency, _MOST_WORDS_FOR_LETTERS))

    @functools.cached_property
    def unlisted_share(self) -> float:
        """How much of sound running text the counts miss. It is a tenth for Tamil, and 1% for English."""
        return 1 - sum(self.frequency.values())

    @functools.cached_property
    def by_consonants(self) -> dict[str, str]:
        """The commonest word for each spelling without vowels, such as "frnds"."""
        common = sorted((share, word) for word, share in self.frequency.items() if share >= _SURELY_A_WORD)
        return {word[0] + re.sub("[aeiou]", "", word[1:]): word for _, word in common}

    @functools.cached_property
    def other_languages(self) -> list[dict[str, float]]:
        """The common words of each other language that is written in Latin letters."""
        languages = [_as_typed(code, least) for code, least in _WIDELY_MET.items()]
        languages += [_as_typed(code, 2e-5) for code in _LESS_MET.split()]
        return [
            words
            for words in languages
            if sum(self.share(word) > share / 5 for word, share in itertools.islice(words.items(), 50)) < 35
        ]


def load_lexicon(source: Any) -> Lexicon:
    """The lexicon for a language code, a file of words, or a mapping of words to counts."""
    if isinstance(source, str) and source in wordfreq.available_languages():
        return _language(source)
    if isinstance(source, str | os.PathLike):
        source = _read_counts(Path(source))
    if not isinstance(source, Iterable):
        raise OptionError(f"lexicon must be a language code, a file or a mapping, not {source!r}")
    counts = Counter[str]()
    for word, count in Counter(source).items():
        counts[word.lower()] += max(count, 1)
    if not counts:
        raise OptionError("the lexicon holds no words")
    total = counts.total()
    return Lexicon({word: count / total for word, count in counts.most_common()}, counts)


@functools.cache
def _language(code: str) -> Lexicon:
    if code != "en":
        return Lexicon(code, _common_words(code, 5e-7))
    # symspellpy's dictionary is free of misspellings, but lacks American spellings and newer words.
    dictionary = _symspell_text("frequency_dictionary_en_82_765.txt").split()[::2]
    return Lexicon(
        code, [*dictionary, *(word for word in _common_words(code, _SURELY_A_WORD) if len(word) > 2)]
    )


def _symspell_text(name: str) -> str:
    return resources.files("symspellpy").joinpath(name).read_text(encoding="utf-8-sig")


@functools.cache
def _english_pairs() -> tuple[dict[str, int], int]:
    cells = _symspell_text("frequency_bigramdictionary_en_243_342.txt").split()
    counts = list(map(int, cells[2::3]))
    pairs = map(" ".join, zip(cells[::3], cells[1::3], strict=True))
    return dict(zip(pairs, counts, strict=True)), min(counts)


def _informal_words() -> frozenset[str]:
    listed = (word for line in table_lines(__package__, "informal.txt") for word in line.split())
    return frozenset([*listed, *chat_spellings()])


@functools.cache
def chat_spellings() -> dict[str, list[str]]:
    """What each may stand for."""
    rows = (line.split("\t") for line in table_lines(__package__, "chat.txt"))
    return {spelling: meanings.split("|") for spellings, meanings in rows for spelling in spellings.split()}


def table_lines(package: str, name: str) -> list[str]:
    """The lines of a table that ships with us, without its comments."""
    lines = resources.files(package).joinpath(name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def _common_words(code: str, least: float) -> dict[str, float]:
    """Read past wordfreq's cache, which would keep the whole list of each language."""
    bands = wordfreq.read_cBpack(wordfreq.available_languages("small" if least >= 1e-6 else "best")[code])
    words: dict[str, float] = {}
    for index, band in enumerate(bands):
        if (share := wordfreq.cB_to_freq(-index)) >= least:
            words.update(zip(band, itertools.repeat(share)))
    return words


@functools.cache
def _as_typed(code: str, least: float) -> dict[str, float]:
    """People leave accents out."""
    words = _common_words(code, least)
    accented = list(itertools.filterfalse(str.isascii, words)) if code in _WIDELY_MET else []
    for word, plain in zip(accented, without_accents("\n".join(accented)).splitlines(), strict=True):
        words.setdefault(plain, words[word] / 4)
    return words


def _read_counts(path: Path) -> dict[str, int]:
    try:
        with open_text(path.open("rb")) as file:
            lines = file.read().splitlines()
    except (OSError, UnicodeError) as error:
        codes = ", ".join(sorted(wordfreq.available_languages()))
        raise OptionError(f"the lexicon is neither a text file ({error}) nor one of {codes}") from None
    counts = Counter[str]()
    for number, line in enumerate(lines, 1):
        word, *rest = line.replace(",", " ").replace(";", " ").split() or [""]
        if len(rest) > 1 or not "".join(rest or "1").isdecimal():
            raise OptionError(f"line {number} of {path} is not a word with an optional count: {line[:40]!r}")
        if word:
            counts[word] += int(rest[0]) if rest else 1
    return counts
