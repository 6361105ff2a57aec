"""evaluate, ablate and tune on folders of images."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import f1_score, log_loss
from torch import nn

import selecttta
from benchmarks.vision import harmless
from selecttta.familiarity import Familiarity
from selecttta_vision.rescue import repairs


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


@pytest.mark.parametrize(("kind", "measure"), [("photos", "accuracy"), ("masks", "foreground_dice")])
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


@pytest.mark.parametrize(
    ("labels", "scored"),
    [
        (None, [1, 2]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], [1, 2]),
        (["cell", "wall", "Background"], [0, 1]),
        (["sky", "road", "car"], [0, 1, 2]),
    ],
)
def test_the_verdict_on_masks_leaves_out_the_background(labels, scored):
    images, masks = torch.randn(2, 3, 8, 8), torch.randint(3, (2, 8, 8))
    given = {"model": lambda batch: batch, "task": "segmentation", "labels": labels, "n_views": 0}
    report = selecttta.evaluate(list(images), targets=list(masks), **given)
    by_class = np.array(
        [
            f1_score(m.flatten(), i.argmax(0).flatten(), average=None)
            for i, m in zip(images, masks, strict=True)
        ]
    )
    assert report["metric"] == "foreground_dice"
    assert report["single"]["foreground_dice"] == pytest.approx(by_class[:, scored].mean())
    assert report["single"]["dice"] == pytest.approx(by_class.mean())


@pytest.fixture(scope="module")
def cells():
    """A small network with batch norms, and images for it of which every other one is dark."""
    rng = np.random.default_rng(0)
    masks = (harmless.discs(rng, 6) for _ in range(46))
    images, masks = harmless.Problem.of((harmless.field(rng, mask, 0.35, 0.3, 0.08), mask) for mask in masks)
    model = harmless.trained(harmless.Problem(images[6:], masks[6:]), 40)
    images[:6:2] /= 4
    return model, images[:6], masks[:6]


@pytest.mark.parametrize("tiling", [{}, {"tile": 32, "halo": 8}])
def test_figures_under_the_rescue_equal_the_wrappers(cells, tiling, tmp_path, monkeypatch):
    model, images, masks = cells
    given = {"model": model, "task": "segmentation", **tiling}

    def wrapped(**settings):
        answers = selecttta.wrap(**given | settings).explain(list(images))
        pairs = zip(masks, answers, strict=True)
        return pytest.approx(
            np.mean([f1_score(m.flatten(), a.mask.ravel(), zero_division=1) for m, a in pairs])
        )

    study = {"data": list(images), "targets": list(masks), **given}
    evaluated = selecttta.evaluate(**study, methods=["mean"])
    assert evaluated["selecttta"]["foreground_dice"] == wrapped() != wrapped(n_views=0).expected
    assert evaluated["mean"]["foreground_dice"] == wrapped(adaptive=False, aggregate="mean")
    assert evaluated.findings[0] == "50% of your inputs were dark: 3 fixed, 0 broken"
    lead = evaluated.changed[0].lead
    assert lead.name.startswith("dark: ")
    brightness = [np.mean(Image.open(io.BytesIO(each))) for each in (lead.original_picture, lead.picture)]
    assert 2 * brightness[0] < brightness[1]

    # The first sweep fills the cache with passes that lack what the rescue needs.
    sweep = {"out": tmp_path, "roles": "bonus", "alphas": [0.25], "aggregates": []}
    selecttta.ablate(**study, **sweep, views="hflip", judges=[])
    report = selecttta.ablate(**study, **sweep, preset="default")
    rows = {(each.group, each.name): each.metrics["foreground_dice"] for each in report.results}
    assert rows["", "selecttta"] == wrapped()
    assert rows["", "stta"] == rows["judge", "familiarity"] == wrapped(adaptive=False)
    assert rows["alpha", "0.25"] == wrapped(adaptive=False, alpha=0.25)
    assert rows["roles", "bonus"] == wrapped(adaptive=False, roles="bonus")
    for count in (1, 2):
        assert rows["number of views", f"stta, {count}"] == wrapped(adaptive=False, n_views=count)
    assert rows["kind of view", "without dark"] < 0.7 * rows["kind of view", "only dark"]

    tuned = selecttta.tune(**study, candidates=["rescue"], budget=50)
    assert tuned["selecttta"]["foreground_dice"] == wrapped(**tuned.config)
    assert tuned["default"]["passes"] == pytest.approx(evaluated["selecttta"]["passes"])

    monkeypatch.setattr(repairs, "Familiarity", selecttta.Judge)
    assert rows["judge", "original"] == wrapped(adaptive=False) != rows["", "stta"]


def test_a_sweep_hides_later_views_from_a_judge_that_compares_them(classifier):
    class Turns(selecttta.Repair):
        most_views = 3

        def propose(self, pixels):
            copies = [(f"turn({turns})", pixels.rot90(turns, (1, 2))) for turns in (1, 2, 3)]
            return selecttta.Repairs(copies, judge=Familiarity())

    images, targets = 30 * torch.randn(5, 3, 12, 12), range(5)
    given = {"model": classifier, "task": "image-classification", "views": Turns()}
    report = selecttta.ablate(list(images), targets=targets, aggregates=[], **given)
    for row in report["number of views"]:
        scores = selecttta.wrap(**given, n_views=row["n_views"])(images).double().softmax(1)
        assert row["log_loss"] == pytest.approx(log_loss(targets, scores), abs=1e-5)


def test_figures_on_rescued_photos_equal_the_wrappers():
    model = nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(48, 1000)).eval()
    images = nn.functional.interpolate(torch.rand(3, 3, 8, 8), 64, mode="bilinear")
    images[0] /= 5
    given = {"model": model, "task": "image-classification"}

    def wrapped(**settings):
        answers = selecttta.wrap(**given, **settings).explain(list(images))
        loss = np.mean([-np.log(each.probabilities[0]) for each in answers])
        return pytest.approx((loss, np.mean([each.passes for each in answers])), abs=1e-5)

    study = {"data": list(images), "targets": [0] * 3, **given}
    evaluated = selecttta.evaluate(**study, methods=[])
    ablated = selecttta.ablate(**study, preset="default", roles="gold", alphas=[], aggregates=[], judges=[])
    assert "dark" in evaluated["rows"][0]["found"]
    for row in (evaluated["selecttta"], ablated["selecttta"]):
        assert (row["log_loss"], row["passes"]) == wrapped()
    for row in ablated["number of views"][:2]:
        assert (row["log_loss"], row["passes"]) == wrapped(adaptive=False, n_views=row["n_views"])


def test_a_gain_on_few_masks_says_what_could_have_gone_unseen(masks):
    folder, options = masks
    report = selecttta.evaluate(folder, views="hflip", methods=[], **options)
    assert report.verdict.startswith("TTA helps")
    assert any("With 20 changed examples, a large loss on up to 17%" in note for note in report.notes)
