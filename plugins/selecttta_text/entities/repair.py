"""Repairs the spelling of all but a text's names and, with the entity model's help, its case."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Reading, Repair, Repairs
from selecttta_text.casing.forms import Forms
from selecttta_text.casing.restoration import MISLEADING, Recased, Restoration, Style, forms_of
from selecttta_text.entities.adapter import EntityAdapter
from selecttta_text.entities.hints import hints_by_character
from selecttta_text.entities.passage import Passage
from selecttta_text.entities.registration import places_in
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.respelling import Respelling
from selecttta_text.revision import Revision
from selecttta_text.views.named import speller_for
from selecttta_text.views.readable import TextRepair

_DAMAGE = 0.25  # the copy wins unless the model doubts it
_SECOND_LOOK = 0.7  # the share of a plain word's hint that comes from seeing it among restored names
_NAME_LIKE = 2.5  # a hint from which a word is not respelt

Hints = NDArray[np.float64]
Inquiry = Generator[Passage, Tensor, Repairs]
"""Yields each passage that it needs the model's logits for, and returns what it has found."""


class EntityRepair(Repair):
    """Makes one copy. Without `restoration` the case stays, and without `respelling` the letters."""

    most_views, findings = 1, TextRepair.findings

    def __init__(
        self, name: str, forms: Forms, restoration: Restoration | None, respelling: Respelling | None
    ) -> None:
        self.name, self.forms, self.restoration, self.respelling = name, forms, restoration, respelling

    def examine_batch(self, items: Sequence[Any], readings: Sequence[Reading], *how: Any) -> list[Repairs]:
        """The inquiries take their steps together, so that their trials share batches."""
        adapter, _ = how
        inquiries = [
            self._inquiry(item, each.raw, adapter) for item, each in zip(items, readings, strict=True)
        ]
        found: dict[Inquiry, Repairs] = {}
        replies: dict[Inquiry, Any] = dict.fromkeys(inquiries)
        while replies:
            asked = {}
            for inquiry, reply in replies.items():
                try:
                    asked[inquiry] = inquiry.send(reply)
                except StopIteration as end:
                    found[inquiry] = end.value
            trials = adapter.run_views(list(asked.values()))
            replies = {inquiry: trial.raw for inquiry, trial in zip(asked, trials, strict=True)}
        return [found[inquiry] for inquiry in inquiries]

    def _inquiry(self, item: Passage, raw: Tensor, adapter: EntityAdapter) -> Inquiry:
        typed = item.seen_text
        known = {typed: replace(item, raw=raw)}

        def hints_from(shown: str, text: str) -> Generator[Passage, Tensor, Hints]:
            """By the characters of `text`, when the model is shown a text much like it."""
            if shown not in known:
                passage = adapter.copy_of(item, shown, self.name).item
                known[shown] = replace(passage, raw=(yield passage))
            found = hints_by_character(known[shown], adapter.labels or ())
            return np.append(found, 0.0)[places_in(known[shown].text, text)]

        respelt, is_typo = self._respelt(typed, (yield from hints_from(typed, typed)))
        text = respelt.text

        def recased(hints: Hints) -> Recased:
            if self.restoration is None:
                return Recased(Revision(text), set())
            # A typo puzzles the model as a name does.
            return self.restoration.recased(text, np.where(is_typo, hints.clip(max=0), hints).item)

        first = recased(hints := (yield from hints_from(typed, text)))
        if first.styles & MISLEADING:
            first = recased(hints := (yield from hints_from(text.lower(), text)))
        edits = first.revision.edits
        if edits:
            # Among restored names, the model can tell which plain words belong to them.
            second = yield from hints_from(first.revision.text, text)
            is_plain = np.array([letter.islower() for letter in text], dtype=bool)
            for edit in edits:
                is_plain[edit.start : edit.end] = edit.replacement.islower()
            edits = recased(hints + is_plain * _SECOND_LOOK * (second - hints)).revision.edits
        revision = respelt.then(edits)
        trials = len(known.keys() - {typed, revision.text})
        if not revision.edits:
            return Repairs(trials=trials)
        copy = adapter.copy_of(item, revision.text, "+".join(revision.kinds))
        # Models have met headlines in capitals, and may be surer of one than of its copy.
        damage = 0.0 if first.styles == {Style.CAPITALS} else _DAMAGE
        return Repairs([copy._replace(item=known.get(revision.text, copy.item))], damage, trials=trials)

    def _respelt(self, text: str, hints: Hints) -> tuple[Revision, NDArray[np.bool_]]:
        """The text with no name touched, and which of its characters belong to typos, mended or not."""
        if self.respelling is None:
            return Revision(text), np.zeros(len(text), bool)
        [(clean,)] = self.respelling.characters(Drafts.of([text])).copies
        [(spelt,)] = self.respelling.spelling(Drafts.of([clean.text])).likeliest().copies
        is_caseless = text.islower() or text.isupper()
        mended, was_typo = [], np.zeros(len(text) + 1, bool)
        for edit in spelt.edits:
            typed, place = clean.text[edit.start : edit.end], slice(*clean.source(edit.start, edit.end))
            if (typed != typed.lower() and not is_caseless) or self._is_name(edit.replacement):
                continue
            was_typo[place] = True
            # Where the user wrote no case, any strange word may be a name.
            may_be_name = is_caseless or hints[place].max(initial=0) > _NAME_LIKE
            if not may_be_name or self.forms.is_misspelling(typed.lower()):
                mended.append(edit)
        revision = clean.then(mended)
        return revision, was_typo[places_in(text, revision.text)]

    def _is_name(self, words: str) -> bool:
        return any(form.is_listed and form.odds > 0 for form in map(self.forms.of, words.lower().split()))


def named(name: str, adapter: EntityAdapter) -> list[Repair]:
    speller = speller_for(adapter)
    forms, reach = forms_of(adapter, speller), TextAdapter.reach
    restoration = Restoration(forms, adapter.special_tokens, reach) if adapter.is_cased else None
    respelling = Respelling(speller, adapter.special_tokens, reach) if name == "repair" else None
    return [EntityRepair(name, forms, restoration, respelling)]
