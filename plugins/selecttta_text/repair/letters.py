"""How well a string is formed as a word, by the runs of letters in the words of a language."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

_LONGEST_RUN = 5
_TRUST_IN_SHORTER_RUNS = 12  # in sightings of a longer run
_RADIX = np.uint64(1_114_117)
_GAP = " " * (_LONGEST_RUN - 1)


class LetterModel:
    """Runs of five letters catch the parts that terms are built from, such as "phenyl" or "ectomy"."""

    def __init__(self, words: Iterable[str]) -> None:
        letters = _GAP + _GAP.join(words) + " "
        self._size = len(letters)
        tables = [np.unique(runs, return_counts=True) for runs in _runs(letters)]
        runs, counts = map(np.concatenate, zip(*tables, strict=True))
        order = runs.argsort(kind="stable")
        self._runs, self._counts = runs[order], counts[order]

    def chance(self, word: str) -> float:
        """That a new name or term is spelled so."""
        steps = len(word) + 1
        # For each length, the runs that end before the word, at each of its letters, and after it.
        runs = np.concatenate([each[-steps - 1 :] for each in _runs(f" {_GAP}{word} ")])
        at = self._runs.searchsorted(runs)
        seen = self._counts.take(at, mode="clip") * (self._runs.take(at, mode="clip") == runs)
        chances, contexts = [1 / 30] * steps, [self._size] * steps
        for counts in seen.reshape(_LONGEST_RUN, -1).tolist():
            chances = [
                (count + _TRUST_IN_SHORTER_RUNS * chance) / (context + _TRUST_IN_SHORTER_RUNS)
                for count, chance, context in zip(counts[1:], chances, contexts, strict=False)
            ]
            contexts = counts
        return math.prod(chances)


def _runs(letters: str) -> Iterator[NDArray[np.uint64]]:
    """A number for each run of one letter, then for each run of two, and so on."""
    runs = codes = np.frombuffer(letters.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
    yield runs
    for length in range(1, _LONGEST_RUN):
        yield (runs := runs[:-1] * _RADIX + codes[length:])
