"""Dice of three small U-Nets on clean, dark and noisy images, with one pass and with the default.

    python -m benchmarks.vision.masks --data DATA --weights FOLDER

The folder holds SET.safetensors from benchmarks.vision.unet. Settings were chosen with --split tuning.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import selecttta
from benchmarks.vision import everyday_damage, unet
from benchmarks.vision.intervals import interval, share_won_back
from selecttta.io import format_table
from selecttta_vision.rescue.span import as_photo


def everyday(kind):
    def damage(pixels, rng):
        photo = as_photo(np.broadcast_to(pixels, (3, *pixels.shape[1:])))
        changed = everyday_damage.KINDS[kind](photo, rng).convert("RGB" if len(pixels) == 3 else "L")
        return np.atleast_3d(changed).transpose(2, 0, 1) / 255

    return damage


DAMAGE = {
    "clean": lambda pixels, rng: pixels,
    "dark": lambda pixels, rng: rng.uniform(0.15, 0.5) * pixels ** rng.uniform(1, 1.5),
    "noisy": lambda pixels, rng: pixels + rng.normal(0, rng.uniform(0.05, 0.15), pixels.shape),
    "dark+noisy": lambda pixels, rng: 0.25 * pixels + rng.normal(0, 0.015, pixels.shape),
    "specks": lambda pixels, rng: np.where(
        rng.random(pixels.shape[1:]) < 0.04, rng.integers(2, size=pixels.shape[1:]), pixels
    ),
    "hazy": lambda pixels, rng: 0.35 * pixels + 0.55,
} | {kind: everyday(kind) for kind in ("night", "dusk", "shadow", "fog", "tinted", "grainy", "dust")}


def methods(model, reference):
    def wrap(model=model, **settings):
        return lambda: selecttta.wrap(model, task="segmentation", **settings)

    return {
        "one pass": wrap(n_views=0),
        "default": wrap(),
        "tiled": wrap(tile=128),
        "flip_shift": wrap(views="flip_shift"),
        "reference": wrap(reference=reference),
        "function": wrap(lambda images: model(images), reference=reference),
    }


def damaged(images, kind):
    rng = np.random.default_rng(list(kind.encode()))
    changed = np.stack([DAMAGE[kind](image, rng) for image in images.numpy()])
    return torch.from_numpy((changed.clip(0, 1) * 255).round() / 255).float()


def dice(mask, truth, classes):
    """Of the thin class, or the mean over the classes that the image holds."""
    labelled = truth != unet.UNLABELLED
    present = [1] if classes == 2 else np.unique(truth[labelled])
    both = [
        (np.sum((mask == c) & (truth == c)), np.sum((mask == c) & labelled) + np.sum(truth == c))
        for c in present
    ]
    return 100 * np.mean([2 * shared / total for shared, total in both])


def measure(arguments, name):
    """A row for each kind of damage and each method."""
    recipe, model = unet.RECIPES[name], unet.load(arguments.weights / f"{name}.safetensors", name)
    images, truths = (each[:: arguments.every] for each in unet.slices(arguments.data, arguments.split, name))
    known = unet.slices(arguments.data, "training", name)[0]
    choices = methods(model, recipe.normalised(known[:: -(-len(known) // 16)]))
    wrappers = {method: choices[method]() for method in ("one pass", *arguments.methods)}
    scores = {}
    for kind in dict.fromkeys(["clean", *arguments.damage]):
        inputs = recipe.normalised(damaged(images, kind))
        for method, wrapper in wrappers.items():
            answers = wrapper.explain(inputs)
            pairs = zip(answers, truths.numpy(), strict=True)
            scores[kind, method] = own = np.array(
                [dice(each.mask, truth, recipe.classes) for each, truth in pairs]
            )
            clean, plain = scores["clean", "one pass"], scores[kind, "one pass"]
            if method != "one pass":
                back = share_won_back(clean, plain, own) if kind != "clean" else ""
                passes = np.mean([answer.passes for answer in answers])
                yield [
                    name,
                    kind,
                    method,
                    f"{plain.mean():.1f}",
                    f"{own.mean():.1f}",
                    interval(own - plain),
                    back,
                    f"{passes:.1f}",
                ]
    if {"dark", "noisy"} <= set(arguments.damage):
        for method in arguments.methods:
            plain, own = ((scores["dark", each] + scores["noisy", each]) / 2 for each in ("one pass", method))
            back = share_won_back(clean, plain, own)
            yield [
                name,
                "dark, noisy",
                method,
                f"{plain.mean():.1f}",
                f"{own.mean():.1f}",
                interval(own - plain),
                back,
                "",
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--weights", required=True, type=Path)
    parser.add_argument("--split", choices=["tuning", "test"], default="test")
    parser.add_argument("--sets", nargs="+", choices=unet.RECIPES, default=unet.RECIPES)
    parser.add_argument("--damage", nargs="*", choices=DAMAGE, default=["dark", "noisy"])
    parser.add_argument("--methods", nargs="+", default=["default", "tiled"])
    parser.add_argument("--every", type=int, default=1, help="use only every so-manyth image")
    arguments = parser.parse_args()
    header = ["set", "input", "method", "one pass", "Dice", "gain", "won back", "passes"]
    for name in arguments.sets:
        print(format_table([header, *measure(arguments, name)]), flush=True)


if __name__ == "__main__":
    main()
