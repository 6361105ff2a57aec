"""Finds a subject: inside a border, a page or a screenshot, or at one end of a long photo."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from selecttta_vision.rescue.planes import Pixels, grey, resized

_WORKING_SIDE = 256
_FLAT = (7 / 255, 10 / 255)
"""How much a ground may vary between neighbours, beside the whole range: as paint, and if it is grainy."""
_SAME_SHADE = 0.06
_BAND = 0.05
_CLEAR_SIDE = 0.8


def subject_box(pixels: Pixels) -> tuple[slice, ...] | None:
    """The rows and columns of a picture with straight sides, if a plain ground takes up much of the rest."""
    plane = grey(pixels)
    scale = max(1, min(plane.shape) / _WORKING_SIDE)
    if (figure := _figure(resized(plane, [round(side / scale) for side in plane.shape]))) is None:
        return None
    # A picture may lie askew, or touch something else.
    rows, columns = box = [_bulk(figure.sum(axis)) for axis in (1, 0)]
    if figure[*box].size > 0.75 * figure.size or min(figure[*box].shape) < max(16, min(figure.shape) / 5):
        return None
    # A horizon is one straight side, and a thing on a plain ground has none.
    sides = _steps(figure[:, columns].mean(1), rows) + _steps(figure[rows].mean(0), columns)
    if sorted(sides)[-2] < _CLEAR_SIDE:
        return None
    outer = tuple(slice(round(scale * (span.start + 2)), round(scale * (span.stop - 2))) for span in box)
    if (inner := subject_box(plane[None, *outer])) is None:  # It may be a card or a window that holds one.
        return outer
    return tuple(
        slice(one.start + two.start, one.start + two.stop) for one, two in zip(outer, inner, strict=True)
    )


def _figure(plane: Pixels) -> NDArray[np.bool_] | None:
    """The solid patch with the most detail that is not ground."""
    spread = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_flat = spread < np.ptp(plane) * np.clip(2.5 * np.quantile(spread[::4, ::4], 0.25), *_FLAT)
    if is_flat.mean() < 0.15:
        return None
    # Lines of text and the edges of bars are thin, and a picture is not.
    reach = max(3, min(plane.shape) // 14) | 1
    standing = (~_ground(plane, is_flat)).view(np.uint8)
    count, patches = cv2.connectedComponents(
        cv2.morphologyEx(standing, cv2.MORPH_OPEN, np.ones((reach, reach), np.uint8))
    )
    return None if count < 2 else patches == 1 + np.bincount(patches[~is_flat], minlength=count)[1:].argmax()


def _ground(plane: Pixels, is_flat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The flat areas that have the commonest shade along the image's rim. A picture's sky has another."""
    count, areas = cv2.connectedComponents(is_flat.view(np.uint8), connectivity=4)
    rim_areas, rim = (np.r_[each[0], each[-1], each[:, 0], each[:, -1]] for each in (areas, plane))
    found, which, lengths = np.unique(rim_areas, return_inverse=True, return_counts=True)
    shades = np.bincount(which, rim) / lengths
    alike = (np.abs(shades - shades[:, None]) < _SAME_SHADE) & (found > 0)
    is_ground = np.zeros(count, bool)
    is_ground[found] = alike[(alike * lengths).sum(1).argmax()]
    return np.asarray(is_ground[np.asarray(areas, np.int32)])


def _bulk(widths: NDArray[np.intp]) -> slice:
    wide = np.flatnonzero(widths > 0.4 * widths.max())
    return slice(wide[0], wide[-1] + 1)


def _steps(shares: Pixels, span: slice) -> list[float]:
    """At each end of the span, by how much the figure's share of a line falls. 0 at the image's rim."""
    band = max(1, round(_BAND * (span.stop - span.start)))
    return [
        float(shares[end - outward] - shares[end + outward]) if 0 <= end + outward < len(shares) else 0
        for end, outward in ((span.start, -band), (span.stop - 1, band))
    ]


def square_at(photo: Image.Image, place: tuple[float, float]) -> Image.Image:
    """The largest square, from (0, 0) at the top left to (1, 1) at the bottom right."""
    side = min(photo.size)
    top, left = round((photo.height - side) * place[0]), round((photo.width - side) * place[1])
    return photo.crop((left, top, left + side, top + side))
