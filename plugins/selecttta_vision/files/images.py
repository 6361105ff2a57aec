"""Reads image files as a viewer shows them."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from selecttta import InputError
from selecttta.errors import first_line

File = str | os.PathLike[str] | bytes
"""A path, or a file's content."""
PICTURE_TYPES = (str, os.PathLike, bytes, Image.Image)
MAX_PIXELS = 1_200_000_000
# Pillow reads more, but some of those formats start other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_WHITE_16 = 65535
_PILLOW_LIMIT = threading.RLock()


def open_image(source: File, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """A file's first picture, decoded and upright, in its own mode. Show any part with `as_viewed`."""
    path = f"an image of {len(source):,} bytes" if isinstance(source, bytes) else source
    try:
        with (
            _own_size_limit(),
            io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
        ):
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > max_pixels:
                raise InputError(
                    f"{path} is {image.width} x {image.height} pixels, "
                    f"past the limit of {max_pixels / 1e6:,.0f} Mpx"
                )
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"cannot read {path}: it is not an image, or its header is damaged") from None
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        reason = getattr(error, "strerror", None) or f"the file is damaged ({first_line(error)})"
        raise InputError(f"cannot read {path}: {reason}") from None
    return image


def as_viewed(
    image: Image.Image, mode: str = "RGB", value_range: tuple[float, float] | None = None
) -> Image.Image:
    """The picture in the 8-bit `mode` "L" or "RGB", on white where it is transparent.

    `value_range` is the black and the white of a picture with more than 8 bits.
    """
    if _is_deep(image):
        levels = _deep_levels(image, value_range or _value_range(image))
        image = Image.fromarray((levels * 255).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)


def upright(given: File | Image.Image) -> Image.Image:
    """A file or a Pillow image, decoded and upright."""
    if not isinstance(given, Image.Image):
        return open_image(given)
    try:
        return ImageOps.exif_transpose(given)
    except OSError as error:
        raise InputError(f"cannot read the image: {first_line(error)}") from None


class Picture:
    """An image as `[channels, rows, columns]` from 0 to 1. Only the part that is indexed is converted."""

    def __init__(self, given: File | Image.Image, channels: int) -> None:
        if channels not in (1, 3):
            raise InputError(f"this model seems to take {channels} channels; give arrays, or channels=1 or 3")
        self.image = upright(given)
        self.shape = (channels, self.image.height, self.image.width)
        self._range = _value_range(self.image) if _is_deep(self.image) else None

    def __getitem__(self, box: tuple[slice, ...]) -> NDArray[np.float32]:
        channels, part = self.shape[0], self._crop(*box[1:])
        if self._range is not None:
            return np.repeat(_deep_levels(part, self._range)[None], channels, axis=0)
        levels = np.atleast_3d(np.asarray(as_viewed(part, "L" if channels == 1 else "RGB")))
        return levels.transpose(2, 0, 1).astype(np.float32, order="C") / np.float32(255)

    def shown(self, rows: slice) -> Image.Image:
        """Some rows, in 8-bit colour."""
        return as_viewed(self._crop(rows, slice(None)), "RGB", self._range)

    def _crop(self, rows: slice, columns: slice) -> Image.Image:
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[1]), columns.indices(self.shape[2])
        with _own_size_limit():
            return self.image.crop((left, top, right, bottom))


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _value_range(image: Image.Image) -> tuple[float, float]:
    """Black and white. 32-bit files fix neither, so one that leaves the usual range is stretched."""
    if image.mode.startswith("I;16"):
        return 0, _WHITE_16
    extrema: Any = image.getextrema()
    low, high = extrema
    white = 1 if image.mode == "F" else _WHITE_16
    return (0, white) if low >= 0 and high <= white else (low, max(high, low + 1e-6))


def _deep_levels(image: Image.Image, value_range: tuple[float, float]) -> NDArray[np.float32]:
    black, white = value_range
    return (np.asarray(image).astype(np.float32) - black) / (white - black)


@contextmanager
def _own_size_limit() -> Iterator[None]:
    """Pillow's limit is one global, and lower than a long scan."""
    with _PILLOW_LIMIT:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
