"""Loads the installed plugins and gathers what they offer."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from selecttta.errors import first_line, unknown
from selecttta.hooks import Command, Hooks, Source, Task, ViewFactory

if TYPE_CHECKING:
    from selecttta.method.mixing import Aggregator

Value = TypeVar("Value")


@functools.cache
def load() -> tuple[pluggy.PluginManager, list[str]]:
    """The plugin manager, and a line on each fault in a plugin."""
    manager = pluggy.PluginManager("selecttta")
    manager.add_hookspecs(Hooks)
    faults: list[str] = []
    for entry in sorted(metadata.entry_points(group="selecttta"), key=lambda entry: entry.name):
        if manager.has_plugin(entry.name):
            continue
        try:
            manager.register(plugin := entry.load(), entry.name)
        except Exception as error:  # A stranger's module can raise anything.
            manager.unregister(name=entry.name)
            faults.append(f"{entry.name}: FAILED to load, {type(error).__name__}: {first_line(error)}")
            continue
        hooks = [name for name in vars(Hooks) if not name.startswith("_")]
        strays = (hook.name for hook in manager.get_hookcallers(plugin) or () if not hook.has_spec())
        faults += [f"{entry.name}: {unknown('hook', name, hooks)}" for name in strays]
    for fault in faults:
        warnings.warn(f"the plugin {fault}", stacklevel=2)
    return manager, faults


def _offers(hook: str, **arguments: Any) -> list[Any]:
    """Each plugin's answer, in the order of registration."""
    return list(reversed(getattr(load()[0].hook, hook)(**arguments)))


def _merged(mappings: list[Mapping[str, Value]]) -> dict[str, Value]:
    return {name: value for mapping in mappings for name, value in mapping.items()}


def tasks() -> dict[str, Task]:
    return {task.name: task for offer in _offers("selecttta_tasks") for task in offer}


def views(task: str) -> dict[str, ViewFactory]:
    return _merged(_offers("selecttta_views", task=task))


def presets(task: str) -> dict[str, Mapping[str, Any]]:
    return _merged([{"default": {}}, *_offers("selecttta_presets", task=task)])


def view(task: str, name: str) -> ViewFactory:
    return _pick("view", name, views(task))


def preset(task: str, name: str | None) -> Mapping[str, Any]:
    return _pick("preset", name or "default", presets(task))


def _pick(what: str, name: str, offered: Mapping[str, Value]) -> Value:
    if name not in offered:
        raise unknown(what, name, offered)
    return offered[name]


def aggregators() -> dict[str, Aggregator]:
    from selecttta.aggregators import AGGREGATORS

    return _merged([AGGREGATORS, *_offers("selecttta_aggregators")])


def sources() -> list[Source]:
    offered = [source for offer in _offers("selecttta_sources") for source in offer]
    return sorted(offered, key=lambda source: source.fallback)


def commands() -> dict[str, Command]:
    """The plugins' own. `selecttta.cli.commands` adds those that every modality shares."""
    return {command.name: command for offer in _offers("selecttta_commands") for command in offer}
