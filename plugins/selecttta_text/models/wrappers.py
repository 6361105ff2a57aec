"""Wrapped text models, each callable as the plain one is."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset, IterableDataset

from selecttta.errors import InputError, unknown
from selecttta.method.engine import Engine
from selecttta.method.outcome import Outcome
from selecttta.prediction import Prediction
from selecttta.wrapper import Wrapper, run_inputs

_FUNCTIONS = ("sigmoid", "softmax", "none")


def _is_single(inputs: Any) -> bool:
    return isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable | Dataset)


def _each(inputs: Any) -> Iterable[Any]:
    if _is_single(inputs):
        return [inputs]
    if hasattr(inputs, "columns"):
        raise InputError("pass one column of the table; iterating a table gives its column names")
    if isinstance(inputs, Dataset) and not isinstance(inputs, IterableDataset):
        return (inputs[index] for index in range(len(inputs)))  # type: ignore[arg-type]
    return list(inputs) if isinstance(inputs, tuple) else inputs


class TextWrapper(Wrapper):
    """A wrapped function: texts in, an array `[texts, classes]` out."""

    def outcomes(self, inputs: Any) -> Iterator[Outcome]:
        return super().outcomes(_each(inputs))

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

    def _engine_for(self, arguments: Mapping[str, Any]) -> Engine:
        return replace(self.engine, adapter=self._adapter.with_arguments(**arguments))

    def outcomes(self, inputs: Any, **arguments: Any) -> Iterator[Outcome]:
        return run_inputs(self._engine_for(arguments), _each(inputs))

    def explain(self, inputs: Any, **arguments: Any) -> list[Prediction]:
        """One Prediction per input. Takes the keywords of a call."""
        return [outcome.prediction() for outcome in self.outcomes(inputs, **arguments)]

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        logits = [outcome.output.float() for outcome in self.outcomes(inputs, **arguments)]
        return torch.stack(logits) if logits else torch.empty(0, len(self._adapter.labels or ()))


class PipelineWrapper(ModelWrapper):
    """A wrapped text-classification pipeline: the same arguments, and the same shapes back."""

    @property
    def pipeline(self) -> Any:
        return self._adapter.pipeline

    @property
    def task(self) -> str:
        return str(self.pipeline.task)

    @property
    def device(self) -> torch.device:
        return torch.device(self.pipeline.device)

    def _split(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The call's keywords for the adapter, and those for the pipeline's `postprocess`."""
        function = arguments.get("function_to_apply")
        if isinstance(function, str) and function.lower() not in _FUNCTIONS:
            raise unknown("function_to_apply", function, _FUNCTIONS)
        own = {name: value for name, value in arguments.items() if name != "num_workers"}
        for_adapter, _, for_output = self.pipeline._sanitize_parameters(**own)
        return for_adapter, {**self.pipeline._postprocess_params, **for_output}

    def _engine_for(self, arguments: Mapping[str, Any]) -> Engine:
        for_adapter, for_output = self._split(arguments)
        adapter = self._adapter.with_arguments(**for_adapter)
        adapter.apply_function(for_output.get("function_to_apply"))
        return replace(self.engine, adapter=adapter)

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        for_output = self._split(arguments)[1]
        results = (
            self.pipeline.postprocess({"logits": outcome.output[None]}, **for_output)
            for outcome in self.outcomes(inputs, **arguments)
        )
        if _is_single(inputs):
            # The pipeline nests a lone string's result, unless the call names top_k.
            return [next(results)] if isinstance(inputs, str) and "top_k" not in arguments else next(results)
        if isinstance(inputs, Dataset) and hasattr(inputs, "__len__"):
            return _Stream(results, len(inputs))
        return results if isinstance(inputs, Iterator | Dataset) else list(results)

    def predict(self, inputs: Any) -> Any:
        return self(inputs)

    transform = predict


class _Stream:
    """Lazy results with a length, as a pipeline returns for a dataset, so that tqdm has a total."""

    def __init__(self, results: Iterator[Any], length: int) -> None:
        self._results, self._length = results, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._results)
