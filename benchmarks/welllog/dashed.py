"""How much of a dashed curve the whole command reads on clean logs, where it crosses a solid one."""

import numpy as np

from benchmarks.welllog.cases import Wells, digitize_rows, interval, parser, print_table
from selecttta_welllog.choose.confidence import LEAST_CONFIDENCE
from selecttta_welllog.choose.traces import GROSS_ERROR
from selecttta_welllog.synthetic import GeneratedLog

# Past those of `passes`, which guided the rule for doubt.
SEEDS = range(100, 160)


def measure(log: GeneratedLog, least: float, model: str | None) -> tuple[float, float]:
    """The shares of the rows that are read, and that are wrong."""
    job = {"track": (log.left[0], log.left[0] + log.width), "curve": ["A::0:1", "B::0:1:dashed"]}
    values = digitize_rows(log.image, len(log.left), min_confidence=least, model=model, **job)["B"]
    return np.mean(~np.isnan(values)), np.mean(np.abs(values - log.strokes[1].shape) > GROSS_ERROR)


def main() -> None:
    flags = parser(__doc__).parse_args()
    wells, rows = Wells(flags.data, "test"), []
    logs = [wells.solid_and_dashed(seed, 0) for seed in SEEDS]
    for least in (0.5, LEAST_CONFIDENCE):
        read, off = np.array([measure(log, least, flags.model) for log in logs]).T
        shares = interval(lambda off, read: off.sum() / read.sum(), off, read)
        coverage = "{:.1%} ({:.1%} to {:.1%})".format(read.mean(), *interval(np.mean, read))
        rows.append(
            [f"{least:g}", coverage, "{:.2%} ({:.2%} to {:.2%})".format(off.sum() / read.sum(), *shares)]
        )
    print_table(["Least confidence", "Coverage", "Off by 0.05"], rows)


if __name__ == "__main__":
    main()
