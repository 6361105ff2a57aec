"""Notices a module that ends in a softmax or a sigmoid, so that it does not get a second one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_OUTPUTS_AFTER = {
    "softmax": "probabilities",
    "sigmoid": "multilabel-probabilities",
    "sigmoid_": "multilabel-probabilities",
    "special_expit": "multilabel-probabilities",
}


class Ending(TorchFunctionMode):
    """Watches the model's first pass, and no other."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: str | None = None
        self._last: tuple[str, Tensor] | None = None
        self._is_known = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if not torch.compiler.is_compiling() and (name := getattr(func, "__name__", "")) in _OUTPUTS_AFTER:
            self._last = _OUTPUTS_AFTER[name], result
        return result

    def watched(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._is_known else self

    def compare(self, returned: Tensor) -> None:
        """Note whether the watched pass returned what its last softmax or sigmoid made."""
        last, self._last, self._is_known = self._last, None, True
        if last is not None and torch.equal(last[1].flatten().to(returned), returned.flatten()):
            self.outputs = last[0]
