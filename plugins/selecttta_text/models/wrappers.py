"""Wrapped text models, each callable as the plain one is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from selecttta import Outcome, Prediction, Wrapper
from selecttta_hf.pipelines import PipelineWrapper, each_input, is_single


class TextWrapper(Wrapper):
    """A wrapped function: texts in, and a row for each out. Keywords go to every pass."""

    def outcomes(self, inputs: Any, **keywords: Any) -> Iterator[Outcome]:
        texts, adapter = each_input(inputs), cast(Any, self.engine.adapter).for_call(**keywords)
        return Wrapper(replace(self.engine, adapter=adapter)).outcomes(texts)

    def explain(self, inputs: Any, **keywords: Any) -> list[Prediction]:
        """One Prediction per input. Takes the keywords of a call."""
        return [outcome.prediction() for outcome in self.outcomes(inputs, **keywords)]

    def __call__(self, inputs: Any, **keywords: Any) -> Any:
        rows, form = [], np.empty(0)
        for outcome in self.outcomes(inputs, **keywords):
            rows.append(outcome.output)
            form = outcome.reading.notes.get("form", form)
        if not rows:
            return form
        table = torch.stack(rows).squeeze(1) if form.ndim == 1 else torch.stack(rows)
        if isinstance(form, torch.Tensor):
            return table.to(form.device, form.dtype if form.is_floating_point() else None)
        return table.numpy().astype(form.dtype if form.dtype.kind == "f" else float)


class ProbabilityWrapper(TextWrapper):
    """A wrapped object that has `predict_proba`, such as a SetFit model."""

    @property
    def classes_(self) -> Any:
        return self.model.classes_

    def score(self, inputs: Any, labels: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(labels, self.predict(inputs), sample_weight=sample_weight))

    def predict_proba(self, inputs: Any, **keywords: Any) -> Any:
        rows = super().__call__(inputs, **keywords)
        return rows[0] if is_single(inputs) else rows

    def predict(self, inputs: Any, **keywords: Any) -> Any:
        """The model's own answer, for the text or, where views changed it, for the nearest view."""
        if not hasattr(self.model, "predict"):
            likeliest = np.asarray(torch.as_tensor(self.predict_proba(inputs, **keywords)).cpu()).argmax(-1)
            names = getattr(self.model, "classes_", self.engine.adapter.labels)
            return likeliest if names is None else np.asarray(names)[likeliest]
        texts = list(map(_standing_for, self.outcomes(inputs)))
        return self.model.predict(texts[0] if is_single(inputs) else texts, **keywords)

    def __call__(self, inputs: Any, **keywords: Any) -> Any:
        """A SetFit model's call is its `predict`."""
        answer = (
            self.predict if callable(self.model) and hasattr(self.model, "predict") else self.predict_proba
        )
        return answer(inputs, **keywords)


def _standing_for(outcome: Outcome) -> Any:
    if not (outcome.views and outcome.prediction().changed):
        return outcome.item
    head, rows, answer = outcome.head, outcome.evidence.probabilities[1:, :, 0], outcome.probabilities
    disagreement = (head.decisions(rows, dim=1) != head.decisions(answer)).sum(1)
    return outcome.views[int((2 * disagreement + (rows - answer).abs().mean(1)).argmin())].item


class ModelWrapper(TextWrapper):
    """A wrapped model with its tokenizer: texts and tokenizer arguments in, logits out."""

    @property
    def tokenizer(self) -> Any:
        return cast(Any, self.engine.adapter).tokenizer

    def __call__(self, inputs: Any = None, **arguments: Any) -> Any:
        outcomes = self.outcomes(arguments if inputs is None else inputs, **arguments)
        logits = [outcome.output.float() for outcome in outcomes]
        return torch.stack(logits) if logits else torch.empty(0, len(self.engine.adapter.labels or ()))


class TextPipeline(PipelineWrapper):
    """A wrapped text-classification pipeline."""

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        result = super().__call__(inputs, **arguments)
        # The pipeline nests a lone string's result, unless the call names top_k.
        return [result] if isinstance(inputs, str) and "top_k" not in arguments else result
