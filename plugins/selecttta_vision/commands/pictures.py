"""Turns a streamed mask into pictures: the mask, an overlay and the uncertainty."""

import colorsys
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from selecttta import OptionError
from selecttta_vision.files.images import Picture
from selecttta_vision.masks.bands import Band

_OVERLAY_PIXELS = 2**24
_OVERLAY_BAND_ROWS = 256
_OPACITY = 0.45
_GOLDEN_TURN = (math.sqrt(5) - 1) / 2
# Each hue lands far from those before it. Class 0 is black, and is left clear in an overlay.
_COLOURS = [(0, 0, 0), *(colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, 0.9, 1) for index in range(255))]
_PALETTE = (np.array(_COLOURS) * 255).round().astype(np.uint8)


def paint(picture: Picture, bands: Iterable[Band]) -> dict[str, Image.Image]:
    """The pictures by the kind in their file names. Independent labels get a mask each."""
    size = picture.shape[1:]
    uncertainty = np.empty(size, np.uint8)
    masks: list[NDArray[Any]] = []
    for band in bands:
        if (mask := band.mask) is None:
            raise OptionError("a mask needs classes, and this model returns plain values")
        planes = mask.cpu().numpy().reshape(-1, *mask.shape[-2:])
        masks = masks or [np.empty(size, np.uint16 if band.head.classes > 256 else np.uint8) for _ in planes]
        for whole, plane in zip(masks, planes, strict=True):
            whole[band.rows] = plane
        uncertainty[band.rows] = (band.uncertainty * 255).round().byte().cpu().numpy()
    names = ["mask"] if len(masks) == 1 else [f"mask-{index}" for index in range(len(masks))]
    pictures = {name: _mask_image(mask) for name, mask in zip(names, masks, strict=True)}
    return pictures | {"overlay": _overlay(picture, masks), "uncertainty": Image.fromarray(uncertainty)}


def _mask_image(mask: NDArray[Any]) -> Image.Image:
    image = Image.fromarray(mask)
    if image.mode == "L":
        image.putpalette(_PALETTE.tobytes())
    return image


def _overlay(picture: Picture, masks: list[NDArray[Any]]) -> Image.Image:
    """Tinted band by band and then shrunk, so that a huge image is never whole in colour."""
    _, height, width = picture.shape
    shrink = math.ceil(math.sqrt(height * width / _OVERLAY_PIXELS))
    overlay = Image.new("RGB", (-(-width // shrink), -(-height // shrink)))
    for top in range(0, height, _OVERLAY_BAND_ROWS * shrink):
        rows = slice(top, top + _OVERLAY_BAND_ROWS * shrink)
        band = picture.shown(rows)
        for index, mask in enumerate(masks):
            claimed = mask[rows] > 0
            tint = _mask_image(((mask[rows] - 1 + index) % 255 + 1).astype(np.uint8)).convert("RGB")
            band.paste(tint, mask=Image.fromarray(claimed * np.uint8(255 * _OPACITY)))
        overlay.paste(band.reduce(shrink), (0, top // shrink))
    return overlay
