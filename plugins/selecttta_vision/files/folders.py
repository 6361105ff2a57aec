"""Finds images and their labels on disk. Nothing here decodes an image."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from selecttta import InputError, Record
from selecttta.io import Table, plain_name
from selecttta_vision.files.pages import container, page_fields, pages_of

UNREAD_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".czi", ".fits", ".lif", ".mha", ".nd2", ".nii", ".nii.gz", ".nrrd"),
    *(".exr", ".ico", ".jxl", ".psd", ".svg", ".tga"),
)
"""Images too, so each gets a record that says why it has no answer."""
_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".webp", ".btf", ".tif", ".tiff", ".dcm", ".dicom", ".ima"),
    *UNREAD_SUFFIXES,
)
_FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")
# A number comes first, as names can repeat: ImageNet has two cranes.
_LABEL_COLUMNS = ("label_index", "label", "class")
_COLUMN_KINDS = (_FILE_COLUMNS, _LABEL_COLUMNS)


def images_in(folder: Path) -> Iterator[Path]:
    """The image files in a folder and below it, in the order of their names. Hidden ones are left out."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        inside = Path(parent).resolve()
        loops = (name for name in folders if inside.is_relative_to((inside / name).resolve()))
        folders[:] = sorted({name for name in folders if not name.startswith(".")} - set(loops))
        for name in sorted(names):
            if not name.startswith(".") and _is_image(Path(parent, name)):
                yield Path(parent, name)


def _is_image(path: Path) -> bool:
    if path.name.lower().endswith(_SUFFIXES):
        return True
    # Scanners name their files with a number, and no suffix.
    if path.suffix.strip(".0123456789") or path.name == "DICOMDIR" or not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return container(file) == "dicom"
    return False


def image_files(source: str | os.PathLike[str]) -> list[Path]:
    """One file, or a folder's images."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"cannot read {source}: no such file or folder")
    found = list(images_in(path)) if path.is_dir() else [path]
    if not found:
        raise InputError(f"the folder {source} holds no images")
    return found


def is_images(argument: str) -> bool:
    if os.path.isdir(argument):
        return any(images_in(Path(argument)))
    # A sentence that happens to end in ".png" is text; a mistyped name is a missing image.
    is_name = os.path.exists(argument) or len(argument.split()) == 1
    return is_name and _is_image(Path(argument))


def is_masked_images(argument: str) -> bool:
    return all(os.path.isdir(os.path.join(argument, part)) for part in ("images", "masks"))


def read_images(source: str, labelled: bool = False) -> list[Record]:
    """A record per image. Labels come from labels.tsv, or else from the names of the subfolders."""
    folder = Path(source)
    if labelled and (folder / "labels.tsv").is_file():
        if listed := list(_listed(folder / "labels.tsv")):
            return listed
        raise InputError(f"{folder / 'labels.tsv'} lists no images")
    records = []
    for path in image_files(source):
        name = path.relative_to(folder) if folder.is_dir() else path
        if labelled and not (folder.is_dir() and len(name.parts) > 1):
            raise InputError(f"{path} has no label: give a folder with labels.tsv or one subfolder per class")
        records += _records(name.as_posix(), path, name.parts[0] if labelled else None)
    return records


def files_read(source: str) -> list[Path]:
    """All of a folder that the readers may open."""
    return [Path(source, "labels.tsv"), *images_in(Path(source))]


def from_cell(cell: Any) -> Any:
    """A table's cell as an input. Whoever wrote the table must not choose what this machine requests."""
    if isinstance(cell, Mapping):  # An image that Hugging Face datasets has not decoded.
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, str) and cell.lower().startswith(("http://", "https://")):
        raise InputError("a URL is not fetched; download the image, and give its path or its bytes")
    return cell


def _records(name: str, path: Path, target: object) -> list[Record]:
    return [Record({"file": name, **page_fields(page)}, page, target=target) for page in pages_of(path)]


def _listed(path: Path) -> Iterator[Record]:
    for row in Table(path, _FILE_COLUMNS):
        cells, columns = row.plain(), set(map(plain_name, row.cells))
        file, label = (next((name for name in names if name in columns), "") for names in _COLUMN_KINDS)
        if file not in cells or label not in cells:
            raise InputError(f"{path}, line {row.line}: a file, and a label or label_index, are needed")
        target: str | int = " ".join(cells[label].split())
        if label == "label_index":
            if not cells[label].removesuffix(".0").isdecimal():
                raise InputError(f"{path}, line {row.line}: label_index {target!r} is not a whole number")
            target = int(cells[label].removesuffix(".0"))
        yield from _records(cells[file], path.parent / cells[file].replace("\\", "/"), target)
