"""What a model can read, as far as its tokenizer, its vectorizer or the user's reference texts tell."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import regex

from selecttta_text.repair.tokens import as_looked_up

_WORD = regex.compile(r"[^\W_]+(?:'t\b)?")
_SIGN = regex.compile(r"[@#]|[^\w\s\p{P}]")
_LINK_WORDS = ("http", "https", "www")
_PLAIN_STAND_INS = {"handle": "", "link": "http"}
_TRAINED_STAND_INS = {"handle": ("@user", "@USER"), "link": ("HTTPURL", "<url>", "[URL]")}
_INFLECTED = "possibilities"
_SHORTEST_WHOLE_WORD = 4  # a tokenizer's shorter entries are mostly scraps of words


def words_in(text: str) -> list[str]:
    return list(_WORD.findall(as_looked_up(text)))


class Literacy:
    """That of a model that tells nothing about itself. Only the reference texts speak for it."""

    sees_words_only = False
    """Whether a word that the model does not know is as good as absent."""
    reads_letters = False
    """Whether its features are runs of letters, so that a misspelling can be a signal."""

    def __init__(self, reference: Iterable[str] = ()) -> None:
        self._counts, self._pieces = Counter[str](), set[str]()
        for text in reference:
            self._counts.update(words_in(text))
            self._pieces.update(text.lower().split(), _SIGN.findall(text))
        self.is_told = bool(self._pieces)
        """Whether anything is known of what the model reads."""

    @functools.cached_property
    def shares(self) -> Mapping[str, float]:
        """The words that the model was trained on, with their shares of running text, where known."""
        return _normalised(self._counts)

    def knows(self, word: str) -> bool:
        """Whether this word, in lower case, is one of the model's own."""
        return word in self._counts

    def reads(self, piece: str) -> bool:
        """Whether the model is known to make something of an emoji, a tag or the like."""
        return piece.lower() in self._pieces or (not piece.isascii() and piece[:1] in self._pieces)

    def stand_in(self, kind: str) -> str | None:
        """What to show the model for a "handle" or a "link". None where those may be its signal."""
        is_in_reference = "@" in self._pieces if kind == "handle" else self._counts.keys() & _LINK_WORDS
        return None if is_in_reference else _PLAIN_STAND_INS[kind]


class TokenizerLiteracy(Literacy):
    """That of a model with a tokenizer. `split` gives a text's tokens, and None for an unknown one."""

    def __init__(
        self,
        split: Callable[[str], list[int | None]],
        whole_words: Collection[str],
        reference: Iterable[str] = (),
    ) -> None:
        super().__init__(reference)
        self._split, self._whole_words, self.is_told = split, whole_words, True

    def knows(self, word: str) -> bool:
        return super().knows(word) or (len(word) >= _SHORTEST_WHOLE_WORD and word in self._whole_words)

    def reads(self, piece: str) -> bool:
        tokens = self._split(piece)
        if not tokens or None in tokens:
            return False
        if piece.isascii():
            is_scrap = piece.isalpha() and len(piece) < 3
            return (len(tokens) == 1 and not is_scrap) or super().reads(piece)
        # A tokenizer that falls back on bytes merges those of the emoji that it has met.
        return len(tokens) < len(piece.encode())

    def stand_in(self, kind: str) -> str | None:
        plain = super().stand_in(kind)
        return None if plain is None else next(filter(self.reads, _TRAINED_STAND_INS[kind]), plain)


class VectorizerLiteracy(Literacy):
    """That of a scikit-learn model with these fitted text vectorizers."""

    def __init__(self, vectorizers: Collection[Any], reference: Iterable[str] = ()) -> None:
        super().__init__(reference)
        self._analyzers, self.is_told = {each: each.build_analyzer() for each in vectorizers}, True
        self._stop_words = {word for each in vectorizers for word in each.get_stop_words() or ()}
        self.reads_letters = any(each.analyzer in ("char", "char_wb") for each in vectorizers)
        self.sees_words_only = not self.reads_letters

    @functools.cached_property
    def shares(self) -> Mapping[str, float]:
        counts: dict[str, float] = {}
        for each, analyze in self._analyzers.items():
            # Stems and runs of letters are no words to correct toward.
            if any(_INFLECTED in str(feature) for feature in analyze(f"{_INFLECTED} " * 3)):
                # An inverse document frequency is the log of how rare its term is.
                weights = np.exp(-getattr(each, "idf_", np.zeros(len(each.vocabulary_)))).tolist()
                for term, at in each.vocabulary_.items():
                    for word in str(term).lower().split():
                        counts[word] = max(counts.get(word, 0.0), weights[at])
        return super().shares or _normalised(counts)

    def knows(self, word: str) -> bool:
        return super().knows(word) or word in self.shares or word in self._stop_words or self.reads(word)

    def reads(self, piece: str) -> bool:
        for each, analyze in self._analyzers.items():
            features = analyze(f" {piece} ")
            if features and all(feature in each.vocabulary_ for feature in features):
                return True
        return False

    def stand_in(self, kind: str) -> None:
        """What it knows of a handle or a link is signal, and it is blind to the rest."""


def vectorizers_in(model: Any, seen: set[int] | None = None) -> list[Any]:
    """The fitted text vectorizers of an estimator, however deep in pipelines, unions or searches."""
    seen = set() if seen is None else seen
    if id(model) in seen:
        return []
    seen.add(id(model))
    if hasattr(model, "build_analyzer"):
        return [model] if hasattr(model, "vocabulary_") else []
    is_estimator = hasattr(model, "get_params") or hasattr(model, "predict_proba")
    parts = (
        model
        if isinstance(model, list | tuple)
        else getattr(model, "__dict__", {}).values()
        if is_estimator
        else ()
    )
    return [vectorizer for part in parts for vectorizer in vectorizers_in(part, seen)]


def _normalised(counts: Mapping[str, float]) -> dict[str, float]:
    total = sum(counts.values())
    return {word: float(count / total) for word, count in counts.items()}
