import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from selecttta import ModelError
from selecttta.aggregators import AGGREGATORS
from selecttta.method.evidence import Evidence, Row
from selecttta.method.heads import head_for
from selecttta.method.judge import Judge
from selecttta.method.mixing import keep_label, mix
from selecttta.method.roles import assign_roles, cosine_distances
from selecttta.settings import ROLES, Settings


def evidence_of(rows, angles=None, kind="probabilities", seen=None):
    raw = torch.tensor(rows, dtype=torch.float64)
    head = head_for(kind, raw.shape[1])
    features = angles and torch.tensor([[[math.cos(angle), math.sin(angle)]] for angle in angles])
    parts = ([None] * len(raw) if each is None else each for each in (seen, features))
    rows = map(Row, raw[:, :, None], head.probabilities(raw)[:, :, None], *parts)
    return Evidence.begin(head, Judge(), list(rows), np.zeros(1))


def mixed_by(name, evidence, **settings):
    return mix(evidence, AGGREGATORS[name], Settings(**settings))[:, 0]


def role_names(evidence):
    return [ROLES[role] for role in evidence.roles[0]]


# Confidence ranks the views 1, 2, 3, 4, and similarity 1, 3, 2, 4.
WORKED = evidence_of(
    [[0.6, 0.4], [0.05, 0.95], [0.1, 0.9], [0.7, 0.3], [0.55, 0.45]], [0, 0.1, 0.8, 0.2, 1.2]
)


def test_worked_example_roles():
    assert role_names(WORKED) == ["gold", "bonus", "potential", "risk"]
    assert WORKED.distance[0] == pytest.approx(
        [1 - math.cos(angle) for angle in (0.1, 0.8, 0.2, 1.2)], abs=1e-6
    )


@pytest.mark.parametrize(
    ("settings", "first_class"),
    [
        ({}, 0.5 * 0.6 + 0.5 * (0.05 + 0.1 + 0.7) / 3),
        ({"alpha": 0.2}, 0.2 * 0.6 + 0.8 * (0.05 + 0.1 + 0.7) / 3),
        ({"roles": "risk"}, 0.5 * 0.6 + 0.5 * 0.55),
        ({"roles": ()}, 0.6),
        ({"aggregate": "mean"}, (0.6 + 0.05 + 0.1 + 0.7 + 0.55) / 5),
        ({"aggregate": "max"}, 0.7 / (0.7 + 0.95)),
        ({"aggregate": "vote"}, 3 / 5),
        ({"aggregate": "weighted", "weights": (1, 3)}, (0.6 + 3 * 0.05) / 4),
    ],
)
def test_worked_example_mixing(settings, first_class):
    mixed = mixed_by(settings.get("aggregate", "stta"), WORKED, **settings)
    assert mixed.tolist() == pytest.approx([first_class, 1 - first_class], abs=1e-7)


def test_smote_adds_a_point_toward_each_views_nearest_neighbour():
    first_class, nearest = [0.6, 0.05, 0.1, 0.7, 0.55], {1: 0, 2: 4, 3: 1, 4: 2}
    evidence = evidence_of([[each, 1 - each] for each in first_class], [0, 0.1, 0.8, 0.25, 1.2])
    steps = np.random.default_rng(0).random(4)
    new = [
        first_class[v] + t * (first_class[n] - first_class[v])
        for (v, n), t in zip(nearest.items(), steps, strict=True)
    ]
    assert mixed_by("smote", evidence)[0] == pytest.approx(np.mean(first_class + new))


def test_max_takes_the_largest_logit_not_the_largest_probability():
    evidence = evidence_of([[9.0, 8.5], [-3.0, 3.0]], kind="logits")
    assert mixed_by("max", evidence).tolist() == pytest.approx([0.6225, 0.3775], abs=1e-4)


def test_a_tied_vote_goes_to_the_larger_mean():
    assert mixed_by("vote", evidence_of([[0.6, 0.4], [0.1, 0.9]])).argmax() == 1


def test_keep_label_raises_the_weight_just_enough():
    kept = mixed_by("stta", WORKED, keep_label=True)
    assert 0.5 < kept[0] < 0.5 + 1e-5


def test_ties_go_by_order_and_the_middle_view_counts_as_high():
    assert assign_roles(np.ones(3), np.zeros(3)).tolist() == [0, 0, 3]
    assert assign_roles(np.ones(1), np.ones(1)).tolist() == [0]


def test_a_multilabel_view_is_as_doubtful_as_its_most_doubtful_label():
    evidence = evidence_of([[0.5, 0.5], [0.99, 0.4], [0.2, 0.9]], kind="multilabel-probabilities")
    assert evidence.confidence[0] == pytest.approx([0.6, 0.8])


def test_plain_values_are_selected_by_similarity_alone():
    evidence = evidence_of([[1.0], [9.0], [1.2], [-4.0], [0.8]], kind="values")
    assert role_names(evidence) == ["risk", "gold", "risk", "gold"]
    assert mixed_by("stta", evidence).item() == pytest.approx(1.0)


def test_a_view_has_no_vote_where_it_saw_nothing():
    seen = torch.tensor([[[True, True]], [[True, False]]])
    evidence = evidence_of([[[0.8, 0.8], [0.2, 0.2]], [[0.2, 0.0], [0.8, 1.0]]], seen=seen)
    for name in ("stta", "mean"):
        assert mixed_by(name, evidence)[0].tolist() == pytest.approx([0.5, 0.8])


@pytest.mark.parametrize("count", [1, 2, 16, 64, 300])
@pytest.mark.parametrize("spread", [1.0, 1e-5])
def test_hnsw_ranks_as_exact_float64_cosine_does(count, spread):
    rng = np.random.default_rng(count)
    original = rng.normal(size=96)
    views = original + spread * rng.normal(size=(count, 96)) * rng.uniform(0.1, 2, (count, 1))
    exact = 1 - views @ original / np.linalg.norm(views, axis=1) / np.linalg.norm(original)
    found = cosine_distances(torch.from_numpy(np.vstack([original, views])))
    assert found == pytest.approx(exact, rel=1e-5, abs=1e-15)


def test_inputs_that_share_an_index_keep_their_own_distances():
    vectors = torch.from_numpy(np.random.default_rng(0).normal(size=(11, 8, 5)))
    exact = 1 - torch.cosine_similarity(vectors[:, 1:], vectors[:, :1], dim=2)
    assert cosine_distances(vectors) == pytest.approx(exact.numpy(), rel=1e-5)


def test_identical_vectors_are_all_found():
    assert cosine_distances(torch.ones(201, 4)).tolist() == [0] * 200


def test_nan_features_are_refused():
    with pytest.raises(ModelError, match="NaN"):
        cosine_distances(torch.tensor([[1, 1], [1, np.nan]]))


@st.composite
def random_evidence(draw, kinds):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = (draw(st.integers(2, 12)), draw(st.integers(2, 5)), *draw(st.sampled_from([(), (3, 2)])))
    return evidence_of(rng.normal(size=shape) * draw(st.sampled_from([0.01, 1, 30])), kind=draw(kinds))


@given(random_evidence(st.just("logits")), st.sampled_from(["stta", "mean", "max", "vote", "smote"]))
def test_probabilities_sum_to_one_and_survive_the_trip_through_logits(evidence, name):
    mixed = AGGREGATORS[name](evidence, Settings())
    assert mixed.min() >= -1e-12
    assert mixed.sum(0).numpy() == pytest.approx(1)
    logits = evidence.head.raw_like(mixed, evidence.original, evidence.raw[0])
    assert logits.softmax(0).numpy() == pytest.approx(mixed.numpy(), abs=1e-9)


@given(random_evidence(st.sampled_from(["logits", "multilabel"])), st.sampled_from(["stta", "mean", "vote"]))
def test_keep_label_never_changes_a_label(evidence, name):
    kept = keep_label(evidence, AGGREGATORS[name](evidence, Settings(alpha=0)))
    assert torch.equal(evidence.head.decisions(kept), evidence.head.decisions(evidence.original))
    assert torch.equal(kept.argmax(0), evidence.original.argmax(0))
