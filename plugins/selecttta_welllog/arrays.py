"""Array types, and the helpers on them that several stages need."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# OpenCV's stubs return arrays of any number type, so pictures cannot be typed more tightly.
Pixels = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def blocks(height: int, rows: int = 4096) -> list[slice]:
    """The rows in nearly equal parts, so that work on a long strip needs little memory."""
    bounds = np.linspace(0, height, max(1, round(height / rows)) + 1).astype(int).tolist()
    return [slice(*pair) for pair in pairwise(bounds)]


def where_above(pixels: Pixels, level: int) -> tuple[Ints, Ints]:
    """The rows and columns of the few pixels that pass the level."""
    found = [
        np.flatnonzero(pixels[rows] > level) + rows.start * pixels.shape[1] for rows in blocks(len(pixels))
    ]
    rows, columns = np.divmod(np.concatenate(found), pixels.shape[1])
    return rows, columns


def runs(flags: Flags) -> list[tuple[int, int]]:
    """Return (start, stop) of each stretch of true values."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def extended(at: Floats | float, known_at: ArrayLike, known: ArrayLike) -> Floats:
    """Linear between the known points, and straight on past the outermost ones."""
    x, y = np.asarray(known_at, float), np.asarray(known, float)
    before = (np.searchsorted(x, at, "right") - 1).clip(0, len(x) - 2)
    return np.asarray(y[before] + np.subtract(at, x[before]) * (np.diff(y) / np.diff(x))[before])


def both_ways(moves: Callable[[int], Floats], evidence: Floats) -> tuple[Floats, Floats]:
    """[step, state]: the log weight of all ways to a state, and of all ways on from it (forward-backward).

    `moves(step)` scores [state before, state] and `evidence` [step, state], both in nats.
    """
    to, onward = np.zeros((2, len(evidence) + 1, evidence.shape[1]))
    for step, back in enumerate(reversed(range(len(evidence)))):
        to[step + 1] = np.logaddexp.reduce(to[step, :, None] + moves(step)) + evidence[step]
        onward[back] = np.logaddexp.reduce(moves(back) + (evidence[back] + onward[back + 1]), axis=1)
    return to[1:], onward[1:]
