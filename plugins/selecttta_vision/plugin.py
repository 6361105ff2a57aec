"""The entry point. It imports nothing heavy, so that `selecttta --help` stays quick."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from selecttta.hooks import Deferred, Task, hookimpl

_OPTIONS = ("output_key", "features", "mirror_pairs", "channels", "batch_size")
_MASK_OPTIONS = (*_OPTIONS, "tile", "halo", "doubt", "register")
_DEFAULTS: dict[str, dict[str, Any]] = {
    "image-classification": {"views": "flip_zoom", "gate": 0.4},
    "segmentation": {"views": "flip_shift", "gate": 0.5},
}


@hookimpl
def selecttta_tasks() -> list[Task]:
    return [
        Task("image-classification", Deferred("selecttta_vision.adapters:ClassifierAdapter"), _OPTIONS),
        Task("segmentation", Deferred("selecttta_vision.adapters:SegmenterAdapter"), _MASK_OPTIONS),
    ]


@hookimpl
def selecttta_views(task: str) -> Mapping[str, Any] | None:
    if task not in _DEFAULTS:
        return None
    from selecttta_vision.view_sets import NAMED, named

    return {name: partial(named, name) for name in NAMED}


@hookimpl
def selecttta_presets(task: str) -> Mapping[str, Mapping[str, Any]] | None:
    if task not in _DEFAULTS:
        return None
    paper = {"views": _DEFAULTS[task]["views"], "adaptive": False, "alpha": 0.5}
    return {"default": _DEFAULTS[task], "paper": paper}


@hookimpl
def selecttta_aggregators() -> Mapping[str, Any]:
    names = {
        "gmean": "geometric_mean",
        "min": "minimum",
        "sharpen": "sharpened_mean",
        "recall": "recall_vote",
    }
    return {name: Deferred(f"selecttta_vision.aggregators:{function}") for name, function in names.items()}
