"""Selective test-time augmentation for frozen models: `selecttta.wrap(model)`."""

import pkgutil
from typing import TYPE_CHECKING, Any

from selecttta.errors import InputError, ModelError, OptionError, SelectTTAError, ViewError
from selecttta.hooks import Command, Record, Source, Task, hookimpl

if TYPE_CHECKING:
    from selecttta.assembly import wrap
    from selecttta.checks import check_adapter, check_view
    from selecttta.method.adapter import Adapter, Reading
    from selecttta.method.views import Repair, Repairs, View
    from selecttta.prediction import Prediction
    from selecttta.predictor import Predictor

# These import torch, which `selecttta --help` must not wait for.
_MODULE_OF = {
    "Adapter": "method.adapter",
    "Prediction": "prediction",
    "Predictor": "predictor",
    "Reading": "method.adapter",
    "Repair": "method.views",
    "Repairs": "method.views",
    "View": "method.views",
    "check_adapter": "checks",
    "check_view": "checks",
    "wrap": "assembly",
}

__all__ = [
    "Adapter",
    "Command",
    "InputError",
    "ModelError",
    "OptionError",
    "Prediction",
    "Predictor",
    "Reading",
    "Record",
    "Repair",
    "Repairs",
    "SelectTTAError",
    "Source",
    "Task",
    "View",
    "ViewError",
    "check_adapter",
    "check_view",
    "hookimpl",
    "wrap",
]


def __getattr__(name: str) -> Any:
    """The heavy names above, and each command's function, a plugin's too."""
    if name in _MODULE_OF:
        return pkgutil.resolve_name(f"selecttta.{_MODULE_OF[name]}:{name}")
    # `from selecttta import submodule` asks here first, and must not start loading plugins.
    if not name.startswith("_") and name not in {module.name for module in pkgutil.iter_modules(__path__)}:
        from selecttta.cli.commands import commands

        if command := commands().get(name):
            return pkgutil.resolve_name(command.function)
    raise AttributeError(f"module 'selecttta' has no attribute {name!r}")
