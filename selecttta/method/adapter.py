"""All that the method knows about a model and its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor, nn

from selecttta.errors import ViewError
from selecttta.forward import weights_digest
from selecttta.method.copies import Copy, Reading
from selecttta.method.gate import Gate
from selecttta.method.heads import Head, head_for
from selecttta.method.judge import Judge
from selecttta.method.views import FunctionView, Repair, View


class Adapter(ABC):
    """Runs one frozen model. A subclass sets `task` and `outputs`, and defines `run` and `key`."""

    task: str
    outputs: str
    """One of the kinds that `wrap` takes as `outputs`."""
    model: Any = None
    labels: Sequence[str] | None = None
    reference: Sequence[Any] | None = None
    """The items of `wrap`'s `reference`. It is set before any view is made."""
    gate = Gate()
    judge = Judge()
    wrapper: Callable[[Any], Any] | None = None
    """Makes what `wrap` returns from the engine, where that should mirror the model's own interface."""
    window = 256
    """How many items are in work together. Memory follows this, not the number of inputs."""
    has_small_items = True
    """Whether a whole list can be read, and so checked, before the model starts."""
    merge_identical = True
    """Whether to compare items by `key` so that identical ones run once."""

    @abstractmethod
    def run(self, items: Sequence[Any]) -> Sequence[Reading]:
        """One reading per item, in order. The adapter splits them into batches as it sees fit."""

    def run_views(self, items: Sequence[Any]) -> Sequence[Reading]:
        """As `run`, for altered copies. These need not match the plain model to the last bit."""
        return self.run(items)

    def exact(self) -> "Adapter":
        """One whose `run` is the plain model's to the last bit, for a run without views."""
        return self

    @abstractmethod
    def key(self, item: Any) -> bytes:
        """Bytes that identify the item's content. They also seed its random views."""

    def split(self, given: Any) -> Sequence[Any]:
        """The parts of one input as the user gave it. Each is read and answered by itself."""
        return (given,)

    def read(self, given: Any) -> Any:
        """Check an input or a part, and return the item that `run` takes."""
        return given

    def read_example(self, given: Any) -> Sequence[Any]:
        """The items of one input of the reference, which is learnt from and gets no answer."""
        return [self.read(part) for part in self.split(given)]

    def join(self, items: Sequence[Any], outputs: Iterator[Tensor]) -> Tensor:
        """One input's raw output, from those of its parts."""
        return next(outputs)

    def window_for(self, item: Any) -> int:
        return self.window

    def head(self, reading: Reading) -> Head:
        """What a first pass means."""
        return head_for(self.outputs, reading.raw.shape[0])

    def describe(self, item: Any) -> str | None:
        """The item as a Prediction shows it, where it is small enough to keep."""
        return None

    def picture(self, item: Any) -> Callable[[], bytes] | None:
        """What makes a small JPEG of the item, once a notebook shows it. It should hold little memory."""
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

    def may_coincide(self, views: Sequence[View | Repair]) -> bool:
        """Whether these can make equal copies. If not, no time is spent on looking for any."""
        return True

    def offer(self, item: Any, view: View | Repair) -> Any:
        """What a view gets to alter of an item."""
        return item

    def accept(self, copy: Copy, item: Any, view: View | Repair) -> Copy:
        """The copy that a view made of what it was offered, with an item that `run` takes."""
        return copy
