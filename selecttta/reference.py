"""Reads `reference=`: unlabelled, sound inputs like those that the model was trained on."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from selecttta import registry
from selecttta.errors import InputError, OptionError
from selecttta.hooks import is_missing


def reference_inputs(reference: Any) -> list[Any]:
    """The inputs in a collection, or in a file or folder that a plugin's source reads."""
    if isinstance(reference, str | os.PathLike):
        name = os.fspath(reference)
        source = next((each for each in registry.sources() if each.claims(name)), None)
        if source is None or not os.path.exists(name):
            raise InputError(f"the reference is a list of inputs or a path, and there is no {name[:80]!r}")
        try:
            reference = [record.input for record in source.read(name)]
        except InputError as error:
            raise InputError(f"cannot read the reference: {error}") from None
    # Iterating a table or a mapping would give its column names.
    if not isinstance(reference, Iterable) or isinstance(reference, Mapping) or hasattr(reference, "columns"):
        raise OptionError(f"the reference is a list of inputs or a path, not a {type(reference).__name__}")
    inputs = [given for given in reference if given is not None and not is_missing(given)]
    if not inputs:
        raise InputError("the reference holds no inputs")
    return inputs
