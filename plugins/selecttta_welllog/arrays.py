"""Array types, and the one helper on them that every stage needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs return arrays of any number type, so pictures cannot be typed more tightly.
Pixels = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def runs(flags: Flags) -> list[tuple[int, int]]:
    """Return (start, stop) of each stretch of true values."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))
