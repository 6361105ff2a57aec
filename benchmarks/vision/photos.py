"""Accuracy and cost of TTA for a photo classifier, on clean and degraded photos.

    python -m benchmarks.vision.photos --data DATA --cache FOLDER

Every view of every photo runs once and is stored; each method then replays the stored outputs through
the real engine. Settings were chosen on the first 100 photos (--split tuning), and the figures come
from the other 200.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from safetensors.torch import load_file, save_file
from scipy.stats import binomtest
from tqdm import tqdm
from transformers import pipeline

import selecttta
from selecttta.assembly import build_engine
from selecttta.io.render import format_table
from selecttta_vision.models.adapter import ClassifierAdapter

MODEL = "microsoft/resnet-50"
CONDITIONS = ("clean", "dark", "blurred", "noisy")
SPLITS = {"tuning": slice(100), "test": slice(100, None)}


def photos(data, split):
    """(path, class number) for each photo of a split."""
    folder = Path(data) / "images" / "photos"
    with open(folder / "labels.tsv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [(folder / row["file"], int(row["label_index"])) for row in rows[SPLITS[split]]]


def degraded(path, condition):
    image = Image.open(path).convert("RGB")
    if condition == "dark":
        return image.point(lambda level: round(255 * 0.3 * (level / 255) ** 1.5))
    if condition == "blurred":
        return image.filter(ImageFilter.GaussianBlur(2))
    if condition == "noisy":
        noise = np.random.default_rng(list(path.name.encode())).normal(0, 25, (image.height, image.width, 3))
        return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    return image


def stored_outputs(engine, paths, condition, file):
    """Logits and features, `[photos, 1 + views, ...]`."""
    if not file.exists():
        items = (engine.adapter.read(degraded(path, condition)) for path in paths)
        outcomes = tqdm(engine.run(items), file.stem, len(paths), mininterval=10)
        rows = [(each.evidence.raw[:, :, 0], each.evidence.features[0]) for each in outcomes]
        logits, features = map(torch.stack, zip(*rows, strict=True))
        save_file({"logits": logits, "features": features}, file)
    return load_file(file)


class Replay(selecttta.Adapter):
    """Looks outputs up. An item is (photo, view)."""

    task, outputs = "image-classification", "logits"
    gate = ClassifierAdapter.gate

    def __init__(self, stored):
        self.stored = stored

    def run(self, items):
        return [selecttta.Reading(self.stored["logits"][at], self.stored["features"][at]) for at in items]

    def key(self, item):
        return repr(item).encode()


def replay(stored, **settings):
    """Each photo's label and number of passes under some settings."""
    count, rows, _ = stored["logits"].shape
    views = [lambda item, row=row: (item[0], row) for row in range(1, rows)]
    engine = build_engine(Replay(stored), views=views, **settings)
    outcomes = list(engine.run([(photo, 0) for photo in range(count)]))
    return np.array([[int(each.probabilities.argmax()), each.passes] for each in outcomes]).T


def with_interval(hits, trials):
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return f"{hits}/{trials} = {hits / trials:.0%} ({low:.0%} to {high:.0%})"


def print_accuracy(stored, truth, conditions):
    methods = {
        "one pass": {"n_views": 0},
        "mean": {"aggregate": "mean", "adaptive": False},
        "STTA, every view": {"adaptive": False},
        "default": {},
        "first view only": {"n_views": 1},
    }
    answers = {name: replay(stored, **settings) for name, settings in methods.items()}
    right = {name: labels == truth for name, (labels, _) in answers.items()}
    rows = [["photos", *methods, "default fixed", "default broke", "sign test p", "default passes"]]
    for name in [*dict.fromkeys(conditions), "all"]:
        part = (conditions == name) | (name == "all")
        change = right["default"][part].astype(int) - right["one pass"][part]
        fixed, broke = int((change > 0).sum()), int((change < 0).sum())
        chance = binomtest(fixed, fixed + broke).pvalue if fixed + broke else 1
        scores = [f"{100 * hits[part].mean():.1f}" for hits in right.values()]
        passes = answers["default"][1][part].mean()
        rows.append([name, *scores, str(fixed), str(broke), f"{chance:.2f}", f"{passes:.2f}"])
    print(format_table(rows))


def print_gates(stored, gates):
    plain, _ = replay(stored, n_views=0)
    exhaustive, _ = replay(stored, adaptive=False)
    changed = exhaustive != plain
    rows = [["gate", "passes", "photos with views", "label changes kept (95% interval)"]]
    for gate in gates:
        labels, passes = replay(stored, gate=gate)
        kept = with_interval(int((labels == exhaustive)[changed].sum()), int(changed.sum()))
        rows.append([f"{gate:g}", f"{passes.mean():.2f}", f"{(passes > 1).mean():.1%}", kept])
    print(format_table(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--cache", required=True, type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--views", default="flip_zoom")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--gates", nargs="+", type=float)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    engine = selecttta.wrap(pipeline("image-classification", model=MODEL), views=arguments.views).engine
    exhaustive = replace(engine, settings=replace(engine.settings, adaptive=False))
    paths, truth = zip(*photos(arguments.data, arguments.split), strict=True)
    parts = []
    for condition in arguments.conditions:
        file = arguments.cache / f"{arguments.views}-{arguments.split}-{condition}.safetensors"
        parts.append(stored_outputs(exhaustive, paths, condition, file))
    stored = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    print_accuracy(stored, np.tile(truth, len(parts)), np.repeat(arguments.conditions, len(paths)))
    print()
    print_gates(stored, arguments.gates or [engine.settings.gate])


if __name__ == "__main__":
    main()
