import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selecttta import InputError
from selecttta_welllog import curve_error
from selecttta_welllog.plan.notation import parse_ties, parse_tracks


@pytest.mark.parametrize(
    ("scale", "places", "values"),
    [
        ("0:150", [0, 0.2, 1, 1.005, 1.1], [0, 30, 150, 150, np.nan]),
        ("0.45:-0.15", [0, 0.75], [0.45, 0]),
        ("0.2:2000:log", [0, 0.25, 0.5], [0.2, 2, 20]),
        ("1000:1:dashed:log", [1 / 3], [100]),
        ("0:100:900", [0.25, 0.5, 0.75], [50, 100, 500]),
        ("0:100@0.5:900@0.9", [0.7, 0.9, 0.95], [500, 900, np.nan]),
        ("0:100@0.5:900@0.9:hybrid", [0, 0.2, 0.6, 0.8, 0.9], [0, 25, 150, 400, 900]),
    ],
)
def test_scales(scale, places, values):
    (track,) = parse_tracks("0:100", f"X:u:{scale}")
    np.testing.assert_allclose(track.curves[0].scale.value_at(np.array(places)), values, atol=1e-9)


@pytest.mark.parametrize(("backup", "offset"), [("100:200", 1), ("-100:0", -1), ("0:1000", 0.9)])
def test_a_backup_scale_finds_its_side(backup, offset):
    (track,) = parse_tracks("0:100", "X:u:0:100", backup=f"X:{backup}")
    assert track.curves[0].backup_offset == pytest.approx(offset)


def test_depth_is_linear_between_ties_given_in_any_order():
    ties = parse_ties(["300=1300", "0=1000", "100=1050"])
    np.testing.assert_allclose(ties.depth_at(np.array([50, 200])), [1025, 1175])
    np.testing.assert_allclose(ties.row_at(np.array([1025, 1175])), [50, 200])


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.floats(-500, 30_000), st.floats(0.5, 20_000), st.integers(2, 50_000))
def test_default_samples_cover_the_ties_and_skip_no_two_rows(top, span, rows):
    ties = parse_ties({0: top, rows: top + span})
    step = ties.default_step()
    depths = ties.samples(step)
    assert -1e-5 * step <= depths[0] - top < step
    assert depths[0] / step == pytest.approx(round(depths[0] / step))
    assert -1e-5 * step <= top + span - depths[-1] < step
    assert 0.79 <= step * rows / span <= 2.001


def test_error_comes_with_coverage():
    error = curve_error([0.1, 0.3, np.nan, 0.9], [0.1, 0.2, 0.5, np.nan])
    assert error == pytest.approx((0.05, 2 / 3, 0.5))
    assert curve_error([np.nan], [0.5]).coverage == 0
    with pytest.raises(InputError, match="shape"):
        curve_error([0.1], [0.1, 0.2])
