"""One track of every real scan through the command line: coverage, time, memory, and the LAS read back.

Depths are nominal, a tenth of the row, and so are most scales: this measures tracing, not the well.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import lasio
import numpy as np

from benchmarks.welllog.cases import parser, print_table

# Label: scan, first row, last row, flags.
JOBS = {
    "30-025-07268_0692, track 1": (4800, 43900, "--track 379:750@29700 --curve SP:mV:0:1"),
    "30-025-12481_0808, track 2": (
        3500,
        24600,
        "--track 1265:2097@13470 --curve R:ohm.m:0:100@0.5:900@0.9:hybrid",
    ),
    "4702900080_gr_d2, track 2": (3300, 20100, "--track 858:1852@4811 --curve RHOB:g/cm3:2:3"),
    "4705100539_gr_d_1, track 1": (
        3500,
        44600,
        "--track 312:819@24570 --curve GR:gAPI:0:200 --curve CALI:in:6:16 "
        "--pick GR@20400=525 --pick CALI@20400=500 --pick GR@30400=376 --pick CALI@30400=528 "
        "--pick GR@34000=383 --pick CALI@34000=545 --pick GR@40450=444 --pick CALI@40450=556",
    ),
    "4705300069_gr_i, track 1": (
        15200,
        36800,
        "--track 646:1470@18900 --curve GR:gAPI:0:200 --backup GR:200:400",
    ),
    "4705300297_i_3, track 2": (15500, 36300, "--track 975:1990@27915 --curve SFL:ohm.m:0.2:2000:log"),
    "AHB57, track 1": (74400, 153000, "--track 467:966@120500 --curve GR:gAPI:0:150"),
    "AKX94, track 2": (13700, 38000, "--track 947:1947@29100 --curve DT:us/ft:100:40"),
    "ALS471, track 1": (7500, 23400, "--track 261:758@12070 --curve GR:gAPI:0:100"),
    "ALS471, track 2": (7500, 23400, "--track 948:1932@9349 --curve X::0:1"),
    "BUR99, track 2": (4200, 22100, "--track 877:1448@17890 --curve R:ohm.m:0:100"),
    "BXG57, track 2": (7400, 18700, "--track 842:1700@9700 --curve N::0:1"),
    "colour, track 1": (4500, 11300, "--track 21:265@7240 --curve SP:mV:0:1"),
}


def run(scan: Path, first: int, last: int, flags: list[str], out: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of one `selecttta digitize`, or NaN if it was refused."""
    ties = [part for row in (first, last) for part in ("--depth", f"{row}={row / 10}")]
    command = [sys.executable, "-m", "selecttta", "digitize", scan, *ties, "--depth-unit", "ft", "--out", out]
    command.append("--linear-depth")
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([*command, *flags]).pid, 0)
    return (np.nan, np.nan) if status else (time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)


def read_back(path: Path, first: int, last: int) -> dict[str, float]:
    """Each curve's coverage, once the header is found to agree with the request and the data."""
    las = lasio.read(path)
    start, stop, step = (las.well[name].value for name in ("STRT", "STOP", "STEP"))
    assert (las.index_unit, las.well["NULL"].value) == ("FT", -999.25)
    assert (start, stop) == (first / 10, last / 10) == (las.index[0], las.index[-1])
    assert np.allclose(np.diff(las.index), step)
    return {curve.mnemonic: np.mean(np.isfinite(curve.data)) for curve in las.curves[1::2]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--out", type=Path, required=True, help="a folder for the LAS files and overlays")
    options.add_argument("--only", default="", help="run the jobs whose label holds this")
    flags = options.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for label, (first, last, job) in JOBS.items():
        if flags.only in label:
            scan = flags.data / "welllog" / "scans" / f"{label.split(',')[0]}.tif"
            out = flags.out / f"{label.replace(', track ', '-')}.las"
            seconds, peak = run(
                scan, first, last, job.split() + ["--model", flags.model] * bool(flags.model), out
            )
            coverage = {} if np.isnan(seconds) else read_back(out, first, last)
            shares = ", ".join(f"{name} {share:.1%}" for name, share in coverage.items()) or "refused"
            rows.append([label, f"{last - first:,}", shares, f"{seconds:.1f}", f"{peak:.2f}"])
    print_table(["Scan", "Rows", "Coverage", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
