"""What a token classifier's scores mean: entities, each a slice of the text."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import torch
from torch import Tensor

from selecttta import Head, Prediction, Reading
from selecttta_text.entities.passage import Passage

OUTSIDE = "O"


class Entity(TypedDict):
    entity_group: str
    score: float
    word: str
    """The text's own characters from `start` to `end`."""
    start: int
    end: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EntityPrediction(Prediction):
    """Its probabilities are `[classes, tokens]`, and its labels list the entities in one line."""

    entities: list[Entity]
    original_entities: list[Entity]
    """From the one plain pass."""

    @property
    def score(self) -> float:
        """That of the token of which the answer is least sure."""
        return float(self.probabilities.max(0).min())

    def _summary(self) -> str:
        if not self.views:
            return f"{self.label} (one pass, no views)"
        return (
            f"{self.label} (one pass: {self.original_label}; {self.n_views} view{'s' * (self.n_views > 1)})"
        )


@dataclass(frozen=True, kw_only=True)
class EntityHead(Head):
    pipeline: Any = field(repr=False)
    finishing: Mapping[str, Any] = field(hash=False)
    """The keywords of the pipeline's `postprocess`."""

    def entities(self, passage: Passage, probabilities: Tensor) -> list[Entity]:
        """As the pipeline groups them. A word that the user split off goes with its first character."""
        logits = probabilities.clamp_min(torch.finfo(torch.float32).tiny).log()
        entities = []
        for group in self.pipeline.postprocess(passage.with_logits(logits), **self._grouping()):
            start, end = _whole_words(passage, group["start"], group["end"])
            if start < end and (kind := group["entity_group"]) != OUTSIDE:
                score, word = float(group["score"]), passage.text[start:end]
                entities.append(Entity(entity_group=kind, score=score, word=word, start=start, end=end))
        return entities

    def _grouping(self) -> Mapping[str, Any]:
        from transformers.pipelines import AggregationStrategy

        if self.finishing.get("aggregation_strategy", AggregationStrategy.NONE) != AggregationStrategy.NONE:
            return self.finishing
        # Only a tokenizer that marks the later pieces of a word lets the pipeline tell words apart.
        pieces = self.pipeline.tokenizer.backend_tokenizer.model
        by_word = getattr(pieces, "continuing_subword_prefix", None)
        strategy = AggregationStrategy.FIRST if by_word else AggregationStrategy.SIMPLE
        return {**self.finishing, "aggregation_strategy": strategy}

    def prediction(self, item: Passage, reading: Reading, **fields: Any) -> EntityPrediction:
        mixed, original = (
            self.entities(item, torch.from_numpy(fields[name]))
            for name in ("probabilities", "original_probabilities")
        )
        fields |= {"label": listed(mixed), "original_label": listed(original)}
        fields["changed"] = spans_of(mixed) != spans_of(original)
        return EntityPrediction(entities=mixed, original_entities=original, **fields)

    def columns(self, prediction: Prediction) -> tuple[Any, Any]:
        assert isinstance(prediction, EntityPrediction)
        return prediction.entities, prediction.score


def spans_of(entities: Sequence[Entity]) -> set[tuple[int, int, str]]:
    return {(entity["start"], entity["end"], entity["entity_group"]) for entity in entities}


def listed(entities: Sequence[Entity]) -> str:
    return ", ".join(f"{entity['word']} [{entity['entity_group']}]" for entity in entities) or "no entities"


def _whole_words(passage: Passage, start: int, end: int) -> tuple[int, int]:
    """The span without spaces around it, or the user's words that start in it."""
    if not (words := passage.words):
        found = passage.text[start:end]
        return end - len(found.lstrip()), start + len(found.rstrip())
    first, past = (bisect.bisect_left(words, at, key=lambda word: word[0]) for at in (start, end))
    return (words[first][0], words[past - 1][1]) if first < past else (start, start)
