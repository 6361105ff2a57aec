"""How likely it is that one word came out as another, by a finger, an ear or a scanner."""

import functools
import itertools
import re
from collections.abc import Iterator

_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_PLACES = {key: (row, at + row / 2) for row, keys in enumerate(_ROWS) for at, key in enumerate(keys)}
_ADJACENT = {
    (one, other)
    for (one, (row, at)), (other, (other_row, other_at)) in itertools.permutations(_PLACES.items(), 2)
    if abs(row - other_row) <= 1 and abs(at - other_at) <= 1.5
}
_SOUND_ALIKE = {
    pair
    for group in ("aeiou", "eiy", "cks", "sz", "mn", "gj", "dt")
    for pair in itertools.permutations(group, 2)
}
_STANDS_FOR = {
    **{"0": "od", "1": "il", "2": "z", "3": "e", "4": "a", "5": "s", "6": "bg", "7": "t", "8": "bs"},
    **{"9": "gq", "@": "a", "$": "s", "!": "il", "|": "li", "+": "t"},
}
_MISREAD = [("rn", "m"), ("cl", "d"), ("vv", "w"), ("li", "h"), ("ii", "u"), ("l", "i"), ("c", "e")]
_MISREAD += [("u", "n"), ("u", "o"), ("b", "h"), ("f", "t"), ("k", "r"), ("v", "y"), ("q", "g")]
_MISREAD_BY_START = {
    start: [(seen, meant) for pair in _MISREAD for seen, meant in (pair, pair[::-1]) if seen[0] == start]
    for start in {part[0] for pair in _MISREAD for part in pair}
}
_STRETCH = re.compile(r"([^\W\d_])\1{2,}")
DELIBERATE = 0.1
"""The chance of a stretched, leet or accented spelling, given that the word went wrong."""
_PER_MISREADING = 0.05
_READ_AS = {
    **{seen: ((meant, _PER_MISREADING),) for seen, meant in _MISREAD},
    **{sign: tuple((letter, 1.0) for letter in letters) for sign, letters in _STANDS_FOR.items()},
}
_PIECE = re.compile(r"([^\W\d_])\1{2,}|rn|cl|vv|ii|.")
_MOST_READINGS = 48
_ARBITRARY = 0.004
_ANOTHER_SLIP = 0.3
_AT_FIRST_LETTER = 0.6


def slip_chance(typed: str, meant: str, edits: int) -> float:
    """The chance that `meant`, given that it went wrong, came out as `typed` in at most `edits` edits."""
    return _chance(typed, meant, 0, 0, edits, 1 / (len(meant) + 1))


def _chance(typed: str, meant: str, t: int, m: int, edits: int, per_place: float) -> float:
    while t < len(typed) and m < len(meant) and typed[t] == meant[m]:
        t, m = t + 1, m + 1
    if t == len(typed) and m == len(meant):
        return 1 / _ANOTHER_SLIP
    if not edits:
        return 0.0
    weight = per_place * _ANOTHER_SLIP * (_AT_FIRST_LETTER if t == m == 0 else 1)
    best = 0.0
    for chance, used, covered in _slips_at(typed, meant, t, m):
        if edits > 1:
            best = max(best, chance * _chance(typed, meant, t + used, m + covered, edits - 1, per_place))
        elif typed[t + used :] == meant[m + covered :]:
            best = max(best, chance * (1 / _ANOTHER_SLIP))
    return weight * best


def _slips_at(typed: str, meant: str, t: int, m: int) -> Iterator[tuple[float, int, int]]:
    """Each slip that fits here: its chance, and how many typed and meant letters it accounts for."""
    got, wanted = typed[t : t + 1], meant[m : m + 1]
    if wanted:
        yield (0.6 if m and meant[m - 1] == wanted else 0.2), 0, 1
    if got:
        around = typed[max(t - 1, 0) : t] + typed[t + 1 : t + 2]
        is_near = got in "aeiou" or any((got, key) in _ADJACENT for key in around)
        yield (0.15 if got in around else 0.012 if is_near else _ARBITRARY), 1, 0
    if got and wanted:
        is_alike = (got, wanted) in _SOUND_ALIKE or (got, wanted) in _ADJACENT
        yield (0.5 if wanted in _STANDS_FOR.get(got, "") else 0.04 if is_alike else _ARBITRARY), 1, 1
        if typed[t : t + 2] == meant[m : m + 2][::-1] and t + 1 < len(typed):
            yield 0.2, 2, 2
        for seen, printed in _MISREAD_BY_START.get(got, ()):
            if typed.startswith(seen, t) and meant.startswith(printed, m):
                yield (0.04 if len(seen) == len(printed) else 0.2), len(seen), len(printed)


def is_arbitrary(typed: str, meant: str) -> bool:
    """Whether no key, sound or shape explains the one edit between them."""
    return slip_chance(typed, meant, 1) * (len(meant) + 1) < 2 * _ARBITRARY


def is_stretched(word: str) -> bool:
    return bool(_STRETCH.search(word))


def readings(word: str) -> dict[str, float]:
    """The word with signs read as letters, stretches shortened and misreadings undone, likeliest first."""
    found = [("", DELIBERATE)]
    for piece in (match[0] for match in _PIECE.finditer(word)):
        if len(piece) > 2:
            choices = [(piece[:2], 1.0), (piece[0], 1.0)]
        else:
            choices = [*([] if piece in _STANDS_FOR else [(piece, 1.0)]), *_READ_AS.get(piece, ())]
        found = [(start + more, chance * factor) for start, chance in found for more, factor in choices]
        if len(choices) > 1:
            found = sorted(found, key=lambda reading: -reading[1])[:_MOST_READINGS]
    return {reading: chance for reading, chance in found if reading != word}


def is_common_slip(typed: str, meant: str) -> bool:
    """Whether people make this slip so often that word counts list the result."""
    lacks_an_e = len(typed) > 5 and _without_inner_e(typed) == _without_inner_e(meant)
    if lacks_an_e or sorted(typed) == sorted(meant):
        return True
    # Among short words, too many differ in nothing but their vowels.
    vowel = "" if len(typed) > 6 or "'" in typed else "a"
    return len(typed) > 4 and _sound(typed, vowel) == _sound(meant, vowel)


def _without_inner_e(word: str) -> str:
    return word[0] + word[1:-1].replace("e", "") + word[-1]


@functools.lru_cache(maxsize=4096)
def _sound(word: str, vowel: str) -> str:
    """What is left of a word without the letters that spellers doubt."""
    inner = re.sub("[aeiouy]+", vowel, word[1:-1].replace("c", "s"))
    return re.sub(r"(.)\1+", r"\1", word[0] + inner + word[-1])
