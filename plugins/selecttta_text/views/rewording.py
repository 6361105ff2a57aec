"""Says in plain words what the model cannot read: markup, chat spellings, emoji, hashtags and links."""

import html
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import regex

from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.lexicon import chat_spellings
from selecttta_text.repair.literacy import words_in
from selecttta_text.repair.suspects import Speller
from selecttta_text.repair.tokens import LONGEST_WORD, is_code
from selecttta_text.revision import Edit, Revision
from selecttta_text.views.pictures import pictures
from selecttta_text.words import in_case_of

DAMAGE = 0.3
"""The original keeps enough weight to win where the model doubts the reworded copy."""

_INLINE = "a|abbr|b|big|code|em|font|i|mark|small|span|strong|sub|sup|u"
_BLOCK = "blockquote|body|br|center|div|h[1-6]|head|hr|html|img|li|meta|[ou]l|p|pre|t[dhr]|table|tbody"
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))*+\s*+"""
_MARKUP = re.compile(
    rf"(?P<inline></?(?:{_INLINE}){_ATTRIBUTES}>)|(?P<entity>&(?:amp;)?#?\w{{2,8}};)"
    rf"|<(?P<hidden>script|style){_ATTRIBUTES}>[^<]*+</(?P=hidden)>|</?(?:{_BLOCK}){_ATTRIBUTES}/?>",
    re.IGNORECASE,
)
_CHAT_WORD = re.compile(r"""(?<![^\s(",.!?])(?<!\w\.)(?:[wb]/[oc]?|[A-Za-z\d]++)(?![^\s)",.!?])(?!\.\w)""")
_CHAT_MARKS = str.maketrans('()",.!?', 7 * " ")
_WORD_BEFORE, _WORD_AFTER = re.compile(r"([\w']*) ?$"), re.compile(r" ?([\w']*)")
_POSTED = regex.compile(
    r"""(?P<link>\b(?:https?://|www\.)[^\s<>"]*[^\s<>".,;:!?)'])"""
    r"|(?P<handle>(?:\bRT )?(?<![\w@])@[^\W\d]\w*+(?![.@]\w)(?::(?!\S))?)"
    r"|(?<![\w&#/])#(?P<hashtag>\d*+[^\W\d]\w*)"
)
_TAG_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[^\W\d_\p{Lu}]+|\d+")
_NAME = 5e-7
_FITS = 2.0  # times more often than by chance, for a pair of words


@dataclass(frozen=True)
class Rewording:
    """Steps that change only what the model cannot read, in the first `reach` characters of a text."""

    speller: Speller
    special_tokens: Collection[str]
    reach: int

    def markup(self, drafts: Drafts) -> Drafts:
        return self._revised(drafts, _markup)

    def chat(self, drafts: Drafts) -> Drafts:
        return self._revised(drafts, self._chat) if self.speller.lexicon.is_english else drafts

    def signs(self, drafts: Drafts) -> Drafts:
        drafts = self._revised(drafts, self._posted)
        return self._revised(drafts, self._pictures)

    def _revised(self, drafts: Drafts, find: Callable[[str], Iterable[Edit]]) -> Drafts:
        is_told = self.speller.literacy.is_told

        def revise(revision: Revision) -> Revision:
            text = revision.text[: self.reach]
            edits = [edit for edit in find(text) if self._helps(edit, text[edit.start : edit.end])]
            # The tags of a page look like code, and are the one thing to take out of it.
            if not edits or (find is not _markup and is_code(text)):
                return revision
            revised = revision.then(sorted(edits))
            return revised if revised.text.strip() else revision

        # Where nobody can say what the model reads, the original may be the better copy.
        return drafts.revised(revise, DAMAGE * is_told)

    def _helps(self, edit: Edit, piece: str) -> bool:
        literacy, piece = self.speller.literacy, piece.strip()
        if piece in self.special_tokens or piece.lower() in self.speller.own or piece == edit.replacement:
            return False
        if literacy.sees_words_only and not any(map(literacy.knows, words_in(edit.replacement))):
            return False
        return not literacy.reads(piece)

    def _pictures(self, text: str) -> Iterator[Edit]:
        """A run of like pictures is named once."""
        is_told, previous = self.speller.literacy.is_told, Edit(0, 0, "", "")
        found = sorted(pictures(text, self.speller.lexicon))
        if found and not (is_told or self.speller.is_own_language(words_in(text))):
            return
        for edit in found:
            start, end, name, _ = edit
            is_repeat = name == previous.replacement and not text[previous.end : start].strip()
            previous = edit
            if is_told:
                yield edit._replace(replacement="") if is_repeat else _spaced(edit, text)
            elif not is_repeat:  # The picture may be the model's signal, so it stays beside its name.
                yield _spaced(edit._replace(replacement=f"{name} {text[start:end]}"), text)

    def _posted(self, text: str) -> Iterator[Edit]:
        may_hold_any = "@" in text or "#" in text or "://" in text or "www." in text
        for match in _POSTED.finditer(text) if may_hold_any and self.speller.literacy.is_told else ():
            kind, (start, end) = str(match.lastgroup), match.span()
            words = self._split(match[kind]) if kind == "hashtag" else self.speller.literacy.stand_in(kind)
            if words:
                yield Edit(start, end, words, kind)
            elif words is not None:
                yield Edit(start, end + text.startswith(" ", end), "", kind)

    def _split(self, tag: str) -> str:
        if self.speller.literacy.knows(tag.lower()):
            return tag
        return " ".join(word for part in _TAG_PART.findall(tag) for word in self._words_of(part))

    def _words_of(self, part: str) -> list[str]:
        word, speller = part.lower(), self.speller
        if not len(word) == len(part) <= LONGEST_WORD or speller.is_known(word):
            return [part]
        words = speller.segmented(word)
        # The counts list popular hashtags as words, so a rare entry is no sign of a name.
        as_name = speller.share(word) if speller.share(word) > _NAME else speller.lexicon.letters.chance(word)
        if not words or math.prod(0.1 * speller.share(each) for each in words) < 0.1 * as_name:
            return [part]
        cuts = itertools.accumulate(map(len, words), initial=0)
        return [part[start:end] for start, end in itertools.pairwise(cuts)]

    def _chat(self, text: str) -> Iterator[Edit]:
        table, affinity = chat_spellings(), self.speller.lexicon.affinity
        if "/" not in text and table.keys().isdisjoint(text.lower().translate(_CHAT_MARKS).split()):
            return
        found = [each for each in _CHAT_WORD.finditer(text) if each[0].lower() in table]
        for match in found if found and self.speller.is_own_language(words_in(text)) else ():
            typed, (start, end) = match[0], match.span()
            meanings = table.get(typed) or table.get(typed[0].lower() + typed[1:])
            if not meanings:
                continue
            before = _WORD_BEFORE.search(text, max(0, start - LONGEST_WORD), start)
            after = _WORD_AFTER.match(text, end)
            left, right = (each[1].lower() if each else "" for each in (before, after))
            fit, meant = max((affinity(left, each) * affinity(each, right), each) for each in meanings)
            if len(typed) > 2 or self._is_short_chat(typed, left, right, fit):
                yield Edit(start, end, in_case_of(typed if text.isupper() else typed[0], meant), "chat")

    def _is_short_chat(self, typed: str, left: str, right: str, fit: float) -> bool:
        """So short a word is as often a symbol, a unit or a word of another language."""
        if any(word and not self.speller.is_known(word) for word in (left, right)):
            return False
        if (typed[0].isupper() and left) or (len(typed) == 1 and not right and typed != "u"):
            return False
        return fit > _FITS or (len(typed) == 2 and fit > 0.5 and typed.islower())


def _spaced(edit: Edit, text: str) -> Edit:
    before, after = text[edit.start - 1 : edit.start].strip(), text[edit.end : edit.end + 1].isalnum()
    return edit._replace(replacement=" " * bool(before) + edit.replacement + " " * after)


def _markup(text: str) -> Iterator[Edit]:
    for match in _MARKUP.finditer(text) if "<" in text or "&" in text else ():
        plain = html.unescape(html.unescape(match[0])) if match["entity"] else "" if match["inline"] else " "
        # An unknown name that starts like an entity, such as "&notes;", would be half decoded.
        if not match["entity"] or len(plain) <= 2:
            yield Edit(*match.span(), plain, "html")
