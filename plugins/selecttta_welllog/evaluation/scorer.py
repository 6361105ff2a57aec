"""Lets `selecttta evaluate` score logs: a folder of tracks cut from scans, each with a CSV of its trace."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from selecttta import InputError, Record, Scorer
from selecttta.io import Table
from selecttta_vision.files.folders import images_in
from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.choose.curves import trace_alone, tracers
from selecttta_welllog.cut.scan import Scan
from selecttta_welllog.cut.strip import cut_strip, ink_of
from selecttta_welllog.evaluation.error import curve_error
from selecttta_welllog.plan.notation import NARROWEST_TRACK
from selecttta_welllog.segment.segmenter import Maps

_COLUMNS = {"solid": "column", "dashed": "dashed"}


class _Truth(NamedTuple):
    ink: Pixels
    rows: Floats
    """Strip rows."""
    places: Floats
    """[style, row] in track widths; NaN where not known."""


def read_windows(source: str, labelled: bool = False) -> list[Record]:
    """Each image NAME.* that has a NAME.csv. The image's sides are the track's edges."""
    records = []
    for image in images_in(Path(source)):
        stems = (image.stem, Path(image.stem).stem)
        if labels := next(filter(Path.is_file, (image.with_name(f"{stem}.csv") for stem in stems)), None):
            scan = Scan(image)
            rows, *columns = _read_trace(labels, scan).T
            strip = cut_strip(
                scan.read_grey, 0, np.zeros(scan.height), np.full(scan.height, float(scan.width))
            )
            truth = _Truth(ink_of(strip.grey), strip.strip_rows(rows), np.array(columns) / scan.width)
            records.append(
                Record({"file": image.name}, torch.from_numpy(truth.ink)[None] / 255, target=truth)
            )
    return records


def _read_trace(path: Path, scan: Scan) -> Floats:
    """[line, (row, solid column, dashed column)]"""
    points = []
    for row in Table(path, ["row"]):
        cells = row.plain()
        try:
            point = [float(cells["row"]), *(float(cells.get(name, "nan")) for name in _COLUMNS.values())]
        except (KeyError, ValueError):
            raise InputError(f"{path}, line {row.line}: expected numbers under row,column[,dashed]") from None
        if not 0 <= point[0] < scan.height or any(x < 0 or x > scan.width for x in point[1:]):
            raise InputError(f"{path}, line {row.line}: the point is outside its image")
        points.append(point)
    if scan.width < NARROWEST_TRACK or np.isnan(np.reshape(points, (-1, 3))[:, 1]).all():
        raise InputError(
            f"{path} needs a solid curve's columns, on an image {NARROWEST_TRACK} or more pixels wide"
        )
    return np.array(points)


class CurveScorer(Scorer):
    """A tally is each style's MAE and coverage. Methods are compared on the solid curve's MAE."""

    headline = "solid_mae"
    higher_is_better = False
    is_share = False

    def tally(self, answers: Tensor, target: _Truth) -> NDArray[np.float64]:
        tallies = np.full((len(answers), len(_COLUMNS), 2), np.nan)
        for tally, maps in zip(tallies, (answers[:, 1:] * 255).round().byte().cpu().numpy(), strict=True):
            known = [dashed for dashed in (False, True) if not np.isnan(target.places[int(dashed)]).all()]
            for dashed, tracer in tracers(Maps(maps[0], maps[1], 0), target.ink, known).items():
                place, style = trace_alone(tracer).place, int(dashed)
                error = curve_error(
                    np.interp(target.rows, np.arange(len(place)), place), target.places[style]
                )
                # A curve that is all NULL counts as wrong by the whole track, not as free of error.
                tally[style] = error.mae if error.coverage else 1, error.coverage
        return tallies.reshape(len(answers), -1)

    def values(self, tallies: NDArray[np.float64]) -> NDArray[np.float64]:
        return tallies[..., 0]

    def metrics(self, tallies: Floats, one_pass: Floats) -> dict[str, float]:
        names = [f"{style}_{measure}" for style in _COLUMNS for measure in ("mae", "coverage")]
        known = zip(names, tallies.T, strict=True)
        return {name: float(np.nanmean(column)) for name, column in known if not np.isnan(column).all()}
