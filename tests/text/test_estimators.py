"""A wrapped scikit-learn classifier keeps its own rule for deciding, and is an estimator itself."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, cross_val_score
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import selecttta

TYPOS = ["the film is wonderfull", "the story is dreadfull", "the cast is", "a tedious and charming plot"]


def unfitted(last=None):
    return make_pipeline(CountVectorizer(), last or LogisticRegression(C=10))


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.99).astype(int)]


@pytest.mark.parametrize("threshold", [0.2, 0.8])
def test_views_are_judged_by_the_models_threshold(reviews, threshold):
    model = FixedThresholdClassifier(unfitted(), threshold=threshold).fit(*reviews)
    for alpha in np.linspace(0, 1, 11):
        wrapped = selecttta.wrap(model, views=[lambda text: "wonderful"], alpha=alpha, adaptive=False)
        is_over = wrapped.predict_proba(reviews[0])[:, 1] >= threshold
        assert wrapped.predict(reviews[0]).tolist() == np.where(is_over, "positive", "negative").tolist()
    kept = selecttta.wrap(model, views=[lambda text: "dreadful"], alpha=0, adaptive=False, keep_label=True)
    assert kept.predict(TYPOS).tolist() == model.predict(TYPOS).tolist()


@pytest.mark.parametrize("last", [Cautious(), FixedThresholdClassifier(LogisticRegression(), threshold=0.95)])
def test_every_command_starts_from_the_models_own_answers(reviews, last, tmp_path):
    (texts, labels), model = reviews, unfitted(last).fit(*reviews)
    assert model.score(texts, labels) < 0.9
    for command in (selecttta.evaluate, selecttta.ablate):
        assert command(texts, targets=labels, model=model)["single"]["accuracy"] == model.score(texts, labels)
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    rows = selecttta.classify(tmp_path / "texts.txt", model=model, n_views=0)
    assert [row["prediction"] for row in rows] == model.predict(texts).tolist()
    chosen = model.predict_proba(texts)[range(len(texts)), (model.predict(texts) == "positive").astype(int)]
    assert [row["prediction_score"] for row in rows] == pytest.approx(chosen)


@pytest.mark.parametrize("kind", [ClassifierChain, MultiOutputClassifier])
def test_views_mend_a_multilabel_answer(reviews, kind):
    texts, labels = reviews
    truth = [[label == "positive", "film" in text] for text, label in zip(texts, labels, strict=True)]
    model = unfitted(kind(LogisticRegression(C=10))).fit(texts, np.array(truth, int))
    wrapped = selecttta.wrap(model, views=[lambda text: "wonderful film"], alpha=0, adaptive=False)
    assert wrapped.predict(["dreadful story"]).tolist() == [[1, 1]]
    assert selecttta.evaluate(texts, targets=np.array(truth, int), model=model)["single"]["accuracy"] == 1


def test_several_outputs_of_many_classes_are_refused(reviews):
    model = unfitted(DecisionTreeClassifier()).fit(reviews[0], [[at % 3, at % 2] for at in range(60)])
    with pytest.raises(selecttta.ModelError, match="several outputs"):
        selecttta.wrap(model)


def test_it_is_cloned_searched_scored_and_calibrated(reviews, estimator):
    wrapped = selecttta.wrap(estimator, seed=3)
    twin = clone(wrapped)
    with pytest.raises(NotFittedError):
        twin.predict(TYPOS)
    assert twin.fit(*reviews).settings == wrapped.settings
    np.testing.assert_allclose(twin.predict_proba(TYPOS), wrapped.predict_proba(TYPOS))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(twin))(TYPOS), wrapped(TYPOS))

    plain = selecttta.wrap(unfitted(), n_views=0)
    scores = (cross_val_score(each, *reviews, scoring="neg_log_loss", cv=3) for each in (plain, unfitted()))
    np.testing.assert_allclose(*scores)
    grid = {"n_views": [0, 4], "estimator__logisticregression__C": [1]}
    assert GridSearchCV(wrapped, grid, cv=2).fit(*reviews).best_estimator_.estimator_[-1].C == 1
    assert get_scorer("roc_auc")(wrapped, *reviews) == 1
    for inner in (wrapped, FrozenEstimator(wrapped)):
        calibrated = CalibratedClassifierCV(inner, cv=KFold(3, shuffle=True, random_state=0)).fit(*reviews)
        assert calibrated.predict(TYPOS[:2]).tolist() == ["positive", "negative"]


def test_a_parameter_takes_effect_at_once(estimator):
    wrapped = selecttta.wrap(estimator)
    assert not np.allclose(wrapped.predict_proba(TYPOS), estimator.predict_proba(TYPOS))
    np.testing.assert_allclose(
        wrapped.set_params(n_views=0).predict_proba(TYPOS), estimator.predict_proba(TYPOS)
    )


def test_weights_reach_the_last_step(reviews):
    weights = np.arange(60.0)
    wrapped = selecttta.wrap(unfitted(), n_views=0).fit(*reviews, sample_weight=weights)
    plain = unfitted().fit(*reviews, logisticregression__sample_weight=weights)
    np.testing.assert_allclose(wrapped.predict_proba(TYPOS), plain.predict_proba(TYPOS))


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_numbers(check):
    getattr(estimator_checks, check)("SelectiveClassifier", selecttta.wrap(unfitted()))
