"""The `tune` command: the best settings within a cost budget, judged on held-out folds."""

import itertools
import json as json_module
import os
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from selecttta import registry
from selecttta.assembly import with_settings
from selecttta.errors import InputError, OptionError
from selecttta.evaluation.cache import cached
from selecttta.evaluation.learned import fit_weights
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
from selecttta.method.outcome import Outcome
from selecttta.method.roles import Floats
from selecttta.provenance import check_outputs
from selecttta.settings import ROLES, SETTING_NAMES, save_config

FOLDS = 5
_MOST_VIEWS = 16
_ALPHAS = (0.5, 0.25, 0.0)
_ROLE_SETS = (ROLES[:3], ROLES[:2], ROLES)
_GATES = (0.2, 0.5, 0.9, None)  # None runs every view on every input
_ONE_SIDED_P = 0.1

Places = NDArray[np.intp]


class _Choice(NamedTuple):
    merit: float
    passes: float
    settings: dict[str, Any]


_NO_TTA = _Choice(0.0, 1.0, {"n_views": 0})


@dataclass
class _Trial:
    """One view set, run in full. The first axis of each array is the examples."""

    engine: Engine
    counts: list[int]
    gains: Floats
    """`[examples, alphas, gates, counts, role sets]`, positive where the blend beats one pass."""
    passes: Floats
    """`[examples, gates, counts]`"""
    of_truth: list[Floats | None]
    roles: RoleCounts


def tune(
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    budget: float = 4.0,
    candidates: Sequence[str] | None = None,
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
        cache: A file that keeps the model's outputs for later runs.
        json, csv, report: As for `evaluate`.
        options: `model`, `targets`, `sample`, `seed`, and the task's keywords of `wrap`.
    """
    if not budget >= 1:
        raise OptionError(f"budget is in passes per input and must be at least 1, not {budget!r}")
    check_outputs((out, cache, json, csv, report), data, options)
    study = open_study(data, **options)
    if len(study.inputs) < FOLDS:
        raise InputError(f"tune needs at least {FOLDS} labelled examples, and there are {len(study.inputs)}")
    task = registry.tasks()[study.engine.adapter.task]
    own_views = "+".join(view for view in study.engine.settings.views if isinstance(view, str))
    names = list(candidates or task.worth_trying or [own_views])
    everything = np.arange(len(study.inputs))
    with cached(study.engine, cache, study.probe) as engine:
        base: dict[str, Any] = {
            "aggregate": "stta",
            "keep_label": False,
            "adaptive": False,
            "n_views": _MOST_VIEWS,
        }
        engines = [with_settings(engine, views=name.split("+"), **base) for name in names]
        one_pass = study.run_engine(with_settings(engine, n_views=0), "one pass")
        trials = [_try(study, each, one_pass) for each in engines]
        folds = np.array_split(np.random.default_rng(0).permutation(everything), FOLDS)
        picks = [
            [_best(study, trial, np.setdiff1d(everything, fold), budget, one_pass) for trial in trials]
            for fold in folds
        ]
        overall = _held_out(study, engines[0], folds, [_winner(choices) for choices in picks])
        results = [study.result("", "single", [one_pass], one_pass)]
        results.append(study.result("", "selecttta", [overall], one_pass))
        for name, choices in zip(names, zip(*picks, strict=True), strict=True):
            run = _held_out(study, engines[0], folds, choices)
            results.append(study.result("best of each view set", name, [run], one_pass))
        finals = [_best(study, trial, everything, budget, one_pass) for trial in trials]
    change, best = results[1].change, _winner(finals)
    helps = (change.mean > 0) == study.scorer.higher_is_better and change.p_value / 2 < _ONE_SIDED_P
    choice = best if helps else _NO_TTA
    config = _config(with_settings(engines[0], **choice.settings))
    advice = f"Recommended: {json_module.dumps(choice.settings)}."
    if choice is _NO_TTA:
        advice = "Recommended: no TTA, as nothing within the budget helped on the held-out folds."
    roles = trials[finals.index(best)].roles.shares()
    title = f"Tuned settings, scored on {FOLDS} held-out folds"
    made = study.report(title, results, one_pass, overall, roles=roles, config=config, advice=advice)
    if out is not None:
        save_config(out, config)
    made.save(json=json, csv=csv, html=report, data=data)
    return made


def _try(study: Study, engine: Engine, one_pass: Run) -> _Trial:
    counts, roles = doublings(most_views(engine)), RoleCounts()
    gains, passes, of_truth = [], [], []
    examples = study.outcomes(engine, "+".join(engine.settings.views))
    for (parts, target), plain in zip(examples, one_pass.tallies, strict=True):
        admitted = np.array([[_is_admitted(part, gate) for gate in _GATES] for part in parts])
        kept = [
            gates[:, None, None, None] & kept_views(part, counts, _ROLE_SETS)
            for part, gates in zip(parts, admitted, strict=True)
        ]
        gains.append(study.scorer.gains(tally_blends(parts, kept, _ALPHAS, study.scorer, target), plain))
        views_run = np.array([mean_passes([part], counts) for part in parts]) - 1
        passes.append(1 + admitted.T @ views_run / len(parts))
        # Repairs vary in number and meaning from input to input, and a part has no target of its own.
        is_plain = len(parts) == 1 and not parts[0].evidence.damage.any()
        of_truth.append(study.scorer.of_truth(parts[0].evidence, target) if is_plain else None)
        roles.add(parts, counts[-1])
    return _Trial(engine, counts, np.array(gains), np.array(passes), of_truth, roles)


def _is_admitted(part: Outcome, gate: float | None) -> bool:
    """Whether an adaptive run gives it views. Plain values and damaged inputs always get them."""
    if gate is None or part.head.is_values or part.evidence.damage.any():
        return True
    return part.adapter.gate.admits([part.item], part.evidence, gate)[0]


def _merit(gains: Floats) -> float:
    """The mean gain less its standard error: of hundreds of settings, one is always lucky."""
    return float(gains.mean() - gains.std() / np.sqrt(len(gains)))


def _winner(choices: Sequence[_Choice]) -> _Choice:
    return max(choices, key=lambda choice: (choice.merit, -choice.passes))


def _best(study: Study, trial: _Trial, places: Places, budget: float, one_pass: Run) -> _Choice:
    """The best settings of one view set on these examples. Early stopping can only lower the cost."""
    views = list(trial.engine.settings.views)
    choices, gains = [_NO_TTA], trial.gains[places]
    for (at_gate, gate), (at_count, count) in itertools.product(enumerate(_GATES), enumerate(trial.counts)):
        passes = float(trial.passes[places, at_gate, at_count].mean())
        if passes > budget:
            continue
        cost = {
            "views": views,
            "n_views": count,
            "adaptive": gate is not None,
            **({"gate": gate} if gate else {}),
        }
        for (at_alpha, alpha), (at_roles, roles) in itertools.product(
            enumerate(_ALPHAS), enumerate(_ROLE_SETS)
        ):
            merit = _merit(gains[:, at_alpha, at_gate, at_count, at_roles])
            choices.append(_Choice(merit, passes, {**cost, "alpha": alpha, "roles": list(roles)}))
    best = _winner(choices)
    learned = None if best is _NO_TTA else _learned(study, trial, places, best, one_pass)
    return learned if learned and learned.passes <= budget and learned.merit > best.merit else best


def _learned(study: Study, trial: _Trial, places: Places, best: _Choice, one_pass: Run) -> _Choice | None:
    """Partial-LR in place of STTA, on the views and gate of the best choice."""
    rows = 1 + best.settings["n_views"]
    samples = [trial.of_truth[place] for place in places]
    usable = [sample[:rows] for sample in samples if sample is not None and len(sample) >= rows]
    if len(usable) < len(places) / 2:
        return None
    settings = {name: value for name, value in best.settings.items() if name not in ("alpha", "roles")}
    settings |= {"aggregate": "weighted", "weights": fit_weights(np.hstack(usable))}
    run = study.run_engine(with_settings(trial.engine, **settings), "Partial-LR", places.tolist())
    return _Choice(_merit(study.scorer.gains(run.tallies, one_pass.tallies[places])), run.passes, settings)


def _held_out(study: Study, engine: Engine, folds: Sequence[Places], choices: Sequence[_Choice]) -> Run:
    """Each fold, run with the settings that were chosen without it."""
    runs = [
        study.run_engine(with_settings(engine, **choice.settings), "held-out fold", fold.tolist())
        for fold, choice in zip(folds, choices, strict=True)
    ]
    order = np.argsort(np.concatenate(folds))
    passes = np.average([run.passes for run in runs], weights=[len(fold) for fold in folds])
    return Run(np.concatenate([run.tallies for run in runs])[order], float(passes))


def _config(engine: Engine) -> dict[str, Any]:
    """Every setting, so that the file means the same whatever a later release's defaults are."""
    settings = {name: getattr(engine.settings, name) for name in SETTING_NAMES}
    options = {name: _stored(value) for name, value in engine.options.items()}
    return settings | {name: value for name, value in options.items() if value is not None}


def _stored(value: Any) -> Any:
    """An option as JSON holds it. None for an object, such as a tokenizer, that must be given again."""
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, Set):
        return sorted(value)
    return value if isinstance(value, str | int | float | list | tuple | dict) else None
