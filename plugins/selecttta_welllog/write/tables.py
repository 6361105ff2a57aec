"""LAS 2.0 and CSV files."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

import lasio
import numpy as np
from anyascii import anyascii

from selecttta_welllog.arrays import Floats
from selecttta_welllog.plan.notation import CONFIDENCE_SUFFIX, DEPTH_NAME
from selecttta_welllog.plan.scales import plain
from selecttta_welllog.results import Digitized

NULL = -999.25
# The standard's optional fields of ~Well, which lasio leaves out.
_ALSO_OF_THE_WELL = ("LIC", "LATI", "LONG", "GDAT")
_DIGITS = 6


def _columns(result: Digitized) -> Iterator[tuple[str, Floats, str, str, str]]:
    """Each column's name, values, unit, description and format. LAS allows no exponents."""
    decimals = len(plain(result.step).partition(".")[2])
    yield DEPTH_NAME, result.depth, result.depth_unit.upper(), "Depth", f"%.{decimals}f"
    for curve in (curve for track in result.tracks for curve in track.curves):
        name, read = curve.name, result.curves[curve.name]
        smallest = min(abs(value) for value in curve.scale.values if value)
        decimals = max(3, _DIGITS - 1 - int(np.floor(np.log10(smallest))))
        yield name, read.values, read.unit, "Digitized from an image", f"%.{decimals}f"
        yield name + CONFIDENCE_SUFFIX, read.confidence, "", f"Chance that {name} is right, 0 to 1", "%.3f"


def _provenance(result: Digitized) -> Iterator[tuple[str, str, object, str]]:
    """The name, unit, value and description of each parameter that says how the log was read."""
    given = result.settings
    if isinstance(given["scan"], str | os.PathLike):
        yield "SCAN", "", Path(given["scan"]).name, "The digitized file"
    yield "SCAN_PAGE", "", given["page"], "Its page"
    yield "SCAN_TURN", "DEG", given["rotate"], "Its turn clockwise, after which rows and columns count"
    yield "MIN_CONF", "", plain(given["min_confidence"]), "The chance below which a value is NULL"
    for number, tie in enumerate(given["depth"], 1):
        row, depth = tie.split("=")
        yield f"TIE{number}", result.depth_unit.upper(), depth, f"Depth at scan row {row}"
    for number, (track, texts) in enumerate(zip(result.tracks, given["track"], strict=True), 1):
        edges = ", ".join(texts["track"]).replace(":", " to ").replace("@", " at row ")
        yield f"TRACK{number}", "", edges, "Scan columns of its edges"
        for curve in track.curves:
            yield f"{curve.name}_SCALE", curve.unit, curve.scale, f"Left to right in track {number}"
            if curve.backup:
                yield f"{curve.name}_BACKUP", curve.unit, curve.backup, "Backup scale, left to right"


def write_las(result: Digitized, path: Path) -> None:
    las = lasio.LASFile()
    del las.version["DLM"]  # It belongs to LAS 3.0.
    las.well["NULL"].value = NULL
    parameters = {}
    given = ((name, unit, value, "") for name, (unit, value) in result.header.items())
    for name, unit, value, description in (*_provenance(result), *given):
        text = anyascii(str(value))
        if name in las.well:
            las.well[name].unit, las.well[name].value = unit, text
        elif name in _ALSO_OF_THE_WELL:
            las.well[name] = lasio.HeaderItem(name, unit, text)
        else:
            # Readers differ on which colon ends a parameter's value.
            parameters[name] = lasio.HeaderItem(name, unit, text.replace(":", "."), description)
    # One by one, lasio would take a time that grows with the square of the ties.
    las.params = lasio.SectionItems(parameters.values())
    formats = {}
    for index, (name, values, unit, description, form) in enumerate(_columns(result)):
        formats[index] = form
        # A reading that happens to print as the NULL value would be lost.
        las.append_curve(name, np.where(np.abs(values - NULL) < 1e-3, NULL + 1e-3, values), unit, description)
    gaps = (result.gap_rows(*entry) for entry in sorted(result.gaps))
    listed = [f"{name} is NULL from {depths} (scan rows {rows}): {why}" for name, depths, rows, why in gaps]
    las.other = "\n".join(["Digitized by selecttta.", *result.notes, *listed])
    start, stop, step = map(plain, (result.depth[0], result.depth[-1], result.step))
    with path.open("w", encoding="ascii") as file:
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
