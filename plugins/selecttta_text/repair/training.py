"""Which of the words that a model was trained on are fit to correct toward."""

import re
from collections.abc import Mapping

from selecttta_text.repair.characters import is_letters
from selecttta_text.repair.lexicon import Lexicon
from selecttta_text.repair.search import WordIndex
from selecttta_text.repair.slips import is_stretched

# Shares of the running words. Short ones outside the dictionary make a fifteenth of English tweets
# and half of Hinglish ones.
_MOST_STRANGE, _MOST_MISSPELT = 0.12, 0.03
_WITHOUT_COUNTS = 3.5  # rare words make so many times more of a vocabulary than of the running text
_FEWEST_STRANGE_WORDS, _SAMPLE = 50, 200
_SHORTEST_TERM = 9  # longer words outside the dictionary are mostly jargon, which has a settled spelling
_SMALL_VOCABULARY = 500
_LEET = re.compile(r"[a-z]\d+[a-z]")


class TrainingWords:
    """All of them are protected. Correcting toward one is a separate decision, made here."""

    def __init__(self, shares: Mapping[str, float], lexicon: Lexicon) -> None:
        self.is_irregular = _is_irregular(shares, lexicon)
        """Whether they have no settled spelling, so that a word near one is no typo of it."""
        rarest = min(shares.values(), default=0.0)
        coverage = len(shares) / (len(shares) + _SMALL_VOCABULARY)
        # A word that is in no dictionary and was seen once may be a typo itself.
        self.targets = {
            word: coverage * share
            for word, share in ({} if self.is_irregular else shares).items()
            if is_letters(word) and (word in lexicon.valid or share > rarest)
        }
        self._index = WordIndex(self.targets)

    def near(self, word: str, edits: int) -> list[tuple[str, int]]:
        return sorted(self._index.within(word, edits)) if self.targets else []


def _is_irregular(shares: Mapping[str, float], lexicon: Lexicon) -> bool:
    strange = sorted(word for word in shares if not (word in lexicon.valid or word.isdigit()))
    if len(strange) < _FEWEST_STRANGE_WORDS:
        return False
    scale = _WITHOUT_COUNTS if len(set(shares.values())) == 1 else 1
    if sum(shares[word] for word in strange if len(word) < _SHORTEST_TERM) > scale * _MOST_STRANGE:
        return True
    # No one word may decide, such as a product's name that looks like a typo.
    step, most = 1 + len(strange) // _SAMPLE, _MOST_MISSPELT / _FEWEST_STRANGE_WORDS
    misspelt = step * sum(min(shares[word], most) for word in strange[::step] if _is_misspelt(word, lexicon))
    return misspelt > scale * _MOST_MISSPELT


def _is_misspelt(word: str, lexicon: Lexicon) -> bool:
    if _LEET.search(word) or is_stretched(word):
        return True
    is_unlisted = len(word) > 3 and lexicon.share(word) < 1e-7
    return is_unlisted and any(lexicon.share(meant) > 1e-6 for meant, _ in lexicon.near(word, 1))
