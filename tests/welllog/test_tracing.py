"""The shipped U-Net and the tracer together, on generated logs."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import selecttta
from selecttta_vision.views import Shift
from selecttta_welllog import curve_error, load_unet, wrap_segmenter
from selecttta_welllog.cut.strip import ink_of
from selecttta_welllog.segment.segmenter import segment
from selecttta_welllog.synthetic import Stroke, generate_log, photograph

BOTH = ["A::0:1", "B::0:1:dashed"]


def assert_traced(values, truth, mae=0.005, coverage=0.97):
    error = curve_error(values, truth)
    assert error.mae < mae
    assert error.coverage >= coverage


@pytest.mark.parametrize("photo", [False, True])
def test_solid_and_dashed_keep_their_identity_through_crossings(logs, two_curves, photo):
    result = logs.read(photograph(two_curves, 1) if photo else two_curves, BOTH)
    for name, stroke in zip("AB", two_curves.strokes, strict=True):
        assert_traced(result[name], stroke.shape)
        assert np.median(result.curves[name].confidence) > 0.7


@pytest.mark.parametrize(("width", "pen"), [(240, 1), (600, 3), (1100, 13)])
def test_any_width_and_pen(logs, width, pen):
    shape = logs.wave(width, 0.5, 0.2, width / 2)
    assert_traced(logs.read(logs.draw(Stroke(shape, pen_width=pen), width=width))["A"], shape)


def test_fine_blurred_dots_beside_a_solid_curve_are_the_dashed_one(logs):
    solid, dotted = logs.wave(600, 0.3), logs.wave(600, 0.7, period=260)
    log = logs.draw(Stroke(solid, pen_width=2))
    points = np.c_[log.left + log.width * dotted, np.arange(600)]
    travelled = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
    for x, y in zip(
        *(np.interp(np.arange(0, travelled[-1], 4), travelled, axis) for axis in points.T), strict=True
    ):
        log.image[round(y) : round(y) + 2, round(x) : round(x) + 2] = 0
    result = logs.read(photograph(log, 2), BOTH)
    assert_traced(result["A"], solid)
    assert_traced(result["B"], dotted)


def test_sharp_spikes_reach_their_tips(logs):
    shape, tips = logs.wave(400, 0.3, 0.03), [70, 190, 310]
    for tip in tips:
        shape += 0.4 * np.maximum(1 - np.abs(np.arange(400) - tip) / 7, 0)
    values = logs.read(logs.draw(Stroke(shape, pen_width=2.5)))["A"]
    assert [values[tip - 2 : tip + 3].max() for tip in tips] == pytest.approx(shape[tips], abs=0.04)


@pytest.mark.parametrize("seed", range(10**6 + 3, 10**6 + 7))
def test_a_missing_stretch_is_null_and_listed_never_the_grid_or_the_other_curve(logs, seed):
    shape = logs.wave(700, 0.35)
    shape[250:450] = np.nan
    log = logs.draw(Stroke(shape), Stroke(logs.wave(700, 0.65, period=240), dashed=True), seed=seed, wear=0.4)
    curve = logs.read(log).curves["A"]
    assert np.isnan(curve.values[262:438]).all()
    assert not curve.confidence[262:438].any()
    assert any(gap.top <= 262 and gap.bottom >= 438 and gap.reason == "no curve found" for gap in curve.gaps)
    assert_traced(curve.values, shape, coverage=0.95)


@pytest.mark.parametrize("seed", range(10**6, 10**6 + 6))
def test_a_bare_worn_grid_gives_no_values(logs, seed):
    with pytest.raises(selecttta.InputError, match="nothing was read"):
        logs.read(logs.draw(Stroke(np.full(500, np.nan)), seed=seed, wear=0.6), BOTH, fixed_edges=True)


def test_a_straight_stretch_of_curve_is_not_taken_for_the_grid(logs):
    shape = logs.wave(900, 0.43, 0.1, 150)
    shape[300:600] = shape[300]
    shape[600:] += shape[300] - shape[600]
    assert_traced(logs.read(logs.draw(Stroke(shape, pen_width=2)))["A"], shape)


@pytest.mark.parametrize("pegged", [False, True])
def test_off_scale_is_null(logs, pegged):
    shape = 0.75 + 0.45 * np.sin(np.arange(600) / 190)
    curve = logs.read(logs.draw(Stroke(np.minimum(shape, 1) if pegged else shape))).curves["A"]
    assert np.isnan(curve.values[shape > 1.04]).all()
    assert {gap.reason for gap in curve.gaps} == {"off scale"}
    assert_traced(curve.values[shape < 0.96], shape[shape < 0.96])


@pytest.mark.parametrize("fixed_edges", [False, True])
@pytest.mark.parametrize(("grey", "reason"), [(255, "blank"), (0, "black")])
def test_a_blank_or_black_track_fails_and_says_why(logs, two_curves, grey, reason, fixed_edges):
    with pytest.raises(selecttta.InputError, match=f"nothing was read: the track is {reason}"):
        logs.read(replace(two_curves, image=np.full_like(two_curves.image, grey)), fixed_edges=fixed_edges)


def test_only_doubtful_stretches_get_views(logs, two_curves):
    clear = logs.draw(Stroke(logs.wave(500, 0.5)))
    assert logs.read(clear).tracks[0].passes == 1
    assert logs.read(clear, adaptive=False).tracks[0].passes == 8
    assert logs.read(photograph(two_curves, 1), BOTH).tracks[0].passes > 1


@pytest.mark.parametrize("aggregate", ["mean", "stta"])
def test_registration_is_what_makes_views_agree(two_curves, aggregate):
    ink = ink_of(two_curves.strip().grey)
    wrapped = (wrap_segmenter(register=on, adaptive=False, aggregate=aggregate) for on in (True, False))
    registered, loose = (segment(each, ink).solid.max(1).mean() for each in wrapped)
    assert registered > 230
    assert loose < registered - 25


@pytest.mark.parametrize("views", ["vflip", "d4", "turns", [(lambda x: x.flip(-2), lambda x: x.flip(-2))]])
def test_views_that_upset_depth_are_refused(views):
    with pytest.raises(selecttta.ViewError, match="reverses depth"):
        wrap_segmenter(views=views)


def test_own_views_and_own_segmenter(logs, two_curves):
    unet = load_unet()
    swapped = logs.read(two_curves, BOTH, model=lambda ink: unet(ink)[:, [0, 2, 1]], views=[Shift(1)])
    assert_traced(swapped["A"], two_curves.strokes[1].shape)
    with pytest.raises(selecttta.ModelError, match="gives 2 classes"):
        logs.read(two_curves, model=torch.nn.Conv2d(1, 2, 1))


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 260), st.integers(32, 470), st.booleans(), st.booleans())
def test_any_scrap_of_any_log_gives_values_on_the_scale_or_a_named_error(seed, rows, columns, fixed, pick):
    log = generate_log(seed, width=420, height=261)
    keywords = {"track": (0, columns), "depth": {0: 0, rows: 10}, "depth_unit": "m", "fixed_edges": fixed}
    keywords["pick"] = [
        f"A@{rows // 2}={log.left[0] + 420 * s.shape[rows // 2]}"
        for s in log.strokes
        if pick and s.shape[rows // 2] > 0
    ]
    with suppress(selecttta.InputError):
        for curve in selecttta.digitize(
            log.image[:rows, :columns], curve=BOTH, n_views=0, **keywords
        ).curves.values():
            null = np.isnan(curve.values)
            assert np.all(null | ((curve.values >= 0) & (curve.values <= 1)))
            assert null.any() == bool(curve.gaps)


def test_an_endless_sliver_is_refused():
    sliver = np.full((70_000, 32), 255, np.uint8)
    with pytest.raises(selecttta.InputError, match="longer than the limit"):
        selecttta.digitize(sliver, track="0:32", depth={0: 0, 70_000: 1}, depth_unit="m", curve="A::0:1")
