"""LAS 2.0 and CSV files."""

import csv
from pathlib import Path

import lasio
import numpy as np

from selecttta.errors import OptionError
from selecttta_welllog.plan import CONFIDENCE_SUFFIX, DEPTH_NAME
from selecttta_welllog.results import Digitized

NULL = -999.25
_DEPTH_FORMAT, _VALUE_FORMAT, _CONFIDENCE_FORMAT = "%.12g", "%.7g", "%.2f"


def check_header_text(flag: str, text: str) -> None:
    if not isinstance(text, str) or not text.isprintable():
        raise OptionError(f"--{flag} must be one line of text, not {text!r}")


def write_las(result: Digitized, path: Path) -> None:
    las = lasio.LASFile()
    del las.version["DLM"]  # It belongs to LAS 3.0.
    las.well["NULL"].value, las.well["WELL"].value, las.well["UWI"].value = NULL, result.well, result.uwi
    las.append_curve(DEPTH_NAME, result.depth, unit=result.depth_unit.upper(), descr="Depth")
    formats = [_DEPTH_FORMAT]
    for curve in result.curves.values():
        # A reading that happens to print as the NULL value would be lost.
        values = np.where(np.abs(curve.values - NULL) < 1e-3, NULL + 1e-3, curve.values)
        las.append_curve(curve.name, values, unit=curve.unit, descr="Digitized from an image")
        las.append_curve(
            curve.name + CONFIDENCE_SUFFIX, curve.confidence, descr=f"Confidence in {curve.name}, 0 to 1"
        )
        formats += [_VALUE_FORMAT, _CONFIDENCE_FORMAT]
    gaps = [result.gap_rows(curve.name, gap) for curve in result.curves.values() for gap in curve.gaps]
    listed = [
        f"{name} is NULL from {depths} (scan rows {rows}): {reason}" for name, depths, rows, reason in gaps
    ]
    las.other = "\n".join(["Digitized by selecttta.", *result.notes, *listed])
    start, stop, step = (_DEPTH_FORMAT % value for value in (result.depth[0], result.depth[-1], result.step))
    # LAS is ASCII. Where a name is not, the mark at the start of the file tells lasio how to read it.
    with path.open("w", encoding="ascii" if (result.well + result.uwi).isascii() else "utf-8-sig") as file:
        las.write(
            file,
            version=2.0,
            STRT=start,
            STOP=stop,
            STEP=step,
            column_fmt=dict(enumerate(formats)),
            len_numeric_field=12,
        )


def write_csv(result: Digitized, path: Path) -> None:
    """Depth first, then each curve and its confidence. NULL is an empty cell."""
    columns = {DEPTH_NAME: (result.depth, _DEPTH_FORMAT)}
    for curve in result.curves.values():
        columns[curve.name] = curve.values, _VALUE_FORMAT
        columns[curve.name + CONFIDENCE_SUFFIX] = curve.confidence, _CONFIDENCE_FORMAT
    cells = (
        np.where(np.isnan(values), "", np.char.mod(form, values)).tolist()
        for values, form in columns.values()
    )
    with path.open("w", newline="", encoding="ascii") as file:
        csv.writer(file).writerows([list(columns), *zip(*cells, strict=True)])


WRITERS = {".las": write_las, ".csv": write_csv}
