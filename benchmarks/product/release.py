"""This checkout beside another: the same seeds and inputs through each interface, taking turns.

    python -m benchmarks.product.release --data DATA --other ../released

Each checkout runs in a process of its own, and only released names are used.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def text_cases(data):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from transformers import pipeline

    import selecttta

    def rows(name):
        path = next(each for each in (data / "text" / name).glob("*.tsv") if each.stem != "train")
        return list(zip(*(line.split("\t") for line in path.read_text().splitlines()[1:]), strict=True))

    def scores(wrapped, texts):
        return [each["score"] for row in wrapped(texts, top_k=None) for each in row]

    (clean, labels), typos = rows("sst2"), list(rows("sst2_typos")[0])
    pipe = pipeline("text-classification", model=SENTIMENT)
    estimator = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(clean, labels)
    paper = {"model": estimator, "targets": labels[:60], "views": "policy6"}
    predictor = selecttta.Predictor(estimator, preset="paper")
    return {
        "text pipeline, repair": partial(scores, selecttta.wrap(pipe, views="repair"), typos[:12]),
        "text pipeline, paper": partial(scores, selecttta.wrap(pipe, preset="paper"), list(clean[:2])),
        "estimator, repair": partial(selecttta.wrap(estimator, views="repair").predict_proba, typos[:100]),
        "estimator, paper": partial(selecttta.wrap(estimator, preset="paper").predict_proba, typos[:200]),
        "Predictor": lambda: predictor({"text": typos[:200]})["prediction_score"],
        "evaluate": lambda: selecttta.evaluate(typos[:60], **paper)["max"]["log_loss"],
        "ablate": lambda: [row["log_loss"] for row in selecttta.ablate(typos[:60], **paper)["roles"]],
        "tune": lambda: selecttta.tune(typos[:60], candidates=["policy6"], **paper)["selecttta"]["log_loss"],
    }


def image_cases(data, work):
    import torch
    from PIL import Image
    from torch import nn
    from transformers import pipeline

    import selecttta
    from selecttta_welllog.synthetic import Stroke, generate_log

    torch.manual_seed(0)
    convolutions = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1)
    unet = nn.Sequential(*convolutions).eval()
    classifier = nn.Sequential(unet, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 5)).eval()
    photos = [str(each) for each in sorted((data / "images/imagenet").rglob("*.jpg"))[:4]]
    resnet = selecttta.wrap(pipeline("image-classification", model="microsoft/resnet-50"), views="flip_zoom")
    masks = partial(selecttta.wrap, unet, task="segmentation", views="flip_shift")
    small, large = torch.randn(128, 1, 32, 32), torch.randn(1, 1, 512, 512)
    tiny = selecttta.wrap(classifier, task="image-classification", views="flip_zoom")
    Image.fromarray((large[0, 0].sigmoid() * 255).byte().numpy()).save(work / "slice.png")
    log = generate_log(10**6 + 5, strokes=[Stroke(0.5 + 0.2 * np.sin(np.arange(900) / 25))], width=420)
    Image.fromarray(log.image).save(work / "scan.png")
    track = f"{log.left[0]:.0f}:{log.left[0] + log.width:.0f}"
    scan = {"track": [track], "depth": ["0=0", "899=899"], "curve": ["A::0:1"], "depth_unit": "ft"}

    def digitized():
        selecttta.digitize(work / "scan.png", out=work / "log.csv", **scan)
        return np.genfromtxt(work / "log.csv", delimiter=",", skip_header=1)[:, 1]

    def segmented():
        selecttta.segment(work / "slice.png", model=masks(tile=128), out=work / "masks")
        return np.array(Image.open(work / "masks/slice.mask.png"))

    return {
        "photo pipeline": lambda: [each.probabilities for each in resnet.explain(photos)],
        "128 tiny images": partial(tiny, small),
        "128 tiny images, explain": lambda: [each.probabilities for each in tiny.explain(small)],
        "128 tiny masks": partial(masks(), small),
        "tiled mask": partial(masks(tile=128), large),
        "tiled mask, explain": lambda: masks(tile=128).explain(large)[0].probabilities,
        "segment": segmented,
        "digitize": digitized,
    }


def serve(data):
    """Runs the case that each line of standard input names, and prints its seconds and its answer."""
    with tempfile.TemporaryDirectory() as work:
        cases = text_cases(data) | image_cases(data, Path(work))
        print(json.dumps(list(cases)), flush=True)
        for name in sys.stdin:
            with contextlib.redirect_stdout(sys.stderr):
                start = time.perf_counter()
                answer = cases[name.strip()]()
                seconds = time.perf_counter() - start
            print(json.dumps([seconds, np.nan_to_num(np.ravel(answer), nan=-1).tolist()]), flush=True)


def compare(arguments):
    def start(root):
        environment = os.environ | {"PYTHONPATH": f"{root}{os.pathsep}{root / 'plugins'}"}
        command = [sys.executable, "-P", __file__, "--data", arguments.data.resolve()]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(worker, name):
        print(name, file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    with start(arguments.other.resolve()) as other, start(Path(__file__).resolve().parents[2]) as ours:
        names, _ = (json.loads(worker.stdout.readline()) for worker in (other, ours))
        print(
            "| Interface | Largest difference | Other, ms | This, ms | Median ratio |\n|---|---|---|---|---|"
        )
        for name in arguments.only or names:
            difference = np.abs(np.subtract(*(ask(worker, name)[1] for worker in (other, ours)))).max()
            seconds, began = [], time.perf_counter()
            while len(seconds) < 5 or time.perf_counter() - began < arguments.seconds:
                seconds.append([ask(worker, name)[0] for worker in (other, ours)])
            before, after = 1000 * np.array(seconds).T
            medians = f"{np.median(before):.0f} | {np.median(after):.0f} | {np.median(after / before):.2f}"
            print(f"| {name} | {difference:.0e} | {medians} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--other", type=Path, help="the other checkout")
    parser.add_argument("--only", nargs="+", help="some of the interfaces")
    parser.add_argument("--seconds", type=float, default=4, help="to spend on each")
    given = parser.parse_args()
    compare(given) if given.other else serve(given.data)
