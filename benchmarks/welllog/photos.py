"""Depth on generated photos of 200 ft of log, taken at a slant, with one tie at each end."""

import cv2
import numpy as np

import selecttta
from benchmarks.welllog.cases import Wells, fresh_seed, parser, print_table
from selecttta_welllog import curve_error
from selecttta_welllog.synthetic import Stroke, at_a_slant, generate_log, photograph

WIDTH, ROWS_PER_FOOT, FEET, BEFORE = 500, 10, 200, 10
KEYSTONES = (0, 0.03, 0.1, 0.2, 0.3)


def measure(wells: Wells, seed: int, keystone: float, model: str | None) -> list[float]:
    """The largest error in feet, as read and from the ties alone; then the curve's error. NaN if refused."""
    rng, rows = wells.rng(4000 + seed), (FEET + 2 * BEFORE) * ROWS_PER_FOOT
    shape = (0.15 + 0.6 * wells.two_curves(rng, rows, WIDTH)[0]).clip(0.02, 0.98)
    spacing = ROWS_PER_FOOT * rng.choice([2, 2, 10])
    log = generate_log(fresh_seed(rng), strokes=[Stroke(shape)], width=WIDTH, wear=0.3, line_spacing=spacing)
    log = photograph(log, seed)
    slant = keystone * rng.choice([-1, 1]), keystone * rng.uniform(-0.2, 0.2), rng.uniform(-3, 3)
    photo, matrix = at_a_slant(log.image, *slant)
    depths = np.arange(FEET + 1)
    at = (depths + BEFORE) * ROWS_PER_FOOT
    left, middle, right = (
        cv2.perspectiveTransform(np.c_[log.left[at] + place * WIDTH, at][None], matrix)[0]
        for place in (0, 0.5, 1)
    )
    row = middle[FEET // 2, 1]
    track = "{:.0f}:{:.0f}@{:.0f}".format(
        *(np.interp(row, side[:, 1], side[:, 0]) for side in (left, right)), row
    )
    ties = {round(middle[0, 1]): 0, round(middle[-1, 1]): FEET}
    try:
        result = selecttta.digitize(
            photo, track=track, depth=ties, depth_unit="ft", curve="A::0:1", model=model
        )
    except selecttta.InputError:
        return [np.nan, np.nan, np.nan, 0, np.nan]
    error = curve_error(
        result["A"], np.interp((result.depth + BEFORE) * ROWS_PER_FOOT, np.arange(rows), shape)
    )
    readings = result.ties.depth_at(middle[:, 1]), np.interp(middle[:, 1], list(ties), list(ties.values()))
    return [*(np.abs(reading - depths).max() for reading in readings), error.mae, error.coverage, error.gross]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=("tuning", "test"), default="test")
    options.add_argument("--logs", type=int, default=40, help="for each keystone")
    options.add_argument("--seed", type=int, default=1000, help="of the first photo")
    flags = options.parse_args()
    wells, rows = Wells(flags.data, flags.split), []
    for index, keystone in enumerate(KEYSTONES):
        seeds = range(flags.seed + index * flags.logs, flags.seed + (index + 1) * flags.logs)
        results = np.array([measure(wells, seed, keystone, flags.model) for seed in seeds])
        grid, linear, mae, coverage, gross = results.T
        counts = [f"{np.sum(grid <= 0.5)} of {len(grid)}", str(np.isnan(grid).sum())]
        feet = [f"{np.nanmedian(grid):.2f}", f"{np.nanmax(grid):.2f}", f"{np.nanmedian(linear):.1f}"]
        off = np.nansum(gross * coverage) / coverage.sum()
        curve = [f"{np.nanmean(mae):.4f} ({coverage.mean():.1%})", f"{off:.2%}", f"{np.nanmax(gross):.1%}"]
        rows.append([f"{keystone:.0%}", *counts, *feet, *curve])
    depth = ["Within 0.5 ft", "Refused", "Median, ft", "Worst, ft", "Ties alone, ft"]
    print_table(["Keystone", *depth, "MAE (coverage)", "Off by 0.05", "Worst photo"], rows)


if __name__ == "__main__":
    main()
