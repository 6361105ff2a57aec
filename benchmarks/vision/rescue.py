"""How much of the accuracy that damaged photos lose the default wins back, beside its rivals.

    python -m benchmarks.vision.rescue --data DATA --model microsoft/resnet-50 --answers resnet.jsonl

Each photo runs clean, turned, and with one more kind of damage per round, the kinds taking turns. Answers
are kept in the file, so a run can be stopped and taken up. Settings were chosen with --split tuning.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from PIL import ImageFilter, ImageOps
from transformers import pipeline

import selecttta
from benchmarks.vision.damage import KINDS, damaged
from benchmarks.vision.intervals import interval, share_won_back
from selecttta.io import format_table
from selecttta.method.mixing import stta

SPLITS = {"tuning": slice(240), "test": slice(240, None)}
RIVALS = ("mean", "paper", "clean-up")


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


def kind_for(number, round_):
    return list(KINDS)[(number + 4 * round_) % len(KINDS)]


def collect(arguments):
    """Per (photo, kind), what `answers` gives."""
    lines = arguments.answers.read_text().splitlines() if arguments.answers.exists() else []
    found = {(number, kind): row for number, kind, row in map(json.loads, lines)}
    classifier = pipeline("image-classification", model=arguments.model)
    engine = selecttta.wrap(classifier, adaptive=not arguments.every_view).engine
    with open(arguments.answers, "a") as file:
        for number, (path, truth) in enumerate(photos(arguments.data, arguments.split)[: arguments.photos]):
            own = [kind_for(number, round_) for round_ in range(arguments.rounds)]
            for kind in ("clean", *own, "turned") if number < arguments.damaged else ("clean",):
                with_clean_up = kind in own
                if (number, kind) not in found or (with_clean_up and "clean-up" not in found[number, kind]):
                    row = answers(engine, damaged(path, kind), truth, with_clean_up=with_clean_up)
                    found[number, kind] = row
                    print(json.dumps([number, kind, row]), file=file, flush=True)
    return found


def report(found, all_photos, count, rounds):
    def scores(cases, method):
        """`[photos, rounds]`"""
        return np.array([[found[case].get(method, np.nan) for case in each] for each in cases], float)

    drawn = [[(number, kind_for(number, round_)) for round_ in range(rounds)] for number in range(count)]
    groups = {"clean": [[(number, "clean")] for number in range(all_photos)]}
    groups["turned"] = [[(number, "turned")] for number in range(count)]
    for kind in list(KINDS)[1:]:
        groups[kind] = [[case] for each in drawn for case in each if case[1] == kind]
    groups["all damage"] = drawn
    rows = [["photos", "n", "clean", "one pass", "default", *RIVALS, "fixed", "broken", "won back", "passes"]]
    for name, cases in groups.items():
        clean = scores([[(each[0][0], "clean")] for each in cases], "one pass")[:, 0]
        plain, ours = scores(cases, "one pass"), scores(cases, "default")
        means = [scores(cases, method).mean() for method in ("one pass", "default", *RIVALS)]
        cells = [f"{mean:.1f}".replace("nan", "-") for mean in (clean.mean(), *means)]
        changes = [str(np.sum(ours > plain)), str(np.sum(ours < plain))]
        back = share_won_back(clean, plain.mean(1), ours.mean(1))
        rows.append([name, str(ours.size), *cells, *changes, back, f"{scores(cases, 'passes').mean():.2f}"])
    print(format_table(rows), end="\n\n")
    rows = [["the default less", "one pass", *RIVALS]]
    for name in ("clean", "turned", "all damage"):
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
    parser.add_argument("--damaged", type=int, default=360, help="how many of the photos get damage")
    parser.add_argument("--every-view", action="store_true", help="run with adaptive=False")
    arguments = parser.parse_args()
    count = len(photos(arguments.data, arguments.split)[: arguments.photos])
    report(collect(arguments), count, min(count, arguments.damaged), arguments.rounds)


if __name__ == "__main__":
    main()
