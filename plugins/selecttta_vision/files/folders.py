"""Finds images and their labels on disk. Nothing here opens an image."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from selecttta.errors import InputError, first_line
from selecttta.hooks import Record

_SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg"}
_SUFFIXES |= {".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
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
            if not name.startswith(".") and Path(name).suffix.lower() in _SUFFIXES:
                yield Path(parent, name)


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
    return is_name and Path(argument).suffix.lower() in _SUFFIXES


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
        records.append(Record({"file": name.as_posix()}, path, target=name.parts[0] if labelled else None))
    return records


def _listed(table: Path) -> Iterator[Record]:
    try:
        lines = table.read_text(encoding="utf-8-sig").split("\n")
        # Line by line, so that a stray quote cannot swallow the rows below it.
        rows = [[cell.strip() for cell in next(csv.reader([line], "excel-tab"), [])] for line in lines]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {table}: save it as UTF-8 text ({first_line(error)})") from None
    numbered = ((number, row) for number, row in enumerate(rows, 1) if any(row))
    for _, row in numbered:
        header = [cell.lower().replace(" ", "_") for cell in row]
        found = [[header.index(name) for name in names if name in header] for names in _COLUMN_KINDS]
        if all(found):
            break
    else:
        raise InputError(f"{table} needs a tab-separated header with file, and label or label_index")
    file_at, label_at = found[0][0], found[1][0]
    for number, row in numbered:
        if len(row) <= max(file_at, label_at) or not (row[file_at] and row[label_at]):
            raise InputError(f"{table}, line {number}: a file and a label are needed")
        label = " ".join(row[label_at].split())
        target: str | int = label
        if header[label_at] == "label_index":
            if not label.removesuffix(".0").isdecimal():
                raise InputError(f"{table}, line {number}: label_index {label!r} is not a whole number")
            target = int(label.removesuffix(".0"))
        yield Record({"file": row[file_at]}, table.parent / row[file_at].replace("\\", "/"), target=target)
