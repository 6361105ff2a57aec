"""Score every method on the paper's seven tasks. Run finetune.py first, and reproduce_tables.py after."""

import json
from pathlib import Path

import numpy as np

import selecttta
from benchmarks.text.common import parser, read_split
from benchmarks.text.damage import damaged
from benchmarks.text.finetune import EPOCHS, HELD_OUT
from selecttta.assembly import with_settings
from selecttta.evaluation.cache import cached
from selecttta.evaluation.learned import fit_weights
from selecttta.evaluation.study import open_study
from selecttta_text.models.choice import load_pipeline

VIEWS_PER_OPERATION = 4


def partial_lr(pipe, inputs, labels, cache):
    study = open_study(inputs, targets=labels, model=pipe, preset="paper")
    with cached(study.engine, cache, study.probe) as engine:
        pairs = study.outcomes(engine, "Partial-LR")
        return fit_weights(
            np.hstack([study.scorer.of_truth(each.evidence, target) for [each], target in pairs])
        )


def score_task(task, arguments):
    """For each condition and method, whether each example came out right."""
    pipe, folder = load_pipeline(str(arguments.models / task)), arguments.out / task
    folder.mkdir(parents=True, exist_ok=True)
    cache = folder / "cache.sqlite"
    fit_inputs, fit_labels = (part[:HELD_OUT] for part in read_split(arguments.data, task, "train"))
    inputs, labels = (part[: arguments.sample] for part in read_split(arguments.data, task))
    weights = partial_lr(pipe, fit_inputs, fit_labels, cache)
    scores = {}
    for condition, alter in {
        "damaged": lambda given: damaged(given, "typos"),
        "clean": lambda given: given,
    }.items():
        is_clean = condition == "clean"
        data = {"data": list(map(alter, inputs)), "targets": labels, "model": pipe}
        report = selecttta.ablate(
            **data, out=folder, n_views=None if is_clean else [16], seeds=arguments.seeds
        )
        found = {f"{result.group}/{result.name}": result.values.tolist() for result in report.results}
        tuned = selecttta.tune(
            list(map(alter, fit_inputs)), targets=fit_labels, model=pipe, cache=cache, budget=17
        )
        methods = {
            "/Partial-LR": {"preset": "paper", "aggregate": "weighted", "weights": weights},
            "/repair": {"preset": "default", "views": "repair"},
            "/tuned": tuned.config,
        }
        if is_clean:
            policy = {"preset": "paper", "n_views": VIEWS_PER_OPERATION}
            methods |= {f"policy/{number}": {**policy, "views": f"policy{number}"} for number in range(1, 6)}
            methods["/swap_pair"] = {"preset": "paper", "views": "swap_pair"}
        study = open_study(**data)
        with cached(study.engine, cache, study.probe) as engine:
            for name, settings in methods.items():
                run = study.run_engine(with_settings(engine, **settings), name)
                found[name] = study.scorer.values(run.tallies).tolist()
        scores[condition] = {"right": found, "roles": report.roles, "tuned": tuned.advice}
        print(task, condition, report.verdict, tuned.advice, sep="\n  ", flush=True)
    (folder / "scores.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--models", type=Path, default=Path("out/models"))
    options.add_argument("--out", type=Path, default=Path("out/reproduction"))
    options.add_argument("--sample", type=int, default=500, help="most examples scored per task")
    options.add_argument("--seeds", type=int, nargs="+", default=[0])
    options.add_argument("--tasks", nargs="+", default=list(EPOCHS))
    arguments = options.parse_args()
    for task in arguments.tasks:
        score_task(task, arguments)
