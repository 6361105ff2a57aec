import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

import selecttta
from selecttta import ModelError, OptionError, ViewError
from selecttta_vision import view_sets
from selecttta_vision.views import (
    Brightness,
    Compose,
    Contrast,
    Crop,
    Flip,
    Gamma,
    Invertible,
    Resize,
    Scale,
    Shift,
    Turn,
    Zoom,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
AGGREGATES = ["stta", "mean", "max", "gmean", "min", "sharpen", "recall"]


def per_pixel(images):
    return torch.cat([images[:, :1] * 3 - 1, images[:, -1:] * images[:, :1], 1 - 2 * images[:, -1:]], 1)


def segmenter(model, views, **options):
    defaults = {"task": "segmentation", "adaptive": False, "aggregate": "mean"}
    return selecttta.wrap(model, views=views, **{**defaults, **options})


def ramps(*size):
    """Each channel holds one coordinate of each pixel."""
    return torch.stack(torch.meshgrid(*(torch.arange(float(side)) for side in size), indexing="ij"))


@st.composite
def sizes_and_views(draw):
    size = draw(st.lists(st.integers(1, 12), min_size=2, max_size=3))
    axes = st.permutations(range(-len(size), 0))
    step = st.one_of(
        st.builds(lambda order, count: Flip(*order[:count]), axes, st.integers(1, 3)),
        st.builds(lambda order, turns: Turn(90 * turns, order[:2]), axes, st.integers(-4, 4)),
        st.builds(lambda order, pixels: Shift(pixels, order[0]), axes, st.integers(-14, 14)),
        st.builds(Crop, st.floats(0.1, 1), st.sampled_from(["centre", "top-right", "bottom-left"])),
    )
    view = st.lists(step, min_size=1, max_size=3).map(lambda steps: Compose(*steps))
    return size, draw(st.lists(view, min_size=1, max_size=4))


@seeded
@given(sizes_and_views(), st.sampled_from(AGGREGATES), st.sampled_from(["logits", "multilabel"]))
@example(((33, 47), ["d4", "flip_shift", "flips"]), "stta", "logits")
@example(((3, 3, 3), ["d4", "flip_shift", "flips_3d"]), "mean", "logits")
@example(((1, 1), ["d4", "flip_shift", "ten_crop", "multiscale"]), "stta", "logits")
def test_a_per_pixel_model_gives_its_plain_output(case, aggregate, outputs):
    size, views = case
    images = torch.rand(2, 2, *size, generator=torch.Generator().manual_seed(0))
    mixed = segmenter(per_pixel, views, aggregate=aggregate, outputs=outputs)(images)
    torch.testing.assert_close(mixed, per_pixel(images), atol=1e-6, rtol=0)


@seeded
@given(sizes_and_views())
def test_a_view_votes_on_exactly_the_pixels_that_it_saw(case):
    size, views = case
    numbered = torch.arange(1.0, 1 + torch.Size(size).numel()).reshape(1, *size)
    for view in views:
        altered = view.alter(numbered)
        restored, seen = view.restore(altered, numbered)
        seen = torch.ones(size, dtype=torch.bool) if seen is None else seen
        assert torch.equal(restored[0], numbered[0] * seen)
        assert set(numbered[0][seen].tolist()) <= set(altered.flatten().tolist())
        if not any(isinstance(step, Shift) for step in view.steps):
            assert seen.sum() == altered.numel()


def test_a_shift_repeats_the_edge_and_never_wraps():
    row = torch.tensor([[[1.0, 2, 3, 4, 5]]])
    assert Shift(2).alter(row).flatten().tolist() == [1, 1, 1, 2, 3]
    assert Shift(-2).alter(row).flatten().tolist() == [3, 4, 5, 5, 5]
    assert Shift(2).restore(row, row)[1].flatten().tolist() == [True, True, True, False, False]


def test_the_strip_that_a_shift_exposes_keeps_the_originals_answer():
    def column_numbers(images):
        return torch.arange(6.0).expand_as(images)

    mixed = segmenter(column_numbers, [Shift(2)], outputs="values")(torch.rand(1, 1, 1, 6))
    assert mixed.flatten().tolist() == [1, 2, 3, 4, 4, 5]


@pytest.mark.parametrize("size", [(33, 47), (9, 12, 15)])
@pytest.mark.parametrize(
    "view",
    [
        Scale(0.5),
        Scale(0.75),
        Scale(1.3),
        Scale(2),
        Resize(20, 64),
        Zoom(1.2),
        Zoom(1.3, "top-right"),
        Compose(Scale(1.5), Shift(4), Turn(90)),
        Compose(Crop(0.9), Flip(), Scale(0.8)),
    ],
    ids=repr,
)
def test_resampled_views_do_not_drift(view, size):
    coordinates = ramps(*size)
    restored, seen = view.restore(view.alter(coordinates), coordinates)
    assert restored.shape == coordinates.shape
    error = (restored - coordinates) if seen is None else (restored - coordinates) * seen
    # Linear interpolation is exact on a ramp, except where it meets an edge.
    assert error[:, *(slice(side // 3, -side // 3) for side in size)].abs().max() < 1e-4
    assert error.abs().max() < 1


def test_a_low_resolution_output_is_upsampled_before_it_is_inverted():
    coordinates = ramps(32, 48)[None]
    mixed = segmenter(nn.AvgPool2d(4), ["d4", Shift(3), Shift(-1, -2)], outputs="values")(coordinates)
    torch.testing.assert_close(mixed[..., 6:-6, 6:-6], coordinates[..., 6:-6, 6:-6], atol=1e-4, rtol=0)


def test_multiscale_and_crops_suit_a_model_that_needs_even_sizes(unet):
    assert segmenter(unet, ["multiscale", "ten_crop"])(torch.rand(1, 1, 22, 30)).shape == (1, 3, 22, 30)


@pytest.mark.parametrize(("side", "scaled"), [(32, [40, 24, 48]), (224, [288, 160, 320]), (33, [41, 25, 50])])
def test_multiscale_changes_every_size(side, scaled):
    assert [view.alter(torch.rand(1, side, 2)).shape[1] for view in view_sets.named("multiscale")] == scaled


def test_tones():
    image = torch.tensor([[[0.0, 0.25, 0.75, 1.0]]])
    assert Brightness(2).alter(image).flatten().tolist() == [0, 0.5, 1.5, 2]
    assert Contrast(0.5).alter(image).flatten().tolist() == [0.25, 0.375, 0.625, 0.75]
    assert Gamma(2).alter(image * 2 - 1).flatten().tolist() == [-1, -0.875, 0.125, 1]
    assert Gamma(2).alter(torch.ones(1, 1, 2)).flatten().tolist() == [1, 1]
    assert Brightness(2).alter(torch.tensor([[[100, 200]]], dtype=torch.uint8)).flatten().tolist() == [
        200,
        255,
    ]


def test_a_users_inverse_tells_what_was_seen():
    def cut(image):
        return image[..., 2:]

    def pad(output):
        return nn.functional.pad(output, (2, 0), value=7)

    images = torch.rand(1, 2, 5, 9)
    for view in [(cut, pad), Compose(Flip(), Invertible(cut, pad), Turn(90))]:
        torch.testing.assert_close(segmenter(per_pixel, [view])(images), per_pixel(images))


def test_a_function_that_writes_into_its_input_harms_nothing(classifier):
    images = torch.rand(1, 3, 9, 9)
    before = images.clone()
    selecttta.wrap(classifier, task="image-classification", views=[torch.Tensor.zero_], adaptive=False)(
        images
    )
    segmenter(per_pixel, [(torch.Tensor.zero_, torch.Tensor.zero_)])(images)
    assert torch.equal(images, before)


@pytest.mark.parametrize(
    ("views", "distinct"),
    [
        (view_sets.product(Flip(-1), Flip(-2), [Turn(90), Turn(180), Turn(270)]), 8),
        (["hflip", "d4"], 8),
        ([Compose(Flip(), Shift(2)), Compose(Shift(-2), Flip()), Turn(360), Scale(1)], 2),
    ],
)
def test_equivalent_views_run_once(unet, passes, views, distinct):
    shapes = passes(unet)
    segmenter(unet, views)(torch.rand(1, 1, 8, 12))
    assert len(shapes) == distinct


@pytest.mark.parametrize("name", view_sets.NAMED)
def test_no_named_set_repeats_itself(name):
    assert not view_sets.may_coincide(view_sets.named(name))


def test_mirrored_classes_swap_back():
    def sides(images):
        left = (torch.arange(6) < 3).expand_as(images)
        return 5 * torch.cat([1 - images, images * left, images * ~left], 1)

    images = torch.rand(1, 1, 4, 6)
    named = {"labels": ["none", "left", "right"], "mirror_pairs": [("left", "right")]}
    torch.testing.assert_close(segmenter(sides, "hflip", **named)(images), sides(images))
    assert not torch.allclose(segmenter(sides, "hflip")(images), sides(images))

    def brighter_side(images):
        return torch.stack([images[..., :3].mean((1, 2, 3)), images[..., 3:].mean((1, 2, 3))], 1)

    classify = segmenter(brighter_side, "hflip", task="image-classification", mirror_pairs=[(0, 1)])
    torch.testing.assert_close(classify(images), brighter_side(images))
    assert [view.mirrors for view in (Flip(-2), Flip(-1, -2), Compose(Flip(), Turn(90)))] == [
        True,
        False,
        True,
    ]


def test_registration_can_be_switched_off():
    images = torch.rand(1, 1, 4, 6)
    mixed = segmenter(nn.Identity(), "hflip", outputs="values", register=False)(images)
    torch.testing.assert_close(mixed, (images + images.flip(-1)) / 2)


def test_keeps_direction():
    def shear(image):
        return image + torch.linspace(0, 0.01, image.shape[-1])

    level = [Flip(), Shift(3), Shift(-3, -2), Zoom(1.2), Gamma(2), Compose(Flip(-2), Turn(180))]
    assert all(map(view_sets.keeps_direction, level))
    assert not any(map(view_sets.keeps_direction, [Flip(-2), Turn(90), Turn(180), Invertible(shear, shear)]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Turn(45), "multiple of 90"),
        (lambda: Turn(90, (-1, -1)), "each once"),
        (lambda: Flip(2), "axes are -1"),
        (lambda: Shift(0.5), "whole number"),
        (lambda: Scale(0), "above 0"),
        (lambda: Gamma(float("nan")), "above 0"),
        (lambda: Zoom(0.5), "at least 1"),
        (lambda: Resize(0, 4), "positive"),
        (lambda: Compose(torch.neg), "Invertible"),
        (lambda: Flip(-3).alter(torch.rand(1, 4, 4)), "needs a volume"),
        (lambda: Crop((5, 2)).alter(torch.rand(1, 4, 4)), "cannot crop"),
        (lambda: segmenter(per_pixel, [torch.neg]), "neg has no inverse"),
        (lambda: segmenter(per_pixel, [Flip]), "not a view"),
        (lambda: segmenter(per_pixel, [(torch.Tensor.numpy, torch.neg)])(torch.rand(1, 1, 2, 2)), "ndarray"),
    ],
)
def test_bad_views_are_refused(make, message):
    with pytest.raises(ViewError, match=message):
        make()


def test_a_wrong_inverse_is_refused():
    with pytest.raises(ModelError, match="cannot be registered"):
        segmenter(per_pixel, [(lambda image: image.mT, lambda output: output)])(torch.rand(1, 1, 4, 6))


@pytest.mark.parametrize("pairs", [[("left", 1)], [(1, 1)], [1, 2], [(1, 9)]])
def test_bad_mirror_pairs_are_refused(pairs):
    with pytest.raises(OptionError, match="mirror_pairs"):
        segmenter(per_pixel, "hflip", mirror_pairs=pairs)(torch.rand(1, 1, 2, 2))
