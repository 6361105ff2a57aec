"""What a model gets from scientific files, stacks and phones' photos."""

import base64
import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
import torch
from PIL import Image

import selecttta

RAMP = np.linspace(0, 1, 24 * 32, dtype=np.float32).reshape(24, 32)
TWELVE_BITS = (RAMP * 4095).round().astype(np.uint16)
BANDS = np.dstack([TWELVE_BITS, TWELVE_BITS[::-1], TWELVE_BITS[:, ::-1], TWELVE_BITS // 3])


def seen(given, channels=1):
    """`[rows, columns, channels]`, as a model gets them."""
    plain = selecttta.wrap(torch.clone, task="segmentation", outputs="values", n_views=0, channels=channels)
    return plain([given])[0].permute(1, 2, 0).numpy()


def close(actual, expected):
    np.testing.assert_allclose(actual, np.atleast_3d(expected), atol=1e-6)


def save_dicom(path, values, photometric="MONOCHROME2", bits=16, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, photometric, bits)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("odd", [-9999, 6e4, np.nan])
def test_one_odd_float_changes_no_other_pixel(tmp_path, odd):
    values = RAMP.copy()
    values[0, 0] = odd
    tifffile.imwrite(tmp_path / "a.tif", values)
    close(seen(tmp_path / "a.tif"), np.nan_to_num(values))


def test_declared_no_data_is_black(tmp_path):
    values = np.where(RAMP > 0.5, np.float32(-9999), RAMP)
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9999")])
    close(seen(tmp_path / "a.tif"), values.clip(0))


@pytest.mark.parametrize("name", ["a.tif", "planes.tif", "a.png", "a.ppm"])
def test_16_bit_colour_keeps_its_levels(tmp_path, name):
    if name == "planes.tif":
        planes = BANDS[..., :3].transpose(2, 0, 1)
        tifffile.imwrite(tmp_path / name, planes, photometric="rgb", planarconfig="separate")
    else:
        cv2.imwrite(tmp_path / name, BANDS[..., 2::-1])
    close(seen(tmp_path / name, 3), BANDS[..., :3] / 65535)


@pytest.mark.parametrize(
    "header",
    [
        {"bitspersample": 12},
        {"extratags": [(281, "H", 1, 4095)]},
        {"ome": True, "metadata": {"SignificantBits": 12}},
    ],
)
def test_12_bits_fill_the_range(tmp_path, header):
    tifffile.imwrite(tmp_path / "a.tif", TWELVE_BITS, **header)
    close(seen(tmp_path / "a.tif"), TWELVE_BITS / 4095)


def test_white_is_zero(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TWELVE_BITS * 16, photometric="miniswhite")
    close(seen(tmp_path / "a.tif"), 1 - TWELVE_BITS * 16 / 65535)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_files_turn_as_others_do(tmp_path, orientation):
    levels, tags = (RAMP * 255).astype(np.uint8), [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "8.tif", levels, extratags=tags, compression="lzw")
    tifffile.imwrite(tmp_path / "16.tif", levels * np.uint16(257), extratags=tags)
    close(seen(tmp_path / "16.tif"), seen(tmp_path / "8.tif"))


@pytest.mark.parametrize(("values", "white"), [(BANDS, 65535), ((BANDS // 16).astype(np.uint8), 255)])
def test_near_infrared_is_a_band(tmp_path, values, white):
    tifffile.imwrite(tmp_path / "a.tif", values)
    close(seen(tmp_path / "a.tif", 3), values[..., :3] / white)
    close(seen(tmp_path / "a.tif", 4), values / white)


def test_bands_that_are_no_colours_need_a_model_that_takes_them_all(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS, photometric="minisblack", planarconfig="contig")
    close(seen(tmp_path / "a.tif", 4), BANDS / 65535)
    with pytest.raises(selecttta.InputError, match="4 bands.*3 channels"):
        seen(tmp_path / "a.tif", 3)


def test_a_ct_value_is_the_same_in_every_slice(tmp_path):
    slices = [np.array([[40, other]], np.int16) for other in (-1000, 60, 2000)]
    for index, values in enumerate(slices):
        tifffile.imwrite(tmp_path / f"{index}.tif", values)
        scale = {"RescaleSlope": 1, "RescaleIntercept": -1024 - index}
        stored = (values + 1024 + index).astype(np.uint16)
        close(seen(tmp_path / f"{index}.tif"), (values + 32768.0) / 65535)
        close(seen(save_dicom(tmp_path / "a.dcm", stored, Modality="CT", **scale)), (values + 1024) / 4095)


def test_an_inverted_x_ray(tmp_path):
    close(seen(save_dicom(tmp_path / "a.dcm", TWELVE_BITS, "MONOCHROME1", 12)), 1 - TWELVE_BITS / 4095)


@pytest.mark.parametrize("values", [TWELVE_BITS, RAMP * 255], ids=["12 bits, unsaid", "floats to 255"])
def test_what_8_bits_would_wipe_out_is_refused(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values)
    with pytest.raises(selecttta.InputError, match="values run from"):
        selecttta.preview(tmp_path / "a.tif", out=tmp_path / "a.png")


def test_every_image_in_a_folder_gets_a_record(tmp_path):
    shutil.copy(Path(__file__).parent / "stored/red-blue.heic", tmp_path / "a.HEIC")
    green = np.full((2, 8, 8, 3), (0, 255, 0), np.uint8)
    save_dicom(tmp_path / "b.dcm", green[0], "RGB", 8)
    save_dicom(tmp_path / "c0001", green, "RGB", 8)
    (tmp_path / "d.nii.gz").touch()
    (tmp_path / "notes").write_text("no image")
    records = selecttta.classify(tmp_path, model=lambda x: x[:, :, 0, 0], labels=list("rgb"), n_views=0)
    found = [(record["file"], record.get("page"), record["prediction"]) for record in records]
    assert found[:4] == [("a.HEIC", None, "r"), ("b.dcm", None, "g"), ("c0001", 1, "g"), ("c0001", 2, "g")]
    assert ["format is not read" in record["prediction_note"] for record in records[4:]] == [True]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_each_page_of_a_stack_gets_a_mask_and_a_score(tmp_path, dtype):
    truth = np.array([page / 10 < RAMP for page in range(10)])
    for folder, pages in {"images": truth * np.iinfo(dtype).max, "masks": truth}.items():
        (tmp_path / folder).mkdir()
        with tifffile.TiffWriter(tmp_path / folder / "a.tif") as stack:
            stack.write(pages.astype(dtype))
            stack.write(np.zeros((4, 4), dtype), subfiletype=1)  # a thumbnail
    options = {"model": lambda images: 9 * (images[:, :1] - 0.5), "n_views": 0}
    records = selecttta.segment(tmp_path / "images", out=tmp_path / "out", **options)
    np.testing.assert_array_equal([Image.open(record["mask"]) for record in records], truth)
    assert (records[1]["page"], Path(records[1]["mask"]).name) == (2, "a.page-0002.mask.png")
    report = selecttta.evaluate(tmp_path, **options)
    assert (report["examples"], report["single"]["dice"]) == (10, 1)
    with pytest.raises(selecttta.InputError, match="10 pages"):
        seen(tmp_path / "images/a.tif")


def test_a_stack_that_lists_one_page_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([TWELVE_BITS] * 5), imagej=True, truncate=True)
    with pytest.raises(selecttta.InputError, match="only its first page"):
        seen(tmp_path / "a.tif")


def test_a_transparent_png_reads_the_same_in_every_form(tmp_path):
    Image.fromarray((BANDS // 16).astype(np.uint8)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    text = base64.b64encode(content).decode()
    opacity = BANDS[..., 3:] // 16 / 255
    for given in (path, content, text, f"data:image/png;base64,{text}", Image.open(io.BytesIO(content))):
        np.testing.assert_allclose(
            seen(given, 3), BANDS[..., :3] // 16 / 255 * opacity + 1 - opacity, atol=0.003
        )
