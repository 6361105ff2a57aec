"""`segment` after an interrupt."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import selecttta

KILLED_WHILE_WRITING = """
import os, signal, torch, selecttta
from PIL import Image

def save(image, path, saved=[], save=Image.Image.save, **options):
    save(image, path, **options)
    saved.append(path)
    if len(saved) >= 8:  # one of the third image's pictures
        os.truncate(path, 20)
        os.kill(os.getpid(), signal.SIGKILL)

Image.Image.save = save
torch.manual_seed(0)
selecttta.segment("in", model=torch.nn.Conv2d(1, 2, 1), out="out", n_views=0)
"""


def draw(index, level=0):
    """Image `index` is 10 + `index` pixels wide, which tells it apart in a forward pass."""
    levels = np.random.default_rng(level).integers(0, 256, (8, 10 + index), np.uint8)
    Image.fromarray(levels).save(f"in/{index}.png")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index in range(4):
        draw(index)
    torch.manual_seed(0)
    return nn.Conv2d(1, 2, 1)


@pytest.fixture
def segment(model, passes):
    """Runs the command, and returns its records and the images that reached the model."""
    shapes = passes(model)

    def run(interrupt_at=None, **options):
        def interrupt(layer, inputs):
            if inputs[0].shape[-1] - 10 == interrupt_at:
                raise KeyboardInterrupt

        shapes.clear()
        with model.register_forward_pre_hook(interrupt):
            records = selecttta.segment("in", **{"model": model, "out": "out", "n_views": 0, **options})
        return records, sorted({shape[-1] - 10 for shape in shapes})

    return run


@pytest.fixture
def _interrupted(segment):
    with pytest.raises(KeyboardInterrupt):
        segment(interrupt_at=3)


def pictures(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_a_killed_run_leaves_whole_pictures_and_goes_on(segment):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING]).returncode == -9
    segment(out="unbroken")
    assert len(pictures("out")) == 6
    assert pictures("out").items() <= pictures("unbroken").items()
    records, ran = segment()
    assert ran == [0, 2, 3]  # the first, to see that the model is the same
    assert pictures("out") == pictures("unbroken")
    assert segment() == (records, [0, 1, 2, 3])


@pytest.mark.usefixtures("_interrupted")
def test_a_finished_run_leaves_only_its_pictures(segment):
    assert segment()[1] == [0, 3]
    assert len(list(Path("out").iterdir())) == 12


@pytest.mark.usefixtures("_interrupted")
def test_a_changed_image_or_picture_is_done_again(segment):
    draw(0, level=1)
    Path("out/1.overlay.png").unlink()
    assert segment()[1] == [0, 1, 2, 3]


@pytest.mark.usefixtures("_interrupted")
def test_pictures_that_another_run_replaced_are_done_again(segment):
    selecttta.segment("in/1.png", model=nn.Conv2d(1, 2, 1), out="out")
    assert segment()[1] == [0, 1, 3]


@pytest.mark.usefixtures("_interrupted")
@pytest.mark.parametrize("change", [{"n_views": 1}, {"tile": 64}, {"outputs": "multilabel"}, {}], ids=str)
def test_other_settings_or_weights_start_over(segment, model, change):
    if not change:
        model.bias.data += 1
    assert segment(**change)[1] == [0, 1, 2, 3]
