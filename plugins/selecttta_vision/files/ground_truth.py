"""Reads a folder of images/ and their true masks/, matched by name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selecttta import InputError, Record
from selecttta_vision.files.folders import image_files
from selecttta_vision.files.images import decode
from selecttta_vision.files.pages import Page, page_fields, pages_of
from selecttta_vision.files.raster import Raster


class MaskedImages:
    """The records of such a folder. Each mask is read when its turn comes."""

    def __init__(self, source: str, labelled: bool = False) -> None:
        self.folder = Path(source)
        files = image_files(self.folder / "images")
        self.images = [page for file in files for page in pages_of(file)]
        self.masks = self._matching_masks(files) if labelled else None

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Record]:
        # Decided for the whole folder: beside other class numbers, 255 is a number of its own.
        binary = all(np.isin(_levels(mask), (0, 255)).all() for mask in self.masks or ())
        for index, image in enumerate(self.images):
            record = Record(
                {"file": Path(image).relative_to(self.folder).as_posix(), **page_fields(image)}, image
            )
            if self.masks is not None:
                levels = _levels(self.masks[index])
                record.target = (levels > 0 if binary else levels).astype(np.int64)
            yield record

    def _matching_masks(self, images: list[Path]) -> list[Path | Page]:
        def stem(path: Path, part: str) -> Path:
            return path.relative_to(self.folder / part).with_suffix("")

        masks: dict[Path, Path] = {}
        for mask in image_files(self.folder / "masks"):
            if (other := masks.setdefault(stem(mask, "masks"), mask)) != mask:
                raise InputError(f"{other} and {mask} are masks for the same image")
        matching: list[Path | Page] = []
        for image in images:
            if stem(image, "images") not in masks:
                raise InputError(f"{image} has no mask of the same name in {self.folder / 'masks'}")
            pages = pages_of(masks[stem(image, "images")])
            if len(pages) != len(pages_of(image)):
                raise InputError(f"{image} and its mask differ in their numbers of pages")
            matching += pages
        return matching


def _levels(path: Path | Page) -> NDArray[Any]:
    """Grey levels or palette numbers, `[rows, columns]`."""
    image = decode(path)
    if isinstance(image, Raster):
        levels = image.values
    elif image.format == "JPEG":
        raise InputError(f"the mask {path} is a JPEG, which blurs class numbers; save it as PNG")
    else:
        levels = np.atleast_3d(np.asarray(image.convert("L") if image.mode == "1" else image))
    colours = levels[..., : 3 if levels.shape[2] > 2 else 1]
    if (colours != colours[..., :1]).any():
        raise InputError(f"the mask {path} is in colour; save class numbers as grey levels or with a palette")
    return colours[..., 0]
