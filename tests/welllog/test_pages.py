"""The demo's bench and a long log's overlay, in a real browser."""

import runpy
import sys
from pathlib import Path

import lasio
import numpy as np
import pytest

from selecttta_welllog.synthetic import Stroke


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
    )
    yield page
    assert not problems


def test_the_demo_and_its_bench(page, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["demo", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "welllog_demo.py"))
    assert np.isfinite(lasio.read(tmp_path / "well.las")["GR"]).mean() > 0.97
    assert (tmp_path / "well.overlay.png").exists()

    def shown():
        return page.inner_text("#errors").split(), page.locator("#traces path").first.get_attribute("d")

    page.goto((tmp_path / "bench.html").as_uri())
    one = shown()
    page.fill("#passes", "8")
    eight = shown()
    page.uncheck("#register")
    assert page.inner_text("#count") == "8"
    assert eight[0][::3] == ["GR", "SP"]
    assert all(float(mae) < 0.01 for mae in eight[0][1::3])
    assert one[1] != eight[1]
    assert shown()[0] != eight[0]


def test_a_long_overlay_lists_doubts_first_and_scrolls_to_them(page, logs, tmp_path):
    shape = logs.wave(4600, 0.5)
    shape[500:600] = shape[3800:4100] = np.nan
    well = "<script>document.title = 'run'</script> $well"
    logs.read(logs.draw(Stroke(shape)), out=tmp_path / "w.las", well=well)
    page.goto((tmp_path / "w.overlay.html").as_uri())
    assert page.inner_text("h1") == well
    tops = [float(text.split()[0]) for text in page.locator("tbody a").all_inner_texts()]
    assert tops == pytest.approx([3800, 500], abs=10)
    page.locator("tbody a").first.click()
    assert 3300 < page.evaluate("document.querySelector('main').scrollTop") < 3800
