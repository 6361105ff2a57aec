"""Scores masks for `evaluate`, `ablate` and `tune`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import Evidence, InputError, OptionError, Outcome, Scorer
from selecttta.tensors import two_sided

IGNORED = 255
"""A pixel that has no true class."""


class Dice(Scorer):
    """A tally is each class's count of hits, then of claimed pixels, then of true ones."""

    headline = "dice"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = ["background", "foreground"] if len(names) == 1 else names

    def encode(self, targets: Sequence[Any]) -> list[Tensor]:
        masks = [torch.as_tensor(target).to(torch.int16) for target in targets]
        found = {value for mask in masks for value in mask.unique().tolist()}
        if strays := sorted(found - {IGNORED, *range(len(self.names))}):
            raise InputError(
                f"the masks hold {', '.join(map(str, strays[:20]))}, which do not match the model's classes, "
                f"0 to {len(self.names) - 1}"
            )
        return masks

    def tally(self, answers: Tensor, target: Tensor) -> NDArray[np.float64]:
        if answers.shape[2:] != target.shape:
            raise InputError(f"a mask is {tuple(target.shape)} and its image {tuple(answers.shape[2:])}")
        claimed, truth = two_sided(answers).max(1).indices.flatten(1), target.flatten().to(answers.device)
        counted, counts = truth != IGNORED, []
        for index in range(len(self.names)):
            claims, is_true = (claimed == index) & counted, truth == index
            counts.append([(claims & is_true).sum(1), claims.sum(1), is_true.sum().expand(len(answers))])
        table = torch.stack([each[kind] for kind in range(3) for each in counts], 1)
        return table.cpu().double().numpy()

    def values(self, tallies: NDArray[np.float64]) -> NDArray[np.float64]:
        """An image's mean Dice over the classes that are in it or claimed."""
        hits, claimed, true = np.split(tallies, 3, axis=-1)
        present = np.maximum((claimed + true > 0).sum(-1), 1)
        return np.asarray((2 * hits / np.maximum(claimed + true, 1)).sum(-1) / present)

    def metrics(self, tallies: NDArray[np.float64], one_pass: NDArray[np.float64]) -> dict[str, float]:
        metrics = {}
        for name, hits, claimed, true in zip(self.names, *np.split(tallies.sum(0), 3), strict=True):
            if claimed + true:
                metrics[f"dice_{name}"] = float(2 * hits / (claimed + true))
                metrics[f"iou_{name}"] = float(hits / (claimed + true - hits))
        return metrics

    def of_truth(self, evidence: Evidence, target: Tensor) -> NDArray[np.float64]:
        focus, at = (
            two_sided(evidence.focused),
            evidence.focus.of(target.to(evidence.original.device).long()[None]),
        )
        counted = (at != IGNORED).nonzero()[:, 0]
        return focus[:, at[counted], counted].cpu().double().numpy()

    def narrowed(self, evidence: Evidence, target: Tensor) -> tuple[Evidence, Tensor, NDArray[np.float64]]:
        # Where every row picks one class, so does every blend of them.
        probabilities = evidence.filled(evidence.probabilities, evidence.original)
        picks = two_sided(probabilities).max(1).indices
        disputed, target = (picks != picks[0]).any(0)[0], target.to(picks.device)
        rest = self.tally(evidence.original[None, :, 0, ~disputed], target[~disputed])
        return evidence.at(disputed), target[disputed], rest


def scorer_for(outcome: Outcome) -> Scorer | None:
    if outcome.head.is_values or len(outcome.labels) != outcome.head.classes:
        return None
    if not (outcome.head.is_exclusive or outcome.head.classes == 1):
        raise OptionError("masks with several independent channels cannot be scored against one class map")
    return Dice(outcome.labels)
