"""Picks the adapter and the wrapper for a text model."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from selecttta import Engine, ModelError, OptionError
from selecttta_hf import is_pipeline
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.cross_encoder import CrossEncoderAdapter, CrossEncoderWrapper
from selecttta_text.models.functions import FunctionAdapter, ProbabilityAdapter
from selecttta_text.models.huggingface import PipelineAdapter, TransformerAdapter
from selecttta_text.models.wrappers import ModelWrapper, ProbabilityWrapper, TextPipeline, TextWrapper
from selecttta_text.plugin import TASK
from selecttta_text.words import Item


def adapt(
    model: Any,
    *,
    tokenizer: Any = None,
    outputs: str | None = None,
    labels: Sequence[str] | None = None,
    **options: Any,
) -> TextAdapter:
    adapter, wrapper = _adapter_for(model, tokenizer)
    adapter.wrapper = wrapper
    if outputs is not None:
        adapter.outputs, adapter.is_guess = outputs, False
    if labels is not None:
        if isinstance(adapter, PipelineAdapter):
            raise OptionError("a pipeline's labels come from model.config.id2label; rename them there")
        adapter.labels = tuple(map(str, labels))
    return adapter.told(**options)


def _adapter_for(model: Any, tokenizer: Any) -> tuple[TextAdapter, Callable[[Engine], Any]]:
    if hasattr(model, "postprocess"):
        if not is_pipeline("TextClassificationPipeline", model):
            raise ModelError(f"a {model.task!r} pipeline does not do {TASK}")
        return PipelineAdapter(model), TextPipeline
    if tokenizer is not None:
        if not isinstance(model, nn.Module) or not hasattr(tokenizer, "get_vocab"):
            raise OptionError("tokenizer= takes a Hugging Face tokenizer, and goes with a torch model")
        return TransformerAdapter(model, tokenizer), ModelWrapper
    if is_pipeline("CrossEncoder", model):
        return CrossEncoderAdapter(model), CrossEncoderWrapper
    if hasattr(model, "__sklearn_tags__"):
        # Whoever has such a model has paid for importing scikit-learn.
        from selecttta_text.models.classifier import SelectiveClassifier
        from selecttta_text.models.estimator import EstimatorAdapter

        return EstimatorAdapter(model), SelectiveClassifier.of
    if hasattr(model, "predict_proba"):
        return ProbabilityAdapter(model), ProbabilityWrapper
    if isinstance(model, nn.Module) and hasattr(model, "config"):
        raise OptionError("a Hugging Face text model needs its tokenizer=")
    if callable(model):
        return FunctionAdapter(model), TextWrapper
    raise ModelError(f"a {type(model).__name__} is not a pipeline, a model, an estimator or a function")


def truncating(adapter: TextAdapter) -> tuple[TextAdapter, Callable[[Item], str | None]]:
    """For the commands: cut over-long text instead of failing, and say where that happened."""
    if not isinstance(adapter, TransformerAdapter):
        return adapter, lambda item: None
    limit = adapter.tokenizer_arguments.get("max_length") or adapter.usual_limit
    if limit is None:
        return adapter, lambda item: None

    def note_for(item: Item) -> str | None:
        return f"truncated to {limit} tokens" if adapter.length_over(item, limit, truncation=False) else None

    how = adapter.tokenizer_arguments.get("truncation") or True
    return adapter.for_call(truncation=how, max_length=limit), note_for
