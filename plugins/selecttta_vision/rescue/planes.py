"""The arrays that every remedy works on: `[channels, *space]`, float32, 0 for black and 1 for white."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

Pixels = NDArray[np.float32]
_SHEET_SLICES = 16
_STRIPS, _STRIP_SIZE = 5, (16, 112)


def each_plane(function: Callable[[Pixels], Any], pixels: Pixels) -> Pixels:
    """Apply a function of `[rows, columns]` to every channel, and to every slice of a volume."""
    planes = np.ascontiguousarray(pixels).reshape(-1, *pixels.shape[-2:])
    results = np.stack([function(plane) for plane in planes], dtype=np.float32)
    return results.reshape(*pixels.shape[:-2], *results.shape[1:])


def product(left: NDArray[Any], right: NDArray[Any]) -> Pixels:
    """`left @ right`. NumPy's own threads would spin on afterwards, and halve the model's speed."""
    with torch.autocast("cpu", enabled=False):
        return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def grey(pixels: Pixels) -> Pixels:
    """`[rows, columns]`: the mean of the channels, in a volume's middle slice."""
    return np.asarray(middle_slice(pixels).mean(0), np.float32)


def middle_slice(pixels: Pixels) -> Pixels:
    """`[channels, rows, columns]`"""
    return pixels if pixels.ndim == 3 else pixels[:, pixels.shape[1] // 2]


def sheet_of(parts: Sequence[Pixels]) -> Pixels:
    """`[channels, rows, columns]`: the parts of an image one below another, and some slices of a volume."""
    if len(parts) == 1 and parts[0].ndim == 3:
        return parts[0]
    slices = np.concatenate([part.reshape(len(part), -1, *part.shape[-2:]) for part in parts], axis=1)
    step = 1 if parts[0].ndim == 3 else max(1, slices.shape[1] // _SHEET_SLICES)
    return slices[:, step // 2 :: step].reshape(len(slices), -1, slices.shape[-1])


def strips_of(parts: Sequence[Pixels]) -> Pixels:
    """A few short bands of rows along the diagonal of the parts' sheet. They keep a JPEG's grid."""
    sheet = sheet_of(parts)
    rows, columns = _STRIP_SIZE
    if sheet.shape[1] <= _STRIPS * rows:
        return sheet
    room = np.maximum(np.subtract(sheet.shape[1:], _STRIP_SIZE), 0)
    corners = np.outer((np.arange(_STRIPS) + 0.5) / _STRIPS, room).astype(int) // 8 * 8
    return np.concatenate([sheet[:, top : top + rows, left : left + columns] for top, left in corners], 1)


def smoothed(pixels: Pixels, sigma: float) -> Pixels:
    return each_plane(lambda plane: cv2.GaussianBlur(plane, (0, 0), sigma), pixels)


def resized(pixels: Pixels, size: Sequence[int]) -> Pixels:
    """To `size` rows and columns."""
    rows, columns = size
    method = cv2.INTER_AREA if rows * columns < pixels.shape[-2] * pixels.shape[-1] else cv2.INTER_CUBIC
    return each_plane(lambda plane: cv2.resize(plane, (columns, rows), interpolation=method), pixels)
