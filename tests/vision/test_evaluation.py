"""evaluate, ablate and tune on folders of images."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import selecttta
from selecttta.settings import save_config


def left_eye(images):
    """Takes a picture for light if its left half is. A mirror image shows it the right half."""
    brightness = images[..., :4].mean((1, 2, 3))
    return torch.stack([0.5 - brightness, brightness - 0.5], 1) * 4


def lopsided(images):
    """Finds bright pixels, but misses them in the left half."""
    found = 6 * (images[:, :1] - 0.5)
    return found.masked_fill(torch.arange(8) < 4, -0.2)


@pytest.fixture
def photos(tmp_path):
    for index in range(40):
        name, halves = ("light", [120, 250]) if index % 2 else ("dark", [10, 10])
        (tmp_path / "photos" / name).mkdir(parents=True, exist_ok=True)
        levels = np.repeat([halves] * 8, 4, axis=1) + index // 10
        Image.fromarray(levels.astype(np.uint8)).save(tmp_path / "photos" / name / f"{index}.png")
    return tmp_path / "photos", {"model": left_eye, "labels": ["dark", "light"]}


@pytest.fixture
def masks(tmp_path):
    for index in range(20):
        levels = 255 * np.random.default_rng(index).integers(0, 2, (6, 8), np.uint8)
        for part in ("images", "masks"):
            (tmp_path / "cells" / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(levels).save(tmp_path / "cells" / part / f"{index}.png")
    return tmp_path / "cells", {"model": lopsided}


@pytest.mark.parametrize(("kind", "measure"), [("photos", "accuracy"), ("masks", "dice")])
def test_the_three_commands_find_that_a_flip_helps(request, tmp_path, kind, measure):
    folder, model = request.getfixturevalue(kind)

    def scores(**options):
        selecttta.evaluate(folder, json=tmp_path / "scores.json", **model, **options)
        found = json.loads((tmp_path / "scores.json").read_text())
        return found["single"][measure], found["selecttta"][measure]

    single, mixed = scores(views="hflip")
    assert single < 0.8 < mixed == 1

    report = selecttta.ablate(folder, out=tmp_path / "ablation", **model)
    assert "gold" in str(report)

    selecttta.tune(folder, out=tmp_path / "tuned.json", **model)
    assert scores(config=tmp_path / "tuned.json")[1] == 1


@pytest.mark.parametrize("command", ["ablate", "tune"])
def test_tiles_are_never_ignored_in_silence(masks, tmp_path, command):
    (folder, model), run = masks, getattr(selecttta, command)
    save_config(tmp_path / "tiled.json", {"tile": 4})
    for given in ({"tile": 4}, {"config": tmp_path / "tiled.json"}):
        with pytest.raises(selecttta.OptionError, match="leave tile out"):
            run(folder, **model, **given)
    wrapped = selecttta.wrap(lopsided, task="segmentation", tile=4)
    assert "ran on whole images" in str(run(folder, model=wrapped, sample=5))
