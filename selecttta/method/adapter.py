"""The model adapter protocol: all that the core knows about a model and its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn

from selecttta.errors import ViewError
from selecttta.forward import weights_digest
from selecttta.method.heads import Head
from selecttta.method.views import FunctionView, Repair, View

if TYPE_CHECKING:
    from selecttta.method.engine import Engine


class Reading(NamedTuple):
    """What one forward pass says about one item."""

    raw: Tensor
    """`[classes, *space]`, as the model gave it."""
    features: Tensor | None = None
    """`[d]`. Without features, similarity is measured on the outputs."""


class Adapter(ABC):
    """Runs one frozen model. A subclass sets `task` and `outputs`, and defines `run` and `key`."""

    task: str
    outputs: str
    """One of `selecttta.method.heads.OUTPUT_KINDS`."""
    model: Any = None
    labels: Sequence[str] | None = None
    window = 256
    """How many inputs are in work together. Memory follows this, not the number of inputs."""
    merge_identical = True
    """Whether to compare items by `key` so that identical ones run once."""

    @abstractmethod
    def run(self, items: Sequence[Any]) -> Sequence[Reading]:
        """One reading per item, in order. The adapter splits them into batches as it sees fit."""

    def run_views(self, items: Sequence[Any]) -> Sequence[Reading]:
        """As `run`, for altered copies. These need not match the plain model to the last bit."""
        return self.run(items)

    @abstractmethod
    def key(self, item: Any) -> bytes:
        """Bytes that identify the item's content. They also seed its random views."""

    def read(self, given: Any) -> Any:
        """Check one input as the user gave it, and return the item that views and `run` take."""
        return given

    def describe(self, item: Any) -> str | None:
        """The item as a Prediction shows it, where it is small enough to keep."""
        return None

    def fingerprint(self) -> str | None:
        """A digest of all that decides what `run` returns. With None, no result is reused from disk."""
        return weights_digest(self.model) if isinstance(self.model, nn.Module) else None

    def as_view(self, candidate: Any) -> View | Repair:
        """Turn an entry of `views=` into a view, or refuse one that does not suit the task."""
        if isinstance(candidate, View | Repair):
            return candidate
        if callable(candidate):
            return FunctionView(candidate)
        raise ViewError(f"{candidate!r} is not a view; give a name, a function or a selecttta.View")

    def margin(self, head: Head, probabilities: Tensor) -> Tensor:
        """What `gate` is compared with after the first pass: 0 at a tie, 1 at certainty.

        `probabilities` is `[classes, inputs, *space]`, and the result `[inputs, *space]`.
        """
        return head.margin(probabilities)

    def worth_more_views(self, items: Sequence[Any], unsettled: Tensor, probabilities: Tensor) -> list[bool]:
        """Whether each item goes on, given the `[inputs, *space]` map of answers that may yet change."""
        return unsettled.reshape(len(items), -1).any(1).tolist()

    def wrapper(self, engine: "Engine") -> Any:
        """The object that `selecttta.wrap` returns. Override it to mirror the model's own interface."""
        from selecttta.wrapper import Wrapper

        return Wrapper(engine)
