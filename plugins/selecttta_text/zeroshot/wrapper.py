"""A wrapped zero-shot pipeline."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from selecttta import Engine, OptionError, Outcome, Prediction
from selecttta_hf.pipelines import PipelineWrapper


class ZeroShotPipeline(PipelineWrapper):
    """A call's labels, template and `multi_label` take the place of those that `wrap` got."""

    def __call__(self, sequences: Any, *labels: Any, **arguments: Any) -> Any:  # type: ignore[override]
        return super().__call__(sequences, **_named(labels, arguments))

    def explain(self, sequences: Any, *labels: Any, **arguments: Any) -> list[Prediction]:  # type: ignore[override]
        """One Prediction per input. Takes the arguments of a call."""
        return super().explain(sequences, **_named(labels, arguments))

    def for_call(self, arguments: Mapping[str, Any]) -> tuple[Engine, dict[str, Any]]:
        engine, finishing = super().for_call(arguments)
        adapter = cast(Any, engine.adapter)
        adapter.ask(multi_label=arguments.get("multi_label"))
        return engine, finishing | {"multi_label": adapter.multi_label}

    def model_outputs(self, parts: Iterator[Outcome]) -> Any:
        outcome = next(parts)
        question, logits = outcome.item, cast(Any, outcome.adapter).as_pairs(outcome.output.float())
        return [
            {"candidate_label": label, "sequence": question.text, "logits": row[None]}
            for label, row in zip(question.labels, logits, strict=True)
        ]


def _named(labels: tuple[Any, ...], arguments: dict[str, Any]) -> dict[str, Any]:
    if len(labels) + ("candidate_labels" in arguments) > 1:
        raise OptionError("give the labels once, as one list")
    return {"candidate_labels": labels[0], **arguments} if labels else arguments
