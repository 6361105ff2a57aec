"""What every adapter of a torch model needs: a safe forward pass, its features, and batches."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

from selecttta.errors import ModelError

Result = TypeVar("Result")

# Kept outside the models and the wrappers, so that both still pickle.
_LOCKS: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()
_LOCKS_GUARD = threading.Lock()


class TooLargeError(ModelError, torch.OutOfMemoryError):
    """One input alone does not fit in the device's memory."""


def lock_for(shared: Any) -> threading.RLock:
    """The one lock of a model or tokenizer, whichever wrapper asks."""
    with _LOCKS_GUARD:
        return _LOCKS.setdefault(shared, threading.RLock())


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Hold the model's lock, in eval mode and without gradients. Each layer's mode comes back after."""
    with lock_for(model), torch.no_grad():
        training = [layer for layer in model.modules() if layer.training]
        for layer in training:
            layer.training = False
        try:
            yield
        finally:
            for layer in training:
                layer.training = True


@contextmanager
def watching(layers: Iterable[nn.Module], record: Callable[[tuple[Any, ...], Any], None]) -> Iterator[None]:
    """Call `record(inputs, output)` whenever this thread runs one of the layers. Leaves no hook behind."""
    thread = threading.get_ident()

    def hook(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if threading.get_ident() == thread:
            record(inputs, output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.callback(layer.register_forward_hook(hook).remove)
        yield


def tensor_bytes(tensor: torch.Tensor) -> memoryview:
    """A tensor's memory, for hashing. It works for types that NumPy lacks, such as bfloat16."""
    return tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data


def weights_digest(model: nn.Module) -> str:
    """A digest of the model's layers and weights."""
    digest = hashlib.sha256(repr(model).encode())
    for name, value in model.state_dict().items():
        digest.update(name.encode())
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, torch.Tensor):
                plain = part.dequantize() if part.is_quantized else part
                digest.update(tensor_bytes(plain))
    return digest.hexdigest()


def run_packed(
    forward: Callable[[list[int]], Sequence[Result]],
    sizes: Sequence[int],
    budget: int,
    may_share: Callable[[list[int], int], bool],
) -> list[Result]:
    """Run items in batches of like size, and return their results in the items' order.

    `forward` takes the indices of one batch. A batch's count times its largest size stays within
    `budget`, and `may_share(batch, index)` can end it sooner. The budget halves whenever the
    device runs out of memory.
    """
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    results: dict[int, Result] = {}
    while len(results) < len(order):
        start = len(results)
        batch = [order[start]]
        largest = max(sizes[batch[0]], 1)
        for index in order[start + 1 : start + max(budget // largest, 1)]:
            if not may_share(batch, index):
                break
            batch.append(index)
        try:
            results.update(zip(batch, forward(batch), strict=True))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            budget = len(batch) // 2 * largest
    return [results[index] for index in range(len(sizes))]
