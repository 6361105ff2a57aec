"""Which of the words that a model was trained on are fit to correct toward."""

from collections.abc import Mapping

from selecttta_text.repair.characters import is_letters
from selecttta_text.repair.lexicon import Lexicon
from selecttta_text.repair.search import WordIndex

# English tweets have a fifteenth of their running words outside the dictionary, and Hinglish ones half.
_MOST_STRANGE_TEXT = 0.12
_MOST_STRANGE_ENTRIES = 0.4  # for a vocabulary without counts, in which rare words weigh far more
_FEWEST_STRANGE_WORDS = 50
_SHORTEST_TERM = 9  # longer words outside the dictionary are mostly jargon, which has a settled spelling
_SMALL_VOCABULARY = 500


class TrainingWords:
    """All of them are protected. Correcting toward one is a separate decision, made here."""

    def __init__(self, shares: Mapping[str, float], lexicon: Lexicon) -> None:
        strange = [
            share
            for word, share in shares.items()
            if not (word in lexicon.valid or word.isdigit() or len(word) >= _SHORTEST_TERM)
        ]
        rarest, commonest = min(shares.values(), default=0.0), max(shares.values(), default=0.0)
        most = _MOST_STRANGE_TEXT if commonest > rarest else _MOST_STRANGE_ENTRIES
        self.is_irregular = len(strange) >= _FEWEST_STRANGE_WORDS and sum(strange) > most
        """Whether they have no settled spelling, so that a word near one is no typo of it."""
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
