"""A wrapped token-classification pipeline."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from selecttta import Engine, Outcome, Prediction
from selecttta_hf.pipelines import PipelineWrapper


class EntityPipeline(PipelineWrapper):
    """The pipeline groups the original's own tokens, so every span refers to the user's text."""

    def __call__(self, inputs: Any, **arguments: Any) -> Any:
        return super().__call__(_batched(inputs, arguments), **arguments)

    def explain(self, inputs: Any, **arguments: Any) -> list[Prediction]:
        """One Prediction per input, with its `entities`. Takes the keywords of a call."""
        return super().explain(_batched(inputs, arguments), **arguments)

    def for_call(self, arguments: Mapping[str, Any]) -> tuple[Engine, dict[str, Any]]:
        if mapping := arguments.get("offset_mapping"):
            arguments = {
                **arguments,
                "offset_mapping": [mapping] if isinstance(mapping[0], tuple) else mapping,
            }
        engine, finishing = super().for_call(arguments)
        cast(Any, engine.adapter).finishing = finishing
        return engine, finishing

    def model_outputs(self, parts: Iterator[Outcome]) -> Any:
        outcome = next(parts)
        passage, adapter = outcome.item, cast(Any, outcome.adapter)
        delimiter, mapping = adapter.preparing.get("delimiter", " "), adapter.preparing.get("offset_mapping")
        if delimiter != " " or mapping:
            passage = adapter.passage(passage.given, delimiter, offset_mapping=mapping)
        return passage.with_logits(outcome.output)


def _batched(inputs: Any, arguments: Mapping[str, Any]) -> Any:
    """The pipeline takes one list of words for a batch of one."""
    is_one = isinstance(inputs, list) and not all(isinstance(each, list) for each in inputs)
    return [inputs] if is_one and arguments.get("is_split_into_words") else inputs
