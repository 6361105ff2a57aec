"""Picks the adapter and the wrapper for an image model."""

import copy
from collections.abc import Callable
from typing import Any

from selecttta import Adapter
from selecttta_hf import is_pipeline
from selecttta_vision.models.adapter import ClassifierAdapter
from selecttta_vision.models.segmenter import SegmenterAdapter
from selecttta_vision.models.wrappers import Classifier, Segmenter


def classifier(model: Any, **options: Any) -> Adapter:
    if not is_pipeline("ImageClassificationPipeline", model):
        return _wrapped_in(Classifier, ClassifierAdapter(model, **options))
    from selecttta_vision.models import pipelines  # It imports transformers.

    general = pipelines.PhotoClassifierAdapter
    kind = general if general.is_needed(model) else pipelines.ClassifierPipelineAdapter
    return _wrapped_in(pipelines.ImagePipeline, kind(model, **options))


def segmenter(model: Any, **options: Any) -> Adapter:
    if not is_pipeline("ImageSegmentationPipeline", model):
        return _wrapped_in(Segmenter, SegmenterAdapter(model, **options))
    from selecttta_vision.models import pipelines

    return _wrapped_in(pipelines.SegmenterPipeline, pipelines.SegmenterPipelineAdapter(model, **options))


def viewing(adapter: Any) -> tuple[Adapter, Callable[[Any], None]]:
    """For the commands."""
    viewer = copy.copy(adapter)
    viewer.is_viewer = True
    return viewer, lambda item: None


def _wrapped_in(wrapper: type, adapter: Adapter) -> Adapter:
    adapter.wrapper = wrapper
    return adapter
