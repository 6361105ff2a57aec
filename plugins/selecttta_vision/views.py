"""Image views. Each alters a `[channels, *space]` tensor and can move an output back.

Axes count from the end, so that they mean the same in 2-D and 3-D: -1 runs left to right,
-2 top to bottom, and -3 through a volume's slices.
"""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from selecttta import View, ViewError
from selecttta.errors import unknown
from selecttta.seeds import draws_from_globals, seeded_globals
from selecttta.tensors import stacked, unexpanded
from selecttta_vision.geometry import Affine, is_inside, pixel_grid, sample

_AXIS_LETTERS = {-1: "h", -2: "v", -3: "z"}
_ANCHORS = {
    "centre": (0.5, 0.5),
    "top-left": (0, 0),
    "top-right": (0, 1),
    "bottom-left": (1, 0),
    "bottom-right": (1, 1),
}
_LARGEST_SCALE = 16
_WHOLE = (int, np.integer)
_NUMBER = (*_WHOLE, float, np.floating)


class ImageView(View):
    """Define `alter`, and `undo` too if the view moves pixels."""

    keeps_size = True
    loses_pixels = False
    mirrors = False
    """Whether the view turns a left hand into a right hand."""
    geometric = False
    """Whether it only moves pixels, so that the range of their values does not matter."""
    is_rough = False
    """Whether its copies may run in half precision."""
    corner: tuple[float, float] | None = None
    """The one that it looks at, from (0, 0) at the top left to (1, 1)."""

    @property
    def moves_planes_alike(self) -> bool:
        """Whether it ignores what a channel means, so that many images can pass as the channels of one."""
        # A subclass from elsewhere may not, as one that negates a mirrored vector field.
        return self.geometric and type(self).__module__ == __name__

    def alter(self, image: Tensor) -> Tensor:
        """An altered copy of `image`."""
        raise NotImplementedError(f"{type(self).__name__} must define alter(image)")

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        """The output for `alter(image)`, in the frame of `image`. Zero where the view saw nothing."""
        return output

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        """`undo` for a boolean `[1, *space]` mask."""
        return self.undo(seen, image)

    def smooth(self) -> "ImageView":
        """The same move, with an `undo` that never rounds to whole pixels."""
        return self

    def apply(self, item: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        with seeded_globals(rng) if rng and self.repeats else nullcontext():
            return self.alter(item)

    def varies(self, item: Tensor) -> bool:
        return self.random or (self.repeats and draws_from_globals(lambda: self.alter(item)))

    def apply_batch(self, items: Sequence[Tensor], rngs: Sequence[np.random.Generator]) -> Sequence[Tensor]:
        if len(items) == 1 or not (self.moves_planes_alike and _are_alike(items)):
            return super().apply_batch(items, rngs)
        planes = self.alter(torch.cat(tuple(items))).contiguous()
        return torch.unflatten(planes, 0, (len(items), -1)).unbind()

    def restore_batch(
        self, outputs: Sequence[Tensor], originals: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        if not (self.moves_planes_alike and _are_alike(outputs)):
            return super().restore_batch(outputs, originals)
        if outputs[0].ndim == 1:
            return stacked(outputs), None
        planes, seen = self.restore(stacked(outputs).flatten(0, 1), originals[0])
        count = len(outputs)
        return planes.unflatten(0, (count, -1)), None if seen is None else seen.expand(count, *seen.shape)

    def restore(self, output: Tensor, original: Tensor) -> tuple[Tensor, Tensor | None]:
        if output.ndim == 1:
            return output, None
        restored = self.undo(output, original)
        if not self.loses_pixels:
            return restored, None
        everything = output.new_ones((), dtype=torch.bool).expand_as(output[:1])
        return restored, self.undo_seen(everything, original, len(output))[0]


class Flip(ImageView):
    """Reverses the given axes; by default, left and right."""

    geometric = True

    def __init__(self, *axes: int) -> None:
        self.axes = _checked_axes(axes or (-1,))
        self.name = "".join(_AXIS_LETTERS[axis] for axis in self.axes) + "flip"
        self.mirrors = len(self.axes) % 2 == 1

    def alter(self, image: Tensor) -> Tensor:
        _need_axes(self, self.axes, image)
        return image.flip(self.axes)

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return output.flip(self.axes)

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        return unexpanded(seen).flip(self.axes).expand_as(seen)


class Turn(ImageView):
    """Turns anticlockwise by a multiple of 90 degrees."""

    geometric = True
    keeps_size = False

    def __init__(self, degrees: float, plane: tuple[int, int] = (-2, -1)) -> None:
        if not isinstance(degrees, _NUMBER) or degrees % 90 != 0:
            raise ViewError(
                f"a turn must be a multiple of 90 degrees, not {degrees!r}; Rotate takes any angle"
            )
        self.quarters, self.plane = int(degrees) // 90 % 4, _checked_axes(plane)
        if len(self.plane) != 2:
            raise ViewError(f"a turn's plane is two axes, not {plane!r}")
        self.name = f"turn({90 * self.quarters}{'' if self.plane == (-2, -1) else f', {self.plane}'})"

    def alter(self, image: Tensor) -> Tensor:
        _need_axes(self, self.plane, image)
        return image.rot90(self.quarters, self.plane)

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return output.rot90(-self.quarters, self.plane).contiguous()


class Shift(ImageView):
    """Moves the picture by whole pixels toward the axis's end. Its edge is repeated into the gap."""

    geometric = True
    loses_pixels = True

    def __init__(self, pixels: int, axis: int = -1) -> None:
        if not isinstance(pixels, _WHOLE):
            raise ViewError(f"a shift is a whole number of pixels, not {pixels!r}")
        self.pixels, (self.axis,) = int(pixels), _checked_axes([axis])
        self.name = f"{_AXIS_LETTERS[axis]}shift({self.pixels:+d})"

    def alter(self, image: Tensor) -> Tensor:
        _need_axes(self, [self.axis], image)
        return self._slide(image, self.pixels, image.narrow(self.axis, 0 if self.pixels > 0 else -1, 1))

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return self._slide(output, -self.pixels, output.new_zeros(()))

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        # One line of pixels stands for all that are like it, which spares the mixing a full-size mask.
        lines = unexpanded(seen)
        size = list(lines.shape)
        size[self.axis] = seen.shape[self.axis]
        return self._slide(lines.expand(size), -self.pixels, seen.new_zeros(())).expand_as(seen)

    def _slide(self, tensor: Tensor, pixels: int, filler: Tensor) -> Tensor:
        length = tensor.shape[self.axis]
        gap = min(abs(pixels), length)
        gap_at, kept_from, kept_to = (0, 0, gap) if pixels > 0 else (length - gap, gap, 0)
        moved = tensor.new_empty(tensor.shape)
        moved.narrow(self.axis, gap_at, gap).copy_(filler)
        moved.narrow(self.axis, kept_to, length - gap).copy_(
            tensor.narrow(self.axis, kept_from, length - gap)
        )
        return moved


class Rotate(ImageView):
    """Rotates anticlockwise about the centre by any angle, and keeps the size. The corners are lost."""

    geometric = True
    loses_pixels = True

    def __init__(self, degrees: float) -> None:
        if not (isinstance(degrees, _NUMBER) and math.isfinite(degrees)):
            raise ViewError(f"a rotation is a number of degrees, not {degrees!r}")
        self.radians, self.name = math.radians(degrees), f"rotate({degrees:+g})"

    def alter(self, image: Tensor) -> Tensor:
        return self._turned(image, self.radians)

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return self._turned(output, -self.radians)

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        inside = is_inside(self._sources(seen, -self.radians), seen.shape[-2:])
        return (self.undo((~seen).float(), image) == 0) & inside.to(seen.device)

    def _turned(self, tensor: Tensor, radians: float) -> Tensor:
        return sample(tensor.flatten(0, -3), self._sources(tensor, radians)).reshape(tensor.shape)

    def _sources(self, tensor: Tensor, radians: float) -> Tensor:
        cosine, sine = math.cos(radians), math.sin(radians)
        matrix = torch.tensor([[cosine, sine], [-sine, cosine]], dtype=torch.float64)
        centre = (matrix.new_tensor(tensor.shape[-2:]) - 1) / 2
        return Affine(matrix, centre - matrix @ centre)(pixel_grid(tensor.shape[-2:]))


class _Resampling(ImageView):
    geometric = True
    keeps_size = False
    nearest: bool

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return resample(output, image.shape[1:], nearest=self.nearest)

    def smooth(self) -> ImageView:
        linear = copy.copy(self)
        linear.nearest = False
        return linear


class Resize(_Resampling):
    """Resamples the last axes to `size`."""

    def __init__(self, *size: int, nearest: bool = False) -> None:
        self.size, self.nearest = _checked_size(size), nearest
        self.name = f"resize({'x'.join(map(str, self.size))})"

    def alter(self, image: Tensor) -> Tensor:
        _need_axes(self, [-len(self.size)], image)
        return resample(image, (*image.shape[1 : -len(self.size)], *self.size), nearest=self.nearest)


class Scale(_Resampling):
    """Resamples every axis by `factor`.

    With `snap`, a side stays a multiple of what a model's stride may be: a power of two, up to 32 and up
    to a quarter of the side.
    """

    def __init__(self, factor: float, *, snap: bool = False, nearest: bool = False) -> None:
        self.factor = _checked_factor("a scale", factor, _LARGEST_SCALE)
        self.snap, self.nearest, self.name = snap, nearest, f"scale({factor:g})"

    def alter(self, image: Tensor) -> Tensor:
        sides = [(side, _likely_stride(side) if self.snap else 1) for side in image.shape[1:]]
        size = [max(1, round(side * self.factor / unit)) * unit for side, unit in sides]
        return resample(image, size, nearest=self.nearest)


class Crop(ImageView):
    """Cuts out the centre or a corner. `size` is a share of each side, or (height, width) in pixels."""

    geometric = True
    keeps_size = False
    loses_pixels = True

    def __init__(self, size: float | Sequence[int], at: str = "centre") -> None:
        if at not in _ANCHORS:
            raise unknown("place to crop", at, _ANCHORS)
        self.size: float | tuple[int, ...] = (
            _checked_size(size) if isinstance(size, Sequence) else _checked_factor("a crop's share", size, 1)
        )
        self.at, self.name = at, f"crop({at})"
        self.corner = None if at == "centre" else _ANCHORS[at]

    def alter(self, image: Tensor) -> Tensor:
        return image[self._box(image)]

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        restored = output.new_zeros(len(output), *image.shape[1:])
        restored[self._box(image)] = output
        return restored

    def _box(self, image: Tensor) -> tuple[Any, ...]:
        size = self.size
        if not isinstance(size, tuple):
            size = tuple(max(1, round(side * size)) for side in image.shape[-2:])
        _need_axes(self, [-len(size)], image)
        sides, anchors = image.shape[-len(size) :], (0.5, *_ANCHORS[self.at])[-len(size) :]
        if any(wanted > side for wanted, side in zip(size, sides, strict=True)):
            raise ViewError(f"cannot crop {size} out of an image of size {tuple(sides)}")
        starts = [int((side - n) * anchor) for n, side, anchor in zip(size, sides, anchors, strict=True)]
        return (..., *(slice(start, start + n) for start, n in zip(starts, size, strict=True)))


class Zoom(ImageView):
    """Magnifies the centre or a corner and keeps the size, so it suits models of one fixed size."""

    geometric = True
    loses_pixels = True

    def __init__(self, factor: float, at: str = "centre") -> None:
        if _checked_factor("a zoom", factor, _LARGEST_SCALE) < 1:
            raise ViewError(f"a zoom must be at least 1, not {factor!r}; Scale makes an image smaller")
        self.crop = Crop(1 / factor, at)
        self.corner = self.crop.corner
        self.name = f"zoom({factor:.3g}{'' if at == 'centre' else f', {at}'})"

    def alter(self, image: Tensor) -> Tensor:
        return resample(self.crop.alter(image), image.shape[1:])

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return self.crop.undo(resample(output, self.crop.alter(image).shape[1:]), image)


class Tone(ImageView):
    """A view that changes values and moves nothing. Define `adjust`."""

    def __init__(self, factor: float) -> None:
        kind = type(self).__name__.lower()
        self.factor = _checked_factor(f"a {kind} factor", factor, math.inf)
        self.name = f"{kind}({factor:g})"

    def adjust(self, image: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define adjust(image)")

    def alter(self, image: Tensor) -> Tensor:
        return _in_floats(self.adjust, image)


class Brightness(Tone):
    """Multiplies every value."""

    def adjust(self, image: Tensor) -> Tensor:
        return image * self.factor


class Contrast(Tone):
    """Stretches the values about the image's mean."""

    def adjust(self, image: Tensor) -> Tensor:
        return image.mean().lerp(image, self.factor)


class Gamma(Tone):
    """A power curve between the image's darkest and brightest value, so it needs no fixed range."""

    def adjust(self, image: Tensor) -> Tensor:
        low, high = image.aminmax()
        span = (high - low).clamp_min(torch.finfo(image.dtype).tiny)
        return low + span * ((image - low) / span) ** self.factor


class Invertible(ImageView):
    """A function of an image, with the function that moves its output back.

    Pixels that `inverse` fills with a constant get no vote. The function may draw from the global random
    generators, and keep its last draw for the inverse.
    """

    repeats = True
    keeps_size = False
    loses_pixels = True

    def __init__(
        self,
        function: Callable[[Tensor], Tensor],
        inverse: Callable[[Tensor], Tensor],
        *,
        mirrors: bool = False,
    ) -> None:
        self.function, self.inverse, self.mirrors = function, inverse, mirrors
        self.name = getattr(function, "__name__", type(function).__name__)

    def alter(self, image: Tensor) -> Tensor:
        return self.function(image.clone())

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        return self.inverse(output.clone())

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        marked = seen.expand(classes, *seen.shape[1:]).float()
        return (self.undo(marked, image) != self.undo(torch.zeros_like(marked), image)).any(0, keepdim=True)


class Compose(ImageView):
    """The given views, one after another."""

    def __init__(self, *steps: ImageView) -> None:
        for step in steps:
            if not isinstance(step, ImageView):
                raise ViewError(f"cannot compose {step!r}; give a function as Invertible(function, inverse)")
        self.steps = steps
        self.name = "+".join(step.name for step in steps) or "unchanged"
        self.geometric = all(step.geometric for step in steps)
        self.keeps_size = all(step.keeps_size for step in steps)
        self.loses_pixels = any(step.loses_pixels for step in steps)
        self.mirrors = sum(step.mirrors for step in steps) % 2 == 1
        self.corner = next((step.corner for step in steps if step.corner), None)
        self._last_frames: list[Tensor] = []

    @property
    def repeats(self) -> bool:
        return any(step.repeats for step in self.steps)

    @property
    def moves_planes_alike(self) -> bool:
        return super().moves_planes_alike and all(step.moves_planes_alike for step in self.steps)

    def alter(self, image: Tensor) -> Tensor:
        frames = list(itertools.accumulate(self.steps, lambda frame, step: step.alter(frame), initial=image))
        if self.repeats:
            self._last_frames = frames[:-1]  # Finding their sizes again would change a step's last draw.
        return frames[-1]

    def undo(self, output: Tensor, image: Tensor) -> Tensor:
        for step, frame in self._backwards(image):
            output = step.undo(output, frame)
        return output

    def undo_seen(self, seen: Tensor, image: Tensor, classes: int) -> Tensor:
        for step, frame in self._backwards(image):
            seen = step.undo_seen(seen, frame, classes)
        return seen

    def smooth(self) -> ImageView:
        return Compose(*(step.smooth() for step in self.steps))

    def _backwards(self, image: Tensor) -> list[tuple[ImageView, Tensor]]:
        """The steps, last first, each with an image of the size that it was given."""
        frames = self._last_frames if self._last_frames and self._last_frames[0] is image else [image]
        for step in self.steps[len(frames) - 1 : -1]:
            frames.append(frames[-1] if step.keeps_size else step.alter(frames[-1]))
        return list(zip(self.steps, frames, strict=False))[::-1]


def resample(tensor: Tensor, size: Sequence[int], *, nearest: bool = False) -> Tensor:
    """Interpolate `[channels, *space]` linearly. Outer edges map to outer edges, so nothing drifts."""
    if tensor.shape[1:] == tuple(size):
        return tensor
    if tensor.dtype == torch.bool:
        # A pixel counts as seen only if all that it was interpolated from was seen.
        return resample((~tensor).float(), size, nearest=nearest) == 0
    mode = "nearest-exact" if nearest else "bilinear" if len(size) == 2 else "trilinear"
    return _in_floats(lambda floats: functional.interpolate(floats[None], tuple(size), mode=mode)[0], tensor)


def _are_alike(tensors: Sequence[Tensor]) -> bool:
    return len({(tensor.shape, tensor.dtype) for tensor in tensors}) == 1


def _likely_stride(side: int) -> int:
    return max(
        (stride for stride in (2, 4, 8, 16, 32) if side % stride == 0 and 4 * stride <= side), default=1
    )


def _in_floats(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    if tensor.is_floating_point():
        return function(tensor)
    limits = torch.iinfo(tensor.dtype)
    return function(tensor.float()).round().clamp(limits.min, limits.max).to(tensor.dtype)


def _checked_axes(axes: Sequence[int]) -> tuple[int, ...]:
    if not all(axis in tuple(_AXIS_LETTERS) for axis in axes) or len(set(axes)) < len(axes):
        raise ViewError(f"axes are -1 (columns), -2 (rows) or -3 (slices), each once, not {tuple(axes)}")
    return tuple(axes)


def _checked_size(size: Sequence[int]) -> tuple[int, ...]:
    if len(size) not in (2, 3) or not all(isinstance(side, _WHOLE) and side > 0 for side in size):
        raise ViewError(f"a size is two or three positive whole numbers, not {tuple(size)}")
    return tuple(map(int, size))


def _checked_factor(what: str, factor: float, most: float) -> float:
    if not (isinstance(factor, _NUMBER) and math.isfinite(factor) and 0 < float(factor) <= most):
        limit = f" and at most {most}" if math.isfinite(most) else ""
        raise ViewError(f"{what} must be a number above 0{limit}, not {factor!r}")
    return float(factor)


def _need_axes(view: View, axes: Sequence[int], image: Tensor) -> None:
    if -min(axes) >= image.ndim:
        raise ViewError(f"the view {view.name} needs a volume, and this image is {image.ndim - 1}-D")
