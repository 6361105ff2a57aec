"""Decides which words of a text are damaged, by weighing whole readings of the text.

A text is clean prose, prose with typos, technical prose, a run of names and jargon, or another language.
One odd word in clean prose needs strong evidence against it; among several typos it needs little.
Nothing is changed unless one word is past excuse.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from selecttta_text.repair.characters import without_accents
from selecttta_text.repair.lexicon import RAREST
from selecttta_text.repair.suspects import Speller, Suspect
from selecttta_text.repair.tokens import Token, distinct_words, looks_like_name, prose_tokens, spaced_out

# The kinds of text: how common each is, and its shares of damaged words, novel ones and learned ones.
_PRIOR, _DAMAGED, _NOVEL, _LEARNED = np.array(
    [
        (0.70, 0.003, 0.01, 0.04),
        (0.15, 0.1, 0.01, 0.04),
        (0.05, 0.3, 0.01, 0.04),
        (0.01, 0.6, 0.01, 0.04),
        (0.02, 0.003, 0.1, 0.2),
        (0.04, 0.003, 0.3, 0.08),
        (0.01, 0.001, 0.85, 0.08),
    ]
).T
_RARE_WORD = 3e-6
_PRIOR_PER_LANGUAGE = 0.003
_SURE_ENOUGH = 0.7
_PROOF = 0.5
_MANY_UNKNOWN = 12
_CONTEXT_WEIGHT = 0.7
_SEEN_ELSEWHERE = 20.0


class Finding(NamedTuple):
    """A damaged word, in text number `part` of the input."""

    part: int
    token: Token
    chance: float
    """That it is damaged."""
    corrections: list[tuple[str, float]]
    """With their shares, likeliest first."""


class _Entry(NamedTuple):
    part: int
    token: Token
    suspect: Suspect | None


def diagnose(texts: Sequence[str], speller: Speller, special_tokens: Collection[str]) -> list[Finding]:
    """The damaged words of one text, or of the two of a pair taken together."""
    if all(_is_plainly_sound(text, speller) for text in texts):
        return []
    entries = [
        entry for part, text in enumerate(texts) for entry in _examine(part, text, speller, special_tokens)
    ]
    if not any(entry.suspect and entry.suspect.corrections for entry in entries):
        return []
    suspects = _in_context(entries, speller)
    if all(each.is_excusable or not each.corrections for each in suspects.values()) and all(
        map(str.isascii, suspects)
    ):
        return []
    known = [entry.token.word for entry in entries if entry.suspect is None]
    listed, novel, slipped = np.array(
        [(each.listed, each.novel, sum(each.corrections.values())) for each in suspects.values()]
    ).T[:, :, None]
    as_slip = _DAMAGED * slipped
    either = as_slip + (1 - _DAMAGED) * ((1 - _NOVEL) * listed + _NOVEL * novel) + 1e-300
    shares = np.array([max(speller.share(word), RAREST) for word in known])
    kinds = np.log(_PRIOR) + np.log(either).sum(0) + np.log(shares).sum()
    kinds += len(known) * np.log((1 - _DAMAGED) * (1 - _NOVEL))
    # Short rare words are no sign of learning, as typos often make them.
    rare = sum(len(word) > 6 and share < _RARE_WORD for word, share in zip(known, shares, strict=True))
    kinds += rare * np.log(_LEARNED / _LEARNED[0]) + (len(known) - rare) * np.log(
        (1 - _LEARNED) / (1 - _LEARNED[0])
    )
    # Two words of another language may look like the halves of one of ours, as "si te" does.
    halves = [half for word in suspects if word.count(" ") == 1 for half in word.split()]
    whole = [word for word in suspects if word.count(" ") != 1]
    words = [*known, *halves, *whole]
    unlisted = [0.03 * max(speller.share(word), RAREST) for word in (*known, *halves)]
    unlisted += [0.3 * suspects[word].novel + 1e-300 for word in whole]
    abroad = np.array(list(map(speller.lexicon.shares_abroad, words)))
    languages = np.log(_PRIOR_PER_LANGUAGE) + np.log(
        np.where(abroad, abroad, np.array(unlisted)[:, None])
    ).sum(0)
    beliefs = np.exp(kinds - np.logaddexp.reduce(np.concatenate([kinds, languages])))
    chances = dict(zip(suspects, ((as_slip / either) @ beliefs).clip(0, 1), strict=True))
    damaged = [word for word in suspects if chances[word] > _SURE_ENOUGH]
    in_clean_prose = dict(zip(suspects, (as_slip / either)[:, 0], strict=True))
    accented = [word for word in damaged if without_accents(word) != word]
    proof = [
        word
        for word in damaged
        if not suspects[word].is_excusable
        and (in_clean_prose[word] > _PROOF or (len(damaged) > 1 and not suspects[word].listed))
    ] + accented[2:]
    if not proof:
        return []
    if not any(character.isdigit() for word in proof for character in word):
        damaged = [word for word in damaged if not suspects[word].is_numbered]
    return [
        Finding(part, token, float(chances[token.word]), _ranked(suspects[token.word].corrections))
        for part, token, suspect in entries
        if suspect and token.word in damaged
    ]


def _is_plainly_sound(text: str, speller: Speller) -> bool:
    """A shortcut for most texts, in which every word is known."""
    others = distinct_words(text) - speller.lexicon.never_repaired
    return all(map(speller.is_known, others)) and not spaced_out(text)


def _ranked(corrections: dict[str, float]) -> list[tuple[str, float]]:
    total = sum(corrections.values())
    return sorted(
        ((word, chance / total) for word, chance in corrections.items()), key=lambda c: (-c[1], c[0])
    )


def _examine(part: int, text: str, speller: Speller, special_tokens: Collection[str]) -> list[_Entry]:
    tokens = prose_tokens(text, special_tokens)
    if _is_plainly_foreign([token.word for token in tokens], speller):
        return []
    is_shouted = not any(map(str.islower, text))
    entries = []
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        if speller.is_known(token.word):
            entries.append(_Entry(part, token, None))
        elif len(token.word) == 1:
            entries.append(_Entry(part, token, Suspect(speller.share(token.word), RAREST)))
        elif not looks_like_name(token, following, is_shouted) or (
            len(token.word) > 6 and speller.is_plain_misspelling(token.word)
        ):
            capitalised = token.text[0].isupper() and not is_shouted and token.text.isalpha()
            entries.append(_Entry(part, token, speller.examine(token.word, capitalised=capitalised)))
    runs = [
        _Entry(part, run._replace(text=text[run.start : run.end]), Suspect(0, 0, {run.word: chance}))
        for run in (spaced_out(text) if tokens else ())
        if (chance := speller.joined(run.word))
        and (len(run.word) > 3 or text[run.start + 1] == " ")
        and (is_shouted or not run.text.isupper())
    ]
    inside = {at for run in runs for at in range(run.token.start, run.token.end)}
    apart = [entry for entry in entries if entry.token.start not in inside]
    entries = sorted([*apart, *runs], key=lambda entry: entry.token.start)
    return _join_halves(entries, text, speller)


def _is_plainly_foreign(words: Sequence[str], speller: Speller) -> bool:
    """A shortcut that spares a long foreign text the search for corrections of every word."""
    known = sum(map(speller.is_known, words))
    if len(words) - known < _MANY_UNKNOWN:
        return False
    return any(sum(word in each for word in words) > 1.3 * known for each in speller.lexicon.other_languages)


def _join_halves(entries: list[_Entry], text: str, speller: Speller) -> list[_Entry]:
    """Make one suspect of two neighbours that are likelier as one split word."""

    def chance(entry: _Entry, slip_weight: float) -> float:
        if entry.suspect is None:
            return max(speller.share(entry.token.word), RAREST)
        listed, novel, corrections = entry.suspect.listed, entry.suspect.novel, entry.suspect.corrections
        return listed + 0.01 * novel + slip_weight * sum(corrections.values())

    gains = {}
    for at, (one, other) in enumerate(itertools.pairwise(entries)):
        if not (one.suspect or other.suspect):
            continue
        is_adjacent = text[one.token.end : other.token.start] == " " and other.token.text.islower()
        if is_adjacent and other.token.word != "n't":
            joined = speller.joined(one.token.word + other.token.word)
            gains[at] = 0.2 * joined / (chance(one, 0.2) * chance(other, 0.2) + 1e-300)
    result: list[_Entry | None] = list(entries)
    for at in sorted(gains, key=lambda at: -gains[at]):
        one, other = entries[at : at + 2]
        if gains[at] > 1 and result[at] is one and result[at + 1] is other:
            word = one.token.word + other.token.word
            token = Token(one.token.start, other.token.end, text[one.token.start : other.token.end])
            suspect = Suspect(5 * chance(one, 0) * chance(other, 0), 0, {word: speller.joined(word)})
            result[at : at + 2] = _Entry(one.part, token, suspect), None
    return [entry for entry in result if entry]


def _in_context(entries: Sequence[_Entry], speller: Speller) -> dict[str, Suspect]:
    """One suspect per spelling, wherever it stands, with its corrections weighed by their neighbours."""

    def likeliest(at: int, end: int) -> str:
        if not 0 <= at < len(entries):
            return ""
        _, token, suspect = entries[at]
        if suspect is None or not suspect.corrections:
            return token.word
        return max(suspect.corrections, key=suspect.corrections.__getitem__).split()[end]

    def touch(one: int, other: int) -> bool:
        inside = one >= 0 and other < len(entries) and entries[one].part == entries[other].part
        return inside and entries[other].token.start - entries[one].token.end == 1

    counts = Counter(entry.token.word for entry in entries)
    suspects: dict[str, Suspect] = {}
    for at, (_, token, suspect) in enumerate(entries):
        if suspect is None or token.word in suspects:
            continue
        before = likeliest(at - 1, -1) if touch(at - 1, at) else ""
        after = likeliest(at + 1, 0) if touch(at, at + 1) else ""
        corrections = {}
        for meant, chance in suspect.corrections.items():
            fit = speller.lexicon.affinity(before, meant.split()[0])
            fit *= speller.lexicon.affinity(meant.split()[-1], after)
            is_topic = counts[meant] and speller.share(meant) < 1e-4
            corrections[meant] = chance * fit**_CONTEXT_WEIGHT * (_SEEN_ELSEWHERE if is_topic else 1)
        # A slip is seldom made twice, and a name often is.
        repeated = min(counts[token.word], 3) ** 2
        suspects[token.word] = replace(
            suspect, listed=suspect.listed * repeated, novel=suspect.novel * repeated, corrections=corrections
        )
    return suspects
