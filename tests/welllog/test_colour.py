from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import selecttta
from selecttta_welllog import curve_error
from selecttta_welllog.synthetic import Stroke, photograph

GREEN, RED = (0, 170, 30), (210, 20, 20)


@pytest.fixture(scope="module")
def tangled(logs):
    """A green, a red and a black curve in one pen, which cross again and again."""
    periods = zip((170, 290, 430), (GREEN, RED, None), strict=True)
    return logs.draw(*(Stroke(logs.wave(700, 0.5, 0.3, period), colour=colour) for period, colour in periods))


@pytest.mark.parametrize("photo", [False, True])
def test_a_name_or_a_pick_chooses_the_ink(logs, tangled, photo):
    log = photograph(tangled, 1) if photo else tangled
    row, column = log.plain_spot(1)
    result = logs.read(log, ["A::0:1:green", "B::0:1", "C::0:1:black"], pick=f"B@{row}={column}")
    for name, stroke in zip("ABC", log.strokes, strict=True):
        error = curve_error(result[name], stroke.shape)
        # A curve loses the rows in which the others cover it.
        assert error.coverage > 0.7
        assert error.gross < 0.01


def test_two_names_for_one_ink_need_picks(logs, tangled):
    with pytest.raises(selecttta.OptionError, match="--pick A@ROW=X"):
        logs.read(tangled, ["A::0:1:green", "B::0:1:#00ff20"])


def test_a_pick_on_a_blueprint_reads_it_as_grey(logs, two_curves):
    image = np.dstack([two_curves.image, two_curves.image, np.full_like(two_curves.image, 245)])
    blue = replace(two_curves, image=image)
    values = logs.read(blue, pick=logs.pick(blue, "A", 0, 42))["A"]
    assert np.abs(values - blue.strokes[0].shape).mean() < 0.004


def test_pictures_keep_the_colour(logs, tangled, tmp_path):
    logs.read(tangled, "B::0:1:red", overlay=tmp_path / "overlay.png")
    selecttta.preview(tangled.image, out=tmp_path / "preview.png")
    for path in tmp_path.iterdir():
        red, green, _ = np.asarray(Image.open(path).convert("RGB")).astype(int).T
        assert np.sum(green > red + 50) > 1000
