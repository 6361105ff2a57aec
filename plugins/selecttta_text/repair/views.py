"""Turns a text's diagnosis into repaired copies of it."""

import bisect
import itertools
import sys
import zlib
from collections.abc import Collection
from typing import Any

from selecttta import Repair, Repairs
from selecttta_text.repair.characters import calm, clean_characters
from selecttta_text.repair.diagnosis import Finding, diagnose
from selecttta_text.repair.lexicon import load_lexicon
from selecttta_text.repair.suspects import Speller
from selecttta_text.words import Item, Span, in_case_of, replaced, texts_of

VOTES = Repair.most_views
_SHOUTING_DAMAGE = 0.5  # capitals carry feeling too, so the original keeps a say


class TextRepair(Repair):
    """The first copy has each word's likeliest correction. The others share out the rivals."""

    def __init__(
        self,
        *,
        lexicon: Any = "en",
        words: Collection[str] = (),
        vocabulary: Collection[str] = (),
        special_tokens: Collection[str] = (),
        is_cased: bool = True,
        reach: int = sys.maxsize,
    ) -> None:
        self.speller = Speller(load_lexicon(lexicon), words, vocabulary)
        self.special_tokens, self.is_cased, self.reach = special_tokens, is_cased, reach

    def propose(self, item: Item) -> Repairs:
        cuts = [
            len(text) if len(text) <= self.reach else text.rfind(" ", 0, self.reach) + 1
            for text in texts_of(item)
        ]
        given, rests = zip(
            *((text[:cut], text[cut:]) for text, cut in zip(texts_of(item), cuts, strict=True)), strict=True
        )
        texts = tuple(clean_characters(text, self.speller.is_known) for text in given)
        findings = diagnose(texts, self.speller, self.special_tokens)
        damages = {"characters": float(texts != given)}
        damages["spelling"] = max((finding.chance for finding in findings), default=0.0)
        copies = [_corrected(texts, findings, vote) for vote in range(VOTES if findings else 1)]
        if self.is_cased:
            calmed = {copy: tuple(calm(text, self.speller.is_word) for text in copy) for copy in set(copies)}
            damages["shouting"] = _SHOUTING_DAMAGE * (calmed[copies[0]] != copies[0])
            copies = [calmed[copy] for copy in copies]
        if copies[0] == given:
            return Repairs()
        name = "+".join(kind for kind, damage in damages.items() if damage)
        copies = [tuple(map(str.__add__, copy, rests)) for copy in copies]
        views = [(name, copy[0] if isinstance(item, str) else copy) for copy in copies]
        return Repairs(views, max(damages.values()))


def _corrected(texts: tuple[str, ...], findings: list[Finding], vote: int) -> tuple[str, ...]:
    edits: list[list[Span]] = [[] for _ in texts]
    for part, token, _, corrections in findings:
        # Over the votes, each word steps evenly through its corrections' shares. The stride depends
        # on the word alone, so both texts of a pair get the same correction.
        stride = 2 * zlib.crc32(token.word.encode()) + 1
        place = (vote * stride % VOTES + 0.5) / VOTES if vote else 0.0
        index = bisect.bisect(list(itertools.accumulate(share for _, share in corrections)), place)
        edits[part].append(Span(token.start, token.end, in_case_of(token.text, corrections[index][0])))
    return tuple(map(replaced, texts, edits))
