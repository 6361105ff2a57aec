import functools
import io
import pickle

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image
from torch import nn
from transformers import pipeline

import selecttta
from benchmarks.vision import harmless
from benchmarks.vision.damage import KINDS
from benchmarks.vision.harmless import Problem, scores
from selecttta_vision.models.routes import _has_bfloat16


def bright_cells(rng, count):
    masks = (harmless.discs(rng, 6) for _ in range(count))
    return Problem.of((harmless.field(rng, mask, 0.35, 0.3, 0.02), mask) for mask in masks)


@functools.cache
def learnt(make):
    """A model, the images that it learnt from, and others with their targets."""
    images, targets = make(np.random.default_rng(0), 230)
    return (
        harmless.trained(Problem(images[:200], targets[:200])),
        images[:200],
        images[200:],
        targets[200:],
    )


def segmenter(model, **options):
    return selecttta.wrap(model, task="segmentation", **options)


def mosaic(images):
    """Sixteen of 48 x 48, as a batch of one."""
    return images[:16].reshape(4, 4, 48, 48).transpose(1, 2).reshape(1, 1, 192, 192)


def names(answer):
    return [view.name for view in answer.views]


DAMAGE = {
    "dark": lambda images: images / 4,
    "washed out": lambda images: 0.3 * images + 0.65,
    "noise": lambda images: (images + 0.2 * torch.randn_like(images)).clamp(0, 1),
    "specks": lambda images: images.where(torch.rand_like(images) > 0.05, 1),
}


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("yardstick", ["batch norm", "reference"])
def test_a_damaged_mask_is_rescued(fault, yardstick):
    model, known, images, masks = learnt(bright_cells)
    damaged, masks = DAMAGE[fault](images[:4]), masks[:4]
    wrapped = (
        segmenter(model) if yardstick == "batch norm" else segmenter(lambda x: model(x), reference=known[:20])
    )
    clean, plain, rescued = (
        scores(each, masks).mean() for each in (model(images[:4]), model(damaged), wrapped(damaged))
    )
    assert rescued - plain > 0.5 * (clean - plain) > 1
    assert names(wrapped.explain(damaged[:1])[0])[0].startswith(f"{fault}: ")


def test_uneven_light_is_evened_out_unless_the_image_is_tiled():
    model, _, images, masks = learnt(bright_cells)
    shaded = mosaic(images) * torch.linspace(0.3, 1, 192) ** 2
    truth = mosaic(masks[:, None])[:, 0]
    assert names(segmenter(model).explain(shaded)[0])[0].startswith("uneven light: ")
    assert scores(segmenter(model)(shaded), truth).mean() > 85 > scores(model(shaded), truth).mean() + 25
    (tiled,) = segmenter(model, tile=128, halo=8).explain(shaded)
    assert not any("uneven" in view.name for tile in tiled.tiles for view in tile.views)


def test_only_the_rescue_s_views_of_a_large_image_may_run_in_half_precision():
    model, _, images, _ = learnt(bright_cells)
    model, seen = pickle.loads(pickle.dumps(model)), []
    large = torch.cat([mosaic(images), mosaic(images[14:])])
    [*_, last] = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    last.register_forward_hook(lambda _, inputs, output: seen.append(output.dtype))

    def run(batch, **options):
        seen.clear()
        return segmenter(model, **{"outputs": "logits", "adaptive": False, "n_views": 1, **options})(batch)

    mixed = run(large)
    assert seen == [torch.float32] * 2 + [torch.bfloat16 if _has_bfloat16() else torch.float32] * 2
    assert torch.equal(mixed[1:], run(large[1:]))
    torch.testing.assert_close(mixed, run(large, batch_size=2), atol=1e-4, rtol=0)
    precise = segmenter(lambda batch: model(batch), adaptive=False, n_views=1)(large)
    torch.testing.assert_close(mixed.softmax(1), precise.softmax(1), atol=0.03, rtol=0)
    for batch, options in ((large, {"views": "hflip"}), (images[:1], {})):
        run(batch, **options)
        assert set(seen) == {torch.float32}


def test_the_rescue_works_under_autocast():
    model, _, images, masks = learnt(bright_cells)
    with torch.autocast("cpu"):
        assert scores(segmenter(model)(images[:2] / 4).float(), masks[:2]).mean() > 85


def test_any_normalisation_is_rescued():
    _, known, images, masks = learnt(bright_cells)
    model = harmless.trained(
        Problem(known * 700 - 100, bright_cells(np.random.default_rng(0), 200).targets), 80
    )
    assert scores(segmenter(model)(images[:3] / 4 * 700 - 100), masks[:3]).mean() > 85


def test_a_volume_of_five_channels_is_rescued():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv3d(5, 8, 1), nn.BatchNorm3d(8, momentum=None), nn.ReLU(), nn.Conv3d(8, 2, 1))
    volumes = 0.2 + 0.6 * nn.functional.interpolate(torch.rand(4, 5, 3, 4, 4), (6, 32, 32), mode="trilinear")
    model(volumes)
    truth = model.eval()(volumes[:1]).softmax(1)
    rescued, plain = (each(volumes[:1] / 5).softmax(1) for each in (segmenter(model), model))
    assert (rescued - truth).abs().mean() < 0.2 * (plain - truth).abs().mean()


def test_every_tile_gets_the_treatment_of_its_image():
    model, _, images, masks = learnt(bright_cells)
    image, mask = (torch.cat(tuple(each[:4]), -1) for each in (images, masks))
    image[..., :40], mask[..., :40] = 0.35 + 0.02 * torch.randn(48, 40), 0
    (answer,) = segmenter(model, tile=32, halo=8).explain([image / 4])
    assert len({tile.views[0].name for tile in answer.tiles}) == 1
    assert not answer.mask[:, :38].any()
    assert (answer.mask == mask.numpy()).mean() > 0.98


def test_passes_include_those_spent_on_the_search(passes):
    model, _, images, _ = learnt(bright_cells)
    model = pickle.loads(pickle.dumps(model))
    wrapped = segmenter(model, outputs="logits")
    shapes = passes(model)
    (answer,) = wrapped.explain(DAMAGE["washed out"](images[:1]))
    assert answer.passes == len(shapes) > 1 + answer.n_views


def test_without_a_yardstick_or_for_plain_values_no_pixel_is_changed():
    model, _, images, _ = learnt(bright_cells)
    for wrapped in (segmenter(lambda batch: model(batch)), segmenter(model, outputs="values")):
        assert set(names(wrapped.explain(images[:1] / 4)[0])) <= {"hflip", "vflip", "vhflip"}


def test_a_wrapper_with_a_reference_pickles_and_ignores_the_batch():
    model, known, images, _ = learnt(bright_cells)
    wrapped, batch = segmenter(model, reference=known[:8]), torch.cat([images[:1] / 4, images[1:3]])
    alone = torch.cat([wrapped(image[None]) for image in batch])
    torch.testing.assert_close(pickle.loads(pickle.dumps(wrapped))(batch), alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("make", harmless.PROBLEMS, ids=lambda make: make.__name__)
def test_no_harm_where_direction_or_darkness_is_right(make):
    model, _, images, targets = learnt(make)
    wrapped = selecttta.wrap(model, task="segmentation" if targets.ndim > 1 else "image-classification")
    assert scores(wrapped(images), targets).mean() > scores(model(images), targets).mean() - 0.5


def test_a_sound_mask_costs_one_flip_unless_more_are_asked_for():
    model, _, images, _ = learnt(bright_cells)
    quick, thorough = (
        segmenter(model, **options).explain(images[:8]) for options in ({}, {"adaptive": False})
    )
    assert {answer.passes for answer in quick} == {2}
    assert names(thorough[0]) == ["hflip", "vflip", "vhflip"]


def test_a_mirror_that_swaps_sides_gets_no_vote_unless_the_sides_are_named():
    model, known, images, _ = learnt(harmless.left_and_right)

    def mirrors(**options):
        (answer,) = segmenter(model, adaptive=False, **options).explain(images[:1])
        return [view for view in answer.views if view.name == "hflip"]

    assert mirrors()[0].share == 0
    assert mirrors()[0].similarity < 0.5 < mirrors(mirror_pairs=[(1, 2)])[0].similarity
    assert mirrors(reference=known[:6]) == []


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (harmless.which_way_up, set()),
        (harmless.night_or_day, {"hflip", "turn(90)", "turn(180)", "turn(270)"}),
    ],
)
def test_the_reference_shows_which_views_keep_the_class(make, expected):
    model, known, *_ = learnt(make)
    classify = functools.partial(selecttta.wrap, model, task="image-classification", adaptive=False)
    assert names(classify().explain(known[:1])[0]) == []
    assert set(names(classify(reference=known[:40]).explain(known[:1])[0])) - {"hflip"} == expected - {
        "hflip"
    }


def test_a_reference_lets_a_small_classifier_rescue_dark_images():
    model, known, images, targets = learnt(harmless.digits)
    wrapped = selecttta.wrap(model, task="image-classification", reference=known[:60])
    assert scores(wrapped(images / 8), targets).mean() > scores(model(images / 8), targets).mean() + 25


@pytest.fixture(scope="module")
def resnet():
    return pipeline("image-classification", model="microsoft/resnet-50")


@pytest.fixture(scope="module")
def scene():
    """A temple by a lake."""
    return Image.fromarray(load_sample_image("china.jpg")[:, :427]).resize((256, 256))


@pytest.fixture(scope="module")
def portrait():
    return Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((256, 256))


def test_a_photo_that_the_model_knows_gets_one_pass(resnet, scene):
    (answer,), (plain,) = selecttta.wrap(resnet).explain(scene), resnet(scene, top_k=1)
    assert (answer.passes, answer.label) == (1, plain["label"])
    assert answer.score == pytest.approx(plain["score"], abs=1e-5)


def test_the_upright_turn_outvotes_the_others(resnet, scene):
    (answer,) = selecttta.wrap(resnet, adaptive=False).explain(scene.rotate(90))
    assert answer.label == resnet(scene)[0]["label"] != answer.original_label
    assert max(answer.views, key=lambda view: view.share).name == "may be turned: turn(270)"


def test_a_first_copy_that_settles_the_doubt_is_the_only_one_and_runs_once(resnet, scene):
    speckled, seen = KINDS["specks"](scene, np.random.default_rng(4)), []
    with resnet.model.register_forward_hook(lambda _, inputs, output: seen.extend(output.logits)):
        (answer,) = selecttta.wrap(resnet).explain(speckled)
    assert names(answer) == ["specks: removed"]
    assert answer.passes == len(seen) == 2


def test_labels_with_a_direction_forbid_turns(resnet, scene):
    labels = [f"{side} {number}" for side in ("left", "right") for number in range(500)]
    assert selecttta.wrap(resnet, labels=labels, adaptive=False).explain(scene.rotate(90))[0].views == ()


def test_a_function_of_normalised_tensors_is_rescued(resnet, scene):
    speckled = KINDS["specks"](scene.resize((224, 224)), np.random.default_rng(4))
    batch = resnet.image_processor(speckled, do_resize=False, return_tensors="pt")["pixel_values"]
    wrapped = selecttta.wrap(lambda x: resnet.model(x).logits, task="image-classification", gate=1, n_views=2)
    (answer,) = wrapped.explain(batch)
    assert names(answer)[0] == "specks: removed"
    assert resnet.model.config.id2label[int(answer.label)] == resnet(scene)[0]["label"]


@pytest.mark.parametrize("options", [{"n_views": 6}, {"views": "five_crop", "aggregate": "max"}])
def test_a_subject_at_the_end_of_a_panorama_is_seen(resnet, portrait, options):
    panorama = Image.fromarray(load_sample_image("china.jpg")[:100, 400:]).resize((800, 256))
    panorama.paste(portrait, (544, 0))
    (answer,) = selecttta.wrap(resnet, **options).explain(panorama)
    assert answer.label == resnet(portrait)[0]["label"] != answer.original_label


def test_explain_names_the_fault_marks_what_counted_and_shows_pictures():
    model, known, images, _ = learnt(harmless.digits)
    labels = [f"<b>{digit}" for digit in range(10)]
    wrapped = selecttta.wrap(model, task="image-classification", labels=labels, reference=known[:60])
    (answer,) = wrapped.explain(images[:1] / 8)
    row = next(line for line in repr(answer).splitlines() if "dark: " in line)
    assert row.endswith("% *")
    assert "Similarity is to what the model knows" in repr(answer)
    given, mended = (np.mean(Image.open(io.BytesIO(each.picture()))) for each in (answer, answer.views[0]))
    assert mended > 3 * given
    assert answer._repr_html_().count("<img") == 1 + answer.n_views
    assert "<b>" + answer.label[3:] not in answer._repr_html_()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("size", [(1, 1), (2, 90), (25, 31), (70, 64)])
@pytest.mark.parametrize(
    "fill", [torch.zeros, torch.ones, torch.rand, lambda shape: 1e4 * torch.randn(shape)]
)
def test_odd_images_get_an_answer(size, fill):
    layers = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4, momentum=None), nn.Conv2d(4, 2, 1))
    layers(torch.rand(2, 3, 8, 8))
    pooled = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 1000))
    image = fill((1, 3, *size))
    for wrapped in (
        segmenter(layers),
        segmenter(layers, tile=16),
        segmenter(layers, reference=torch.zeros(4, 3, 8, 8)),
        selecttta.wrap(pooled, task="image-classification"),
    ):
        assert wrapped(image).isfinite().all()
        assert wrapped.explain(image)[0]._repr_html_()
