"""Picks, erasures, drawings and laps each change their own stretch and no other."""

import numpy as np
import pytest

from selecttta_welllog.synthetic import Stroke

ROWS = np.arange(1200)


def test_a_pick_mends_a_stretch_and_leaves_the_rest(logs):
    # The curve goes on in dashes for a while, beside a solid stroke that is not its own.
    shape, inside = logs.wave(1200, 0.4), np.abs(ROWS - 600) < 150
    parts = np.where(inside, np.nan, shape), np.where(inside, shape + 0.25, np.nan)
    log = logs.draw(
        *map(Stroke, parts), Stroke(np.where(np.abs(ROWS - 600) < 151, shape, np.nan), dashed=True)
    )
    before, after = (logs.read(log, pick=pick)["A"] for pick in ([], logs.pick(log, "A", 2, 600)))
    assert not np.any(np.abs(before - shape)[570:630] < 0.02)
    assert after[570:630] == pytest.approx(shape[570:630], abs=0.02)
    assert not np.any(np.isnan(after) & ~np.isnan(before) & (np.abs(ROWS - 600) > 170))


def test_no_right_pick_takes_a_right_value_away(logs):
    shapes = logs.wave(1500, 0.5, 0.12, 410), logs.wave(1500, 0.5, 0.1, 530)
    log = logs.draw(*map(Stroke, shapes), wear=0.5, marks=4)
    picks = [logs.pick(log, name, index, 380) for index, name in enumerate("AB")]
    right = np.zeros((2, 1500), bool)
    for more in ([], [logs.pick(log, "A", 0, 1150)], [logs.pick(log, "B", 1, 700)]):
        picks += more
        result = logs.read(log, ["A::0:1", "B::0:1"], pick=picks)
        earlier, right = right, np.abs(np.array([result["A"], result["B"]]) - shapes) < 0.02
        assert not np.any(earlier & ~right)
    assert right.mean() > 0.4


def test_a_stretch_is_erased_drawn_or_put_on_the_backup_scale(logs, two_curves):
    plain = logs.read(two_curves, backup="A:1:2")["A"]
    marks = {"erase": "A@50:150", "draw": "A@100=67,120=109,140=109", "lap": "A@300:400=backup"}
    curve = logs.read(two_curves, backup="A:1:2", **marks).curves["A"]
    assert np.isnan(np.r_[curve.values[50:99], curve.values[142:151]]).all()
    assert {gap.reason for gap in curve.gaps} == {"erased"}
    assert curve.values[[100, 110, 130]] == pytest.approx([0.1, 0.15, 0.2], abs=0.005)
    assert curve.values[301:400] == pytest.approx(plain[301:400] + 1)
    untouched = np.r_[0:48, 153:298, 403:500]
    assert np.array_equal(curve.values[untouched], plain[untouched])


def test_a_lap_that_is_set_gives_back_a_stretch_that_was_taken_for_a_wrap(logs):
    shape = logs.wave(1200, 0.6, 0.05) + 0.7 * np.exp(-(((ROWS - 600) / 200) ** 2))
    log = logs.draw(Stroke(shape, wraps=True))
    assert np.isnan(logs.read(log)["A"][600])
    assert logs.read(log, lap="A@550:650=main")["A"][600] == pytest.approx(shape[600] - 1, abs=0.01)
