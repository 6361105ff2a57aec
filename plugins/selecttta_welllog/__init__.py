"""Paper well logs to LAS files. The commands are on `selecttta`, as in `selecttta.digitize`."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selecttta_welllog.bench import write_bench
    from selecttta_welllog.metrics import curve_error
    from selecttta_welllog.results import Digitized
    from selecttta_welllog.segmenting import wrap_segmenter
    from selecttta_welllog.weights import load_unet

# These import torch and OpenCV, which `selecttta --help` must not wait for.
_MODULE_OF = {
    "Digitized": "results",
    "curve_error": "metrics",
    "load_unet": "weights",
    "wrap_segmenter": "segmenting",
    "write_bench": "bench",
}

__all__ = ["Digitized", "curve_error", "load_unet", "wrap_segmenter", "write_bench"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULE_OF[name]}:{name}")
