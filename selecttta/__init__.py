"""Selective test-time augmentation for frozen models: `selecttta.wrap(model)`."""

import pkgutil
from typing import TYPE_CHECKING, Any

from selecttta.errors import InputError, ModelError, OptionError, SelectTTAError, ViewError
from selecttta.hooks import Command, Record, Source, Task, hookimpl

if TYPE_CHECKING:
    from selecttta.assembly import wrap
    from selecttta.checks import check_adapter, check_view
    from selecttta.evaluation.scorers import Scorer
    from selecttta.method.adapter import Adapter
    from selecttta.method.copies import Copy, Reading, WayBack
    from selecttta.method.engine import Engine
    from selecttta.method.evidence import Evidence
    from selecttta.method.gate import Gate
    from selecttta.method.heads import Head, head_for
    from selecttta.method.judge import Judge
    from selecttta.method.views import FunctionView, Repair, Repairs, View
    from selecttta.outcome import Outcome
    from selecttta.prediction import Prediction, ViewReport
    from selecttta.predictor import Predictor
    from selecttta.settings import Settings
    from selecttta.wrapper import Wrapper

# These import torch, which `selecttta --help` must not wait for.
_NAMES_IN = {
    "assembly": ["wrap"],
    "checks": ["check_adapter", "check_view"],
    "evaluation.scorers": ["Scorer"],
    "method.adapter": ["Adapter"],
    "method.copies": ["Copy", "Reading", "WayBack"],
    "method.engine": ["Engine"],
    "method.evidence": ["Evidence"],
    "method.gate": ["Gate"],
    "method.heads": ["Head", "head_for"],
    "method.judge": ["Judge"],
    "outcome": ["Outcome"],
    "method.views": ["FunctionView", "Repair", "Repairs", "View"],
    "prediction": ["Prediction", "ViewReport"],
    "predictor": ["Predictor"],
    "settings": ["Settings"],
    "wrapper": ["Wrapper"],
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}

__all__ = [
    "Adapter",
    "Command",
    "Copy",
    "Engine",
    "Evidence",
    "FunctionView",
    "Gate",
    "Head",
    "InputError",
    "Judge",
    "ModelError",
    "OptionError",
    "Outcome",
    "Prediction",
    "Predictor",
    "Reading",
    "Record",
    "Repair",
    "Repairs",
    "Scorer",
    "SelectTTAError",
    "Settings",
    "Source",
    "Task",
    "View",
    "ViewError",
    "ViewReport",
    "WayBack",
    "Wrapper",
    "check_adapter",
    "check_view",
    "head_for",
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
