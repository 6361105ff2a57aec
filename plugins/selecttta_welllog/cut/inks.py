"""Separates the inks of a colour log, so that a curve is traced on its own ink alone."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from selecttta import InputError
from selecttta_welllog.arrays import Pixels
from selecttta_welllog.cut.strip import LEFT_EDGE, RIGHT_EDGE, Strip, ink_of
from selecttta_welllog.plan.notation import Curve

# Hues are OpenCV's, in steps of 2 degrees.
_HUES = np.arange(180)
_SAME_HUE, _OTHER_HUE, _NAMED_HUE = 8, 16, 22
_LEAST_CHROMA, _LEAST_SATURATION = 30, 0.4
_PICK_REACH = 7
_HOLE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
_FEWEST_PER_ROW = 0.1


class Ink(NamedTuple):
    """The ink of one hue; or with none, all the ink but that of the `left_out` hues."""

    hue: int | None = None
    left_out: tuple[int, ...] = ()


class Palette:
    """The hues in which a strip's curves are printed."""

    def __init__(self, strip: Strip) -> None:
        self._strip = strip
        self._hues: dict[int, float] = {}
        """The chroma of a full stroke in each."""
        if strip.pixels.ndim == 2:
            return
        absorbed = ink_of(strip.pixels)
        self._chroma, self._darkness = _chroma_and_darkness(absorbed)
        # A scanner fringes a black line with opposite colours on its two sides, which a blur cancels.
        blurred = cv2.GaussianBlur(absorbed, (0, 0), 1.2)
        chroma, darkness = _chroma_and_darkness(blurred)
        self._hue: Pixels = cv2.cvtColor(255 - blurred, cv2.COLOR_RGB2HSV)[..., 0].copy()
        self._coloured = (chroma > _LEAST_CHROMA) & (chroma > np.float32(_LEAST_SATURATION) * darkness)
        inside = np.s_[:, LEFT_EDGE:RIGHT_EDGE]
        counts = np.bincount(self._hue[inside][self._coloured[inside]], minlength=len(_HUES))
        smooth = gaussian_filter1d(counts.astype(float), 2, mode="wrap")
        # The colour of most of the print, as of a blueprint or a coloured grid, tells no curve from another.
        most = 0.6 * np.count_nonzero(darkness[inside] > _LEAST_CHROMA)
        for hue in np.flatnonzero(
            smooth == maximum_filter1d(smooth, 2 * _SAME_HUE + 1, mode="wrap")
        ).tolist():
            same: Pixels = _apart(_HUES, hue) <= _SAME_HUE
            if _FEWEST_PER_ROW * len(chroma) < counts[same].sum() < most:
                self._hues[hue] = max(
                    np.percentile(
                        self._chroma[
                            np.logical_and(self._coloured, same[self._hue.astype(np.uint8, copy=False)])
                        ],
                        90,
                    ),
                    1,
                )

    def inks_of(self, curves: Sequence[Curve]) -> list[Ink]:
        """A curve with no colour and no pick may be in any ink that the others leave."""
        known = [self._named(c) if c.colour else self._picked(c) if c.picks else None for c in curves]
        taken = sorted({ink.hue for ink in known if ink and ink.hue is not None})
        return [ink or Ink(None, tuple(taken)) for ink in known]

    def separate(self, ink: Ink) -> Pixels:
        """Darkness from 0 to 255, as the U-Net takes it.

        A line with a hole at each crossing would pass for stray marks. So the hues that are left out stay
        in, and the strokes of one hue carry on under other colours.
        """
        if ink.hue is None:
            return ink_of(self._strip.grey)
        own = self._only(ink.hue)
        near = cv2.dilate(own, _HOLE)
        other_colours = self._coloured & (_apart(_HUES, ink.hue) > _SAME_HUE)[self._hue]
        return np.where(other_colours, np.minimum(near, self._darkness), own)

    def wipe(self, ink: Ink, solid: Pixels, dashed: Pixels, rows: slice = slice(None)) -> None:
        """Take the curves of the hues that are left out off the U-Net's maps, in place."""
        if not ink.left_out:
            return
        others = np.maximum.reduce([self._only(hue, rows) for hue in ink.left_out])
        # The U-Net bridges their dashes, and so must this.
        joined = cv2.morphologyEx(others, cv2.MORPH_CLOSE, np.ones((13, 13), np.uint8))
        bare = cv2.dilate(joined, np.ones((3, 3), np.uint8)) <= 64
        dashed *= bare
        # A solid stroke that is left carries on a little under the others, and so across them.
        np.minimum(solid, cv2.dilate(solid * bare, _HOLE), out=solid)

    def _only(self, hue: int, rows: slice = slice(None)) -> Pixels:
        likeness = np.interp(_apart(_HUES, hue), [_SAME_HUE, _OTHER_HUE], [255, 0]).astype(np.uint8)
        chroma = cv2.multiply(
            self._chroma[rows], cv2.LUT(self._hue[rows], np.resize(likeness, 256)), scale=1 / self._hues[hue]
        )
        return np.minimum(chroma, cv2.convertScaleAbs(self._darkness[rows], alpha=1.5))

    def _named(self, curve: Curve) -> Ink:
        hue, saturation, _ = colorsys.rgb_to_hsv(*ImageColor.getrgb(str(curve.colour))[:3])
        if saturation < 0.2:
            return Ink(None, tuple(self._hues))
        if (found := self._nearest(round(hue * len(_HUES)), _NAMED_HUE)) is None:
            raise InputError(
                f"no curve stands out as {curve.colour} in the track of {curve.name}; pick it instead"
            )
        return Ink(found)

    def _picked(self, curve: Curve) -> Ink:
        """Black is everywhere, in the grid, so a colour within reach of the first pick wins over it."""
        if self._hues:
            point = self._strip.locate(*curve.picks[0].spot)
            box = tuple(slice(max(0, at - _PICK_REACH), max(0, at + _PICK_REACH + 1)) for at in point)
            near = np.argwhere(self._coloured[box]) + np.array([side.start for side in box])
            for row, column in near[np.hypot(*(near - point).T).argsort()]:
                if (found := self._nearest(int(self._hue[row, column]), _SAME_HUE)) is not None:
                    return Ink(found)
        return Ink(None, tuple(self._hues))

    def _nearest(self, hue: int, within: int) -> int | None:
        distances = _apart(np.array(list(self._hues)), hue)
        return list(self._hues)[distances.argmin()] if (distances <= within).any() else None


def _chroma_and_darkness(absorbed: Pixels) -> tuple[Pixels, Pixels]:
    channels = cv2.split(absorbed)
    darkness = np.maximum.reduce(channels)
    return darkness - np.minimum.reduce(channels), darkness


def _apart(hues: Pixels, hue: int) -> Pixels:
    return np.asarray(np.abs((hues - hue + 90) % 180 - 90))
