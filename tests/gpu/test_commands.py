"""`--device` reaches the model in every command."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from torch.nn.modules.module import register_module_forward_pre_hook

from selecttta.cli import main
from selecttta_welllog.synthetic import Stroke, generate_log

DATA = {
    "text": "texts.csv --model bert",
    "photos": "photos --model factories:classifier",
    "masks": "cells --model factories:segmenter",
}
STUDIES = ["evaluate {}", "ablate {} --out ablation", "tune {} --out tuned.json"]
DIGITIZE = (
    "digitize scan.png --track 25:445 --depth 0=0 --depth 399=40 --depth-unit ft --curve A::0:1 --out a.las"
)
LINES = [
    *(study.format(data) for study in STUDIES for data in DATA.values()),
    f"classify {DATA['text']}",
    f"classify {DATA['photos']}",
    "explain gorgeuos --model bert",
    "explain photos/0/0.png --model factories:classifier",
    "segment photos --model factories:segmenter --tile 16 --out masks",
    f"{DIGITIZE} --bench bench.html",
    "train_unet --out unet.safetensors --logs 10 --epochs 2",
]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch, bert, tokenizer, classifier, segmenter):
    monkeypatch.chdir(tmp_path)
    factories = SimpleNamespace(classifier=lambda: classifier, segmenter=lambda: segmenter)
    monkeypatch.setitem(sys.modules, "factories", factories)
    bert.save_pretrained("bert")
    tokenizer.save_pretrained("bert")
    Path("texts.csv").write_text("text,label\n" + "a gorgeuos film,1\nthe plot is dull,0\n" * 3)
    rng = np.random.default_rng(0)
    for index in range(6):
        photo, mask = rng.integers(0, 256, (24, 24, 3), np.uint8), rng.integers(0, 3, (24, 24), np.uint8)
        for folder, levels in {
            f"photos/{index % 2}": photo,
            "cells/images": photo,
            "cells/masks": mask,
        }.items():
            Path(folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(levels).save(f"{folder}/{index}.png")
    log = generate_log(
        10**6 + 5, strokes=[Stroke(0.5 + 0.2 * np.sin(np.arange(400) / 27))], width=420, wear=0
    )
    Image.fromarray(log.image).save("scan.png")


def devices_used(line):
    found = set()

    def note(layer, inputs):
        found.update(weight.device.type for weight in layer.parameters(recurse=False))

    with register_module_forward_pre_hook(note):
        assert main(line.split()) == 0
    return found


@pytest.mark.parametrize("line", LINES)
def test_a_command_runs_on_the_gpu(line):
    assert devices_used(f"{line} --device cuda") == {"cuda"}


def test_a_run_saved_on_one_device_replays_on_another():
    assert devices_used(f"{DIGITIZE} --save-settings a.json --device cuda") == {"cuda"}
    assert devices_used("replay a.json") == {"cpu"}
    assert devices_used("replay a.json --device cuda") == {"cuda"}


def test_a_hugging_face_model_takes_the_gpu_unless_told_otherwise():
    assert devices_used(f"classify {DATA['text']}") == {"cuda"}
    assert devices_used(f"classify {DATA['text']} --device cpu") == {"cpu"}


def test_a_device_that_is_not_there_is_named(capsys):
    assert main(f"classify {DATA['text']} --device cuda:99".split()) == 2
    assert "device" in capsys.readouterr().err
