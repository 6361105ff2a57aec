"""LAS 2.0 and CSV files."""

import csv
from collections.abc import Iterator
from pathlib import Path

import lasio
import numpy as np

from selecttta import OptionError
from selecttta_welllog.arrays import Floats
from selecttta_welllog.plan.notation import CONFIDENCE_SUFFIX, DEPTH_NAME
from selecttta_welllog.results import Digitized

NULL = -999.25
_DEPTH_FORMAT = "%.12g"


def check_header_text(flag: str, text: str) -> None:
    if not isinstance(text, str) or not text.isprintable():
        raise OptionError(f"--{flag} must be one line of text, not {text!r}")


def _columns(result: Digitized) -> Iterator[tuple[str, Floats, str, str, str]]:
    """Each column's name, values, unit, description and format."""
    yield DEPTH_NAME, result.depth, result.depth_unit.upper(), "Depth", _DEPTH_FORMAT
    for name, curve in result.curves.items():
        yield name, curve.values, curve.unit, "Digitized from an image", "%.7g"
        yield name + CONFIDENCE_SUFFIX, curve.confidence, "", f"Confidence in {name}, 0 to 1", "%.2f"


def write_las(result: Digitized, path: Path) -> None:
    las = lasio.LASFile()
    del las.version["DLM"]  # It belongs to LAS 3.0.
    las.well["NULL"].value, las.well["WELL"].value, las.well["UWI"].value = NULL, result.well, result.uwi
    for name, values, unit, description, _ in _columns(result):
        # A reading that happens to print as the NULL value would be lost.
        las.append_curve(name, np.where(np.abs(values - NULL) < 1e-3, NULL + 1e-3, values), unit, description)
    formats = {index: form for index, (*_, form) in enumerate(_columns(result))}
    gaps = [result.gap_rows(curve.name, gap) for curve in result.curves.values() for gap in curve.gaps]
    listed = [
        f"{name} is NULL from {depths} (scan rows {rows}): {reason}" for name, depths, rows, reason in gaps
    ]
    las.other = "\n".join(["Digitized by selecttta.", *result.notes, *listed])
    start, stop, step = (_DEPTH_FORMAT % value for value in (result.depth[0], result.depth[-1], result.step))
    # LAS is ASCII. Where a name is not, the mark at the start of the file tells lasio how to read it.
    with path.open("w", encoding="ascii" if (result.well + result.uwi).isascii() else "utf-8-sig") as file:
        las.write(
            file, version=2.0, STRT=start, STOP=stop, STEP=step, column_fmt=formats, len_numeric_field=12
        )


def write_csv(result: Digitized, path: Path) -> None:
    """Depth first, then each curve and its confidence. NULL is an empty cell."""
    columns = [
        [name, *np.where(np.isnan(values), "", np.char.mod(form, values)).tolist()]
        for name, values, *_, form in _columns(result)
    ]
    with path.open("w", newline="", encoding="ascii") as file:
        csv.writer(file).writerows(zip(*columns, strict=True))


WRITERS = {".las": write_las, ".csv": write_csv}
