"""Finds the lines whose case says nothing, and gives each of their words the case that it likely had."""

import enum
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex
from scipy.special import expit

from selecttta_text.casing.forms import Form, Forms
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.huggingface import TransformerAdapter
from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.suspects import Speller
from selecttta_text.repair.tokens import LONGEST_WORD, is_code
from selecttta_text.revision import Edit, Revision
from selecttta_text.views.neighbours import whole_words

_LINE = regex.compile(r"[^\n\r]+")
_CHUNK = regex.compile(r"\S+")
_WORD = regex.compile(r"(?<![\w&])\p{LC}[\p{LC}\p{M}]*+(?!\w)|(?<=\p{LC}&)\p{LC}++(?!\w)")
_NOT_PROSE = regex.compile(r"^\W*[@#]\w|://|^\W*www\.|\w@\w|\w\.(?:com|org|net)\b|&\w+;", regex.IGNORECASE)
_POSTED = regex.compile(r"(?<!\S)[@#]\p{L}")
_SENTENCE_END = regex.compile(r"""[.!?]["')\s]*\s["'(\s]*$""")
_APOSTROPHE = regex.compile(r" ?['’´] ?")
_ENDINGS = frozenset(["s", "t", "d", "m", "re", "ve", "ll"])

_ORDINARY = -1.5  # log odds under which a capital is not the word's own
_SURE_NAME = 4.0  # and over which lower case is a slip, even in a line that has capitals
_UNLISTED_NAME = 2.0  # what that takes more of a word that the vocabulary lacks
_LOOSE = 3.0  # what such a word loses in a post, in chat or in another language
_CARE = 1.5  # what a word loses by being in lower case in a line that has capitals
_GIVEN = 6.0  # and the log odds of one to which it gives a capital
_INITIAL, _LETTER = 1.5, -3.0  # of a lone letter, with a stop or without
_FEWEST_ORDINARY = 3
_RUN = 1.5  # what a capital next to it adds to a word's log odds
_PAIR = 0.4  # and how much of the log of their affinity
_CALM = 0.5  # the share of that which a neighbour in lower case takes away
_SHOUTING_DAMAGE = 0.5  # capitals carry feeling too, so the original keeps a say


Hints = Callable[[int], float]
"""What else is known of the word at a character, as log odds of a capital."""


class Style(enum.Enum):
    """How a line has lost its case."""

    LOWER = enum.auto()
    CAPITALS = enum.auto()
    HEADLINE = enum.auto()
    CARELESS = enum.auto()
    """It has capitals, but not on every name."""


MISLEADING = frozenset([Style.CAPITALS, Style.HEADLINE])
"""The styles in which a capital says nothing."""


class _Word(NamedTuple):
    start: int
    end: int
    text: str
    form: Form
    odds: float
    """Those of its form, with the hint."""
    opens_sentence: bool


class Recased(NamedTuple):
    revision: Revision
    styles: set[Style]
    """Of the lines that were edited."""


@dataclass(frozen=True)
class Restoration:
    """A step that looks at the first `reach` characters of a text."""

    forms: Forms
    special_tokens: Collection[str]
    reach: int

    def __call__(self, drafts: Drafts) -> Drafts:
        found = {each: self.recased(each.text) for copy in set(drafts.copies) for each in copy}
        is_shouted = any(Style.CAPITALS in found[each].styles for each in drafts.copies[0])
        return drafts.revised(
            lambda each: each.then(found[each].revision.edits), _SHOUTING_DAMAGE * is_shouted
        )

    def recased(self, text: str, hints: Hints = lambda at: 0.0) -> Recased:
        """The text, with each line that has lost its case restored."""
        edits, styles = [], set()
        for line in _LINE.finditer(text, 0, self.reach):
            words = list(self._words(text, line.start(), line.end(), hints))
            if _POSTED.search(line[0]) or self.forms.are_loose([word.text.lower() for word in words]):
                words = [word._replace(odds=word.odds - _LOOSE * (not word.form.is_listed)) for word in words]
            if not (words and (style := _style(words))) or is_code(line[0]):
                continue
            has_capital = self._capitals(text, words, style)
            # A pass is not worth spending on "I" and the first letters of sentences.
            if style in MISLEADING or any(
                len(word.text) > 1 for word in itertools.compress(words, has_capital)
            ):
                written = [
                    (word, _written(word, own, style)) for word, own in zip(words, has_capital, strict=True)
                ]
                if changes := [
                    Edit(word.start, word.end, new, "case") for word, new in written if new != word.text
                ]:
                    edits += changes
                    styles.add(style)
        return Recased(Revision(text, tuple(edits)), styles)

    def _words(self, text: str, start: int, end: int, hints: Hints) -> Iterator[_Word]:
        previous = None
        for chunk in _CHUNK.finditer(text, start, end):
            if _NOT_PROSE.search(chunk[0]) or any(token in chunk[0] for token in self.special_tokens):
                continue
            for match in _WORD.finditer(text, *chunk.span()):
                if len(match[0]) > LONGEST_WORD:
                    continue
                gap = text[previous.end : match.start()] if previous else ""
                opens = not previous or (len(previous.text) > 1 and bool(_SENTENCE_END.search(gap[-16:])))
                form = self._form(text, match, gap)
                odds = form.odds + hints(match.start())
                previous = _Word(match.start(), match.end(), match[0], form, odds, opens)
                yield previous

    def _form(self, text: str, match: regex.Match[str], gap: str) -> Form:
        word, after = match[0].lower(), text[match.end() : match.end() + 2]
        if word in _ENDINGS and _APOSTROPHE.fullmatch(gap):
            return Form(word, -math.inf, False)
        if len(word) > 1:
            is_negated = after.lower() in ("'t", "’t")  # "don" and "haven" are no names here
            return Form(word, -math.inf, True) if is_negated else self.forms.of(word)
        if word == "i" and self.forms.speller.lexicon.is_english:
            return Form("I", math.inf, True)
        is_initial = (
            after.startswith((".", "&"))
            or gap in (".", "&")
            or (word in "do" and after.startswith(("'", "’")))
        )
        return Form(word.upper(), _INITIAL if is_initial else _LETTER, True)

    def _capitals(self, text: str, words: Sequence[_Word], style: Style) -> list[bool]:
        """Whether each word has a capital of its own. Names come in runs, so its neighbours have a say."""
        odds = [_own_odds(word, style) for word in words]
        bonds = [self._bond(text, one, other) for one, other in itertools.pairwise(words)]
        from_left, from_right = _messages(odds, bonds), _messages(odds[::-1], bonds[::-1])[::-1]
        return [sum(parts) > 0 for parts in zip(odds, from_left, from_right, strict=True)]

    def _bond(self, text: str, one: _Word, other: _Word) -> float:
        if text[one.end : other.start] != " " or min(len(one.text), len(other.text)) == 1:
            return 0.0
        affinity = self.forms.speller.lexicon.affinity(one.text.lower(), other.text.lower())
        return _RUN + _PAIR * math.log(max(affinity, 1.0))


def forms_of(adapter: TransformerAdapter, speller: Speller) -> Forms:
    return Forms(whole_words(adapter.tokenizer, bool), adapter.known_tokens, speller)


def restorations(adapter: TextAdapter, speller: Speller) -> list[Restoration]:
    """The step for a model with a cased tokenizer, and none for any other."""
    if not (isinstance(adapter, TransformerAdapter) and adapter.is_cased):
        return []
    return [Restoration(forms_of(adapter, speller), adapter.special_tokens, TextAdapter.reach)]


def _style(words: Sequence[_Word]) -> Style | None:
    if all(word.text.islower() for word in words):
        return Style.LOWER
    if all(word.text.isupper() for word in words):
        return Style.CAPITALS if len(words) > 1 else None
    lower = [word for word in words if word.text.islower()]
    inner = [word for word in words if not word.opens_sentence and len(word.text) > 1]
    ordinary = [word for word in inner if word.form.odds < _ORDINARY]
    raised = sum(word.text.istitle() for word in ordinary)
    # A headline leaves only its short words in lower case.
    if raised >= max(_FEWEST_ORDINARY, len(ordinary) / 2) and all(len(word.text) < 5 for word in lower):
        return Style.HEADLINE
    names = (word.odds - _UNLISTED_NAME * (not word.form.is_listed) for word in lower if len(word.text) > 1)
    return Style.CARELESS if any(odds > _SURE_NAME for odds in names) else None


def _own_odds(word: _Word, style: Style) -> float:
    if style is not Style.CARELESS:
        return word.odds
    if word.text.islower():
        return word.odds - _CARE
    return word.odds if word.opens_sentence else _GIVEN


def _messages(odds: Sequence[float], bonds: Sequence[float]) -> list[float]:
    """What the words before each one add to its log odds: the forward pass over a chain."""
    messages = [0.0]
    for own, bond in zip(odds, bonds, strict=False):
        capital = float(expit(own + messages[-1]))
        with_capital = capital * math.exp(bond) + 1 - capital
        without = capital + (1 - capital) * math.exp(_CALM * bond)
        messages.append(math.log(with_capital / without))
    return messages


def _written(word: _Word, has_capital: bool, style: Style) -> str:
    text = word.text
    if style is Style.CAPITALS or text.islower():
        if has_capital:
            return word.form.capitalised
        # A capital on a strange word would make a name of it.
        if word.opens_sentence and (word.form.is_listed or not text.islower()):
            return text.capitalize()
        return text.lower()
    # Capitals inside a word are somebody's choice.
    is_plain = style is Style.HEADLINE and text.istitle() and not word.opens_sentence
    return text.lower() if is_plain and not has_capital else text
