"""The two ways to make copies: a view alters any input, and a repair only one that calls for it."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from numpy.random import Generator, default_rng
from torch import Tensor

from selecttta.errors import ViewError
from selecttta.forward import lock_for
from selecttta.method.copies import Copy, Reading, Restored, WayBack
from selecttta.method.judge import Judge
from selecttta.seeds import seeded_globals
from selecttta.settings import Settings
from selecttta.tensors import equal

DRAWS_PER_RANDOM_VIEW = 4
_TRIAL_DRAWS = 16


class View(WayBack):
    """Alters an input. Override `apply`, and `restore` too if the view moves what the output is about."""

    name = "view"
    random = False
    """Whether `apply` uses its generator. A random view takes turn after turn; others run once."""

    @property
    def repeats(self) -> bool:
        """Whether a second draw may differ from the first."""
        return self.random

    def varies(self, item: Any) -> bool:
        """`repeats`, for a view that can only tell by trying."""
        return self.repeats

    def apply(self, item: Any, rng: Generator) -> Any:
        """An altered copy of `item`, which stays as it is. All randomness comes from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(item, rng)")

    def apply_batch(self, items: Sequence[Any], rngs: Sequence[Generator]) -> Sequence[Any]:
        """Override this instead of `apply` where many inputs at once are cheaper."""
        return [self.apply(item, rng) for item, rng in zip(items, rngs, strict=True)]

    def copies(self, items: Sequence[Any], rngs: Sequence[Generator]) -> Sequence[Copy]:
        """What the engine calls. Override it to give each copy a way back of its own."""
        moves = (type(self).restore, type(self).restore_batch) != (WayBack.restore, WayBack.restore_batch)
        if self.repeats and moves:
            return [_Draw(self, item, rng).copy() for item, rng in zip(items, rngs, strict=True)]
        altered = self.apply_batch(items, rngs)
        if len(altered) != len(items):
            raise ViewError(f"the view {self.name} made {len(altered)} copies of {len(items)} inputs")
        return [Copy(self.name, new, self, item) for new, item in zip(altered, items, strict=True)]

    def __repr__(self) -> str:
        return f"<view {self.name}>"


class _Draw(WayBack):
    """One draw of a random view. The view may know only its last, so the way back draws it again."""

    def __init__(self, view: View, original: Any, rng: Generator) -> None:
        self.view, self.original, self.rng = view, original, rng
        with lock_for(random):
            self.altered = self._draw(deepcopy(rng))

    def copy(self) -> Copy:
        return Copy(self.view.name, self.altered, self, self.original)

    def _draw(self, rng: Generator) -> Any:
        return self.view.apply_batch([self.original], [rng])[0]

    def restore_batch(self, outputs: Sequence[Tensor], originals: Sequence[Any]) -> Restored:
        with lock_for(random):
            is_same_draw = equal(self._draw(deepcopy(self.rng)), self.altered)
            restored = self.view.restore_batch(outputs, originals)
            # A draw that cannot be repeated does no harm where the way back ignores it.
            for trial in range(0 if is_same_draw else _TRIAL_DRAWS):
                self._draw(default_rng(trial))
                if not equal(self.view.restore_batch(outputs, originals), restored):
                    raise ViewError(
                        f"the view {self.view.name} draws from a generator of its own, so a draw cannot be "
                        "seeded or undone; use the global generators in a function, or `rng` in a View"
                    )
        return restored


class FunctionView(View):
    """A plain function as a view. It may use the global random generators."""

    repeats = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def apply(self, item: Any, rng: Generator) -> Any:
        with seeded_globals(rng):
            return self.function(item)


class Repairs(NamedTuple):
    """What a `Repair` made of one input."""

    views: Sequence[Copy | tuple[str, Any]] = ()
    """Copies, or their names and items, likeliest first. A copy that stands twice gets two votes."""
    damage: float = 0.0
    """From 0 to 1. The original's weight falls from alpha to alpha * (1 - damage)."""
    if_sound: Sequence[View] = ()
    """Views that suit this input if it gets no copies. They wait behind the gate."""
    trials: int = 0
    """Passes that the repair has spent on finding its copies."""
    judge: Judge | None = None
    """For this input, in place of the adapter's."""


class Repair:
    """Views that the input itself calls for. They run however confident the model is."""

    name = "repair"
    most_views = 8
    findings: Mapping[str, str] = {}
    """For a kind in its copies' names, how `evaluate` ends "12% of your inputs ...", if not "had" it."""

    def examine_batch(self, items: Sequence[Any], readings: Sequence[Reading], *how: Any) -> list[Repairs]:
        """Define this in place of `examine` where the trials of many inputs can share a batch."""
        return [self.examine(*each, *how) for each in zip(items, readings, strict=True)]

    def examine(self, item: Any, reading: Reading, adapter: Any, settings: Settings) -> Repairs:
        """Define this in place of `propose` to see the first pass too. Its copies are ready to run."""
        proposal = self.propose(adapter.offer(item, self))
        return proposal._replace(views=[adapter.accept(Copy(*copy), item, self) for copy in proposal.views])

    def propose(self, item: Any) -> Repairs:
        """Repaired copies of a damaged input, and none for a sound one."""
        raise NotImplementedError(f"{type(self).__name__} must define propose(item)")


def take_turns(
    views: Sequence[View], n_views: int | None, repeats: Callable[[View], bool] = lambda view: view.repeats
) -> list[View]:
    """Which view makes copy 0, 1, 2 and so on. A shorter list is a prefix of a longer one."""
    if n_views is None:
        return [*views, *[view for view in views if view.random] * (DRAWS_PER_RANDOM_VIEW - 1)]
    again = itertools.cycle(filter(repeats, views))
    return list(itertools.islice(itertools.chain(views, again), n_views))
