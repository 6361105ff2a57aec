"""Where an image's pictures go, so that none replaces an input or another image's result."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from selecttta import InputError
from selecttta.io import digest, locked, replacing
from selecttta_vision.files.folders import image_files
from selecttta_vision.files.images import decode
from selecttta_vision.files.pages import Page, pages_of
from selecttta_vision.files.raster import Raster

_ROUNDED_SHARE = 0.002  # of the pixels, which rounding alone may change
_OWN_OUTPUT = re.compile(r"(.+)\.(mask(-\d+)?|overlay|uncertainty)\.png", re.IGNORECASE)


def output_stems(sources: Sequence[Path], out: Path) -> dict[Path | Page, Path]:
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
    return {
        page: Path(f"{stem}.page-{page.index + 1:04}") if isinstance(page, Page) else stem
        for path, stem in stems.items()
        for page in pages_of(path)
    }


def save_pictures(
    pictures: Mapping[str, Image.Image], image: Path | Page, stem: Path, *, rename: bool
) -> dict[str, str]:
    """The files written, by kind. Each picture remembers its image, by the path from its own folder."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    source, info = Path(image).resolve(), PngInfo()
    relative = os.path.relpath(source, stem.parent.resolve())
    info.add_text("Source", json.dumps(relative))
    with locked(stem.with_name(f".{stem.name}")), ExitStack() as files, ThreadPoolExecutor() as threads:
        if (other := _source_of(stem)) and other.exists() and not other.samefile(source):
            if not rename:
                raise InputError(f"the pictures {stem}.*.png are of {other}; remove them or change --out")
            stem = stem.with_name(f"{stem.name}-{digest(relative)[:8]}")
        written = {kind: f"{stem}.{kind}.png" for kind in pictures}
        # None replaces an earlier result until all have been written.
        paths = [files.enter_context(replacing(name, like=source)) for name in written.values()]
        saves = zip(pictures.values(), paths, strict=True)
        list(threads.map(lambda each: each[0].save(each[1], compress_level=1, pnginfo=info), saves))
    return written


def is_saved_as(picture: Image.Image, path: str | None) -> bool:
    if path is None:
        return False
    saved = decode(path)
    levels = saved.values[..., 0] if isinstance(saved, Raster) else np.asarray(saved)
    return bool(np.mean(levels != np.asarray(picture)) <= _ROUNDED_SHARE)


def _source_of(stem: Path) -> Path | None:
    with (
        suppress(OSError, SyntaxError, KeyError, ValueError),
        PngImageFile(f"{stem}.uncertainty.png") as picture,
    ):
        return Path(stem.parent, json.loads(picture.info["Source"])).resolve()
    return None
