"""The pages of a TIFF stack and the frames of a DICOM file, each of which is an image of its own."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

_HEAD_BYTES = 132


@dataclass(frozen=True)
class Page(os.PathLike[str]):
    """One page of a file, counted from 0. It goes wherever a path does."""

    path: str | os.PathLike[str]
    index: int

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return f"{self.path}, page {self.index + 1}"


def container(file: IO[bytes]) -> str | None:
    """Whether its signature says "tiff" or "dicom"."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if head.endswith(b"DICM") and len(head) == _HEAD_BYTES:  # What stands before it can be a TIFF header.
        return "dicom"
    return "tiff" if head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") else None


def tiff_pages(tiff: Any) -> list[Any]:
    """Without thumbnails, overviews and transparency masks."""
    tiff.pages.useframes = False
    return [page for page in tiff.pages if not (page.is_reduced or page.is_mask)] or [tiff.pages.first]


def dicom_frames(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def pages_of(path: Path) -> list[Path | Page]:
    """The file's pages, or the file itself if it has one."""
    try:
        with path.open("rb") as file:
            count = _count(file)
    except Exception:  # Reading it will say what is wrong.
        count = 1
    return [Page(path, index) for index in range(count)] if count > 1 else [path]


def page_fields(image: Path | Page) -> dict[str, int]:
    """What a record says about its page."""
    return {"page": image.index + 1} if isinstance(image, Page) else {}


def _count(file: IO[bytes]) -> int:
    kind = container(file)
    if kind == "tiff":
        import tifffile

        with tifffile.TiffFile(file) as tiff:
            return len(tiff_pages(tiff))
    if kind == "dicom":
        import pydicom

        return dicom_frames(pydicom.dcmread(file, stop_before_pixels=True))
    return 1
