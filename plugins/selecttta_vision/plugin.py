"""The entry point. It imports nothing heavy, so that `selecttta --help` stays quick."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from selecttta import Command, Source, Task, hookimpl
from selecttta.cli import add_model_flag, add_source_flags, add_tta_flags
from selecttta.hooks import Deferred
from selecttta_hf import is_pipeline
from selecttta_hf.loading import load_pipeline
from selecttta_vision.files import folders

_OPTIONS = ("output_key", "features", "mirror_pairs", "channels", "batch_size")
_MASK_OPTIONS = (*_OPTIONS, "tile", "halo", "doubt", "register")
_GATES = {"image-classification": 0.55, "segmentation": 0.5, "image-segmentation": 0.5}
_PAPER_VIEWS = {
    "image-classification": "flip_zoom",
    "segmentation": "flip_shift",
    "image-segmentation": "hflip",
    "keypoints": "safe",
}

_FLAGS: dict[str, dict[str, Any]] = {
    "channels": {"type": int, "help": "1 for grey or 3 for colour (default: as the model's first layer)"},
    "output_key": {"help": "the key of the answer, if the model returns a dict"},
}
_MASK_FLAGS = _FLAGS | {
    "tile": {"type": int, "help": "a tile's side in pixels (default: the whole image at once)"},
    "halo": {"type": int, "help": "pixels of context on each side of a tile"},
    "doubt": {"type": float, "help": "the share of doubtful pixels that earns a tile views"},
}
MASKS = Source(
    "segmentation",
    folders.is_masked_images,
    Deferred("selecttta_vision.files.ground_truth:MaskedImages"),
    partial(load_pipeline, "image-segmentation", "AutoModelForSemanticSegmentation", "segmentation model"),
    prepare=Deferred("selecttta_vision.models.choice:viewing"),
    column="image",
    from_cell=folders.from_cell,
    files=folders.files_read,
    wrap_options=_MASK_FLAGS,
)
PHOTOS = Source(
    "image-classification",
    folders.is_images,
    folders.read_images,
    partial(load_pipeline, "image-classification", "AutoModelForImageClassification", "image classifier"),
    default_model="microsoft/resnet-50",
    prepare=Deferred("selecttta_vision.models.choice:viewing"),
    column="image",
    from_cell=folders.from_cell,
    files=folders.files_read,
    wrap_options=_FLAGS,
)


@hookimpl
def selecttta_tasks() -> list[Task]:
    masks = partial(
        Task,
        adapt=Deferred("selecttta_vision.models.choice:segmenter"),
        options=_MASK_OPTIONS,
        ablated="paper",
        scorer=Deferred("selecttta_vision.masks.dice:scorer_for"),
    )
    return [
        Task(
            "image-classification",
            Deferred("selecttta_vision.models.choice:classifier"),
            _OPTIONS,
            partial(is_pipeline, "ImageClassificationPipeline"),
            worth_trying=("hflip", "flip_zoom", "five_crop", "light"),
            ablated="paper",
        ),
        masks("segmentation", worth_trying=("flips", "flip_shift", "light")),
        masks(
            "image-segmentation",
            recognises=partial(is_pipeline, "ImageSegmentationPipeline"),
            worth_trying=("hflip", "five_crop"),
        ),
        Task(
            "keypoints",
            Deferred("selecttta_vision.points.model:PointAdapter"),
            _OPTIONS,
            worth_trying=("safe", "multiscale", "rotations"),
            scorer=Deferred("selecttta_vision.points.model:Distance"),
            outputs=("pixels", "edges", "fractions"),
        ),
    ]


@hookimpl
def selecttta_views(task: str) -> Mapping[str, Any] | None:
    if task not in _PAPER_VIEWS:
        return None
    from selecttta_vision.view_sets import NAMED, named

    if task == "keypoints":
        own = {"safe": Deferred("selecttta_vision.points.model:safe_views")}
    else:
        own = {"rescue": Deferred("selecttta_vision.rescue.repairs:rescue")}
    return {**own, **{name: partial(named, name) for name in NAMED}}


@hookimpl
def selecttta_presets(task: str) -> Mapping[str, Mapping[str, Any]] | None:
    if task not in _PAPER_VIEWS:
        return None
    paper = {"views": _PAPER_VIEWS[task], "adaptive": False, "alpha": 0.5}
    if task == "keypoints":
        return {"default": {"views": "safe", "aggregate": "mean"}, "paper": paper}
    return {"default": {"views": "rescue", "gate": _GATES[task]}, "paper": paper}


@hookimpl
def selecttta_aggregators() -> Mapping[str, Any]:
    names = {
        "gmean": "geometric_mean",
        "min": "minimum",
        "sharpen": "sharpened_mean",
        "recall": "recall_vote",
    }
    return {name: Deferred(f"selecttta_vision.aggregators:{function}") for name, function in names.items()}


@hookimpl
def selecttta_sources() -> list[Source]:
    return [MASKS, PHOTOS]


def _segment_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="image files, or folders of them")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    add_model_flag(parser, required=True)
    add_source_flags(parser, MASKS)
    add_tta_flags(parser)
    parser.set_defaults(progress=True, stream=True)


def _print_results(records: Iterable[Mapping[str, Any]]) -> int:
    failed = False
    for record in records:
        print(json.dumps(record), flush=True)
        if "error" in record:
            failed = True
            print(f"selecttta: error: {record['error']}", file=sys.stderr)
    return int(failed)


@hookimpl
def selecttta_commands() -> list[Command]:
    summary = "Write each image's mask, an overlay and an uncertainty map."
    function = "selecttta_vision.commands.segment:segment"
    on_rows = {"rename": True}
    return [Command("segment", summary, function, _segment_arguments, _print_results, MASKS, on_rows)]
