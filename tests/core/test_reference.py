import json

import pytest
import torch
from PIL import Image

import selecttta
from selecttta.cli import build_parser


def test_a_list_a_generator_and_a_file_give_the_same_items(estimator, tmp_path):
    (tmp_path / "seen.csv").write_text("id,text\n1,one text\n2,\n3,another\n")
    texts = ["one text", None, "another"]
    for reference in (texts, iter(texts), tmp_path / "seen.csv", str(tmp_path / "seen.csv")):
        assert selecttta.wrap(estimator, reference=reference).engine.adapter.reference == texts[::2]
    assert selecttta.wrap(estimator).engine.adapter.reference is None


def test_images_come_from_a_batch_or_a_folder(tmp_path):
    for name in "ab":
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.png")
    for task in ("image-classification", "segmentation"):
        for reference in (torch.zeros(2, 3, 8, 8), tmp_path):
            wrapped = selecttta.wrap(torch.nn.Conv2d(3, 2, 1), task=task, reference=reference)
            assert len(wrapped.engine.adapter.reference) == 2


def test_runs_with_different_references_are_told_apart(estimator, tmp_path):
    identities = []
    for content in ("one\n", "two\n", "one\n"):
        (tmp_path / "seen.txt").write_text(content)
        identities.append(selecttta.wrap(estimator, reference=tmp_path / "seen.txt").engine.identity())
    assert identities[0] == identities[2] != identities[1]


def test_a_config_names_the_file_and_never_holds_the_inputs(estimator, reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seen.txt").write_text("a private text\n")
    assert build_parser().parse_args(["tune", "data", "--out", "c", "--reference", "seen.txt"]).reference
    options = {"model": estimator, "targets": reviews[1], "out": "config.json", "candidates": ["repair"]}
    selecttta.tune(reviews[0], reference=["a private text"], **options)
    assert "private" not in (tmp_path / "config.json").read_text()
    selecttta.tune(reviews[0], reference="seen.txt", **options)
    assert json.loads((tmp_path / "config.json").read_text())["reference"] == str(tmp_path / "seen.txt")
    assert selecttta.wrap(estimator, config="config.json").engine.adapter.reference == ["a private text"]


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("a text", "there is no 'a text'"),
        ([], "no inputs"),
        ({"text": []}, "not a dict"),
        ([3], "reference, exp"),
    ],
)
def test_a_wrong_reference_is_refused(estimator, reference, said):
    with pytest.raises(selecttta.SelectTTAError, match=said):
        selecttta.wrap(estimator, reference=reference)
