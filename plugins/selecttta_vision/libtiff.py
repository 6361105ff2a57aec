"""Keeps the TIFF decoders from printing their own lines before our error."""

import ctypes
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from PIL import _imaging

SIGNATURES = (b"II", b"MM")
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)


@contextmanager
def complaints_held_back(name: object) -> Iterator[None]:
    """They are dropped if the block raises, and else come as warnings. Not for two threads at once."""
    errors: list[bytes] = []
    handler = _Handler(lambda module, template, arguments: errors.append(template))
    with _error_handler(handler), warnings.catch_warnings(record=True) as from_pillow:
        yield
    for each in from_pillow:
        warnings.warn(f"{name}: {each.message}", each.category, stacklevel=1)
    if errors:
        warnings.warn(f"{name} is damaged, and parts of the picture may be wrong", stacklevel=1)


@contextmanager
def _error_handler(handler: object) -> Iterator[None]:
    """libtiff writes straight to standard error, and Pillow has no switch for that."""
    # Some builds of Pillow do not export the function.
    install: Callable[[object], object] = lambda handler: None  # noqa: E731
    with suppress(OSError, AttributeError):
        library = ctypes.CDLL(_imaging.__file__)
        install = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("TIFFSetErrorHandler", library))
    previous = install(handler)
    try:
        yield
    finally:
        install(previous)
