"""Adapters for models that take the strings themselves and have no features to offer."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from selecttta import ModelError, Reading
from selecttta.forward import frozen
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.words import Item


class FunctionAdapter(TextAdapter):
    """A function from a list of texts to a row of numbers for each."""

    batch_size = 256

    def __init__(self, function: Any) -> None:
        self.model = function
        self.outputs = "logits" if isinstance(function, nn.Module) else "probabilities"

    def scores(self, items: list[Item]) -> Any:
        with frozen(self.model) if isinstance(self.model, nn.Module) else nullcontext():
            return self.model(items)

    def run(self, items: Sequence[Item]) -> list[Reading]:
        readings = []
        for start in range(0, len(items), self.batch_size):
            scores = self.scores(list(items[start : start + self.batch_size]))
            try:
                rows = scores if isinstance(scores, torch.Tensor) else np.array(scores, dtype=np.float64)
                table = torch.as_tensor(rows).detach().cpu().double()
            except (TypeError, ValueError):
                raise ModelError("the model must return a row of numbers for each text in a list") from None
            if table.ndim not in (1, 2):
                raise ModelError(f"the model returned shape {tuple(table.shape)}, not [texts, classes]")
            readings += [Reading(row) for row in table.reshape(len(table), -1)]
        return readings


class EstimatorAdapter(FunctionAdapter):
    """A fitted scikit-learn classifier of raw text."""

    batch_size = 4096

    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "predict_proba"):
            raise ModelError("the estimator has no predict_proba; put it in a CalibratedClassifierCV")
        if not hasattr(estimator, "classes_"):
            raise ModelError("the estimator is not fitted")
        super().__init__(estimator)
        self.labels = tuple(map(str, estimator.classes_))
        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        if getattr(last, "multilabel_", False):
            self.outputs = "multilabel-probabilities"

    def scores(self, items: list[Item]) -> Any:
        try:
            return self.model.predict_proba(items)
        except AttributeError as error:
            if any(isinstance(item, tuple) for item in items):
                raise ModelError(
                    "this estimator takes single texts, not pairs; name one with --column"
                ) from error
            raise

    def fingerprint(self) -> str:
        import joblib

        return str(joblib.hash(self.model))
