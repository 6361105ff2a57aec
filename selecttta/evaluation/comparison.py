"""The `evaluate` command: one pass against TTA on labelled data."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np

from selecttta import registry
from selecttta.assembly import with_settings
from selecttta.errors import unknown
from selecttta.evaluation.figures import CURVE, Result
from selecttta.evaluation.report import PathOrNone, Report
from selecttta.evaluation.study import Run, Study, open_study
from selecttta.evaluation.sweep import RoleCounts, doublings, mean_passes, most_views, tally_engines
from selecttta.provenance import check_outputs
from selecttta.settings import MAX_VIEWS


def evaluate(
    data: Any,
    *,
    methods: Sequence[str] | None = None,
    json: PathOrNone = None,
    csv: PathOrNone = None,
    report: PathOrNone = None,
    **options: Any,
) -> Report:
    """Measure whether TTA helps a model, and what it costs.

    Args:
        data: A labelled file or folder, or a list of inputs whose labels are given as `targets=`.
        methods: Aggregators, which run on every view, and presets to show beside "single" (one pass)
            and "selecttta" (the given settings). By default mean, max and vote.
        json, csv, report: Files to write the figures and the HTML page to.
        options: `model`, `sample`, `threshold`, `threshold_label`, and the keywords of `wrap`.
    """
    check_outputs((json, csv, report), data, options)
    study = open_study(data, **options)
    engine, presets = study.engine, registry.presets(study.engine.adapter.task)
    if methods is None:
        methods = ("mean", "max") if engine.adapter.outputs == "values" else ("mean", "max", "vote")
    for method in set(methods) - {*presets, *registry.aggregators()}:
        raise unknown("method", method, [*registry.aggregators(), *presets])

    engines = {"single": with_settings(engine, n_views=0), "selecttta": engine}
    engines |= {name: with_settings(engine, name) for name in methods if name in presets}
    for each in engines.values():
        next(each.run([study.probe]))  # Start-up costs are no part of the times.
    runs = {"single": study.run_engine(engines.pop("single"), "single", timed=True)}
    for name, each in engines.items():
        against = runs["single"] if name == "selecttta" else None
        runs[name] = study.run_engine(each, name, against=against, timed=True)
    results = [study.result("", name, [run], runs["single"]) for name, run in runs.items()]
    roles = RoleCounts()
    if (aggregates := [name for name in methods if name not in presets]) and most_views(engine):
        results += _on_every_view(study, aggregates, runs["single"], roles)
    made = study.report(
        "Does TTA help?", results, runs["single"], runs["selecttta"], engine, roles=roles.shares()
    )
    made.save(json=json, csv=csv, html=report, data=data)
    return made


def _on_every_view(study: Study, aggregates: Sequence[str], one_pass: Run, roles: RoleCounts) -> list[Result]:
    """The aggregators share one exhaustive run, which also gives each its curve over fewer views."""
    exhaustive = with_settings(study.engine, adaptive=False)
    names = list(dict.fromkeys(["stta", *aggregates]))
    engines = [with_settings(exhaustive, aggregate=name) for name in names]
    counts = doublings(most_views(exhaustive))
    and_all = [*counts, MAX_VIEWS]  # A repair may make more copies than it expects to.
    tallies, passes, most_run = [], [], 0
    for parts, target in study.outcomes(exhaustive, "every view"):
        tallies.append(tally_engines(parts, engines, and_all, study.scorer, target))
        passes.append(mean_passes(parts, and_all))
        roles.add(parts, counts[-1])
        most_run = max(most_run, *(part.n_views for part in parts))
    counts = counts[: bisect.bisect_left(counts, most_run) + 1]  # The curves would go on flat.
    table, costs = np.array(tallies), np.mean(passes, axis=0)
    whole, curves = [], []
    for column, name in enumerate(names):
        for row, count in enumerate(counts):
            run = [Run(table[:, row, column], costs[row])]
            curves.append(
                study.result(CURVE, f"{name}, {count}", run, one_pass, aggregate=name, n_views=count)
            )
        whole.append(study.result("", name, [Run(table[:, -1, column], costs[-1])], one_pass))
    return whole + curves
