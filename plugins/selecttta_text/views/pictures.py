"""Finds emoji and emoticons, and says them in words."""

import functools
import re
from collections.abc import Iterator

import emoji

from selecttta_text.repair.lexicon import Lexicon, table_lines
from selecttta_text.revision import Edit

_FACES = {
    "😀": r"[:=][-o^~]?[)\]]+|: \)|\(-?[:=]|\^[_.-]*\^",
    "😆": r"[:=;]-?D+|[xX]D+",
    "😉": r";[-o]?[)\]]+|\(-?;",
    "😢": r"[:=]['’]-?\(+|T[_.]T|;[_-];",
    "😠": r">:-?[(\[]+",
    "🙁": r"[:=;]-?[(\[]+|: \((?!\s*\w)|(?<!\S)\)-?:(?!\s*\w)",
    "😛": r"[:=;]-?[pP]",
    "😕": r"[:=]-?[/\\]|:-?[sS]",
    "😐": r":-?\||-_+-",
    "😣": r">[._]<",
    "😮": r":-?[oO]|[oO][_.][oO](?!\.)",
    "😘": r":-?\*",
    "💔": r"</3+",
    "❤": r"(?:<3+)+(?![.,]\d)",
}
_EMOTICON = re.compile(
    rf"""(?:(?<![^\s.!?,])|(?<=[a-z])(?=:-?[)(D]))(?:{"|".join(f"({each})" for each in _FACES.values())})"""
    r"""(?![^\s.!?,"])"""
)
_IN_EVERY_FACE = re.compile(r"[:;=^_<D]|[.][TOo]")
_NEXT_WORD = re.compile(r" ([a-z]+)")
_SKIN_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
_FILLER = re.compile(r"^face with |\bface\b")
_FIRST_PICTURE = "\u2300"  # before it come marks of ordinary print, such as ® and ↔


def pictures(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    """Each emoji and emoticon, with its meaning as the replacement."""
    language = lexicon.language if lexicon.language in emoji.LANGUAGES else "en"
    for found in () if text.isascii() else emoji.emoji_list(text):
        if max(found["emoji"]) >= _FIRST_PICTURE:
            yield Edit(found["match_start"], found["match_end"], _meaning(found["emoji"], language), "emoji")
    for match in _EMOTICON.finditer(text) if _IN_EVERY_FACE.search(text) else ():
        following = _NEXT_WORD.match(text, match.end())
        if match[0] == "<3" and following and lexicon.affinity("love", following[1]) < 1:
            continue  # "aged <3 years"
        face = next(face for face, group in zip(_FACES, match.groups(), strict=True) if group)
        yield Edit(*match.span(), _meaning(face, language), "emoticon")


@functools.lru_cache(maxsize=4096)
def _meaning(picture: str, language: str) -> str:
    if language == "en" and picture[0] in _gestures():
        return _gestures()[picture[0]]
    name = emoji.demojize(_SKIN_TONE.sub("", picture), delimiters=(" ", " "), language=language)
    return " ".join(_FILLER.sub("", name.replace("_", " ")).split())


@functools.cache
def _gestures() -> dict[str, str]:
    rows = (line.split("\t") for line in table_lines(__package__, "gestures.txt"))
    return {picture: meaning for group, meaning in rows for picture in group}
