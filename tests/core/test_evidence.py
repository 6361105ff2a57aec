import numpy as np
import pytest
import torch

from selecttta.method.evidence import Evidence, Row
from selecttta.method.gate import scatter
from selecttta.method.heads import Head
from selecttta.method.judge import Judge


@pytest.fixture(params=[False, True], ids=["all seen", "partly seen"])
def evidence(request):
    raw = torch.randn(5, 3, 2, 4, 6)
    seen = [None, *(torch.rand(4, 2, 4, 6) > 0.5 if request.param else [None] * 4)]
    return Evidence.begin(Head(3), Judge(), list(map(Row, raw, raw.softmax(1), seen)), np.zeros(2))


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1], [0, 2, 0, 0.5, 1], [0, 0, 0, 0, 0]])
def test_the_mean_of_maps_counts_only_what_was_seen(evidence, weights):
    weights = torch.tensor(weights)
    votes = weights[:, None, None, None, None] * (1 if evidence.seen is None else evidence.seen)
    expected = (votes * evidence.probabilities).sum(0) / votes.sum(0)
    expected = torch.where(expected.isnan(), evidence.original, expected)
    torch.testing.assert_close(evidence.mean(weights=weights), expected)
    torch.testing.assert_close(evidence.mean(weights=weights[None, None])[0], expected)


def test_the_scatter_of_maps(evidence):
    views = evidence.filled(evidence.probabilities, evidence.original)[1:]
    torch.testing.assert_close(scatter(evidence), views.var(0, correction=0) * len(views))
