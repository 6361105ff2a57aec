"""Runs a zero-shot pipeline's model: one pass for each label, batched across labels and texts."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from selecttta import Copy, InputError, ModelError, OptionError, Reading, Repair, View, ViewError
from selecttta_hf import is_pipeline
from selecttta_hf.pipelines import refuse_own
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.huggingface import TransformerAdapter
from selecttta_text.plugin import ZERO_SHOT
from selecttta_text.zeroshot.question import DEFAULT_TEMPLATE, Question, checked_template
from selecttta_text.zeroshot.wrapper import ZeroShotPipeline


class ZeroShotAdapter(TransformerAdapter):
    """An item is a `Question`. Its output is one logit for each label."""

    task = ZERO_SHOT
    wrapper = ZeroShotPipeline
    window = 64

    def __init__(self, pipeline: Any) -> None:
        refuse_own(pipeline, "preprocess")
        super().__init__(pipeline.model, pipeline.tokenizer)
        self.pipeline, self.is_guess, self.batch_size = pipeline, False, pipeline._batch_size
        self.tokenizer_arguments = {"truncation": "only_first"}
        self.entailment = pipeline.entailment_id
        self.contradiction = -1 if self.entailment == 0 else 0
        self.candidates: Sequence[Any] = ()
        """The labels as the user gave them, which need not be strings."""
        self.template, self.multi_label = DEFAULT_TEMPLATE, False
        self.ask(**pipeline._preprocess_params, **pipeline._postprocess_params)

    def ask(
        self, candidate_labels: Any = None, hypothesis_template: Any = None, multi_label: bool | None = None
    ) -> None:
        """Set the keywords that the pipeline's call has. None keeps what was set before."""
        if candidate_labels is not None:
            self.candidates = tuple(self.pipeline._args_parser._parse_labels(candidate_labels))
        if hypothesis_template is not None:
            self.template = checked_template(hypothesis_template)
        self.multi_label = self.multi_label if multi_label is None else bool(multi_label)
        self.labels = tuple(map(str, self.candidates))
        self.outputs = "multilabel" if self.multi_label or len(self.candidates) == 1 else "logits"

    def for_call(self, *, batch_size: int | None = None, **asked: Any) -> Self:
        adapter = super().for_call(batch_size=batch_size)
        adapter.ask(**asked)
        return adapter

    def read(self, given: Any) -> Any:
        if not self.candidates:
            raise OptionError("name the classes with candidate_labels")
        text = TextAdapter.read(self, given)
        if not isinstance(text, str) or not text:
            raise InputError(
                f"zero-shot classification takes one text, not {'a pair' if text else 'an empty one'}"
            )
        return Question(text, self.template, tuple(self.candidates))

    def key(self, item: Any) -> bytes:
        if not isinstance(item, Question):
            return super().key(item)  # a reference text
        return json.dumps([item.text, item.hypotheses]).encode()

    def describe(self, item: Any) -> str:
        return str(item.text if item.template == self.template else " | ".join(item.hypotheses))

    def fingerprint(self) -> str | None:
        model = super().fingerprint()
        return model and repr((model, self.template, self.outputs))

    def offer(self, item: Any, view: View | Repair) -> Any:
        return item if getattr(view, "takes_questions", False) else item.text

    def accept(self, copy: Copy, item: Question, view: View | Repair) -> Copy:
        if isinstance(copy.item, str):
            return Copy(copy.name, replace(item, text=copy.item))
        if not isinstance(copy.item, Question):
            raise ViewError(f"the view {copy.name} must return a string, not a {type(copy.item).__name__}")
        return copy

    def run(self, items: Sequence[Any]) -> list[Reading]:
        pairs = [(item.text, hypothesis) for item in items for hypothesis in item.hypotheses]
        logits = torch.stack([reading.raw for reading in super().run(pairs)])
        scores = logits[:, self.entailment]
        if self.outputs == "multilabel":
            scores = scores - logits[:, self.contradiction]
        return [Reading(each) for each in scores.split([len(item.labels) for item in items])]

    def as_pairs(self, scores: Tensor) -> Tensor:
        """`[labels, classes]`: logits of which the pipeline's `postprocess` makes these scores."""
        logits = scores.new_zeros(len(scores), self.config.num_labels)
        logits[:, self.entailment] = scores
        return logits


def adapt(
    model: Any,
    *,
    outputs: str | None = None,
    labels: Sequence[str] | None = None,
    candidate_labels: Any = None,
    hypothesis_template: str | None = None,
    multi_label: bool | None = None,
    **options: Any,
) -> ZeroShotAdapter:
    if not is_pipeline("ZeroShotClassificationPipeline", model):
        raise ModelError(f"{ZERO_SHOT} takes a pipeline of that task, not a {type(model).__name__}")
    if outputs is not None:
        raise OptionError("a zero-shot pipeline takes multi_label in place of outputs")
    if labels is not None and candidate_labels is not None:
        raise OptionError("give candidate_labels or labels, not both")
    adapter = ZeroShotAdapter(model).told(**options)
    adapter.ask(candidate_labels if labels is None else labels, hypothesis_template, multi_label)
    return adapter


def noting_cuts(adapter: ZeroShotAdapter) -> tuple[ZeroShotAdapter, Callable[[Question], str | None]]:
    """For the commands: say which texts the pipeline cuts short."""
    limit = adapter.usual_limit

    def note_for(item: Question) -> str | None:
        longest = item.text, max(item.hypotheses, key=len)
        is_cut = limit and adapter.length_over(longest, limit, truncation=False)
        return f"truncated to {limit} tokens" if is_cut else None

    return adapter, note_for
