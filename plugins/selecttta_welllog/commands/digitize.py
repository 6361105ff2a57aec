"""`digitize`: from a scan to curves and files."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from selecttta import InputError, OptionError
from selecttta.errors import unknown
from selecttta.io import replacing
from selecttta.provenance import check_outputs
from selecttta_welllog.check.ties import refined, uneven
from selecttta_welllog.choose.confidence import LEAST_CONFIDENCE
from selecttta_welllog.commands import settings
from selecttta_welllog.cut.scan import Scan, ScanSource
from selecttta_welllog.plan.notation import DEPTH_UNITS, Texts, parse_header, parse_ties, parse_tracks
from selecttta_welllog.results import Digitized, DigitizedCurve
from selecttta_welllog.segment.segmenter import Model, Segmenter
from selecttta_welllog.stages import check_on_scan, cut_track, read_track
from selecttta_welllog.write import editor, tables
from selecttta_welllog.write import overlay as overlays
from selecttta_welllog.write.bench import write_bench

File = str | os.PathLike[str]
Writer = Callable[[Digitized, Path], object]


def digitize(
    scan: ScanSource,
    *,
    track: Any,
    depth: Texts | Mapping[float, float] | Sequence[tuple[float, float]],
    depth_unit: str,
    curve: Texts = (),
    backup: Texts = (),
    pick: Texts = (),
    erase: Texts = (),
    draw: Texts = (),
    lap: Texts = (),
    step: float | None = None,
    min_confidence: float = LEAST_CONFIDENCE,
    fixed_edges: bool = False,
    linear_depth: bool = False,
    page: int = 1,
    rotate: int = 0,
    well: str = "",
    uwi: str = "",
    header: Texts | Mapping[str, object] = (),
    model: Model = None,
    out: File | None = None,
    overlay: File | None = None,
    bench: File | None = None,
    save_settings: File | None = None,
    progress: bool = False,
    **options: Any,
) -> Digitized:
    """Digitize the curves of a paper log. Each keyword is a flag of `selecttta digitize`, in its notation.

    Args:
        scan: A path, a Pillow image or a uint8 array.
        track: "X0:X1" or (x0, x1), or a list of "X0:X1@ROW". For several tracks, a list of
            {"track": edges, "curve": curves}.
        depth: Two or more "ROW=DEPTH", or a {row: depth} mapping.
        depth_unit: "ft" or "m".
        curve: One or more "NAME:UNIT:LEFT:RIGHT[:log][:dashed][:COLOUR]".
        backup: "NAME:LEFT:RIGHT", the scale on which a curve carries on after it wraps.
        pick: "NAME@ROW=X", a point on the curve.
        erase: "NAME@TOP:BOTTOM", rows to leave NULL.
        draw: "NAME@ROW=X,ROW=X,...", a stretch of the curve, straight between these points.
        lap: "NAME@TOP:BOTTOM=main" or "=backup", the scale that holds in these rows.
        min_confidence: A value is NULL if its chance of being right is below this.
        header: "NAME=VALUE" or "NAME.UNIT=VALUE", or a mapping: further fields of a LAS file.
        out: A .las or .csv file. An overlay is written beside it, unless `overlay` names a .png or .html.
        bench: An .html file that compares one to eight passes.
        save_settings: A .json file for `selecttta.replay`.
        options: Keywords of `selecttta.wrap`, such as `n_views` and `aggregate`.
    """
    marks = {"backup": backup, "pick": pick, "erase": erase, "draw": draw, "lap": lap}
    ties, tracks = parse_ties(depth), parse_tracks(track, curve, **marks)
    if depth_unit not in DEPTH_UNITS:
        raise unknown("depth unit", depth_unit, DEPTH_UNITS)
    if not isinstance(min_confidence, int | float) or not 0 <= min_confidence <= 1:
        raise OptionError(f"--min-confidence is a chance from 0 to 1, not {min_confidence!r}")
    fields = parse_header(header, well=well, uwi=uwi)
    step = ties.default_step() if step is None else step
    depths = ties.samples(step)
    if out is not None:
        widths = (ties.rows[-1] - ties.rows[0]) / (tracks[0].edges[0].right - tracks[0].edges[0].left)
        overlay = overlay or Path(out).with_suffix(overlays.default_suffix(widths))
    segmenter = Segmenter(model, **options)
    given: dict[str, Any] = {"scan": scan, "page": page, "rotate": rotate}
    given |= {"track": [each.as_texts() for each in tracks], "fixed_edges": fixed_edges, **marks}
    given |= {"depth": ties.as_texts(), "depth_unit": depth_unit, "step": step, "linear_depth": linear_depth}
    given |= {"min_confidence": min_confidence, "well": well, "uwi": uwi, "header": header}
    given |= {"model": model, "out": out, "overlay": overlay}
    storable = partial(settings.storable, given | settings.spelled_out(options, segmenter.settings))

    writers: list[tuple[File, Writer]] = []
    if out is not None:
        writers.append((out, _writer("--out", out, tables.WRITERS)))
    if overlay is not None:
        as_page = partial(editor.write_overlay, storable=storable)
        kinds: dict[str, Writer] = {".png": overlays.write_picture, ".html": as_page}
        writers.append((overlay, _writer("--overlay", overlay, kinds)))
    if bench is not None:
        comparing = {".html": partial(write_bench, model=model, **options)}
        writers.append((bench, _writer("--bench", bench, comparing)))
    if save_settings is not None:
        text = settings.as_text(storable(Path(save_settings))[0])
        saving = {".json": lambda _, path: path.write_text(text, encoding="utf-8")}
        writers.append((save_settings, _writer("--save-settings", save_settings, saving)))

    check_outputs([path for path, _ in writers], scan, {"model": model, **options})

    paper = Scan(scan, page, rotate)
    for each in tracks:
        check_on_scan(paper, each, ties)
    traced, notes, on_paper, slack = [], uneven(ties), ties, 0.0
    curves: dict[str, DigitizedCurve] = {}
    middle = (tracks[0].edges[0].left + tracks[0].edges[0].right) / 2
    for each in tracks:
        cut = cut_track(paper, each, ties, fixed_edges, middle)
        found, remarks = read_track(cut, each.curves, ties, segmenter, min_confidence, progress)
        if each is tracks[0] and not (linear_depth or fixed_edges):
            on_paper, slack = refined(ties, cut.strip)
        if reach := slack * cut.strip.rows_per_scan_row:
            found.traces.update({name: trace.steady_within(reach) for name, trace in found.traces.items()})
        rows = cut.strip.strip_rows(on_paper.row_at(depths))
        curves |= {c.name: DigitizedCurve.sample(c, found.traces[c.name], rows, depths) for c in each.curves}
        traced.append(found)
        notes += remarks
    if moved := np.abs(ties.depth_at(np.array(on_paper.rows)) - on_paper.depths).max().round(2):
        notes.append(
            f"depth follows the printed grid, up to {moved:g} {depth_unit} from linear between the ties"
        )
    if slack:
        most = slack * np.ptp(ties.depths) / np.ptp(ties.rows)
        notes.append(f"no depth lines could be read, so depth may be {most:.2g} {depth_unit} off; add ties")
    notes = list(dict.fromkeys(notes))
    result = Digitized(
        depths, depth_unit, step, curves, on_paper, tuple(traced), paper, given, fields, tuple(notes)
    )
    if not any(each.coverage for each in curves.values()):
        reasons = dict.fromkeys(gap.reason for _, gap in result.gaps)
        raise InputError(f"nothing was read: {'; '.join(reasons)}")

    # No file is replaced until all of them are ready.
    with ExitStack() as files:
        for path, write in writers:
            write(result, files.enter_context(replacing(path)))
            result.written.append(os.fspath(path))
    return result


def _writer(flag: str, path: File, by_suffix: Mapping[str, Writer]) -> Writer:
    if (suffix := Path(path).suffix.lower()) not in by_suffix:
        raise OptionError(f"{flag} must end in {' or '.join(by_suffix)}, not {os.fspath(path)!r}")
    return by_suffix[suffix]
