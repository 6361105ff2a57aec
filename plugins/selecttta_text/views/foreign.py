"""The user's own code as text views: a function, a batched rewriter, an nlpaug augmenter."""

import copy
import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from numpy.random import Generator

from selecttta import FunctionView, OptionError, View, ViewError
from selecttta.seeds import seeded_globals
from selecttta_text.words import Item, Span, editable_words, map_texts, replaced, texts_of

_TOKEN = re.compile(r"\w+|\S")


class TextFunction(FunctionView):
    """A function from a string to a string. Each text of a pair goes through it."""

    def apply(self, item: Item, rng: Generator) -> Item:
        with seeded_globals(rng):
            return map_texts(self.function, item)


class Rewrite(View):
    """A translator, an LLM or any function from a list of texts to a list of as many.

    It gets each distinct text once, at most `batch_size` at a time.
    """

    def __init__(
        self, function: Callable[[list[str]], Iterable[str]], *, batch_size: int = 32, name: str | None = None
    ) -> None:
        if batch_size < 1:
            raise OptionError(f"batch_size must be at least 1, not {batch_size!r}")
        self.function, self.batch_size = function, batch_size
        self.name = name or str(getattr(function, "__name__", "rewrite"))

    def apply_batch(self, items: Sequence[Item], rngs: Sequence[Generator]) -> list[Item]:
        texts = list(dict.fromkeys(text for item in items for text in texts_of(item) if text.strip()))
        rewritten: dict[str, str] = {}
        for start in range(0, len(texts), self.batch_size):
            batch = texts[start : start + self.batch_size]
            results = self.function(list(batch))
            results = list(results) if isinstance(results, Iterable) and not isinstance(results, str) else []
            if len(results) != len(batch) or not all(isinstance(result, str) for result in results):
                raise ViewError(f"the rewriter {self.name} must return one string for each of its texts")
            rewritten.update(zip(batch, results, strict=True))
        # An empty reply is a failure of the rewriter, not a view of the text.
        usable = {text: new for text, new in rewritten.items() if new.strip()}
        return [map_texts(lambda text: usable.get(text, text), item) for item in items]

    def apply(self, item: Item, rng: Generator) -> Item:
        return self.apply_batch([item], [rng])[0]


def is_augmenter(candidate: Any) -> bool:
    # Importing nlpaug for an isinstance check would take seconds.
    return any(kind.__module__.startswith("nlpaug.") for kind in type(candidate).__mro__)


class Augmenter(View):
    """An nlpaug augmenter or flow, seeded, with only its edits to plain words carried over."""

    random = True

    def __init__(self, augmenter: Any, special_tokens: Collection[str]) -> None:
        self.augmenter, self.special_tokens = _without_hash_order(augmenter), special_tokens
        self.name = type(augmenter).__name__

    def apply(self, item: Item, rng: Generator) -> Item:
        with seeded_globals(rng):
            return map_texts(self._augmented, item)

    def _augmented(self, text: str) -> str:
        words = editable_words(text, self.special_tokens)
        results = self.augmenter.augment(text) if words else None
        if not results:
            return text
        return replaced(text, _word_edits(text, results if isinstance(results, str) else results[0], words))


def _word_edits(text: str, augmented: str, words: Sequence[Span]) -> Iterator[Span]:
    """How `augmented` differs from `text` in the `words`. nlpaug also respaces all the rest."""
    editable = {at for word in words for at in range(word.start, word.end)}
    old, new = list(_TOKEN.finditer(text)), list(_TOKEN.finditer(augmented))
    protected = {token[0] for token in old if token.start() not in editable and token[0].isalnum()}
    protected -= {word.text for word in words}
    starts = {word.start for word in words}
    matcher = difflib.SequenceMatcher(None, [t[0] for t in old], [t[0] for t in new], autojunk=False)
    for action, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        removed, added = old[old_from:old_to], new[new_from:new_to]
        if action == "equal" or any(token[0] in protected for token in added):
            continue
        words_added = augmented[added[0].start() : added[-1].end()] if added else ""
        if removed and all(token.start() in editable for token in removed):
            start, end = removed[0].start(), removed[-1].end()
            leaves_gap = not added and text[end : end + 1] == " " and not text[start - 1 : start].strip()
            yield Span(start, end + leaves_gap, words_added)
        elif not removed and old_from < len(old) and old[old_from].start() in starts:
            yield Span(old[old_from].start(), old[old_from].start(), words_added + " ")
        elif not removed and old_from == len(old):
            yield Span(old[-1].end(), old[-1].end(), " " + words_added)


def _without_hash_order(augmenter: Any) -> Any:
    """SpellingAug lists its choices in set order, which changes with PYTHONHASHSEED."""
    augmenter = copy.copy(augmenter)
    if isinstance(augmenter, list):
        augmenter[:] = map(_without_hash_order, augmenter)
    elif isinstance(table := getattr(getattr(augmenter, "model", None), "dict", None), dict):
        augmenter.model = copy.copy(augmenter.model)
        augmenter.model.dict = {word: sorted(choices) for word, choices in table.items()}
    return augmenter
