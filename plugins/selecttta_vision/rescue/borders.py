"""Finds a subject: inside a border, a page or a screenshot, or at one end of a long photo."""

import cv2
import numpy as np
from PIL import Image

from selecttta_vision.rescue.planes import Pixels, grey

_FLAT = 1.5 / 255


def subject_box(pixels: Pixels) -> tuple[slice, slice] | None:
    """The rows and columns of the largest busy patch, if painted areas take up much of the rest."""
    plane = grey(pixels)
    spread = np.asarray(cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), np.float32)
    busy = (spread > _FLAT).astype(np.uint8)
    if busy.mean() > 0.85:
        return None
    # Lines of text and the edges of bars are thin, and a picture is not.
    reach = max(3, min(plane.shape) // 14) | 1
    solid = cv2.morphologyEx(busy, cv2.MORPH_OPEN, np.ones((reach, reach), np.uint8))
    count, _, boxes, _ = cv2.connectedComponentsWithStats(solid)
    if count < 2:
        return None
    left, top, width, height, _ = boxes[1 + boxes[1:, cv2.CC_STAT_AREA].argmax()]
    rows, columns = slice(top, top + height), slice(left, left + width)
    # A picture's own smooth parts, such as a sky, lie between the patch and the paint.
    for _ in range(2):
        rows = _grown(rows, spread[:, columns])
        columns = _grown(columns, spread[rows].T)
    share = plane[rows, columns].size / plane.size
    outside = 1 - (busy.sum() - busy[rows, columns].sum()) / max(1, plane.size - plane[rows, columns].size)
    if not 0.02 < share < 0.75 or outside < 0.5 or min(plane[rows, columns].shape) < 16:
        return None
    return slice(rows.start + 1, rows.stop - 1), slice(columns.start + 1, columns.stop - 1)


def square_at(photo: Image.Image, place: tuple[float, float]) -> Image.Image:
    """The largest square, from (0, 0) at the top left to (1, 1) at the bottom right."""
    side = min(photo.size)
    top, left = round((photo.height - side) * place[0]), round((photo.width - side) * place[1])
    return photo.crop((left, top, left + side, top + side))


def _grown(span: slice, spread: Pixels) -> slice:
    """The span, out to the first line on each side that is nearly all paint."""
    painted = np.flatnonzero((spread < _FLAT / 2).mean(1) > 0.9)
    before, after = painted[painted < span.start], painted[painted >= span.stop]
    return slice(int(before.max(initial=-1)) + 1, int(after.min(initial=len(spread))))
