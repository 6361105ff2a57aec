"""A scan or photo, kept small in memory and read in bands."""

import os
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
from PIL import Image

from selecttta import InputError, OptionError
from selecttta.errors import first_line
from selecttta_vision.files.images import MAX_PIXELS, as_viewed, open_image
from selecttta_welllog.arrays import Pixels
from selecttta_welllog.cut.strip import columns_of, grey_of

ScanSource = str | os.PathLike[str] | Image.Image | Pixels
_CLOCKWISE = {90: Image.Transpose.ROTATE_270, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_90}
_DRAWING_DPI, _POINTS_PER_INCH = 200, 72
_BAND_ROWS = 1024


class Scan:
    """Takes a path, a Pillow image, or a uint8 array [rows, columns] or [rows, columns, RGB].

    `page` counts from 1. `rotate` turns the picture clockwise, and rows and columns count in the turned one.
    """

    def __init__(self, source: ScanSource, page: int = 1, rotate: int = 0) -> None:
        if type(page) is not int or page < 1:
            raise OptionError(f"--page counts from 1, and cannot be {page!r}")
        if rotate not in (0, *_CLOCKWISE):
            raise OptionError(f"--rotate is 0, 90, 180 or 270, not {rotate!r}")
        image = _open(source, page)
        if rotate:
            image = image.transpose(_CLOCKWISE[rotate])
        self.width, self.height = image.size
        # Pillow spends a byte on each pixel of a 1-bit scan, and this a bit.
        self._packed = image.mode == "1"
        if self._packed:
            self._rows = np.frombuffer(image.tobytes(), np.uint8).reshape(self.height, -1)
            return
        self._rows = np.asarray(as_viewed(image, "L" if Image.getmodebase(image.mode) == "L" else "RGB"))
        bands = np.split(self._rows, range(_BAND_ROWS, self.height, _BAND_ROWS))
        if self.in_colour and not any((band[..., :2] != band[..., 1:]).any() for band in bands):
            self._rows = self._rows[..., 0].copy()

    @property
    def in_colour(self) -> bool:
        return self._rows.ndim == 3

    def read(self, top: int, bottom: int, left: int, right: int) -> Pixels:
        """Grey or RGB pixels. Columns past the sides look like the paper next to them."""
        band = self._rows[top:bottom]
        if self._packed:
            band = np.unpackbits(band, axis=1, count=self.width) * np.uint8(255)
        return columns_of(band, left, right)

    def read_grey(self, top: int, bottom: int, left: int, right: int) -> Pixels:
        return grey_of(self.read(top, bottom, left, right))

    def shrunk(self, top: int, bottom: int, left: int, right: int, zoom: float) -> Pixels:
        size = (max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom)))
        return cv2.resize(self.read(top, bottom, left, right), size, interpolation=cv2.INTER_AREA)


def _open(source: ScanSource, page: int) -> Image.Image:
    if not isinstance(source, str | os.PathLike):
        if page > 1:
            raise OptionError("--page needs the scan as a file")
    elif Path(source).suffix.lower() == ".pdf":
        return _pdf_page(source, page)
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,)):
            raise InputError(f"a scan array is uint8, grey or RGB, not {source.dtype} {source.shape}")
        source = Image.fromarray(source)
    return open_image(source, page=page - 1)


def _pdf_page(path: str | os.PathLike[str], number: int) -> Image.Image:
    """A scanned page at the resolution of its pictures, and a drawn one at 200 dpi."""
    try:
        with pypdfium2.PdfDocument(Path(path)) as document:
            if number > len(document):
                raise InputError(f"{path} has no page {number}; its last is {len(document)}")
            page = document[number - 1]
            pictures = list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
            pixels = sum(np.prod(picture.get_px_size(), dtype=float) for picture in pictures)
            covered = sum(np.ptp(np.reshape(each.get_bounds(), (2, 2)), axis=0).prod() for each in pictures)
            width, height = page.get_size()
            scanned = covered > width * height / 4
            scale = np.sqrt(pixels / covered) if scanned else _DRAWING_DPI / _POINTS_PER_INCH
            if width * height * scale**2 > MAX_PIXELS:
                raise InputError(f"page {number} of {path} is past the limit of {MAX_PIXELS / 1e6:,.0f} Mpx")
            # The size is rounded up, and one row too many would blur a scan.
            image: Image.Image = page.render(scale * (1 - 1e-6)).to_pil()
            return image
    except (pypdfium2.PdfiumError, OSError) as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else first_line(error)
        raise InputError(f"cannot read {path}: {reason}") from None
