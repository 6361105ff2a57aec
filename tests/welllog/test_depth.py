"""Depth from the printed lines, on a log with ten rows to the foot and a line every two feet."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import selecttta
from selecttta_welllog import curve_error, stages
from selecttta_welllog.follow import course
from selecttta_welllog.follow.slant import Slant
from selecttta_welllog.synthetic import Stroke, at_a_slant, photograph


@pytest.fixture(scope="module")
def ruled(logs):
    return logs.draw(Stroke(logs.wave(2200, 0.5, 0.2, 260)), line_spacing=20, wear=0.2)


def off_depth(result, log):
    truth = np.interp(10 * (result.depth - 890), np.arange(2200), log.strokes[0].shape)
    return curve_error(result["A"], truth)


def assert_on_depth(result, log):
    error = off_depth(result, log)
    assert error.mae < 0.006
    assert error.coverage > 0.97


def slanted(log, keystone, sideways, degrees):
    """The keywords for a photo of the log, and the photo's row at every 10 ft."""
    log = photograph(log, 0)
    photo, matrix = at_a_slant(log.image, keystone, sideways, degrees)
    rows = np.arange(100, 2101, 100)
    left, middle, right = (
        cv2.perspectiveTransform(np.c_[log.left[rows] + x, rows][None], matrix)[0] for x in (0, 210, 420)
    )
    keywords = {"scan": photo, "depth": {middle[0, 1]: 900, middle[-1, 1]: 1100}, "depth_unit": "ft"}
    return keywords | {"track": f"{left[0, 0]}:{right[0, 0]}@{middle[0, 1]}", "curve": "A::0:1"}, middle[:, 1]


# In the first, one border stands upright, which makes it easy to follow that one alone.
@pytest.mark.parametrize("slant", [(0.3, 0, 1.9), (-0.25, 0.06, 2)])
def test_a_slanted_photo_needs_only_two_ties(ruled, slant):
    keywords, rows = slanted(ruled, *slant)
    result = selecttta.digitize(**keywords, n_views=0)
    assert result.ties.depth_at(rows) == pytest.approx(np.arange(900, 1101, 10), abs=0.5)
    assert_on_depth(result, ruled)


def test_a_turned_photo_with_few_depth_lines_is_levelled_by_its_edges(logs):
    log = logs.draw(Stroke(logs.wave(2200, 0.5, 0.3, 260)), line_spacing=700, wear=0.2)
    result = selecttta.digitize(**slanted(log, 0, 0, 3)[0], n_views=0)
    assert np.array(result.tracks[0].strip.tilt.falls) == pytest.approx(-420 * np.tan(np.radians(3)), abs=2)
    assert_on_depth(result, log)


def test_a_few_depth_lines_give_the_perspective_and_the_tilt(logs, monkeypatch):
    def narrowing_too_much(*arguments):
        found = course.follow_track(*arguments)
        return replace(found, right=found.right + np.linspace(-5, 5, len(found.right)))

    monkeypatch.setattr(stages, "follow_track", narrowing_too_much)
    log = logs.draw(Stroke(logs.wave(2200, 0.5, 0.3, 130)), line_spacing=420, wear=0.2)
    keywords, rows = slanted(log, 0.2, 0.05, 1)
    result = selecttta.digitize(**keywords, n_views=0)
    assert result.ties.depth_at(rows) == pytest.approx(np.arange(900, 1101, 10), abs=0.2)
    assert off_depth(result, log).gross < 0.005
    assert result.curves["A"].coverage > 0.97


def test_a_photo_without_depth_lines_says_so_and_leaves_steep_stretches_null(logs):
    shape = np.r_[logs.wave(1100, 0.5, 0.05, 500), logs.wave(1100, 0.5, 0.25, 80)]
    log = logs.draw(Stroke(shape), line_spacing=9000, wear=0.2)
    result = selecttta.digitize(**slanted(log, 0.2, 0.04, 0)[0], n_views=0)
    assert "no depth lines could be read" in str(result)
    assert "add a --depth tie" in result.gaps[0][1].reason
    assert off_depth(result, log).gross == 0
    assert not np.isnan(result["A"][result.depth < 990]).any()


def test_a_photo_whose_slant_is_missed_is_refused(ruled, monkeypatch):
    monkeypatch.setattr(course, "find_slant", lambda read, top, bottom, edges: Slant(top, edges.left))
    with pytest.raises(selecttta.InputError, match="borders were lost"):
        selecttta.digitize(**slanted(ruled, 0.3, 0, 5)[0], n_views=0)


def test_stretched_paper_is_read_by_its_lines_unless_depth_is_to_be_linear(ruled):
    rows, columns = np.indices(ruled.image.shape, dtype=np.float32)
    image = cv2.remap(ruled.image, columns, rows + 15 * np.sin((rows - 100) * np.pi / 1000), cv2.INTER_LINEAR)
    job = {"track": "25:445", "depth": {100: 900, 2100: 1100}, "depth_unit": "ft", "curve": "A::0:1"}
    result = selecttta.digitize(image, n_views=0, **job)
    assert_on_depth(result, ruled)
    assert "depth follows the printed grid, up to 1.5" in str(result)
    assert selecttta.digitize(image, linear_depth=True, n_views=0, **job).ties.rows == (100, 2100)


@pytest.mark.parametrize(
    "ties", [{100: 900, 1100: 1100}, {100: 900, 1100: 1100, 2100: 1110}, {100: 900, 650: 965, 2100: 1100}]
)
def test_a_tie_that_the_grid_contradicts_is_refused(logs, ruled, ties):
    with pytest.raises(selecttta.InputError, match="the grid contradicts the depth ties .* --linear-depth"):
        logs.read(ruled, depth=ties, n_views=0)


def test_right_ties_are_taken_though_they_were_read_roughly(logs, ruled):
    assert_on_depth(logs.read(ruled, depth={101: 900, 1099: 1000, 2100: 1100}, n_views=0), ruled)
