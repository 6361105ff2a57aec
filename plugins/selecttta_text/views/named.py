"""Builds the views that names such as "policy6" or "repair" stand for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from selecttta import Repair, View
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.views import edits
from selecttta_text.views.neighbours import named_synonyms
from selecttta_text.words import texts_of

if TYPE_CHECKING:
    from selecttta_text.repair.suspects import Speller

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


def speller_for(adapter: TextAdapter) -> "Speller":
    from selecttta_text.repair.lexicon import load_lexicon
    from selecttta_text.repair.suspects import Speller

    examples = [text for item in adapter.reference or () for text in texts_of(item)]
    return Speller(load_lexicon(adapter.lexicon), adapter.words, adapter.literacy(examples))


def repairs(name: str, adapter: TextAdapter) -> list[Repair]:
    # The word lists load with these, and the random edits need none of them.
    from selecttta_text.casing.restoration import restorations
    from selecttta_text.views import readable

    if name == "windows":
        return [readable.TextRepair(name, (), makes_windows=True)]
    speller, special_tokens, is_cased = speller_for(adapter), adapter.special_tokens, adapter.is_cased
    if name == "case":
        return [readable.TextRepair(name, restorations(adapter, speller))]
    if name == "readable":  # Its windows reach further than the model does.
        case = restorations(adapter, speller)
        return [readable.readable(speller, special_tokens, TextAdapter.reach, is_cased, case)]
    if name == "reword":
        return [readable.rewording(speller, special_tokens, adapter.reach)]
    return [readable.respelling(speller, special_tokens, adapter.reach, is_cased)]
