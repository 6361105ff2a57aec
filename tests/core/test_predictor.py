import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from datasets import Dataset
from PIL import Image

import selecttta

HERE = Path(__file__).parent
ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_in_datasets_map_with_missing_rows_and_stable_types(estimator):
    texts = [None, "", "the film is wonderful", "the plot", "the film is terrrible", "a wonderfull cast"]
    predictor = pickle.loads(pickle.dumps(selecttta.Predictor(estimator)))
    labelled = Dataset.from_dict({"text": texts, "id": range(6)}).map(predictor, batched=True, batch_size=2)
    assert list(labelled["id"]) == list(range(6))
    assert list(labelled["prediction"]) == ["", "", *selecttta.wrap(estimator).predict(texts[2:])]
    assert list(labelled["prediction_note"]) == ["missing input"] * 2 + [""] * 4
    assert [math.isnan(each) for each in labelled["prediction_agreement"]] == [True] * 4 + [False] * 2


def test_pairs_and_one_load_for_many_batches(tiny_pipeline, monkeypatch):
    loads, module = [], type(sys)("counted")
    module.build = lambda: loads.append(1) or tiny_pipeline()
    monkeypatch.setitem(sys.modules, "counted", module)
    predictor = selecttta.Predictor("counted:build", column=("a", "b"))
    scores = [predictor({"a": ["one"], "b": [second]})["prediction_score"][0] for second in ("two", "six")]
    plain = tiny_pipeline()([{"text": "one", "text_pair": second} for second in ("two", "six")])
    assert scores == pytest.approx([each["score"] for each in plain], abs=1e-5)
    assert loads == [1]
    with pytest.raises(selecttta.OptionError, match="column 'b'"):
        predictor({"a": ["one"]})


def test_images_and_masks(tmp_path):
    for name in ("red", "blue"):
        Image.new("RGB", (16, 12), name).save(tmp_path / f"{name}.png")
    batch = {"path": [str(tmp_path / name) for name in ("blue.png", "absent.png", "red.png")]}
    colours = {"task": "image-classification", "labels": ["red", "green", "blue"], "column": "path"}
    labelled = selecttta.Predictor(lambda images: images.mean((2, 3)), **colours)(batch)
    assert labelled["prediction"] == ["blue", "", "red"]
    assert "absent.png" in labelled["prediction_note"][1]
    masks = selecttta.Predictor(
        torch.nn.Identity(), command="segment", column="path", out=tmp_path / "masks"
    )(batch)
    assert Image.open(json.loads(masks["prediction"][0])[0]["mask"]).getpixel((0, 0)) == 2


def test_scans(tmp_path):
    import lasio
    from PIL import ImageDraw

    scan = Image.new("L", (400, 600), 255)
    ImageDraw.Draw(scan).line([(100 + 60 * math.sin(row / 25), row) for row in range(600)], fill=0, width=4)
    scan.save(tmp_path / "log.png")
    shared = {
        "depth": ["0=1000", "599=1060"],
        "depth_unit": "ft",
        "curve": "GR:API:0:400",
        "fixed_edges": True,
    }
    predictor = selecttta.Predictor(command="digitize", column="scan", arguments=("track", "out"), **shared)
    outs = [str(tmp_path / name) for name in ("a.las", "b.las")]
    labelled = predictor({"scan": [str(tmp_path / "log.png")] * 2, "track": ["0:399", "0:900"], "out": outs})
    values = lasio.read(outs[0]).df()["GR"]
    assert (values.min(), values.max()) == pytest.approx((40, 160), abs=4)
    assert [bool(note) for note in labelled["prediction_note"]] == [False, True]


def test_ray_gives_one_process_s_labels_though_a_worker_is_killed(tmp_path, tiny_pipeline, reviews):
    if sys.platform != "linux" or subprocess.run([*ONLY_LOOPBACK, "true"], check=False).returncode:
        assert not os.environ.get("CI"), "CI must be able to make a network namespace"
        pytest.skip("needs a network namespace")
    pipe = tiny_pipeline()
    pipe.save_pretrained(tmp_path / "model")
    texts = [f"{text.replace('ful', 'full')} {number}" for number in range(32) for text in reviews[0]]
    (tmp_path / "in").mkdir()
    for start in range(0, len(texts), 240):
        part = pa.table({"id": range(start, start + 240), "text": texts[start : start + 240]})
        pq.write_table(part, tmp_path / "in" / f"{start}.parquet")
    script = [sys.executable, HERE / "ray_run.py", HERE.parents[1] / "examples/ray_parquet.py", tmp_path]
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1"}
    run = subprocess.run(
        [*ONLY_LOOPBACK, *script], env=os.environ | quiet, capture_output=True, text=True, timeout=900
    )
    assert run.returncode == 0, run.stderr[-3000:]
    labelled = pq.read_table(tmp_path / "out").sort_by("id").to_pydict()
    expected = selecttta.wrap(pipe).explain(texts)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2
    assert labelled["text"] == texts
    assert labelled["prediction"] == [each.label for each in expected]
    assert labelled["prediction_score"] == pytest.approx([each.score for each in expected], abs=1e-5)
