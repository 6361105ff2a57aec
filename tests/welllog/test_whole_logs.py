"""Small generated versions of what whole real logs do: drift, splice, wrap, and hold several curves."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

import selecttta
from selecttta_welllog import curve_error
from selecttta_welllog.choose.curves import trace_alone
from selecttta_welllog.choose.tracer import Tracer
from selecttta_welllog.synthetic import Stroke
from selecttta_welllog.synthetic.noise import wave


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
    assert_right(logs.read(replace(log, image=image), linear_depth=True)["A"], log.strokes[0].shape)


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
    assert "changes 2.00-fold" in str(
        logs.read(two_curves, depth={0: 0, 200: 100, 400: 300}, linear_depth=True)
    )


def rough(rows: int, seed: int, middle: float = 0.5, swing: float = 0.08) -> np.ndarray:
    """A curve that never repeats itself."""
    rng = np.random.default_rng(seed)
    return middle + swing * (wave(rng, rows, 45) + 0.4 * wave(rng, rows, 9))


@pytest.mark.parametrize("repeat_first", [False, True])
def test_a_repeat_section_after_a_thin_gap_is_refused_and_a_mere_gap_is_not(logs, repeat_first):
    main, gap = rough(2000, 1), np.full(70, np.nan)
    repeat = main[900:1800] + 0.2 * (rough(900, 2) - 0.5)
    sections = [repeat, gap, main] if repeat_first else [main, gap, repeat]
    with pytest.raises(selecttta.InputError, match="repeat section, at rows") as refusal:
        logs.read(logs.draw(Stroke(np.concatenate(sections)), wear=0.3))
    assert int(re.search(r"rows (\d+)", str(refusal.value))[1]) == pytest.approx(len(sections[0]), abs=15)
    for onward in (np.r_[main, gap, rough(900, 3)], np.r_[logs.wave(2000, 0.5), gap, logs.wave(900, 0.5)]):
        assert_right(logs.read(logs.draw(Stroke(onward), wear=0.3))["A"], onward)


def test_a_heavy_straight_curve_on_a_faint_grid_is_not_followed_as_the_track(logs):
    caliper = np.interp(np.arange(3000), [0, 900, 2000, 3000], [0.3, 0.3, 0.45, 0.45]) + 0.02 * rough(3000, 1)
    log = logs.draw(Stroke(caliper, pen_width=5), drift=0.2)
    bare = logs.draw(Stroke(caliper * np.nan, pen_width=5), drift=0.2).image
    faded = np.where(log.image < bare - 20.0, log.image, 245 - (245.0 - bare) / 14).astype(np.uint8)
    strip = logs.read(replace(log, image=faded)).tracks[0].strip
    assert np.abs(strip.left - log.left).max() < 4


@pytest.mark.parametrize("degrees", [1.5, -3])
def test_a_skewed_scan_is_read_along_its_depth_lines_in_every_track(logs, degrees):
    shapes = {"A": rough(1200, 1, 0.3), "B": rough(1200, 2, 0.7)}
    page = np.hstack([logs.draw(Stroke(shape)).image for shape in shapes.values()])
    turn = cv2.getRotationMatrix2D((470, 600), degrees, 1) + np.array([[0, 0, 100], [0, 0, 100]])
    page = cv2.warpAffine(page, turn, (1140, 1400), borderValue=245)

    def at(column, row):
        return turn @ (column, row, 1)

    tracks = [
        {"track": f"{at(left, 600)[0]}:{at(left + 420, 600)[0]}@700", "curve": f"{name}::0:1"}
        for name, left in zip(shapes, (25, 495), strict=True)
    ]
    ties = {at(235, row)[1]: row for row in (50, 1150)}
    result = selecttta.digitize(page, track=tracks, depth=ties, depth_unit="ft", step=1)
    for name, shape in shapes.items():
        assert_right(result[name], shape[50:1151])
    assert "the depth lines tilt" in str(result)


@pytest.mark.parametrize("rows", [8, 12, 25])
def test_a_wrap_that_crosses_the_whole_track_within_a_few_rows_is_counted(logs, rows):
    shape = logs.wave(1200, 0.4, 0.02) + np.interp(
        range(1200), [401, 401 + rows, 803, 803 + rows], [0, 1, 1, 0]
    )
    values = logs.read(logs.draw(Stroke(shape, wraps=True)), backup="A:1:2")["A"]
    steady = np.abs(np.gradient(shape)) < 0.01
    assert_right(values[steady], shape[steady])


def test_a_picked_curve_is_kept_along_a_grid_line_that_it_joins_and_leaves(logs):
    away = np.clip((np.abs(np.arange(1500) - 750) - 300) / 250, 0, 1) ** 2
    shape = 0.5 + away * (logs.wave(1500, 0.15, 0.04))
    log = logs.draw(Stroke(shape, pen_width=2))
    assert_right(logs.read(log, pick=logs.pick(log, "A", 0, 100))["A"], shape)


def test_a_pick_on_a_grid_line_is_refused(logs):
    with pytest.raises(selecttta.InputError, match="no curve passes near the pick"):
        logs.read(logs.draw(Stroke(logs.wave(900, 0.2, 0.05))), pick="A@400=235")


def test_a_spike_through_a_quiet_curve_in_the_same_pen_stays_with_its_own(logs):
    lively = rough(2000, 1, 0.2, 0.03)
    for tip in range(300, 2000, 400):
        lively += 0.6 * np.maximum(1 - np.abs(np.arange(2000) - tip) / 20, 0)
    log = logs.draw(Stroke(lively), Stroke(rough(2000, 2, 0.45, 0.008)))
    picks = [logs.pick(log, name, index, 100) for index, name in enumerate("AB")]
    result = logs.read(log, ["A::0:1", "B::0:1"], pick=picks)
    for name, stroke in zip("AB", log.strokes, strict=True):
        assert_right(result[name], stroke.shape)


@pytest.mark.parametrize("seed", range(4))
def test_like_curves_that_weave_are_right_or_null(logs, seed):
    log = logs.draw(Stroke(rough(3000, 2 * seed)), Stroke(rough(3000, 2 * seed + 1)), wear=0.3)
    first, second = (stroke.shape for stroke in log.strokes)
    row = int(np.abs(first - second).argmax())
    values = logs.read(log, pick=logs.pick(log, "A", 0, row))["A"]
    assert values[row] == pytest.approx(first[row], abs=0.01)
    assert np.sum(np.abs(values - first) > 0.05) < 15


def test_one_of_four_curves_of_a_style_is_picked(logs):
    log = logs.draw(*(Stroke(rough(900, index, 0.15 + 0.23 * index, 0.03)) for index in range(4)))
    assert_right(logs.read(log, pick=logs.pick(log, "A", 2, 450))["A"], log.strokes[2].shape)


def test_an_unpicked_curve_that_leaves_the_track_does_not_borrow_a_fainter_one():
    rows = np.arange(1500)
    solid = np.zeros((1500, 448), np.uint8)
    for offset in (-1, 0, 1):
        solid[rows, 100 + offset + rows // 150] = 140
        solid[rows, (380 + offset + 40 * np.sin(rows / 20)).astype(int)] = 255 * ((rows < 600) | (rows > 900))
    trace = trace_alone(Tracer(solid, np.zeros_like(solid), solid))
    assert np.isnan(trace.place[610:890]).all()
    assert (np.r_[trace.place[:590], trace.place[910:]] > 0.7).all()


@pytest.mark.parametrize("seed", [7, 22, 32, 36])
def test_a_picked_curve_that_stops_does_not_go_on_along_the_grid(logs, seed):
    rng = np.random.default_rng(seed)
    shape = rng.uniform(0.25, 0.75) + rng.uniform(0.02, 0.1) * (wave(rng, 900, 45) + 0.4 * wave(rng, 900, 9))
    stop = 400 + int(rng.uniform(50, 300))
    shape[400:stop] = np.nan
    log = logs.draw(Stroke(shape, pen_width=rng.uniform(2, 4)), seed=10**7 + seed, wear=rng.uniform(0, 0.6))
    values = logs.read(log, pick=logs.pick(log, "A", 0, 200))["A"]
    assert np.isfinite(values[410 : stop - 10]).mean() < 0.1
    assert_right(values, shape, coverage=0.9)
