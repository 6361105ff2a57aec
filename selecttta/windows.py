"""Cuts a stream into the groups that are worked on together."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Member = TypeVar("Member")
_FIRST_STREAMED_WINDOW = 32


def in_windows(
    members: Iterable[Member], most: Callable[[Member], int], is_stream: bool
) -> Iterator[list[Member]]:
    """No window is longer than `most` of any member. A stream's start small, so that answers come soon."""
    size = ramp = _FIRST_STREAMED_WINDOW if is_stream else math.inf
    window = []
    for member in members:
        window.append(member)
        if len(window) >= (size := min(size, most(member))):
            yield window
            window, ramp = [], 2.0 * ramp
            size = ramp
    if window:
        yield window
