"""A scikit-learn classifier of raw text, whose own `predict` has the last word."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from selecttta import Head, ModelError, Reading
from selecttta_text.models.adapter import TextAdapter
from selecttta_text.models.functions import as_table
from selecttta_text.words import Item

_NUDGE = 1e-9
_PROBES = (["a text"], [("a text", "its pair")])


class UnfittedError(ModelError, NotFittedError):  # type: ignore[misc]
    """The estimator has not been fitted."""


class EstimatorAdapter(TextAdapter):
    """A reading notes what `predict` says of the text, which need not be its likeliest class."""

    outputs = "probabilities"
    asks_predict = True
    """Off in a call that neither returns nor keeps a label."""

    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "predict_proba"):
            raise ModelError("the estimator has no predict_proba; put it in a CalibratedClassifierCV")
        self.model, self.is_fitted = estimator, hasattr(estimator, "classes_")
        if not self.is_fitted:
            return
        self.classes, self.tilt = estimator.classes_, _tilt(estimator)
        self.probabilities_form, self.answer_form = _probe(estimator)
        if self.answer_form.ndim == 2:
            self.outputs = "multilabel-probabilities"
        if isinstance(self.classes, list) and not all(np.isin(each, (0, 1)).all() for each in self.classes):
            raise ModelError("an estimator with several outputs can be wrapped only if each is a 0 or a 1")
        self.labels = tuple(
            map(str, range(len(self.classes)) if isinstance(self.classes, list) else self.classes)
        )

    def run(self, items: Sequence[Item]) -> list[Reading]:
        return self._read(items, self.asks_predict)

    def run_views(self, items: Sequence[Item]) -> list[Reading]:
        return self._read(items, False)

    def _read(self, items: Sequence[Item], asks_predict: bool) -> list[Reading]:
        if not self.is_fitted:
            raise UnfittedError("the estimator is not fitted")
        try:
            last, features = _last_step(self.model, list(items))
            scores = last.predict_proba(features)
        except AttributeError as error:
            if any(isinstance(item, tuple) for item in items):
                raise ModelError(
                    "this estimator takes single texts, not pairs; name one with --column"
                ) from error
            raise
        if isinstance(scores, list):  # A table for each label, of which the classes are 0, 1 or both.
            scores = np.stack([each @ classes for each, classes in zip(scores, self.classes, strict=True)], 1)
        table = as_table(scores)
        if not asks_predict:
            return list(map(Reading, table))
        said = last.predict(features)
        said = said.toarray() if sparse.issparse(said) else np.asarray(said)
        claims = said != 0 if said.ndim == 2 else said[:, None] == self.classes
        return [
            Reading(row, None, {"claims": each})
            for row, each in zip(table, torch.from_numpy(claims), strict=True)
        ]

    def head(self, reading: Reading) -> Head:
        """Tilted by a known threshold, and then just far enough to agree with `predict` on this text."""
        head = super().head(reading)
        if "claims" not in reading.notes or head.is_values or head.is_logits:
            return replace(head, tilt=self.tilt) if self.tilt else head
        scores, claims = reading.raw.numpy() + (self.tilt or 0), reading.notes["claims"].numpy()
        if head.is_exclusive:
            wrong = claims & (np.arange(len(scores)) != scores.argmax())
            missing = scores.max() - scores + _NUDGE
        else:
            wrong = claims != (scores > 0.5)
            missing = 0.5 - scores + np.where(claims, _NUDGE, -_NUDGE)
        tilt = tuple((wrong * missing + (self.tilt or 0)).tolist()) if wrong.any() else self.tilt
        return replace(head, tilt=tilt) if tilt else head

    def as_probabilities(self, table: NDArray[Any]) -> Any:
        """`[texts, classes]` in the form of the estimator's `predict_proba`."""
        if not isinstance(self.probabilities_form, list):
            return table.astype(self.probabilities_form.dtype)
        columns = zip(table.T, self.classes, self.probabilities_form, strict=True)
        return [
            np.where(classes, yes[:, None], 1 - yes[:, None]).astype(like.dtype)
            for yes, classes, like in columns
        ]

    def as_answers(self, claims: NDArray[np.bool_]) -> Any:
        """Boolean `[texts, classes]` in the form of the estimator's `predict`."""
        like = self.answer_form
        if like.ndim == 1:
            return np.asarray(self.classes)[claims.argmax(1)]
        return (type(like) if sparse.issparse(like) else np.asarray)(claims.astype(like.dtype))

    def fingerprint(self) -> str:
        return str(joblib.hash(self.model))


def _probe(estimator: Any) -> tuple[Any, Any]:
    """What `predict_proba` and `predict` return. No attribute tells, whatever an estimator is nested in."""
    errors = []
    for texts in _PROBES:
        try:
            return estimator.predict_proba(texts), estimator.predict(texts)
        except Exception as error:  # A user's steps can raise anything.
            errors.append(error)
    raise ModelError(
        f"the estimator takes neither a list of texts nor one of pairs: {errors[0]}"
    ) from errors[0]


def _inner(estimator: Any) -> Any:
    """The estimator that answers in this one's place, or None."""
    return (
        estimator.estimator if type(estimator) is FrozenEstimator else vars(estimator).get("best_estimator_")
    )


def _last_step(estimator: Any, inputs: Any) -> tuple[Any, Any]:
    """The classifier at the end and what it gets, so that two questions cost one transform."""
    if type(estimator) is Pipeline:
        return _last_step(estimator[-1], estimator[:-1].transform(inputs) if len(estimator) > 1 else inputs)
    return (estimator, inputs) if (inner := _inner(estimator)) is None else _last_step(inner, inputs)


def _tilt(estimator: Any) -> tuple[float, ...]:
    """What turns a threshold on the positive class's probability into a choice of the larger."""
    if (inner := estimator[-1] if isinstance(estimator, Pipeline) else _inner(estimator)) is not None:
        return _tilt(inner)
    if isinstance(estimator, TunedThresholdClassifierCV):
        threshold, positive = estimator.best_threshold_, estimator._curve_scorer._get_pos_label()
    elif isinstance(estimator, FixedThresholdClassifier) and estimator.threshold != "auto":
        threshold, positive = estimator.threshold, estimator.pos_label
    else:
        return ()
    if estimator.response_method == "decision_function":
        return ()
    is_positive = estimator.classes_ == (estimator.classes_[1] if positive is None else positive)
    return tuple((is_positive * (1 - 2 * threshold + _NUDGE)).tolist())
