"""Hugging Face's image-classification and semantic image-segmentation pipelines."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from transformers.image_transforms import to_pil_image
from transformers.image_utils import load_image
from transformers.modeling_outputs import SemanticSegmenterOutput

from selecttta import Copy, Engine, InputError, ModelError, OptionError, Outcome, Repair, View
from selecttta.errors import first_line
from selecttta.forward import device_of
from selecttta_hf.pipelines import PipelineWrapper, each_input, has_own, labels_of, outputs_of, outputs_under
from selecttta_vision.files.images import PICTURE_TYPES, as_viewed, open_image
from selecttta_vision.masks.bands import MaskPrediction, bands_of
from selecttta_vision.models.adapter import ClassifierAdapter, Frame, ImageAdapter
from selecttta_vision.models.segmenter import SegmenterAdapter, at_size_of
from selecttta_vision.rescue.borders import square_at

_ENOUGH_SIDE = 384


class _PipelineAdapter(ImageAdapter):
    def __init__(self, pipeline: Any, **options: Any) -> None:
        config = pipeline.model.config
        outputs = "logits" if self.dense else outputs_under(pipeline._postprocess_params, outputs_of(config))
        super().__init__(pipeline.model, **{"labels": labels_of(config), "outputs": outputs, **options})
        self.pipeline, self.preparing = pipeline, pipeline._preprocess_params

    def for_call(self, batch_size: object = None, **preparing: Any) -> Self:
        """A call's `batch_size` is for single images, and so is not followed for their views."""
        adapter = copy.copy(self)
        adapter.preparing = {**self.preparing, **preparing}
        return adapter

    def fingerprint(self) -> str | None:
        weights = None if has_own(self.pipeline, "preprocess") else super().fingerprint()
        return weights and f"{weights}{self.pipeline.image_processor.to_json_string()}"

    def photo(self, given: Any) -> Image.Image:
        """The pipeline drops transparency and takes a file's first page. The commands do as a viewer does."""
        if isinstance(given, str) and given.startswith(("http://", "https://")):
            return load_image(given, timeout=self.preparing.get("timeout"))
        if not isinstance(given, PICTURE_TYPES):
            raise InputError(
                f"an image is a path, a URL, bytes or a Pillow image, not a {type(given).__name__}"
            )
        image = open_image(given, page=None if self.is_viewer else 0)
        return as_viewed(image) if self.is_viewer else image.convert("RGB")


class _PhotoAdapter(_PipelineAdapter):
    """Views are made of the photo itself, and each goes through the pipeline's own `preprocess`."""

    def __init__(self, pipeline: Any, **options: Any) -> None:
        super().__init__(pipeline, **{"channels": 3, **options})
        self.preprocess = pipeline.preprocess

    def open(self, given: Any) -> Any:
        return super().open(self.photo(given) if isinstance(given, PICTURE_TYPES) else given)

    def place(self, pixels: Any) -> Tensor:
        # Half precision would round the photo before the processor sees it.
        tensor = torch.as_tensor(pixels, device=device_of(self.model))
        return tensor / 255 if tensor.dtype == torch.uint8 else tensor

    def answer(self, batch: Tensor, frames: Sequence[Frame]) -> Any:
        levels = (batch * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()
        photos = (
            Image.fromarray(each) if frame.given is None else frame.given
            for frame, each in zip(frames, levels, strict=True)
        )
        prepared = [self.preprocess(photo, **self.preparing) for photo in photos]
        names = (name for name, value in prepared[0].items() if isinstance(value, Tensor))
        inputs = {name: torch.cat([each[name] for each in prepared]).to(batch.device) for name in names}
        return self.model(**inputs).logits


class PhotoClassifierAdapter(_PhotoAdapter, ClassifierAdapter):
    """For a pipeline with its own `preprocess`, or a processor that makes more than one plain image."""

    merge_identical = False  # `preprocess` may tell apart what has the same pixels here.

    def read(self, given: Any) -> Frame:
        is_array = isinstance(given, np.ndarray | Tensor)
        frame = super().read(to_pil_image(given) if is_array else given)
        is_taken = isinstance(given, str | Image.Image) and not self.is_viewer
        return frame._replace(given=given) if is_array or is_taken else frame

    @staticmethod
    def is_needed(pipeline: Any) -> bool:
        if has_own(pipeline, "preprocess"):
            return True
        made = pipeline.preprocess(Image.new("RGB", (64, 64)))
        return list(made) != ["pixel_values"] or made["pixel_values"].ndim != 4


class ClassifierPipelineAdapter(_PipelineAdapter, ClassifierAdapter):
    """Each photo is resized once, by the pipeline's own processor, and the views work on the result.

    A view of a corner starts from that end of the whole photo.
    """

    def __init__(self, pipeline: Any, **options: Any) -> None:
        super().__init__(pipeline, **options)
        classifier = _layer_named("ForImageClassification", self.model) or self.model
        self._stretches = "interpolate_pos_encoding" in inspect.signature(classifier.forward).parameters

    def read(self, given: Any) -> Frame:
        if isinstance(given, np.ndarray | Tensor):
            return self.processed(given)
        image = self.photo(given)
        # A window holds many photos, and no view needs all the pixels of a large one.
        return self.processed(image)._replace(photo=image.reduce(max(1, min(image.size) // _ENOUGH_SIDE)))

    def processed(self, image: Any) -> Frame:
        try:
            pixels = self.pipeline.image_processor(images=image, return_tensors="pt")["pixel_values"]
        except ValueError as error:
            raise InputError(f"the model's processor cannot take this image: {first_line(error)}") from None
        if len(pixels) != 1:
            raise InputError(f"one array holds {len(pixels)} images; give them as a list")
        return Frame(self.place(pixels[0]))

    def offer(self, item: Frame, view: View | Repair) -> Tensor:
        """A view that changes values sees the photo from 0 to 1, as it was before it was normalised."""
        if item.photo and (corner := getattr(view, "corner", None)) and self.cuts_sides:
            return self.processed(square_at(item.photo, corner)).pixels
        scale = self._normalisation(item, view)
        return super().offer(item, view) if scale is None else item.pixels * scale[1] + scale[0]

    def accept(self, copy: Copy, item: Frame, view: View | Repair) -> Copy:
        copy = super().accept(copy, item, view)
        if (scale := self._normalisation(item, view)) is None:
            return copy
        return copy._replace(item=copy.item._replace(pixels=(copy.item.pixels - scale[0]) / scale[1]))

    @cached_property
    def cuts_sides(self) -> bool:
        """Whether the processor drops the ends of a long photo."""
        probe = ImageOps.pad(Image.new("RGB", (64, 32)), (128, 32), color="white")
        return not self.processed(probe).pixels.diff().any()

    def _normalisation(self, item: Frame, view: View | Repair) -> list[Tensor] | None:
        """The mean and the deviation, if they matter to the view."""
        processor = self.pipeline.image_processor
        if getattr(view, "geometric", False) or not getattr(processor, "do_normalize", False):
            return None
        return [
            item.pixels.new_tensor(each).reshape(-1, 1, 1)
            for each in (processor.image_mean, processor.image_std)
        ]

    def answer(self, batch: Tensor, frames: Sequence[Frame]) -> Any:
        trained_on = getattr(self.model.config, "image_size", None)
        other_size = isinstance(trained_on, int) and batch.shape[2:] != (trained_on, trained_on)
        keywords = {"interpolate_pos_encoding": True} if self._stretches and other_size else {}
        return self.model(pixel_values=batch, **keywords).logits


class SegmenterPipelineAdapter(_PhotoAdapter, SegmenterAdapter):
    task = "image-segmentation"
    window = 1

    def __init__(self, pipeline: Any, **options: Any) -> None:
        if _layer_named("ForSemanticSegmentation", pipeline.model) is None:
            raise ModelError(
                f"{type(pipeline.model).__name__} predicts objects, not a class for each pixel; "
                "only semantic segmentation pipelines can be wrapped"
            )
        super().__init__(pipeline, **options)
        if getattr(pipeline.image_processor, "do_center_crop", False):
            # The mask of a crop would be stretched over the whole image, so the image is squeezed to fit.
            uncropped = copy.copy(pipeline)
            uncropped.image_processor = processor = copy.copy(pipeline.image_processor)
            processor.size, processor.do_resize, processor.do_center_crop = processor.crop_size, True, False
            self.preprocess = uncropped.preprocess

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        return at_size_of(batch, output)


class ImagePipeline(PipelineWrapper):
    """An image pipeline with selective TTA."""

    def __call__(self, inputs: Any = None, **arguments: Any) -> Any:
        return super().__call__(arguments.pop("images", inputs), **arguments)


class SegmenterPipeline(ImagePipeline):
    """A semantic image-segmentation pipeline with selective TTA."""

    def explain(self, inputs: Any, **arguments: Any) -> list[MaskPrediction]:  # type: ignore[override]
        """Each image's mask, probabilities and uncertainty, and the views behind each tile."""
        images = self.for_call(arguments)[0].run_inputs(each_input(inputs))
        return [MaskPrediction.of(bands_of(parts, pictures=True)) for parts in images]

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


def _layer_named(ending: str, model: nn.Module) -> nn.Module | None:
    """The model of such a class, which PEFT, a compiler or a subclass may have put under another name."""
    layers = model.modules()
    return next(
        (each for each in layers if any(kind.__name__.endswith(ending) for kind in type(each).__mro__)), None
    )
