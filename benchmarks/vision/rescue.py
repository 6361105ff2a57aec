"""How much of the accuracy that damaged photos lose the default wins back, beside its rivals.

    python -m benchmarks.vision.rescue --data DATA --model microsoft/resnet-50 --answers resnet.jsonl

Each photo runs clean, in each turn, and per round with one kind of plain damage and one of everyday damage.
Answers are kept in the file, so a run can be stopped and taken up. Settings were chosen with --split tuning.
"""

import argparse
import csv
import json
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ImageFilter, ImageOps
from transformers import pipeline

import selecttta
from benchmarks.vision import damage, everyday_damage
from benchmarks.vision.intervals import interval, share_won_back
from selecttta.io import format_table
from selecttta.method.mixing import stta

SPLITS = {"tuning": slice(240), "test": slice(240, None)}
RIVALS = ("mean", "paper", "clean-up")
TURNS = {
    f"turn {angle}": lambda image, _, by=angle: image.rotate(by, expand=True) for angle in (90, 180, 270)
}
FAMILIES = {"plain damage": damage.KINDS, "everyday damage": everyday_damage.KINDS}
damaged = partial(damage.damaged, kinds=TURNS | damage.KINDS | everyday_damage.KINDS)


def photos(data, split):
    """(path, class number) for each photo of a split."""
    folder = Path(data) / "images" / "imagenet"
    with open(folder / "labels.tsv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    order = np.random.default_rng(0).permutation(len(rows))[SPLITS[split]]
    return [(folder / rows[at]["file"], int(rows[at]["label_index"])) for at in order]


def cleaned_up(image):
    """The obvious rival: one fixed clean-up in front of the model."""
    return ImageOps.autocontrast(image.filter(ImageFilter.MedianFilter(3)), cutoff=0.5)


def answers(engine, image, truth, *, with_clean_up):
    """Whether each method is right. The mean and the paper's STTA mix the views that the default ran."""
    [outcome] = engine.run([engine.adapter.read(image)])
    evidence = outcome.evidence
    plain = selecttta.Evidence.begin(evidence.head, selecttta.Judge(), evidence.rows, np.zeros(1))
    mixes = {
        "one pass": evidence.original,
        "default": outcome.probabilities,
        "mean": evidence.mean(),
        "paper": stta(plain, engine.settings) if outcome.views else evidence.original,
    }
    if with_clean_up:
        mixes["clean-up"] = engine.adapter.run_views([engine.adapter.read(cleaned_up(image))])[0].raw
    right = {method: 100 * int(scores.argmax() == truth) for method, scores in mixes.items()}
    return right | {"passes": outcome.passes, "views": [view.name for view in outcome.views]}


def kind_for(number, round_, kinds=damage.KINDS):
    return list(kinds)[(number + 4 * round_) % len(kinds)]


def cases_of(count, rounds):
    """Per group, each photo's cases: its number and a kind of damage."""
    groups = {"clean": ["clean"], "turned": TURNS}
    groups = {
        name: [[(number, kind) for kind in kinds] for number in range(count)]
        for name, kinds in groups.items()
    }
    for name, kinds in FAMILIES.items():
        groups[name] = [
            [(number, kind_for(number, at, kinds)) for at in range(rounds)] for number in range(count)
        ]
    return groups


def collect(arguments, chosen, groups):
    """Per case, what `answers` gives."""
    lines = arguments.answers.read_text().splitlines() if arguments.answers.exists() else []
    found = {(number, kind): row for number, kind, row in map(json.loads, lines)}
    classifier = pipeline("image-classification", model=arguments.model)
    engine = selecttta.wrap(classifier, adaptive=not arguments.every_view).engine
    wanted = {case for cases in groups.values() for each in cases for case in each}
    with open(arguments.answers, "a") as file:
        for number, kind in sorted(wanted - found.keys()):
            path, truth = chosen[number]
            row = answers(engine, damaged(path, kind), truth, with_clean_up=kind not in ("clean", *TURNS))
            found[number, kind] = row
            print(json.dumps([number, kind, row]), file=file, flush=True)
    return found


def report(found, groups):
    def scores(cases, method):
        """`[photos, rounds]`"""
        return np.array([[found[case].get(method, np.nan) for case in each] for each in cases], float)

    both = zip(groups["plain damage"], groups["everyday damage"], strict=True)
    groups = groups | {"all damage": [plain + everyday for plain, everyday in both]}
    drawn = [case for each in groups["all damage"] for case in each]
    kinds = [kind for family in FAMILIES.values() for kind in family if kind != "turned"]
    by_kind = {kind: [[case] for case in drawn if case[1] == kind] for kind in kinds}
    rows = [["photos", "n", "clean", "one pass", "default", *RIVALS, "fixed", "broken", "won back", "passes"]]
    for name, cases in (groups | by_kind).items():
        clean = scores([[(each[0][0], "clean")] for each in cases], "one pass")[:, 0]
        plain, ours = scores(cases, "one pass"), scores(cases, "default")
        means = [scores(cases, method).mean() for method in ("one pass", "default", *RIVALS)]
        cells = [f"{mean:.1f}".replace("nan", "-") for mean in (clean.mean(), *means)]
        changes = [str(np.sum(ours > plain)), str(np.sum(ours < plain))]
        back = share_won_back(clean, plain.mean(1), ours.mean(1))
        rows.append([name, str(ours.size), *cells, *changes, back, f"{scores(cases, 'passes').mean():.2f}"])
    print(format_table(rows), end="\n\n")
    rows = [["the default less", "one pass", *RIVALS]]
    for name in groups:
        leads = [
            (scores(groups[name], "default") - scores(groups[name], rival)).mean(1) for rival in rows[0][1:]
        ]
        known = [lead[~np.isnan(lead)] for lead in leads]
        rows.append([name, *(f"{interval(lead)}, n={len(lead)}" if len(lead) else "-" for lead in known)])
    print(format_table(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--answers", required=True, type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--photos", type=int, default=360)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--every-view", action="store_true", help="run with adaptive=False")
    arguments = parser.parse_args()
    chosen = photos(arguments.data, arguments.split)[: arguments.photos]
    groups = cases_of(len(chosen), arguments.rounds)
    report(collect(arguments, chosen, groups), groups)


if __name__ == "__main__":
    main()
