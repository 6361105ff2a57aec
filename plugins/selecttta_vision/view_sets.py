"""The named sets of views, and ways to build and inspect a set."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch

from selecttta import Repair, View, ViewError
from selecttta_vision.views import (
    Brightness,
    Compose,
    Contrast,
    Crop,
    Flip,
    Gamma,
    ImageView,
    Rotate,
    Scale,
    Shift,
    Turn,
    Zoom,
)

_PLACES = ("centre", "top-left", "bottom-right", "top-right", "bottom-left")
_CROP_SHARE = 0.875


def product(*choices: ImageView | Iterable[ImageView]) -> list[ImageView]:
    """Every way to take one view or none from each choice, in order, except none at all."""
    options = [[None, *([choice] if isinstance(choice, ImageView) else choice)] for choice in choices]
    picks = ([step for step in steps if step is not None] for steps in itertools.product(*options))
    return [steps[0] if len(steps) == 1 else Compose(*steps) for steps in picks if steps]


def five_crop(size: Sequence[int] | None = None) -> list[ImageView]:
    """The centre and the corners: `size` pixels, or else 7/8 of each side, enlarged to the full size."""
    return [Zoom(1 / _CROP_SHARE, at) if size is None else Crop(size, at) for at in _PLACES]


def ten_crop(size: Sequence[int] | None = None) -> list[ImageView]:
    """`five_crop` of the image and of its mirror image."""
    return [view for crop in five_crop(size) for view in (crop, Compose(Flip(), crop))]


def _with_flips(small: ImageView, middle: ImageView, large: ImageView) -> list[ImageView]:
    """Seven views, ordered so that the first few already differ from each other."""
    flip = Flip()
    return [flip, middle, Compose(flip, large), small, Compose(flip, middle), large, Compose(flip, small)]


NAMED: dict[str, Callable[[], list[ImageView]]] = {
    "hflip": lambda: [Flip(-1)],
    "vflip": lambda: [Flip(-2)],
    "flips": lambda: product(Flip(-2), Flip(-1)),
    "flips_3d": lambda: product(Flip(-3), Flip(-2), Flip(-1)),
    "turns": lambda: [Turn(90), Turn(180), Turn(270)],
    "d4": lambda: product([Turn(90), Turn(180), Turn(270)], Flip()),
    # With the original, these shifts meet a stride of 4 in each of its phases.
    "flip_shift": lambda: _with_flips(Shift(2), Shift(3), Shift(-3)),
    "flip_zoom": lambda: _with_flips(Zoom(1.1), Zoom(1.2), Zoom(1.3)),
    "multiscale": lambda: [Scale(factor, snap=True) for factor in (1.25, 0.75, 1.5)],
    "rotations": lambda: [Rotate(degrees) for degrees in (5, -5, 10, -10)],
    "shifts": lambda: [Shift(pixels, axis) for pixels in (2, -2) for axis in (-1, -2)],
    "five_crop": five_crop,
    "ten_crop": ten_crop,
    "light": lambda: [kind(factor) for kind in (Brightness, Gamma, Contrast) for factor in (1.2, 0.8)],
}


def named(name: str, adapter: object = None) -> list[ImageView]:
    """The views of a named set."""
    return NAMED[name]()


def keeps_direction(view: View, axis: int = -2) -> bool:
    """Whether the view keeps the lines across `axis` level and in order. It is tried on a 2-D ramp."""
    ramp = torch.linspace(0.25, 0.75, 1024).expand(1, 1024, 1024).transpose(-1, axis)
    altered = view.apply(ramp.clone(), np.random.default_rng(0)).transpose(-1, axis)
    # The middle only, as a view may fill in its edges as it likes.
    rows, columns = (slice(side // 4, side - side // 4) for side in altered.shape[-2:])
    middle = altered[..., rows, columns]
    slope = middle.diff(dim=-1).mean()
    return bool(slope > 0 and (middle - middle[..., :1, :]).abs().max() < slope / 2)


def may_coincide(views: Sequence[View | Repair]) -> bool:
    """Whether two of the views, or one and the original, may well give the same image."""
    views = [view for view in views if not getattr(view, "makes_distinct_copies", False)]
    own = [view for view in views if isinstance(view, View) and _is_built_in(view)]
    if len(own) < len(views):
        return True
    ramp = torch.arange(5 * 37 * 41.0).reshape(1, 5, 37, 41)
    try:
        images = [ramp, *(view.apply(ramp, np.random.default_rng(0)) for view in own)]
    except ViewError:
        return True  # A crop that is larger than the ramp.
    return len({(image.shape, image.numpy().tobytes()) for image in images}) < len(images)


def _is_built_in(view: View) -> bool:
    if isinstance(view, Compose):
        return all(map(_is_built_in, view.steps))
    return isinstance(
        view, Brightness | Contrast | Crop | Flip | Gamma | Rotate | Scale | Shift | Turn | Zoom
    )
