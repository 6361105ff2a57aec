"""Print the tables of docs/reproduction.md from the scores that reproduce.py saved."""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.text.finetune import EPOCHS as TASKS
from selecttta.evaluation.paired import compare

ONE_PASS, STTA = "/single", "/selecttta"
METHODS = {
    "Mean": "aggregator/mean",
    "Max": "aggregator/max",
    "Hard Vote": "aggregator/vote",
    "Smote": "aggregator/smote",
    "Partial-LR": "/Partial-LR",
    "`paper`": STTA,
    "`repair`": "/repair",
    "tuned": "/tuned",
}


class Scores:
    def __init__(self, saved, condition):
        self.right = {task: saved[task][condition]["right"] for task in TASKS}

    def differences(self, task, method, baseline=ONE_PASS):
        return 100 * (np.array(self.right[task][method]) - self.right[task][baseline])

    def mean(self, method, baseline=ONE_PASS):
        """The seven-task mean, with the normal interval of a mean of paired means."""
        parts = [self.differences(task, method, baseline) for task in TASKS]
        mean = np.mean([part.mean() for part in parts])
        error = np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts)) / len(parts)
        return f"{mean:+.2f} [{mean - 1.96 * error:+.2f}, {mean + 1.96 * error:+.2f}]"

    def on_task(self, task, method, baseline=ONE_PASS):
        [change] = compare(np.array(self.right[task][method]), np.array(self.right[task][baseline]))
        return f"{100 * change.mean:+.2f} [{100 * change.low:+.2f}, {100 * change.high:+.2f}]"

    def group(self, name):
        return [key for key in self.right["sst2"] if key.startswith(name + "/")]


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")


def main_table(title, scores):
    accuracy = [100 * np.mean(scores.right[task][ONE_PASS]) for task in TASKS]
    rows = [["one pass", *(f"{each:.1f}" for each in accuracy), f"{np.mean(accuracy):.2f}"]]
    for name, key in METHODS.items():
        rows.append(
            [name, *(f"{scores.differences(task, key).mean():+.1f}" for task in TASKS), scores.mean(key)]
        )
    table(title, ["", *TASKS, "mean [95% interval]"], rows)


def ablations(clean):
    policies = [*clean.group("policy"), STTA]
    table(
        "Policies", ["policy", "change"], [[str(at), clean.mean(key)] for at, key in enumerate(policies, 1)]
    )
    singles = [f"roles/{role}" for role in ("gold", "bonus", "potential", "risk")]
    for title, keys in {
        "Selection": clean.group("selection"),
        "Roles": singles,
        "Weight": clean.group("alpha"),
    }.items():
        rows = [[key.split("/")[1], clean.mean(key), clean.mean(key, STTA)] for key in keys]
        table(title, ["", "against one pass", "against STTA"], rows)
    names = ("stta", "mean", "max")
    rows = [
        [str(n), *(clean.mean(f"number of views/{name}, {n}") for name in names)]
        for n in (1, 2, 4, 8, 16, 32)
    ]
    table("Number of views", ["views", *names], rows)
    contrasts = [
        ("selection/similarity only", "selection/confidence only"),
        *itertools.pairwise(singles),
        *((f"number of views/{name}, 32", f"number of views/{name}, 2") for name in names),
    ]
    rows = [[f"{one} - {other}", clean.mean(one, other)] for one, other in contrasts]
    on_tasks = [("rte", STTA), ("mrpc", STTA), ("mrpc", "/swap_pair"), ("rte", "/swap_pair")]
    on_tasks += [("trec_fine", METHODS[name]) for name in ("Max", "Smote", "Mean", "`paper`")]
    rows += [[f"{task}: {key}", clean.on_task(task, key)] for task, key in on_tasks]
    table("Contrasts", ["", "difference"], rows)
    accuracy = [np.mean(clean.right[task][ONE_PASS]) for task in TASKS]
    print(
        "\naccuracy against gain:",
        spearmanr(accuracy, [clean.differences(task, STTA).mean() for task in TASKS]),
    )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--out", type=Path, default=Path("out/reproduction"))
    folder = options.parse_args().out
    saved = {task: json.loads((folder / task / "scores.json").read_text()) for task in TASKS}
    for condition in ("clean", "damaged"):
        main_table(condition.capitalize(), Scores(saved, condition))
    ablations(Scores(saved, "clean"))
    for role in saved["sst2"]["clean"]["roles"]:
        print(
            role,
            f"is empty for {np.mean([saved[task]['clean']['roles'][role]['empty'] for task in TASKS]):.1%}",
        )
    for task, condition in itertools.product(TASKS, ("clean", "damaged")):
        print(task, condition, saved[task][condition]["tuned"])
