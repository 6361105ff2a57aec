"""Decodes each kind of image file with the library that reads it whole."""

import re
import struct
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from selecttta import InputError
from selecttta_vision.files.pages import container, dicom_frames, tiff_pages
from selecttta_vision.files.raster import Raster

# Pillow reads more, but some of those formats start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_HOUNSFIELD = (-1024, 3071)


@dataclass(frozen=True)
class Decoder:
    file: IO[bytes]
    page: int | None
    """None stands for the only one."""
    max_pixels: int

    def decode(self) -> Image.Image | Raster:
        """The picture, upright."""
        kind = container(self.file)
        if kind is not None:
            return self._tiff() if kind == "tiff" else self._dicom()
        self._chosen(1)
        image = self._identify()
        self._check_size(*image.size)
        return self._deep_colour(image) or _loaded(image)

    def _chosen(self, count: int) -> int:
        if self.page is None and count > 1:
            raise InputError(f"it has {count} pages, and one image is expected; give one page at a time")
        if not 0 <= (self.page or 0) < count:
            raise InputError(f"its pages end at {count}")
        return self.page or 0

    def _check_size(self, width: int, height: int, bands: int = 1) -> None:
        if width * height * max(1, bands // 3) > self.max_pixels:
            raise InputError(
                f"it is {width} x {height} pixels, past the limit of {self.max_pixels / 1e6:,.0f} Mpx"
            )

    def _identify(self) -> Any:
        """As `Image.open`, whose size limit is lower than a long scan and is one setting for all threads."""
        prefix = self.file.read(16)
        Image.preinit()
        for name in _FORMATS:
            if name not in Image.OPEN:
                Image.init()
            factory, accepts = Image.OPEN[name]
            self.file.seek(0)
            if accepts and accepts(prefix) is True:
                try:
                    return factory(self.file, "")
                except (SyntaxError, IndexError, TypeError, struct.error):
                    continue
        import pi_heif

        self.file.seek(0)
        if pi_heif.is_supported(prefix):
            return pi_heif.HeifImageFile(self.file)
        raise UnidentifiedImageError

    def _deep_colour(self, image: Any) -> Raster | None:
        """Pillow keeps only 8 bits of a colour PNG or PPM."""
        if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA", "LA"):
            return None
        layout = image.tile[0].args
        white = layout[-1] if isinstance(layout, tuple) else 65535 * (";16" in layout)
        if white <= 255:
            return None
        import cv2

        turn = image.getexif().get(ExifTags.Base.Orientation, 1)
        self.file.seek(0)
        values: Any = cv2.imdecode(np.frombuffer(self.file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        bands = [2, 1, 0, 3][: values.shape[2]]
        return Raster(_turned(values[..., bands], turn), 0, white, True, len(bands) == 4)

    def _tiff(self) -> Image.Image | Raster:
        import tifffile

        with tifffile.TiffFile(self.file) as tiff:
            pages = tiff_pages(tiff)
            page = pages[self._chosen(len(pages))]
            if len(pages) == 1 and (tiff.is_imagej or tiff.is_shaped) and tiff.series[0].size > page.size:
                raise InputError("it is a stack that lists only its first page; save it again as BigTIFF")
            self._check_size(page.imagewidth, page.imagelength, page.samplesperpixel)
            # Programs that save arrays and maps call any fourth band alpha, be it near-infrared.
            may_have_alpha = page.bitspersample <= 8 and not (
                tiff.is_shaped or tiff.is_geotiff or tiff.is_ome
            )
            has_bands = any(each != 1 and not (each and may_have_alpha) for each in page.extrasamples)
            is_deep = page.bitspersample > 8 or page.sampleformat != 1
            if page.photometric <= 2 and (has_bands or is_deep):
                return _tiff_raster(page)
        self.file.seek(0)
        image = self._identify()
        image.seek(page.index)
        image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im  # or it applies that limit
        return _loaded(image)

    def _dicom(self) -> Raster:
        from pydicom import dcmread
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array

        header = dcmread(self.file, stop_before_pixels=True)
        if "Rows" not in header:
            raise InputError("it is a DICOM file with no image")
        frame = self._chosen(dicom_frames(header))
        self._check_size(header.Columns, header.Rows)
        self.file.seek(0)
        values = pixel_array(self.file, index=frame)  # type: ignore[arg-type]
        if header.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, header)
            return Raster(values[..., :3], 0, np.iinfo(values.dtype).max, is_colour=True)
        black, white = _whole_range(header.BitsStored, is_signed=header.PixelRepresentation == 1)
        if values.ndim == 3:
            return Raster(values, black, white, is_colour=True)
        groups = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
        groups = [*groups, *header.get("SharedFunctionalGroupsSequence", [])]
        scales = [scale for group in groups for scale in group.get("PixelValueTransformationSequence", [])]
        values = apply_modality_lut(values, next(iter(scales), header))
        if header.get("Modality") == "CT":
            (black, white), values = _HOUNSFIELD, values.astype(np.float32).clip(*_HOUNSFIELD)
        is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
        return Raster(values[..., None], *((white, black) if is_inverted else (black, white)))


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _tiff_raster(page: Any) -> Raster:
    if page.imagedepth > 1 or page.dtype.kind == "c":
        raise InputError("it holds a volume or complex numbers; give it as an array")
    planes = page.asarray(squeeze=False)[:, 0]  # [bands if apart, rows, columns, bands if interleaved]
    values = _turned(
        planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1), page.tags.valueof(274)
    )
    if values.dtype.kind == "f":
        black, white = 0, 1
    elif page.bitspersample > 16:
        black, white = 0, 65535  # No instrument fills 32 bits.
    else:
        black, white = _whole_range(_significant_bits(page), is_signed=values.dtype.kind == "i")
    raster = Raster(values, black, white, page.photometric == 2 or values.shape[2] == 3)
    if page.extrasamples == (1,):  # The colours are multiplied by an opacity already.
        raster = replace(raster, values=values[..., :-1] + (white - values[..., -1:]))
    if "GDAL_NODATA" in page.tags:
        raster = replace(raster, no_data=page.nodata)
    return replace(raster, black=white, white=black) if page.photometric == 0 else raster


def _significant_bits(page: Any) -> int:
    """A camera may say that it fills only 12 of 16 bits. Other programs put each file's own maximum there."""
    most = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if stated := re.search(r'SignificantBits="(\d+)"', page.parent.pages.first.description):
        return int(stated[1])
    return most.bit_length() if most in (2**10 - 1, 2**12 - 1, 2**14 - 1) else int(page.bitspersample)


def _whole_range(bits: int, *, is_signed: bool) -> tuple[int, int]:
    lowest = -(1 << bits - 1) if is_signed else 0
    return lowest, lowest + (1 << bits) - 1


def _turned(values: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """As the EXIF tag says."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
