"""What a plugin can add. This module imports nothing heavy, and a plugin's entry module must not either."""

from __future__ import annotations

import argparse
import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from selecttta.evaluation.scorers import Scorer
    from selecttta.method.adapter import Adapter
    from selecttta.method.mixing import Aggregator
    from selecttta.outcome import Outcome

hookspec = pluggy.HookspecMarker("selecttta")
hookimpl = pluggy.HookimplMarker("selecttta")

ViewFactory = Callable[["Adapter"], Sequence[Any]]


@dataclass(frozen=True)
class Deferred:
    """A function named as "module:attribute", imported only when it is called."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.name)(*args, **kwargs)


@dataclass(frozen=True)
class Task:
    """A kind of model that `wrap` accepts."""

    name: str
    adapt: Callable[..., Adapter]
    """Called with the model and, where the user gave them, `outputs`, `labels` and the `options`."""
    options: Sequence[str] = ()
    """Further keywords of `wrap` for this task."""
    recognises: Callable[[Any, Mapping[str, Any]], bool] = lambda model, keywords: False
    """Whether a model given without `task=` is certainly of this task. Commands ask about names too."""
    worth_trying: Sequence[str] = ()
    """The view sets that `tune` compares, each as names joined by "+"."""
    ablated: str | None = None
    """The preset that `ablate` starts from, if not the model's own settings."""
    scorer: Callable[[Outcome], Scorer | None] = lambda outcome: None
    """Given one outcome, the scorer for such outputs. None leaves classes and values to the core."""
    outputs: Sequence[str] = ()
    """The values of `outputs` that it takes, if not those of classifiers."""


@dataclass
class Record:
    """One entry of a data file or folder."""

    fields: dict[str, Any]
    """Copied unchanged to the output."""
    input: Any = None
    """What the wrapper takes. None where it is missing or unreadable; `note` then says why."""
    note: str | None = None
    target: Any = None
    """The true label or mask, where `labelled=True` asked for it."""


def is_missing(cell: Any) -> bool:
    """Whether a table's cell holds nothing: None, NaN or blank text."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, Real) and math.isnan(cell))


@dataclass(frozen=True)
class Source:
    """Files of one kind, for the commands that every modality shares."""

    task: str
    claims: Callable[[str], bool]
    """Whether a command-line argument (a path, "-" or literal input) is of this kind."""
    read: Callable[..., Iterable[Record]]
    """`read(source, labelled=False, **read_options)`. With a length, the progress bar has an end."""
    load: Callable[[str], Any] | None = None
    """The model for a name or a folder. Without it, a model is given as "module:factory"."""
    default_model: str | None = None
    prepare: Callable[[Adapter], tuple[Adapter, Callable[[Any], str | None]]] | None = None
    """Suits an adapter to unattended runs, and returns with it a function that notes an input."""
    read_options: Mapping[str, str] = field(default_factory=dict)
    """Keywords of `read`, with their help. The commands offer them as flags."""
    wrap_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The task's keywords of `wrap` that the commands offer as flags, with their argparse settings."""
    fallback: bool = False
    """Asked only after every other source. Among several such, the model's task decides."""
    scorer: Callable[[], Scorer] | None = None
    """Scores outputs against `Record.target`, where the task's own scorer does not fit these files."""
    column: str | None = None
    """The column that a `Predictor` reads, unless the user names another."""
    from_cell: Callable[[Any], Any] = lambda cell: cell
    """The input that a cell of that column stands for. It raises InputError for one that is not safe."""
    files: Callable[[str], Iterable[Path]] | None = None
    """The files of a folder that `read` may open, which no output may replace. By default, all."""


@dataclass(frozen=True)
class Command:
    """A subcommand. `selecttta.<name>` is its function, and the parsed flags are the keywords."""

    name: str
    help: str
    function: str
    """As "module:attribute". Flags that the user left out are not passed."""
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None
    show: Callable[[Any], int | None] = print
    """Prints the function's result, and may return an exit status."""
    models: Source | None = None
    """Loads the function's `model`. With it, a `Predictor` can run the command on each row of a table."""
    row_keywords: Mapping[str, Any] = field(default_factory=dict)
    """What a `Predictor` passes to the function too, as no call knows of the other rows."""


class Hooks:
    """Implement any of these with `@selecttta.hookimpl` in a module of the "selecttta" entry points."""

    @hookspec
    def selecttta_tasks(self) -> Sequence[Task] | None:
        """Kinds of model, each with its adapter."""

    @hookspec
    def selecttta_views(self, task: str) -> Mapping[str, ViewFactory] | None:
        """Named view sets for a task. A factory takes the adapter and returns the views."""

    @hookspec
    def selecttta_presets(self, task: str) -> Mapping[str, Mapping[str, Any]] | None:
        """Named settings for a task. "default" applies when the user names none."""

    @hookspec
    def selecttta_aggregators(self) -> Mapping[str, Aggregator] | None:
        """Named aggregators."""

    @hookspec
    def selecttta_sources(self) -> Sequence[Source] | None:
        """Readers of files for the shared commands."""

    @hookspec
    def selecttta_commands(self) -> Sequence[Command] | None:
        """Subcommands."""
