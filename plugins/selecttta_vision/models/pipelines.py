"""Drop-in wrappers for Hugging Face's image-classification and semantic image-segmentation pipelines."""

import copy
import inspect
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageClassification, AutoModelForSemanticSegmentation
from transformers import pipeline as make_pipeline
from transformers.image_utils import load_image
from transformers.modeling_outputs import SemanticSegmenterOutput

from selecttta.errors import InputError, ModelError, OptionError, first_line, unknown
from selecttta.method.engine import Engine
from selecttta.method.views import View
from selecttta.prediction import Prediction
from selecttta.wrapper import Wrapper
from selecttta_hf.loading import load_trained
from selecttta_vision.files.images import PICTURE_TYPES, as_viewed, upright
from selecttta_vision.masks.bands import MaskPrediction, segment_images
from selecttta_vision.models.adapters import ClassifierAdapter, SegmenterAdapter, at_size_of
from selecttta_vision.models.registration import Registered, checked_view
from selecttta_vision.models.wrappers import classify_images
from selecttta_vision.views import ImageView

_OUTPUTS_OF_FUNCTION = {"softmax": "logits", "sigmoid": "multilabel", "none": "values"}
_LOADER_KEYWORDS = ("batch_size", "num_workers")


def load_classifier(name: str) -> Any:
    model = load_trained(AutoModelForImageClassification, name, "image classifier")
    return make_pipeline("image-classification", model=model, image_processor=name, trust_remote_code=False)


def load_segmenter(name: str) -> Any:
    model = load_trained(AutoModelForSemanticSegmentation, name, "segmentation model")
    return make_pipeline("image-segmentation", model=model, image_processor=name, trust_remote_code=False)


class ClassifierPipelineAdapter(ClassifierAdapter):
    """Each photo is resized once, by the pipeline's own processor, and the views work on the result."""

    def __init__(self, pipeline: Any, **options: Any) -> None:
        config = pipeline.model.config
        function = pipeline._postprocess_params.get("function_to_apply")
        if function is not None:
            outputs = _outputs_of(function)
        else:
            kinds = {"regression": "values", "multi_label_classification": "multilabel"}
            outputs = kinds.get(config.problem_type, "logits")
        super().__init__(pipeline.model, **{"outputs": outputs, "labels": _labels(config), **options})
        self.pipeline, self.call = pipeline, self._logits
        self._stretches = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}{self.pipeline.image_processor.to_json_string()}"

    def read(self, given: Any) -> Tensor:
        image = given if isinstance(given, np.ndarray | Tensor) else as_viewed(_picture(given))
        try:
            pixels = self.pipeline.image_processor(images=image, return_tensors="pt")["pixel_values"]
        except ValueError as error:
            raise InputError(f"the model's processor cannot take this image: {first_line(error)}") from None
        if len(pixels) != 1:
            raise InputError(f"one array holds {len(pixels)} images; give them as a list")
        return self.place(pixels[0])

    def as_view(self, candidate: Any) -> View:
        view, processor = checked_view(candidate, dense=False), self.pipeline.image_processor
        if getattr(processor, "do_normalize", False) and not (isinstance(view, ImageView) and view.geometric):
            return _OnUnitRange(view, self.mirror_pairs, processor.image_mean, processor.image_std)
        return super().as_view(view)

    def interface(self, engine: Engine) -> Any:
        return ClassifierPipeline(engine)

    def _logits(self, batch: Tensor) -> Any:
        trained_on = getattr(self.model.config, "image_size", None)
        other_size = isinstance(trained_on, int) and batch.shape[2:] != (trained_on, trained_on)
        keywords = {"interpolate_pos_encoding": True} if self._stretches and other_size else {}
        return self.model(pixel_values=batch, **keywords).logits


class _OnUnitRange(Registered):
    """Shows a view the photo from 0 to 1, as it was before the processor normalised it."""

    def __init__(self, view: View, mirror_pairs: Any, mean: Any, deviation: Any) -> None:
        super().__init__(view, mirror_pairs)
        self.mean, self.deviation = (torch.tensor(numbers).reshape(-1, 1, 1) for numbers in (mean, deviation))

    def apply_batch(self, items: Sequence[Any], rngs: Sequence[np.random.Generator]) -> Sequence[Any]:
        mean, deviation = self.mean.to(items[0]), self.deviation.to(items[0])
        copies = super().apply_batch([item * deviation + mean for item in items], rngs)
        return [(copy - mean) / deviation for copy in copies]


class SegmenterPipelineAdapter(SegmenterAdapter):
    """Views and tiles are cut from the photo itself, and each goes through the pipeline's processor."""

    task = "image-segmentation"
    window = 1

    def __init__(self, pipeline: Any, **options: Any) -> None:
        if not type(pipeline.model).__name__.endswith("ForSemanticSegmentation"):
            raise ModelError(
                f"{type(pipeline.model).__name__} predicts objects, not a class for each pixel; "
                "only semantic segmentation pipelines can be wrapped"
            )
        defaults = {"labels": _labels(pipeline.model.config), "channels": 3}
        super().__init__(pipeline.model, **{**defaults, **options})
        self.pipeline, self.call = pipeline, self._logits

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}{self.pipeline.image_processor.to_json_string()}"

    def open(self, given: Any) -> Any:
        return super().open(_picture(given) if isinstance(given, str) else given)

    def place(self, pixels: Any) -> Tensor:
        # Half precision would round the photo before the processor sees it.
        tensor = torch.as_tensor(pixels, device=self.model.device)
        return tensor / 255 if tensor.dtype == torch.uint8 else tensor

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        return at_size_of(batch, output)

    def interface(self, engine: Engine) -> Any:
        return SegmenterPipeline(engine)

    def _logits(self, batch: Tensor) -> Any:
        levels = (batch * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
        photos = [Image.fromarray(photo) for photo in levels]
        inputs = self.pipeline.image_processor(images=photos, return_tensors="pt")
        return self.model(**inputs.to(self.model.dtype).to(self.model.device)).logits


class _ImagePipeline(Wrapper):
    @property
    def pipeline(self) -> Any:
        return cast(Any, self.engine.adapter).pipeline

    @property
    def image_processor(self) -> Any:
        return self.pipeline.image_processor

    @property
    def device(self) -> Any:
        return self.pipeline.device

    @property
    def task(self) -> Any:
        return self.pipeline.task

    def __call__(self, inputs: Any = None, **keywords: Any) -> Any:
        """Takes and returns what the pipeline does."""
        inputs = keywords.pop("images", inputs)
        own = {name: value for name, value in keywords.items() if name not in _LOADER_KEYWORDS}
        loading, _, finishing = self.pipeline._sanitize_parameters(**own)
        timeout = {**self.pipeline._preprocess_params, **loading}.get("timeout")
        images = (_picture(image, timeout) if isinstance(image, str) else image for image in _each(inputs))
        answers = self._answers(images, finishing)
        if isinstance(inputs, GeneratorType | torch.utils.data.Dataset):
            return answers
        return next(answers) if _is_single(inputs) else list(answers)

    def predict(self, inputs: Any) -> Any:
        return self(inputs)

    def _answers(self, images: Iterable[Any], keywords: dict[str, Any]) -> Iterator[Any]:
        raise NotImplementedError


class ClassifierPipeline(_ImagePipeline):
    """An image-classification pipeline with selective TTA."""

    def explain(self, inputs: Any, *, function_to_apply: Any = None) -> list[Prediction]:
        outcomes = classify_images(self._engine_for(function_to_apply), _each(inputs))
        return [outcome.prediction() for outcome in outcomes]

    def _engine_for(self, function: Any) -> Engine:
        """Mixes in the terms that a call's `function_to_apply` reads the logits in."""
        if function is None:
            return self.engine
        adapter = copy.copy(self.engine.adapter)
        adapter.outputs = _outputs_of(function)
        return replace(self.engine, adapter=adapter)

    def _answers(self, images: Iterable[Any], keywords: dict[str, Any]) -> Iterator[Any]:
        engine = self._engine_for(keywords.get("function_to_apply"))
        keywords = {**self.pipeline._postprocess_params, **keywords}
        for outcome in classify_images(engine, images):
            yield self.pipeline.postprocess({"logits": outcome.output[None].float().cpu()}, **keywords)


class SegmenterPipeline(_ImagePipeline):
    """A semantic image-segmentation pipeline with selective TTA."""

    def explain(self, inputs: Any) -> list[MaskPrediction]:  # type: ignore[override]
        """Each image's mask, probabilities and uncertainty, and the views behind each tile."""
        return [MaskPrediction.of(*segment_images(self.engine, [image])) for image in _each(inputs)]

    def _answers(self, images: Iterable[Any], keywords: dict[str, Any]) -> Iterator[Any]:
        keywords = {**self.pipeline._postprocess_params, **keywords}
        if keywords.get("subtask") not in (None, "semantic"):
            raise OptionError(f"subtask must be 'semantic', not {keywords['subtask']!r}")
        for image in images:
            (bands,) = segment_images(self.engine, [image], reports=False)
            logits: Any = torch.cat([band.output.float().cpu() for band in bands], dim=1)[None]
            outputs = SemanticSegmenterOutput(logits=logits)
            outputs["target_size"] = [tuple(logits.shape[2:])]
            yield self.pipeline.postprocess(outputs, **keywords)


def _outputs_of(function: Any) -> str:
    name = str(getattr(function, "value", function)).lower()
    if name not in _OUTPUTS_OF_FUNCTION:
        raise unknown("function_to_apply", function, _OUTPUTS_OF_FUNCTION)
    return _OUTPUTS_OF_FUNCTION[name]


def _labels(config: Any) -> list[str]:
    return [config.id2label[index] for index in range(config.num_labels)]


def _picture(given: Any, timeout: float | None = None) -> Image.Image:
    if isinstance(given, str) and given.startswith(("http://", "https://", "data:image/")):
        return load_image(given, timeout=timeout)
    if (
        isinstance(given, str)
        and len(given) > 64
        and not {".", " "} & set(given)
        and not os.path.exists(given)
    ):
        try:
            return load_image(given)  # Pipelines take bare base64 too.
        except ValueError:
            raise InputError(f"{given[:40]}... is neither a file nor a base64 image") from None
    if not isinstance(given, PICTURE_TYPES):
        raise InputError(f"an image is a path, a URL, bytes or a Pillow image, not a {type(given).__name__}")
    return upright(given)


def _is_single(inputs: Any) -> bool:
    return isinstance(inputs, str | bytes | np.ndarray | Tensor) or not isinstance(inputs, Iterable)


def _each(inputs: Any) -> Iterable[Any]:
    if isinstance(inputs, torch.utils.data.Dataset) and not isinstance(inputs, Iterable):
        return map(inputs.__getitem__, range(len(cast(Any, inputs))))
    return itertools.repeat(inputs, 1) if _is_single(inputs) else inputs
