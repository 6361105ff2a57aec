import csv
import json
import re
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import lascheck
import lasio
import numpy as np
import pytest
from PIL import Image

import selecttta
from selecttta_welllog.synthetic import Stroke

TIES = "--depth 0=1000 --depth 400=1100 --depth-unit ft"
DIGITIZE = f"digitize scan.png --track 25:445 {TIES} --curve GR:gAPI:0:150"


@pytest.mark.parametrize(("unit", "read_as"), [("ft", "FT"), ("m", "M")])
def test_las_reads_back(command, scan_file, two_curves, unit, read_as):
    more = f"--curve RT:ohm.m:0.2:2000:log:dashed --step 0.25 --depth-unit {unit} --uwi 0042501 --out w.las"
    assert command(f"{DIGITIZE} {more} --well", "Ærø #1: ~A <b>")[0] == 0
    las = lasio.read("w.las")
    assert [las.well[name].value for name in ("STRT", "STOP", "STEP", "NULL")] == [1000, 1100, 0.25, -999.25]
    assert (las.version["VERS"].value, las.index_unit, las.well["STEP"].unit) == (2.0, read_as, read_as)
    assert (las.well["WELL"].value, las.well["UWI"].value) == ("Aero #1: ~A <b>", "0042501")
    assert las.keys() == ["DEPT", "GR", "GR_CONF", "RT", "RT_CONF"]
    assert [las.curves[name].unit for name in ("GR", "RT")] == ["gAPI", "ohm.m"]
    solid, dashed = (stroke.shape[:401] for stroke in two_curves.strokes)
    assert np.abs(las["GR"] - 150 * solid).mean() < 0.5
    assert np.nanmean(np.abs(np.log10(las["RT"] / 0.2) - 4 * dashed)) < 0.02
    assert np.isnan(las["RT"]).mean() < 0.03
    colours = {colour for _, colour in Image.open("w.overlay.png").convert("RGB").getcolors(2**24)}
    assert {(220, 20, 40), (0, 90, 240)} <= colours


def test_las_conforms_and_says_how_it_was_made(command, scan_file):
    line = "digitize scan.png --track 25:445 --depth 3=1000.37 --depth 400=1100 --depth-unit m --out w.las"
    fields = ["--header=COMP=Нефть: Ltd", "--header=ekb.m=31.5", "--header=LATI.DEG=39.1"]
    assert command(f"{line} --curve K:D:1e-6:1e9:log --backup K:1e9:1e12", *fields)[0] == 0
    assert lascheck.read("w.las").get_non_conformities() == []
    assert not re.search("[eE]", Path("w.las").read_text("ascii").split("~A")[1].split("\n", 1)[1])
    las = lasio.read("w.las")
    assert (las.index[0], las.well["STEP"].value) == (1000.5, 0.5)
    assert (las.well["COMP"].value, las.well["LATI"].value) == ("Neft': Ltd", 39.1)
    assert (las.params["EKB"].unit, las.params["EKB"].value) == ("m", 31.5)
    recorded = [las.params[name].value for name in ("SCAN", "TIE1", "TRACK1", "K_SCALE")]
    assert recorded == ["scan.png", 1000.37, "25 to 445", "0.000001 to 1000000000, log"]
    assert las.params["TIE1"].descr == "Depth at scan row 3"


@pytest.mark.parametrize(("name", "rotate"), [("w.pdf", 0), ("w.pdf", 270), ("w.tif", 90), ("w.tif", 180)])
def test_any_page_of_a_pdf_or_tiff_any_way_up(command, scan_file, two_curves, name, rotate):
    lying = Image.open(scan_file).rotate(rotate, expand=True)
    Image.new("L", (50, 50)).save(name, save_all=True, append_images=[lying], resolution=137)
    where = f"{name} --page 2 --rotate {rotate}"
    assert "470 x 500 pixels" in command(f"preview {where} --out p.png")[1]
    assert command(f"{DIGITIZE.replace('scan.png', where)} --step 0.25 --out w.las")[0] == 0
    assert np.abs(lasio.read("w.las")["GR"] - 150 * two_curves.strokes[0].shape[:401]).mean() < 0.6
    assert re.search("last is 2|end at 2", command(f"preview {name} --page 3 --out p.png")[1])


def test_a_damaged_pdf_gets_one_line(command, scan_file):
    Path("w.pdf").write_bytes(b"%PDF-1.4 and no more")
    for name in ("w.pdf", "gone.pdf"):
        status, printed = command(f"preview {name} --out p.png")
        assert (status, printed.count("\n")) == (2, 1)
        assert f"cannot read {name}" in printed


def test_a_run_that_reads_nothing_fails_and_writes_nothing(command, scan_file):
    status, printed = command(f"{DIGITIZE} --erase GR@0:500 --out w.las")
    assert (status, [path.name for path in Path().iterdir()]) == (2, [scan_file])
    assert "nothing was read: erased" in printed


def test_nulls_in_las_and_csv(command, scan_file, two_curves):
    image = two_curves.image.copy()
    image[150:210] = 245
    Image.fromarray(image).save(scan_file)
    for out in ("w.las", "w.csv"):
        assert "the track is blank" in command(f"{DIGITIZE} --step 1 --out {out}")[1]
    las = lasio.read("w.las")
    header, *rows = csv.reader(Path("w.csv").read_text().splitlines())
    assert header == ["DEPT", "GR", "GR_CONF"]
    assert rows[45] == ["1045", "", "0.000"]
    np.testing.assert_array_equal([[float(cell or "nan") for cell in row] for row in rows], las.data)
    assert "GR is NULL from 10" in las.other


@pytest.mark.parametrize("kind", ["1.tif", "RGB.jpg", "RGBA.png", "P.gif"])
def test_scans_of_any_mode(scan_file, two_curves, kind):
    Image.open(scan_file).convert(kind.split(".")[0], dither=Image.Dither.NONE).save(kind)
    result = selecttta.digitize(
        kind, track="25:445", depth={0: 0, 499: 499}, depth_unit="m", step=1, curve="A::0:1"
    )
    assert np.abs(result["A"] - two_curves.strokes[0].shape).mean() < 0.004


@pytest.fixture
def two_tracks(logs, two_curves, scan_file):
    second = logs.draw(Stroke(logs.wave(500, 0.3)), width=600)
    Image.fromarray(np.hstack([two_curves.image, second.image])).save(scan_file)
    return second.strokes[0].shape


def test_preview_finds_the_tracks_and_both_go_into_one_file(command, two_tracks):
    status, printed = command("preview scan.png --out p.png")
    first, second = (line for line in printed.splitlines() if line.startswith("--track"))
    edges = [int(x) for line in (first, second) for x in line.split()[1].split("@")[0].split(":")]
    assert status == 0
    assert edges == pytest.approx([25, 445, 506, 1106], abs=2)
    assert Image.open("p.png").width > 1142
    command(
        f"digitize scan.png {TIES} --step 0.25 {first} --curve A::0:1 {second} --curve B::0:1 --out w.las"
    )
    las = lasio.read("w.las")
    assert las.keys() == ["DEPT", "A", "A_CONF", "B", "B_CONF"]
    assert np.abs(las["B"] - two_tracks[:401]).mean() < 0.004


def test_settings_replay_exactly_after_their_folder_moves(command, scan_file):
    command(
        f"{DIGITIZE} --aggregate stta --no-adaptive --n-views 2 --well W --out w.las --save-settings w.json"
    )
    Path("moved").mkdir()
    for name in (scan_file, "w.json"):
        shutil.move(name, "moved")
    assert command("replay moved/w.json")[0] == 0
    assert Path("moved/w.las").read_bytes() == Path("w.las").read_bytes()


def test_a_batch_goes_on_past_its_failures(command, scan_file):
    command(f"{DIGITIZE} --out a.las --save-settings a.json")
    saved = json.loads(Path("a.json").read_text())
    changes = {
        "gone.png": {"scan": "gone.png"},
        "may not run code": {"model": "os:getcwd"},
        "this release reads": {"format": "selecttta-digitize/2"},
        "unknown setting 'stpe'": {"stpe": 1},
        "true or false": {"fixed_edges": "no"},
        "a.json writes": {"out": "a.las"},
        "GR: 100.0% read": {"out": "last.csv"},
    }
    for index, change in enumerate(changes.values()):
        own = {"out": f"{index}.las", "overlay": f"{index}.png"}
        Path(f"b{index}.json").write_text(json.dumps(saved | own | change))
    status, printed = command("replay .")
    assert status == 2
    assert all(message in printed for message in changes)
    assert sorted(path.name for path in Path().glob("*.[lc][as][sv]")) == ["a.las", "last.csv"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--depth 200=900", "out of order"),
        ("--depth 400=1200", "out of order"),
        ("--depth 9000=2000", "row 9000 is outside the scan"),
        ("--depth 450=nan", "expected ROW=DEPTH"),
        ("--track 100:900 --curve B::0:1", "track 100:900 is outside the scan"),
        ("--track 300:100 --curve B::0:1", "right edge"),
        ("--track 100:300", "each track needs a curve"),
        ("--curve R:ohm.m:0:100:log:dashed", "through zero"),
        ("--curve R:ohm.m:-1:100:log:dashed", "through zero"),
        ("--curve R:ohm.m:5:5:dashed", "only rise or only fall"),
        ("--curve R:0:100", "expected NAME:UNIT:LEFT:RIGHT"),
        ("--curve =R::0:100", "starts with a letter"),
        ("--curve gr::0:1:dashed", "two columns named GR"),
        ("--curve B::0:1", "--pick GR@ROW=X"),
        ("--pick SP@1=1", "unknown curve 'SP'"),
        ("--pick GR@450=100", "outside the depth ties"),
        ("--backup GR:500:900", "carry on from one end"),
        ("--erase GR@100", "expected NAME@TOP:BOTTOM"),
        ("--draw GR@100=200", "expected NAME@ROW=X,ROW=X"),
        ("--draw GR@100=200,480=200", "outside the depth ties"),
        ("--lap GR@10:20=backup", "no backup scale"),
        ("--lap GR@10:20=second", "=main or"),
        ("--curve R::0:1:dashed:green", "no curve stands out as green"),
        ("--min-confidence 90", "from 0 to 1"),
        ("--header STRT=5", "STRT is set already"),
        ("--header COMP", "expected NAME=VALUE"),
        ("--page 2", "pages end at 1"),
        ("--page 0", "counts from 1"),
        ("--step 0", "step must lie between"),
        ("--step 1e-12", "step must lie between"),
        ("--views vflip", "reverses depth"),
        ("--model nothing.safetensors", "nothing.safetensors"),
        ("--overlay scan.png", "it is the input"),
        ("--overlay o.gif", "must end in .png or .html"),
        ("--overlay no/o.png", "folder does not exist"),
    ],
)
def test_bad_flags_get_one_line_and_leave_the_output_alone(command, scan_file, flags, cause):
    Path("w.las").write_text("earlier work")
    status, printed = command(f"{DIGITIZE} --out w.las {flags}")
    assert (status, printed.count("\n")) == (2, 1)
    assert cause in printed
    assert Path("w.las").read_text() == "earlier work"


def test_a_header_cannot_be_given_more_lines(command, scan_file):
    assert "one line of text" in command(f"{DIGITIZE} --out w.las --well", "A\n~ASCII")[1]


def test_truncated_and_huge_scans_are_refused(command, scan_file):
    whole = Path(scan_file).read_bytes()
    Path(scan_file).write_bytes(whole[: len(whole) // 2])
    assert "truncated" in command(f"{DIGITIZE} --out w.las")[1]
    header = b"IHDR" + struct.pack(">II", 40_000, 40_000) + whole[24:29]
    Path(scan_file).write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    assert "past the limit" in command(f"{DIGITIZE} --out w.las")[1]


def test_evaluate_gives_each_curve_its_error(command, scan_file, two_curves):
    Path("logs").mkdir()
    Image.fromarray(two_curves.image[:, 25:445]).save("logs/a.png")
    solid, dashed = (420 * stroke.shape for stroke in two_curves.strokes)
    # The dashed curve's labels are off by a tenth of the track.
    lines = [f"{row},{solid[row]},{dashed[row] + 42}" for row in range(0, 500, 5)]
    Path("logs/a.csv").write_text("\n".join(["Row,Column,Dashed", " ", *lines]).replace(",", ";"))
    assert command("evaluate logs --n-views 1 --json figures.json")[0] == 0
    figures = json.loads(Path("figures.json").read_text())["selecttta"]
    assert [figures[f"{style}_mae"] for style in ("solid", "dashed")] == pytest.approx([0, 0.1], abs=0.004)
    assert figures["solid_coverage"] == 1
    Path("logs/a.csv").write_text("row,column\n1,2\n3;4")
    assert "line 3" in command("evaluate logs")[1]


def test_the_entry_point_imports_nothing_heavy():
    code = (
        "import sys, selecttta_welllog.plugin; sys.exit(bool({'torch', 'cv2', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
