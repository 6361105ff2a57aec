"""Three small U-Nets, for cracks, membranes and street scenes, and their training.

    python -m benchmarks.vision.unet --data DATA --set membrane --out unet.safetensors

They differ on purpose: in channels, in whether their input is normalised, and in the flips that they saw.
None saw a change of light or noise. Slices and frames are consecutive, so they are split in blocks.
"""

import argparse
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

UNLABELLED = 255


@dataclass(frozen=True)
class Recipe:
    channels: int
    classes: int
    splits: dict
    widths: tuple = (8, 16, 32)
    patch: int = 64
    steps: int = 800
    flips: tuple = ()
    mean: float = 0.0
    deviation: float = 1.0
    shrink: int = 1

    def normalised(self, pixels):
        return (pixels - self.mean) / self.deviation


RECIPES = {
    "membrane": Recipe(1, 2, {"training": slice(14), "tuning": slice(15, 19), "test": slice(20, 30)}),
    "cracks": Recipe(
        3,
        2,
        {"training": slice(70), "tuning": slice(70, 86), "test": slice(86, 118)},
        flips=(-1, -2),
        mean=0.5,
        deviation=0.25,
    ),
    "camvid": Recipe(
        3,
        11,
        {
            "training": np.r_[0:20, 31:65, 85:105],
            "tuning": np.r_[21:24, 66:71, 106:109],
            "test": np.r_[24:31, 71:84, 109:117],
        },
        widths=(12, 24, 48, 64),
        patch=96,
        steps=600,
        flips=(-1,),
        mean=0.45,
        deviation=0.225,
        shrink=2,
    ),
}


def block(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, channels, classes, widths):
        super().__init__()
        self.encoder = nn.ModuleList(block(*pair) for pair in pairwise((channels, *widths)))
        self.decoder = nn.ModuleList(block(wide + narrow, narrow) for wide, narrow in pairwise(widths[::-1]))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, images):
        skips = []
        for stage in self.encoder:
            skips.append(stage(functional.max_pool2d(skips[-1], 2) if skips else images))
        features = skips.pop()
        for stage in self.decoder:
            skip = skips.pop()
            features = stage(torch.cat([functional.interpolate(features, skip.shape[2:]), skip], 1))
        return self.head(features)


def load(path="unet.safetensors", name="membrane"):
    """Also a factory for the commands: --model benchmarks.vision.unet:load."""
    recipe = RECIPES[name]
    model = UNet(recipe.channels, recipe.classes, recipe.widths)
    model.load_state_dict(load_file(path))
    return model.eval()


def slices(data, split, name="membrane"):
    """Images `[n, channels, rows, columns]` from 0 to 1, and their class maps `[n, rows, columns]`."""
    recipe, folder = RECIPES[name], Path(data) / "images" / name
    images, masks = [], []
    for path in np.array(sorted((folder / "images").iterdir()))[recipe.splits[split]]:
        image = Image.open(path).convert("L" if recipe.channels == 1 else "RGB").reduce(recipe.shrink)
        mask = Image.open(folder / "masks" / f"{path.stem}.png").resize(image.size, Image.Resampling.NEAREST)
        images.append(np.atleast_3d(image).transpose(2, 0, 1) / np.float32(255))
        masks.append(np.asarray(mask) > 0 if recipe.classes == 2 else np.asarray(mask))
    return torch.from_numpy(np.stack(images)), torch.from_numpy(np.stack(masks)).long()


def patches(images, masks, recipe, count=8):
    for index in torch.randint(len(images), (count,)).tolist():
        top, left = (int(torch.randint(side - recipe.patch, ())) for side in masks.shape[1:])
        box = (index, ..., slice(top, top + recipe.patch), slice(left, left + recipe.patch))
        axes = [axis for axis in recipe.flips if torch.rand(()) < 0.5]
        yield images[box].flip(axes), masks[box].flip(axes)


def train(images, masks, recipe):
    torch.manual_seed(0)
    model = UNet(recipe.channels, recipe.classes, recipe.widths).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=recipe.steps)
    # Thin and rare classes would be lost otherwise.
    weights = masks[masks != UNLABELLED].bincount(minlength=recipe.classes).float() ** -0.3
    for _ in range(recipe.steps):
        inputs, targets = map(torch.stack, zip(*patches(images, masks, recipe), strict=True))
        optimiser.zero_grad()
        logits = model(recipe.normalised(inputs))
        functional.cross_entropy(logits, targets, weights, ignore_index=UNLABELLED).backward()
        optimiser.step()
        schedule.step()
    return model.to(memory_format=torch.contiguous_format).eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--set", choices=RECIPES, default="membrane")
    arguments = parser.parse_args()
    model = train(*slices(arguments.data, "training", arguments.set), RECIPES[arguments.set])
    save_file(model.state_dict(), arguments.out)
