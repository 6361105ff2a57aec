"""What every wrapped pipeline shares: its inputs, its keywords and the shapes that it returns."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any, cast

import torch
from torch.utils.data import Dataset, IterableDataset

from selecttta import Engine, InputError, ModelError, Outcome, Prediction, Wrapper
from selecttta.errors import unknown

_OUTPUTS_OF_PROBLEM = {"regression": "values", "multi_label_classification": "multilabel"}
# With no function the caller sees logits, and they are still mixed as what they are.
_OUTPUTS_OF_FUNCTION = {"softmax": "logits", "sigmoid": "multilabel", "none": None}


def labels_of(config: Any) -> list[str] | None:
    names = getattr(config, "id2label", None)
    return [names[index] for index in range(len(names))] if names else None


def outputs_of(config: Any) -> str:
    """What a model's logits mean, by its config."""
    return _OUTPUTS_OF_PROBLEM.get(str(getattr(config, "problem_type", None)), "logits")


def outputs_under(keywords: Mapping[str, Any], otherwise: str) -> str:
    """What the logits mean to a caller who gives a pipeline these keywords."""
    function = keywords.get("function_to_apply") or "none"
    name = str(getattr(function, "value", function)).lower()
    if name not in _OUTPUTS_OF_FUNCTION:
        raise unknown("function_to_apply", function, _OUTPUTS_OF_FUNCTION)
    return _OUTPUTS_OF_FUNCTION[name] or otherwise


def has_own(pipeline: Any, step: str) -> bool:
    """Whether the user has replaced one of the pipeline's methods."""
    method = pipeline.__dict__.get(step) or getattr(type(pipeline), step)
    return not getattr(method, "__module__", "").startswith("transformers.pipelines.")


def refuse_own(pipeline: Any, *steps: str) -> None:
    """For the steps that a wrapper does in the pipeline's place."""
    for step in steps:
        if has_own(pipeline, step):
            raise ModelError(
                f"{type(pipeline).__name__} has its own {step}; "
                "wrap a function that calls it and returns probabilities"
            )


def is_single(inputs: Any) -> bool:
    is_picture = getattr(inputs, "ndim", 0) > 1 and not hasattr(inputs, "columns")
    return (
        is_picture or isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable | Dataset)
    )


def each_input(inputs: Any) -> Iterable[Any]:
    is_ids = isinstance(inputs, torch.Tensor) and inputs.dtype == torch.long
    if is_ids or (isinstance(inputs, Mapping) and "input_ids" in inputs):
        raise InputError("this batch is tokenized, and views are made of texts; pass the texts themselves")
    if is_single(inputs):
        return [inputs]
    if hasattr(inputs, "columns"):
        raise InputError("pass one column of the table; iterating a table gives its column names")
    if isinstance(inputs, Dataset) and not isinstance(inputs, IterableDataset):
        return (inputs[index] for index in range(len(cast(Sized, inputs))))
    return list(inputs) if isinstance(inputs, tuple) else cast(Iterable[Any], inputs)


class PipelineWrapper(Wrapper):
    """A pipeline with selective TTA: the same arguments, and the same shapes back.

    Its adapter has the `pipeline`, and `for_call(**keywords)`, a copy of itself for one call's
    `batch_size` and keywords of `preprocess`.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        refuse_own(self.pipeline, "__call__", "forward", "_forward")

    @property
    def pipeline(self) -> Any:
        return cast(Any, self.engine.adapter).pipeline

    def __getattr__(self, name: str) -> Any:
        if name in ("task", "device", "tokenizer", "image_processor"):
            return getattr(self.pipeline, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def model_outputs(self, parts: Iterator[Outcome]) -> Any:
        """One input's mixed answer, as the pipeline's `postprocess` takes it."""
        logits: Any = next(parts).output[None].float().cpu()
        if not has_own(self.pipeline, "postprocess"):
            return {"logits": logits}  # The real container takes as long to make as a text on a GPU.
        from transformers.modeling_outputs import SequenceClassifierOutput

        return SequenceClassifierOutput(logits=logits)

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        engine, finishing = self.for_call(arguments)
        answers = map(self.model_outputs, engine.run_inputs(each_input(inputs)))
        results = (self.pipeline.postprocess(answer, **finishing) for answer in answers)
        if is_single(inputs):
            return next(results)
        if isinstance(inputs, Dataset) and isinstance(inputs, Sized):
            return _Stream(results, len(inputs))
        return results if isinstance(inputs, Iterator | Dataset) else list(results)

    def predict(self, inputs: Any) -> Any:
        return self(inputs)

    transform = predict

    def explain(self, inputs: Any, **arguments: Any) -> list[Prediction]:
        """One Prediction per input. Takes the keywords of a call."""
        return Wrapper(self.for_call(arguments)[0]).explain(each_input(inputs))

    def for_call(self, arguments: Mapping[str, Any]) -> tuple[Engine, dict[str, Any]]:
        """The engine for a call's keywords, and those of them that go to `postprocess`."""
        outputs = outputs_under(arguments, self.engine.adapter.outputs)
        own = {name: value for name, value in arguments.items() if name not in ("batch_size", "num_workers")}
        preparing, _, finishing = self.pipeline._sanitize_parameters(**own)
        adapter = cast(Any, self.engine.adapter).for_call(batch_size=arguments.get("batch_size"), **preparing)
        adapter.outputs = outputs
        return replace(self.engine, adapter=adapter), {**self.pipeline._postprocess_params, **finishing}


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
