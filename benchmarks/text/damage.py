"""Seeded damage of several kinds, for measuring repairs."""

import random
import re
import string

from selecttta.seeds import generator_for
from selecttta_text.views.edits import Noise

_KEYS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_SCANNED = {
    "m": "rn",
    "d": "cl",
    "w": "vv",
    "l": "1",
    "i": "l",
    "o": "0",
    "e": "c",
    "s": "5",
    "h": "b",
    "n": "u",
}
_CYRILLIC = dict(zip("aeopcyxis", "аеорсухіѕ", strict=True))
_LEET = dict(zip("aeiost", "431057", strict=True))


def _typo(word, rng):
    at = rng.randrange(len(word) - 1)
    row = next(row for row in _KEYS if word[at] in row)
    near = rng.choice(row[max(row.index(word[at]) - 1, 0) : row.index(word[at]) + 2].replace(word[at], ""))
    middle = rng.choice([word[at + 1], word[at + 1] + word[at], near + word[at + 1], None])
    if middle is None:
        middle = word[at] + rng.choice([word[at], rng.choice(string.ascii_lowercase)]) + word[at + 1]
    return word[:at] + middle + word[at + 2 :]


def _from_table(table, share):
    def change(word, rng):
        places = [at for at, letter in enumerate(word) if letter in table]
        chosen = rng.sample(places, min(len(places), max(1, round(share * len(places)))))
        return "".join(table[letter] if at in chosen else letter for at, letter in enumerate(word))

    return change


def _inside(insert):
    def change(word, rng):
        at = rng.randrange(1, len(word))
        return word[:at] + insert(word[at - 1], rng) + word[at:]

    return change


WORD_DAMAGE = {
    "typos": _typo,
    "ocr": _from_table(_SCANNED, 0.3),
    "look-alikes": _from_table(_CYRILLIC, 0.5),
    "leet": _from_table(_LEET, 0.6),
    "stretched": _inside(lambda letter, rng: letter * rng.randint(2, 5)),
    "split": _inside(lambda letter, rng: " "),
}
KINDS = (*WORD_DAMAGE, "joined", "nlpaug-spelling", "nlpaug-ocr", "nlpaug-keyboard")


def damaged(given, kind, rate=0.3):
    """A text or a pair, with this kind of damage in about `rate` of its longer words."""
    if isinstance(given, dict):
        return {name: damaged(text, kind, rate) for name, text in given.items()}
    if kind.startswith("nlpaug-"):
        noise = Noise(kind.removeprefix("nlpaug-"), rate=rate * 2 / 3)
        return noise.apply(given, generator_for(0, given.encode(), 0))
    rng = random.Random(kind + given)
    if kind == "joined":
        return re.sub(r"(?<=[a-z]) (?=[a-z])", lambda _: "" if rng.random() < rate / 2 else " ", given)
    change = WORD_DAMAGE[kind]
    return re.sub(r"\b[a-z]{4,}\b", lambda m: change(m[0], rng) if rng.random() < rate else m[0], given)
