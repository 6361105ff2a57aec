"""Keypoints, on models that find bright dots and so have one right answer under every view."""

import numpy as np
import pytest
import torch
import ttach
from hypothesis import given, settings
from hypothesis import strategies as st

import selecttta
from selecttta_vision.geometry import pixel_grid
from selecttta_vision.view_sets import NAMED
from selecttta_vision.views import Compose, Crop, Flip, Resize, Rotate, Scale, Shift, Turn

POINTS = torch.tensor([[[10.0, 20.0], [30.5, 14.25]], [[25.0, 12.0], [18.0, 27.5]]], dtype=torch.float64)
GEOMETRIC = [view for name in NAMED if name not in ("light", "flips_3d") for view in NAMED[name]()]
GEOMETRIC += [
    Resize(30, 70),
    Crop((31, 40), "bottom-left"),
    Compose(Rotate(30), Scale(1.5), Turn(90), Shift(3)),
]


def dots(points, size=(40, 48)):
    """`[images, points, *size]`: a channel for each point."""
    offsets = pixel_grid(size).flip(0) - points[..., None, None]
    return (-offsets.square().sum(2) / 4).exp()


def centres(images):
    weights = images / images.sum((2, 3), keepdim=True)
    return (weights[:, :, None] * pixel_grid(images.shape[2:]).flip(0)).sum((3, 4))


def wrap(model, **options):
    return selecttta.wrap(model, task="keypoints", **options)


@pytest.mark.parametrize("view", GEOMETRIC, ids=lambda view: view.name)
@settings(max_examples=3)
@given(st.floats(16, 30), st.floats(14, 26), st.sampled_from([(40, 48), (41, 53)]))
def test_a_point_survives_the_round_trip(view, x, y, size):
    """The image holds its own coordinates, so the model can solve exactly for where the point has gone."""
    point = torch.tensor([y, x], dtype=torch.float64)

    def exact(images):
        row, column = (side // 2 for side in images.shape[2:])
        here = images[0, :, row, column]
        slopes = torch.stack([images[0, :, row + 1, column] - here, images[0, :, row, column + 1] - here], 1)
        return (torch.tensor([row, column]) + torch.linalg.solve(slopes, point - here)).flip(0)[None, None]

    alone = wrap(exact, views=[view], aggregate="weighted", weights=(0, 1), batch_size=1)
    [[outcome]] = map(list, alone.engine.run_inputs(pixel_grid(size)[None]))
    assert outcome.evidence.seen.all()
    assert outcome.output[:, 0].tolist() == pytest.approx([x, y], abs=1e-4)


@pytest.mark.parametrize("views", ["safe", "d4", "multiscale", "rotations", [Scale(2, nearest=True)]])
@pytest.mark.parametrize("shape", [(2, 2, 2), (2, 4)])
def test_the_points_come_back_in_the_models_shape(views, shape):
    found = wrap(lambda images: centres(images).reshape(len(images), *shape[1:]), views=views)(dots(POINTS))
    torch.testing.assert_close(found, POINTS.reshape(shape), atol=0.02, rtol=0)


def left_and_right(images):
    """Names the dots by their side of the picture, as a model names eyes."""
    found = centres(images)
    return found.gather(1, found[..., :1].argsort(1).expand_as(found))


@pytest.mark.parametrize("as_heatmaps", [False, True])
def test_left_and_right_points_change_places_in_a_mirror(as_heatmaps):
    model = (lambda images: dots(left_and_right(images))) if as_heatmaps else left_and_right
    images, paired = dots(POINTS), {"labels": ["left", "right"], "mirror_pairs": [("left", "right")]}
    for options in ({}, paired, paired | {"views": [(lambda each: each.flip(-1),) * 2]}):
        torch.testing.assert_close(wrap(model, **options)(images), model(images), atol=1e-4, rtol=0)
    assert "hflip" in [view.name for view in wrap(model, **paired).explain(images)[0].views]
    assert not torch.allclose(wrap(model, views="hflip")(images), model(images), atol=0.1)


def test_a_view_has_no_vote_on_a_point_that_it_cannot_see():
    def guessing(images):
        return centres(images + 1e-9).nan_to_num()

    found = wrap(guessing, views=[Crop((40, 22), "top-left"), Shift(-24)])(
        dots(POINTS[:1]).where(dots(POINTS[:1]) > 1e-5, 0)
    )
    torch.testing.assert_close(found, POINTS[:1], atol=1e-3, rtol=0)


@pytest.mark.parametrize("absent", [[torch.nan, torch.nan, 1], [-1, -1, 1], [0, 0, 1], [5, 5, 0.1]])
def test_a_point_that_the_model_calls_absent_gets_no_vote_and_stays_absent(absent):
    def model(images):
        found = torch.nn.functional.pad(centres(images), (0, 1), value=1)
        return found.where(found[..., :1] < 24, torch.tensor(absent))

    images = dots(POINTS[:1])
    found, plain = wrap(model, views="hflip")(images), model(images)
    torch.testing.assert_close(found[0, 0], plain[0, 0])
    if absent[2] == 1:
        torch.testing.assert_close(found[0, 1], plain[0, 1], equal_nan=True)


def test_heatmaps_keep_their_own_resolution():
    def coarse(images):
        return torch.nn.functional.avg_pool2d(images, 4)

    images = dots(POINTS)
    wrapped = wrap(coarse, views=["d4", Shift(4), Shift(-8, -2)])
    torch.testing.assert_close(wrapped(images), coarse(images))
    np.testing.assert_allclose(wrapped.explain(images)[0].points, POINTS[0], atol=2)


def test_points_in_a_volume():
    volume = torch.zeros(1, 1, 8, 10, 12)
    volume[0, 0, 2, 3, 4] = 1

    def brightest(volumes):
        places = torch.unravel_index(volumes.flatten(2).argmax(2), volumes.shape[2:])
        return torch.stack(places[::-1], -1).float()

    torch.testing.assert_close(wrap(brightest, views="flips_3d")(volume), torch.tensor([[[4.0, 3, 2]]]))


@pytest.mark.parametrize(("outputs", "scaled"), [("edges", False), ("fractions", True)])
def test_ttachs_units_give_ttachs_answers(outputs, scaled):
    torch.manual_seed(0)
    layers = torch.nn.Flatten(), torch.nn.Linear(256, 6), torch.nn.Sigmoid()
    network, images = torch.nn.Sequential(*layers), torch.randn(3, 1, 16, 16)

    def model(batch):
        return network(batch) * (1 if scaled else 16)

    peer = ttach.KeypointsTTAWrapper(model, ttach.aliases.d4_transform(), scaled=scaled)
    torch.testing.assert_close(wrap(model, outputs=outputs, views="d4")(images), peer(images))


def test_coordinates_that_may_be_fractions_are_not_taken_for_pixels():
    with pytest.raises(selecttta.ModelError, match='outputs="fractions"'):
        wrap(lambda images: centres(images) / 48)(dots(POINTS))
    with pytest.raises(selecttta.ModelError, match="keypoints are"):
        wrap(lambda images: torch.zeros(len(images), 3))(dots(POINTS))


def test_evaluate_finds_that_mirrors_cancel_a_bias():
    points = POINTS.repeat(5, 1, 1) + torch.arange(10.0)[:, None, None] / 4
    biased = wrap(lambda images: centres(images) + torch.tensor([1.0, 0]), views=[Flip()])
    report = selecttta.evaluate(list(dots(points)), targets=list(points), model=biased)
    assert (report["single"]["distance"], report["selecttta"]["distance"]) == pytest.approx((1, 0), abs=1e-4)
