import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import selecttta
from selecttta import InputError
from selecttta.cli import main
from selecttta.loading import find_source
from selecttta_vision.commands import pictures as painting
from selecttta_vision.files.images import Picture, as_viewed, open_image

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
FACTORY = """
import torch

def bright():
    return lambda images: 20 * torch.cat([0.5 - images[:, :1], images[:, :1] - 0.5], 1)
"""


def bright(images):
    return 20 * torch.cat([0.5 - images[:, :1], images[:, :1] - 0.5], 1)


def save(path, levels=GREY):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(levels).save(path)
    return path


def ink_on_nothing():
    return Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY]))


def shuffled_palette():
    image = Image.fromarray(5 - GREY // 51)
    image.putpalette(np.repeat(GREY.flatten()[::-1], 3).tobytes())
    return image


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(GREY), "grey.png"),
        (Image.fromarray(GREY).convert("RGB"), "colour.bmp"),
        (Image.fromarray(GREY).convert("CMYK"), "print.tif"),
        (shuffled_palette(), "palette.png"),
        (ink_on_nothing(), "alpha.png"),
        (ink_on_nothing().convert("LA"), "grey-alpha.png"),
        (Image.fromarray(GREY * np.uint16(257)), "16.png"),
        (Image.fromarray(GREY * np.uint16(257)), "16.pgm"),
        (Image.fromarray((GREY * np.uint16(257)).astype(">u2")), "16-big-endian.tif"),
        (Image.fromarray(GREY / np.float32(255)), "float.tif"),
        (shuffled_palette(), "palette.tif"),
        (shuffled_palette(), "palette.gif"),
        (ink_on_nothing(), "alpha.tif"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_mode_reads_as_a_viewer_shows_it(tmp_path, image, name):
    image.save(path := tmp_path / name)
    np.testing.assert_array_equal(as_viewed(open_image(path), "L"), GREY)
    for channels in (1, 3):
        np.testing.assert_allclose(
            Picture(path, channels)[:, 1:, 1:], [GREY[1:, 1:] / 255] * channels, atol=1e-6
        )


def test_a_transparent_palette_entry_is_white(tmp_path):
    shuffled_palette().save(path := tmp_path / "a.png", transparency=5)
    assert np.asarray(as_viewed(open_image(path), "L"))[0].tolist() == [255, 51, 102]
    assert Picture(path, 1)[:, :1, :2].flatten() == pytest.approx([1, 0.2])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    shown = np.kron(GREY, np.ones((16, 16), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(shown)).save(path := tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    for given in (path, open_image(path)):
        np.testing.assert_allclose(Picture(given, 1)[:, :, :][0], shown / 255, atol=0.02)


def test_broken_files_name_their_cause(tmp_path, photo):
    photo.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "empty.png").touch()
    causes = {
        "cut.jpg": "truncated",
        "empty.png": "not an image",
        "gone.png": "No such file",
        "": "directory",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            open_image(tmp_path / name)


def test_a_files_bytes_stand_for_the_file(tmp_path):
    path = save(tmp_path / "a.png")
    segment = selecttta.wrap(bright, task="segmentation")
    assert torch.equal(segment(path.read_bytes()), segment(path))
    with pytest.raises(InputError, match="3 bytes: it is not an image"):
        segment([b"abc"])


def test_the_size_limit_is_ours_and_is_read_from_the_header(tmp_path, monkeypatch):
    (tmp_path / "vast.pgm").write_bytes(b"P5 40000 40000 255 ")
    with pytest.raises(InputError, match=r"40000 x 40000.*limit of 1,200 Mpx"):
        open_image(tmp_path / "vast.pgm")
    paths, limits, load = [save(tmp_path / name) for name in ("a.tif", "a.png")], set(), Image.Image.load
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2)
    # What another thread would see during a decode.
    monkeypatch.setattr(Image.Image, "load", lambda image: limits.add(Image.MAX_IMAGE_PIXELS) or load(image))
    assert [Picture(path, 1)[:, :, :].shape for path in paths] == [(1, 2, 3)] * 2
    assert limits == {2}


def labelled(folder):
    return [(r.fields["file"], r.target) for r in find_source(str(folder)).read(str(folder), labelled=True)]


def test_subfolders_are_classes(tmp_path):
    for name in ("dog/b.PNG", "cat/a.png", "cat/._a.png", ".cache/c.png"):
        save(tmp_path / name)
    (tmp_path / "cat" / "loop").symlink_to(tmp_path)
    assert labelled(tmp_path) == [("cat/a.png", "cat"), ("dog/b.PNG", "dog")]
    save(tmp_path / "stray.png")
    with pytest.raises(InputError, match=r"stray.png has no label"):
        labelled(tmp_path)


@pytest.mark.parametrize(
    ("table", "target"),
    [
        ("file\tlabel_index\tlabel\na.png\t7\tcrane\n", 7),
        ("file\tlabel_index\na.png\t7.0\n", 7),
        ("file\tlabel\na.png\ttabby\xa0cat\n", "tabby cat"),
        ('\ufeffMy photos\r\n\r\nLabel\tFile\r\n"tabby, cat"\t a.png\r\n\t\r\n', "tabby, cat"),
        ('file\tlabel\tauthor\na.png\t007\t"Al\n', "007"),
    ],
)
def test_labels_tsv(tmp_path, table, target):
    save(tmp_path / "a.png")
    (tmp_path / "labels.tsv").write_bytes(table.encode())
    assert labelled(tmp_path) == [("a.png", target)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("photo\tlabel\n", "header"),
        ("file\tlabel\n", "no images"),
        ("file\tlabel\na.png\n", "line 2"),
        ("file\tlabel_index\na\tcat\n", "whole"),
    ],
)
def test_bad_labels_tsv(tmp_path, table, message):
    save(tmp_path / "a.png")
    (tmp_path / "labels.tsv").write_text(table)
    with pytest.raises(InputError, match=message):
        labelled(tmp_path)


def test_masks_become_class_numbers(tmp_path):
    for name in ("images/a.jpg", "images/b.png"):
        save(tmp_path / name)
    save(tmp_path / "masks/a.png", np.array([[0, 255]], np.uint8))
    with pytest.raises(InputError, match=r"b.png has no mask"):
        labelled(tmp_path)
    save(tmp_path / "masks/b.png", np.array([[True, False]]))
    assert [target.tolist() for _, target in labelled(tmp_path)] == [[[0, 1]], [[1, 0]]]
    shuffled_palette().save(tmp_path / "masks/b.png")
    assert [target.tolist() for _, target in labelled(tmp_path)] == [[[0, 255]], [[5, 4, 3], [2, 1, 0]]]
    Image.new("RGB", (2, 1), "red").save(tmp_path / "masks/b.png")
    with pytest.raises(InputError, match="in colour"):
        labelled(tmp_path)


def test_classify_keeps_going_past_a_broken_file(tmp_path):
    save(tmp_path / "a.png", GREY // 4)
    (tmp_path / "b.png").write_text("not a picture")
    save(tmp_path / "c.png", 255 - GREY // 4)
    records = selecttta.classify(tmp_path, model=lambda x: bright(x).mean((2, 3)), labels=["dark", "light"])
    assert [record["prediction"] for record in records] == ["dark", None, "light"]
    assert "not an image" in records[1]["prediction_note"]


def test_segment_writes_pictures_and_keeps_going_past_a_broken_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("thresholds.py").write_text(FACTORY)
    levels = np.kron(GREY, np.ones((20, 20), np.uint8))
    save(Path("in/deep/good.png"), levels)
    Path("in/bad.png").touch()
    assert main(["segment", "in", "--model", "thresholds:bright", "--out", "out", "--tile", "32"]) == 1
    printed = capsys.readouterr()
    bad, good = map(json.loads, printed.out.splitlines())
    assert bad["error"] in printed.err
    assert good["mask"] == "out/deep/good.mask.png"
    np.testing.assert_array_equal(Image.open(good["mask"]), levels > 127)
    overlay, uncertainty = np.array(Image.open(good["overlay"])), np.array(Image.open(good["uncertainty"]))
    assert overlay[0, 30].tolist() == [51] * 3
    assert overlay[30, 0, 0] > 153 > overlay[30, 0, 1]
    assert uncertainty[0, 50] > uncertainty[0, 0] == 0


def test_independent_labels_get_a_mask_each_and_a_huge_overlay_shrinks(tmp_path, monkeypatch):
    monkeypatch.setattr(painting, "_OVERLAY_PIXELS", 2)
    (record,) = selecttta.segment(save(tmp_path / "a.png"), model=bright, outputs="multilabel", out=tmp_path)
    np.testing.assert_array_equal([Image.open(record[f"mask-{n}"]) for n in (0, 1)], [GREY < 127, GREY > 127])
    assert Image.open(record["overlay"]).size == (2, 1)


def test_segment_never_mixes_up_or_overwrites_its_inputs(tmp_path):
    def masks(images, out):
        return [Path(record["mask"]).name for record in selecttta.segment(images, model=bright, out=out)]

    first, _ = save(tmp_path / "in/a.png"), save(tmp_path / "in/a.bmp")
    for _ in range(2):
        assert masks(tmp_path / "in", tmp_path / "in") == ["a.bmp.mask.png", "a.png.mask.png"]
    with pytest.raises(InputError, match="same output names"):
        masks([first, save(tmp_path / "other/a.png")], tmp_path / "out")
    with pytest.raises(InputError, match="would be overwritten"):
        masks([first, save(tmp_path / "in/a.mask.png")], tmp_path / "in")
    with pytest.raises(InputError, match="not a folder"):
        masks(first, first)


def test_a_failed_run_leaves_earlier_results_alone(tmp_path, unet):
    path = save(tmp_path / "odd.png")
    (good,) = selecttta.segment(path, model=bright, out=tmp_path / "out")
    before = Path(good["mask"]).read_bytes()
    (failed,) = selecttta.segment(path, model=unet, out=tmp_path / "out")
    assert "the model failed" in failed["error"]
    assert Path(good["mask"]).read_bytes() == before


def test_the_entry_point_imports_nothing_heavy():
    check = "import sys, selecttta_vision.plugin; print({'torch', 'numpy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
