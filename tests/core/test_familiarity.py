import numpy as np
import pytest
import torch

import selecttta
from selecttta.assembly import build_engine
from selecttta.familiarity import Familiarity, ReferenceIndex, fit, shift


class Echo(selecttta.Adapter):
    """An item is its own output."""

    task, outputs = "image-classification", "logits"

    def run(self, items):
        return list(map(selecttta.Reading, items))

    def key(self, item):
        return item.numpy().tobytes()


class Given(selecttta.Repair):
    def __init__(self, copies, damage):
        named = [(f"copy {n}", copy) for n, copy in enumerate(copies)]
        self.repairs = selecttta.Repairs(named, damage, judge=Familiarity())

    def propose(self, item):
        return self.repairs


def outcome_of(original, *copies, damage=0.0, **settings):
    [outcome] = build_engine(Echo(), views=[Given(copies, damage)], **settings).run([original])
    return outcome


def leading(label, lead):
    logits = torch.randn(1000, generator=torch.Generator().manual_seed(label))
    logits[label] = lead
    return logits


def test_fit_survives_a_rival_and_the_form_of_the_outputs():
    logits, head = leading(0, 12), selecttta.Head(1000)
    contested = logits.clone()
    contested[1] = 12
    assert fit(head, contested) > 0.9 * fit(head, logits) > 2 * fit(head, leading(0, 4))
    assert fit(selecttta.Head(1000, is_logits=False), logits.softmax(0)) == pytest.approx(fit(head, logits))


def test_one_familiar_view_outvotes_the_original_and_all_others():
    answer = outcome_of(leading(0, 8), leading(0, 8.1), leading(0, 7.9), leading(1, 14)).prediction()
    assert answer.label == "1"
    assert answer.views[2].share > 0.75


def test_views_that_the_model_knows_less_leave_the_original_its_answer():
    answer = outcome_of(leading(0, 9), leading(1, 7), leading(1, 7.1), leading(1, 7.2)).prediction()
    assert answer.label == "0"
    assert sum(view.share for view in answer.views) < 0.2


@pytest.mark.parametrize("damage", [0, 0.4])
@pytest.mark.parametrize("alpha", [0, 0.5, 0.8])
def test_the_reported_shares_make_the_answer(damage, alpha):
    rows = [leading(label, 8 + label / 3) for label in range(4)]
    answer = outcome_of(*rows, damage=damage, alpha=alpha).prediction()
    shares = [view.share for view in answer.views]
    expected = np.array([1 - sum(shares), *shares]) @ torch.stack(rows).double().softmax(1).numpy()
    np.testing.assert_allclose(answer.probabilities, expected, atol=1e-9)


def test_a_map_that_contradicts_the_incumbent_gets_no_vote():
    truth = torch.zeros(3, 40, 40)
    truth[0], truth[1, :8, :8], truth[2, -8:, -8:] = 5, 10, 10
    swapped, empty = truth[[0, 2, 1]], truth * torch.tensor([2.0, 0, 0])[:, None, None]
    assert [view.share for view in outcome_of(truth, swapped).view_reports()] == [0]
    assert torch.equal(outcome_of(empty, truth).probabilities.argmax(0), empty.argmax(0))
    mended = outcome_of(empty, truth, swapped, damage=0.99)
    assert torch.equal(mended.probabilities.argmax(0), truth.argmax(0))
    assert mended.view_reports()[1].share == 0


def test_shift_pools_the_parts_of_an_input():
    dark, bright = (torch.tensor([[mean], [1.0], [1.0]]) for mean in (-1.0, 1.0))
    assert shift(torch.stack([dark, bright])) == 0
    assert shift(dark[None]) > 2


def test_the_reference_knows_its_rare_kinds():
    rng = np.random.default_rng(0)
    index = ReferenceIndex(np.r_[rng.normal(0, 1, (200, 4)), rng.normal(30, 1, (6, 4))])
    common, rare, between = (index.shift(np.full((1, 4), place, float)) for place in (0, 30, 15))
    assert max(common, rare) < 0.5
    assert between > 2


def test_sparse_features_count_only_among_views_of_one_subject():
    class Featured(Echo):
        def run(self, items):
            return [selecttta.Reading(item[:1000], item[1000:]) for item in items]

    def label(features, **judge):
        given = Given([torch.cat([leading(1, 9), features])], 0.0)
        given.repairs = given.repairs._replace(judge=Familiarity(**judge))
        original = torch.cat([leading(0, 8), torch.ones(64).copysign(features)])
        [outcome] = build_engine(Featured(), views=[given]).run([original])
        return outcome.prediction().label

    few = 1.0 * (torch.arange(64) < 24)
    assert label(few) == "1"
    assert label(torch.ones(64)) == label(few, has_one_subject=False) == "0"
    assert label(few * (-1) ** torch.arange(64)) == "0"
