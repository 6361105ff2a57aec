"""A journal and a cache that version 0.1.0 wrote, by the calls below."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import selecttta

STORED = Path(__file__).parent / "stored"
OPTIONS = {"labels": ["dark", "light"], "aggregate": "stta"}


@pytest.fixture
def model(tmp_path, monkeypatch):
    """It lists the levels of the images that it runs in `seen`. The working folder has 40 in `in/`."""
    monkeypatch.chdir(tmp_path)
    for level in range(40):
        path = Path("in", OPTIONS["labels"][level >= 20], f"{level:02}.pgm")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P5 2 1 255 " + bytes([level, 6 * level]))
        os.utime(path, (0, 0))
    model = nn.Sequential(nn.Flatten(), nn.Linear(2, 2))
    model[1].load_state_dict({"weight": torch.tensor([[0, 0], [4.0, 4]]), "bias": torch.tensor([2.0, 0])})
    model.seen = []
    model.register_forward_pre_hook(
        lambda _, given: model.seen.extend((given[0] * 255).round().amin((1, 2, 3)).tolist())
    )
    return model


def classify(model, out):
    selecttta.classify("in", model=model, out=out, channels=1, views="hflip", gate=0.55, **OPTIONS)
    return [json.loads(line) for line in Path(out).read_text().splitlines()]


def ablate(model, out):
    sweep = {"n_views": 1, "alphas": [0.5], "roles": "gold", "aggregates": []}
    return selecttta.ablate("in", model=model, out=out, channels=1, views="hflip", **sweep, **OPTIONS)


def test_a_journal_resumes(model, capsys):
    shutil.copy(STORED / "out.jsonl.partial", ".")
    resumed = classify(model, "out.jsonl")
    assert "resuming after 32 records" in capsys.readouterr().err
    assert 31 not in model.seen
    assert resumed == [pytest.approx(record, abs=1e-5) for record in classify(model, "fresh.jsonl")]


def test_a_cache_is_used(model):
    Path("out").mkdir()
    shutil.copy(STORED / "cache.sqlite", "out")
    cached = ablate(model, "out")
    assert set(model.seen) == {0}
    assert cached["single"] == pytest.approx(ablate(model, None)["single"], abs=1e-5)
