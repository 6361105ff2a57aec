"""evaluate, ablate and tune on folders of images."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import f1_score

import selecttta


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


def test_every_row_of_every_command_is_tiled(masks, tmp_path):
    folder, _ = masks

    def model(images):
        """Misses the first columns of whatever it is given, so its tiles differ from its whole images."""
        found = 6 * (images[:, :1] - 0.5)
        return found.masked_fill(torch.arange(images.shape[-1]) < 2, -1)

    tiled = {"model": model, "views": "hflip", "tile": 4, "halo": 0}
    images = sorted((folder / "images").iterdir())
    truths = [np.array(Image.open(image)) > 0 for image in images]

    def dice(**options):
        wrapped = selecttta.wrap(task="segmentation", adaptive=False, **tiled | options)
        pairs = [
            (answer.mask > 0, truth) for answer, truth in zip(wrapped.explain(images), truths, strict=True)
        ]
        return np.mean([f1_score(truth.ravel(), mask.ravel(), average="macro") for mask, truth in pairs])

    assert dice(n_views=0) != pytest.approx(dice(n_views=0, tile=None, halo=None), abs=0.01)
    evaluated = selecttta.evaluate(folder, adaptive=False, **tiled)
    ablated = selecttta.ablate(folder, **tiled)
    tuned = selecttta.tune(folder, candidates=["hflip"], out=tmp_path / "tuned.json", **tiled)
    for report in (evaluated, ablated, tuned):
        assert report["single"]["dice"] == pytest.approx(dice(n_views=0))
    for report in (evaluated, ablated):
        assert report["selecttta"]["dice"] == pytest.approx(dice())
    assert evaluated["max"]["dice"] == pytest.approx(dice(aggregate="max"))
    assert [row["dice"] for row in ablated["alpha"] if row["name"] == "0.9"] == pytest.approx(
        [dice(alpha=0.9)]
    )
    assert tuned["selecttta"]["dice"] > tuned["single"]["dice"]
    assert json.loads((tmp_path / "tuned.json").read_text())["tile"] == 4
