"""`digitize`: from a scan to curves and files."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from selecttta import OptionError
from selecttta.errors import unknown
from selecttta.io import replacing
from selecttta.provenance import check_outputs
from selecttta_welllog.commands.settings import settings_text
from selecttta_welllog.cut.scan import Scan, ScanSource
from selecttta_welllog.plan.notation import DEPTH_UNITS, Texts, parse_ties, parse_tracks
from selecttta_welllog.results import Digitized, DigitizedCurve
from selecttta_welllog.segment.segmenter import Model, wrap_segmenter
from selecttta_welllog.stages import check_on_scan, read_track
from selecttta_welllog.write import overlay as overlays
from selecttta_welllog.write import tables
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
    step: float | None = None,
    fixed_edges: bool = False,
    well: str = "",
    uwi: str = "",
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
        curve: One or more "NAME:UNIT:LEFT:RIGHT[:log][:dashed]".
        backup: "NAME:LEFT:RIGHT", the scale on which a curve carries on after it wraps.
        pick: "NAME@ROW=X", a point on the curve.
        out: A .las or .csv file. An overlay is written beside it, unless `overlay` names a .png or .html.
        bench: An .html file that compares one to eight passes.
        save_settings: A .json file for `selecttta.replay`.
        options: Keywords of `selecttta.wrap`, such as `n_views` and `aggregate`.
    """
    ties, tracks = parse_ties(depth), parse_tracks(track, curve, backup, pick)
    if depth_unit not in DEPTH_UNITS:
        raise unknown("depth unit", depth_unit, DEPTH_UNITS)
    tables.check_header_text("well", well)
    tables.check_header_text("uwi", uwi)
    step = ties.default_step() if step is None else step
    depths = ties.samples(step)
    writers: list[tuple[File, Writer]] = []
    if out is not None:
        writers.append((out, _writer("--out", out, tables.WRITERS)))
        widths = (ties.rows[-1] - ties.rows[0]) / (tracks[0].edges[0].right - tracks[0].edges[0].left)
        overlay = overlay or Path(out).with_suffix(overlays.default_suffix(widths))
    if overlay is not None:
        writers.append((overlay, _writer("--overlay", overlay, overlays.WRITERS)))
    if bench is not None:
        if overlay is not None and Path(bench).resolve() == Path(overlay).resolve():
            raise OptionError("the bench and the overlay need a file each")
        writers.append(
            (bench, _writer("--bench", bench, {".html": partial(write_bench, model=model, **options)}))
        )
    styles = sorted({member.style for each in tracks for member in each.curves})
    segmenter = wrap_segmenter(model, styles=styles, **options)
    if save_settings is not None:
        given = {"track": track, "curve": curve, "backup": backup, "pick": pick, "depth": ties.as_texts()}
        given |= {
            "depth_unit": depth_unit,
            "step": step,
            "fixed_edges": fixed_edges,
            "well": well,
            "uwi": uwi,
        }
        given |= {"scan": scan, "model": model, "out": out, "overlay": overlay}
        text = settings_text(save_settings, given, options, segmenter.settings)
        saving = {".json": lambda _, path: path.write_text(text, encoding="utf-8")}
        writers.append((save_settings, _writer("--save-settings", save_settings, saving)))

    check_outputs([path for path, _ in writers], scan, {"model": model, **options})

    page = Scan(scan)
    for each in tracks:
        check_on_scan(page, each, ties)
    traced, notes = [], []
    curves: dict[str, DigitizedCurve] = {}
    middle = (tracks[0].edges[0].left + tracks[0].edges[0].right) / 2
    for each in tracks:
        found, remarks = read_track(
            page, each, ties, segmenter, fixed_edges=fixed_edges, tie_column=middle, progress=progress
        )
        rows = found.strip.strip_rows(ties.row_at(depths))
        curves |= {c.name: DigitizedCurve.sample(c, found.traces[c.name], rows, depths) for c in each.curves}
        traced.append(found)
        notes += remarks
    result = Digitized(
        depths, depth_unit, step, curves, ties, tuple(traced), well, uwi, tuple(dict.fromkeys(notes))
    )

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
