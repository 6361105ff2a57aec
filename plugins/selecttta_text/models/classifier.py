"""What `wrap` returns for a scikit-learn classifier: an estimator too."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

import selecttta
from selecttta import Engine, Outcome, Prediction, Settings, Wrapper
from selecttta.settings import SETTING_NAMES
from selecttta_hf.pipelines import each_input
from selecttta_text.models.estimator import EstimatorAdapter, UnfittedError
from selecttta_text.plugin import TASK


class SelectiveClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Its parameters are the estimator and the keywords of `wrap`. `fit` fits a clone of the estimator."""

    def __init__(self, estimator: Any, **keywords: Any) -> None:
        self.estimator, self._keywords = estimator, tuple(keywords)
        self.__dict__.update(keywords)

    @classmethod
    def of(cls, engine: Engine) -> Self:
        settings = {name: getattr(engine.settings, name) for name in SETTING_NAMES}
        examples = {"reference": engine.adapter.reference} if engine.adapter.reference else {}
        wrapper = cls(engine.adapter.model, **settings, **{**examples, **engine.options})
        wrapper.engine = engine
        return wrapper

    @cached_property
    def engine(self) -> Engine:
        keywords = {name: getattr(self, name) for name in self._keywords}
        return cast(Engine, selecttta.wrap(self.model, task=TASK, **keywords).engine)

    @property
    def model(self) -> Any:
        return getattr(self, "estimator_", self.estimator)

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def classes_(self) -> Any:
        return self.model.classes_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **{name: getattr(self, name) for name in self._keywords}}

    def set_params(self, **parameters: Any) -> Self:
        self.__dict__.pop("engine", None)
        super().set_params(**parameters)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **parameters: Any) -> Self:
        if sample_weight is not None:
            parameters[_weight_keyword(self.estimator)] = sample_weight
        self.estimator_ = clone(self.estimator).fit(X, y, **parameters)
        self.__dict__.pop("engine", None)
        return self

    def predict_proba(self, X: Any) -> Any:
        adapter = copy.copy(self._fitted())
        adapter.asks_predict = self.settings.keep_label
        outcomes = Wrapper(replace(self.engine, adapter=adapter)).outcomes(each_input(X))
        return adapter.as_probabilities(self._table([outcome.output for outcome in outcomes]))

    __call__ = predict_proba

    def predict(self, X: Any) -> Any:
        claims = [outcome.head.decisions(outcome.probabilities) for outcome in self.outcomes(X)]
        return self._fitted().as_answers(self._table(claims))

    def explain(self, X: Any) -> list[Prediction]:
        """One Prediction per text, with each view's confidence, similarity and role."""
        return [outcome.prediction() for outcome in self.outcomes(X)]

    def outcomes(self, X: Any) -> Iterator[Outcome]:
        self._fitted()
        return Wrapper(self.engine).outcomes(each_input(X))

    def _fitted(self) -> EstimatorAdapter:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("the estimator is not fitted")
        if not cast(EstimatorAdapter, self.engine.adapter).is_fitted:  # It was fitted after it was wrapped.
            del self.engine
        return cast(EstimatorAdapter, self.engine.adapter)

    def _table(self, rows: list[torch.Tensor]) -> NDArray[Any]:
        return torch.stack(rows).numpy() if rows else np.empty((0, len(self.classes_)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = replace(inner.input_tags, string=True, two_d_array=False)
        tags.classifier_tags = inner.classifier_tags or tags.classifier_tags
        return tags


def _weight_keyword(estimator: Any) -> str:
    """Without metadata routing, a pipeline takes the weights under the name of its last step."""
    if isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        return f"{estimator.steps[-1][0]}__{_weight_keyword(estimator[-1])}"
    return "sample_weight"
