"""Text views, and adapters for Hugging Face, scikit-learn and plain-function text classifiers."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selecttta_text.views.foreign import Rewrite

__all__ = ["Rewrite"]


def __getattr__(name: str) -> Any:
    # The command line imports this package, and must not wait for torch.
    if name == "Rewrite":
        return pkgutil.resolve_name("selecttta_text.views.foreign:Rewrite")
    raise AttributeError(f"module 'selecttta_text' has no attribute {name!r}")
