"""Reads images as a viewer shows them, and scientific ones with all their levels and bands."""

import base64
import io
import os
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from selecttta import InputError
from selecttta.errors import first_line
from selecttta_vision.files.decoders import Decoder
from selecttta_vision.files.folders import UNREAD_SUFFIXES
from selecttta_vision.files.pages import Page
from selecttta_vision.files.raster import Raster

File = str | os.PathLike[str] | bytes
"""A path, a `Page`, or a file's content as bytes or base64."""
PICTURE_TYPES = (str, os.PathLike, bytes, Image.Image)
MAX_PIXELS = 1_200_000_000


def decode(
    given: File | Image.Image, max_pixels: int = MAX_PIXELS, page: int | None = None
) -> Image.Image | Raster:
    """An image, upright and with nothing lost. A file of several pages needs `page`, counted from 0."""
    given = _from_base64(given) if isinstance(given, str) else given
    name = f"an image of {len(given):,} bytes" if isinstance(given, bytes) else given
    try:
        if isinstance(given, Image.Image):
            name = "the image"
            image: Image.Image | Raster = ImageOps.exif_transpose(given)
        elif not isinstance(given, bytes) and os.fspath(given).lower().endswith(UNREAD_SUFFIXES):
            raise InputError("this format is not read; save it as TIFF or PNG")
        else:
            with io.BytesIO(given) if isinstance(given, bytes) else open(given, "rb") as file:
                image = Decoder(file, given.index if isinstance(given, Page) else page, max_pixels).decode()
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except UnidentifiedImageError:
        raise InputError(f"cannot read {name}: it is not an image, or its header is damaged") from None
    except Exception as error:  # Each decoder fails in its own way.
        reason = getattr(error, "strerror", None) or f"the file is damaged or unusual ({first_line(error)})"
        raise InputError(f"cannot read {name}: {reason}") from None
    return Raster.of(image) if isinstance(image, Image.Image) and _is_deep(image) else image


def open_image(
    source: File | Image.Image, max_pixels: int = MAX_PIXELS, page: int | None = None
) -> Image.Image:
    """As `decode`, in at most 8 bits and its own mode. Show any part with `as_viewed`."""
    image = decode(source, max_pixels, page)
    return image.viewed() if isinstance(image, Raster) else image


def as_viewed(image: Image.Image, mode: str = "RGB") -> Image.Image:
    """The picture in the 8-bit `mode` "L" or "RGB", on white where it is transparent."""
    if _is_deep(image):
        image = Raster.of(image).viewed()
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)


class Picture:
    """An image as `[channels, rows, columns]` from 0 to 1. Only the part that is indexed is converted."""

    def __init__(self, given: File | Image.Image, channels: int) -> None:
        self.image = decode(given)
        if isinstance(self.image, Raster):
            self.image.check_channels(channels)
        elif channels not in (1, 3):
            raise InputError(f"this model seems to take {channels} channels; give arrays, or channels=1 or 3")
        self.shape = (channels, *self.image.size[::-1])

    def __getitem__(self, box: tuple[slice, ...]) -> NDArray[np.float32]:
        channels = self.shape[0]
        if isinstance(self.image, Raster):
            return np.ascontiguousarray(self.image.levels(channels, *box[1:]).transpose(2, 0, 1))
        levels = np.atleast_3d(
            np.asarray(as_viewed(_crop(self.image, *box[1:]), "L" if channels == 1 else "RGB"))
        )
        return levels.transpose(2, 0, 1).astype(np.float32, order="C") / np.float32(255)

    def shown(self, rows: slice) -> Image.Image:
        """Some rows, in 8-bit colour, for people to look at."""
        image = self._visible
        return as_viewed(
            image.picture(rows) if isinstance(image, Raster) else _crop(image, rows, slice(None))
        )

    @cached_property
    def _visible(self) -> Image.Image | Raster:
        return self.image.stretched() if isinstance(self.image, Raster) else self.image


def _crop(image: Image.Image, rows: slice, columns: slice) -> Image.Image:
    """`Image.crop` would apply Pillow's size limit."""
    (top, bottom, _), (left, right, _) = rows.indices(image.height), columns.indices(image.width)
    part = Image.new(image.mode, (right - left, bottom - top))
    part.paste(image, (-left, -top))
    part.info = image.info
    if image.palette is not None:
        part.putpalette(image.palette)
    return part


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _from_base64(text: str) -> str | bytes:
    """The bytes of a data URL or of bare base64, both of which pipelines take. A path stays as it is."""
    is_bare = len(text) > 64 and not {".", " "} & set(text) and not os.path.exists(text)
    if not (is_bare or text.startswith("data:image/")):
        return text
    try:
        return base64.b64decode("".join(text.rpartition(",")[2].split()), validate=True)
    except ValueError:
        raise InputError(f"{text[:40]}... is neither a file nor a base64 image") from None
