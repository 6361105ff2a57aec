"""Loads a pipeline by name."""

import json
import os
from pathlib import Path
from typing import Any

from selecttta import ModelError


def named_config(model: Any) -> dict[str, Any]:
    """The config of a model that is given by name, read without transformers. Empty for any other."""
    if not isinstance(model, str | os.PathLike):
        return {}
    from huggingface_hub import hf_hub_download

    name = os.fspath(model)
    try:
        path = (
            Path(name, "config.json") if os.path.isdir(name) else Path(hf_hub_download(name, "config.json"))
        )
        return dict(json.loads(path.read_bytes()))
    except Exception:  # Loading the model will name the cause.
        return {}


def load_pipeline(task: str, auto_class: str, kind: str, name: str) -> Any:
    """From safetensors weights, with no remote code. Refuses a model that lacks any weight."""
    if not os.path.isdir(name) and name.startswith((".", "/", "~")):
        raise ModelError(f"cannot load the model {name}: no such folder")
    import transformers

    model, report = getattr(transformers, auto_class).from_pretrained(
        name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        # transformers fills these in at random, and the answers would be noise.
        raise ModelError(f"{name} is not a trained {kind}: it lacks {min(report['missing_keys'])}")
    reader: dict[str, Any] = {
        "tokenizer" if model.main_input_name == "input_ids" else "image_processor": name
    }
    return transformers.pipeline(task, model=model, trust_remote_code=False, **reader)  # type: ignore[call-overload]
