"""Picks the CPU kernels of a forward pass, without touching the model.

oneDNN compiles code for each shape of input and keeps up to 1,024 of them. Batches of texts come in
hundreds of shapes, and the kept code also pins freed memory around it, so few shapes must reach it.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_SMALLEST_WEIGHT = 2**15  # below this, the call costs more than the product


class _Kernels(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if torch.compiler.is_compiling():  # The compiler picks its own kernels.
            return func(*args, **(kwargs or {}))
        is_linear = func is functional.linear and len(args) == 3 and (args[2] is None or args[2].ndim < 2)
        is_large_linear = is_linear and args[1].ndim == 2 and args[1].numel() >= _SMALLEST_WEIGHT
        if is_large_linear and _mkl_is_slow() and _are_plain(args):
            return _linear(*args)
        if func is functional.gelu and args and _are_plain(args[:1]):
            # torch's own GELU is about as fast, and is what an input that is not contiguous gets.
            return func(args[0].transpose(0, -1), *args[1:], **(kwargs or {})).transpose(0, -1)
        return func(*args, **(kwargs or {}))


def _are_plain(tensors: Sequence[Any]) -> bool:
    return all(
        type(each) in _PLAIN_TENSORS and each.dtype == torch.float32 and each.is_cpu and not each.is_nested
        for each in tensors
        if each is not None
    )


def _linear(given: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """oneDNN's product, on rows padded to one of eight counts per doubling."""
    rows = given.reshape(-1, given.shape[-1])
    count = len(rows)
    if spare := -count % max(8, 2 ** count.bit_length() // 16):
        rows = torch.cat([rows, rows.new_zeros(spare, rows.shape[1])])
    # oneDNN reads a bias as if it were contiguous and whole.
    bias = None if bias is None else bias.expand(len(weight)).contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")
    return product[:count].view(*given.shape[:-1], len(weight))


def capabilities() -> dict[str, Any]:
    """The processor's. Empty where torch is too old to tell."""
    return dict(getattr(torch.cpu, "get_capabilities", dict)())


@functools.cache
def _mkl_is_slow() -> bool:
    """torch's default, MKL, leaves an AMD processor's widest instructions unused."""
    processor = capabilities()
    is_amd = "AMD" in processor.get("cpu_name", "") or processor.get("sse4a", False)
    return bool(is_amd and processor.get("avx512_f") and hasattr(torch.ops.mkldnn, "_linear_pointwise"))


def fast_linear_layers(device: torch.device) -> AbstractContextManager[Any]:
    """In this block and thread, linear layers use oneDNN where that is faster, and GELU does not use it.

    No gradients flow.
    """
    wanted = device.type == "cpu" and torch.backends.mkldnn.enabled and not torch.is_autocast_enabled("cpu")
    return _Kernels() if wanted else nullcontext()
