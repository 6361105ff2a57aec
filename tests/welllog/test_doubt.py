"""One small log for each kind of thing that misleads a tracer. Its values are right or NULL."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from selecttta_welllog import curve_error
from selecttta_welllog.segment.segmenter import Segmenter
from selecttta_welllog.synthetic import Stroke
from selecttta_welllog.synthetic.marks import handwrite

ROWS = np.arange(1200)


def assert_right_or_null(values, truth, coverage=0.9):
    assert np.sum(~np.isnan(values) & ~(np.abs(values - truth) <= 0.05)) <= 0.006 * len(truth)
    assert curve_error(values, truth).coverage >= coverage


def test_a_curve_on_a_grid_line_does_not_leap_to_a_long_dash(logs):
    own = 0.1 + 0.05 * np.sin(ROWS / 25) ** 2 * (np.abs(ROWS - 600) > 79)
    caliper = logs.wave(1200, 0.8, 0.04, 90)
    long_dash = np.where(np.abs(ROWS - 600) < 60, caliper, np.nan)
    log = logs.draw(Stroke(own), Stroke(caliper, dashed=True), Stroke(long_dash))
    assert_right_or_null(logs.read(log, ["A::0:1", "B::0:1:dashed"])["A"], own, 0.85)


@pytest.mark.parametrize("tenfold", [False, True])
def test_hatching_is_no_curve_and_marks_the_backup_scale(logs, tenfold):
    # The second return to the main scale is too fast to leave a mark.
    high = np.interp(ROWS, [200, 230, 400, 430, 650, 680, 900, 901], [0, 1, 1, 0, 0, 1, 1, 0])
    shape = logs.wave(1200, 0.5, 0.08, 70) * (1 + 9 * high * tenfold) + high * (not tenfold)
    stroke = Stroke(shape, wraps=not tenfold, tenfold=1.0 if tenfold else None, hatched=True)
    values = logs.read(logs.draw(stroke), backup="A:0:10" if tenfold else "A:1:2")["A"]
    assert_right_or_null(stroke.unrolled(values), stroke.unrolled(shape), 0.6 if tenfold else 0.9)


def test_a_dashed_curve_under_a_solid_one_does_not_follow_a_scratch(logs):
    solid = logs.wave(1200, 0.6, 0.08)
    dashed = solid + 0.1 * np.clip((np.abs(ROWS - 600) - 200) / 80, 0, 1)
    log = logs.draw(Stroke(solid, pen_width=5), Stroke(dashed, dashed=True, pen_width=2), wear=0.3)
    for x in range(60, 200, 9):
        cv2.line(log.image, (x, 650 - x // 3), (x + 5, 648 - x // 3), 0, 2)
    assert_right_or_null(logs.read(log, ["A::0:1", "B::0:1:dashed"])["B"], dashed, 0.6)


@pytest.mark.parametrize("seed", range(3))
def test_handwriting_is_not_taken_for_a_curve_that_has_stopped(logs, seed):
    shape = np.where(np.abs(ROWS - 600) < 200, np.nan, logs.wave(1200, 0.3))
    log, rng = logs.draw(Stroke(shape), wear=0.2), np.random.default_rng(seed)
    writing = np.zeros_like(log.image)
    for _ in range(3):
        handwrite(rng, writing[430:770], 1)
    assert_right_or_null(logs.read(replace(log, image=np.minimum(log.image, 255 - writing)))["A"], shape)


def test_a_curve_that_is_off_scale_does_not_copy_its_neighbour(logs):
    shape = logs.wave(1200, 0.7, 0.05) + 0.6 * np.exp(-(((ROWS - 600) / 130) ** 2))
    log = logs.draw(Stroke(shape), Stroke(logs.wave(1200, 0.85, 0.04, 110), dashed=True))
    on_track = np.where(shape < 1.01, shape, np.nan)
    assert_right_or_null(logs.read(log, ["A::0:1", "B::0:1:dashed"])["A"], on_track)


def test_two_dashed_curves_that_meet_under_a_solid_one_do_not_swap(logs):
    solid = logs.wave(1200, 0.6, 0.08, 130)
    apart = np.clip((np.abs(ROWS - 600) - 20) / 60, 0, 1)
    deep, medium = solid - 0.16 * apart, solid - 0.07 * apart
    log = logs.draw(Stroke(solid), Stroke(deep, dashed=True), Stroke(medium, dashed=True, pen_width=2))
    picks = [logs.pick(log, name, index, 200) for index, name in ((1, "B"), (2, "C"))]
    result = logs.read(log, ["A::0:1", "B::0:1:dashed", "C::0:1:dashed"], pick=picks)
    assert_right_or_null(result["B"], deep, 0.4)
    assert_right_or_null(result["C"], medium, 0.4)


def test_a_line_along_the_edge_is_no_reason_to_refuse(logs):
    shape = logs.wave(900, 0.5)
    log = logs.draw(Stroke(shape), Stroke(logs.wave(900, 0.992, 0.003, 60), pen_width=4))
    assert_right_or_null(logs.read(log)["A"], shape)


@pytest.mark.parametrize("seed", 10**6 + np.array([0, 3, 4]))
def test_gaps_between_dots_and_crossings_are_no_reason_for_doubt(logs, seed):
    dotted = logs.wave(800, 0.5, 0.1, 70)
    log = logs.draw(Stroke(logs.wave(800, 0.5, 0.1, 110)), Stroke(dotted, dashed=True), seed=seed)
    assert_right_or_null(logs.read(log, ["A::0:1", "B::0:1:dashed"], n_views=0)["B"], dotted, 0.97)


def test_values_below_the_least_confidence_are_null(logs):
    log = logs.draw(Stroke(logs.wave(900, 0.5, 0.3, 40)), wear=0.9, marks=6)
    every = logs.read(log, min_confidence=0).curves["A"]
    least = float(np.median(every.confidence))
    sure = logs.read(log, min_confidence=least).curves["A"]
    assert np.array_equal(np.isnan(sure.values), every.confidence < least)
    assert 0.4 < sure.coverage < 0.6


def test_curves_that_merge_for_long_are_told_apart_by_their_pens(logs):
    rows = np.arange(1500)
    middle, apart = logs.wave(1500, 0.5, 0.04, 120), 0.1 * np.clip((np.abs(rows - 800) - 120) / 150, 0, 1)
    shapes = middle + np.sign(rows - 800) * apart, middle - np.sign(rows - 800) * apart
    log = logs.draw(Stroke(shapes[0], pen_width=4), Stroke(shapes[1], pen_width=3))
    assert_right_or_null(logs.read(log, pick=logs.pick(log, "A", 0, 200))["A"], shapes[0])


def test_the_mirror_image_is_asked_only_about_doubtful_stretches(logs, monkeypatch):
    asked, mirrored = [], Segmenter.mirrored
    monkeypatch.setattr(
        Segmenter, "mirrored", lambda self, ink: asked.append(len(ink)) or mirrored(self, ink)
    )
    shape = logs.wave(1500, 0.5) + 0.2 * np.sin(np.arange(1500) / 2) * (np.abs(np.arange(1500) - 700) < 40)
    log = logs.draw(Stroke(shape))
    logs.read(log, n_views=0)
    assert not asked
    logs.read(log)
    assert 0 < sum(asked) < 700
