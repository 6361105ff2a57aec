"""For a word that is in no dictionary: how likely it is as it stands, and as a slip for other words."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rapidfuzz import process
from rapidfuzz.distance import OSA

from selecttta_text.repair import slips
from selecttta_text.repair.characters import without_accents
from selecttta_text.repair.lexicon import Lexicon

_OWN_WORD_SHARE = 1e-4
_SPACE_SLIP = 0.03
_NOVELTY = 3  # names and terms follow the letters of listed words only loosely
_GOOD_CORRECTION = 3e-8
_AFFIXES = (
    "un in non re de pre post anti over under out mis sub super hyper ultra semi multi pseudo micro auto",
    "s es d ed ing in er ers est ly y ie ish like ness less ful able ably ize ized ism ist esque iest",
)
_PREFIXES, _SUFFIXES = (affixes.split() for affixes in _AFFIXES)
_NOT_NAME_ENDINGS = ("ly", "ed", "ful", "ous", "ble")
_NUMBERED = re.compile(r"\d+([^\W\d]+)\d*|([^\W\d]+)(?:\d+|\d{3,}[^\W\d]+)")
# A listed word this much rarer than its neighbour, by length, is that neighbour's usual misspelling.
_MISSPELLING_RATIO = {3: 0.0005, 4: 0.001, 5: 0.01, 6: 0.02}


@dataclass
class Suspect:
    """Chances are per word of running text, so that they can be weighed against each other."""

    listed: float
    """As the word counts have it."""
    novel: float
    """Among names, terms and borrowings."""
    corrections: dict[str, float] = field(default_factory=dict)
    """Each word that may have been meant, with the chance of meaning it and typing this."""
    is_excusable: bool = False
    """Whether people write such words on purpose. If so, it proves no damage by itself."""
    is_numbered: bool = False
    """Whether it has the shape of a product number or a measure, such as "s10", "model3" or "4k"."""


class Speller:
    """A lexicon with the user's and the model's words added."""

    def __init__(self, lexicon: Lexicon, words: Collection[str], vocabulary: Collection[str]) -> None:
        self.lexicon, self.vocabulary = lexicon, vocabulary
        self.own = frozenset(part for entry in words for part in re.findall(r"[^\W_]+", entry.lower()))

    def is_known(self, word: str) -> bool:
        known = self.lexicon.never_repaired
        return (
            word in known
            or word in self.own
            or (len(word) > 3 and word in self.vocabulary)
            or word.casefold() in known  # wordfreq writes ß as ss
        )

    def is_word(self, word: str) -> bool:
        """Whether a repair may produce it."""
        return word in self.lexicon.valid or word in self.own

    def share(self, word: str) -> float:
        return max(self.lexicon.share(word), _OWN_WORD_SHARE * (word in self.own))

    def examine(self, word: str, *, capitalised: bool) -> Suspect:
        listed = self.lexicon.frequency.get(word.casefold(), 0.0)
        readings = slips.readings(word)
        if self._is_numbered(word):
            exact = {meant: self.share(meant) * readings[meant] for meant in filter(self.is_word, readings)}
            return Suspect(listed, 1e-7, exact, is_excusable=True, is_numbered=True)
        corrections = self._corrections(word, readings)
        parts = self._segmented(word)
        if not corrections and not parts:
            return Suspect(listed, 20 * listed + self.lexicon.plausibility(word))
        derived = self._as_derived(word)
        is_misspelling = self._is_usual_misspelling(word, listed, corrections, derived > 0)
        capitals_count = capitalised and not self.is_plain_misspelling(word)
        may_be_name = capitals_count and listed > 0
        is_misspelling &= not may_be_name or len(word) > 7
        derived *= not is_misspelling
        if is_misspelling or (slips.is_stretched(word) and any(map(self.is_word, readings))):
            listed *= 1e-4
        borrowed = max((words.get(word, 0.0) for words in self.lexicon.other_languages), default=0.0)
        novel = 20 * listed + _NOVELTY * self.lexicon.plausibility(word) + 0.02 * borrowed + derived
        if parts:
            affinity = math.prod(map(self.lexicon.affinity, parts, parts[1:]))
            chance = math.prod(map(self.share, parts)) * affinity
            corrections[" ".join(parts)] = chance * _SPACE_SLIP * 0.3 ** (len(parts) - 2)
        best = max(corrections, key=corrections.__getitem__)
        is_excusable = derived > 0 or may_be_name or sum(not letter.isascii() for letter in word) == 1
        is_excusable |= not is_misspelling and self._may_be_compound(parts)
        if " " not in best and best not in readings and word.isalpha() and OSA.distance(word, best) > 1:
            is_excusable |= not slips.is_common_slip(word, best)
        boost = 30 if capitals_count else 1
        return Suspect(listed * boost, novel * boost, corrections, is_excusable)

    def is_plain_misspelling(self, word: str) -> bool:
        """Whether even capitals cannot make a name of it: "Awsome", "TERIBLE", "Dissapointed"."""
        listed = self.lexicon.frequency.get(word, 0.0)
        return len(word) > 5 and any(
            self.share(meant) > max(1e-5, 30 * listed)
            and set(word) ^ set(meant) <= {"e"}
            and slips.is_common_slip(word, meant)
            and (
                meant.endswith(_NOT_NAME_ENDINGS)
                or any(self.is_word(meant + end) for end in ("ly", "ness", "d"))
            )
            for meant, _ in self._near(word, 1 + (len(word) > 9))
        )

    def joined(self, word: str) -> float:
        """The chance of meaning `word` and typing it with a space inside."""
        return self.share(word) * _SPACE_SLIP if len(word) > 2 and self.is_word(word) else 0.0

    def _corrections(self, word: str, readings: Mapping[str, float]) -> dict[str, float]:
        corrections: dict[str, float] = {}

        def offer(meant: str, chance: float) -> None:
            if chance:
                corrections[meant] = max(corrections.get(meant, 0), self.share(meant) * chance)

        for reading, chance in {without_accents(word): slips.DELIBERATE, **readings}.items():
            offer(reading, chance * self.is_word(reading))
        for meant, _ in self._near(word, 1):
            offer(meant, slips.slip_chance(word, meant, 1))
        # Two edits cost a far longer search, and cannot compete with a good single one.
        if len(word) > 4 and sum(corrections.values()) < _GOOD_CORRECTION:
            plain, chance = next(iter(readings.items()), (word, 0.0))
            start, chance = (plain, chance) if chance == slips.DELIBERATE else (word, 1.0)
            for meant, distance in self._near(start, 2):
                offer(meant, chance * slips.slip_chance(start, meant, distance))
        return corrections

    def _is_usual_misspelling(
        self, word: str, listed: float, corrections: Collection[str], is_derived: bool
    ) -> bool:
        ratio = _MISSPELLING_RATIO.get(len(word), 0.1 * (len(word) > 6))
        return any(
            listed < ratio * self.share(meant)
            and OSA.distance(word, meant) <= 1 + (len(word) > 7)
            and slips.is_common_slip(word, meant)
            and (not is_derived or set(word) ^ set(meant) <= {"e"})  # "occured", but not "haplessness"
            for meant in corrections
        )

    def _near(self, word: str, edits: int) -> list[tuple[str, int]]:
        own = process.extract(word, self.own, scorer=OSA.distance, score_cutoff=edits, limit=None)
        return [*self.lexicon.near(word, edits), *sorted((meant, int(far)) for meant, far, _ in own)]

    def _as_derived(self, word: str) -> float:
        """The chance of coining it from a known word, as "unfunny" or "cringiest" were."""
        if not self.lexicon.is_english:
            return 0.0
        stems = [word.removeprefix(prefix) for prefix in _PREFIXES if word.startswith(prefix)]
        stems += [word.removesuffix(suffix) for suffix in _SUFFIXES if word.endswith(suffix)]
        if word.endswith(("ing", "able", "ably", "ability")):
            stems.append(re.sub("(ing|abl[ey]|ability)$", "e", word))
        # Common words have their derivatives listed already, so those count for no more than rare ones.
        return 1e-8 * any(len(stem) > 3 and (self.is_word(stem) or self.share(stem) > 2e-7) for stem in stems)

    def _is_numbered(self, word: str) -> bool:
        match = _NUMBERED.fullmatch(word)
        letters = match and (match[1] or match[2])
        return bool(letters and (len(letters) < 4 or self.is_known(letters)))

    def _may_be_compound(self, parts: Sequence[str]) -> bool:
        """Terms such as "dataloader" join two short words that seldom stand together in prose."""
        if len(parts) != 2 or self.lexicon.affinity(*parts) > 2:
            return False
        return parts[0] == "a" or all(2 < len(part) < 11 and 1e-6 < self.share(part) < 1e-3 for part in parts)

    def _segmented(self, word: str) -> list[str]:
        """The likeliest way to read it as several words."""
        best: dict[int, tuple[float, list[str]]] = {0: (1.0, [])}
        for end in range(1, len(word) + 1) if len(word) > 3 else ():
            options = [
                (chance * self.share(part) * 0.1, [*words, part])
                for start, (chance, words) in best.items()
                if self.is_word(part := word[start:end])
            ]
            if options:
                best[end] = max(options)
        return best.get(len(word), (0, []))[1]
