"""The bench, the preview and the overlay, in a real browser."""

import json
import runpy
import sys
from pathlib import Path

import lasio
import numpy as np
import pytest
from PIL import Image

from selecttta_welllog.synthetic import Stroke


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url),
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
    top = page.locator("#at0").bounding_box()["y"]
    assert 0 < top < page.viewport_size["height"] / 2
    assert "cannot save corrections" in page.inner_text("aside")


def point_at(page, row, column):
    """Move the mouse to a pixel of the scan, and return where that is on the screen."""
    box, drawn = page.evaluate("data.box"), page.locator("#log").bounding_box()
    zoom = drawn["width"] / (box["right"] - box["left"])
    page.evaluate("rows => document.querySelector('main').scrollTop = rows", zoom * (row - box["top"]) - 200)
    drawn = page.locator("#log").bounding_box()
    x, y = drawn["x"] + zoom * (column + 0.5 - box["left"]), drawn["y"] + zoom * (row + 0.5 - box["top"])
    page.mouse.move(x, y)
    return x, y


def click(page, tool, *spots):
    page.check(f"input[value='{tool}']")
    for spot in spots:
        page.mouse.click(*point_at(page, *spot))


def save(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return json.loads(path.read_text())


def test_a_log_is_set_up_and_corrected_by_clicks_alone(page, command, two_curves, tmp_path):
    folder, saved = tmp_path / "wells #1 é", tmp_path / "downloads" / "saved.json"
    folder.mkdir()
    Image.fromarray(two_curves.image).save(folder / "scan.png")
    assert command("preview", str(folder / "scan.png"), "--out", str(folder / "w.html"))[0] == 0
    assert str(tmp_path) not in (folder / "w.html").read_text()
    page.goto((folder / "w.html").as_uri())
    page.click("#save")
    assert "a curve first" in page.inner_text("#hint")
    click(page, "edges", (200, 26), (200, 444))
    page.fill("textarea[name=curve]", "GR:gAPI:0:150\nSP:mV:-80:20:dashed")
    page.fill("textarea[name=backup]", "GR:150:300")
    for row in (10, 490):
        page.once("dialog", lambda dialog, row=row: dialog.accept(str(1000 + row)))
        click(page, "tie", (row, 235))
    page.select_option("#unit", "ft")
    settings = save(page, saved)
    assert (settings["track"][0]["track"], settings["depth"]) == (["26:444@200"], ["10=1010", "490=1490"])
    assert command("replay", str(saved))[0] == 0

    page.goto((folder / "w.overlay.html").as_uri())
    assert page.evaluate("(main => main.scrollWidth <= main.clientWidth)(document.querySelector('main'))")
    assert all(label.endswith("00 ft") for label in page.locator("#log span").all_inner_texts())
    point_at(page, 42, 100)
    where, gamma, _ = page.inner_text("#readout").splitlines()
    truth = 150 * two_curves.strokes[0].shape
    assert where == "1042.0 ft, row 42, column 100"
    assert float(gamma.split()[1]) == pytest.approx(truth[42], abs=1)
    assert "main scale, 0 to 150, linear" in gamma
    click(page, "pick", (42, 25 + 420 * truth[42] / 150))
    click(page, "erasure", (200, 50), (100, 50))
    click(page, "drawing", (120, 67), (140, 109), (140, 109))
    click(page, "backup scale", (300, 50), (350, 50))
    click(page, "erasure", (400, 50), (450, 50))
    page.click("#undo")
    assert len(save(page, saved)["pick"]) == 1
    assert command("replay", str(saved))[0] == 0
    las = lasio.read(folder / "w.las")
    read = np.interp([1110, 1130, 1320, 1420], las.index, las["GR"])
    assert read == pytest.approx([np.nan, 22.5, truth[320] + 150, truth[420]], abs=1.5, nan_ok=True)
