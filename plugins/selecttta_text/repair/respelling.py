"""Turns a text's diagnosis into respelt copies of it."""

import bisect
import itertools
import math
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from selecttta_text.repair.characters import calm, clean_characters, close_negations
from selecttta_text.repair.diagnosis import Finding, diagnose
from selecttta_text.repair.drafts import Draft, Drafts
from selecttta_text.repair.suspects import Speller
from selecttta_text.revision import Edit, Revision
from selecttta_text.words import in_case_of

VOTES = 8
_SHOUTING_DAMAGE = 0.5  # capitals carry feeling too, so the original keeps a say


@dataclass(frozen=True)
class Respelling:
    """The steps that undo damage. They look at the first `reach` characters of a text."""

    speller: Speller
    special_tokens: Collection[str]
    reach: int

    def characters(self, drafts: Drafts) -> Drafts:
        clean = self._reviser(lambda text: clean_characters(text, self.speller.is_known), "characters")
        return drafts.revised(clean, 1.0)

    def spelling(self, drafts: Drafts) -> Drafts:
        """The first copy has each word's likeliest correction. The others share out the rivals."""
        [draft] = drafts.copies
        closed = tuple(map(self._reviser(close_negations, "spelling"), draft))
        findings = diagnose([self._start(each.text) for each in closed], self.speller, self.special_tokens)
        if not findings:
            return drafts
        ballots = list(zip(*map(_choices, findings), strict=True))
        corrected = {ballot: _corrected(closed, findings, ballot) for ballot in set(ballots)}
        copies = [corrected[ballot] for ballot in ballots]
        damage = max(finding.chance for finding in findings)
        chances = {each.token.word: each.chance * each.corrections[0][1] for each in findings}
        return Drafts(copies, max(drafts.damage, damage), drafts.confidence * math.prod(chances.values()))

    def shouting(self, drafts: Drafts) -> Drafts:
        calmed = self._reviser(lambda text: calm(text, self.speller.is_word), "shouting")
        return drafts.revised(calmed, _SHOUTING_DAMAGE)

    def _start(self, text: str) -> str:
        return text if len(text) <= self.reach else text[: text.rfind(" ", 0, self.reach) + 1]

    def _reviser(self, rewrite: Callable[[str], str], kind: str) -> Callable[[Revision], Revision]:
        def revise(revision: Revision) -> Revision:
            start = self._start(revision.text)
            rewritten = rewrite(start)
            return (
                revision
                if rewritten == start
                else revision.then(Revision(start).becoming(rewritten, kind).edits)
            )

        return revise


def _choices(finding: Finding) -> list[str]:
    """A correction for each vote. The votes step evenly through the corrections' shares."""
    # The stride depends on the word alone, so both texts of a pair get the same correction.
    stride = 2 * zlib.crc32(finding.token.word.encode()) + 1
    words, shares = zip(*finding.corrections, strict=True)
    bounds = list(itertools.accumulate(shares))
    places = ((vote * stride % VOTES + 0.5) / VOTES if vote else 0.0 for vote in range(VOTES))
    return [words[bisect.bisect(bounds, place)] for place in places]


def _corrected(draft: Draft, findings: Sequence[Finding], words: Sequence[str]) -> Draft:
    edits: list[list[Edit]] = [[] for _ in draft]
    for (part, token, _, _), word in zip(findings, words, strict=True):
        edits[part].append(Edit(token.start, token.end, in_case_of(token.text, word), "spelling"))
    return tuple(map(Revision.then, draft, edits))
