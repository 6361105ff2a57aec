"""The object that `selecttta.wrap` returns, unless a plugin has a closer fit."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from selecttta.method.engine import Engine
from selecttta.outcome import Outcome
from selecttta.prediction import Prediction
from selecttta.settings import Settings


class Wrapper:
    """A model with selective TTA. Every wrapper has an `engine` and can `explain`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @property
    def model(self) -> Any:
        return self.engine.adapter.model

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    def __call__(self, inputs: Any) -> Any:
        """The mixed outputs `[inputs, classes, *space]`, in the model's own terms."""
        outputs = [outcome.output.to(outcome.reading.raw.dtype) for outcome in self.outcomes(inputs)]
        return torch.stack(outputs) if outputs else torch.empty(0)

    def explain(self, inputs: Any) -> list[Prediction]:
        """One Prediction per input, with each view's confidence, similarity and role."""
        return [outcome.prediction(pictures=True) for outcome in self.outcomes(inputs)]

    def outcomes(self, inputs: Iterable[Any]) -> Iterator[Outcome]:
        return itertools.chain.from_iterable(self.engine.run_inputs(inputs))
