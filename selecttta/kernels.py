"""A faster float32 matrix product on AMD processors, without touching the model."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_SMALLEST_WEIGHT = 2**15  # below this, the call costs more than the product


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and args[1].numel() >= _SMALLEST_WEIGHT:
            tensors = [tensor for tensor in args if tensor is not None]
            if all(type(t) in _PLAIN_TENSORS and t.dtype == torch.float32 and t.is_cpu for t in tensors):
                return torch.ops.mkldnn._linear_pointwise(args[0].contiguous(), *args[1:], "none", [], "")
        return func(*args, **(kwargs or {}))


@functools.cache
def _mkl_is_slow() -> bool:
    """torch's default, MKL, leaves an AMD processor's widest instructions unused."""
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = "AMD" in processor.get("cpu_name", "") or processor.get("sse4a", False)
    return bool(is_amd and processor.get("avx512_f") and hasattr(torch.ops.mkldnn, "_linear_pointwise"))


def fast_linear_layers(device: torch.device) -> AbstractContextManager[Any]:
    """In this block and thread, linear layers use oneDNN where that is faster. No gradients flow."""
    wanted = device.type == "cpu" and torch.backends.mkldnn.enabled and not torch.is_autocast_enabled("cpu")
    return _OneDnnLinear() if wanted and _mkl_is_slow() else nullcontext()
