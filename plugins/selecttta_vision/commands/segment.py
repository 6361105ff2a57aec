"""The `segment` command."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from selecttta import Engine, InputError, OptionError, ViewError
from selecttta.errors import first_line
from selecttta.io import Journal, digest
from selecttta.loading import load_engine
from selecttta.provenance import files_digest
from selecttta_vision.commands.pictures import paint
from selecttta_vision.commands.progress import Record, resumed
from selecttta_vision.commands.results import is_saved_as, output_stems, save_pictures
from selecttta_vision.files.pages import Page, page_fields
from selecttta_vision.masks.bands import Band, bands_of
from selecttta_vision.plugin import MASKS

PathLike = str | os.PathLike[str]


def segment(
    images: PathLike | Sequence[PathLike],
    *,
    model: Any,
    out: PathLike,
    rename: bool = False,
    progress: bool = False,
    stream: bool = False,
    **options: Any,
) -> Iterable[dict[str, Any]]:
    """Write NAME.mask.png, NAME.overlay.png and NAME.uncertainty.png in `out` for each image.

    `images` are files and folders. Returns a record per image (lazily with `stream=True`), with an
    "error" where that image failed. A run that was interrupted goes on where it stopped.
    An image whose name is taken by another's results fails, or with `rename` gets a longer name.
    Other keywords are those of `wrap`.
    """
    folder = Path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write into {out}: it is not a folder")
    sources = [Path(each) for each in ([images] if isinstance(images, str | os.PathLike) else images)]
    stems = output_stems(sources, folder)
    engine, _ = load_engine(model, MASKS, **options)
    folder.mkdir(parents=True, exist_ok=True)
    run = partial(_segment_file, engine, rename=rename)
    made: Iterable[Record] = starmap(run, stems.items())
    if len(stems) > 1 and not rename:  # A lone image is spared the hashing of the model's weights.
        # A journal for each set of sources, so that several runs can fill one folder at once.
        name = folder / f".segment-{digest([each.resolve() for each in sources])[:12]}"
        identity, files = engine.identity(), files_digest({"model": model, **options})
        journal = Journal(name, identity and digest(identity), files)
        made = resumed(journal, stems, run, partial(_paints_alike, engine))
    records = tqdm(made, total=len(stems), unit="image", disable=not progress, mininterval=0.5)
    return iter(records) if stream else list(records)


def _segment_file(engine: Engine, path: Path | Page, stem: Path, *, rename: bool) -> Record:
    about = {"file": os.fspath(path), **page_fields(path)}
    try:
        pictures, passes = _painted(engine, path)
        written = save_pictures(pictures, path, stem, rename=rename)
    except InputError as error:
        return {**about, "error": str(error)}
    return {**about, **written, "tiles": len(passes), "passes": round(sum(passes) / len(passes), 2)}


def _paints_alike(engine: Engine, path: Path | Page, record: Record) -> bool:
    try:
        pictures, _ = _painted(engine, path)
    except InputError:
        return False
    return all(is_saved_as(each, record.get(kind)) for kind, each in pictures.items() if kind != "overlay")


def _painted(engine: Engine, path: Path | Page) -> tuple[dict[str, Image.Image], list[int]]:
    """The pictures, and each tile's passes."""
    passes: list[int] = []

    def counted(bands: Iterable[Band]) -> Iterator[Band]:
        for band in bands:
            passes.extend(tile.passes for tile in band.tiles)
            yield band

    adapter: Any = engine.adapter
    try:
        picture = adapter.open(path)
        return paint(picture, counted(bands_of(next(engine.run_inputs([picture]))))), passes
    except (InputError, OptionError, ViewError):
        raise
    except Exception as error:  # A model may take some sizes and not others, and can raise anything.
        raise InputError(f"the model failed on {path}: {first_line(error)}") from error
