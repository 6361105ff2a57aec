"""Picks out the words of a text whose spelling may be questioned at all."""

import itertools
import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import regex

_CHUNK = re.compile(r"```.*?```|`[^`\n]+`|\S+", re.DOTALL)
_MARKUP = re.compile(r"</?(?:br|p|b|i|em|strong) ?/?>|(?<!\S)\*{1,2}(?=[a-z])|(?<=[a-z])\*{1,2}(?![\w*])")
_COMMAND = re.compile(
    r"\b(?:pip3?|npm|apt|apt-get|conda|brew|cargo) (?:install|add)\b|\bfrom \S+ import\b|^import "
)
# A negative contraction is one word; other endings after an apostrophe are left alone.
# Unlike `re`, `regex` counts combining marks as letters.
_WORD = regex.compile(r"(?<!\w['’])\b[^\W_]++(?:[@$!|+#%^][^\W_]++)*+(?:['’]t\b)?")
_SPACED_OUT = re.compile(r"(?<![\w'’])[A-Za-z]([ .\-*_])[A-Za-z](?:\1[A-Za-z]){1,30}(?![\w'’])")
_CODE = re.compile(r"\w_|_\w|[=\\{}`]|\w[(\[][\w)\]'\"]|::|->|&&|\|\||\);|^--?[a-z]{1,20}$|^\$\w|^[/~.]+\w+/")
_NOT_PROSE = re.compile(rf"^\W*[@#]\w|\w[./:]\w|[/<>\[\]*]|{_CODE.pattern}")
_IN_POSTS = re.compile(r"\W*(?:[@#]\w|https?://)|=[^=]$")
_ORDINAL = re.compile(r"\d*(?:1\dth|(?<!1)(?:1st|2nd|3rd|[04-9]th))")
_AS_DIGITS = str.maketrans("lIoO", "1100")
_CODE_SHARE = 0.12
LONGEST_WORD = 40


class Token(NamedTuple):
    start: int
    end: int
    text: str
    opens_sentence: bool = False

    @property
    def word(self) -> str:
        return self.text.lower() if self.text.isascii() else as_looked_up(self.text)


def as_looked_up(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower().replace("’", "'"))


def distinct_words(text: str) -> set[str]:
    """Every word that `prose_tokens` can find, and some more, in a fraction of its time."""
    pieces = set(as_looked_up(text).split())
    marked = [piece for piece in pieces if not piece.isalpha()]
    words = _WORD.findall(" ".join(marked))
    return pieces.difference(marked).union(itertools.filterfalse(str.isdigit, words))


def prose_tokens(text: str, special_tokens: Collection[str]) -> list[Token]:
    """The words outside URLs, handles, hashtags, paths and code. A text full of code has none."""
    if is_code(text):
        return []
    text = _MARKUP.sub(lambda markup: " " * len(markup[0]), text)
    tokens, opens = [], True
    for chunk in _CHUNK.finditer(text):
        piece = chunk[0]
        if piece.isalpha() and len(piece) <= LONGEST_WORD and piece not in special_tokens:
            tokens.append(Token(chunk.start(), chunk.end(), piece, opens))
            opens = False
            continue
        if piece not in special_tokens and not _NOT_PROSE.search(piece):
            for match in _WORD.finditer(text, *chunk.span()):
                if len(match[0]) <= LONGEST_WORD and not _is_number(match[0]):
                    tokens.append(Token(match.start(), match.end(), match[0], opens))
                opens = False
        opens = piece[-1] in ".!?" or (opens and not piece[-1].isalnum())
    return tokens


def is_code(text: str) -> bool:
    chunks = _CHUNK.findall(text)
    marked = itertools.filterfalse(str.isalpha, chunks)
    code = sum(not _IN_POSTS.match(chunk) for chunk in filter(_CODE.search, marked))
    return code >= max(2, _CODE_SHARE * len(chunks)) or bool(_COMMAND.search(text))


def _is_number(text: str) -> bool:
    """Typewriters and scanners put letters for digits, as in "l0th" or "2oo5"."""
    if text.isalpha():
        return False
    digits = text.translate(_AS_DIGITS)
    return text.isdigit() or (digits.isdigit() and len(digits) > 3) or bool(_ORDINAL.fullmatch(digits))


def spaced_out(text: str) -> list[Token]:
    """Runs such as "b a d" or "g.r.e.a.t", as the words that they may spell."""
    return [Token(*match.span(), match[0][::2]) for match in _SPACED_OUT.finditer(text)]


def looks_like_name(token: Token, following: Token | None, is_shouted: bool) -> bool:
    """Whether its capitals mark the token as a name, an acronym, an identifier or a product."""
    text = token.text
    if text.islower() or not any(map(str.isupper, text)):
        return False
    if is_shouted:
        return not re.fullmatch(r"[A-Z]{5,}|[A-Z]+[01345]+[A-Z]{2,}", text)
    if not text[1:].islower() and len(text) > 1:
        return True
    if (
        re.search(r"[a-z][^a-z]+[a-z]", text[1:] if text[1:2].isalpha() else "x" + text[1:])
        and text.isascii()
    ):
        return False  # No name has a digit in its middle.
    follows_on = following is not None and following.start == token.end + 1 and following.text[0].isupper()
    return not token.opens_sentence or follows_on
