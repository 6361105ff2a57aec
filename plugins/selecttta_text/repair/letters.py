"""How well a string is formed as a word, by the runs of letters in the words of a language."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

_LONGEST_RUN = 5
_TRUST_IN_SHORTER_RUNS = 12  # in sightings of a longer run
_GAP = " " * (_LONGEST_RUN - 1)


class LetterModel:
    """Runs of five letters catch the parts that terms are built from, such as "phenyl" or "ectomy"."""

    def __init__(self, words: Iterable[str]) -> None:
        letters = _GAP + _GAP.join(words) + " "
        self._size = len(letters)
        self._tables = [np.unique(runs, return_counts=True) for runs in _runs(letters)]

    def chance(self, word: str) -> float:
        """That a new name or term is spelled so."""
        steps = len(word) + 1
        chances, contexts = np.full(steps, 1 / 30), np.full(steps, self._size)
        for runs, (known, counts) in zip(_runs(f"{_GAP}{word} "), self._tables, strict=True):
            at = known.searchsorted(runs).clip(max=len(known) - 1)
            seen = np.where(known[at] == runs, counts[at], 0)
            chances = (seen[-steps:] + _TRUST_IN_SHORTER_RUNS * chances) / (contexts + _TRUST_IN_SHORTER_RUNS)
            contexts = seen[-steps - 1 : -1]
        return float(chances.prod())


def _runs(letters: str) -> Iterator[NDArray[np.uint64]]:
    """A number for each run of one letter, then for each run of two, and so on."""
    runs = codes = np.frombuffer(letters.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
    for length in range(1, _LONGEST_RUN + 1):
        yield runs
        runs = runs[:-1] * np.uint64(1_114_117) + codes[length:]
