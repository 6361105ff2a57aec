"""The rescue's views as a ttach transform."""

from functools import partial

import numpy as np
import ttach

from selecttta_vision.rescue import blur, borders, noise, tones
from selecttta_vision.rescue.span import as_photo


class Rescues(ttach.base.ImageOnlyTransform):
    """One view of each kind that the rescue makes, for lists of Pillow images. ttach runs them all."""

    def __init__(self):
        views = [
            lambda pixels: pixels,
            *(partial(np.rot90, k=quarters, axes=(1, 2)) for quarters in (1, 2, 3)),
            partial(np.flip, axis=2),
            lambda pixels: tones.stretch(tones.Levels.of(pixels))(pixels),
            lambda pixels: pixels[:, *borders.subject_box(pixels) or ()],
            noise.without_specks,
            lambda pixels: noise.denoised(pixels, noise.noise_level(pixels)),
            lambda pixels: noise.with_grain(noise.with_smooth_colours(pixels, 3), 0.03),
            lambda pixels: blur.deblurred(pixels, blur.find_blur(pixels)),
            lambda pixels: blur.shown_smaller(pixels, 0.7),
        ]
        super().__init__("view", views)

    def apply_aug_image(self, image, view, **_):
        return [as_photo(view(np.asarray(each, np.float32).transpose(2, 0, 1) / 255)) for each in image]
