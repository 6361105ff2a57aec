"""What every text adapter shares. An item is a string, or a tuple of two for a pair."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from selecttta import Adapter, Head, InputError, OptionError, Reading, Repair, View, head_for
from selecttta_text.models.ending import Ending
from selecttta_text.plugin import TASK
from selecttta_text.repair.literacy import Literacy, VectorizerLiteracy, vectorizers_in
from selecttta_text.views.foreign import Augmenter, TextFunction, is_augmenter
from selecttta_text.views.neighbours import Neighbours, StemNeighbours
from selecttta_text.words import Item, texts_of

MAX_CHARACTERS = 1_000_000


class TextAdapter(Adapter):
    task = TASK
    is_cased = True
    reach = 50_000
    """How many of a text's first characters are worth repairing."""
    special_tokens: Collection[str] = ()
    vocabulary: Collection[str] = frozenset()
    """Whole words that the model knows."""
    synonyms: str | Callable[[str], Sequence[str]] | None = None
    words: Collection[str] = ()
    lexicon: Any = "en"
    ending: Ending | None = None
    is_guess = True
    """Whether `outputs` is a default, which a module's ending overrules."""

    def told(self, synonyms: Any = None, words: Any = (), lexicon: Any = "en") -> Self:
        """Takes the keywords of `wrap` that every text task has."""
        if isinstance(words, str):
            raise OptionError(f"words must be a list of words, not the string {words!r}")
        self.synonyms, self.words, self.lexicon = synonyms, tuple(words), lexicon
        return self

    def head(self, reading: Reading) -> Head:
        found = None if self.ending is None or not self.is_guess else self.ending.outputs
        return head_for(found or self.outputs, reading.raw.shape[0])

    def read(self, given: Any) -> Item:
        if isinstance(given, Mapping):
            if "text" not in given or given.keys() - {"text", "text_pair"}:
                raise InputError(f'a pair has the keys "text" and "text_pair", not {list(given)}')
            pair = given.get("text_pair")
            given = given["text"] if pair is None or pair == "" else (given["text"], pair)
        elif isinstance(given, list) and len(given) == 1 and isinstance(given[0], list):
            given = tuple(given[0])  # The pipeline's older form of a pair.
        for text in _strings_of(given):
            checked_text(text)
        return given if isinstance(given, tuple) else str(given)

    def key(self, item: Item) -> bytes:
        return json.dumps(_strings_of(item)).encode()

    def describe(self, item: Item) -> str:
        return " || ".join(texts_of(item))

    def literacy(self, examples: Sequence[str]) -> Literacy:
        """What the model can read, given texts like those that it was trained on."""
        # A function may be the method of an estimator.
        vectorizers = vectorizers_in(getattr(self.model, "__self__", self.model))
        return VectorizerLiteracy(vectorizers, examples) if vectorizers else Literacy(examples)

    def read_example(self, given: Any) -> Sequence[Item]:
        return [TextAdapter.read(self, given)]  # It is never run, so it need not fit the model.

    def as_view(self, candidate: Any) -> View | Repair:
        if is_augmenter(candidate):
            return Augmenter(candidate, self.special_tokens)
        if callable(candidate) and not isinstance(candidate, View | Repair):
            return TextFunction(candidate)
        return super().as_view(candidate)

    @cached_property
    def neighbours(self) -> Neighbours:
        """Where substitutions and insertions come from, unless the user names synonyms."""
        return StemNeighbours()


def checked_text(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"a text has half of a surrogate pair at character {error.start}") from None
    return str(text)


def _strings_of(item: Any) -> tuple[str, ...]:
    texts = item if isinstance(item, tuple) and len(item) == 2 else (item,)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(
                f'expected a string or {{"text": ..., "text_pair": ...}}, got {type(text).__name__}'
            )
    return texts
