"""A small U-Net for the membrane slices, and its training.

    python -m benchmarks.vision.unet --data DATA --out unet.safetensors

The slices are consecutive, so they are split in blocks with a gap between them.
"""

import argparse
from itertools import pairwise

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from selecttta_vision.files.ground_truth import MaskedImages
from selecttta_vision.files.images import Picture

SPLITS = {"training": slice(14), "tuning": slice(15, 19), "test": slice(20, 30)}
CLASSES = ("cell", "membrane")
WIDTHS = (8, 16, 32)
PATCH = 64


def block(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleList(block(*pair) for pair in pairwise((1, *WIDTHS)))
        self.decoder = nn.ModuleList(block(wide + narrow, narrow) for wide, narrow in pairwise(WIDTHS[::-1]))
        self.head = nn.Conv2d(WIDTHS[0], len(CLASSES), 1)

    def forward(self, images):
        skips = []
        for stage in self.encoder:
            skips.append(stage(functional.max_pool2d(skips[-1], 2) if skips else images))
        features = skips.pop()
        for stage in self.decoder:
            features = stage(torch.cat([functional.interpolate(features, scale_factor=2), skips.pop()], 1))
        return self.head(features)


def load(path="unet.safetensors"):
    """Also a factory for the commands: --model vision_unet:load."""
    model = UNet()
    model.load_state_dict(load_file(path))
    return model.eval()


def slices(data, split):
    """Images `[n, 1, rows, columns]` and their class maps `[n, rows, columns]`."""
    records = list(MaskedImages(f"{data}/images/membrane", labelled=True))[SPLITS[split]]
    images = [torch.from_numpy(Picture(record.input, 1)[:, :, :]) for record in records]
    return torch.stack(images), torch.stack([torch.from_numpy(record.target) for record in records])


def train(images, masks, steps):
    """On random patches, as they are: the model never sees a flip or a turn."""
    torch.manual_seed(0)
    model = UNet().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        corners = torch.randint(images.shape[-1] - PATCH, (8, 2)).tolist()
        picks = zip(torch.randint(len(images), (8,)).tolist(), corners, strict=True)
        boxes = [(n, ..., slice(y, y + PATCH), slice(x, x + PATCH)) for n, (y, x) in picks]
        inputs, targets = (torch.stack([whole[box] for box in boxes]) for whole in (images, masks))
        optimiser.zero_grad()
        functional.cross_entropy(model(inputs), targets).backward()
        optimiser.step()
        schedule.step()
    return model.to(memory_format=torch.contiguous_format).eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, default=800)
    arguments = parser.parse_args()
    save_file(train(*slices(arguments.data, "training"), arguments.steps).state_dict(), arguments.out)
