"""Where a study's figures come from: the model, the settings and the software."""

import os
import platform
import re
from collections.abc import Set
from contextlib import suppress
from importlib import metadata
from typing import Any

from selecttta import registry
from selecttta.method.engine import Engine
from selecttta.settings import SETTING_NAMES


def model_record(engine: Engine, given: Any) -> dict[str, Any]:
    adapter = engine.adapter
    is_named = isinstance(given, str | os.PathLike)
    return {
        "name": os.fspath(given) if is_named else _name(given if adapter.model is None else adapter.model),
        "task": adapter.task,
        "labels": adapter.labels and list(adapter.labels),
        "fingerprint": adapter.fingerprint(),
    }


def config_of(engine: Engine) -> dict[str, Any]:
    """Every setting, so that a file of them means the same whatever a later release's defaults are."""
    settings = {name: getattr(engine.settings, name) for name in SETTING_NAMES}
    options = {name: _stored(value) for name, value in engine.options.items()}
    return settings | {name: value for name, value in options.items() if value is not None}


def settings_record(engine: Engine) -> dict[str, Any]:
    """As `config_of`, with a name for each function or object."""
    settings = engine.settings
    named = {"views": list(map(_name, settings.views)), "aggregate": _name(settings.aggregate)}
    return config_of(engine) | named


def versions() -> dict[str, str]:
    """Of Python, this package, the packages that it uses, and the plugins."""
    required = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("selecttta") or ()]
    found = {"python": platform.python_version()}
    for name in dict.fromkeys(["selecttta", *required]):
        with suppress(metadata.PackageNotFoundError):  # An extra that is not installed.
            found[name] = metadata.version(name)
    return found | {each.project_name: each.version for _, each in registry.load()[0].list_plugin_distinfo()}


def _name(thing: Any) -> str:
    names = (getattr(thing, each, None) for each in ("name_or_path", "name", "__name__"))
    return next(name for name in (thing, *names, type(thing).__name__) if isinstance(name, str) and name)


def _stored(value: Any) -> Any:
    """An option as JSON holds it. None for an object, such as a tokenizer, that must be given again."""
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, Set):
        return sorted(value)
    return value if isinstance(value, str | int | float | list | tuple | dict) else None
