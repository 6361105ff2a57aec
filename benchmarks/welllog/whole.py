"""Whole generated logs with drift, seams, wraps and two solid curves from the real LAS files."""

from contextlib import suppress

import numpy as np

from benchmarks.welllog.cases import Wells, digitize_rows, fresh_seed, parser, print_table
from selecttta import InputError
from selecttta_welllog import curve_error
from selecttta_welllog.arrays import runs
from selecttta_welllog.synthetic import GeneratedLog, Stroke, generate_log

ROWS = 20_000
NAMES = ("A", "B")


def whole_log(wells: Wells, seed: int) -> GeneratedLog:
    """A sweeps the track and wraps at its peaks; B, in a pen of its own, keeps to a part that A crosses."""
    rng = wells.rng(1000 + seed)
    width = int(rng.integers(450, 800))
    first, second = wells.two_curves(rng, ROWS, width)
    sweeping = (0.2 + first * rng.uniform(0.9, 1.1)).clip(0.02, 1.9)
    narrow = (rng.uniform(0.05, 0.2) + second * rng.uniform(0.2, 0.35)).clip(0.02, 0.98)
    pens = width * rng.uniform(0.005, 0.009, 2)
    strokes = [Stroke(sweeping, pen_width=pens[0], wraps=True), Stroke(narrow, pen_width=pens[1])]
    return generate_log(fresh_seed(rng), strokes=strokes, width=width, wear=0.4, drift=0.27, seams=8)


def picks(log: GeneratedLog, start: int = 0, stop: int = ROWS) -> list[str]:
    """One for each curve, where in these rows the curves are furthest apart and neither is moving fast."""
    a, b = (stroke.shape for stroke in log.strokes)
    ease = np.where((a < 0.95) & (np.abs(np.gradient(a)) + np.abs(np.gradient(b)) < 0.003), np.abs(a - b), 0)
    # A user picks where a curve shows plainly, not where it has faded or is as straight as the grid.
    for shape in (a, b):
        columns = np.rint(log.left + log.width * (shape % 1)).astype(int)
        ease *= (log.image[np.arange(ROWS), columns] < np.median(log.image, axis=1) - 40) & (
            np.abs(np.gradient(shape)) > 2e-4
        )
    row = start + ease[start:stop].argmax()
    columns = (log.left[row] + log.width * stroke.shape[row] for stroke in log.strokes)
    return [f"{name}@{row}={column:.0f}" for name, column in zip(NAMES, columns, strict=True) if ease[row]]


def digitize(log: GeneratedLog, corrections: int, model: str | None) -> dict[str, np.ndarray]:
    """Start with one pick a curve. A correction adds one more in the longest NULL interval not yet tried."""
    edges = (round(log.left[0]), round(log.left[0]) + log.width)
    keywords = {
        "track": edges,
        "model": model,
        "curve": [f"{name}::0:1" for name in NAMES],
        "backup": "A:1:2",
    }
    values, chosen, tried = dict.fromkeys(NAMES, np.full(ROWS, np.nan)), [], set()
    for _ in range(1 + corrections):
        gaps = [gap for curve in values.values() for gap in runs(np.isnan(curve)) if gap not in tried]
        if np.ptp(gap := max(gaps, key=np.ptp, default=(0, 0))) < ROWS / 200:
            break
        tried.add(gap)
        # A pick that is refused is dropped.
        with suppress(InputError):
            result = digitize_rows(log.image, ROWS, pick=chosen + picks(log, *gap), **keywords)
            values, chosen = {name: result[name] for name in NAMES}, chosen + picks(log, *gap)
    return values


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=("tuning", "test"), default="test")
    options.add_argument("--logs", type=int, default=60)
    options.add_argument("--corrections", type=int, default=0, help="further picks per curve, at most")
    flags = options.parse_args()
    wells, errors, rows = Wells(flags.data, flags.split), [], []
    for seed in range(flags.logs):
        log = whole_log(wells, seed)
        result = digitize(log, flags.corrections, flags.model)
        errors.append(
            [curve_error(result[name], s.shape) for name, s in zip(NAMES, log.strokes, strict=True)]
        )
        crossings = np.count_nonzero(np.diff(log.strokes[0].shape > log.strokes[1].shape))
        rows.append([str(seed), str(crossings), *cells(np.array(errors[-1]))])
    rows.append(["median", "", *cells(np.nanmedian(errors, axis=0))])
    errors = np.array(errors)
    rows.append(["all rows", "", *cells(pooled(errors))])
    draws = np.random.default_rng(0).integers(len(errors), size=(2000, len(errors)))
    low, high = np.percentile([pooled(errors[draw]) for draw in draws], [2.5, 97.5], axis=0)
    rows.append(["95% interval", "", *map(" to ".join, zip(cells(low), cells(high), strict=True))])
    header = [f"{name} {measure}" for name in NAMES for measure in ("MAE", "coverage", "off by 0.05")]
    print_table(["Log", "Crossings", *header], rows)
    met = [
        all(mae <= 0.01 and covered >= 0.95 and gross < 0.005 for mae, covered, gross in log)
        for log in errors
    ]
    print(f"{sum(met)} of {len(met)} logs have MAE to 0.01, 95% coverage and under 0.5% off, in both curves.")


def pooled(errors: np.ndarray) -> np.ndarray:
    """[log, curve, measure] to [curve, measure], with each row that has a value counting once."""
    mae, coverage, gross = np.moveaxis(np.nan_to_num(errors), 2, 0)
    return np.c_[np.average(mae, 0, coverage), coverage.mean(0), np.average(gross, 0, coverage)]


def cells(errors: np.ndarray) -> list[str]:
    return [
        text for mae, coverage, gross in errors for text in (f"{mae:.4f}", f"{coverage:.1%}", f"{gross:.2%}")
    ]


if __name__ == "__main__":
    main()
