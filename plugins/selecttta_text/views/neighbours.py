"""Sources of similar words, for substitution and insertion."""

import bisect
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from selecttta import OptionError
from selecttta.forward import lock_for

_COUNT = 5
_SHORTEST = 3
_SHORTLIST = 24
_WORDS_PER_PRODUCT = 64


class Neighbours:
    """Similar words from a function of the lower-case word."""

    def __init__(self, lookup: Callable[[str], Sequence[str]]) -> None:
        self.lookup = lookup

    def prepare(self, words: Collection[str]) -> None:
        """Notice that these words may be asked for next."""

    def knows(self, word: str) -> bool:
        return bool(self.of(word))

    def of(self, word: str) -> Sequence[str]:
        return sorted(set(self.lookup(word.lower())) - {word.lower()})


class EmbeddingNeighbours(Neighbours):
    """The nearest whole words in the model's own embedding table. Antonyms can be among them."""

    def __init__(self, embedding: Any, vocabulary: Mapping[str, int]) -> None:
        self.embedding = embedding
        size = len(embedding.weight)
        self.ids = {word: at for word, at in vocabulary.items() if len(word) >= _SHORTEST and at < size}
        self.words = {at: word for word, at in self.ids.items()}
        self.found: dict[str, list[str]] = {}

    @property
    def _table(self) -> torch.Tensor:
        weight: torch.Tensor = self.embedding.weight
        # An offloaded table is loaded only while its layer runs.
        return (self.embedding(torch.arange(len(weight))) if weight.is_meta else weight).detach()

    @functools.cached_property
    def _scales(self) -> torch.Tensor:
        """One over each whole word's length, and zero for other tokens, so the table needs no copy."""
        lengths = self._table.norm(dim=1).float().cpu()
        scales = torch.zeros_like(lengths)
        scales[list(self.words)] = 1 / lengths[list(self.words)].clamp_min(1e-12)
        return scales

    def prepare(self, words: Collection[str]) -> None:
        # One sweep of the table serves many words for little more than one.
        new = [word for word in {word.lower() for word in words} - self.found.keys() if word in self.ids]
        for start in range(0, len(new), _WORDS_PER_PRODUCT):
            table, batch = self._table, new[start : start + _WORDS_PER_PRODUCT]
            queries = table[[self.ids[word] for word in batch]]
            scores = (queries @ table.T).float() * self._scales.to(table.device)
            shortlists = scores.topk(min(_SHORTLIST, len(table))).indices.sort().values
            # Rounding in the product depends on the batch, so the final order comes from float64.
            exact = torch.cosine_similarity(
                table[shortlists].cpu().double(), queries[:, None].cpu().double(), dim=2
            )
            ranked = shortlists.cpu().gather(1, exact.argsort(dim=1, descending=True, stable=True))
            for word, row in zip(batch, ranked.tolist(), strict=True):
                others = [self.words[at] for at in row if self.words.get(at, word) != word]
                self.found[word] = others[:_COUNT] or [word]

    def knows(self, word: str) -> bool:
        return word.lower() in self.ids

    def of(self, word: str) -> Sequence[str]:
        if word.lower() not in self.found:
            self.prepare([word])
        return self.found[word.lower()]


class StemNeighbours(Neighbours):
    """Other forms of an English word, for models that have no embedding table."""

    def __init__(self) -> None:
        super().__init__(_same_stem)


@functools.cache
def _common_words() -> list[str]:
    import wordfreq

    return sorted(word for word in wordfreq.top_n_list("en", 30_000, wordlist="small") if word.isalpha())


@functools.lru_cache(maxsize=65_536)
def _same_stem(word: str) -> list[str]:
    words, stem = _common_words(), word[: max(4, len(word) - 3)]
    if len(stem) < 4:
        return []
    sharing = words[bisect.bisect_left(words, stem) : bisect.bisect_left(words, stem + "\uffff")]
    return sorted(sharing, key=len)[: _COUNT + 1]


@functools.lru_cache(maxsize=65_536)
def _wordnet_synonyms(word: str) -> list[str]:
    from nltk.corpus import wordnet

    with lock_for(_wordnet_synonyms):  # NLTK seeks in shared files.
        return [
            name.lower() for sense in wordnet.synsets(word) for name in sense.lemma_names() if name.isalpha()
        ]


def named_synonyms(synonyms: Any) -> Neighbours:
    """The source that `synonyms=` names: "wordnet", or a function from a word to its synonyms."""
    if callable(synonyms):
        return Neighbours(synonyms)
    if synonyms != "wordnet":
        raise OptionError(f'synonyms must be "wordnet" or a function, not {synonyms!r}')
    try:
        _wordnet_synonyms("word")
    except (ImportError, LookupError):
        raise OptionError(
            "WordNet is not installed; run: pip install nltk && python -m nltk.downloader wordnet"
        ) from None
    return Neighbours(_wordnet_synonyms)


def whole_words(tokenizer: Any, is_wanted: Callable[[str], bool] = str.islower) -> dict[str, int]:
    """The words, by default those in lower case, that are one token each, with their ids."""
    tokens: dict[str, int] = tokenizer.get_vocab()
    # BPE and SentencePiece mark the start of a word. WordPiece marks the other pieces, with "##".
    # Past ASCII, a byte-level token's letters stand for bytes.
    starts = {
        token[1:]: at
        for token, at in tokens.items()
        if token.startswith("▁") or (token.startswith("Ġ") and token[1:].isascii())
    }
    words = starts if len(starts) > len(tokens) / 10 else tokens
    special = set(tokenizer.all_special_tokens)
    return {
        word: at for word, at in words.items() if word.isalpha() and is_wanted(word) and word not in special
    }
