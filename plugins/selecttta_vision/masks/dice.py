"""Scores masks for `evaluate`, `ablate` and `tune`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Evidence, InputError, OptionError, Outcome, Scorer
from selecttta.tensors import two_sided

IGNORED = 255
"""A pixel that has no true class."""
_BACKGROUND = re.compile(r"[\W_]*(background|bg|unlabell?ed|void)[\W_]*", re.IGNORECASE)
_UNNAMED = re.compile(r"(label|class)?[\W_]*\d+", re.IGNORECASE)

Floats = NDArray[np.float64]


class Dice(Scorer):
    """A tally is each class's count of hits, then of claimed pixels, then of true ones."""

    headline, overlap = "foreground_dice", "dice"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = ["background", "foreground"] if len(names) == 1 else names
        self.is_scored = ~_is_background(self.names)
        left_out = ", ".join(repr(name) for name in np.array(self.names)[~self.is_scored].tolist())
        self.notes = [
            f"Foreground Dice leaves out the class {left_out}, as the background."
            if left_out
            else 'No class is named "background", so foreground Dice counts them all.'
        ]

    def encode(self, targets: Sequence[Any]) -> list[Tensor]:
        masks = [torch.as_tensor(target).to(torch.int16) for target in targets]
        found = {value for mask in masks for value in mask.unique().tolist()}
        if strays := sorted(found - {IGNORED, *range(len(self.names))}):
            raise InputError(
                f"the masks hold {', '.join(map(str, strays[:20]))}, which do not match the model's classes, "
                f"0 to {len(self.names) - 1}"
            )
        return masks

    def tally(self, answers: Tensor, target: Tensor) -> Floats:
        if answers.shape[2:] != target.shape:
            raise InputError(f"a mask is {tuple(target.shape)} and its image {tuple(answers.shape[2:])}")
        claimed, truth = two_sided(answers).max(1).indices.flatten(1), target.flatten().to(answers.device)
        counted, counts = truth != IGNORED, []
        for index in range(len(self.names)):
            claims, is_true = (claimed == index) & counted, truth == index
            counts.append([(claims & is_true).sum(1), claims.sum(1), is_true.sum().expand(len(answers))])
        table = torch.stack([each[kind] for kind in range(3) for each in counts], 1)
        return table.cpu().double().numpy()

    def values(self, tallies: Floats) -> Floats:
        return _mean_dice(*(counts[..., self.is_scored] for counts in np.split(tallies, 3, axis=-1)))

    def by_class(self, tallies: Floats) -> Iterable[tuple[str, Floats, Floats, Floats]]:
        return zip(self.names, *np.split(tallies.T, 3), strict=True)

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        metrics = {"dice": float(_mean_dice(*np.split(tallies, 3, axis=-1)).mean())}
        for name, hits, claimed, true in zip(self.names, *np.split(tallies.sum(0), 3), strict=True):
            if claimed + true:
                metrics[f"dice_{name}"] = float(2 * hits / (claimed + true))
                metrics[f"iou_{name}"] = float(hits / (claimed + true - hits))
        return metrics

    def of_truth(self, evidence: Evidence, target: Tensor) -> Floats:
        focus, at = (
            two_sided(evidence.focused),
            evidence.focus.of(target.to(evidence.original.device).long()[None]),
        )
        counted = (at != IGNORED).nonzero()[:, 0]
        return focus[:, at[counted], counted].cpu().double().numpy()

    def narrowed(self, evidence: Evidence, target: Tensor) -> tuple[Evidence, Tensor, Floats]:
        # Where every row picks one class, so does every blend of them.
        probabilities = evidence.filled(evidence.probabilities, evidence.original)
        picks = two_sided(probabilities).max(1).indices
        disputed, target = (picks != picks[0]).any(0)[0], target.to(picks.device)
        rest = self.tally(evidence.original[None, :, 0, ~disputed], target[~disputed])
        return evidence.at(disputed), target[disputed], rest


def _is_background(names: Sequence[str]) -> NDArray[np.bool_]:
    """By name. Failing that it is class 0, unless there are more than two and they have real names."""
    named = np.array([bool(_BACKGROUND.fullmatch(name)) for name in names])
    if named.any() and not named.all():
        return named
    is_first = len(names) == 2 or all(map(_UNNAMED.fullmatch, names))
    return np.array([is_first, *[False] * (len(names) - 1)])


def _mean_dice(hits: Floats, claimed: Floats, true: Floats) -> Floats:
    """An image's mean over the classes that are in it or claimed. With none, it is all right."""
    present = (claimed + true > 0).sum(-1)
    return np.where(present, (2 * hits / np.maximum(claimed + true, 1)).sum(-1) / np.maximum(present, 1), 1.0)


def scorer_for(outcome: Outcome) -> Scorer | None:
    if outcome.head.is_values or len(outcome.labels) != outcome.head.classes:
        return None
    if not (outcome.head.is_exclusive or outcome.head.classes == 1):
        raise OptionError("masks with several independent channels cannot be scored against one class map")
    return Dice(outcome.labels)
