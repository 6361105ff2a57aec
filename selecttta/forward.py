"""What every adapter of a torch model needs: a safe forward pass, its features, and batches."""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

from selecttta.errors import ModelError

Result = TypeVar("Result")

# Kept outside the models and the wrappers, so that both still pickle.
_LOCKS: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()
_PENDING: dict[ExitStack, int] = {}
"""What each thread that is inside a model has yet to undo."""


class TooLargeError(ModelError, torch.OutOfMemoryError):
    """One input alone does not fit in the device's memory."""


def lock_for(shared: Any) -> threading.RLock:
    """The one lock of a model or tokenizer, whichever wrapper asks."""
    return _LOCKS.setdefault(shared, threading.RLock())


@contextmanager
def _undoing() -> Iterator[ExitStack]:
    try:
        with ExitStack() as undo:
            _PENDING[undo] = threading.get_ident()
            yield undo
    finally:
        _PENDING.pop(undo, None)


def _after_fork() -> None:
    """The other threads are gone from a child, and would never free their locks or restore their models."""
    _LOCKS.clear()
    for undo, thread in reversed(list(_PENDING.items())):
        if thread != threading.get_ident():
            undo.close()
            del _PENDING[undo]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def module_of(model: Any) -> nn.Module | None:
    """The module that a callable is, or is a method or a `partial` of."""
    if isinstance(model, nn.Module):
        return model
    inner = model.func if isinstance(model, functools.partial) else getattr(model, "__self__", None)
    return None if inner is None else module_of(inner)


def device_of(model: nn.Module) -> torch.device:
    """Where its inputs go. Offloaded weights are on no device, and their hooks move the inputs."""
    return next((each.device for each in model.parameters() if not each.is_meta), torch.device("cpu"))


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Hold the model's lock, in eval mode and without gradients. Each layer's mode comes back after."""
    with lock_for(model), torch.no_grad(), _undoing() as undo:
        modes = [(layer, layer.training) for layer in model.modules() if hasattr(layer, "training")]
        if any(training for _, training in modes):
            undo.callback(_restore_modes, modes)
            with suppress(NotImplementedError):  # An exported graph has its mode built in.
                model.eval()
        yield


def _restore_modes(modes: Sequence[tuple[nn.Module, bool]]) -> None:
    """Through `train`, in which a layer may do more, such as unmerging weights. Parents come first."""
    for layer, training in modes:
        if layer.training != training:
            layer.train(training)


def watchable(model: nn.Module | None) -> dict[str, nn.Module]:
    """Its layers by name, less those in a compiled part, where a hook would break the graph."""
    layers = {} if model is None else dict(model.named_modules())
    compiled = tuple(f"{name}." if name else "" for name, layer in layers.items() if _is_compiled(layer))
    return {name: layer for name, layer in layers.items() if not f"{name}.".startswith(compiled)}


def _is_compiled(layer: nn.Module) -> bool:
    if isinstance(layer, torch.jit.ScriptModule) or layer._compiled_call_impl is not None:
        return True
    return hasattr(layer.forward, "_torchdynamo_orig_callable")


@contextmanager
def watching(layers: Iterable[nn.Module], record: Callable[[tuple[Any, ...], Any], None]) -> Iterator[None]:
    """Call `record(inputs, output)` whenever this thread runs one of the layers. Leaves no hook behind."""
    thread = threading.get_ident()

    def hook(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if threading.get_ident() == thread:
            record(inputs, output)

    with _undoing() as undo:
        for layer in layers:
            undo.callback(layer.register_forward_hook(hook).remove)
        yield


@contextmanager
def replacing_forwards(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """When this thread runs one of the layers, its function runs in place of the layer's `forward`."""
    thread = threading.get_ident()

    def forward(layer: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        if threading.get_ident() == thread:
            return forwards[layer](*arguments, **keywords)
        return type(layer).forward(layer, *arguments, **keywords)

    def restore() -> None:
        for layer in forwards:
            vars(layer).pop("forward", None)

    with _undoing() as undo:
        undo.callback(restore)
        for layer in forwards:
            vars(layer)["forward"] = functools.partial(forward, layer)
        yield


def tensor_bytes(tensor: torch.Tensor) -> memoryview:
    """A tensor's memory, for hashing. It works for types that NumPy lacks, such as bfloat16."""
    return tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data


def weights_digest(model: nn.Module) -> str | None:
    """A digest of the model's layers and weights, or None if some are offloaded."""
    if any(each.is_meta for each in model.parameters()):
        return None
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
