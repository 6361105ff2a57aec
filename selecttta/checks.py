"""Checks that a plugin's tests can run on its views and adapters."""

import copy
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from selecttta.errors import ModelError, ViewError
from selecttta.method.adapter import Adapter
from selecttta.method.copies import Copy, restore_all
from selecttta.method.views import View
from selecttta.seeds import generator_for, global_states
from selecttta.tensors import equal


def check_view(view: View, items: Sequence[Any], *, invertible: bool = False) -> None:
    """Raise a ViewError if the view breaks the protocol on these items.

    With `invertible=True`, the items are `[channels, *space]` tensors, and restoring an altered item
    must give the item back wherever the view saw it.
    """

    def require(holds: object, problem: str) -> None:
        if not holds:
            raise ViewError(f"the view {view.name} {problem}")

    def draw(of: View, seed: int = 0) -> Sequence[Copy]:
        return of.copies(items, [generator_for(seed, b"", index) for index in range(len(items))])

    def copies(of: View, seed: int = 0) -> list[Any]:
        return [each.item for each in draw(of, seed)]

    before, generators = copy.deepcopy(items), global_states()
    made = copies(view)
    require(equal(items, before), "changes its input in place")
    require(equal(generators, global_states()), "draws from a global random generator")
    require(len(made) == len(items), "does not make one copy per input")
    require(equal(made, copies(view)), "makes other copies from the same seed")
    require(view.repeats or equal(made, copies(view, seed=1)), "uses its generator; set random = True")
    alone = [view.copies([item], [generator_for(0, b"", index)])[0].item for index, item in enumerate(items)]
    require(equal(made, alone), "makes other copies in a batch than one at a time")
    try:
        revived = pickle.loads(pickle.dumps(view))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ViewError(f"the view {view.name} does not pickle, so workers cannot get it: {error}") from None
    require(equal(made, copies(revived)), "makes other copies after pickling")
    for item, altered in zip(items, draw(view), strict=True) if invertible else ():
        [restored], seen = restore_all([altered], [altered.item])
        require(restored.shape == item.shape, f"restores {tuple(item.shape)} as {tuple(restored.shape)}")
        seen = torch.ones_like(item[0], dtype=torch.bool) if seen is None else seen[0]
        require(
            seen.dtype == torch.bool and seen.shape == item.shape[1:], "must give a boolean [*space] mask"
        )
        require(torch.allclose(restored[:, seen], item[:, seen], atol=1e-5), "does not undo what it did")


def check_adapter(adapter: Adapter, inputs: Sequence[Any], *, tolerance: float = 1e-4) -> None:
    """Raise a ModelError if the adapter breaks the protocol. Give it two or more distinct inputs."""

    def require(holds: object, problem: str) -> None:
        if not holds:
            raise ModelError(f"the adapter {type(adapter).__name__} {problem}")

    def alike(one: Tensor | None, other: Tensor | None) -> bool:
        if one is None or other is None:
            return one is other
        return one.shape == other.shape and torch.allclose(one, other, atol=tolerance, rtol=tolerance)

    items = [adapter.read(given) for given in inputs]
    keys = [adapter.key(item) for item in items]
    require(all(isinstance(key, bytes) for key in keys), "must give keys as bytes")
    require(len(set(keys)) == len(keys), "gives distinct inputs the same key")
    require(keys == [adapter.key(item) for item in copy.deepcopy(items)], "gives equal inputs different keys")
    before = _model_state(adapter.model), global_states(), copy.deepcopy(items)
    readings = adapter.run(items)
    require(len(readings) == len(items), "does not return one reading per item")
    require(equal(before[0], _model_state(adapter.model)), "changes the model's mode, hooks or weights")
    require(equal(before[1], global_states()), "draws from a global random generator")
    require(equal(before[2], items), "changes its inputs in place")
    for item, reading in zip(items, readings, strict=True):
        raw, features, _ = reading
        require(
            isinstance(raw, Tensor) and raw.ndim > 0, "must give raw outputs as [classes, *space] tensors"
        )
        require(not raw.requires_grad, "keeps gradients; run the model under selecttta.forward.frozen")
        require(features is None or features.ndim == 1, "must give features as one vector")
        head = adapter.head(reading)
        require(not adapter.labels or len(adapter.labels) == head.classes, "has not one label per class")
        head.check([head.probabilities(raw[None])])
        for run in (adapter.run, adapter.run_views):
            [alone] = run([item])
            require(
                alike(raw, alone.raw) and alike(features, alone.features), "answers differently in a batch"
            )


def _model_state(model: Any) -> Any:
    if not isinstance(model, nn.Module):
        return None
    layers = [
        (each.training, len(each._forward_hooks), len(each._forward_pre_hooks)) for each in model.modules()
    ]
    return layers, copy.deepcopy(model.state_dict())
