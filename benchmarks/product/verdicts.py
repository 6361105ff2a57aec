"""How often `evaluate`, `ablate` and `tune` claim a gain that is not there, by simulation."""

import argparse
import zlib
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import selecttta
from selecttta.evaluation.contest import DEFAULT, FOLDS, Contest, folds_for
from selecttta.evaluation.paired import compare, parts_of_mean
from selecttta.io import format_table

WORDS = [
    "one",
    "two",
    "red",
    "blue",
    "cat",
    "dog",
    "runs",
    "sleeps",
    "here",
    "there",
    "today",
    "often",
    "small",
    "large",
]


class Draw(NamedTuple):
    """Many studies at once. `values` is `[seeds, studies, examples]`, and `one_pass` lacks the first axis."""

    values: np.ndarray
    one_pass: np.ndarray
    true_change: float
    weighted: np.ndarray | None = None
    is_share: bool = True


def right_or_wrong(rng, shape, has_effect, *, changing, seeds=1):
    """One answer in five is wrong. TTA breaks a share of all answers, and fixes as many, or twice as many."""
    fixed, broken = changing / 2 * (1 + has_effect), changing / 2
    one_pass = rng.random(shape) < 0.8
    # A broken answer breaks with every seed, and a fixed one only with some: the seeds' mean is skewed.
    breaks, may_be_fixed = rng.random(shape) < broken / 0.8, rng.random(shape) < 2 * fixed / 0.2
    values = np.where(one_pass, ~breaks, may_be_fixed & (rng.random((seeds, *shape)) < 0.5))
    return Draw(values.astype(float), one_pass.astype(float), fixed - broken)


def dice(rng, shape, has_effect, *, noise, changing=1.0):
    """A share of the masks change, by about a point each. With an effect, they gain half a point more."""
    one_pass = rng.uniform(0.6, 0.9, shape)
    change = 0.01 * (noise(rng, shape) + has_effect / 2) * (rng.random(shape) < changing)
    return Draw((one_pass + change)[None], one_pass, 0.005 * has_effect * changing)


def even(rng, shape):
    return rng.normal(size=shape)


def skewed(rng, shape):
    """Many small gains and fewer, larger losses."""
    return 1 - rng.exponential(size=shape)


def rare_losses(rng, shape):
    """One mask in ten loses what the other nine gain."""
    return np.where(rng.random(shape) < 0.1, -3, 1 / 3) * rng.uniform(0.5, 1.5, shape)


def errors(rng, shape, has_effect):
    """Absolute errors with heavy tails. The effect takes 15% off them."""
    residuals = rng.standard_t(4, (2, *shape))
    shared = np.where(rng.random(shape) < 0.5, residuals[0], residuals[1])
    # The mean absolute value of Student's t with four degrees of freedom is 1.
    values = np.abs(shared) * (1 - 0.15 * has_effect)
    return Draw(values[None], np.abs(residuals[0]), -0.15 * has_effect, is_share=False)


def entities(rng, shape, has_effect):
    """Pooled F1 over texts of about 1.5 entities, of which TTA reads a fifth afresh."""
    true, is_reread = rng.poisson(1.5, shape), rng.random(shape) < 0.2
    recall = 0.8 + 0.15 * has_effect
    first = rng.binomial(true, 0.8), rng.poisson(0.2, shape)
    second = np.where(is_reread, (rng.binomial(true, recall), rng.poisson(0.2, shape)), first)

    def scored(right, wrong):
        weights = right + wrong + true
        values = np.where(weights, 2 * right / np.maximum(weights, 1), 1.0)
        return values, parts_of_mean(values, weights)

    def f1(recall):
        return 2 * 1.5 * recall / (1.5 * recall + 0.2 + 1.5)

    (one_pass, plain_parts), (values, parts) = scored(*first), scored(*second)
    return Draw(values[None], one_pass, f1(0.64 + 0.2 * recall) - f1(0.8), parts - plain_parts)


STUDIES = {
    ("Accuracy, 10% change", 50): partial(right_or_wrong, changing=0.1),
    ("Accuracy, 10% change", 500): partial(right_or_wrong, changing=0.1),
    ("Accuracy, 4% change", 5000): partial(right_or_wrong, changing=0.04),
    ("Accuracy, 3 seeds, 2% change", 300): partial(right_or_wrong, changing=0.02, seeds=3),
    ("Accuracy, 3 seeds, 10% change", 500): partial(right_or_wrong, changing=0.1, seeds=3),
    ("Dice, normal changes", 10): partial(dice, noise=even),
    ("Dice, normal changes", 30): partial(dice, noise=even),
    ("Dice, normal changes", 100): partial(dice, noise=even),
    ("Dice, skewed changes", 10): partial(dice, noise=skewed),
    ("Dice, skewed changes", 30): partial(dice, noise=skewed),
    ("Dice, skewed changes", 100): partial(dice, noise=skewed),
    ("Dice, skewed, 10% change", 100): partial(dice, noise=skewed, changing=0.1),
    ("Dice, rare losses", 10): partial(dice, noise=rare_losses),
    ("Dice, rare losses", 40): partial(dice, noise=rare_losses),
    ("Dice, rare losses", 100): partial(dice, noise=rare_losses),
    ("Absolute error, heavy tails", 200): errors,
    ("Pooled F1 of entities", 300): entities,
}


class Rates(NamedTuple):
    """Shares of the simulated studies."""

    helps: float
    hurts: float
    covered: float
    disagreeing: float
    """The p-value and the interval tell different stories, or the interval is not a possible one."""
    t_test_helps: float


def verdict_rates(draw):
    changes = compare(draw.values, draw.one_pass, draw.weighted, is_share=draw.is_share)
    mean, low, high, p_value, _, _ = np.array(changes).T
    is_possible = (low <= mean) & (mean <= high) & (not draw.is_share or np.maximum(-low, high) <= 1)
    disagrees = ((p_value < 0.05) != ((low > 0) | (high < 0))) | ~is_possible
    differences = (draw.values - draw.one_pass).mean(0) if draw.weighted is None else draw.weighted
    t_test = stats.ttest_1samp(differences, 0, axis=1, alternative="greater" if draw.is_share else "less")
    helps, hurts = (low > 0, high < 0) if draw.is_share else (high < 0, low > 0)
    covered = (low <= draw.true_change) & (draw.true_change <= high)
    return Rates(*(each.mean() for each in (helps, hurts, covered, disagrees, t_test.pvalue < 0.025)))


def contest(rng, examples, *, effect=0.0, default_effect=0.0, is_dice=False, seeds=3, lucky_seed=0.0):
    """Four view sets of 30 kindred settings each. The first set is fixed, and only it has the `effect`.

    Returns the contest and each setting's true gain. With `lucky_seed`, the random sets gain so much with
    the first seed, and lose as much over the others.
    """
    sets = np.repeat(np.arange(4), 30)
    truth = np.concatenate([[0, default_effect], effect * (sets == 0)])
    is_random = np.concatenate([[False, False], sets > 0])
    shared = rng.normal(size=(examples,)) + rng.normal(size=(4, examples))[sets]
    drawn = rng.normal(size=(seeds, 4, examples))[:, sets] * (sets > 0)[:, None]
    own = (shared + drawn + rng.normal(size=shared.shape)) / np.sqrt(3 + (sets > 0))[:, None]
    chance = special.ndtr(np.hstack([rng.normal(size=(1, 2, examples)).repeat(seeds, 0), own]))
    by_seed = np.append(1, np.full(seeds - 1, -1 / max(seeds - 1, 1)))[:, None]
    means = (truth + lucky_seed * by_seed * is_random)[..., None]
    if is_dice:
        gains = means + 0.01 * (1 + np.log(chance))
    else:
        was_right = rng.random(examples) < 0.8
        fixed, broken = (0.03 + np.maximum(sign * means, 0) for sign in (1, -1))
        gains = np.where(was_right, -1.0 * (chance < broken / 0.8), chance < fixed / 0.2)
    gains[:, 0] = 0
    passes = np.concatenate([[1, 1.2], np.tile(np.linspace(1.5, 4, 30), 4)])
    return Contest(gains, passes, is_random, folds_for(examples), budget=4), truth


TUNINGS = {
    ("Accuracy, no effect", 100): {},
    ("Accuracy, no effect", 500): {},
    ("Accuracy, no effect, one seed", 500): {"seeds": 1},
    ("Accuracy, only one seed gains 6 points", 500): {"lucky_seed": 0.06},
    ("Accuracy, the default loses 2 points", 500): {"default_effect": -0.02},
    ("Dice, skewed, no effect", 30): {"is_dice": True},
    ("Dice, skewed, no effect", 100): {"is_dice": True},
    ("Accuracy, one set gains 4 points", 500): {"effect": 0.04},
    ("Accuracy, one set gains 8 points", 500): {"effect": 0.08},
}


class TuningRates(NamedTuple):
    false_gain: float
    """It recommends new settings that have no true gain."""
    true_gain: float
    no_tta: float
    helps: float
    """The verdict on the held-out folds."""
    covered: float
    """Of the interval of that verdict."""
    set_covered: float
    """Of the interval in the row of the first view set."""


def tuning_rates(rng, studies, examples, **scenario):
    advice, rows, truths, is_chosen = [], [], [], []
    for _ in range(studies):
        made, truth = contest(rng, examples, **scenario)
        winner, picks = made.advice()
        advice.append((winner > DEFAULT and not truth[winner], truth[winner] > 0, winner < DEFAULT))
        of_set = [made.without(fold).best(np.arange(2, 32)) for fold in range(FOLDS)]
        chosen = np.array([picks, of_set])[:, made.folds]
        rows.append(made.gains[:, chosen, np.arange(examples)])
        is_chosen += [any(pick != DEFAULT for pick in picks), True]
        truths.append(truth[chosen].mean(1))
    gains = np.concatenate(rows, axis=1)
    # A fixed answer was wrong before, and a broken one right.
    one_pass = np.zeros(gains.shape[1:]) if scenario.get("is_dice") else 1.0 * (gains < 0).any(0)
    plain, widened = (
        compare(one_pass + gains, one_pass, is_share=True, is_chosen=each) for each in (False, True)
    )
    changes = np.where(np.array(is_chosen)[:, None], widened, plain).reshape(studies, 2, -1)
    low, high = changes[..., 1], changes[..., 2]
    covered = (low <= truths) & (truths <= high)
    return TuningRates(*np.mean(advice, axis=0), (low[:, 0] > 0).mean(), *covered.mean(0))


def command_rates(studies, examples=120):
    """The commands themselves, on a model whose answers have nothing to do with the labels.

    Gives the shares of studies in which each says "helps", and in which `tune` leaves the default.
    """

    def model(texts):
        """Any edit moves its doubtful answer, and so every part of the search has something to choose."""
        leads = np.array([zlib.crc32(text.encode()) / 2**31 - 1 for text in texts])
        return special.softmax(np.column_stack([2 * leads, 0 * leads]), axis=1)

    claims = []
    for rng in map(np.random.default_rng, range(studies)):
        texts = [" ".join(rng.choice(WORDS, 6)) for _ in range(examples)]
        given = {"model": model, "task": "text-classification", "targets": rng.integers(2, size=examples)}
        given |= {"views": "swap", "n_views": 4}
        reports = (
            selecttta.evaluate(texts, methods=[], **given),
            selecttta.ablate(texts, seeds=[0, 1, 2], roles=[], alphas=[], aggregates=[], judges=[], **given),
            selecttta.tune(texts, candidates=["delete"], **given),
        )
        helps = [report.verdict.startswith("TTA helps") for report in reports]
        claims.append([*helps, "It beat one pass" in reports[-1].advice])
    return np.mean(claims, axis=0)


def percent(*shares):
    return [f"{100 * share:.1f}" for share in shares]


def main(studies, tunings, commands):
    rows = [
        ["figure", "n", "helps", "hurts", "t test helps", "covers", "with effect", "finds it", "t test does"]
    ]
    rng, disagreeing = np.random.default_rng(0), 0
    for (name, examples), draw in STUDIES.items():
        none, some = (verdict_rates(draw(rng, (studies, examples), effect)) for effect in (False, True))
        figures = none.helps, none.hurts, none.t_test_helps, none.covered, some.covered
        rows.append([name, str(examples), *percent(*figures, some.helps, some.t_test_helps)])
        disagreeing += round(studies * (none.disagreeing + some.disagreeing))
    print(format_table(rows), f"{disagreeing} intervals disagree with their verdicts", sep="\n\n", flush=True)
    rows = [["tune", "n", *TuningRates._fields]]
    for (name, examples), scenario in TUNINGS.items() if tunings else ():
        rates = tuning_rates(rng, tunings, examples, **scenario)
        rows.append([name, str(examples), *percent(*rates)])
    print(format_table(rows), end="\n\n", flush=True)
    if commands:
        header = ["evaluate helps", "ablate helps", "tune helps", "tune recommends new settings"]
        print(format_table([header, percent(*command_rates(commands))]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000, help="per row of the verdicts' table")
    parser.add_argument("--tunings", type=int, default=400, help="per row of tune's table")
    parser.add_argument("--commands", type=int, default=80, help="runs of each command")
    main(**vars(parser.parse_args()))
