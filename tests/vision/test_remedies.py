import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_sample_image

from benchmarks.vision import everyday_damage
from benchmarks.vision.damage import KINDS, as_jpeg
from selecttta_vision.rescue import blur, borders, noise
from selecttta_vision.rescue.direction import labels_have_direction, log_odds
from selecttta_vision.rescue.knowledge import TURNS
from selecttta_vision.rescue.remedies import mended_photos
from selecttta_vision.rescue.span import Span

PHOTO = Image.fromarray(load_sample_image("china.jpg")[120:, 60:400]).resize((200, 180))


def pixels_of(image):
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 255


def error(pixels, truth):
    return np.sqrt(np.mean((pixels - truth) ** 2))


def test_a_sound_photo_needs_nothing():
    assert not list(mended_photos(pixels_of(PHOTO)))


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("dark", "dark"),
        ("hazy", "flat"),
        ("cast", "colour cast"),
        ("specks", "specks"),
        ("noisy", "noise"),
        ("blurred", "soft"),
        ("shaken", "shaken"),
    ],
)
def test_a_fault_is_named_and_a_copy_comes_closer_to_the_photo(kind, fault):
    truth, damaged = pixels_of(PHOTO), pixels_of(KINDS[kind](PHOTO, np.random.default_rng(1)))
    copies = list(mended_photos(damaged))
    assert all(name.startswith(f"{fault}: ") for name, _ in copies)
    assert min(error(copy, truth) for _, copy in copies) < 0.9 * error(damaged, truth)


@pytest.mark.parametrize(("kind", "fault"), [("jpeg", "JPEG blocks"), ("tiny", "few pixels")])
def test_lost_detail_is_named(kind, fault):
    damaged = pixels_of(KINDS[kind](PHOTO, np.random.default_rng(1)))
    assert next(mended_photos(damaged))[0].startswith(fault)


def test_two_faults_are_mended_in_one_copy():
    rng = np.random.default_rng(0)
    (name, _), *_ = mended_photos(pixels_of(KINDS["dark"](KINDS["blurred"](PHOTO, rng), rng)))
    assert name.startswith("dark: ")
    assert "; " in name


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("dust", "specks"),
        ("grainy", "noise"),
        ("unfocused", "out of focus"),
        ("fog", "flat"),
        ("shadow", "dark"),
    ],
)
def test_a_fault_is_still_mended_once_the_photo_has_been_saved_as_a_jpeg(kind, fault):
    truth, damaged = pixels_of(PHOTO), pixels_of(everyday_damage.KINDS[kind](PHOTO, np.random.default_rng(1)))
    name, copy = next(mended_photos(damaged))
    assert name.startswith(f"{fault}: ")
    assert error(copy, truth) < 0.95 * error(damaged, truth)


@pytest.mark.parametrize("seed", range(4))
def test_a_subject_is_found_in_a_border_or_a_page(seed):
    rows, columns = borders.subject_box(pixels_of(KINDS["framed"](PHOTO, np.random.default_rng(seed))))
    assert 0.6 < (rows.stop - rows.start) / PHOTO.height < 1.25
    assert 0.8 < (columns.stop - columns.start) / PHOTO.width < 1.25


@pytest.mark.parametrize("kind", ["framed", "screenshot", "on table"])
def test_a_picture_is_found_in_most_borders_and_pages(kind):
    def placed(photo, seed):
        return pixels_of((KINDS | everyday_damage.KINDS)[kind](photo, np.random.default_rng(seed)))

    scene, found = PHOTO.resize((300, 270)), 0
    for seed in range(6):
        white, black = (placed(Image.new("RGB", scene.size, colour), seed) for colour in ("white", "black"))
        truth, cut = (white - black).mean(0) > 0.5, np.zeros(white.shape[1:], bool)
        cut[borders.subject_box(placed(scene, seed)) or ()] = True
        found += (cut & truth).sum() > 0.85 * (cut | truth).sum()
    assert found >= 5


def test_a_picture_on_a_card_on_a_page_is_found():
    page = ImageOps.expand(ImageOps.expand(PHOTO, (30, 40, 120, 60), "white"), 100, "navy")
    rows, columns = borders.subject_box(pixels_of(page))
    assert [rows.start, rows.stop, columns.start, columns.stop] == pytest.approx([140, 320, 130, 330], abs=4)


def test_a_thing_on_a_plain_ground_is_no_picture():
    disc = np.hypot(*np.mgrid[-90:90, -100:100]) < 60
    assert borders.subject_box(np.where(disc, pixels_of(PHOTO), np.float32(1))) is None


def test_a_photo_between_bars_keeps_its_sky():
    scene = Image.fromarray(load_sample_image("china.jpg")).resize((300, 200))
    rows, columns = borders.subject_box(pixels_of(as_jpeg(ImageOps.pad(scene, (300, 500)), 85)))
    assert [rows.start, rows.stop, columns.start, columns.stop] == pytest.approx([150, 350, 0, 300], abs=4)


@pytest.mark.parametrize("kind", ["dark", "hazy", "blurred"])
def test_a_photo_of_little_contrast_is_not_taken_for_a_framed_one(kind):
    flower = Image.fromarray(load_sample_image("flower.jpg")).resize((320, 214))
    name, _ = next(mended_photos(pixels_of(KINDS[kind](flower, np.random.default_rng(0)))))
    assert name
    assert "framed" not in name


def test_a_sign_that_sound_photos_share_leaves_the_original_in_first_place():
    slightly_soft = pixels_of(PHOTO.filter(ImageFilter.GaussianBlur(0.9)))
    assert [name for name, _ in mended_photos(slightly_soft)] == ["", "soft: shown smaller"]


def test_a_kernel_that_would_ring_is_not_chosen():
    enlarged = pixels_of(everyday_damage.KINDS["thumbnail"](PHOTO, np.random.default_rng(0)))
    assert error(blur.deblurred(enlarged, blur.find_blur(enlarged)), enlarged) < 0.1


def test_coarse_grain_is_measured_by_frequency_and_removed():
    truth = np.broadcast_to(np.linspace(0.3, 0.7, 160, dtype=np.float32), (3, 160, 160))
    grains = everyday_damage.sensor_noise(truth.T, np.random.default_rng(0)).T.astype(np.float32)
    noisy = truth + 0.05 * grains
    by_level = noise.denoised(noisy, noise.noise_level(noisy))
    assert error(noise.denoised(noisy, noise.Grain.of(noisy).spectrum), truth) < 0.7 * error(by_level, truth)


def test_a_scene_s_looks_hint_at_which_way_is_up():
    scene = pixels_of(load_sample_image("china.jpg"))
    assert max(log_odds(scene, TURNS)) < 0
    assert np.argmax(log_odds(np.rot90(scene, axes=(1, 2)), TURNS)) == [t.name for t in TURNS].index(
        "turn(270)"
    )


def test_repeated_pixels_are_dropped():
    small = PHOTO.resize((50, 45))
    found, factor = blur.repeated_lines(pixels_of(small.resize((200, 180), Image.Resampling.NEAREST)))
    assert factor == 4
    assert np.array_equal(found, pixels_of(small))


@pytest.mark.parametrize("shape", [(1, 41, 53), (5, 40, 40), (2, 6, 40, 48)])
def test_noise_is_measured_and_removed_in_any_channels_and_in_volumes(shape):
    truth = np.broadcast_to(np.linspace(0.3, 0.7, shape[-1], dtype=np.float32), shape)
    noisy = truth + np.random.default_rng(0).normal(0, 0.05, shape).astype(np.float32)
    level = noise.noise_level(noisy)
    assert level == pytest.approx(0.05, rel=0.2)
    assert error(noise.denoised(noisy, level), truth) < 0.015


def test_a_black_surround_does_not_hide_the_noise():
    disc = np.hypot(*np.mgrid[-64:64, -64:64]) < 50
    noisy = (
        (0.5 * disc + np.random.default_rng(0).normal(0, 0.1, (3, 128, 128))).clip(0, 1).astype(np.float32)
    )
    assert noise.noise_level(noisy, colour=True) == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize(
    ("mean", "deviation"), [(0, 1), (0, 1 / 255), (0.5, 0.5), ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
@pytest.mark.parametrize("kind", ["dark", "hazy"])
def test_black_and_white_are_found_in_a_normalised_tensor(mean, deviation, kind):
    pixels, span = pixels_of(KINDS[kind](PHOTO, np.random.default_rng(0))), Span.under(mean, deviation, 3)
    tensor = span.to_tensor(pixels, torch.zeros(1)).numpy()
    np.testing.assert_allclose(Span.guess(tensor.reshape(3, -1)).to_unit(tensor), pixels, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "has_direction"),
    [
        (["cat", "dog", "copyright notice"], False),
        (["upright piano", *(f"thing {n}" for n in range(99))], False),
        ([f"LABEL_{n}" for n in range(10)], False),
        (["stop", "turn_left", "Keep right"], True),
        (list("山川日月"), True),
    ],
)
def test_labels_show_direction(labels, has_direction):
    assert labels_have_direction(labels) == has_direction
