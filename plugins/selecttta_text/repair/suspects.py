"""For a word that is in no dictionary: how likely it is as it stands, and as a slip for other words."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rapidfuzz import process
from rapidfuzz.distance import OSA

from selecttta import OptionError
from selecttta_text.repair import slips
from selecttta_text.repair.characters import is_letters, without_accents
from selecttta_text.repair.lexicon import Lexicon
from selecttta_text.repair.literacy import Literacy, words_in
from selecttta_text.repair.training import TrainingWords

_REMEMBERED = 4096
_OWN_WORD_SHARE = 1e-4
_SPACE_SLIP = 0.03
_NOVELTY = 3  # names and terms follow the letters of listed words only loosely
_GOOD_CORRECTION = 3e-8
_AFFIXES = (
    "un in non re de pre post anti over under out mis sub super hyper ultra semi multi pseudo micro auto",
    "s es d ed ing in er ers est ly y ie ish like ness less ful able ably ize ized ism ist esque iest "
    "al ic ion ity",
)
_PREFIXES, _SUFFIXES = (affixes.split() for affixes in _AFFIXES)
_NOT_NAME_ENDINGS = ("ly", "ed", "ful", "ous", "ble")
_NUMBERED = re.compile(r"\d+([^\W\d]+)\d*|([^\W\d]+)\d+")
_HOLDS_A_NUMBER = re.compile(r"\d\d")
_THIN_LEXICON = 0.02
_COMMON_WORD = 1e-5
_WELL_FORMED = 1e-8
_ORDINARY_WORD = 5e-6
_ONE_TYPO = 1e-5  # about the most of a word's uses that any one slip takes
_RARE_TERM = 1e-6
_LITTLE_WORD = 1e-3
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

    def __init__(self, lexicon: Lexicon, words: Collection[str], literacy: Literacy) -> None:
        if isinstance(words, str):
            raise OptionError(f"words must be a list of words, not the string {words!r}")
        self.lexicon, self.literacy = lexicon, literacy
        self.own = frozenset(part for entry in words for part in words_in(entry))
        self.training = TrainingWords(literacy.shares, lexicon)
        self._examined: dict[tuple[str, bool], Suspect] = {}

    def is_known(self, word: str) -> bool:
        """Whether it is never respelt."""
        known = self.lexicon.never_repaired
        return (
            word in known
            or word in self.own
            or self.literacy.knows(word)
            or word.casefold() in known  # wordfreq writes ß as ss
        )

    def is_word(self, word: str) -> bool:
        """Whether a repair may produce it."""
        return word in self.lexicon.valid or word in self.own or word in self.training.targets

    def share(self, word: str) -> float:
        listed = self.lexicon.share(word)
        if word not in self.own and word not in self.training.targets:
            return listed
        return max(listed, _OWN_WORD_SHARE * (word in self.own), self.training.targets.get(word, 0.0))

    def is_own_language(self, words: Sequence[str]) -> bool:
        """Whether most of the words are ordinary ones of the lexicon, or the model's own."""
        ordinary = sum(self.share(word) > _ORDINARY_WORD or word in self.lexicon.informal for word in words)
        return ordinary >= 0.7 * len(words) - 1

    def examine(self, word: str, *, capitalised: bool) -> Suspect:
        """Names and usual slips come again and again, so the latest are remembered."""
        if (suspect := self._examined.get((word, capitalised))) is None:
            if len(self._examined) >= _REMEMBERED:
                self._examined.clear()
            suspect = self._examined[word, capitalised] = self._examine(word, capitalised)
        return suspect

    def _examine(self, word: str, capitalised: bool) -> Suspect:
        listed = self.lexicon.frequency.get(word.casefold(), 0.0)
        readings = slips.readings(word)
        if self._is_numbered(word):
            return Suspect(listed, 1e-7, self._exact(readings), is_excusable=True, is_numbered=True)
        # A guess on top of reading a number as letters would turn "200mgkg" into "zooming".
        is_literal = _HOLDS_A_NUMBER.search(word) or (slips.is_stretched(word) and len(set(word)) < 5)
        corrections = self._exact(readings) if is_literal else self._corrections(word, readings)
        parts = [] if is_literal else self.segmented(word)
        well_formed = self.lexicon.letters.chance(word)
        if not corrections and not parts:
            return Suspect(listed, 20 * listed + well_formed)
        stems = self._stems(word)
        is_misspelling = self._is_usual_misspelling(word, listed, corrections, stems)
        capitals_count = capitalised and not self.is_plain_misspelling(word)
        may_be_name = capitals_count and listed > 0
        is_misspelling &= not may_be_name or len(word) > 7
        # Common words have their derivatives listed already, so those count for no more than rare ones.
        derived = 1e-8 * (bool(stems) and not is_misspelling)
        if is_misspelling or (slips.is_stretched(word) and any(map(self.is_word, readings))):
            listed, well_formed = 1e-4 * listed, 0.03 * well_formed  # both counts include it
        borrowed = max(self.lexicon.shares_abroad(word).tolist(), default=0.0)
        novel = 20 * listed + _NOVELTY * well_formed + 0.02 * borrowed + derived
        if parts:
            affinity = math.prod(map(self.lexicon.affinity, parts, parts[1:]))
            chance = math.prod(map(self.share, parts)) * affinity
            corrections[" ".join(parts)] = chance * _SPACE_SLIP * 0.3 ** (len(parts) - 2)
        best = max(corrections, key=corrections.__getitem__)
        is_excusable = derived > 0 or may_be_name or sum(not letter.isascii() for letter in word) == 1
        is_excusable |= not is_misspelling and self._may_be_compound(parts)
        if " " not in best and best not in readings and is_letters(word):
            is_excusable |= self._may_be_near_by_chance(word, best)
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

    def _without_vowels(self, word: str) -> str:
        """The word that it spells with the vowels left out, if any."""
        return self.lexicon.by_consonants.get(word, "") if len(word) > 3 else ""

    def _exact(self, readings: Mapping[str, float]) -> dict[str, float]:
        words = [meant for meant in readings if self.is_word(meant)]
        # A stretched letter is a doubled one where that makes a common word: "tooooo" is not "to".
        outdone = {meant[:-1] for meant in words if meant[-2:] == 2 * meant[-1] and self.share(meant) > 1e-4}
        return {meant: self.share(meant) * readings[meant] for meant in words if meant not in outdone}

    def _may_be_near_by_chance(self, word: str, meant: str) -> bool:
        """Whether a sound word could well stand this close to `meant`, which then proves nothing."""
        if self._without_vowels(word) == meant:
            return False
        if slips.is_arbitrary(word, meant) and self.lexicon.letters.chance(word) > _WELL_FORMED:
            return True
        if slips.is_common_slip(word, meant):
            return False
        return (
            OSA.distance(word, meant) > 1
            or max(len(word), len(meant)) < 4  # most abbreviations are one letter from a short word
            or self.share(meant) < _RARE_TERM  # rare terms come in families, of which lists hold a part
            or self.lexicon.unlisted_share > _THIN_LEXICON
        )

    def _corrections(self, word: str, readings: Mapping[str, float]) -> dict[str, float]:
        corrections = self._exact({without_accents(word): slips.DELIBERATE, **readings})

        def offer(meant: str, chance: float) -> None:
            if chance:
                corrections[meant] = max(corrections.get(meant, 0), self.share(meant) * chance)

        if meant := self._without_vowels(word):
            offer(meant, slips.DELIBERATE)
        for meant, _ in self._near(word, 1):
            if not self._is_abbreviation(word, meant):
                offer(meant, slips.slip_chance(word, meant, 1))
        # Two edits cost a far longer search, and cannot compete with a good single one.
        if len(word) > 4 and sum(corrections.values()) < _GOOD_CORRECTION:
            plain, chance = next(iter(readings.items()), (word, 0.0))
            start, chance = (plain, chance) if chance == slips.DELIBERATE else (word, 1.0)
            for meant, distance in self._near(start, 2):
                offer(meant, chance * slips.slip_chance(start, meant, distance))
        return corrections

    def _is_abbreviation(self, word: str, meant: str) -> bool:
        """Nearly every one, such as "mxn", is a word with a letter changed, but commoner than its typos."""
        is_changed = len(word) == len(meant) < 4 and sorted(word) != sorted(meant)
        return is_changed and self.lexicon.share(word) > _ONE_TYPO * self.share(meant)

    def _is_usual_misspelling(
        self, word: str, listed: float, corrections: Collection[str], stems: Collection[str]
    ) -> bool:
        ratio = _MISSPELLING_RATIO.get(len(word), 0.1 * (len(word) > 6))
        return any(
            listed < ratio * self.share(meant)
            and OSA.distance(word, meant) <= 1 + (len(word) > 7)
            and slips.is_common_slip(word, meant)
            and (not stems or self._is_misderived(word, meant, stems))
            for meant in corrections
        )

    def _is_misderived(self, word: str, meant: str, stems: Collection[str]) -> bool:
        """As "occured" is, but not "haplessness", nor "infarctions" for "infractions"."""
        shares_stem = any(stem[:-1] in meant for stem in stems)
        return set(word) ^ set(meant) <= {"e"} and (shares_stem or self.share(meant) > _COMMON_WORD)

    def _near(self, word: str, edits: int) -> list[tuple[str, int]]:
        listed = [*self.lexicon.near(word, edits), *self.training.near(word, edits)]
        if not self.own:
            return listed
        own = process.extract(word, self.own, scorer=OSA.distance, score_cutoff=edits, limit=None)
        return [*listed, *sorted((meant, int(far)) for meant, far, _ in own)]

    def _stems(self, word: str) -> list[str]:
        """The known words that it may be coined from, as "unfunny" or "cringiest" were."""
        if not self.lexicon.is_english:
            return []
        stems = list(map(word.removeprefix, filter(word.startswith, _PREFIXES)))
        stems += map(word.removesuffix, filter(word.endswith, _SUFFIXES))
        if word.endswith(("ing", "able", "ably", "ability")):
            stems.append(re.sub("(ing|abl[ey]|ability)$", "e", word))
        return [stem for stem in stems if len(stem) > 3 and (self.is_word(stem) or self.share(stem) > 2e-7)]

    def _is_numbered(self, word: str) -> bool:
        match = _NUMBERED.fullmatch(word)
        letters = match and (match[1] or match[2])
        return bool(letters and (len(letters) < 4 or self.is_known(letters)))

    def _may_be_compound(self, parts: Sequence[str]) -> bool:
        """Terms such as "dataloader" or "octapeptide" join words that seldom stand together in prose."""
        if len(parts) < 2 or min(map(self.lexicon.affinity, parts, parts[1:])) > 2:
            return False
        shares = [self.share(part) for part in parts]
        return parts[0] == "a" or max(shares) < _LITTLE_WORD or min(shares) < _RARE_TERM

    def segmented(self, word: str) -> list[str]:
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
