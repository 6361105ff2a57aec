"""From a command's arguments to a source of records and a wrapped model."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selecttta import registry
from selecttta.errors import InputError, ModelError, OptionError, SelectTTAError, first_line
from selecttta.hooks import Source
from selecttta.settings import SETTING_NAMES, Settings, load_config

if TYPE_CHECKING:
    from selecttta.method.engine import Engine

_FACTORY = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def find_source(argument: str, task: str | None = None) -> Source:
    """The plugin's source that reads `argument`."""
    for source in registry.sources():
        if task in (None, source.task) and source.claims(argument):
            return source
    raise InputError(f"no plugin reads {argument}" + (f" for the task {task}" if task else ""))


def source_with(argument: str, model: Any, options: dict[str, Any]) -> Source:
    """The source that reads `argument` for this model. `task` is taken out of `options`."""
    task = options.pop("task", None)
    source = find_source(argument, task)
    return find_source(argument, task_of(model, options)) if source.fallback and not task else source


def task_of(model: Any, options: Mapping[str, Any]) -> str | None:
    """Among the tasks that read any file, the one that a model or its name is certainly of."""
    names = [source.task for source in registry.sources() if source.fallback]
    if hasattr(model, "engine"):
        return next((name for name in names if name == model.engine.adapter.task), None)
    keywords = {**(load_config(options["config"]) if options.get("config") else {}), **options}
    return next((name for name in names if registry.tasks()[name].recognises(model, keywords)), None)


def source_for(task: str | None) -> Source | None:
    """The task's source, or for None the one that takes any file."""
    return next(
        (each for each in registry.sources() if each.task == task or (not task and each.fallback)), None
    )


def take_read_options(source: Source, options: dict[str, Any]) -> dict[str, Any]:
    """Move the keywords that belong to the source's reader out of `options`."""
    return {name: options.pop(name) for name in source.read_options if name in options}


def load_model(model: Any, source: Source, device: str | None = None) -> Any:
    """The model that a hub name, a folder or "module:factory" stands for. Others pass through."""
    model = source.default_model if model is None else model
    if model is None:
        raise ModelError(f"name a model with --model; {source.task} has no default")
    if not isinstance(model, str | os.PathLike):
        _refuse_device(device)
        return model
    name = os.fspath(model)
    if (load := _call_factory if _FACTORY.fullmatch(name) else source.load) is None:
        raise ModelError(f"{source.task} loads no model by name; give {name} as module:factory")
    try:
        loaded = load(name)
        return loaded if device is None else _moved(loaded, device)
    except SelectTTAError:
        raise
    except Exception as error:  # Hubs, weight files and users' factories each fail in their own way.
        raise ModelError(f"cannot load the model {name}: {first_line(error)}") from error


def _refuse_device(device: str | None) -> None:
    if device is not None:
        raise OptionError(f"device is for a model given by name; move yours with .to({device!r})")


def _call_factory(name: str) -> Any:
    return pkgutil.resolve_name(_importable(name))()


def factory_file(name: str) -> Path | None:
    """The source file of a "module:factory"."""
    with suppress(ImportError, ValueError):
        spec = find_spec(_importable(name).partition(":")[0]) if _FACTORY.fullmatch(name) else None
        return Path(spec.origin) if spec and spec.origin else None
    return None


def _importable(name: str) -> str:
    # As with `python -m`, a module in the working folder can be named.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return name


def _moved(loaded: Any, device: str) -> Any:
    if hasattr(loaded, "to"):
        return loaded.to(device)
    loaded.device = loaded.model.to(device).device  # A pipeline keeps the device beside its model.
    return loaded


def _check_names(task: str, views: Sequence[Any], options: Mapping[str, Any]) -> None:
    registry.preset(task, options.get("preset"))
    if options.get("config") is not None:
        load_config(options["config"])
    for view in views:
        if isinstance(view, str):
            registry.view(task, view)


def load_engine(
    model: Any, source: Source | None, *, device: str | None = None, **options: Any
) -> "tuple[Engine, Callable[[Any], str | None]]":
    """The engine for an unattended run, and a function that says what to note about an input.

    A model that is wrapped already keeps its settings, except for those in `options`.
    """
    settings = {name: options[name] for name in SETTING_NAMES if options.get(name) is not None}
    views = Settings(**settings).views  # Refuse what is wrong before the slow imports.
    if source is not None and not hasattr(model, "engine"):
        _check_names(source.task, views, options)
    from selecttta.assembly import with_settings, wrap

    if source is not None:
        model, options = load_model(model, source, device), {"task": source.task, **options}
    else:
        _refuse_device(device)
    if hasattr(model, "engine"):
        for name in options.keys() - {"task", "preset", *SETTING_NAMES}:
            raise OptionError(f"the model is wrapped already; give {name} to wrap instead")
        engine = with_settings(model.engine, options.get("preset"), **settings)
    else:
        engine = wrap(model, **options).engine
    source = source or source_for(engine.adapter.task)
    if source is None or source.prepare is None:
        return engine, lambda item: None
    adapter, note_for = source.prepare(engine.adapter)
    return replace(engine, adapter=adapter), note_for
