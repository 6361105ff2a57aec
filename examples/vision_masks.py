"""Segment a large image in tiles. Only the tiles that hold a faint disc get views."""

import torch
from torch import nn

import selecttta

# A stand-in for your U-Net: one logit, which is high where the neighbourhood is bright.
model = nn.Conv2d(1, 1, 5, padding=2)
nn.init.constant_(model.weight, 20 / 25)
nn.init.constant_(model.bias, -10)

rows, columns = torch.meshgrid(torch.arange(1024), torch.arange(1024), indexing="ij")
faint_disc = (rows - 300) ** 2 + (columns - 700) ** 2 < 40**2
image = 0.55 * faint_disc + 0.1 * torch.randn(1024, 1024, generator=torch.Generator().manual_seed(0))

segment = selecttta.wrap(model, task="segmentation", views="flip_shift", tile=256)
(answer,) = segment.explain(image[None, None])
print(answer)
print(f"found {answer.mask.sum()} of the disc's {faint_disc.sum()} pixels")
