"""The `segment` command."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from tqdm import tqdm

from selecttta import Engine, InputError, ModelError
from selecttta.errors import first_line
from selecttta.io import replacing
from selecttta.loading import load_engine
from selecttta_vision.commands.pictures import paint
from selecttta_vision.commands.progress import resumed
from selecttta_vision.files.folders import image_files
from selecttta_vision.masks.bands import Band, bands_of
from selecttta_vision.plugin import MASKS

PathLike = str | os.PathLike[str]
_OWN_OUTPUT = re.compile(r"(.+)\.(mask(-\d+)?|overlay|uncertainty)\.png", re.IGNORECASE)


def segment(
    images: PathLike | Sequence[PathLike],
    *,
    model: Any,
    out: PathLike,
    progress: bool = False,
    stream: bool = False,
    **options: Any,
) -> Iterable[dict[str, Any]]:
    """Write NAME.mask.png, NAME.overlay.png and NAME.uncertainty.png in `out` for each image.

    `images` are files and folders. Returns a record per image (lazily with `stream=True`), with an
    "error" where that image failed. A run that was interrupted goes on where it stopped.
    Other keywords are those of `wrap`.
    """
    folder = Path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write into {out}: it is not a folder")
    sources = [Path(each) for each in ([images] if isinstance(images, str | os.PathLike) else images)]
    stems = _output_stems(sources, folder)
    engine, _ = load_engine(model, MASKS, **options)
    folder.mkdir(parents=True, exist_ok=True)
    run = partial(_segment_file, engine)
    # A lone image has nothing to resume, and is spared the hashing of the model's weights.
    made = resumed(run, stems, folder, sources, engine) if len(stems) > 1 else starmap(run, stems.items())
    records = tqdm(made, total=len(stems), unit="image", disable=not progress, mininterval=0.5)
    return iter(records) if stream else list(records)


def _output_stems(sources: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Where each image's results go, less their endings. Subfolders are mirrored."""
    names: dict[Path, Path] = {}
    for source in sources:
        if not source.is_dir():
            names[source] = Path(source.name)
            continue
        for path in image_files(source):
            # An earlier run's results, where `out` lies inside the folder, are not input.
            if not (_OWN_OUTPUT.fullmatch(path.name) and path.resolve().is_relative_to(out.resolve())):
                names[path] = path.relative_to(source)
    # Some file systems ignore letter case.
    shared = Counter(str(name.with_suffix("")).lower() for name in names.values())
    stems: dict[Path, Path] = {}
    owners: dict[str, Path] = {}
    for path, name in names.items():
        short = name.with_suffix("")
        stems[path] = out / (short if shared[str(short).lower()] == 1 else name)
        if (other := owners.setdefault(str(stems[path].resolve()).lower(), path)) != path:
            raise InputError(f"{other} and {path} would get the same output names; give their common folder")
    for path in names:
        if (match := _OWN_OUTPUT.fullmatch(str(path.resolve()))) and match[1].lower() in owners:
            raise InputError(f"the input {path} would be overwritten; choose another --out")
    return stems


def _segment_file(engine: Engine, path: Path, stem: Path) -> dict[str, Any]:
    passes: list[int] = []

    def counted(bands: Iterable[Band]) -> Iterator[Band]:
        for band in bands:
            passes.extend(tile.passes for tile in band.tiles)
            yield band

    adapter: Any = engine.adapter
    try:
        picture = adapter.open(path)
        pictures = paint(picture, counted(bands_of(next(engine.run_inputs([picture])))))
    except InputError as error:
        return {"file": str(path), "error": str(error)}
    except (ModelError, RuntimeError) as error:  # A model may take some sizes and not others.
        return {"file": str(path), "error": f"the model failed on {path}: {first_line(error)}"}
    stem.parent.mkdir(parents=True, exist_ok=True)
    written = {kind: f"{stem}.{kind}.png" for kind in pictures}
    # None replaces an earlier result until all have been written.
    with ExitStack() as files, ThreadPoolExecutor() as threads:
        paths = [files.enter_context(replacing(name)) for name in written.values()]
        list(threads.map(lambda image, path: image.save(path, compress_level=1), pictures.values(), paths))
    return {"file": str(path), **written, "tiles": len(passes), "passes": round(sum(passes) / len(passes), 2)}
