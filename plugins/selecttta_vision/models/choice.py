"""Picks the adapter and the wrapper for an image model."""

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

    return _wrapped_in(pipelines.ImagePipeline, pipelines.ClassifierPipelineAdapter(model, **options))


def segmenter(model: Any, **options: Any) -> Adapter:
    if not is_pipeline("ImageSegmentationPipeline", model):
        return _wrapped_in(Segmenter, SegmenterAdapter(model, **options))
    from selecttta_vision.models import pipelines

    return _wrapped_in(pipelines.SegmenterPipeline, pipelines.SegmenterPipelineAdapter(model, **options))


def _wrapped_in(wrapper: type, adapter: Adapter) -> Adapter:
    adapter.wrapper = wrapper
    return adapter
