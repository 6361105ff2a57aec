"""Paper well logs to LAS files. The commands are on `selecttta`, as in `selecttta.digitize`."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selecttta_welllog.evaluation.error import curve_error
    from selecttta_welllog.results import Digitized
    from selecttta_welllog.segment.segmenter import wrap_segmenter
    from selecttta_welllog.segment.weights import load_unet
    from selecttta_welllog.write.bench import write_bench

# These import torch and OpenCV, which `selecttta --help` must not wait for.
_MODULE_OF = {
    "Digitized": "results",
    "curve_error": "evaluation.error",
    "load_unet": "segment.weights",
    "wrap_segmenter": "segment.segmenter",
    "write_bench": "write.bench",
}

__all__ = ["Digitized", "curve_error", "load_unet", "wrap_segmenter", "write_bench"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULE_OF[name]}:{name}")
