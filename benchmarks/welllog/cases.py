"""Test logs for the well-log benchmarks: curves of real LAS files, drawn by the generator."""

import argparse
from pathlib import Path

import lasio
import numpy as np

import selecttta
from selecttta_welllog.synthetic import GeneratedLog, Stroke, generate_log

CURVES = ("GR", "RHOB", "NPHI", "DTC", "RDEP", "CALI")


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--data", type=Path, required=True, help="the folder that holds welllog/")
    flags.add_argument("--model", help="weights other than the shipped ones")
    return flags


class Wells:
    """The upper half of each curve is for tuning, and the lower half for the figures that are quoted."""

    def __init__(self, data: Path, split: str) -> None:
        self.split = ("tuning", "test").index(split)
        self.wells = []
        for path in sorted((data / "welllog" / "las").glob("*.las")):
            las = lasio.read(path)
            curves = {name: las[name][np.isfinite(las[name])] for name in CURVES if name in las.curvesdict}
            curves = {name: np.log10(v.clip(0.01)) if name == "RDEP" else v for name, v in curves.items()}
            self.wells.append([np.array_split(v, 2)[self.split] for v in curves.values() if len(v) > 3000])

    def rng(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([self.split, seed])

    def two_curves(self, rng: np.random.Generator, rows: int, width: int) -> list[np.ndarray]:
        """Two curves of one well, each from 0 at its 1st percentile to 1 at its 99th."""
        well = self.wells[rng.integers(len(self.wells))]
        # Samples are 0.152 m apart, and a track 2.5 inches wide: these are depth scales of 1:600 to 1:240.
        rows_per_sample = width * rng.uniform(0.004, 0.01)
        shapes = []
        for index in rng.choice(len(well), 2, replace=False):
            samples = np.arange(rows) / max(rows_per_sample, rows / len(well[index]))
            start = rng.uniform(0, len(well[index]) - samples[-1])
            values = np.interp(start + samples, np.arange(len(well[index])), well[index])
            if np.mean(np.abs(np.diff(values, 2)) < 1e-9) > 0.97 or np.mean(np.diff(values) == 0) > 0.3:
                # A ruled line, where a gap in the data was filled or a tool stuck.
                return self.two_curves(rng, rows, width)
            low, high = np.percentile(values, [1, 99])
            shapes.append((values - low) / max(high - low, 1e-6))
        return shapes

    def solid_and_dashed(self, seed: int, wear: float) -> GeneratedLog:
        """Two track widths of log. Each curve spans 30 to 70% of the track, so they often cross."""
        rng = self.rng(seed)
        width = int(rng.integers(400, 900))
        strokes = []
        for dashed, shape in enumerate(self.two_curves(rng, 2 * width, width)):
            span = rng.uniform(0.3, 0.7)
            placed = (rng.uniform(0.05, 0.95 - span) + span * shape).clip(0.02, 0.98)
            strokes.append(Stroke(placed, bool(dashed), width * rng.uniform(0.005, 0.009)))
        return generate_log(fresh_seed(rng), strokes=strokes, width=width, wear=wear)


def fresh_seed(rng: np.random.Generator) -> int:
    """A seed that no training log has."""
    return int(rng.integers(2**40, 2**41))


def digitize_rows(scan, height: int, **keywords):
    """Digitize with depth equal to the row, so that each value is that of one row."""
    return selecttta.digitize(scan, depth={0: 0, height - 1: height - 1}, depth_unit="ft", step=1, **keywords)


def interval(statistic, *columns: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval over logs."""
    draws = np.random.default_rng(0).integers(len(columns[0]), size=(2000, len(columns[0])))
    low, high = np.percentile(
        [statistic(*(column[draw] for column in columns)) for draw in draws], [2.5, 97.5]
    )
    return low, high


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)
