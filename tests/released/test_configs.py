"""Configs that version 0.1.0 saved still give the answers that it gave, which answers.json holds."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import selecttta

HERE = Path(__file__).parent
IMAGES = torch.arange(20 * 24 * 2).mul(0.37).sin().reshape(2, 1, 20, 24)
TEXTS = ["the film is a wonderful piece of work", "a long and rather dull story, I thought"]


def by_letters(texts):
    shares = [(text.count("e") + text.find("o") % 3 + 1) / 12 for text in texts]
    return [[1 - share, share] for share in shares]


def by_corners(images):
    return 2 * images[:, 0, 2, 3:6]


def by_edges(images):
    return 3 * torch.cat([images, images.roll(1, -1), images.roll(2, -2)], 1)


ANSWERS = {
    "text": lambda config: selecttta.wrap(by_letters, task="text-classification", config=config)(TEXTS),
    "photos": lambda config: selecttta.wrap(by_corners, task="image-classification", config=config)(IMAGES),
    "masks": lambda config: selecttta.wrap(by_edges, task="segmentation", config=config, tile=16)(IMAGES)[
        ..., ::7, ::5
    ],
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_config_means_what_it_meant(name):
    expected = json.loads((HERE / "answers.json").read_text())[name]
    np.testing.assert_allclose(ANSWERS[name](HERE / f"{name}.json"), expected, atol=1e-5)
