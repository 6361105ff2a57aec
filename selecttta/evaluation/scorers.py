"""Scores answers against the truth. A tally is one example's few numbers; metrics pool the tallies."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.metrics import accuracy_score, f1_score, log_loss
from torch import Tensor

from selecttta.errors import InputError, OptionError
from selecttta.evaluation.labels import match_labels, reading_notes
from selecttta.method.evidence import Evidence
from selecttta.method.heads import Head
from selecttta.method.roles import Floats
from selecttta.tensors import two_sided

_BINS = 10
_FLAGS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}


class Scorer(ABC):
    headline: str
    """The metric that methods are compared on. It is the mean of `values`, under their `weights`."""
    higher_is_better = True
    is_share = True
    """Whether the headline runs from 0 to 1, and so is shown in percentage points."""
    overlap = "f1"
    """What the field calls twice the hits over the sum of claims and truths."""
    notes: Sequence[str] = ()
    """What a reader of the figures must know of how they were scored."""

    head: Head
    """That of the example being tallied, which says what its probabilities decide."""

    def under(self, head: Head) -> Self:
        scorer = copy.copy(self)
        scorer.head = head
        return scorer

    def encode(self, targets: Sequence[Any]) -> list[Any]:
        """The targets as `tally` takes them."""
        return list(targets)

    def encode_examples(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        """Define this in place of `encode` where a target has a meaning only beside its input."""
        return self.encode(targets)

    @abstractmethod
    def tally(self, answers: Tensor, target: Any) -> Floats:
        """`[answers, numbers]` for several answers `[answers, classes, *space]` to one example."""

    @abstractmethod
    def values(self, tallies: Floats) -> Floats:
        """The headline figure of each tally."""

    def weights(self, tallies: Floats) -> Floats | None:
        """How much each tally counts in the headline, where they do not count alike."""
        return None

    def gains(self, tallies: Floats, one_pass: Floats) -> Floats:
        """Each tally's headline figure against one pass, positive where it is better."""
        return (self.values(tallies) - self.values(one_pass)) * (1 if self.higher_is_better else -1)

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        """Further figures over `[examples, numbers]`."""
        return {}

    def by_class(self, tallies: Floats) -> Iterable[tuple[str, Floats, Floats, Floats]]:
        """Each class's name, and for every example its count of hits, of claims and of truths."""
        return ()

    def answer(self, tally: Floats) -> str | None:
        """The answer in a few words, where a tally holds it."""
        return None

    def describe(self, tally: Floats) -> str:
        return f"{self.values(tally):.2%}" if self.is_share else f"{self.values(tally):.4f}"

    def truth(self, target: Any) -> str:
        return ""

    def reliability(self, tallies: Floats) -> list[tuple[float, float, int]]:
        """Per bin of confidence: its mean, the accuracy and the count."""
        return []

    def of_truth(self, evidence: Evidence, target: Any) -> Floats | None:
        """`[rows, samples]`: each row's probability for the truth, where that has a meaning."""
        return None

    def narrowed(self, evidence: Evidence, target: Any) -> tuple[Evidence, Any, Floats | float]:
        """The places of one example at which blends of its rows can differ, and the tally of the rest."""
        return evidence, target, 0.0


class Classes(Scorer):
    """A tally is the answer, the truth, the truth's probability, the top score and the watched score."""

    headline = "accuracy"

    def __init__(
        self, names: Sequence[str], labels: Iterable[Any], threshold: float | None, watched: str | None
    ) -> None:
        """`labels` are those of all the data, so that every sample of it is read in the same way."""
        self.names = [f"not {names[0]}", names[0]] if len(names) == 1 else names
        self.threshold = threshold
        self.index_of = match_labels(labels, self.names)
        self.notes = reading_notes(self.index_of, self.names)
        self.watched = None if watched is None else self.index_of.get(str(watched))
        if watched is not None and self.watched is None:
            self.watched = match_labels([watched], self.names)[str(watched)]
        if threshold is not None and not 0 <= threshold <= 1:
            raise OptionError(f"threshold must be from 0 to 1, not {threshold!r}")

    def encode(self, targets: Sequence[Any]) -> list[int]:
        return [self.index_of[str(target)] for target in targets]

    def tally(self, answers: Tensor, target: int) -> Floats:
        scores = two_sided(answers).cpu().double().numpy()
        decide = self.head.leader if self.head.is_exclusive else self.head.decisions
        answer = decide(answers, dim=1)[:, 0].long().cpu().numpy()
        top = scores[np.arange(len(scores)), answer]
        watched = top if self.watched is None else scores[:, self.watched]
        return np.stack([answer, np.full_like(top, target), scores[:, target], top, watched], 1)

    def values(self, tallies: Floats) -> Floats:
        return np.asarray(tallies[..., 0] == tallies[..., 1], dtype=float)

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        answer, truth, of_truth, _, watched = tallies.T
        bins = self.reliability(tallies)
        metrics = {
            "accuracy": accuracy_score(truth, answer),
            "macro_f1": f1_score(truth, answer, average="macro", zero_division=0),
            "log_loss": log_loss(np.ones(len(truth)), of_truth.clip(0, 1), labels=[0, 1]),
            "calibration_error": sum(count * abs(said - right) for said, right, count in bins) / len(truth),
        }
        if self.threshold is not None:
            was_over, is_over = one_pass[:, 4] >= self.threshold, watched >= self.threshold
            metrics["crossed_up"], metrics["crossed_down"] = (
                sum(is_over & ~was_over),
                sum(was_over & ~is_over),
            )
        return {name: float(value) for name, value in metrics.items()}

    def reliability(self, tallies: Floats) -> list[tuple[float, float, int]]:
        top, right = tallies[:, 3], self.values(tallies)
        place = np.minimum(top * _BINS, _BINS - 1).astype(int)
        members = (place == each for each in np.unique(place))
        return [(float(top[each].mean()), float(right[each].mean()), int(each.sum())) for each in members]

    def by_class(self, tallies: Floats) -> Iterator[tuple[str, Floats, Floats, Floats]]:
        for index, name in enumerate(self.names):
            claimed, true = (tallies[:, :2] == index).T.astype(float)
            yield name, claimed * true, claimed, true

    def answer(self, tally: Floats) -> str:
        return self.names[int(tally[0])]

    def describe(self, tally: Floats) -> str:
        return f"{self.answer(tally)} {tally[3]:.3f}"

    def truth(self, target: int) -> str:
        return self.names[target]

    def of_truth(self, evidence: Evidence, target: int) -> Floats:
        return two_sided(evidence.probabilities)[:, target].cpu().double().numpy()


class LabelSets(Scorer):
    """Independent labels; an answer is right if all are. A tally is the claims, probabilities and truth."""

    headline = "accuracy"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def encode(self, targets: Sequence[Any]) -> list[Floats]:
        cells = [
            re.findall(r"[^,;|\[\]]+", each) if isinstance(each, str) else np.ravel(each) for each in targets
        ]
        sets = [[str(label).strip() for label in each if str(label).strip()] for each in cells]
        flags = [[_FLAGS.get(label.casefold()) for label in each] for each in sets]
        if all(len(each) == len(self.names) and None not in each for each in flags):
            return [np.array(each, dtype=float) for each in flags]
        if any(len(set(each)) < len(each) for each in sets):
            raise InputError(f"give each input's labels once each, or as {len(self.names)} zeros and ones")
        index_of = match_labels((label for each in sets for label in each), self.names)
        self.notes = reading_notes(index_of, self.names)
        places = np.arange(len(self.names))
        return [np.isin(places, [index_of[str(label)] for label in each]).astype(float) for each in sets]

    def tally(self, answers: Tensor, target: Floats) -> Floats:
        said = torch.hstack([self.head.decisions(answers, dim=1), answers]).cpu().double().numpy()
        return np.hstack([said, np.tile(target, (len(answers), 1))])

    def values(self, tallies: Floats) -> Floats:
        claims, _, truth = np.split(tallies, 3, axis=-1)
        return np.asarray((claims == truth).all(-1), dtype=float)

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        claims, scores, truth = np.split(tallies, 3, axis=-1)
        return {
            "macro_f1": float(f1_score(truth, claims, average="macro", zero_division=0)),
            "log_loss": float(log_loss(truth.ravel(), scores.ravel().clip(0, 1), labels=[0, 1])),
        }

    def by_class(self, tallies: Floats) -> Iterable[tuple[str, Floats, Floats, Floats]]:
        claims, _, truth = np.split(tallies.T, 3)
        return zip(self.names, claims * truth, claims, truth, strict=True)

    def answer(self, tally: Floats) -> str:
        return self.truth(tally[: len(self.names)])

    describe = answer

    def truth(self, target: Floats) -> str:
        return ", ".join(name for name, score in zip(self.names, target, strict=True) if score > 0.5)


class Values(Scorer):
    """Regression. A tally is the mean absolute error."""

    headline, higher_is_better, is_share = "mae", False, False

    def encode(self, targets: Sequence[Any]) -> list[Tensor]:
        try:
            return [torch.from_numpy(np.asarray_chkfinite(target, dtype=float)) for target in targets]
        except ValueError as error:
            raise InputError(f"this model returns values, so the labels must be numbers: {error}") from None

    def tally(self, answers: Tensor, target: Tensor) -> Floats:
        return (answers.cpu().double() - target).abs().flatten(1).mean(1, keepdim=True).numpy()

    def values(self, tallies: Floats) -> Floats:
        return tallies[..., 0]
