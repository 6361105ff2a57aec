"""Where randomness comes from: the seed, the input's content and the view's index."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from selecttta.forward import lock_for
from selecttta.tensors import equal


def generator_for(seed: int, content: bytes, index: int) -> np.random.Generator:
    """The generator of one view of one input: the same in every batch, thread and process."""
    digest = hashlib.blake2b(f"{seed}:{index}:".encode() + content, digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


def global_states() -> tuple[Any, Any, dict[torch.Generator, torch.Tensor]]:
    """Of Python's, NumPy's and torch's global generators. A GPU has none until it is used."""
    generators = (torch.default_generator, *torch.cuda.default_generators)
    return random.getstate(), np.random.get_state(), {each: each.get_state() for each in generators}


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators for foreign code, and restore them after."""
    seed = int(rng.integers(2**32))
    with lock_for(random):
        python_state, numpy_state, torch_states = global_states()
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


def draws_from_globals(function: Callable[[], object]) -> bool:
    """Whether calling the function moves a global generator."""
    with seeded_globals(np.random.default_rng(0)):
        before = global_states()
        function()
        return not equal(before, global_states())
