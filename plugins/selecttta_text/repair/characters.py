"""Undoes damage below the level of spelling: mojibake, invisible and look-alike characters, shouting."""

import functools
import re
import unicodedata
from collections.abc import Callable

import ftfy
import regex

from selecttta_text.words import Span, replaced

_LOOK_ALIKES = dict(
    zip(
        "аеорсухіјѕһԁԛԝӏкмтпьгѵАВЕКМНОРСТХУІЈЅαονιρκυτχεηωϲϳγΑΒΕΖΗΙΚΜΝΟΡΤΥΧօսոհզցɑɩ",
        "aeopcyxijshdqwlkmtnbrvABEKMHOPCTXYIJSaovipkutxenwcjyABEZHIKMNOPTYXounhqgai",
        strict=True,
    )
)
_LATIN_VARIANT = re.compile(r"LATIN (?:SMALL )?LETTER (?:SMALL CAPITAL|SCRIPT) ([A-Z])$")
_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f\xad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
)
# Joiners belong in emoji and in some scripts, so only those that touch a Latin letter go.
_HIDDEN = re.compile(f"(?<=[A-Za-z])[{_INVISIBLE}]+|(?<![{_INVISIBLE}])[{_INVISIBLE}]++(?=[A-Za-z])")
_OVERLAID = re.compile("(?<=[A-Za-z])[\u0300-\u036f]*[\u0332-\u0338\u0363-\u036f][\u0300-\u036f]*")
# A scanner's "fiIm" or "wOnderful".
_MISREAD_CAPITAL = re.compile(r"(?<![\w@#./])(?=[A-Za-z]{4})[A-Z]?[a-z]++[IO][a-zIO]*+(?![\w(])")
_LETTERS = regex.compile(r"[\w\u24b6-\u24e9]+")
_LETTERS_AND_MARKS = regex.compile(r"[\p{L}\p{M}]+")
_ACCENTS = regex.compile(r"(?<=[A-Za-z])\p{M}+")
_ACCENT_FOR_APOSTROPHE = re.compile(r"[´`‘ʼ′](?i:(?<=[a-z].)(?=(?:t|s|d|m|re|ve|ll)\b(?!`)))")
_NEGATABLE = "ai|are|ca|could|did|do|does|had|has|have|is|must|need|should|was|were|wo|would"
_OPEN_NEGATION = re.compile(rf"(?i)\b((?:{_NEGATABLE})n)(?: ['’]? ?|['’] )(t)\b(?![-'’])")
_LONE_T = re.compile(r"[ '’][tT]\b")
_SHOUT = re.compile(r"(?<![\w@#/\[<])[A-Z][A-Z']*(?:[ ,.!?;:-]+[A-Z][A-Z']*)*(?![\w/\]>])")


@functools.lru_cache(maxsize=4096)
def _plain_letter(character: str) -> str:
    if character.isascii() or character in _LOOK_ALIKES:
        return _LOOK_ALIKES.get(character, character)
    # Full-width, mathematical and circled letters, and ligatures; not marks such as º or ™.
    folded = unicodedata.normalize("NFKC", character)
    if folded.isascii() and folded.isalpha() and not unicodedata.decomposition(character).startswith("<su"):
        return folded
    variant = _LATIN_VARIANT.match(unicodedata.name(character, ""))
    return variant[1].lower() if variant else character


def without_accents(word: str) -> str:
    """Only Latin letters lose their marks. In other scripts a mark is a part of the spelling."""
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word)))


def is_letters(word: str) -> bool:
    """As `str.isalpha`, but the vowel signs of scripts such as Devanagari count too."""
    return word.isalpha() or bool(_LETTERS_AND_MARKS.fullmatch(word))


def clean_characters(text: str, is_word: Callable[[str], bool]) -> str:
    """`text` without mojibake, hidden characters and look-alikes of Latin letters."""

    def reread(match: re.Match[str]) -> str:
        word = match[0][0] + match[0][1:].replace("I", "l").replace("O", "o")
        return word if is_word(word.lower()) else match[0]

    if "I" in text or "O" in text:
        text = _MISREAD_CAPITAL.sub(reread, text)
    text = _ACCENT_FOR_APOSTROPHE.sub("'", text)
    if text.isascii():
        return text if text.isprintable() else _HIDDEN.sub("", text)
    text = _OVERLAID.sub("", _HIDDEN.sub("", ftfy.fix_encoding(text)))
    tokens = [Span(match.start(), match.end(), match[0]) for match in _LETTERS.finditer(text)]
    folded = {token: "".join(map(_plain_letter, token.text)) for token in tokens if not token.text.isascii()}
    latin = {token: word for token, word in folded.items() if word.isascii()}
    # Russian or Greek has words made wholly of look-alikes, beside many that are not.
    if len(folded) - len(latin) > len(tokens) / 4:
        return text

    def is_disguised(token: Span, word: str) -> bool:
        alike = sum(letter in _LOOK_ALIKES for letter in token.text)
        return 0 < alike < len(word) > 2 and is_word(word.lower())

    # A lone α is a symbol, unless letters like it are hidden in words nearby.
    if not any(is_disguised(token, word) for token, word in latin.items()):
        latin = {token: word for token, word in latin.items() if _LOOK_ALIKES.keys().isdisjoint(token.text)}
    return replaced(text, (token._replace(text=word) for token, word in latin.items()))


def close_negations(text: str) -> str:
    """`text` with "isn t" and "can ' t" as one word, so that neither half is taken for a typo."""
    return _OPEN_NEGATION.sub(r"\1'\2", text) if _LONE_T.search(text) else text


def calm(text: str, is_word: Callable[[str], bool]) -> str:
    """`text` with runs of capitals in ordinary case. Acronyms and a single stressed word stay."""

    is_whole_text, first = not any(map(str.islower, text)), len(text) - len(text.lstrip())

    def lowered(run: re.Match[str]) -> str:
        words = [word for word in re.findall("[A-Z']+", run[0]) if is_word(word.lower())]
        is_sentence = is_whole_text and len(words) > 1
        if len(words) < (1 if is_whole_text else 3) or max(map(len, words)) < (4 if is_sentence else 5):
            return run[0]
        quiet = re.sub("[A-Z']{2,}|A", lambda word: word[0].lower() if word[0] in words else word[0], run[0])
        opens = re.compile(r"(?<=[.!?] )[a-z]" if run.start() > first else r"^[a-z]|(?<=[.!?] )[a-z]")
        return opens.sub(lambda letter: letter[0].upper(), quiet)

    return _SHOUT.sub(lowered, text)
