"""The `ablate` command: which parts of STTA matter for a model?"""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from selecttta import registry
from selecttta.assembly import with_settings
from selecttta.errors import OptionError, unknown
from selecttta.evaluation.cache import cached
from selecttta.evaluation.figures import CURVE, Result
from selecttta.evaluation.origin import settings_record
from selecttta.evaluation.paired import compare, parts_of_mean
from selecttta.evaluation.report import Report
from selecttta.evaluation.study import Run, Study, open_study
from selecttta.evaluation.sweep import (
    RoleCounts,
    doublings,
    kept_views,
    mean_passes,
    most_views,
    tally_altered,
    tally_blends,
    tally_engines,
)
from selecttta.evaluation.traces import kinds_of
from selecttta.familiarity import Familiarity
from selecttta.io import write_csv
from selecttta.method.engine import Engine
from selecttta.method.judge import Judge
from selecttta.method.roles import Floats
from selecttta.outcome import Outcome, ViewRun
from selecttta.provenance import check_outputs
from selecttta.settings import ROLES, SETTING_NAMES, Settings, load_config

Roles = tuple[str, ...]
EVERY_ROLE_SET = [roles for size in range(1, 5) for roles in itertools.combinations(ROLES, size)]
_SELECTIONS = {
    "confidence only": ("gold", "bonus"),
    "similarity only": ("gold", "potential"),
    "all views": ROLES,
}
_JUDGES = {"original": Judge(), "familiarity": Familiarity()}
_EVERY_VIEW: dict[str, Any] = {"adaptive": False, "aggregate": "stta", "keep_label": False}
_MOST_VIEWS = 32
_CELLS_AT_ONCE = 256
_FILES = ("report.html", "results.json", "results.csv", "grid.csv", "cache.sqlite")


class _Cell(NamedTuple):
    alpha: float
    n_views: int
    roles: Roles | None
    """None is the control: as many views as the base roles keep, picked at random."""


@dataclass(frozen=True)
class _Grid:
    alphas: list[float]
    counts: list[int]
    role_sets: list[Roles]
    base: _Cell
    aggregates: Sequence[str]
    judges: Sequence[str]

    @property
    def cells(self) -> list[_Cell]:
        return list(
            itertools.starmap(_Cell, itertools.product(self.alphas, self.counts, [*self.role_sets, None]))
        )


class _Altered(NamedTuple):
    """One example's tally and passes under another judge, or with only some kinds of view."""

    judged: dict[str, tuple[Floats, float]]
    by_kind: dict[tuple[str | None, bool], tuple[Floats, float]]
    """With only a kind (True) or without it (False). None stands for the kinds that the example lacks."""


class _Sweep(NamedTuple):
    """One seed's run. The first axis is the examples."""

    values: Floats
    """The headline figure in every cell."""
    parts: Floats
    """Of the headline over all examples, in every cell. They are the values, unless those have weights."""
    tallies: dict[_Cell, Floats]
    """In the cells that the tables show."""
    aggregated: Floats
    passes: dict[int, float]
    altered: list[_Altered]


def ablate(
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    roles: Sequence[str | Sequence[str]] | None = None,
    n_views: int | Sequence[int] | None = None,
    alphas: Sequence[float] = (0.0, 0.25, 0.5, 0.75, 0.9),
    seeds: Sequence[int] = (0,),
    aggregates: Sequence[str] | None = None,
    judges: Sequence[str] = tuple(_JUDGES),
    policies: Sequence[str] = (),
    **options: Any,
) -> Report:
    """Vary each part of STTA on labelled data, with every view run.

    The task names the preset to start from, unless `preset` does: "default" is what `wrap` gives.

    Args:
        data: As for `evaluate`.
        out: A folder for report.html, results.json, results.csv, grid.csv and the cache of outputs.
        roles: Role sets, such as "gold+bonus". By default all fifteen.
        n_views: Counts of views. By default 1, 2, 4 and so on up to 32.
        alphas: Weights of the original.
        seeds: Each costs one more run; the figures are their means.
        aggregates: Rivals of STTA. By default mean, max, vote and smote.
        judges: What similarity is measured to: "original", or "familiarity" for what the model knows.
        policies: Other view sets, such as "policy1" or "swap+delete". Each costs one more run per seed.
        options: `model`, `targets`, `sample`, and the keywords of `wrap` that set the starting point.
    """
    n_views = [n_views] if isinstance(n_views, int) else n_views
    roles = [roles] if isinstance(roles, str) else roles
    named = EVERY_ROLE_SET if roles is None else [_split(each) for each in roles]
    role_sets = [Settings(roles=each).roles for each in named]
    for name, values in {"n_views": n_views or (), "alpha": alphas, "seed": seeds}.items():
        for value in values:
            Settings(**{name: value})  # type: ignore[arg-type]
    if not seeds or 0 in (n_views or ()):
        raise OptionError("ablate needs at least one seed, and counts of views from 1 up")
    for judge in set(judges) - _JUDGES.keys():
        raise unknown("judge", judge, _JUDGES)
    seeds = list(dict.fromkeys(seeds))
    if out is not None and os.path.isdir(out):
        check_outputs([Path(out, name) for name in _FILES], data, options)
    study = open_study(data, **options)
    # The task's starting point lies under the config and the keywords, as a preset does.
    given = (load_config(options["config"]) if options.get("config") else {}) | {
        name: value for name, value in options.items() if value is not None
    }
    if preset := given.get("preset", registry.tasks()[study.engine.adapter.task].ablated):
        chosen = {name: given[name] for name in SETTING_NAMES if name in given}
        study.engine = with_settings(study.engine, preset, **chosen)
    if aggregates is None:
        has_classes = study.engine.adapter.outputs != "values"
        aggregates = ("mean", "max", *["vote"] * has_classes, "smote")
    folder = None if out is None else Path(out)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    start = with_settings(study.engine, **_EVERY_VIEW)
    grid = _grid(start, role_sets, n_views, alphas, aggregates, judges)
    others: dict[str, dict[str, Any]] = {
        name: {"views": _split(name), "n_views": grid.base.n_views} for name in policies
    }
    for each in others.values():
        with_settings(start, **each)  # Views must meet the adapter before the cache does.
    with cached(study.engine, folder and folder / "cache.sqlite", study.probe) as main:
        if grid.base.n_views < most_views(main):
            main = with_settings(main, n_views=grid.base.n_views)
        engine = with_settings(main, **_EVERY_VIEW)
        one_pass = study.run_engine(with_settings(main, n_views=0), "one pass")
        shown, role_counts = _shown(grid, role_sets), RoleCounts()
        if engine.settings != main.settings:
            shown.insert(0, ("", "stta", grid.base))
        sweeps = [_sweep(study, engine, seed, grid, shown, role_counts) for seed in seeds]
        wrapped = [
            study.run_engine(with_settings(main, seed=seed), f"seed {seed}", against=one_pass)
            for seed in seeds
        ]
        results = [
            study.result("", "single", [one_pass], one_pass),
            study.result("", "selecttta", wrapped, one_pass, **_named(main)),
            *_results(study, grid, shown, sweeps, one_pass),
            *_altered_results(study, grid, sweeps, one_pass),
        ]
        for name, each in others.items():
            runs = [study.run_engine(with_settings(engine, seed=seed, **each), name) for seed in seeds]
            results.append(study.result("policy", name, runs, one_pass))
    title, first = "Which parts of STTA matter?", with_settings(main, seed=seeds[0])
    report = study.report(title, results, one_pass, wrapped[0], first, seeds, roles=role_counts.shares())
    if folder:
        report.save(
            json=folder / "results.json", csv=folder / "results.csv", html=folder / "report.html", data=data
        )
        _write_grid(folder / "grid.csv", study, grid, sweeps, one_pass)
    return report


def _split(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(re.split("[+,]", names) if isinstance(names, str) else names)


def _grid(
    engine: Engine,
    role_sets: list[Roles],
    counts: Sequence[int] | None,
    alphas: Sequence[float],
    aggregates: Sequence[str],
    judges: Sequence[str],
) -> _Grid:
    available = most_views(with_settings(engine, n_views=max(counts or [_MOST_VIEWS])))
    if not available:
        raise OptionError("these settings make no views, so there is nothing to ablate")
    settings = engine.settings
    base = _Cell(settings.alpha, min(most_views(engine) or available, available), settings.roles)
    wanted = {min(count, available) for count in counts or doublings(available)}
    every_set = dict.fromkeys([*role_sets, settings.roles, *_SELECTIONS.values()])
    return _Grid(
        sorted({*alphas, base.alpha}),
        sorted({*wanted, base.n_views}),
        list(every_set),
        base,
        aggregates,
        judges,
    )


def _shown(grid: _Grid, role_sets: list[Roles]) -> list[tuple[str, str, _Cell]]:
    """The group, name and cell of each row, with one thing varied at a time."""
    base = grid.base
    selections = {"both (STTA)": base.roles, **_SELECTIONS, "random subset, same size": None}
    return [
        *(("selection", name, base._replace(roles=roles)) for name, roles in selections.items()),
        *(("roles", "+".join(roles), base._replace(roles=roles)) for roles in role_sets),
        *(("alpha", f"{alpha:g}", base._replace(alpha=alpha)) for alpha in grid.alphas),
        *((CURVE, f"stta, {count}", base._replace(n_views=count)) for count in grid.counts),
    ]


def _rival_counts(grid: _Grid) -> list[int]:
    """Rivals are mixed one count at a time, so a long list of counts is thinned for them."""
    thinned = {*doublings(grid.counts[-1]), grid.base.n_views}
    return [count for count in grid.counts if len(grid.counts) <= 8 or count in thinned]


def _named(engine: Engine) -> dict[str, Any]:
    settings = settings_record(engine) | {"n_views": most_views(engine)}
    return {name: settings[name] for name in ("aggregate", "n_views", "alpha")}


def _sweep(
    study: Study,
    engine: Engine,
    seed: int,
    grid: _Grid,
    shown: list[tuple[str, str, _Cell]],
    role_counts: RoleCounts,
) -> _Sweep:
    base = with_settings(engine, seed=seed, n_views=grid.base.n_views)
    engine = with_settings(base, n_views=grid.counts[-1])
    rivals = [with_settings(engine, aggregate=name) for name in grid.aggregates]
    place_of = {cell: place for place, cell in enumerate(grid.cells)}
    places = [place_of[cell] for _, _, cell in shown]
    scorer, rng, rival_counts = study.scorer, np.random.default_rng(seed), _rival_counts(grid)
    base_roles = list(map(set, grid.role_sets)).index(set(grid.base.roles or ()))
    values, weights, tallies, passes, altered = [], [], [], [], []
    aggregated: list[Any] = []

    def kept_with_control(part: Outcome) -> Any:
        kept = kept_views(part, grid.counts, grid.role_sets)
        control = kept[:, [base_roles]]
        for row, count in zip(control, grid.counts, strict=True):
            rng.shuffle(row[0, :count])
        return np.hstack([kept, control])

    for parts, target in study.outcomes(engine, f"every view, seed {seed}"):
        kept = list(map(kept_with_control, parts))
        table = tally_blends(parts, kept, grid.counts, grid.alphas, scorer, target).reshape(len(place_of), -1)
        values.append(scorer.values(table))
        weights.append(scorer.weights(table))
        tallies.append(table[places])
        aggregated.append(tally_engines(parts, rivals, rival_counts, scorer, target) if rivals else [])
        passes.append(mean_passes(parts, grid.counts))
        altered.append(_alter(partial(tally_altered, parts, base, scorer, target), parts, grid))
        role_counts.add(parts, grid.base.n_views)
    cells = np.array(values)
    return _Sweep(
        cells,
        cells if weights[0] is None else parts_of_mean(cells.T, np.array(weights).T).T,
        dict(zip((cell for _, _, cell in shown), np.stack(tallies, axis=1), strict=True)),
        np.array(aggregated),
        dict(zip(grid.counts, np.mean(passes, axis=0), strict=True)),
        altered,
    )


def _alter(tally: Callable[..., tuple[Floats, float]], parts: Sequence[Outcome], grid: _Grid) -> _Altered:
    def keeps(kind: str | None, is_only: bool, view: ViewRun) -> bool:
        return (kind in kinds_of(view)) == is_only

    views = (view for part in parts for view in part.views[: grid.base.n_views])
    kinds = [None, *dict.fromkeys(kind for view in views for kind in kinds_of(view))]
    return _Altered(
        {name: tally(judge=_JUDGES[name]) for name in grid.judges},
        {each: tally(keeps=partial(keeps, *each)) for each in itertools.product(kinds, (False, True))},
    )


def _results(
    study: Study, grid: _Grid, shown: list[tuple[str, str, _Cell]], sweeps: list[_Sweep], one_pass: Run
) -> list[Result]:
    results = []
    for group, name, cell in shown:
        runs = [Run(sweep.tallies[cell], sweep.passes[cell.n_views]) for sweep in sweeps]
        settings = {"aggregate": "stta", "n_views": cell.n_views, "alpha": cell.alpha}
        results.append(study.result(group, name, runs, one_pass, **settings))
    for (column, name), (row, count) in itertools.product(
        enumerate(grid.aggregates), enumerate(_rival_counts(grid))
    ):
        runs = [Run(sweep.aggregated[:, row, column], sweep.passes[count]) for sweep in sweeps]
        results.append(study.result(CURVE, f"{name}, {count}", runs, one_pass, aggregate=name, n_views=count))
        if count == grid.base.n_views:
            results.append(replace(results[-1], group="aggregator", name=name))
    return results


def _altered_results(study: Study, grid: _Grid, sweeps: list[_Sweep], one_pass: Run) -> list[Result]:
    def result(group: str, name: str, pick: Callable[[_Altered], tuple[Floats, float]]) -> Result:
        columns = (zip(*map(pick, sweep.altered), strict=True) for sweep in sweeps)
        runs = [Run(np.array(tallies), float(np.mean(passes))) for tallies, passes in columns]
        return study.result(group, name, runs, one_pass)

    def judged(name: str, example: _Altered) -> tuple[Floats, float]:
        return example.judged[name]

    def of_kind(kind: str | None, is_only: bool, example: _Altered) -> tuple[Floats, float]:
        return example.by_kind.get((kind, is_only), example.by_kind[None, is_only])

    found = Counter(kind for sweep in sweeps for each in sweep.altered for kind, _ in each.by_kind if kind)
    results = [result("judge", "its own", partial(of_kind, None, False))] if grid.judges else []
    results += [result("judge", name, partial(judged, name)) for name in grid.judges]
    for (kind, _), (word, is_only) in itertools.product(
        found.most_common(), [("without", False), ("only", True)]
    ):
        results.append(result("kind of view", f"{word} {kind}", partial(of_kind, kind, is_only)))
    return results


def _write_grid(path: Path, study: Study, grid: _Grid, sweeps: list[_Sweep], one_pass: Run) -> None:
    scorer, rows = study.scorer, []
    plain, plain_parts = scorer.values(one_pass.tallies), study.parts(one_pass.tallies)
    for start in range(0, len(grid.cells), _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        values = np.array([sweep.values.T[some] for sweep in sweeps])
        parts = np.array([sweep.parts.T[some] for sweep in sweeps])
        changes = compare(values, plain, parts - plain_parts, is_share=scorer.is_share)
        rows += [
            {
                **cell._asdict(),
                "roles": "+".join(cell.roles or ["random subset"]),
                scorer.headline: float(headline),
                **dict(zip(("change", "change_low", "change_high", "p_value"), change, strict=False)),
            }
            for cell, headline, change in zip(grid.cells[some], parts.mean((0, 2)), changes, strict=True)
        ]
    write_csv(path, rows)
