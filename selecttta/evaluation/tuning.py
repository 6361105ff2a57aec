"""The `tune` command: settings within a cost budget that beat the default across seeds and folds."""

import itertools
import json as json_module
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selecttta import registry
from selecttta.assembly import with_settings
from selecttta.errors import InputError, OptionError
from selecttta.evaluation.cache import cached
from selecttta.evaluation.contest import DEFAULT, FOLDS, NO_TTA, Contest, Numbers, folds_for, holds
from selecttta.evaluation.learned import fit_weights
from selecttta.evaluation.origin import config_of
from selecttta.evaluation.report import PathOrNone, Report
from selecttta.evaluation.study import Run, Study, open_study
from selecttta.evaluation.sweep import (
    RoleCounts,
    doublings,
    kept_views,
    mean_passes,
    most_views,
    tally_blends,
)
from selecttta.method.engine import Engine
from selecttta.method.roles import Floats
from selecttta.outcome import Outcome
from selecttta.provenance import check_outputs
from selecttta.settings import ROLES, Settings, save_config

_EXHAUSTIVE: dict[str, Any] = {"aggregate": "stta", "keep_label": False, "adaptive": False, "n_views": 16}
_ALPHAS = (0.5, 0.25, 0.0)
_ROLE_SETS = (ROLES[:3], ROLES[:2], ROLES)
_GATES = (0.2, 0.5, 0.9, None)  # None runs every view on every input


@dataclass(eq=False)
class _Trial:
    """One view set, run in full."""

    engine: Engine
    settings: list[dict[str, Any]]
    gains: NDArray[np.float32]
    """`[seeds, settings, examples]`. The sweep knows no early stopping, so a choice is then run for real."""
    passes: Floats
    of_truth: list[Floats | None]
    roles: RoleCounts


@dataclass(eq=False)
class _Choice:
    engine: Engine
    settings: dict[str, Any]
    """What the advice shows."""
    trial: _Trial | None = None


@dataclass
class _Scoring:
    """Runs choices as the wrapper would, each once per seed and fold."""

    study: Study
    seeds: Sequence[int]
    folds: Numbers
    one_pass: Run
    done: dict[tuple[Settings, int, bool], Run] = field(default_factory=dict)

    def runs(self, choices: Sequence[_Choice], *, traced: bool = False, is_chosen: bool = False) -> list[Run]:
        """A run per seed that matters, in which each fold gets its own choice."""
        seeds = self.seeds if any(_is_random(each.engine) for each in choices) else self.seeds[:1]
        order, sizes = np.argsort(np.argsort(self.folds, kind="stable")), np.bincount(self.folds)
        runs = []
        for seed in seeds:
            pieces = [self._run(each, seed, fold, traced) for fold, each in enumerate(choices)]
            traces = [each for piece in pieces for each in piece.traces]
            passes = float(np.average([piece.passes for piece in pieces], weights=sizes))
            tallies = np.concatenate([piece.tallies for piece in pieces])[order]
            runs.append(Run(tallies, passes, None, [traces[at] for at in order] if traced else (), is_chosen))
        return runs

    def gains(self, runs: Sequence[Run]) -> Floats:
        """`[seeds or 1, 1, examples]`"""
        return np.array([[self.study.scorer.gains(run.tallies, self.one_pass.tallies)] for run in runs])

    def _run(self, choice: _Choice, seed: int, fold: int, traced: bool) -> Run:
        engine = with_settings(choice.engine, seed=seed if _is_random(choice.engine) else self.seeds[0])
        if (key := (engine.settings, fold, traced)) not in self.done:
            places, against = np.flatnonzero(self.folds == fold).tolist(), self.one_pass if traced else None
            self.done[key] = self.study.run_engine(engine, f"fold {fold + 1}", places, against=against)
        return self.done[key]


def tune(
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    budget: float = 4.0,
    candidates: Sequence[str] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    cache: PathOrNone = None,
    json: PathOrNone = None,
    csv: PathOrNone = None,
    report: PathOrNone = None,
    **options: Any,
) -> Report:
    """Pick views, gate and weight from a labelled sample. The result's `config` holds the choice.

    Args:
        data: As for `evaluate`.
        out: The config file to write, for `wrap(config=...)` and `--config`.
        budget: The most passes per input, on average. One plain pass costs 1.
        candidates: View sets to compare, each as names joined by "+". By default the task's own list.
        seeds: Random views must gain with each of these. The advice does not depend on `seed`.
        cache: A file that keeps the model's outputs for later runs.
        json, csv, report: As for `evaluate`.
        options: `model`, `targets`, `sample`, the `seed` to save, and the task's keywords of `wrap`.
    """
    if not budget >= 1:
        raise OptionError(f"budget is in passes per input and must be at least 1, not {budget!r}")
    if not (seeds := list(dict.fromkeys(Settings(seed=seed).seed for seed in seeds))):
        raise OptionError("tune needs at least one seed")
    check_outputs((out, cache, json, csv, report), data, options)
    study = open_study(data, **options)
    if len(study.inputs) < FOLDS:
        raise InputError(f"tune needs at least {FOLDS} labelled examples, and there are {len(study.inputs)}")
    start = study.engine
    if not all(isinstance(part, str) for part in (*start.settings.views, start.settings.aggregate)):
        start = with_settings(start, "default", seed=start.settings.seed)  # A config cannot hold a function.
    worth_trying = registry.tasks()[start.adapter.task].worth_trying
    names = list(candidates or worth_trying or ["+".join(start.settings.views)])
    view_sets = [with_settings(start, views=name.split("+"), **_EXHAUSTIVE).settings.views for name in names]
    with cached(start, cache, study.probe) as engine:
        plain = _Choice(with_settings(engine, n_views=0), {"n_views": 0})
        one_pass = study.run_engine(plain.engine, "one pass")
        scoring = _Scoring(study, seeds, folds_for(len(study.inputs)), one_pass)
        trials = [_try(scoring, with_settings(engine, views=views, **_EXHAUSTIVE)) for views in view_sets]
        search = _Search(scoring, plain, _Choice(engine, {}), trials, budget)
        choice, picks = search.advice()
        held_out = scoring.runs(
            picks, traced=True, is_chosen=any(pick is not search.default for pick in picks)
        )
        results = [
            study.result("", "single", [one_pass], one_pass),
            study.result("", "selecttta", held_out, one_pass),
            study.result("", "default", search.default_runs, one_pass),
        ]
        for name, trial in zip(names, trials, strict=True):
            results.append(study.result("best of each view set", name, search.best_of(trial), one_pass))
    config = config_of(choice.engine)
    made = study.report(
        f"Tuned settings, scored on {FOLDS} held-out folds",
        results,
        one_pass,
        held_out[0],
        choice.engine,
        seeds,
        roles=choice.trial.roles.shares() if choice.trial else {},
        config=config,
        advice=search.in_words(choice),
    )
    if out is not None:
        save_config(out, config)
    made.save(json=json, csv=csv, html=report, data=data)
    return made


class _Search:
    """The contest among the trials' settings, and the real runs that check it."""

    def __init__(
        self, scoring: _Scoring, plain: _Choice, default: _Choice, trials: Sequence[_Trial], budget: float
    ) -> None:
        self.scoring, self.plain, self.default = scoring, plain, default
        self.default_runs = scoring.runs([default] * FOLDS, traced=True)
        self.challengers = [(trial, settings) for trial in trials for settings in trial.settings]
        gains: list[NDArray[Any]] = [
            scoring.gains([scoring.one_pass]),
            scoring.gains(self.default_runs),
            *(t.gains for t in trials),
        ]
        seeds = max(map(len, gains))
        self.contest = Contest(
            np.hstack([np.broadcast_to(each, (seeds, *each.shape[1:])) for each in gains], dtype=np.float32),
            np.concatenate([[1, _passes(self.default_runs)], *(trial.passes for trial in trials)]),
            np.array([False, False, *(_is_random(trial.engine) for trial, _ in self.challengers)]),
            scoring.folds,
            budget,
        )

    def advice(self) -> tuple[_Choice, list[_Choice]]:
        """What to recommend, and what each fold is scored with: the choice that was made without it."""
        contest = self.contest
        winner, picks = contest.advice()
        held_out = [self._learned(self._choice(pick), fold) for fold, pick in enumerate(picks)]
        choice = self._choice(winner)
        if choice.trial and not self._is_confirmed(choice):
            choice = self._choice(contest.incumbent())
        return self._learned(choice, None), held_out

    def best_of(self, trial: _Trial) -> list[Run]:
        own = DEFAULT + 1 + np.flatnonzero([each is trial for each, _ in self.challengers])
        picks = [self._choice(self.contest.without(fold).best(own)) for fold in range(FOLDS)]
        return self.scoring.runs(picks, is_chosen=True)

    def in_words(self, choice: _Choice) -> str:
        has_default = DEFAULT in self.contest.yardsticks()
        if choice is self.default:
            return "Recommended: keep the default, as no change from it held across seeds and folds."
        if choice is self.plain:
            fault = "did harm" if has_default else "is over the budget"
            return (
                f"Recommended: no TTA, as the default {fault} and nothing else held across seeds and folds."
            )
        return (
            f"Recommended: {json_module.dumps(choice.settings)}. It beat one pass"
            f"{' and the default' * has_default} across seeds and folds, by more than luck would give "
            f"among {len(self.challengers)} settings."
        )

    def _choice(self, number: int) -> _Choice:
        if number in (NO_TTA, DEFAULT):
            return (self.plain, self.default)[number]
        trial, settings = self.challengers[number - DEFAULT - 1]
        return _Choice(with_settings(trial.engine, **settings), settings, trial)

    def _is_confirmed(self, choice: _Choice) -> bool:
        runs, contest = self.scoring.runs([choice] * FOLDS, traced=True), self.contest
        leads = (self.scoring.gains(runs) - contest.gains[:, [each]] for each in contest.yardsticks())
        return _passes(runs) <= contest.budget and all(holds(each, contest.folds)[0] for each in leads)

    def _learned(self, choice: _Choice, left_out: int | None) -> _Choice:
        """Partial-LR in place of STTA, if it beats the choice on folds that it did not learn from."""
        scoring, trial = self.scoring, choice.trial
        if trial is None:
            return choice
        rows, is_seen = 1 + choice.settings["n_views"], scoring.folds != left_out
        is_usable = is_seen & [sample is not None and len(sample) >= rows for sample in trial.of_truth]
        if is_usable.sum() <= is_seen.sum() / 2:
            return choice

        def fitted(without: int | None) -> _Choice:
            samples = itertools.compress(trial.of_truth, is_usable & (scoring.folds != without))
            weights = fit_weights(np.hstack([each[:rows] for each in samples if each is not None]))
            settings = {
                name: value for name, value in choice.settings.items() if name not in ("alpha", "roles")
            }
            settings |= {"aggregate": "weighted", "weights": weights}
            return _Choice(with_settings(trial.engine, **settings), settings, trial)

        learned = scoring.runs([choice if fold == left_out else fitted(fold) for fold in range(FOLDS)])
        leads = scoring.gains(learned) - scoring.gains(scoring.runs([choice] * FOLDS, traced=True))
        is_better = holds(leads[..., is_seen], scoring.folds[is_seen])[0]
        return fitted(None) if is_better and _passes(learned) <= self.contest.budget else choice


def _is_random(engine: Engine) -> bool:
    return engine.settings.n_views != 0 and any(view.repeats for view in engine.views)


def _passes(runs: Sequence[Run]) -> float:
    return float(np.mean([run.passes for run in runs]))


def _try(scoring: _Scoring, engine: Engine) -> _Trial:
    study, views = scoring.study, list(engine.settings.views)
    seeds = scoring.seeds if _is_random(engine) else scoring.seeds[:1]
    counts, roles = doublings(most_views(engine)), RoleCounts()
    shape = len(_ALPHAS), len(counts), len(_GATES), len(_ROLE_SETS)
    gains, passes = np.empty((len(seeds), *shape, len(study.inputs)), np.float32), np.zeros(shape[1:3])
    of_truth = []
    for row, seed in zip(gains, seeds, strict=True):
        examples = study.outcomes(with_settings(engine, seed=seed), f"{'+'.join(views)}, seed {seed}")
        for place, (parts, target) in enumerate(examples):
            admitted = np.array([[_is_admitted(part, gate) for gate in _GATES] for part in parts])
            kept = [
                gates[:, None, None] & kept_views(part, counts, _ROLE_SETS)[:, None]
                for part, gates in zip(parts, admitted, strict=True)
            ]
            tallies = tally_blends(parts, kept, counts, _ALPHAS, study.scorer, target)
            row[..., place] = study.scorer.gains(tallies, scoring.one_pass.tallies[place])
            first, *costs = np.array([mean_passes([part], [0, *counts]) for part in parts]).T
            passes += first.mean() + (costs - first) @ admitted / len(parts)
            if seed == seeds[0]:
                # Repairs vary in number and meaning from input to input, and a part has no target of its own.
                is_plain = len(parts) == 1 and not _is_repaired(parts[0])
                of_truth.append(study.scorer.of_truth(parts[0].evidence, target) if is_plain else None)
                roles.add(parts, counts[-1])
    settings = [
        {"views": views, "n_views": count, "adaptive": gate is not None, **({"gate": gate} if gate else {})}
        | {"alpha": alpha, "roles": list(kept_roles)}
        for alpha, count, gate, kept_roles in itertools.product(_ALPHAS, counts, _GATES, _ROLE_SETS)
    ]
    means = np.broadcast_to(passes[..., None] / (len(seeds) * len(study.inputs)), shape).ravel()
    return _Trial(engine, settings, gains.reshape(len(seeds), len(settings), -1), means, of_truth, roles)


def _is_repaired(part: Outcome) -> bool:
    return any(view.is_repair for view in part.views)


def _is_admitted(part: Outcome, gate: float | None) -> bool:
    """Whether an adaptive run gives it views. Plain values and repaired inputs always get them."""
    if gate is None or part.head.is_values or _is_repaired(part):
        return True
    return part.adapter.gate.admits([part.item], part.evidence, gate)[0]
