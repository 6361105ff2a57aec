"""Repairs a text for an entity model: its case, with the model's help, and then all but its names."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Copy, Reading, Repair, Repairs, Settings
from selecttta_text.casing.restoration import MISLEADING, Recased, Restoration, Style, restorations
from selecttta_text.entities.adapter import EntityAdapter
from selecttta_text.entities.hints import hints_by_character
from selecttta_text.entities.passage import Passage
from selecttta_text.entities.registration import NOWHERE, places_in
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.repair.drafts import Drafts
from selecttta_text.repair.respelling import Respelling
from selecttta_text.revision import Edit, Revision
from selecttta_text.views.named import speller_for

_DAMAGE = 0.25  # the copy wins unless the model doubts it
_SECOND_LOOK = 0.7  # the share of a plain word's hint that comes from seeing it among restored names
_NAME_LIKE = 2.5  # a hint from which a word is not respelt

Hints = NDArray[np.float64]
Inquiry = Generator[Passage, Tensor, Repairs]
"""Yields each passage that it needs the model's logits for, and returns what it has found."""


class EntityRepair(Repair):
    """Makes one copy. Without `restoration` the case stays, and without `respelling` the letters."""

    most_views = 1

    def __init__(self, name: str, restoration: Restoration | None, respelling: Respelling | None) -> None:
        self.name, self.restoration, self.respelling = name, restoration, respelling

    def examine_batch(
        self, items: Sequence[Any], readings: Sequence[Reading], adapter: Any, settings: Settings
    ) -> list[Repairs]:
        """The inquiries take their steps together, so that their trials share batches."""
        inquiries = [self._inquiry(item, each.raw, adapter) for item, each in zip(items, readings, strict=True)]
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
        known = {item.text: replace(item, raw=raw)}

        def hints_from(text: str) -> Generator[Passage, Tensor, Hints]:
            """By the characters of the item, whichever text the model is shown."""
            if text not in known:
                passage = adapter.copy_of(item, text, self.name).item
                known[text] = replace(passage, raw=(yield passage))
            shown = known[text]
            assert shown.raw is not None
            hints, places = hints_by_character(shown, shown.raw, adapter.labels or ()), places_in(shown.text, item.text)
            return np.where(places == NOWHERE, 0.0, np.append(hints, 0.0)[places])

        hints = yield from hints_from(item.text)
        recased = self._recased(item.text, hints)
        if recased.styles & MISLEADING:
            hints = yield from hints_from(item.text.lower())
            recased = self._recased(item.text, hints)
        revision = self._respelt(recased.revision, hints)
        if recased.styles:
            # Among restored names, the model can tell which plain words belong to them.
            second = yield from hints_from(revision.text)
            is_plain = np.array([letter.islower() for letter in item.text], dtype=bool)
            for edit in recased.revision.edits:
                is_plain[edit.start : edit.end] = edit.replacement.islower()
            hints = np.where(is_plain, hints + _SECOND_LOOK * (second - hints), hints)
            revision = self._respelt(self._recased(item.text, hints).revision, hints)
        trials = len(known.keys() - {item.text, revision.text})
        if not revision.edits:
            return Repairs(trials=trials)
        copy = adapter.copy_of(item, revision.text, "+".join(revision.kinds))
        # Models have met headlines in capitals, and may be surer of one than of its copy.
        damage = 0.0 if recased.styles == {Style.CAPITALS} else _DAMAGE
        return Repairs([Copy(copy.name, known.get(revision.text, copy.item), *copy[2:])], damage, trials=trials)

    def _recased(self, text: str, hints: Hints) -> Recased:
        if self.restoration is None:
            return Recased(Revision(text), set())
        return self.restoration.recased(text, hints.item)

    def _respelt(self, revision: Revision, hints: Hints) -> Revision:
        if self.respelling is None:
            return revision
        [(revision,)] = self.respelling.characters(Drafts([(revision,)])).copies
        text, speller = revision.text, self.respelling.speller
        has_case = not (revision.original.islower() or revision.original.isupper())

        def may_be_name(edit: Edit) -> bool:
            """Where the user wrote no case, any strange word may be one."""
            word = text[edit.start : edit.end]
            if word != word.lower() or hints[slice(*revision.source(edit.start, edit.end))].max(initial=0) > _NAME_LIKE:
                return True
            return not (has_case or speller.is_plain_misspelling(word))

        (respelt,), *_ = self.respelling.spelling(Drafts.of([text])).copies
        return revision.then(edit for edit in respelt.edits if not may_be_name(edit))


def named(name: str, adapter: EntityAdapter) -> list[Repair]:
    speller = speller_for(adapter)
    respelling = Respelling(speller, adapter.special_tokens, TextAdapter.reach) if name == "repair" else None
    return [EntityRepair(name, next(iter(restorations(adapter, speller)), None), respelling)]
