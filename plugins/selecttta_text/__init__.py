"""Text views, and adapters for text classifiers, entity models and zero-shot pipelines."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selecttta_text.views.foreign import Rewrite
    from selecttta_text.zeroshot.wordings import Wordings

__all__ = ["Rewrite", "Wordings"]
_MODULES = {"Rewrite": "views.foreign", "Wordings": "zeroshot.wordings"}


def __getattr__(name: str) -> Any:
    # The command line imports this package, and must not wait for torch.
    if name in _MODULES:
        return pkgutil.resolve_name(f"selecttta_text.{_MODULES[name]}:{name}")
    raise AttributeError(f"module 'selecttta_text' has no attribute {name!r}")
