"""Hugging Face's image-classification and semantic image-segmentation pipelines."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers.image_utils import load_image
from transformers.modeling_outputs import SemanticSegmenterOutput

from selecttta import Copy, Engine, InputError, ModelError, OptionError, Outcome, Repair, View
from selecttta.errors import first_line
from selecttta_hf.pipelines import PipelineWrapper, each_input, labels_of, outputs_of, outputs_under
from selecttta_vision.files.images import PICTURE_TYPES, as_viewed, open_image
from selecttta_vision.masks.bands import MaskPrediction, bands_of
from selecttta_vision.models.adapter import ClassifierAdapter, Frame, ImageAdapter
from selecttta_vision.models.segmenter import SegmenterAdapter, at_size_of


class _PipelineAdapter(ImageAdapter):
    def __init__(self, pipeline: Any, **options: Any) -> None:
        super().__init__(pipeline.model, **{"labels": labels_of(pipeline.model.config), **options})
        self.pipeline, self.call, self.preparing = pipeline, self._logits, pipeline._preprocess_params

    def for_call(self, batch_size: object = None, **preparing: Any) -> Self:
        """A call's `batch_size` is for single images, and so is not followed for their views."""
        adapter = copy.copy(self)
        adapter.preparing = {**self.preparing, **preparing}
        return adapter

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}{self.pipeline.image_processor.to_json_string()}"

    def _logits(self, batch: Tensor) -> Any:
        raise NotImplementedError


class ClassifierPipelineAdapter(_PipelineAdapter, ClassifierAdapter):
    """Each photo is resized once, by the pipeline's own processor, and the views work on the result."""

    def __init__(self, pipeline: Any, **options: Any) -> None:
        outputs = outputs_under(pipeline._postprocess_params, outputs_of(pipeline.model.config))
        super().__init__(pipeline, **{"outputs": outputs, **options})
        self._stretches = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters

    def read(self, given: Any) -> Frame:
        is_array = isinstance(given, np.ndarray | Tensor)
        image = given if is_array else as_viewed(_picture(given, self.preparing.get("timeout")))
        try:
            pixels = self.pipeline.image_processor(images=image, return_tensors="pt")["pixel_values"]
        except ValueError as error:
            raise InputError(f"the model's processor cannot take this image: {first_line(error)}") from None
        if len(pixels) != 1:
            raise InputError(f"one array holds {len(pixels)} images; give them as a list")
        return Frame(self.place(pixels[0]))

    def offer(self, item: Frame, view: View | Repair) -> Tensor:
        """A view that changes values sees the photo from 0 to 1, as it was before it was normalised."""
        scale = self._normalisation(item, view)
        return super().offer(item, view) if scale is None else item.pixels * scale[1] + scale[0]

    def accept(self, copy: Copy, item: Frame, view: View | Repair) -> Copy:
        copy = super().accept(copy, item, view)
        if (scale := self._normalisation(item, view)) is None:
            return copy
        return copy._replace(item=copy.item._replace(pixels=(copy.item.pixels - scale[0]) / scale[1]))

    def _normalisation(self, item: Frame, view: View | Repair) -> list[Tensor] | None:
        """The mean and the deviation, if they matter to the view."""
        processor = self.pipeline.image_processor
        if getattr(view, "geometric", False) or not getattr(processor, "do_normalize", False):
            return None
        return [
            item.pixels.new_tensor(each).reshape(-1, 1, 1)
            for each in (processor.image_mean, processor.image_std)
        ]

    def _logits(self, batch: Tensor) -> Any:
        trained_on = getattr(self.model.config, "image_size", None)
        other_size = isinstance(trained_on, int) and batch.shape[2:] != (trained_on, trained_on)
        keywords = {"interpolate_pos_encoding": True} if self._stretches and other_size else {}
        return self.model(pixel_values=batch, **keywords).logits


class SegmenterPipelineAdapter(_PipelineAdapter, SegmenterAdapter):
    """Views and tiles are cut from the photo itself, and each goes through the pipeline's processor."""

    task = "image-segmentation"
    window = 1

    def __init__(self, pipeline: Any, **options: Any) -> None:
        if not type(pipeline.model).__name__.endswith("ForSemanticSegmentation"):
            raise ModelError(
                f"{type(pipeline.model).__name__} predicts objects, not a class for each pixel; "
                "only semantic segmentation pipelines can be wrapped"
            )
        super().__init__(pipeline, **{"channels": 3, **options})

    def open(self, given: Any) -> Any:
        return super().open(
            _picture(given, self.preparing.get("timeout")) if isinstance(given, str) else given
        )

    def place(self, pixels: Any) -> Tensor:
        # Half precision would round the photo before the processor sees it.
        tensor = torch.as_tensor(pixels, device=self.model.device)
        return tensor / 255 if tensor.dtype == torch.uint8 else tensor

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        return at_size_of(batch, output)

    def _logits(self, batch: Tensor) -> Any:
        levels = (batch * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
        photos = [Image.fromarray(photo) for photo in levels]
        inputs = self.pipeline.image_processor(images=photos, return_tensors="pt")
        return self.model(**inputs.to(self.model.dtype).to(self.model.device)).logits


class ImagePipeline(PipelineWrapper):
    """An image pipeline with selective TTA."""

    def __call__(self, inputs: Any = None, **arguments: Any) -> Any:
        return super().__call__(arguments.pop("images", inputs), **arguments)

    def model_outputs(self, parts: Iterator[Outcome]) -> Any:
        return {"logits": next(parts).output[None].float().cpu()}


class SegmenterPipeline(ImagePipeline):
    """A semantic image-segmentation pipeline with selective TTA."""

    def explain(self, inputs: Any, **arguments: Any) -> list[MaskPrediction]:  # type: ignore[override]
        """Each image's mask, probabilities and uncertainty, and the views behind each tile."""
        images = self.for_call(arguments)[0].run_inputs(each_input(inputs))
        return [MaskPrediction.of(bands_of(parts)) for parts in images]

    def for_call(self, arguments: Mapping[str, Any]) -> tuple[Engine, dict[str, Any]]:
        engine, finishing = super().for_call(arguments)
        if finishing.get("subtask") not in (None, "semantic"):
            raise OptionError(f"subtask must be 'semantic', not {finishing['subtask']!r}")
        return engine, finishing

    def model_outputs(self, parts: Iterator[Outcome]) -> Any:
        logits: Any = torch.cat([band.output.float().cpu() for band in bands_of(parts, reports=False)], dim=1)
        outputs = SemanticSegmenterOutput(logits=logits[None])
        outputs["target_size"] = [tuple(logits.shape[1:])]
        return outputs


def _picture(given: Any, timeout: float | None = None) -> Image.Image:
    if isinstance(given, str) and given.startswith(("http://", "https://")):
        return load_image(given, timeout=timeout)
    if not isinstance(given, PICTURE_TYPES):
        raise InputError(f"an image is a path, a URL, bytes or a Pillow image, not a {type(given).__name__}")
    return open_image(given)
