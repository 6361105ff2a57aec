"""Whole generated logs with two solid curves from the real LAS files: error, coverage and `NAME_CONF`.

All have drift, seams, wear, scratches and handwriting. They take turns at a backup scale that carries on
or is tenfold, at hatching that marks it, and at colour.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.welllog.cases import Wells, digitize_rows, fresh_seed, interval, parser, print_table
from selecttta import InputError
from selecttta_welllog.choose.confidence import LEAST_CONFIDENCE
from selecttta_welllog.choose.traces import GROSS_ERROR
from selecttta_welllog.synthetic import GeneratedLog, Stroke, generate_log

ROWS = 20_000
NAMES = ("A", "B")
INKS = ((200, 30, 30), (20, 150, 40), (30, 50, 190))
CHANCES = np.array([0, 0.3, 0.6, 0.8, 0.9, 0.97, 0.99, 0.997, 1.01])


def whole_log(wells: Wells, seed: int) -> GeneratedLog:
    """A sweeps the track and leaves it at its peaks; B, in its own pen, keeps to a part that A crosses."""
    rng = wells.rng(5000 + seed)
    width = int(rng.integers(450, 800))
    first, second = wells.two_curves(rng, ROWS, width)
    sweeping = (0.2 + first * rng.uniform(0.9, 1.1)).clip(0.02, 1.9)
    narrow = (rng.uniform(0.05, 0.2) + second * rng.uniform(0.2, 0.35)).clip(0.02, 0.98)
    pens = width * rng.uniform(0.005, 0.009, 2)
    backup = {"wraps": True}
    if seed % 3 == 2:
        sweeping, backup = np.where(sweeping > 1, sweeping**3.5, sweeping), {"tenfold": 1.0}
    colour = INKS[seed % 3] if seed % 4 == 3 else None
    strokes = [
        Stroke(sweeping, pen_width=pens[0], hatched=seed % 2 == 0, colour=colour, **backup),
        Stroke(narrow, pen_width=pens[1]),
    ]
    return generate_log(
        fresh_seed(rng), strokes=strokes, width=width, wear=0.4, drift=0.27, seams=8, marks=20
    )


def measure(log: GeneratedLog, **options) -> np.ndarray:
    """[curve, (error, confidence), row], with one pick a curve and no value held back. NULL is NaN and 0."""
    keywords = {
        "track": (round(log.left[0]), round(log.left[0]) + log.width),
        "curve": [f"{name}::0:1" for name in NAMES],
        "backup": "A:0:10" if log.strokes[0].tenfold else "A:1:2",
    }
    measured = np.zeros((len(NAMES), 2, ROWS))
    # A user whose pick is refused moves it. A log that is refused twice counts as not read.
    for start in (0, ROWS // 2):
        spots = {name: log.plain_spot(index, start) for index, name in enumerate(NAMES)}
        picks = [f"{name}@{spot[0]}={spot[1]}" for name, spot in spots.items() if spot]
        try:
            result = digitize_rows(log.image, ROWS, min_confidence=0, pick=picks, **keywords, **options)
        except InputError as error:
            print(f"refused: {error}")
            continue
        for row, curve, stroke in zip(measured, result.curves.values(), log.strokes, strict=True):
            row[:] = np.abs(stroke.unrolled(curve.values) - stroke.unrolled(stroke.shape)), curve.confidence
        break
    return measured


def report(measured: np.ndarray) -> None:
    """From [log, curve, (error, confidence), row]."""
    errors, confidence = np.nan_to_num(measured[:, :, 0]), measured[:, :, 1]
    rows = []
    for least in sorted({0.8, LEAST_CONFIDENCE, 0.97}):
        read = confidence >= least
        counts, off = read.sum((1, 2)), (read & (errors > GROSS_ERROR)).sum((1, 2))
        low, high = interval(np.mean, counts / read[0].size)
        fewest, most = interval(lambda off, counts: off.sum() / counts.sum(), off, counts)
        by_log = off / counts.clip(1)
        rows.append(
            [
                f"{least:g}",
                f"{read.mean():.1%} ({low:.1%} to {high:.1%})",
                f"{off.sum() / counts.sum():.3%} ({fewest:.3%} to {most:.3%})",
                f"{by_log.max():.2%}",
                f"{np.sum(by_log > 0.01)} of {len(by_log)}",
                f"{errors[read].mean():.4f}",
            ]
        )
    print_table(["Least confidence", "Coverage", "Off by 0.05", "Worst log", "Logs over 1%", "MAE"], rows)


def plot_reliability(runs: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((6, 5), layout="constrained")
    axes = figure.add_subplot(xscale="logit", yscale="logit", xlabel="NAME_CONF", ylabel="Share within 0.05")
    axes.plot([0.05, 0.9999], [0.05, 0.9999], color="grey", linewidth=1)
    axes.axvline(LEAST_CONFIDENCE, color="grey", linestyle=":", label="NULL below this")
    for label, measured in runs.items():
        errors, confidence = (measured[:, :, part][measured[:, :, 1] > 0] for part in (0, 1))
        bins = np.digitize(confidence, CHANCES) - 1
        counts = np.bincount(bins)
        claimed, right = (
            np.bincount(bins, each) / (counts + 0.5) for each in (confidence, errors <= GROSS_ERROR)
        )
        axes.plot(claimed, right, "o-", label=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks := [0.1, 0.5, 0.9, 0.99, 0.999, 0.9999], map(str, ticks))
        axis.set_ticks([], minor=True)
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=("tuning", "test"), default="test")
    options.add_argument("--logs", type=int, default=24)
    options.add_argument("--plot", type=Path, help="a .png file for the reliability of NAME_CONF")
    flags = options.parse_args()
    wells, runs = Wells(flags.data, flags.split), {"default": [], "--n-views 0": []}
    for log in (whole_log(wells, seed) for seed in range(flags.logs)):
        for measured, views in zip(runs.values(), (None, 0), strict=True):
            measured.append(measure(log, model=flags.model, n_views=views))
    runs = {label: np.array(measured) for label, measured in runs.items()}
    for label, measured in runs.items():
        print(label)
        report(measured)
    if flags.plot:
        plot_reliability(runs, flags.plot)


if __name__ == "__main__":
    main()
