"""Whether the default harms models for which direction, darkness or flatness is part of the answer.

    python -m benchmarks.vision.harmless

Each model trains for seconds, on scikit-learn's handwritten digits or on drawn images. It is wrapped as a
module, with a reference, and as a plain function.
"""

import argparse
from typing import NamedTuple

import cv2
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

import selecttta
from benchmarks.vision.intervals import interval
from benchmarks.vision.unet import UNet, block
from selecttta.io import format_table

SIDE = 48


class Problem(NamedTuple):
    images: torch.Tensor
    targets: torch.Tensor

    @classmethod
    def of(cls, pairs):
        images, targets = map(np.array, zip(*pairs, strict=True))
        levels = (images.clip(0, 1) * 255).round() / 255
        return cls(torch.from_numpy(levels).float()[:, None], torch.from_numpy(targets).long())


def digits(rng, count):
    data = load_digits()
    return Problem.of(
        (cv2.resize(data.images[at] / 16, (28, 28)), data.target[at]) for at in rng.permutation(1797)[:count]
    )


def which_way_up(rng, count):
    upright, turns = digits(rng, count).images[:, 0].numpy(), rng.integers(4, size=count)
    return Problem.of((np.rot90(image, turn), turn) for image, turn in zip(upright, turns, strict=True))


def discs(rng, count):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for centre in rng.integers(4, SIDE - 4, (count, 2)).tolist():
        cv2.circle(mask, centre, int(rng.integers(3, 6)), 1, -1)
    return mask


def field(rng, mask, background, contrast, noise):
    return (
        background
        + contrast * cv2.GaussianBlur(mask.astype(float), (0, 0), 1)
        + rng.normal(0, noise, mask.shape)
    )


def night_or_day(rng, count):
    """One image in eight is a night scene, and being dark is its class."""
    nights = rng.random(count) < 1 / 8
    lights = np.where(nights, rng.uniform(0.1, 0.4, count), rng.uniform(0.45, 1, count))
    return Problem.of(
        (light * field(rng, discs(rng, 5), 0.5, 0.4, 0.03), night)
        for light, night in zip(lights, nights, strict=True)
    )


def left_and_right(rng, count):
    """A bright bar with a disc on each side, whose class is its side."""

    def draw():
        mask, (column, row) = np.zeros((SIDE, SIDE), np.uint8), rng.integers(14, SIDE - 14, 2).tolist()
        for side, offset in ((1, -7), (2, 7)):
            cv2.circle(mask, (column + offset, row), 4, side, -1)
        image = field(rng, mask > 0, 0.3, 0.3, 0.08)
        image[:, column - 1 : column + 1] += 0.4
        return image, mask

    return Problem.of(draw() for _ in range(count))


def dark_cells(rng, count):
    """As under a fluorescence microscope: dim, noisy and sparse, and some fields are empty."""
    masks = (discs(rng, rng.integers(6)) for _ in range(count))
    return Problem.of((field(rng, mask, 0.03, rng.uniform(0.04, 0.15), 0.015), mask) for mask in masks)


def pale_pages(rng, count):
    """Faded writing, from no line to three."""

    def draw():
        mask = np.zeros((SIDE, SIDE), np.uint8)
        for line in range(rng.integers(4)):
            cv2.putText(mask, str(rng.integers(10**5)), (2, 13 + 15 * line), cv2.FONT_HERSHEY_PLAIN, 0.9, 255)
        return 0.92 - rng.uniform(0.06, 0.2) * mask / 255 + rng.normal(0, 0.02, mask.shape), mask > 127

    return Problem.of(draw() for _ in range(count))


PROBLEMS = (digits, which_way_up, night_or_day, left_and_right, dark_cells, pale_pages)


def trained(problem, steps=200):
    torch.manual_seed(0)
    classes = int(problem.targets.max()) + 1
    if problem.targets.ndim > 1:
        model = UNet(1, classes, (4, 8, 8))
    else:
        stages = [block(1, 4), nn.MaxPool2d(2), block(4, 8), nn.AdaptiveAvgPool2d(4), nn.Flatten()]
        model = nn.Sequential(*stages, nn.Linear(128, classes))
    model.to(memory_format=torch.channels_last)
    weights = problem.targets.flatten().bincount().float() ** -0.3
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-2, total_steps=steps)
    for picks in torch.randint(len(problem.images), (steps, 8)):
        optimiser.zero_grad()
        functional.cross_entropy(model(problem.images[picks]), problem.targets[picks], weights).backward()
        optimiser.step()
        schedule.step()
    return model.to(memory_format=torch.contiguous_format).eval()


def scores(logits, targets):
    """Per image, in %: right or not, or Dice. One pixel is added to each side, for empty masks."""
    answers = logits.argmax(1)
    if targets.ndim == 1:
        return 100 * (answers == targets).double().numpy()
    shared, total = (
        ((answers == targets) & (targets > 0)).sum((1, 2)),
        ((answers > 0).int() + (targets > 0)).sum((1, 2)),
    )
    return 100 * ((2 * shared + 1) / (total + 1)).numpy()


def measure(make, count):
    images, targets = make(np.random.default_rng(0), 600 + count)
    model, task = (
        trained(Problem(images[:600], targets[:600])),
        "segmentation" if targets.ndim > 1 else "image-classification",
    )
    wrappers = [
        selecttta.wrap(model, task=task),
        selecttta.wrap(model, task=task, reference=images[:100]),
        selecttta.wrap(lambda batch: model(batch), task=task),
        selecttta.wrap(model, task=task, views="flip_shift" if targets.ndim > 1 else "flip_zoom"),
    ]
    with torch.no_grad():
        plain, *others = (scores(each(images[600:]), targets[600:]) for each in (model, *wrappers))
    return [make.__name__, f"{plain.mean():.1f}", *(interval(each - plain) for each in others)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    count = parser.parse_args().count
    header = [
        "problem",
        "one pass",
        "default",
        "with a reference",
        "as a function",
        "flip_zoom or flip_shift",
    ]
    print(format_table([header, *(measure(make, count) for make in PROBLEMS)]))
