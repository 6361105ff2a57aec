"""How well a string is formed as a word, by the runs of letters in the words of a language."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_LONGEST_RUN = 5
_TRUST_IN_SHORTER_RUNS = 12  # in sightings of a longer run
_GAP = " " * (_LONGEST_RUN - 1)
_BITS = 12  # for a letter, which keeps those of every alphabet apart
_FREE_BITS = _BITS * np.arange(_LONGEST_RUN)[::-1, None]
"""Of a longest run, after its first letter, its first two, and so on."""


class LetterModel:
    """Runs of five letters catch the parts that terms are built from, such as "phenyl" or "ectomy".

    Only the longest runs are kept, in order. A shorter one is counted by those that start with it.
    """

    def __init__(self, words: Iterable[str]) -> None:
        runs = _runs(_GAP + _GAP.join(words) + " ")
        self._runs, counts = np.unique(runs, return_counts=True)
        self._size, self._before = len(runs), np.r_[0, counts.cumsum()]

    def chance(self, word: str) -> float:
        """That a new name or term is spelled so."""
        steps = len(word) + 1
        # For each length, the runs that end before the word, at each of its letters, and after it.
        starts = np.arange(steps + 1) + _FREE_BITS // _BITS
        first = _runs(f" {_GAP}{word} ")[starts] >> _FREE_BITS
        low, high = self._before[self._runs.searchsorted(np.array([first, first + 1]) << _FREE_BITS)]
        chances, contexts = [1 / 30] * steps, [self._size] * steps
        for counts in (high - low).tolist():
            chances = [
                (count + _TRUST_IN_SHORTER_RUNS * chance) / (context + _TRUST_IN_SHORTER_RUNS)
                for count, chance, context in zip(counts[1:], chances, contexts, strict=False)
            ]
            contexts = counts
        return math.prod(chances)


def _runs(letters: str) -> NDArray[np.int64]:
    """A number for the longest run that starts at each letter."""
    padded = letters + "\0" * (_LONGEST_RUN - 1)
    codes = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), "<i4") % 2**_BITS
    runs: NDArray[np.int64] = codes[: len(letters)].astype(np.int64)
    for place in range(1, _LONGEST_RUN):
        runs <<= _BITS
        runs |= codes[place : place + len(letters)]
    return runs
