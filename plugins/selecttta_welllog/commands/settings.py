"""Settings files: everything that a run of `digitize` was given, as JSON."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from selecttta import OptionError, Settings
from selecttta.errors import unknown
from selecttta.settings import SETTING_NAMES, load_config
from selecttta_welllog.segment.weights import SHIPPED

FORMAT = "selecttta-digitize/1"
_PATHS = ("scan", "out", "overlay")
_REQUIRED = ("scan", "track", "depth", "depth_unit", "out")
_SWITCHES = ("fixed_edges", "linear_depth")
_OPTIONAL = ("curve", "backup", "pick", "erase", "draw", "lap", "step", "min_confidence", "page", "rotate")
_OPTIONAL_OUTPUT = ("well", "uwi", "header", "overlay")
_OF_THE_MODEL = ("model", *SETTING_NAMES, "preset", "outputs", "tile", "halo", "doubt", "register")
_KEYS = (*_REQUIRED, *_SWITCHES, *_OPTIONAL, *_OPTIONAL_OUTPUT, *_OF_THE_MODEL)


def spelled_out(options: Mapping[str, Any], resolved: Settings) -> dict[str, Any]:
    """The keywords of `wrap` and their defaults, which a later release may change."""
    tta = load_config(options["config"]) if options.get("config") else {}
    tta |= {name: value for name, value in options.items() if value is not None}
    tta = {name: value for name, value in tta.items() if name not in ("config", "device", "task")}
    return tta | {name: getattr(resolved, name) for name in SETTING_NAMES}


def storable(given: Mapping[str, Any], file: Path) -> tuple[dict[str, Any], list[str]]:
    """What a file holds of a run's keywords, and which of them are paths.

    Those start from the file's folder, so that it can move with the scan.
    """
    if given["out"] is None or not isinstance(given["scan"], str | os.PathLike):
        raise OptionError("saved settings need the scan as a file, and a file to write (--out)")
    content = {
        name: value
        for name, value in given.items()
        if name in SETTING_NAMES or value not in (None, "", (), [])
    }
    for name in _path_keys(content):
        content[name] = Path(os.path.relpath(Path(content[name]).resolve(), file.resolve().parent)).as_posix()
    for name, value in content.items():
        if name not in _KEYS:
            raise unknown("setting to save", name, _KEYS)
        try:
            json.dumps(value)
        except TypeError:
            raise OptionError(
                f"saved settings hold names and numbers only, and {name} is {value!r}"
            ) from None
    return {"format": FORMAT} | content, _path_keys(content)


def as_text(content: Mapping[str, Any]) -> str:
    """One line for each keyword."""
    lines = (
        f"  {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in content.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_settings(path: Path) -> dict[str, Any]:
    """The keywords of `digitize`."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot read the settings: {error}") from None
    found = content.pop("format", None) if isinstance(content, dict) else None
    if found != FORMAT:
        raise OptionError(f"the settings have the format {found!r}; this release reads {FORMAT!r}")
    for name in (name for name in _REQUIRED if content.get(name) is None):
        raise OptionError(f'the settings lack "{name}"')
    for name in (name for name in content if name not in _KEYS):
        raise unknown("setting", name, _KEYS)
    for name in (name for name in _SWITCHES if not isinstance(content.get(name, False), bool)):
        raise OptionError(f'"{name}" must be true or false, not {content[name]!r}')
    for name in _path_keys(content):
        if not isinstance(content[name], str):
            raise OptionError(f'"{name}" must be a path, not {content[name]!r}')
        content[name] = path.resolve().parent / content[name]
    return dict(content)


def names_code(model: object) -> bool:
    """Whether a model is given as "module:factory", which runs that module."""
    return isinstance(model, str) and ":" in model and not Path(model).drive


def _path_keys(content: Mapping[str, Any]) -> list[str]:
    model = content.get("model")
    is_file = isinstance(model, str | os.PathLike) and not names_code(model) and model not in SHIPPED
    return [name for name in _PATHS if content.get(name) is not None] + ["model"] * is_file


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in (name for name in names if names.count(name) > 1):
        raise ValueError(f'"{name}" is given twice; put its values in one list')
    return dict(pairs)
