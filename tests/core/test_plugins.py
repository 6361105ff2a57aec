import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import selecttta
from selecttta import registry
from selecttta_text import Rewrite

EXAMPLE = Path(__file__).parents[2] / "examples/signal_plugin"
TEXTS = ["a rather good film, I think", "the plot is thin and the acting is worse"]
FACTORY = """
import torch

def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv1d(1, 2, 50), torch.nn.Flatten())
"""
MISSPELT = """
import selecttta

@selecttta.hookimpl
def selecttta_view(task):
    return {}
"""
USE_THE_PLUGIN = """
import factory, numpy, torch, selecttta
from selecttta.cli import main

model = factory.model()
signals = torch.randn(3, 1, 50)
wrapped = selecttta.wrap(model, task="signal-classification", adaptive=False)
selecttta.check_adapter(wrapped.engine.adapter, signals)
for view in wrapped.engine.views:
    selecttta.check_view(view, list(signals))
assert wrapped(signals).shape == (3, 2)
print(wrapped.explain(signals)[0])
main(["plugins"])

many = torch.randn(20, 1, 50)
numpy.savez("signals.npz", signals=many.numpy(), labels=model(many).argmax(1).numpy())
for line in ("classify", "evaluate --json figures.json", "ablate --out ablation", "tune --out tta.json"):
    command, *flags = line.split()
    assert main([command, "signals.npz", "--model", "factory:model", *flags]) == 0
"""


def test_a_strangers_plugin_is_found_and_a_broken_one_is_only_reported(tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    assert sum(len(file.read_text().splitlines()) for file in EXAMPLE.glob("*.*")) < 100
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (site / "broken-1.dist-info").mkdir()
    (site / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (site / "broken-1.dist-info/entry_points.txt").write_text(
        "[selecttta]\nbroken = no_such_module\nslip = slip"
    )
    (site / "slip.py").write_text(MISSPELT)
    (site / "factory.py").write_text(FACTORY)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
    run = subprocess.run(
        [sys.executable, "-c", USE_THE_PLUGIN], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    for expected in (
        "6 views",
        "gold",
        "hiss",
        "task signal-classification",
        "broken: FAILED",
        "no_such_module",
        "slip: unknown hook 'selecttta_view'; choose from selecttta_tasks, selecttta_views",
        '"prediction": ',
    ):
        assert expected in run.stdout
    assert "selecttta_view'" in run.stderr
    for report in ("figures.json", "ablation/results.json"):
        assert json.loads((tmp_path / report).read_text())["single"]["accuracy"] == 1
    assert json.loads((tmp_path / "tta.json").read_text())["n_views"] == 0


def shouted(texts):
    return [text.upper() for text in texts]


def test_our_text_views_and_adapters_pass(tiny_pipeline, estimator):
    names = [*registry.views("text-classification"), Rewrite(shouted), str.title]
    for model in (tiny_pipeline(), estimator):
        engine = selecttta.wrap(model, views=names).engine
        selecttta.check_adapter(engine.adapter, TEXTS)
        for view in {view.name: view for view in engine.views}.values():
            selecttta.check_view(view, [*TEXTS, tuple(TEXTS)])


def test_our_image_views_and_adapters_pass():
    images = list(torch.rand(2, 3, 20, 28, generator=torch.Generator().manual_seed(0)))
    segmenter = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 3, padding=1), torch.nn.BatchNorm2d(2))
    classifier = torch.nn.Sequential(segmenter, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    for task, model in {"segmentation": segmenter, "image-classification": classifier}.items():
        selecttta.check_adapter(selecttta.wrap(model, task=task).engine.adapter, images)
    for name in ("hflip", "d4", "flip_shift", "ten_crop", "multiscale"):
        for view in selecttta.wrap(segmenter, task="segmentation", views=name).engine.views:
            selecttta.check_view(view, images, invertible=name in ("hflip", "d4", "flip_shift"))


class InPlace(selecttta.View):
    def apply(self, item, rng):
        return item.mul_(2)


class Global(selecttta.View):
    def apply(self, item, rng):
        return item + random.random()


class Undeclared(selecttta.View):
    def apply(self, item, rng):
        return item + rng.random()


class NoInverse(selecttta.View):
    def apply(self, item, rng):
        return item.flip(-1)


@pytest.mark.parametrize(
    ("view", "fault"),
    [(InPlace, "in place"), (Global, "global"), (Undeclared, "random = True"), (NoInverse, "undo")],
)
def test_faulty_views_are_caught(view, fault):
    with pytest.raises(selecttta.ViewError, match=fault):
        selecttta.check_view(view(), [torch.arange(6.0).reshape(1, 2, 3)], invertible=True)


@pytest.mark.parametrize(
    ("key", "run", "fault"),
    [
        (lambda item: b"", None, "same key"),
        (str.encode, lambda items: [], "one reading"),
        (
            str.encode,
            lambda items: [selecttta.Reading(torch.ones(2) / len(items))] * len(items),
            "in a batch",
        ),
    ],
)
def test_faulty_adapters_are_caught(estimator, key, run, fault):
    adapter = selecttta.wrap(estimator).engine.adapter
    adapter.key, adapter.run = key, run
    with pytest.raises(selecttta.ModelError, match=fault):
        selecttta.check_adapter(adapter, TEXTS)
