"""Loads a Hugging Face model by name, for any modality."""

import os
from typing import Any

from selecttta.errors import ModelError


def load_trained(auto_class: Any, name: str, kind: str) -> Any:
    """The model from safetensors weights, with no remote code. Refuses one that lacks any weight."""
    if not os.path.isdir(name) and name.startswith((".", "/", "~")):
        raise ModelError(f"cannot load the model {name}: no such folder")
    model, report = auto_class.from_pretrained(
        name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        # transformers fills these in at random, and the answers would be noise.
        raise ModelError(f"{name} is not a trained {kind}: it lacks {min(report['missing_keys'])}")
    return model
