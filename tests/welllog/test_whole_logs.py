"""Small generated versions of what whole real logs do: drift, splice, wrap, and hold several curves."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

import selecttta
from selecttta_welllog import curve_error
from selecttta_welllog.synthetic import Stroke


def assert_right(values, truth, coverage=0.95):
    error = curve_error(values, truth)
    assert error.mae < 0.005
    assert error.coverage >= coverage
    assert error.gross < 0.005


@pytest.fixture(scope="module")
def drifting(logs):
    return logs.draw(Stroke(logs.wave(2400, 0.5, 0.2)), drift=0.27, seams=3, wear=0.3)


def test_a_drifting_spliced_track_is_followed_unless_the_edges_are_fixed(logs, drifting):
    truth = drifting.strokes[0].shape
    assert_right(logs.read(drifting)["A"], truth)
    assert curve_error(logs.read(drifting, fixed_edges=True)["A"], truth).mae > 0.03


@pytest.mark.parametrize("row_given", [False, True])
def test_rough_edges_from_any_row_are_a_starting_point(logs, drifting, row_given):
    row = int(np.abs(drifting.left - drifting.left[0]).argmax())
    edges = (
        f"{drifting.left[row] + 5:.0f}:{drifting.left[row] + drifting.width - 4:.0f}" + f"@{row}" * row_given
    )
    assert_right(logs.read(drifting, track=edges)["A"], drifting.strokes[0].shape)


def test_edges_at_several_rows_override_following(logs, two_curves):
    strip = logs.read(two_curves, track=["45:445@400", "25:445@0"]).tracks[0].strip
    assert strip.left[[0, 200, 400, 499]].tolist() == [25, 35, 45, 45]


def test_a_track_that_narrows_as_in_a_tilted_photo_is_followed(logs):
    log = logs.draw(Stroke(logs.wave(900, 0.6, 0.2)))
    rows, columns = np.indices(log.image.shape, dtype=np.float32)
    image = cv2.remap(log.image, 235 + (columns - 235) * (1 + rows / 900 * 0.06), rows, 1, borderValue=245)
    assert_right(logs.read(replace(log, image=image))["A"], log.strokes[0].shape)


def test_where_the_borders_are_lost_the_curve_is_null(logs):
    log = logs.draw(Stroke(logs.wave(1400, 0.5)))
    image = log.image.copy()
    image[500:900] = np.where(cv2.resize(log.mask(log.strip()), (452, 1400))[500:900], 0, 245)[
        :, np.arange(470) % 452
    ]
    curve = logs.read(replace(log, image=image)).curves["A"]
    assert np.isnan(curve.values[560:840]).all()
    assert any("borders were lost" in gap.reason for gap in curve.gaps)
    assert_right(curve.values[950:], log.strokes[0].shape[950:])


@pytest.mark.parametrize(("side", "backup"), [(1, "A:1:2"), (-1, "A:-1:0")])
def test_a_wrapped_curve_is_unwrapped_only_with_its_backup_scale(logs, side, backup):
    shape = 0.5 + side * (logs.wave(1500, 0, 0.15) + 0.75 * np.exp(-(((np.arange(1500) - 700) / 260) ** 2)))
    log = logs.draw(Stroke(shape, wraps=True))
    assert_right(logs.read(log, backup=backup)["A"], shape)
    plain = logs.read(log).curves["A"]
    beyond = np.abs(shape - 0.5)
    assert np.isnan(plain.values[beyond > 0.52]).all()
    assert any("--backup" in gap.reason for gap in plain.gaps)
    assert_right(plain.values[beyond < 0.48], shape[beyond < 0.48])


def test_a_tenfold_backup_scale(logs):
    value = logs.wave(1200, 0.5, 0.1) + 3.5 * np.exp(-(((np.arange(1200) - 600) / 110) ** 2))
    main, backup = np.where(value <= 1, value, np.nan), np.where(value > 1, value / 10, np.nan)
    traced = logs.read(logs.draw(Stroke(main), Stroke(backup)), backup="A:0:10")["A"]
    assert traced[[100, 560, 600, 1100]] == pytest.approx(value[[100, 560, 600, 1100]], rel=0.03)


@pytest.fixture(scope="module")
def two_solid(logs):
    return logs.draw(
        Stroke(logs.wave(1400, 0.55, 0.3, 330), pen_width=4),
        Stroke(logs.wave(1400, 0.4, 0.06, 500), pen_width=2),
    )


def test_picks_choose_between_crossing_curves_of_one_style(logs, two_solid):
    picks = [logs.pick(two_solid, name, index, 410) for index, name in enumerate("AB")]
    result = logs.read(two_solid, ["A::0:1", "B::0:1"], pick=picks)
    for name, stroke in zip("AB", two_solid.strokes, strict=True):
        assert_right(result[name], stroke.shape)


def test_with_no_pick_the_refusal_offers_picks_that_work(logs, two_solid):
    with pytest.raises(selecttta.InputError, match="several solid curves") as refusal:
        logs.read(two_solid)
    left, right = re.findall(r"--pick (\S+)", str(refusal.value))
    assert_right(logs.read(two_solid, pick=left)["A"], two_solid.strokes[1].shape)
    assert_right(logs.read(two_solid, pick=right)["A"], two_solid.strokes[0].shape)


def test_twins_that_merge_and_part_stay_null_until_a_further_pick(logs):
    apart = 0.2 * np.clip((np.abs(np.arange(1300) - 650) - 50) / 150, 0, 1)
    middle = logs.wave(1300, 0.5, 0.04, 120)
    # They part on the sides that they came from, or on the other ones: the paper looks the same.
    swap = np.where(np.arange(1300) < 650, 1, -1)
    log = logs.draw(Stroke(middle + swap * apart), Stroke(middle - swap * apart))
    first, second = (logs.pick(log, "A", 0, row) for row in (200, 1100))
    alone = logs.read(log, pick=first).curves["A"]
    assert np.isnan(alone.values[800:]).all()
    assert "--pick" in alone.gaps[-1].reason
    assert_right(logs.read(log, pick=[first, second])["A"], log.strokes[0].shape, coverage=0.9)


def test_a_curve_that_vanishes_into_another_does_not_take_its_values(logs):
    rows = np.arange(1300)
    kept = logs.wave(1300, 0.5, 0.1)
    lost = kept + 0.25 * np.clip((np.abs(rows - 650) - 120) / 60, 0, 1)
    lost[530:770] = np.nan
    log = logs.draw(Stroke(kept, pen_width=4), Stroke(lost, pen_width=2))
    picks = [logs.pick(log, name, index, row) for index, name in enumerate("AB") for row in (200, 1100)]
    values = logs.read(log, ["A::0:1", "B::0:1"], pick=picks)["B"]
    assert np.isnan(values[550:750]).all()
    assert_right(values, lost, coverage=0.9)


def test_a_picked_curve_is_kept_where_its_pen_changes_and_null_where_it_stops(logs):
    rows = np.arange(3000)
    own, other = logs.wave(3000, 0.3, 0.05), logs.wave(3000, 0.7, 0.1, 90)
    own[2200:2600] = np.nan
    thin, thick = np.where(rows <= 500, own, np.nan), np.where(rows >= 500, own, np.nan)
    log = logs.draw(
        Stroke(thin, pen_width=2),
        Stroke(thick, pen_width=4),
        Stroke(other, pen_width=4),
        seams=12,
        drift=0.01,
    )
    values = logs.read(log, pick=logs.pick(log, "A", 0, 200))["A"]
    assert np.isnan(values[2220:2580]).all()
    assert_right(values[:2200], own[:2200], coverage=0.9)


def test_a_pick_on_bare_paper_is_refused(logs, two_curves):
    with pytest.raises(selecttta.InputError, match="no curve passes near the pick A@100=430"):
        logs.read(two_curves, pick="A@100=430")


def with_break(logs, rows: int, header: bool):
    log = logs.draw(Stroke(logs.wave(1200 + rows, 0.5)))
    image = log.image.copy()
    image[600 : 600 + rows] = 245
    for top in range(610, 560 + rows, 60) if header else ():
        cv2.rectangle(image, (25, top), (445, top + 60), 0, 2)
        cv2.putText(image, "REPEAT SECTION  GR 0-150", (60, top + 40), 0, 0.8, 0, 2)
    return replace(log, image=image)


@pytest.mark.parametrize("fixed_edges", [False, True])
@pytest.mark.parametrize(("rows", "header"), [(320, True), (1300, False)])
def test_ties_that_span_a_header_or_a_long_gap_are_refused(logs, rows, header, fixed_edges):
    with pytest.raises(selecttta.InputError, match=r"span a header .* at rows (5[5-9]|6[0-4])\d to"):
        logs.read(with_break(logs, rows, header), fixed_edges=fixed_edges, n_views=0)


def test_a_tie_within_a_break_allows_it_and_a_short_blank_one_is_noted(logs):
    log = with_break(logs, 320, header=True)
    values = logs.read(log, depth={0: 0, 750: 750, 1519: 1519})["A"]
    assert np.isnan(values[620:900]).all()
    assert_right(values[980:], log.strokes[0].shape[980:])
    assert "the log breaks off at rows" in str(logs.read(with_break(logs, 250, header=False)))


def test_uneven_ties_are_noted(logs, two_curves):
    assert "changes 2.00-fold" in str(logs.read(two_curves, depth={0: 0, 200: 100, 400: 300}))
