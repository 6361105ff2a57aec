"""Cuts a text that the model would truncate into windows that fit."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from selecttta import Evidence, Judge
from selecttta_text.repair.drafts import Drafts

MOST_WINDOWS = 32
_WINDOW_TOKENS = 128  # a model that was tuned on sentences reads short windows best
_LONGEST_WORD = 20
_DAMAGE = 0.5


@dataclass(frozen=True)
class Overflow:
    """An input that has more tokens than the model will see."""

    texts: Sequence[str]
    starts: Sequence[Sequence[int]]
    """For each of its texts, the character at which each token starts."""
    room: int
    """How many tokens the model takes, besides its special ones."""


class _WindowJudge(Judge):
    def verdict(self, evidence: Evidence, blended: Tensor) -> Tensor:
        """A label that stands alone, such as "toxic" or "relevant", holds if it holds for any part."""
        if evidence.head.is_exclusive or evidence.head.is_values:
            return blended
        return evidence.probabilities.amax(0).expand_as(blended)


WINDOW_JUDGE = _WindowJudge()


def windows(drafts: Drafts, overflow: Overflow) -> Drafts:
    """The likeliest copy in equal windows, the last first. Of a pair, a short text is in every window."""
    draft, lengths = drafts.copies[0], [len(starts) for starts in overflow.starts]
    room = overflow.room - overflow.room // 16  # a window ends at a space, and repairs add tokens
    is_cut = [len(draft) == 1 or length > room // 2 for length in lengths]
    to_cut = sum(itertools.compress(lengths, is_cut))
    size = room - (sum(lengths) - to_cut)
    if len(draft) == 1:
        size = min(size, max(_WINDOW_TOKENS, math.ceil(to_cut / MOST_WINDOWS)))
    count = math.ceil(to_cut / max(size, 1))
    kept = min(count, MOST_WINDOWS)
    copies = [
        tuple(
            revision.between(*(_cut(revision.original, starts, at, count) for at in (index, index + 1)))
            if cut
            else revision
            for revision, starts, cut in zip(draft, overflow.starts, is_cut, strict=True)
        )
        for index in ((count - 1) * step // max(kept - 1, 1) for step in reversed(range(kept)))
    ]
    copies = [copy for copy in copies if all(each.text.strip() for each in itertools.compress(copy, is_cut))]
    if not copies:
        return drafts
    # The part that decides a pair's answer is often in one window alone, and the original may have seen it.
    return Drafts(copies, _DAMAGE * (len(draft) == 1), drafts.confidence)


def _cut(text: str, starts: Sequence[int], index: int, count: int) -> int:
    """Where window `index` of `count` begins: at the start of a word, in a script that has spaces."""
    if index in (0, count):
        return len(text) if index else 0
    start = starts[len(starts) * index // count]
    return text.rfind(" ", max(start - _LONGEST_WORD, 0), start) + 1 or start
