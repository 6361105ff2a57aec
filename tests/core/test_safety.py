"""Nothing is lost, stale or leaked, and one bad record costs no other its answer."""

import http.server
import io
import json
import os
import pickle
import stat
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset, load_from_disk
from PIL import Image
from torch import nn

import selecttta
from selecttta.cli import main

FACTORY = """
import os, torch

class Brightness(torch.nn.Module):
    scale = float(os.environ.get("SCALE", 9))

    def forward(self, images):
        levels = (images[:, :1] * 255).round()
        if (levels == float(os.environ.get("STOP_AT", -1))).any():
            raise KeyboardInterrupt
        lead = self.scale * (levels / 255 - 0.1)  # rule
        return torch.cat([-lead, lead], 1)

def masks():
    return Brightness()

def photos():
    return torch.nn.Sequential(Brightness(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
"""


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    """It has models.py, and 40 images in p/, each as bright as its number."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("models.py").write_text(FACTORY)
    Path("p").mkdir()
    for level in range(40):
        Image.new("L", (8, 8), level).save(f"p/{level:02}.png")
    Path("p/labels.tsv").write_text(
        "file\tlabel_index\n" + "".join(f"{n:02}.png\t{n % 2}\n" for n in range(40))
    )
    yield
    sys.modules.pop("models", None)


def run(line):
    sys.modules.pop("models", None)  # as in a new process
    return main(line.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mean_colour(images):
    return images.mean((2, 3))


def interrupted(model, at, **options):
    """Stops `classify` at the model's call number `at`."""
    calls = iter(range(1, 10**6))

    def stop(*_):
        if next(calls) == at:
            raise KeyboardInterrupt

    with model.model.register_forward_pre_hook(stop), pytest.raises(KeyboardInterrupt):
        selecttta.classify("in.txt", model=model, out="out.jsonl", **options)


@pytest.mark.parametrize(
    "line",
    [
        "ablate results.csv --out . --n-views 1 --model text",
        "evaluate p --csv p/labels.tsv --model models:photos",
        "evaluate p --report p/07.png --model models:photos",
        "evaluate p --json tta.json --config tta.json --model models:photos",
        "evaluate p --json models.py --model models:photos",
        "evaluate p --json a.out --csv a.out --model models:photos",
        "evaluate results.csv --json text/config.json --model text",
        "tune p --out a.json --cache a.json --candidates hflip --model models:photos",
        "classify results.csv --lexicon words.csv --out words.csv --model text",
        "classify results.csv --config words.json --out words.csv --model text",
        "classify a.csv.partial --format csv --out a.csv --model text",
    ],
)
def test_no_output_replaces_an_input_or_another_output(line, tiny_pipeline, capsys):
    if line.endswith("text"):
        tiny_pipeline().save_pretrained("text")
    for name in ("results.csv", "a.csv.partial"):
        Path(name).write_text("text,label\ngood,LABEL_0\nbad,LABEL_1\n")
    Path("words.csv").write_text("good,5\nbad,3\n")
    Path("tta.json").write_text('{"format_version": 1}')
    Path("words.json").write_text('{"format_version": 1, "lexicon": "words.csv"}')
    before = contents()
    assert run(line) == 2
    assert "cannot write" in capsys.readouterr().err
    assert contents() == before


def test_earlier_results_beside_the_inputs_are_written_again(tiny_pipeline):
    tiny_pipeline().save_pretrained("text")
    Path("a.csv").write_text("text,label\ngood,LABEL_0\nbad,LABEL_1\n")
    for _ in range(2):
        assert run("classify p --out p/out.csv --model models:photos") == 0
        assert run("evaluate a.csv --json text/figures.json --model text --n-views 0") == 0


def test_an_input_rewritten_in_mid_run_publishes_nothing():
    Path("in.txt").write_text("some words that fill a line\n" * 3000)

    def model(texts):
        Path("in.txt").write_text("shorter\n")
        return [[0.2, 0.8]] * len(texts)

    with pytest.raises(selecttta.InputError, match="changed while"):
        selecttta.classify("in.txt", model=model, out="out.csv", n_views=0)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("command", ["classify p --model models:photos", "segment p --model models:masks"])
@pytest.mark.parametrize("change", ["nothing", "an attribute", "code that shows on one image"])
def test_resuming_never_joins_two_models(command, change, monkeypatch, capsys):
    def results(out):
        if command.startswith("segment"):
            return np.hstack([np.ravel(Image.open(path)) for path in sorted(Path(out).glob("*.png"))])
        return [json.loads(line)["prediction_score"] for line in Path(out).read_text().splitlines()]

    monkeypatch.setenv("STOP_AT", "35")
    assert run(f"{command} --out out.jsonl") == 130
    monkeypatch.delenv("STOP_AT")
    if change == "an attribute":
        monkeypatch.setenv("SCALE", "9.9")
    elif change != "nothing":
        Path("models.py").write_text(FACTORY.replace("  # rule", " + 9 * (levels == 1)"))
    assert run(f"{command} --out out.jsonl") == run(f"{command} --out fresh.jsonl") == 0
    np.testing.assert_allclose(results("out.jsonl"), results("fresh.jsonl"), atol=1e-6)
    assert ("not resuming" in capsys.readouterr().err) == (change != "nothing")


def test_resuming_notices_another_lexicon(tiny_pipeline):
    Path("in.txt").write_text("film\nthe flim\n" + "".join(f"film {number}\n" for number in range(200)))
    Path("words.txt").write_text("the\nfilm\nflim\n")
    interrupted(model := tiny_pipeline(), 2, lexicon="words.txt")
    Path("words.txt").write_text("the\nfilm\n")
    selecttta.classify("in.txt", model=model, out="out.jsonl", lexicon="words.txt")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[1])["prediction_views"] > 0


def test_resuming_notices_a_switch_outside_the_weights(tiny_pipeline):
    """As when a PEFT model changes its active adapter."""
    Path("in.txt").write_text("".join(f"film {number}\n" for number in range(200)))
    interrupted(model := tiny_pipeline(), 2, n_views=0)
    model.model.classifier.register_forward_hook(lambda layer, given, logits: logits * 1.02)
    selecttta.classify("in.txt", model=model, out="out.jsonl", n_views=0)
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert first["prediction_score"] == pytest.approx(model("film 0")[0]["score"], abs=1e-5)


def test_the_cache_notices_another_model_on_other_data(monkeypatch):
    def accuracy(images):
        sys.modules.pop("models", None)
        study = {"targets": [1] * len(images), "model": "models:photos", "n_views": 1, "views": "hflip"}
        return selecttta.ablate(images, out="out", **study)["single"]["accuracy"]

    assert accuracy(["p/31.png", "p/32.png"]) == 1
    monkeypatch.setenv("SCALE", "-9")
    assert accuracy(["p/30.png", "p/31.png", "p/32.png"]) == 0


def test_datasets_reuses_labels_only_while_the_weights_are_the_same(tiny_pipeline):
    Dataset.from_dict({"text": ["a film"]}).save_to_disk("data")
    pipe, results = tiny_pipeline(), []
    for favourite in (0, None, 2):
        if favourite is not None:
            pipe.model.classifier.bias.data = 99 * torch.eye(3)[favourite]
            pipe.save_pretrained("model")
        labelled = load_from_disk("data").map(selecttta.Predictor("model"), batched=True)
        results.append((labelled[0]["prediction"], labelled.cache_files))
    assert [label for label, _ in results] == ["LABEL_0", "LABEL_0", "LABEL_2"]
    assert results[0] == results[1]
    assert pickle.dumps(selecttta.Predictor("models:photos")) != pickle.dumps(
        selecttta.Predictor("models:photos")
    )


def test_a_private_input_stays_private(tiny_pipeline):
    def is_private(name):
        return stat.S_IMODE(os.stat(name).st_mode) == 0o600

    Path("in.txt").write_text("".join(f"secret {number}\n" for number in range(200)))
    Path("in.txt").chmod(0o600)
    interrupted(model := tiny_pipeline(), 2, n_views=0)
    assert is_private("out.jsonl.partial")
    selecttta.classify("in.txt", model=model, out="out.jsonl", n_views=0)
    assert is_private("out.jsonl")
    Path("p").chmod(0o700)
    assert run("evaluate p --report page.html --model models:photos") == 0
    assert is_private("page.html")


def test_a_predictor_fetches_no_url():
    from transformers import ConvNextImageProcessor, ResNetConfig, ResNetForImageClassification, pipeline

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    requests, config = [], ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    parts = {"model": ResNetForImageClassification(config), "image_processor": ConvNextImageProcessor()}
    predictor = selecttta.Predictor(pipeline("image-classification", **parts), column="image")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        labelled = predictor({"image": [f"http://127.0.0.1:{server.server_port}/p/01.png", "p/01.png"]})
        server.shutdown()
    assert requests == []
    assert "URL" in labelled["prediction_note"][0]
    assert labelled["prediction"][1]


def test_images_of_one_name_get_a_mask_each():
    colours = {"a": "red", "b": "lime", "c": "blue"}
    for folder, colour in colours.items():
        Path(folder).mkdir()
        Image.new("RGB", (8, 8), colour).save(f"{folder}/1.png")

    def worker(folder):
        predictor = selecttta.Predictor(nn.Identity(), command="segment", column="path", out="out")
        return json.loads(predictor({"path": [f"{folder}/1.png"]})["prediction"][0])[0]["mask"]

    with ThreadPoolExecutor() as workers:
        masks = list(workers.map(worker, colours))
    assert [Image.open(mask).getpixel((0, 0)) for mask in masks] == [0, 1, 2]
    assert list(map(worker, colours)) == masks
    records = [selecttta.segment(folder, model=nn.Identity(), out="shared")[0] for folder in "aab"]
    assert ["error" in record for record in records] == [False, False, True]


def fails_on_one_pixel(images):
    return mean_colour(nn.functional.avg_pool2d(images, 2))


def nan_on_one_pixel(images):
    return mean_colour(images) + images.std((2, 3))


@pytest.mark.filterwarnings("ignore:std")
@pytest.mark.parametrize("model", [fails_on_one_pixel, nan_on_one_pixel])
@pytest.mark.parametrize("bad", [0, 37])
def test_a_record_that_the_model_fails_on_gets_a_note(model, bad):
    Image.new("L", (1, 1)).save(f"p/{bad:02}.png")
    records = selecttta.classify("p", model=model)
    assert [at for at, record in enumerate(records) if record["prediction"] is None] == [bad]
    assert records[bad]["prediction_note"].startswith("the model failed")


@pytest.mark.parametrize("first_bad", [0, 32])
def test_a_model_that_is_out_of_order_ends_the_run(first_bad):
    levels = []

    def model(images):
        levels.append(round(255 * images.max().item()))
        if any(first_bad <= level < 40 for level in levels):
            raise ConnectionError("the service is down")
        return mean_colour(images)

    with pytest.raises(selecttta.ModelError, match=f"p/{first_bad:02}.png: the service is down"):
        selecttta.classify("p", model=model, out="out.csv", n_views=0)
    assert not Path("out.csv").exists()


def test_large_photos_are_not_in_memory_together(monkeypatch):
    Path("large").mkdir()
    Image.new("L", (1500, 1000)).save(content := io.BytesIO(), "PNG")
    for number in range(8):
        Path(f"large/{number}.png").write_bytes(content.getvalue())
    read, alive, from_numpy = [], [], torch.from_numpy

    def model(images):
        alive.append(sum(each() is not None for each in read))
        return mean_colour(images)

    monkeypatch.setattr(
        torch, "from_numpy", lambda array: read.append(weakref.ref(array)) or from_numpy(array)
    )
    assert len(selecttta.classify("large", model=model, n_views=0)) == len(read) == 8
    assert max(alive) <= 3
