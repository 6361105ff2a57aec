"""Real scans with stretches that mislead a tracer, and a colour plot against its true values."""

import numpy as np

import selecttta
from benchmarks.welllog.cases import parser, print_table
from selecttta_welllog import curve_error

RESISTIVITY = "ohm.m:0.2:2000:log"
# For each scan: its keywords; the stretches, as (curve, first row, last row); and one more right pick.
SCANS = {
    "4709901572_gr_n_d": (
        {
            "depth": {6247: 7300, 14272: 8100},
            "track": "241:741@6377",
            "curve": ["GR:gAPI:0:150", "CALI:in:8:18:dashed"],
        },
        [("GR", 12709, 12766)],
        None,
    ),
    "35100081": (
        {
            "depth": {2474: 1100, 12920: 6300},
            "track": "1256:1812@12493",
            "curve": "LAT:ohm.m:0:10",
            "backup": "LAT:0:100",
        },
        [("LAT", 4382, 4503), ("LAT", 4573, 4754)],
        "LAT@4450=1410",
    ),
    "4704500864_i_1": (
        {
            "depth": {4705: 3800, 14812: 4800},
            "track": "909:1906@4652",
            "curve": [f"ILD:{RESISTIVITY}", f"ILM:{RESISTIVITY}:dashed"],
        },
        [("ILM", 6623, 6685)],
        "ILM@6660=1350",
    ),
    "4703100022_dis": (
        {
            "depth": {65004: 700, 71028: 1300},
            "track": "1292:2293@65000",
            "curve": [f"SFLU:{RESISTIVITY}", f"ILD:{RESISTIVITY}:dashed", f"ILM:{RESISTIVITY}:dashed"],
            "pick": ["ILD@65400=2137", "ILM@65400=2185"],
        },
        [("ILD", 67178, 67456), ("ILM", 67178, 67456)],
        None,
    ),
}
COLOUR_PLOT = {
    "depth": {7608: 1300, 13608: 2500},
    "track": [
        {
            "track": "8:258",
            "curve": [
                "GR:gAPI:0:150:dashed",
                "ZCOR:g/cm3:-0.8:0.2:dashed",
                "RWAZC:ohm.m:0:1:dashed",
                "SP:mV:-160:40",
            ],
        },
        {"track": "583:833", "curve": ["PORZC:%:60:0", "CNCF:%:60:0:dashed"]},
    ],
    "backup": "GR:150:300",
    "pick": [
        "GR@13600=114",
        "ZCOR@13600=217",
        "RWAZC@13600=40",
        "SP@9608=169",
        "PORZC@9608=702",
        "CNCF@9608=660",
    ],
}


def coverage(result) -> str:
    return ", ".join(f"{name} {curve.coverage:.1%}" for name, curve in result.curves.items())


def real_scans(folder, model: str | None) -> None:
    rows = []
    for scan, (keywords, stretches, pick) in SCANS.items():
        given = {"scan": folder / f"{scan}.tif", "depth_unit": "ft", "model": model, **keywords}
        result = selecttta.digitize(**given)
        at, seen = result.ties.row_at(result.depth), []
        for name, first, last in stretches:
            values = result[name][(at >= first) & (at <= last)]
            read = values[~np.isnan(values)]
            spread = f", {read.min():.3g} to {read.max():.3g}" if len(read) else ""
            seen.append(f"{name} in {first} to {last}: {len(read) / len(values):.0%} read{spread}")
        picked = f"{pick}: {coverage(selecttta.digitize(**given, pick=pick))}" if pick else ""
        rows.append([scan, coverage(result), "; ".join(seen), picked])
    print_table(["Scan", "Coverage", "The misleading stretch", "With one more pick"], rows)


def colour_plot(folder, model: str | None) -> None:
    truth = np.genfromtxt(folder / "truth.csv", delimiter=",", names=True)
    result = selecttta.digitize(folder / "scan.png", depth_unit="ft", model=model, **COLOUR_PLOT)
    rows = []
    for curve in (curve for track in result.tracks for curve in track.curves):
        span = np.ptp(curve.scale.values)
        error = curve_error(
            result[curve.name] / span, np.interp(result.depth, truth["DEPT"], truth[curve.name]) / span
        )
        rows.append([curve.name, f"{error.coverage:.1%}", f"{error.gross:.2%}", f"{error.mae:.4f}"])
    print_table(["Curve", "Coverage", "Off by 0.05", "MAE"], rows)


def main() -> None:
    flags = parser(__doc__).parse_args()
    real_scans(flags.data / "welllog" / "scans", flags.model)
    colour_plot(flags.data / "welllog" / "myska", flags.model)


if __name__ == "__main__":
    main()
