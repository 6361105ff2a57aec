"""Runs a token-classification pipeline's model on the chunks that its own `preprocess` makes."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from selecttta import Copy, InputError, ModelError, OptionError, Reading, Repair, View, ViewError
from selecttta.errors import first_line
from selecttta.forward import lock_for
from selecttta_hf import is_pipeline
from selecttta_hf.pipelines import refuse_own
from selecttta_text.entities.head import EntityHead
from selecttta_text.entities.passage import Passage
from selecttta_text.entities.registration import Registration
from selecttta_text.entities.wrapper import EntityPipeline
from selecttta_text.models.adapter import checked_text
from selecttta_text.models.huggingface import Encoding, TransformerAdapter
from selecttta_text.plugin import ENTITIES

_CERTAIN = 30.0
_STRIDE = 64
_NOT_FOR_THE_MODEL = ("special_tokens_mask", "offset_mapping")


class EntityAdapter(TransformerAdapter):
    """An item is a `Passage`. Views get its text, and need not say what they moved."""

    task = ENTITIES
    wrapper = EntityPipeline
    has_small_items = False

    def __init__(self, pipeline: Any) -> None:
        refuse_own(pipeline, "preprocess")
        if not pipeline.tokenizer.is_fast:
            raise ModelError(
                "entities need a fast tokenizer, which tells where each token stands in the text"
            )
        super().__init__(pipeline.model, pipeline.tokenizer)
        self.pipeline, self.outputs, self.is_guess = pipeline, "logits", False
        self.batch_size = pipeline._batch_size
        self.preparing, self.finishing = dict(pipeline._preprocess_params), pipeline._postprocess_params

    def for_call(self, *, batch_size: int | None = None, **preparing: Any) -> Self:
        adapter = super().for_call(batch_size=batch_size)
        adapter.preparing = {**self.preparing, **preparing}
        return adapter

    def read(self, given: Any) -> Any:
        passage = self.passage(_text_or_words(given))
        if self._is_too_long(passage):
            raise InputError(
                f"a text has {max(passage.lengths)} tokens and the model takes {self.hard_limit}; "
                "set the tokenizer's model_max_length"
            )
        return passage

    def read_example(self, given: Any) -> Sequence[Any]:
        return [Passage(_text_or_words(given), ()).text]

    def passage(self, given: str | tuple[str, ...], delimiter: str = " ", **reported: Any) -> Passage:
        """The arguments after `given` change only the offsets that the pipeline reports."""
        is_split = not isinstance(given, str)
        # `preprocess` writes into its tokenizer's arguments.
        tokenizing = {**self.preparing.get("tokenizer_params", {}), "is_split_into_words": is_split}
        keywords = {"is_split_into_words": is_split, "delimiter": delimiter, "tokenizer_params": tokenizing}
        with lock_for(self.tokenizer):
            try:
                chunks = self.pipeline.preprocess(list(given) if is_split else given, **keywords, **reported)
                return Passage(given, list(chunks))
            except Exception as error:  # The Rust tokenizer raises plain Exception.
                raise InputError(f"the tokenizer failed: {first_line(error)}") from error

    def _is_too_long(self, passage: Passage) -> bool:
        return self.hard_limit is not None and max(passage.lengths) > self.hard_limit

    def key(self, item: Any) -> bytes:
        return json.dumps(item.given if isinstance(item, Passage) else item).encode()  # or a reference text

    def describe(self, item: Any) -> str:
        return str(item.text)

    def fingerprint(self) -> str | None:
        model = super().fingerprint()
        return model and repr((model, self.preparing.get("tokenizer_params"), self.finishing))

    def head(self, reading: Reading) -> EntityHead:
        return EntityHead(len(reading.raw), pipeline=self.pipeline, finishing=self.finishing)

    def offer(self, item: Any, view: View | Repair) -> str:
        return str(item.text)

    def accept(self, copy: Copy, item: Passage, view: View | Repair) -> Copy:
        if not isinstance(copy.item, str):
            raise ViewError(f"the view {copy.name} must return a string, not a {type(copy.item).__name__}")
        return self.copy_of(item, copy.item, copy.name)

    def copy_of(self, item: Passage, text: str, name: str) -> Copy:
        """The item with another text. The item itself stands in for one that the model cannot take."""
        if text != item.text and text.strip():
            altered = self.passage(tuple(text.split()) if item.words else text)
            if all(altered.lengths) and not self._is_too_long(altered):
                return Copy(name, altered, Registration(item, altered, self.labels or ()), item)
        return Copy(name, item)

    def run(self, items: Sequence[Any]) -> list[Reading]:
        encodings = [encoding for item in items if item.raw is None for encoding in _encodings(item)]
        chunks = iter(self._run_encoded(encodings) if encodings else ())
        return [Reading(_joined(item, chunks) if item.raw is None else item.raw) for item in items]

    def _readings(self, logits: Any, calls: Sequence[tuple[Tensor, Tensor]]) -> list[Reading]:
        if not isinstance(logits, Tensor) or logits.ndim != 3:
            raise ModelError("the model does not return logits for each token; is it a token classifier?")
        return [Reading(rows.T) for rows in logits.to("cpu", torch.float32, copy=True)]


def adapt(model: Any, *, outputs: str | None = None, labels: Any = None, **options: Any) -> EntityAdapter:
    if not is_pipeline("TokenClassificationPipeline", model):
        raise ModelError(f"{ENTITIES} takes a pipeline of that task, not a {type(model).__name__}")
    if labels is not None or outputs not in (None, "logits"):
        raise OptionError("a pipeline's labels and outputs come from model.config; change them there")
    return EntityAdapter(model).told(**options)


def striding(adapter: EntityAdapter) -> tuple[EntityAdapter, Callable[[Any], str | None]]:
    """For the commands: read a long text to its end, in chunks that overlap."""
    limit = adapter.tokenizer.model_max_length
    if adapter.tokenizer.pad_token is None:  # The pipeline pads the last chunk.
        return adapter, lambda item: f"truncated to {limit} tokens" if item.lengths[0] >= limit else None
    preparing, _, _ = adapter.pipeline._sanitize_parameters(stride=min(_STRIDE, limit // 4))
    return adapter.for_call(**preparing | adapter.preparing), lambda item: None


def _text_or_words(given: Any) -> str | tuple[str, ...]:
    if isinstance(given, Mapping) and given.keys() == {"text"}:
        given = given["text"]
    is_split = isinstance(given, list | np.ndarray) and all(isinstance(word, str) for word in given)
    if not (is_split or isinstance(given, str)):
        raise InputError(f"expected a string or a list of words, got {type(given).__name__}")
    text = checked_text(" ".join(given) if is_split else given)
    return tuple(map(str, given)) if is_split and text else text


def _joined(passage: Passage, chunks: Iterator[Reading]) -> Tensor:
    raw = torch.cat([next(chunks).raw[:, :length] for length in passage.lengths], 1)
    # The pipeline passes over special tokens, so no doubt about one should call for views.
    is_special = torch.cat([chunk["special_tokens_mask"][0] for chunk in passage.chunks]).bool()
    raw[:, is_special] = _CERTAIN * torch.eye(len(raw), 1)
    return raw


def _encodings(passage: Passage) -> Iterator[Encoding]:
    for chunk in passage.chunks:
        tensors = {name: each for name, each in chunk.items() if isinstance(each, Tensor)}
        yield {name: each[0].tolist() for name, each in tensors.items() if name not in _NOT_FOR_THE_MODEL}
