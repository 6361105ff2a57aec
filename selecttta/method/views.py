"""The view protocol, and the order in which an input's views are drawn."""

import hashlib
import itertools
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selecttta.errors import ModelError
from selecttta.tensors import stacked

DRAWS_PER_RANDOM_VIEW = 4
_GLOBAL_GENERATORS = threading.RLock()


class View:
    """Alters an input. Override `apply`, and `restore` too if the view moves pixels."""

    name = "view"
    random = False
    """Whether `apply` uses its generator. A random view takes turn after turn; others run once."""

    @property
    def repeats(self) -> bool:
        """Whether a second draw may differ from the first."""
        return self.random

    def apply(self, item: Any, rng: np.random.Generator) -> Any:
        """An altered copy of `item`, which stays as it is. All randomness comes from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(item, rng)")

    def apply_batch(self, items: Sequence[Any], rngs: Sequence[np.random.Generator]) -> Sequence[Any]:
        """Override this instead of `apply` where many inputs at once are cheaper."""
        return [self.apply(item, rng) for item, rng in zip(items, rngs, strict=True)]

    def restore(self, output: Tensor, original: Any) -> tuple[Tensor, Tensor | None]:
        """Move the view's raw output `[classes, *space]` back into the frame of the input `original`.

        Also returns a boolean `[*space]` mask of what the view saw, or None for everything.
        The output must be a valid one outside the mask too; it gets no vote there.
        """
        return output, None

    def restore_batch(
        self, outputs: Sequence[Tensor], originals: Sequence[Any]
    ) -> tuple[Tensor, Tensor | None]:
        """`restore` for inputs whose own outputs have one shape, stacked. Override it to save time."""
        restored, masks = zip(*map(self.restore, outputs, originals), strict=True)
        if len({output.shape for output in restored}) > 1:
            raise ModelError(f"the outputs for the view {self.name} cannot be registered: their shapes vary")
        if all(mask is None for mask in masks):
            return stacked(restored), None
        everything = torch.ones_like(restored[0][0], dtype=torch.bool)
        return stacked(restored), stacked([everything if mask is None else mask for mask in masks])

    def __repr__(self) -> str:
        return f"<view {self.name}>"


class FunctionView(View):
    """A plain function as a view. It may use the global random generators."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    @property
    def repeats(self) -> bool:
        return True

    def apply(self, item: Any, rng: np.random.Generator) -> Any:
        with seeded_globals(rng):
            return self.function(item)


class Repairs(NamedTuple):
    """What a `Repair` made of one input."""

    views: Sequence[tuple[str, Any]] = ()
    """Names and repaired copies, likeliest first. A copy that stands twice gets two votes."""
    damage: float = 0.0
    """From 0 to 1. The original's weight falls from alpha to alpha * (1 - damage)."""


class Repair:
    """Views that the input itself calls for. They run however confident the model is."""

    name = "repair"
    most_views = 8

    def propose(self, item: Any) -> Repairs:
        """Repaired copies of a damaged input, and none for a sound one."""
        raise NotImplementedError(f"{type(self).__name__} must define propose(item)")


def take_turns(views: Sequence[View], n_views: int | None) -> list[View]:
    """Which view makes copy 0, 1, 2 and so on. A shorter list is a prefix of a longer one."""
    if n_views is None:
        later = [view for view in views if view.random] * (DRAWS_PER_RANDOM_VIEW - 1)
        return [*views, *later]
    again = itertools.cycle([view for view in views if view.repeats])
    return list(itertools.islice(itertools.chain(views, again), n_views))


def generator_for(seed: int, content: bytes, index: int) -> np.random.Generator:
    """The generator of one view of one input: the same in every batch, thread and process."""
    digest = hashlib.blake2b(f"{seed}:{index}:".encode() + content, digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's generators for foreign code, and restore them after."""
    seed = int(rng.integers(2**32))
    with _GLOBAL_GENERATORS:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        # The list of the GPUs' generators is empty until one is used.
        torch_states = {
            each: each.get_state() for each in (torch.default_generator, *torch.cuda.default_generators)
        }
        random.seed(seed)
        np.random.seed(seed)
        for generator in torch_states:
            generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            for generator, state in torch_states.items():
                generator.set_state(state)
