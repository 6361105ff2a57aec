"""The places of a map at which views are judged: those that the original doubts.

A plain mean over a map would measure only its background.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selecttta.method.heads import Head
from selecttta.tensors import sent

_DOUBTFUL_MARGIN = 0.9
_MOST_PLACES = 1024


class Focus:
    """Found at first use, from the originals' probabilities `[classes, inputs, *space]`."""

    def __init__(self, head: Head, originals: Tensor) -> None:
        self.head, self.originals = head, originals

    def of(self, values: Tensor) -> Tensor:
        """`[..., inputs, *space]` cut to `[..., places]`, one input's places after another's."""
        lines = values.flatten(2 - self.originals.ndim) if self.originals.ndim > 2 else values
        return lines[..., *self._found[0]]

    @property
    def counts(self) -> list[int]:
        """How many of the places belong to each input."""
        return self._found[1]

    @cached_property
    def _found(self) -> tuple[tuple[Any, ...], list[int]]:
        shape = self.originals.shape[1:]
        if len(shape) == 1:
            return (slice(None),), [1] * shape[0]
        if self.head.is_values:
            doubtful = torch.ones_like(self.originals[0], dtype=torch.bool)
        else:
            margin = self.head.margin(self.originals).flatten(1)
            doubtful = margin <= margin.amin(1, keepdim=True).clamp_min(_DOUBTFUL_MARGIN)
        # Each input keeps every so-manyth of them. A running count finds those without listing all.
        ranks = doubtful.flatten().cumsum(0, dtype=torch.int32)
        bounds = pairwise([0, *ranks.reshape(shape[0], -1)[:, -1].tolist()])
        wanted = [np.arange(start, stop, -((start - stop) // _MOST_PLACES)) for start, stop in bounds]
        together = sent(torch.from_numpy(np.concatenate(wanted)).int(), ranks.device)
        flat = torch.searchsorted(ranks, together, right=True)
        size = shape[1:].numel()
        return (flat // size, flat % size), list(map(len, wanted))
