"""Runs an image model, be it a module or a function, for the core's engine."""

import copy
import hashlib
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from selecttta import (
    Adapter,
    Copy,
    Gate,
    Head,
    InputError,
    ModelError,
    OptionError,
    Reading,
    Repair,
    View,
    WayBack,
    head_for,
)
from selecttta.forward import device_of, frozen, module_of, run_packed, tensor_bytes
from selecttta.tensors import grouped, sent, stacked
from selecttta_hf.kernels import fast_linear_layers
from selecttta_vision.files.images import PICTURE_TYPES, Picture
from selecttta_vision.masks.tiles import Tile
from selecttta_vision.models.containers import Packaging, copied, joined_rows, main_output
from selecttta_vision.models.ending import outputs_of
from selecttta_vision.models.folding import folded
from selecttta_vision.models.layers import (
    FeatureTap,
    NormTap,
    first_with_weights,
    input_channels,
)
from selecttta_vision.models.registration import Mirrored, checked_copy, checked_pairs, checked_view
from selecttta_vision.models.routes import Route, Routes
from selecttta_vision.models.several import Several
from selecttta_vision.rescue.span import Span, thumbnail
from selecttta_vision.transforms import as_transform
from selecttta_vision.view_sets import may_coincide
from selecttta_vision.views import ImageView

MAX_PASS_PIXELS = 2**26
# A CPU is fastest while a batch's activations fit its cache; an accelerator wants to be filled.
_CPU_BATCH_PIXELS = 2**17
_CPU_BATCH_IMAGES = 64
_CPU_LONE_PIXELS = 2**15  # a larger image fills a folded convolution by itself
_ACCELERATOR_BATCH_PIXELS = 2**21
_GPU_BYTES_PER_PIXEL = 2**13  # several times what a ResNet-50 or a full-width U-Net needs in float32
_ACCELERATOR_WINDOWS = 16
_UNREGISTERED = WayBack()
_AWKWARD_TYPES = (torch.bool, torch.uint16, torch.uint32)  # torch cannot flip or interpolate these


class Accompanied(NamedTuple):
    """An input, with its own rows of the model's other inputs."""

    image: Any
    beside: tuple[Any, ...] = ()

    @classmethod
    def of(cls, given: Any) -> "Accompanied":
        return given if isinstance(given, cls) else cls(given)


class Frame(NamedTuple):
    """An image or a tile, ready for the model."""

    pixels: Tensor
    """`[channels, *space]`, on the model's device."""
    tile: Tile | None = None
    """Where it lies in its image, for a mask."""
    beside: tuple[Any, ...] = ()
    """The image's own rows of the model's other inputs. Its views share them."""
    given: Any = None
    """The input as it came, for a model that reads it by itself. A view has none."""
    photo: Image.Image | None = None
    """The whole of it, where a processor has made the pixels and may have cut some off."""
    span: Span | None = None
    """Black and white, once they are known."""
    is_rough: bool = False
    """Whether it is a copy that a judge will weigh, and that may run in half precision."""


class ImageAdapter(Adapter):
    """Items are Frames, and views get their pixels."""

    dense: bool
    register = True
    has_small_items = False
    is_viewer = False
    """Whether a command runs it, and files must read as a viewer shows them."""
    is_exact = False
    norms = NormTap()
    knowledge: Any = None
    """What the rescue has learnt of the model and the reference. It also sets `norms`."""

    def __init__(
        self,
        model: Any,
        *,
        outputs: str | Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        output_key: str | int | Sequence[str | int] | None = None,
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
        self.keys: list[Any] = list(output_key) if isinstance(output_key, list | tuple) else [output_key]
        self.kinds = [outputs] * len(self.keys) if isinstance(outputs, str) else list(outputs or ())
        """What each output means. Where the user did not say, the first pass shows it."""
        if not self.keys or len(self.kinds) not in (0, len(self.keys)):
            raise OptionError(f"output_key names {len(self.keys)} outputs, and outputs {len(self.kinds)}")
        self.outputs, self.batch_size = (self.kinds or ["logits"])[0], batch_size
        self.is_guess = not self.kinds
        self.module = module = module_of(model)
        self.labels = None if labels is None else list(labels)
        self.mirror_pairs = checked_pairs(mirror_pairs, self.labels)
        self.channels = channels or (None if module is None else input_channels(module))
        self.tap = FeatureTap.find(module, features, dense=self.dense)
        self._weighted = first_with_weights(module)
        self._routes = Routes(module)
        # An object of its own, so that the adapter's copies share what one of them learns.
        self._fits = SimpleNamespace(pixels=math.inf)

    @property
    def weight(self) -> Tensor | None:
        """One of the model's, which tells its device and precision."""
        return None if self._weighted is None else next(self._weighted.parameters(), None)

    @property
    def merge_identical(self) -> bool:  # type: ignore[override]
        """Fetching a copy from an accelerator to hash it costs more than running it."""
        return (weight := self.weight) is None or weight.is_cpu

    def calling(self, call: Callable[..., Any]) -> Self:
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
        device = device_of(self.module) if self.module is not None and weight.is_meta else weight.device
        return sent(tensor, device, weight.dtype if both_float else None)

    def read(self, given: Any) -> Frame:
        given, beside = Accompanied.of(given)
        image = self.open(given)
        check_pass_size(image.shape[1:])
        return Frame(self.place(image[(slice(None),) * len(image.shape)]), beside=beside)

    def head(self, reading: Reading) -> Head:
        if len(self.keys) == 1:
            return head_for(self.kinds[0] if self.is_guess else self.outputs, reading.raw.shape[0])
        parts = tuple(map(head_for, self.kinds, reading.notes["classes"].tolist()))
        return Several(reading.raw.shape[0], parts=parts)

    def key(self, item: Frame) -> bytes:
        digest = hashlib.sha256(f"{item.pixels.dtype}{tuple(item.pixels.shape)}".encode())
        for part in (item.pixels, *item.beside):
            digest.update(tensor_bytes(part) if isinstance(part, Tensor) else repr(part.tolist()).encode())
        return digest.digest()

    def picture(self, item: Frame) -> Callable[[], bytes]:
        return thumbnail(item.pixels, item.tile.shared.get(Span) if item.tile else item.span)

    def window_for(self, item: Frame) -> int:
        """A few batches' worth, so that large images never pile up with their views."""
        most = self.window * (1 if item.pixels.is_cpu else _ACCELERATOR_WINDOWS)
        return min(most, self._batch_count(item.pixels, batches=2 if self.dense else 8))

    def as_view(self, candidate: Any) -> View | Repair:
        moves_back = self.dense and self.register
        transform = as_transform(candidate, is_tracked=moves_back or bool(self.mirror_pairs))
        return transform or checked_view(candidate, dense=moves_back)

    def may_coincide(self, views: Sequence[View | Repair]) -> bool:
        return may_coincide(views)

    def offer(self, item: Frame, view: View | Repair) -> Tensor:
        # Foreign code may write into what it is given, which is the caller's own image.
        return item.pixels if isinstance(view, ImageView) else item.pixels.clone()

    def accept(self, copy: Copy, item: Frame, view: View | Repair) -> Copy:
        pixels, way_back = checked_copy(copy, item.pixels), copy.way_back
        if self.mirror_pairs and getattr(way_back, "mirrors", getattr(view, "mirrors", False)):
            way_back = Mirrored(way_back, self.mirror_pairs)
        frame = item._replace(
            pixels=pixels, given=None, is_rough=item.is_rough or getattr(view, "is_rough", False)
        )
        return Copy(copy.name, frame, way_back if self.register else _UNREGISTERED, copy.original)

    def exact(self) -> Self:
        changed = copy.copy(self)
        changed.is_exact = True
        return changed

    def run(self, items: Sequence[Frame]) -> list[Reading]:
        is_plain = self.is_exact or not self._routes.stay_close(items[0].pixels)
        return self._run(items, is_first=True, is_plain=is_plain)

    def run_views(self, items: Sequence[Frame]) -> list[Reading]:
        return self._run(items, is_first=False, is_plain=False)

    def _run(self, items: Sequence[Frame], *, is_first: bool, is_plain: bool) -> list[Reading]:
        """A first pass also notes what came with the output, and what the batch norms saw."""
        readings: dict[int, Reading] = {}
        has_kernels = self._routes.is_transformer and not is_plain
        with (
            torch.no_grad() if self.module is None else frozen(self.module),
            fast_linear_layers(items[0].pixels.device) if has_kernels else nullcontext(),
        ):
            for indices in grouped(range(len(items)), lambda index: _kind(items[index])):
                alike = [items[index] for index in indices]
                allowed = Route.PLAIN if is_plain else self._best_route(alike[0])
                results = self._routes.take(
                    partial(self._run_alike, alike, is_first), alike[0].pixels, allowed
                )
                readings.update(zip(indices, results, strict=True))
        return [readings[index] for index in range(len(items))]

    def _best_route(self, item: Frame) -> Route:
        if self.call is not self.module:  # Only a plain call of the module is studied for folding.
            return Route.CHANNELS_LAST
        is_large = item.pixels.shape[1:].numel() > _CPU_LONE_PIXELS
        may_round = item.is_rough and self.kinds == ["logits"] and self._routes.stay_close(item.pixels)
        return Route.HALF if is_large and may_round else Route.FOLDED

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        """Check a batch's output, and split it into each image's `[classes, *space]`."""
        raise NotImplementedError

    def _batch_count(self, item: Tensor, batches: int = 1) -> int:
        """How many items like this one fill so many batches."""
        pixels = math.prod(item.shape[1:])
        if self.batch_size:
            wanted = self.batch_size * pixels
        elif (
            item.is_cpu
            and pixels > _CPU_LONE_PIXELS
            and self._routes.fastest > Route.PLAIN
            and not self.is_exact
        ):
            wanted = pixels
        else:
            wanted = _batch_pixels(item.device, pixels)
        return max(1, int(batches * min(wanted, self._fits.pixels) // pixels))

    def _run_alike(self, items: Sequence[Frame], is_first: bool, route: Route) -> list[Reading]:
        def forward(indices: list[int]) -> list[Reading]:
            frames = [items[index] for index in indices]
            try:
                # A model may write into its input, and `contiguous` would leave one channel as it is.
                batch = stacked([frame.pixels for frame in frames]).clone(memory_format=route.layout)
                return self._forward(batch, frames, is_first)
            except torch.OutOfMemoryError:
                if len(indices) > 1:  # Later calls start from the halved size, as each failure is slow.
                    self._fits.pixels = len(indices) // 2 * math.prod(items[0].pixels.shape[1:])
                raise

        spared, in_half = None if self.tap.before else self.tap.layer, route is Route.HALF
        # Coarse roundings must not depend on the batch.
        count = 1 if in_half else self._batch_count(items[0].pixels)
        folding = folded(self.model, items[0].pixels, spared, in_half=in_half)
        with folding if route >= Route.FOLDED else nullcontext():
            readings = run_packed(forward, [1] * len(items), count, lambda batch, index: True)
        return [each._replace(raw=each.raw.float()) for each in readings] if in_half else readings

    def answer(self, batch: Tensor, frames: Sequence[Frame]) -> Any:
        """Whatever the model returns for the frames, whose pixels are `batch`."""
        return self.call(batch, *map(joined_rows, zip(*(frame.beside for frame in frames), strict=True)))

    def _forward(self, batch: Tensor, frames: Sequence[Frame], is_first: bool) -> list[Reading]:
        norms = self.norms if is_first else NormTap()
        with self.tap.reading(len(batch)) as features, norms.reading(len(batch)) as notes:
            returned = self.answer(batch, frames)
        # A model may write its next answer into the same memory.
        returned = copied(returned) if is_first else returned
        named = [main_output(returned, key) for key in self.keys]
        outputs = [self._checked(each if is_first else copied(each), batch) for each in named]
        if not self.kinds:
            probes = (partial(self._output, key, frames[:1]) for key in self.keys)
            self.kinds += list(map(outputs_of, outputs, itertools.repeat(batch), probes))
        if is_first:
            notes = [each | {"packaging": Packaging(returned, named, at)} for at, each in enumerate(notes)]
        if len(outputs) == 1:
            return list(map(Reading, self.fitted(outputs[0], batch), features, notes))
        pieces = [self.fitted(self._spread(output, batch), batch) for output in outputs]
        classes = {"classes": torch.tensor([len(piece[0]) for piece in pieces])}
        raws = map(torch.cat, zip(*pieces, strict=True))
        return list(map(Reading, raws, features, (each | classes for each in notes)))

    def _checked(self, returned: Any, batch: Tensor) -> Tensor:
        output = torch.as_tensor(returned).as_subclass(Tensor)
        if output.shape[:1] != batch.shape[:1]:
            raise ModelError(f"the model returned shape {tuple(output.shape)} for {len(batch)} images")
        if not output.is_floating_point() and self.outputs in ("logits", "multilabel"):
            raise ModelError(f"the model returned {output.dtype}, not logits; leave its argmax out")
        return output if output.is_floating_point() else output.float()

    def _spread(self, output: Tensor, batch: Tensor) -> Tensor:
        """Beside a mask, an answer about the whole image stands at each of its pixels."""
        if not self.dense or output.ndim > 2:
            return output
        return output.reshape(len(batch), -1, *[1] * (batch.ndim - 2)).expand(-1, -1, *batch.shape[2:])

    def _output(self, key: Any, frames: Sequence[Frame], batch: Tensor) -> Tensor:
        return torch.as_tensor(main_output(self.answer(batch, frames), key))

    def _looks_channels_last(self, shape: tuple[int, ...]) -> bool:
        if self.channels is None:
            return shape[-1] in (1, 3, 4) and min(shape[0], shape[-2]) > 4
        if shape[0] == self.channels:
            return False
        # Up to four planes may be right all the same: a model can change them before its first layer.
        if shape[0] <= 4:
            return shape[0] > 1 and shape[-1] == self.channels <= 4
        return shape[-1] in (1, 3, 4, self.channels)


class _LeadGate(Gate):
    def margin(self, head: Head, probabilities: Tensor) -> Tensor:
        """The leader's lead as a share of the first two. Among many classes, 0.3 against 0.03 is safe."""
        if not head.is_exclusive:
            return head.margin(probabilities)
        leaders = probabilities.topk(2, dim=0).values
        return (leaders[0] - leaders[1]) / leaders.sum(0)


class ClassifierAdapter(ImageAdapter):
    """A model that gives each image `[classes]`."""

    task = "image-classification"
    dense = False
    window = 64
    gate = _LeadGate()

    def fitted(self, output: Tensor, batch: Tensor) -> Sequence[Tensor]:
        if output.ndim > 2:
            raise ModelError(
                f"a classifier returns [batch, classes], and this model returned {tuple(output.shape)}; "
                'for masks, pass task="segmentation", and for points, task="keypoints"'
            )
        return output.reshape(len(batch), -1).unbind()


def _kind(frame: Frame) -> Hashable:
    """Equal for frames that can share a batch."""
    return frame.pixels.shape, frame.pixels.dtype, frame.is_rough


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
