"""The faster ways to run an image model, which round differently from the plain one."""

import enum
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from selecttta_hf.kernels import capabilities
from selecttta_vision.models.folding import is_precise
from selecttta_vision.models.layers import is_convolutional, is_quantized, is_transformer

Result = TypeVar("Result")


class Route(enum.IntEnum):
    PLAIN = enum.auto()
    CHANNELS_LAST = enum.auto()
    FOLDED = enum.auto()
    """In channels-last memory too."""
    HALF = enum.auto()
    """Folded, and in bfloat16. It moves logits by about a hundredth of their size."""

    @property
    def layout(self) -> torch.memory_format:
        return torch.contiguous_format if self is Route.PLAIN else torch.channels_last


class Routes:
    """Those that one model takes. An adapter's copies share it, and so what one of them learns."""

    def __init__(self, module: nn.Module | None) -> None:
        best = Route.HALF if _has_bfloat16() else Route.FOLDED
        self.fastest = best if is_convolutional(module) else Route.PLAIN
        self.is_transformer = is_transformer(module)
        self._is_quantized = is_quantized(module)

    def stay_close(self, image: Tensor) -> bool:
        """Whether within 1e-4 of the plain model. A quantized layer blows roundings up to whole steps."""
        return is_precise(image) and not self._is_quantized

    def take(self, run: Callable[[Route], Result], image: Tensor, allowed: Route) -> Result:
        """By the fastest route. One that fails where a slower one works is not tried again."""
        suited = Route.HALF if is_precise(image) else Route.CHANNELS_LAST
        is_flat = image.ndim == 3 and not image.is_mps
        route = first = min(self.fastest, suited, allowed) if is_flat else Route.PLAIN
        while True:
            try:
                result = run(route)
            except Exception as error:  # A model refuses a layout, or to be copied, in its own way.
                if route is Route.PLAIN or isinstance(error, torch.OutOfMemoryError):
                    raise
                route = Route(route - 1)
            else:
                self.fastest = route if route < first else self.fastest
                return result


def _has_bfloat16() -> bool:
    """Whether the processor multiplies it directly. Elsewhere it is slower than float32."""
    processor = capabilities()
    return bool(processor.get("avx512_bf16") or processor.get("amx_bf16"))
