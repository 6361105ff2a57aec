"""Builds the views that names such as "policy6" or "repair" stand for."""

from collections.abc import Sequence

from selecttta.method.views import Repair, View
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.views import edits
from selecttta_text.views.neighbours import named_synonyms

_PLAIN = {edit.name: edit for edit in (edits.Punctuation, edits.Swap, edits.Delete)}
_WITH_NEIGHBOURS = {edit.name: edit for edit in (edits.Substitute, edits.Insert)}


def random_edits(names: Sequence[str], adapter: TextAdapter) -> list[View]:
    def build(name: str) -> View:
        if name in _PLAIN:
            return _PLAIN[name](adapter.special_tokens)
        if name in _WITH_NEIGHBOURS:
            neighbours = adapter.neighbours if adapter.synonyms is None else named_synonyms(adapter.synonyms)
            return _WITH_NEIGHBOURS[name](neighbours, adapter.special_tokens)
        return edits.Noise(name, adapter.special_tokens)

    return [build(name) for name in names]


def swap_pair(adapter: TextAdapter) -> list[View]:
    return [edits.SwapPair()]


def repairs(adapter: TextAdapter) -> list[Repair]:
    from selecttta_text.repair.views import TextRepair

    return [
        TextRepair(
            lexicon=adapter.lexicon,
            words=adapter.words,
            vocabulary=adapter.vocabulary,
            special_tokens=adapter.special_tokens,
            is_cased=adapter.is_cased,
            reach=adapter.reach,
        )
    ]
