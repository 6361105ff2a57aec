import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn


class SmallUNet(nn.Module):
    """Stride 2, and it looks 7 pixels away at most."""

    def __init__(self, channels=1, classes=3):
        super().__init__()
        self.first = nn.Conv2d(channels, 4, 3, padding=1)
        self.encoder = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(4, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()
        )
        self.up = nn.ConvTranspose2d(8, 4, 2, 2)
        self.head = nn.Conv2d(8, classes, 3, padding=1)

    def forward(self, images):
        near = self.first(images).relu()
        return 10 * self.head(torch.cat([near, self.up(self.encoder(near))], 1))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def unet():
    return SmallUNet().eval()


@pytest.fixture
def classifier():
    layers = [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.AdaptiveAvgPool2d(3), nn.Flatten()]
    return nn.Sequential(*layers, nn.Dropout(), nn.Linear(36, 5)).eval()


@pytest.fixture
def photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 52, 3), np.uint8))


@pytest.fixture
def passes():
    """Call it with a model, and get a list that gains the shape of each image that the model runs."""

    def watch(model):
        shapes = []
        model.register_forward_hook(lambda _, inputs, output: shapes.extend(each.shape for each in inputs[0]))
        return shapes

    return watch
