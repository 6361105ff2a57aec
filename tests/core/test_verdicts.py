"""The statistics behind the verdict and behind the advice of `tune`, on simulated outcomes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.product import verdicts
from selecttta.evaluation.contest import DEFAULT, NO_TTA, Contest, folds_for
from selecttta.evaluation.paired import compare


def answers(fixed, broken, examples):
    values, one_pass = np.zeros((2, examples))
    values[:fixed], one_pass[fixed : fixed + broken] = 1, 1
    return values, one_pass


def most_by_chance(rate, studies):
    return stats.binom.ppf(0.999, studies, rate) / studies


def test_right_or_wrong_answers_get_mcnemars_test_and_an_interval_that_agrees():
    counts = [(fixed, broken) for fixed in range(41) for broken in range(41 - fixed)]
    values, one_pass = np.array([answers(*each, 40) for each in counts]).transpose(1, 0, 2)
    for (fixed, broken), change in zip(counts, compare(values, one_pass), strict=True):
        assert (change.mean, change.rose, change.fell) == (
            pytest.approx((fixed - broken) / 40),
            fixed,
            broken,
        )
        assert change.p_value == pytest.approx(
            min(1, 2 * stats.binom.cdf(min(fixed, broken), fixed + broken, 0.5))
        )
        assert -1 <= change.low <= change.mean <= change.high <= 1
        assert (change.low <= 0 <= change.high) == (change.p_value >= 0.05)


def test_the_interval_is_that_of_random_reweighting():
    [change] = compare(*answers(41, 3, 400))
    weights = np.random.default_rng(0).dirichlet([41, 3, 356, 1], 100_000)
    ends = np.quantile(weights @ [1, -1, 0, -1], 0.025), np.quantile(weights @ [1, -1, 0, 1], 0.975)
    assert change[1:3] == pytest.approx(ends, abs=5e-4)


def test_on_many_examples_the_interval_is_the_t_tests():
    before, after = np.random.default_rng(0).random((2, 20_000))
    [change] = compare(after, before)
    assert change[1:3] == pytest.approx(stats.ttest_rel(after, before).confidence_interval(), abs=1e-4)


def test_a_few_large_gains_in_a_share_get_an_interval_of_some_use():
    [change] = compare(np.linspace(0.8, 0.9, 6), np.tile([0, 0.81], 3), is_share=True)
    assert -0.5 < change.low < 0 < change.high < 0.9


def test_more_seeds_do_not_make_four_changed_examples_a_finding():
    seeds = np.array([answers(fixed, 0, 300)[0] for fixed in (4, 2, 4)])
    [change] = compare(seeds[:, None], np.zeros(300))
    assert change.p_value >= 0.125
    assert change.low < 0 < change.mean == pytest.approx(change.rose / 300)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=30),
    st.booleans(),
    st.booleans(),
)
def test_any_figures_get_an_interval_that_agrees(pairs, is_share, is_chosen):
    [change] = compare(*np.array(pairs).T, is_share=is_share, is_chosen=is_chosen)
    assert change.low <= change.mean <= change.high
    assert not is_share or max(-change.low, change.high) <= 1
    assert (change.low <= 0 <= change.high) == (change.p_value >= 0.05)


@pytest.mark.parametrize("study", [each for each in verdicts.STUDIES if 30 <= each[1] <= 500], ids=str)
def test_verdicts_keep_their_stated_rates(study):
    rng, studies = np.random.default_rng(1), 300
    draws = (verdicts.STUDIES[study](rng, (studies, study[1]), effect) for effect in (False, True))
    none, some = map(verdicts.verdict_rates, draws)
    assert max(none.helps, none.hurts) <= most_by_chance(0.025, studies)
    assert min(none.covered, some.covered) >= 1 - most_by_chance(0.05, studies)
    assert none.disagreeing == some.disagreeing == 0
    assert some.helps > none.helps


def test_tune_keeps_its_stated_rate_and_finds_a_real_gain():
    rng = np.random.default_rng(1)
    rates = verdicts.tuning_rates(rng, 80, 200)
    assert max(rates.false_gain, rates.no_tta, rates.helps) <= most_by_chance(0.025, 80)
    assert min(rates.covered, rates.set_covered) >= 1 - most_by_chance(0.05, 80)
    assert verdicts.tuning_rates(rng, 10, 300, effect=0.12).true_gain >= 0.8


def contest(*challengers, default=0, passes=None, is_random=None):
    """Each setting is given as its gains, which are spread over three seeds and a hundred examples."""
    gains = np.stack([np.broadcast_to(each, (3, 100)) for each in (0, default, *challengers)], 1)
    is_random = np.array([False, False, *(is_random or [False] * len(challengers))])
    return Contest(gains, np.array([1, 2, *(passes or [2] * len(challengers))]), is_random, folds_for(100), 4)


def test_a_change_must_hold_with_every_seed_and_in_every_fold():
    gain = 1.0 * (np.arange(100) < 60)
    assert contest(gain).advice() == (2, [2] * 5)
    assert contest([gain, gain, 0 * gain]).advice()[0] == DEFAULT
    assert contest(np.where(folds_for(100) == 0, -0.1, 1) * gain).advice()[0] == DEFAULT
    assert contest(gain, default=gain).advice()[0] == DEFAULT
    assert contest(gain, passes=[5]).advice()[0] == DEFAULT
    assert contest(0, default=-gain).advice()[0] == NO_TTA


def test_among_equals_the_cheaper_wins_and_random_views_need_a_proved_lead():
    good, better, best = (1.0 * (np.arange(100) < count) for count in (40, 43, 80))
    assert contest(good, good, passes=[3, 2]).winner() == 3
    assert contest(good, better).winner() == 3
    assert contest(good, better, is_random=[False, True]).winner() == 2
    assert contest(good, best, is_random=[False, True]).winner() == 3
