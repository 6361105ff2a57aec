"""Builds the repairs that view names stand for in zero-shot classification."""

from selecttta import Repair
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.repair.drafts import Drafts
from selecttta_text.views.named import repairs
from selecttta_text.views.readable import TextRepair
from selecttta_text.zeroshot.wordings import Wordings


def named(name: str, adapter: TextAdapter) -> list[Repair]:
    if name == "wordings":
        return [Wordings()]
    [repair] = repairs(name, adapter)
    assert isinstance(repair, TextRepair)
    # Every copy costs a pass for each label, so rival spellings are not tried.
    likeliest = TextRepair(name, [*repair.steps, Drafts.likeliest])
    likeliest.most_views = 1
    return [likeliest]
