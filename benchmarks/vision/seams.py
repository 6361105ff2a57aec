"""Whether tiles show in a mask: the sharpest step between two lines of pixels, against the lines around.

python -m benchmarks.vision.seams --data DATA --weights FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import median_filter

import selecttta
from benchmarks.vision import masks, unet
from selecttta.io import format_table

TILE, IMAGES, MARGIN = 128, 8, 8


def sharpest_line(logits):
    """Steps are summed over the images, so a thing's own edge averages out and a seam does not."""
    ratios = []
    for axis, across in ((2, 3), (3, 2)):
        steps = logits.softmax(1).diff(dim=axis).abs().mean((0, 1, across)).numpy()
        ratios.append((steps / median_filter(steps, 9))[MARGIN:-MARGIN].max())
    return f"{np.max(ratios):.2f}"


def side_by_side(segment, images):
    """The rival: each tile is an image of its own."""
    rows = images.split(TILE, 2)
    return torch.cat([torch.cat([segment(tile) for tile in row.split(TILE, 3)], 3) for row in rows], 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--weights", required=True, type=Path)
    arguments = parser.parse_args()
    table = [["set", "input", "whole", "tiled", "tiles side by side"]]
    for name, recipe in unet.RECIPES.items():
        model = unet.load(arguments.weights / f"{name}.safetensors", name)
        whole, tiled = (selecttta.wrap(model, task="segmentation", tile=tile) for tile in (None, TILE))
        images = unet.slices(arguments.data, "test", name)[0]
        for kind in ("clean", "dark"):
            inputs = recipe.normalised(masks.damaged(images[:: len(images) // IMAGES][:IMAGES], kind))
            outputs = whole(inputs), tiled(inputs), side_by_side(whole, inputs)
            table.append([name, kind, *map(sharpest_line, outputs)])
    print(format_table(table))
