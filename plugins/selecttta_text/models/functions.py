"""Models that take the strings themselves and have no features to offer."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from selecttta import ModelError, Reading
from selecttta.forward import frozen, module_of
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.ending import Ending
from selecttta_text.words import Item


class FunctionAdapter(TextAdapter):
    """A function from a list of texts to a row of numbers for each."""

    batch_size = 256

    def __init__(self, model: Any, method: str | None = None) -> None:
        self.model, self.method = model, method
        self.keywords: dict[str, Any] = {}
        self.outputs = "logits" if method is None and isinstance(model, nn.Module) else "probabilities"
        self.ending = Ending() if self.outputs == "logits" else None

    @property
    def function(self) -> Callable[..., Any]:
        return getattr(self.model, self.method) if self.method else self.model  # type: ignore[no-any-return]

    def for_call(self, **keywords: Any) -> Self:
        adapter = copy.copy(self)
        adapter.keywords = {**self.keywords, **keywords}
        return adapter

    def scores(self, items: list[Item]) -> Any:
        with ExitStack() as stack:
            if (module := module_of(self.model)) is not None:
                stack.enter_context(frozen(module))
            if self.ending is not None:
                stack.enter_context(self.ending.watched())
            return self.function(items, **self.keywords)

    def run(self, items: Sequence[Item]) -> list[Reading]:
        readings = []
        for start in range(0, len(items), self.batch_size):
            scores = self.scores(list(items[start : start + self.batch_size]))
            table = as_table(scores)
            if self.ending is not None:
                self.ending.compare(table)
            # No rows of what it returned, to say what the wrapper should return.
            notes = {"form": (scores if isinstance(scores, torch.Tensor | np.ndarray) else table.numpy())[:0]}
            readings += [Reading(row, None, notes) for row in table.reshape(len(table), -1)]
        return readings


class ProbabilityAdapter(FunctionAdapter):
    """Any object with `predict_proba`. Its classes are named as scikit-learn or SetFit names them."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, "predict_proba")
        names = getattr(model, "classes_", getattr(model, "labels", None))
        self.labels = None if names is None else tuple(map(str, names))
        if getattr(model, "multi_target_strategy", None):
            self.outputs = "multilabel-probabilities"


def as_table(scores: Any) -> torch.Tensor:
    """A copy, as a model may write into its output again."""
    try:
        rows = scores if isinstance(scores, torch.Tensor) else np.array(scores, dtype=np.float64)
        table = torch.as_tensor(rows).detach().to("cpu", torch.float64, copy=True)
    except (TypeError, ValueError):
        raise ModelError("the model must return a row of numbers for each text in a list") from None
    if table.ndim not in (1, 2):
        raise ModelError(f"the model returned shape {tuple(table.shape)}, not [texts, classes]")
    return table
