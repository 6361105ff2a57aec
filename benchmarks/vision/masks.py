"""Dice per class for the small U-Net on the membrane slices, with and without TTA.

python -m benchmarks.vision.masks --data DATA --weights unet.safetensors
"""

import argparse

import numpy as np
import torch
from scipy import stats

import selecttta
from benchmarks.vision import unet as vision_unet
from selecttta.io.render import format_table

METHODS = {
    "one pass": {"n_views": 0},
    "mean": {"aggregate": "mean", "adaptive": False},
    "STTA, every view": {"adaptive": False},
    "default": {},
    "default, tile=256": {"tile": 256},
    "recall": {"aggregate": "recall"},
    "mean, d4": {"views": "d4", "aggregate": "mean", "adaptive": False},
    "STTA, d4": {"views": "d4"},
}


def dice(mask, truth):
    classes = range(len(vision_unet.CLASSES))
    return [
        2 * np.sum((mask == c) & (truth == c)) / (np.sum(mask == c) + np.sum(truth == c)) for c in classes
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--weights", required=True, help="from vision_unet.py")
    parser.add_argument("--split", choices=["tuning", "test"], default="test")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    model = vision_unet.load(arguments.weights)
    images, truths = vision_unet.slices(arguments.data, arguments.split)

    rows = [["method", "passes", *vision_unet.CLASSES, *(f"{name} gain" for name in vision_unet.CLASSES)]]
    plain = None
    for name, settings in METHODS.items():
        answers = selecttta.wrap(model, task="segmentation", **settings).explain(images)
        scores = 100 * np.array(
            [dice(a.mask, truth) for a, truth in zip(answers, truths.numpy(), strict=True)]
        )
        plain = scores if plain is None else plain
        # A 95% interval, paired by slice.
        margins = stats.sem(scores - plain) * stats.t.ppf(0.975, len(scores) - 1)
        gains = zip((scores - plain).mean(0), margins, strict=True)
        cells = [*(f"{score:.2f}" for score in scores.mean(0)), *(f"{g:+.2f} ± {m:.2f}" for g, m in gains)]
        rows.append([name, f"{np.mean([answer.passes for answer in answers]):.1f}", *cells])
    print(format_table(rows))


if __name__ == "__main__":
    main()
