"""Picks the adapter and the wrapper for a text model."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from selecttta import ModelError, OptionError
from selecttta_hf import is_pipeline
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.estimators import EstimatorAdapter, FunctionAdapter
from selecttta_text.models.huggingface import PipelineAdapter, TransformerAdapter
from selecttta_text.models.wrappers import EstimatorWrapper, ModelWrapper, TextPipeline, TextWrapper
from selecttta_text.plugin import TASK
from selecttta_text.words import Item

_WRAPPERS = {
    PipelineAdapter: TextPipeline,
    TransformerAdapter: ModelWrapper,
    EstimatorAdapter: EstimatorWrapper,
    FunctionAdapter: TextWrapper,
}


def adapt(
    model: Any,
    *,
    tokenizer: Any = None,
    outputs: str | None = None,
    labels: Sequence[str] | None = None,
    synonyms: Any = None,
    words: Any = (),
    lexicon: Any = "en",
) -> TextAdapter:
    adapter = _adapter_for(model, tokenizer)
    adapter.outputs, adapter.wrapper = outputs or adapter.outputs, _WRAPPERS[type(adapter)]
    if labels is not None:
        if isinstance(adapter, PipelineAdapter):
            raise OptionError("a pipeline's labels come from model.config.id2label; rename them there")
        adapter.labels = tuple(map(str, labels))
    if isinstance(words, str):
        raise OptionError(f"words must be a list of words, not the string {words!r}")
    adapter.synonyms, adapter.words, adapter.lexicon = synonyms, tuple(words), lexicon
    return adapter


def _adapter_for(model: Any, tokenizer: Any) -> TextAdapter:
    if hasattr(model, "postprocess"):
        if not is_pipeline("TextClassificationPipeline", model):
            raise ModelError(f"a {model.task!r} pipeline does not do {TASK}")
        return PipelineAdapter(model)
    if tokenizer is not None:
        if not isinstance(model, nn.Module) or not hasattr(tokenizer, "get_vocab"):
            raise OptionError("tokenizer= takes a Hugging Face tokenizer, and goes with a torch model")
        return TransformerAdapter(model, tokenizer)
    if isinstance(model, nn.Module) and hasattr(model, "config"):
        raise OptionError("a Hugging Face text model needs its tokenizer=")
    if hasattr(model, "fit"):
        return EstimatorAdapter(model)
    if callable(model):
        return FunctionAdapter(model)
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
