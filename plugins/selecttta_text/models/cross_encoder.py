"""A sentence-transformers CrossEncoder."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from selecttta_text.models.functions import FunctionAdapter
from selecttta_text.models.wrappers import TextWrapper
from selecttta_text.words import Item


class CrossEncoderAdapter(FunctionAdapter):
    """Runs the model's own `predict`, which tokenizes and truncates, and asks it for logits."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, "predict")
        self.keywords = {
            "activation_fn": nn.Identity(),
            "convert_to_tensor": True,
            "show_progress_bar": False,
        }
        is_sigmoid = isinstance(model.activation_fn, nn.Sigmoid)
        self.outputs = "multilabel" if is_sigmoid else "logits"
        self.labels = [model.config.id2label[index] for index in range(model.num_labels)]

    def read(self, given: Any) -> Item:
        return super().read(tuple(given) if isinstance(given, list) and len(given) == 2 else given)


class CrossEncoderWrapper(TextWrapper):
    """`predict` and `rank` take and return what the model's do."""

    def outcomes(self, inputs: Any, **keywords: Any) -> Any:
        pairs = [inputs] if self.model.is_singular_input(inputs) else inputs
        return super().outcomes(pairs.tolist() if hasattr(pairs, "tolist") else pairs, **keywords)

    def predict(
        self,
        inputs: Sequence[Any],
        *,
        activation_fn: Callable[[Tensor], Tensor] | None = None,
        apply_softmax: bool | None = False,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        **keywords: Any,
    ) -> Any:
        keywords.pop("show_progress_bar", None)
        scores = (activation_fn or self.model.activation_fn)(
            torch.as_tensor(super().__call__(inputs, **keywords))
        )
        if apply_softmax and scores.ndim > 1:
            scores = scores.softmax(1)
        if not convert_to_tensor:
            scores = scores.float().cpu().numpy() if convert_to_numpy else list(scores)
        return scores[0] if self.model.is_singular_input(inputs) else scores

    __call__ = predict

    def rank(self, *arguments: Any, **keywords: Any) -> Any:
        """The model's own ranking, by the mixed scores."""
        scoring = SimpleNamespace(predict=self.predict, num_labels=self.model.num_labels)
        return type(self.model).rank(scoring, *arguments, **keywords)
