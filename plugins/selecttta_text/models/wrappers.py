"""Wrapped text models, each callable as the plain one is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from selecttta import Outcome, Prediction, Wrapper
from selecttta_hf.pipelines import PipelineWrapper, each_input


class TextWrapper(Wrapper):
    """A wrapped function: texts in, an array `[texts, classes]` out."""

    def outcomes(self, inputs: Any) -> Iterator[Outcome]:
        return super().outcomes(each_input(inputs))

    def __call__(self, inputs: Any) -> Any:
        return super().__call__(inputs).numpy()


class EstimatorWrapper(TextWrapper):
    """A wrapped scikit-learn classifier."""

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self.model.classes_)

    def predict_proba(self, texts: Any) -> NDArray[np.float64]:
        return np.asarray(self(texts)).reshape(-1, len(self.classes_))

    def predict(self, texts: Any) -> NDArray[Any]:
        probabilities = self.predict_proba(texts)
        if self.engine.adapter.outputs == "multilabel-probabilities":
            return (probabilities > 0.5).astype(int)
        return np.asarray(self.classes_[probabilities.argmax(1)])

    def score(self, texts: Any, labels: Any) -> float:
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(labels, self.predict(texts)))


class ModelWrapper(Wrapper):
    """A wrapped model with its tokenizer: texts and tokenizer arguments in, logits out."""

    @property
    def tokenizer(self) -> Any:
        return self._adapter.tokenizer

    @property
    def _adapter(self) -> Any:
        return self.engine.adapter

    def outcomes(self, inputs: Any, **arguments: Any) -> Iterator[Outcome]:
        return TextWrapper(replace(self.engine, adapter=self._adapter.for_call(**arguments))).outcomes(inputs)

    def explain(self, inputs: Any, **arguments: Any) -> list[Prediction]:
        """One Prediction per input. Takes the keywords of a call."""
        return [outcome.prediction() for outcome in self.outcomes(inputs, **arguments)]

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        logits = [outcome.output.float() for outcome in self.outcomes(inputs, **arguments)]
        return torch.stack(logits) if logits else torch.empty(0, len(self._adapter.labels or ()))


class TextPipeline(PipelineWrapper):
    """A wrapped text-classification pipeline."""

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        result = super().__call__(inputs, **arguments)
        # The pipeline nests a lone string's result, unless the call names top_k.
        return [result] if isinstance(inputs, str) and "top_k" not in arguments else result
