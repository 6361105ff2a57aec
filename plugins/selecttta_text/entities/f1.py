"""Scores entities for `evaluate`, `ablate` and `tune`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from selecttta import InputError, Outcome, Scorer
from selecttta_text.entities.annotations import Span, true_spans
from selecttta_text.entities.head import OUTSIDE, EntityHead, spans_of
from selecttta_text.entities.passage import Passage

Floats = NDArray[np.float64]
_SHORTEST_NAME = 3


class _Truth(NamedTuple):
    passage: Passage
    spans: set[Span]


class EntityF1(Scorer):
    """An entity is right if its type and both its ends are.

    A tally is each type's count of right entities, then of claimed ones, then of true ones.
    """

    headline = "f1"
    head: EntityHead

    def __init__(self, outcome: Outcome) -> None:
        self.adapter = outcome.adapter
        # This is how the pipeline names a group.
        self.kinds = sorted({label.split("-", 1)[-1] for label in outcome.labels} - {OUTSIDE})

    def encode_examples(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[_Truth]:
        truths = []
        for passage, target in zip(map(self.adapter.read, inputs), targets, strict=True):
            try:
                truths.append(_Truth(passage, true_spans(target, passage.text, passage.words)))
            except InputError as error:
                raise InputError(f"{error}, for the text {passage.text[:60]!r}") from None
        names = {kind: self._model_name(kind) for truth in truths for *_, kind in truth.spans}
        if names and set(names.values()).isdisjoint(self.kinds):
            raise InputError(
                f"the data's entity types ({', '.join(sorted(names)[:20])}) do not match the model's "
                f"({', '.join(self.kinds[:20])})"
            )
        self.kinds = sorted({*self.kinds, *names.values()})
        return [
            _Truth(passage, {(start, end, names[kind]) for start, end, kind in spans})
            for passage, spans in truths
        ]

    def _model_name(self, kind: str) -> str:
        """In any case, and with "person" for "PER". A type that the model lacks keeps its name."""
        plain = kind.casefold()
        same = [name for name in self.kinds if name.casefold() == plain]
        akin = [
            name
            for name in self.kinds
            if len(short := min(name.casefold(), plain, key=len)) >= _SHORTEST_NAME
            and name.casefold()[: len(short)] == plain[: len(short)]
        ]
        return (same or akin)[0] if len(same or akin) == 1 else kind

    def tally(self, answers: Tensor, target: _Truth) -> Floats:
        tallies = np.zeros((len(answers), 3, len(self.kinds)))
        for tally, answer in zip(tallies, answers, strict=True):
            claimed = spans_of(self.head.entities(target.passage, answer))
            for counts, spans in zip(tally, (claimed & target.spans, claimed, target.spans), strict=True):
                for *_, kind in spans:
                    counts[self.kinds.index(kind)] += 1
        return tallies.reshape(len(answers), -1)

    def values(self, tallies: Floats) -> Floats:
        """One text's F1, which is 1 if it has no entity and none is claimed."""
        right, claimed, true = _totals(tallies)
        return np.where(claimed + true > 0, 2 * right / np.maximum(claimed + true, 1), 1.0)

    def weights(self, tallies: Floats) -> Floats:
        _, claimed, true = _totals(tallies)
        return claimed + true

    def gains(self, tallies: Floats, one_pass: Floats) -> Floats:
        """How many fewer entities are missed or wrongly claimed."""

        def errors(each: Floats) -> Floats:
            right, claimed, true = _totals(each)
            return claimed + true - 2 * right

        return errors(one_pass) - errors(tallies)

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        pooled = tallies.sum(0)
        right, claimed, true = map(float, _totals(pooled))
        metrics = {"precision": right / max(claimed, 1), "recall": right / max(true, 1)}
        for kind, hits, claims, truths in zip(self.kinds, *np.split(pooled, 3), strict=True):
            if claims + truths:
                metrics[f"f1_{kind}"] = float(2 * hits / (claims + truths))
        return metrics

    def by_class(self, tallies: Floats) -> Iterable[tuple[str, Floats, Floats, Floats]]:
        return zip(self.kinds, *np.split(tallies.T, 3), strict=True)

    def describe(self, tally: Floats) -> str:
        right, claimed, true = map(int, _totals(tally))
        return f"{right} right, {claimed - right} wrong, {true - right} missed"

    def truth(self, target: _Truth) -> str:
        return ", ".join(
            f"{target.passage.text[start:end]} [{kind}]" for start, end, kind in sorted(target.spans)
        )


def _totals(tallies: Floats) -> list[Floats]:
    return [part.sum(-1) for part in np.split(tallies, 3, axis=-1)]
