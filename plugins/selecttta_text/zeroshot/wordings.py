"""Other wordings of the hypothesis, asked only about the labels that may still win."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from selecttta import Copy, OptionError, Reading, Repair, Repairs, Settings, View, ViewError, WayBack
from selecttta_text.zeroshot.question import DEFAULT_TEMPLATE, Question, checked_template

_LIKE_THE_DEFAULT = ("This text is about {}.", "This is {}.")
_CONTENDER = 0.25  # of the leader's probability, or for a yes or no, of the likelier answer's
_MOST_CONTENDERS = 3


class Wordings(Repair):
    """Templates that mean what the call's own does. Without any, only the default template is reworded."""

    name = "wordings"

    def __init__(self, templates: Sequence[str] = ()) -> None:
        if isinstance(templates, str):
            raise OptionError(f"Wordings takes a list of templates, not the string {templates!r}")
        self.templates = tuple(map(checked_template, templates))
        self.most_views = len(self.templates or _LIKE_THE_DEFAULT)

    def examine(self, item: Any, reading: Reading, adapter: Any, settings: Settings) -> Repairs:
        if not isinstance(item, Question):
            raise ViewError("wordings are for zero-shot classification")
        templates = self.templates or (_LIKE_THE_DEFAULT if item.template == DEFAULT_TEMPLATE else ())
        contest = _Contest.of(reading.raw, adapter.head(reading).is_exclusive)
        return Repairs(if_sound=[_Wording(each, contest) for each in templates if len(contest.places)])


@dataclass(frozen=True, eq=False)
class _Contest(WayBack):
    """The labels in contention. The others keep their scores from the first pass."""

    first_pass: Tensor
    places: Tensor
    is_exclusive: bool

    @classmethod
    def of(cls, logits: Tensor, is_exclusive: bool) -> "_Contest":
        behind = logits.max() - logits if is_exclusive else logits.abs()
        places = behind.argsort(stable=True)[: int((behind.neg().exp() >= _CONTENDER).sum())]
        if is_exclusive:
            places = places[: _MOST_CONTENDERS if len(places) > 1 else 0]
        return cls(logits, places, is_exclusive)

    def restore(self, output: Tensor, original: Any) -> tuple[Tensor, None]:
        if self.is_exclusive:  # The contenders share out anew what they held together.
            output = output.log_softmax(0) + self.first_pass[self.places].logsumexp(0)
        return torch.index_put(self.first_pass, (self.places,), output), None


class _Wording(View):
    name = "wording"
    takes_questions = True

    def __init__(self, template: str, contest: _Contest) -> None:
        self.template, self.contest = template, contest

    def copies(self, items: Sequence[Question], rngs: Sequence[Generator]) -> list[Copy]:
        places = self.contest.places.tolist()
        asked = (
            replace(item, template=self.template, labels=tuple(item.labels[at] for at in places))
            for item in items
        )
        return [Copy(self.name, question, self.contest) for question in asked]
