"""Adaptive segmentation of real tracks beside ttach, which runs all eight views of the same U-Net.

With --longest: time and peak memory of `selecttta digitize` on a tenth of AHB57.tif, and on nearly all of it.
With --start-up: the time of the command on a scrap of log, beside that of importing torch.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import ttach
from PIL import Image
from torch import nn

from benchmarks.vision.ttach_views import HorizontalShift
from benchmarks.welllog.cases import parser, print_table
from benchmarks.welllog.scans import JOBS, run
from selecttta_welllog import load_unet, wrap_segmenter
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.cut.strip import ink_of
from selecttta_welllog.plan.notation import parse_ties, parse_tracks
from selecttta_welllog.segment.segmenter import segment
from selecttta_welllog.stages import cut_track
from selecttta_welllog.synthetic import Stroke, generate_log

# Close enough that each header has a tie within it, so that one run may cross them all.
ROWS_PER_TIE = 100
TIMED_ROWS = 6000


@torch.inference_mode()
def with_ttach(unet: nn.Module, ink: np.ndarray) -> np.ndarray:
    """In bands of 512 rows with a halo of 16: larger ones leave the cache and run slower."""
    views = ttach.Compose([ttach.HorizontalFlip(), HorizontalShift([0, 2, 3, -3])])
    model = ttach.SegmentationTTAWrapper(nn.Sequential(unet, nn.Softmax(1)), views)
    bands = []
    for top in range(0, len(ink), 512):
        halo = min(top, 16)
        band = torch.from_numpy(ink[top - halo : top + 512 + 16])[None, None] / 255
        bands.append((model(band)[0, 1:, halo : halo + 512] * 255).byte().numpy())
    return np.concatenate(bands, axis=1)


def timed(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return time.process_time() - started, result


def beside_ttach(scans: Path, model: str | None, only: list[str]) -> None:
    unet = load_unet(model or "dice")
    adaptive, rows = wrap_segmenter(unet, styles=["solid"]), []
    for label, (first, last, job) in JOBS.items():
        if any(part in label for part in only):
            first = max(first, (first + last - TIMED_ROWS) // 2)
            (track,) = parse_tracks(job.split()[1], "X::0:1")
            scan = Scan(scans / f"{label.split(',')[0]}.tif")
            ink = ink_of(
                cut_track(scan, track, parse_ties({first: 0, first + TIMED_ROWS: 1}), fixed_edges=False)[
                    0
                ].grey
            )
            segment(adaptive, ink[:320]), with_ttach(unet, ink[:320])
            (ours, maps), (theirs, _) = timed(segment, adaptive, ink), timed(with_ttach, unet, ink)
            rows.append(
                [label, f"{maps.passes:.2f}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"]
            )
    ours, theirs = (sum(float(row[column]) for row in rows) for column in (2, 3))
    rows.append(["all", "", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"])
    print_table(["Track", "Passes per tile", "Adaptive, s", "ttach, s", "Ratio"], rows)


def longest(scans: Path) -> None:
    rows = []
    for first, last in ((30_000, 53_130), (6700, 238_000)):
        ties = [f"--depth={row}={row / 10}" for row in range(first + ROWS_PER_TIE, last, ROWS_PER_TIE)]
        flags = ["--track", "408:910@12628", "--curve", "GR:gAPI:0:150", "--pick", "GR@42053=507", *ties]
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = run(scans / "AHB57.tif", first, last, flags, Path(folder, "out.las"))
        rows.append([f"{last - first:,}", f"{seconds:.1f}", f"{peak:.2f}"])
    print_table(["Rows", "Seconds", "Peak GB"], rows)


def start_up(runs: int = 5) -> None:
    torch_alone, whole = [], []
    with tempfile.TemporaryDirectory() as folder:
        scan, shape = Path(folder, "scan.png"), 0.5 + 0.2 * np.sin(np.arange(200) / 30)
        Image.fromarray(generate_log(10, strokes=[Stroke(shape)], width=420, wear=0).image).save(scan)
        for _ in range(runs):
            whole.append(run(scan, 0, 200, ["--track=25:445", "--curve=A::0:1"], scan.with_suffix(".las"))[0])
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", "import torch"], check=True)
            torch_alone.append(time.perf_counter() - started)
    print_table(
        ["`digitize`, s", "`import torch`, s"], [[f"{np.median(each):.2f}" for each in (whole, torch_alone)]]
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--longest", action="store_true")
    options.add_argument("--start-up", action="store_true")
    options.add_argument("--only", nargs="*", default=[""], help="the tracks whose label holds one of these")
    flags = options.parse_args()
    scans = flags.data / "welllog" / "scans"
    if flags.longest:
        longest(scans)
    elif flags.start_up:
        start_up()
    else:
        beside_ttach(scans, flags.model, flags.only)


if __name__ == "__main__":
    main()
