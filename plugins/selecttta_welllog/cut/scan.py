"""A scan or photo, kept small in memory and read in bands."""

import os

import numpy as np
from PIL import Image

from selecttta import InputError
from selecttta_vision.files.images import as_viewed, open_image
from selecttta_welllog.arrays import Pixels
from selecttta_welllog.cut.strip import columns_of

ScanSource = str | os.PathLike[str] | Image.Image | Pixels


class Scan:
    """Takes a path, a Pillow image, or a uint8 array [rows, columns] or [rows, columns, RGB]."""

    def __init__(self, source: ScanSource) -> None:
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,)):
                raise InputError(f"a scan array is uint8, grey or RGB, not {source.dtype} {source.shape}")
            source = Image.fromarray(source)
        image = open_image(source, page=0)
        self.width, self.height = image.size
        # Pillow spends a byte on each pixel of a 1-bit scan, and this a bit.
        self._packed = image.mode == "1"
        pixels = image.tobytes() if self._packed else as_viewed(image, "L").tobytes()
        self._rows = np.frombuffer(pixels, np.uint8).reshape(self.height, -1)

    def read(self, top: int, bottom: int, left: int, right: int) -> Pixels:
        """Grey pixels. Columns past the sides look like the paper next to them."""
        band = self._rows[top:bottom]
        if self._packed:
            band = np.unpackbits(band, axis=1, count=self.width) * np.uint8(255)
        return columns_of(band, left, right)
