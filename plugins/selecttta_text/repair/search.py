"""Finds the words within a few edits of another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA


class WordIndex:
    """Built in a few hundredths of a second, where SymSpell's index takes seconds."""

    def __init__(self, words: Iterable[str]) -> None:
        by_length = defaultdict(list)
        for word in words:
            by_length[len(word)].append(word)
        self._groups = {
            length: (np.array(group, dtype=object), _letter_sets(group))
            for length, group in by_length.items()
        }

    def within(self, word: str, edits: int) -> list[tuple[str, int]]:
        """The other words within so many edits, with their distances."""
        [letters] = _letter_sets([word])
        candidates: list[str] = []
        for length in self._groups.keys() & range(len(word) - edits, len(word) + edits + 1):
            words, letter_sets = self._groups[length]
            # Changing a letter alters the set by at most two members, and adding or dropping one by one.
            most = 2 * edits - abs(length - len(word))
            candidates += words[(np.bitwise_count(letter_sets ^ letters) <= most).nonzero()].tolist()
        found = process.extract(word, candidates, scorer=OSA.distance, score_cutoff=edits, limit=None)
        return [(other, int(distance)) for other, distance, _ in found if distance]


def _letter_sets(words: Sequence[str]) -> NDArray[np.uint32]:
    """For words of one length, a bit per letter. Letters that share a bit only let more candidates by."""
    codes = np.frombuffer("".join(words).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    sets: NDArray[np.uint32] = np.bitwise_or.reduce(1 << codes.reshape(len(words), -1) % 32, axis=1)
    return sets
