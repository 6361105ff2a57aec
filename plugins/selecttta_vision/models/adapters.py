"""Runs an image model, be it a module or a function, for the core's engine."""

import copy
import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from selecttta.errors import InputError, ModelError, OptionError
from selecttta.forward import frozen, run_packed, tensor_bytes
from selecttta.method.adapter import Adapter, Reading
from selecttta.method.engine import Engine
from selecttta.method.heads import Head
from selecttta.method.views import View
from selecttta.tensors import grouped, sent, stacked
from selecttta_hf.kernels import fast_linear_layers
from selecttta_vision.files.images import PICTURE_TYPES, Picture
from selecttta_vision.masks.tiles import Tiling
from selecttta_vision.models.containers import Packaging, main_output
from selecttta_vision.models.layers import (
    FeatureTap,
    first_with_weights,
    input_channels,
    is_convolutional,
    is_transformer,
)
from selecttta_vision.models.registration import Registered, check_covers, checked_pairs, checked_view
from selecttta_vision.view_sets import may_coincide
from selecttta_vision.views import resample

MAX_PASS_PIXELS = 2**26
# A CPU is fastest while a batch's activations fit its cache; an accelerator wants to be filled.
_CPU_BATCH_PIXELS = 2**17
_CPU_BATCH_IMAGES = 64
_ACCELERATOR_BATCH_PIXELS = 2**21
_GPU_BYTES_PER_PIXEL = 2**13  # several times what a ResNet-50 or a full-width U-Net needs in float32
_ACCELERATOR_WINDOWS = 16
_AWKWARD_TYPES = (torch.bool, torch.uint16, torch.uint32)  # torch cannot flip or interpolate these


class PackagedReading(Reading):
    """A reading that remembers what else the model returned."""

    packaging: Packaging


class ImageAdapter(Adapter):
    """Items are `[channels, *space]` tensors on the model's device."""

    dense: bool
    register = True
    views_may_coincide = False

    def __init__(
        self,
        model: Any,
        *,
        outputs: str = "logits",
        labels: Sequence[str] | None = None,
        output_key: str | int | None = None,
        features: str | None = None,
        mirror_pairs: Sequence[Sequence[int | str]] = (),
        channels: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        if not callable(model):
            raise ModelError(f"an image model is a module or a function, not a {type(model).__name__}")
        for name, count in (("channels", channels), ("batch_size", batch_size)):
            if count is not None and not (isinstance(count, Integral) and count > 0):
                raise OptionError(f"{name} must be a positive whole number, not {count!r}")
        self.model = self.call = model
        self.outputs, self.output_key, self.batch_size = outputs, output_key, batch_size
        self.labels = None if labels is None else list(labels)
        self.mirror_pairs = checked_pairs(mirror_pairs, self.labels)
        self.channels = channels or (input_channels(model) if isinstance(model, nn.Module) else None)
        self.tap = FeatureTap.find(model, features, dense=self.dense)
        self._weighted = first_with_weights(model)
        # An object of its own, so that the adapter's copies share what one of them learns.
        self._takes = SimpleNamespace(
            channels_last=is_convolutional(model), fast_linear=is_transformer(model), pixels=math.inf
        )

    @property
    def weight(self) -> Tensor | None:
        """One of the model's, which tells its device and precision."""
        return None if self._weighted is None else next(self._weighted.parameters(), None)

    @property
    def merge_identical(self) -> bool:  # type: ignore[override]
        """Fetching a copy from an accelerator to hash it costs more than running it."""
        return self.views_may_coincide and ((weight := self.weight) is None or weight.is_cpu)

    def calling(self, call: Callable[[Tensor], Any]) -> Self:
        """A copy that reaches the model through `call`."""
        changed = copy.copy(self)
        changed.call = call
        return changed

    def open(self, given: Any) -> Any:
        """Check one image, and return it as something with a `shape` whose parts `place` takes."""
        if isinstance(given, PICTURE_TYPES):
            return Picture(given, self.channels or 3)
        if isinstance(given, Picture):
            return given
        if not hasattr(given, "shape"):
            raise InputError(
                f"an image is an array, a Pillow image, a path or bytes, not a {type(given).__name__}"
            )
        shape = tuple(given.shape)
        if len(shape) not in (3, 4) or 0 in shape:
            raise InputError(f"an image is [channels, rows, columns] or a volume; this has shape {shape}")
        if self._looks_channels_last(shape):
            raise InputError(
                f"an image of shape {shape} looks channels-last, and channels-first is expected: "
                f"move its last axis to the front, or pass channels={shape[0]} if it is right as it is"
            )
        return given

    def place(self, pixels: Any) -> Tensor:
        """An array as a tensor on the model's device, and in its precision if it holds floats."""
        if not isinstance(pixels, Tensor):
            array = np.asarray(pixels)
            pixels = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
        tensor: Tensor = pixels.float() if pixels.dtype in _AWKWARD_TYPES else pixels.detach()
        if (weight := self.weight) is None:
            return tensor
        both_float = tensor.is_floating_point() and weight.is_floating_point()
        return sent(tensor, weight.device, weight.dtype if both_float else None)

    def read(self, given: Any) -> Tensor:
        image = self.open(given)
        check_pass_size(image.shape[1:])
        return self.place(image[(slice(None),) * len(image.shape)])

    def key(self, item: Tensor) -> bytes:
        digest = hashlib.sha256(f"{item.dtype}{tuple(item.shape)}".encode())
        digest.update(tensor_bytes(item))
        return digest.digest()

    def as_view(self, candidate: Any) -> View:
        view = checked_view(candidate, dense=self.dense and self.register)
        return Registered(view, self.mirror_pairs, register=self.register)

    def run(self, items: Sequence[Tensor]) -> list[Reading]:
        return self._run(items, torch.contiguous_format, packaged=True)

    def run_views(self, items: Sequence[Tensor]) -> list[Reading]:
        """By faster routes, which round differently from the plain model."""
        with fast_linear_layers(items[0].device) if self._takes.fast_linear else nullcontext():
            if self._takes.channels_last and not items[0].is_mps and all(item.ndim == 3 for item in items):
                try:
                    return self._run(items, torch.channels_last)
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError:
                    # `Tensor.view` refuses that layout. Any other error comes again below.
                    self._takes.channels_last = False
            return self._run(items, torch.contiguous_format)

    def _run(
        self, items: Sequence[Tensor], layout: torch.memory_format, *, packaged: bool = False
    ) -> list[Reading]:
        readings: dict[int, Reading] = {}
        with frozen(self.model) if isinstance(self.model, nn.Module) else torch.no_grad():
            for indices in grouped(range(len(items)), lambda index: (items[index].shape, items[index].dtype)):
                results = self._run_alike([items[index] for index in indices], layout, packaged)
                readings.update(zip(indices, results, strict=True))
        return [readings[index] for index in range(len(items))]

    def in_groups(self, items: Iterable[Tensor]) -> Iterator[list[Tensor]]:
        """A few batches of items at a time, so that large ones never pile up with their views."""
        remaining = iter(items)
        for first in remaining:
            most = self.window * (1 if first.is_cpu else _ACCELERATOR_WINDOWS)
            count = min(most, self._batch_count(first, batches=2 if self.dense else 8))
            yield [first, *itertools.islice(remaining, count - 1)]

    def wrapper(self, engine: Engine) -> Any:
        # Hashing every copy is only worth it where two of them can be equal.
        self.views_may_coincide = may_coincide([getattr(view, "view", view) for view in engine.views])
        return self.interface(engine)

    def interface(self, engine: Engine) -> Any:
        """The object that users call."""
        raise NotImplementedError

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        """Check a batch's output, and split it into each image's `[classes, *space]`."""
        raise NotImplementedError

    def _batch_count(self, item: Tensor, batches: int = 1) -> int:
        """How many items like this one fill so many batches."""
        pixels = math.prod(item.shape[1:])
        wanted = self.batch_size * pixels if self.batch_size else _batch_pixels(item.device, pixels)
        return max(1, int(batches * min(wanted, self._takes.pixels) // pixels))

    def _run_alike(
        self, items: Sequence[Tensor], layout: torch.memory_format, packaged: bool
    ) -> list[Reading]:
        def forward(indices: list[int]) -> list[Reading]:
            try:
                # `contiguous` would leave a batch with one channel as it is.
                batch = stacked([items[index] for index in indices]).clone(memory_format=layout)
                return self._forward(batch, packaged)
            except torch.OutOfMemoryError:
                if len(indices) > 1:  # Later calls start from the halved size, as each failure is slow.
                    self._takes.pixels = len(indices) // 2 * math.prod(items[0].shape[1:])
                raise

        return run_packed(forward, [1] * len(items), self._batch_count(items[0]), lambda batch, index: True)

    def _forward(self, batch: Tensor, packaged: bool) -> list[Reading]:
        with self.tap.reading(len(batch)) as features:
            returned = self.call(batch)
        main = main_output(returned, self.output_key)
        output = torch.as_tensor(main)
        if output.shape[:1] != batch.shape[:1]:
            raise ModelError(f"the model returned shape {tuple(output.shape)} for {len(batch)} images")
        if not output.is_floating_point():
            if self.outputs in ("logits", "multilabel"):
                raise ModelError(f"the model returned {output.dtype}, not logits; leave its argmax out")
            output = output.float()
        if not packaged:
            return list(map(Reading, self.fitted(output, batch), features))
        readings: list[Reading] = []
        for index, raw in enumerate(self.fitted(output, batch)):
            readings.append(reading := PackagedReading(raw, features[index]))
            reading.packaging = Packaging(returned, main, index)
        return readings

    def _looks_channels_last(self, shape: tuple[int, ...]) -> bool:
        if self.channels is None:
            return shape[-1] in (1, 3, 4) and min(shape[0], shape[-2]) > 4
        if shape[0] == self.channels:
            return False
        # Up to four planes may be right all the same: a model can change them before its first layer.
        if shape[0] <= 4:
            return shape[0] > 1 and shape[-1] == self.channels <= 4
        return shape[-1] in (1, 3, 4, self.channels)


class ClassifierAdapter(ImageAdapter):
    """A model that gives each image `[classes]`."""

    task = "image-classification"
    dense = False
    window = 64

    def margin(self, head: Head, probabilities: Tensor) -> Tensor:
        """The leader's lead as a share of the first two. Among many classes, 0.3 against 0.03 is safe."""
        if not head.is_exclusive:
            return head.margin(probabilities)
        leaders = probabilities.topk(2, dim=0).values
        return (leaders[0] - leaders[1]) / leaders.sum(0)

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        if output.ndim > 2:
            raise ModelError(
                f"a classifier returns [batch, classes], and this model returned {tuple(output.shape)}; "
                'for masks, pass task="segmentation"'
            )
        return output.reshape(len(batch), -1).unbind()

    def interface(self, engine: Engine) -> Any:
        from selecttta_vision.models.wrappers import Classifier

        return Classifier(engine)


class SegmenterAdapter(ImageAdapter):
    """A model that gives each pixel `[classes]`."""

    task = "segmentation"
    dense = True
    window = 16

    def __init__(
        self,
        model: Any,
        *,
        tile: int | Sequence[int | None] | None = None,
        halo: int | Sequence[int] | None = None,
        doubt: float | Callable[[Tensor, Tensor], bool] = 0.01,
        register: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        if not (callable(doubt) or (isinstance(doubt, Real) and 0 <= float(doubt) <= 1)):
            raise OptionError(f"doubt must be a number from 0 to 1 or a function, not {doubt!r}")
        self.tiling, self.doubt, self.register = Tiling(tile, halo), doubt, register
        self._kept: Mapping[int, tuple[slice, ...]] = {}

    def keeping(self, tiles: Sequence[Tensor], parts: Iterable[tuple[slice, ...]]) -> Self:
        """A copy for these tiles, of which only a part is used. A model often doubts a tile's cut edges."""
        changed = copy.copy(self)
        changed._kept = dict(zip(map(id, tiles), parts, strict=True))
        return changed

    def worth_more_views(
        self, items: Sequence[Tensor], unsettled: Tensor, probabilities: Tensor
    ) -> list[bool]:
        runs, start = [], 0
        for kept, alike in itertools.groupby(self._kept.get(id(item), ()) for item in items):
            tiles = slice(start, start := start + len(list(alike)))
            runs.append((unsettled[tiles, *kept], probabilities[:, tiles, *kept]))
        if callable(self.doubt):
            return [
                bool(self.doubt(*tile)) for run in runs for tile in zip(run[0], run[1].unbind(1), strict=True)
            ]
        # Against the area outside the commonest class, as background would swamp thin things.
        space = tuple(range(1 - unsettled.ndim, 0))
        doubtful, areas = (
            torch.cat([part.sum(space) for part in parts], -1).cpu() for parts in zip(*runs, strict=True)
        )
        pixels = torch.tensor([part.shape[1:].numel() for part, _ in runs for _ in range(len(part))])
        if Head(self.outputs, len(areas)).is_exclusive:
            commonest = areas.amax(0)
        else:
            commonest = torch.maximum(areas, pixels - areas).amin(0)
        return (doubtful > self.doubt * (pixels - commonest).clamp_min(0)).tolist()

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        if output.shape[1:] == batch.shape[2:]:
            output = output[:, None]
        if output.shape[2:] != batch.shape[2:]:
            check_covers(output.shape, batch.shape)
        return at_size_of(batch, output)

    def interface(self, engine: Engine) -> Any:
        from selecttta_vision.models.wrappers import Segmenter

        return Segmenter(engine)


def at_size_of(batch: Tensor, output: Tensor) -> Sequence[Tensor]:
    """Each image's output, resampled to the image's size."""
    planes = resample(output.contiguous().flatten(0, 1), batch.shape[2:])
    return torch.unflatten(planes, 0, output.shape[:2]).unbind()


def _batch_pixels(device: torch.device, per_image: int) -> int:
    if device.type == "cpu":
        return min(_CPU_BATCH_PIXELS, _CPU_BATCH_IMAGES * per_image)
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_PIXEL)
    return _ACCELERATOR_BATCH_PIXELS


def check_pass_size(size: Sequence[int]) -> None:
    if math.prod(size) > MAX_PASS_PIXELS:
        raise InputError(
            f"{' x '.join(map(str, size))} pixels are past the limit of {MAX_PASS_PIXELS / 1e6:.0f} Mpx "
            "for one pass; segment with a smaller tile= (--tile), or shrink the image"
        )
