import numpy as np
import pytest

from selecttta_welllog.cut.strip import ink_of, to_column
from selecttta_welllog.synthetic import Stroke, generate_log, photograph


def test_a_seed_fixes_the_log_and_its_photo():
    first, again, other = (photograph(generate_log(seed), seed) for seed in (3, 3, 4))
    assert np.array_equal(first.image, again.image)
    assert first.image.shape != other.image.shape


def test_logs_vary_in_width_pen_style_and_depth_of_grey():
    drawn = [generate_log(seed) for seed in range(120)]
    pens = [stroke.pen_width for log in drawn for stroke in log.strokes]
    assert min(pens) == 1
    assert max(pens) == 13
    assert np.ptp([log.width for log in drawn]) > 700
    assert {sum(not stroke.dashed for stroke in log.strokes) for log in drawn} >= {0, 1, 2}
    assert {len(np.unique(log.image)) == 2 for log in drawn} == {True, False}


def test_line_style_cannot_be_told_from_position():
    strokes = [stroke for seed in range(200) for stroke in generate_log(seed, width=220, height=40).strokes]
    right = [
        [s.shape[0] > 0.5 for s in strokes if s.dashed == dashed and s.shape[0] >= 0] for dashed in (0, 1)
    ]
    assert np.mean(right[0]) == pytest.approx(np.mean(right[1]), abs=0.12)


@pytest.mark.parametrize("width", [230, 420, 1000])
def test_ink_and_mask_lie_on_the_trace_of_a_drifting_wrapping_curve(logs, width):
    shape = logs.wave(2 * width, 0.9, 0.25, width)
    log = logs.draw(Stroke(shape, pen_width=width / 100, wraps=True), width=width, drift=0.2)
    strip = log.strip()
    rows = np.arange(len(strip.grey))
    places = np.interp(strip.scan_rows(rows), np.arange(len(shape)), shape) % 1
    columns = np.rint(to_column(places)).astype(int)
    assert np.mean(log.mask(strip)[rows, columns] == 1) > 0.99
    assert np.mean(ink_of(strip.grey)[rows, columns] > 128) > 0.99
