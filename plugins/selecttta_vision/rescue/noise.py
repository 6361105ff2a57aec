"""Measures and removes specks, noise and JPEG blocks."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from selecttta_vision.rescue.planes import Pixels, each_plane, grey, middle_slice, product, resized, smoothed


@cache
def _cosines(count: int) -> Pixels:
    return np.asarray(fft.dct(np.eye(count), axis=0, norm="ortho"), np.float32)


BLOCK = 8
_BASIS = torch.from_numpy(np.kron(_cosines(BLOCK), _cosines(BLOCK)))
_FREQUENCY = np.add.outer(np.arange(BLOCK), np.arange(BLOCK))
_COARSE, _FINE = np.isin(_FREQUENCY, range(1, 5)), np.isin(_FREQUENCY, range(5, 9))
_GRID_CORNERS = [(row, 3 * row % BLOCK) for row in range(BLOCK)]
FAINT_COLOUR = 0.018
_WIDEST_SPECK = 3
_MEDIAN_POWER = 0.455  # of a normal value of variance 1


def speck_share(pixels: Pixels) -> float:
    """The share of values that lie in small spots, further from their surroundings than noise reaches.

    It is read in the calmer parts: specks fall everywhere, and a sparkling texture does not.
    """
    pixels = middle_slice(pixels)
    offsets = np.abs(pixels - median(pixels, 5))
    usual = float(np.median(offsets[:, ::3, ::3]))

    def in_spots(offset: Pixels) -> NDArray[np.bool_]:
        standing = offset > max(0.12, 3 * usual)
        _, patches, boxes, _ = cv2.connectedComponentsWithStats(standing.view(np.uint8))
        is_small = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) <= _WIDEST_SPECK
        return np.asarray(is_small[patches] & (offset > max(0.25, 7 * usual)))

    return float(np.quantile(resized(each_plane(in_spots, offsets).mean(0), (3, 3)), 0.25))


def median(pixels: Pixels, side: int = 3) -> Pixels:
    return each_plane(lambda plane: cv2.medianBlur(plane, side), pixels)


def without_specks(pixels: Pixels) -> Pixels:
    """Only outlying values give way to their sound neighbours, so that the rest stays sharp."""
    middle = median(pixels, 5)
    offset = np.abs(pixels - middle)
    is_sound = offset <= 0.1 + 2 * median(offset, 5)
    weights = is_sound.astype(np.float32)
    around = (smoothed(pixels * weights, 0.7) + 1e-3 * middle) / (smoothed(weights, 0.7) + 1e-3)
    return np.where(is_sound, pixels, around)


def noise_level(pixels: Pixels, *, colour: bool = False) -> float:
    """The noise's standard deviation, read from the calmer blocks, where the picture adds least to it.

    With `colour`, only what the channels do not share counts. A fine texture is no such noise.
    """
    spectra = _block_spectra(pixels)
    # Painted areas hold no noise, and near black or white part of it is cut off.
    spread, room = np.sqrt(_power(spectra, _FINE)), 0.5 - np.abs(spectra[..., 0, 0] / BLOCK - 0.5)
    usable, is_whole = spread > 1e-5, room > 1.5 * spread
    if (usable & is_whole).mean() > 0.2:
        usable &= is_whole
    if colour:
        spectra = _across_channels(spectra)[1:]
        usable = np.broadcast_to(usable.mean(0) > 0.5, spectra.shape[:2])
    if usable.sum() <= 0.2 * usable.size:
        return 0.0
    # Blocks are chosen by one band and measured in another, so that the choice does not bias the measure.
    coarse, fine = (_power(spectra[usable], band) for band in (_COARSE, _FINE))
    return float(np.sqrt(np.median(fine[coarse <= np.quantile(coarse, 0.3)])))


class Grain(NamedTuple):
    """Noise by frequency. A camera's grains are wider than a pixel, and JPEG keeps only the coarse ones."""

    spectrum: Pixels
    """Standard deviations, `[channels, 8, 8]`: of the brightness, and then of the colours."""

    @classmethod
    def of(cls, pixels: Pixels) -> "Grain":
        powers = np.square(_across_channels(_block_spectra(pixels)))
        shapes = powers[0][:, (_FREQUENCY > 0) & (_FREQUENCY < 3)].mean(1)
        calm = powers[:, shapes <= np.quantile(shapes, 0.4)]
        bands = [np.median(calm[..., band == _FREQUENCY], (1, 2)) for band in range(3, 2 * BLOCK - 1)]
        # The coarsest bands chose the blocks, so they cannot measure them too.
        by_band = np.array([1.15 * bands[0]] * 3 + bands) / _MEDIAN_POWER
        return cls(np.sqrt(by_band.T[:, _FREQUENCY]).astype(np.float32))

    @property
    def in_brightness(self) -> float:
        return float(self.spectrum[0, 2:4, 2:4].mean())

    @property
    def in_colour(self) -> float:
        """Of the coarse grains."""
        return float(self.spectrum[1:, 0, 3].mean()) if len(self.spectrum) > 1 else 0

    @property
    def is_coloured(self) -> bool:
        """More so than a texture, such as fur or gravel, can be."""
        return bool(self.in_colour > max(FAINT_COLOUR, 0.3 * self.spectrum[0, 0, 3]))


def _block_spectra(pixels: Pixels) -> Pixels:
    """`[channels, blocks, 8, 8]`"""
    blocks = _blocks(torch.from_numpy(middle_slice(pixels).copy())).reshape(-1, BLOCK**2)
    return product(blocks.numpy(), _BASIS.T.numpy()).reshape(len(pixels), -1, BLOCK, BLOCK)


def _across_channels(values: Pixels, *, is_back: bool = False) -> Pixels:
    """Brightness, and then differences of colour. Channels share their picture, and not their noise."""
    cosines = _cosines(len(values))
    return product(cosines.T if is_back else cosines, values.reshape(len(values), -1)).reshape(values.shape)


def _power(spectra: Pixels, band: NDArray[np.bool_]) -> Pixels:
    weights = (band / band.sum()).astype(np.float32).ravel()
    return product(np.square(spectra).reshape(*spectra.shape[:-2], -1), weights)


def denoised(pixels: Pixels, level: float | Pixels) -> Pixels:
    """Drops the cosines of each block that noise of this level, or of this spectrum, could explain."""
    levels = torch.from_numpy(np.full((len(pixels), BLOCK, BLOCK), level, np.float32))
    rows, columns = pixels.shape[-2:]
    margins = [(0, 0)] * (pixels.ndim - 2) + [(BLOCK, BLOCK + -side % BLOCK) for side in (rows, columns)]
    across = _across_channels(np.pad(pixels, margins, "symmetric"))
    with torch.autocast("cpu", enabled=False):
        for channel, own in zip(torch.from_numpy(across), levels.flatten(1), strict=True):
            channel[:] = _shrunk(channel, own, _shrunk(channel, own))
    inside = across[..., BLOCK : BLOCK + rows, BLOCK : BLOCK + columns]
    return _across_channels(inside, is_back=True)


def with_smooth_colours(pixels: Pixels, sigma: float) -> Pixels:
    """The brightness stays as sharp as it is."""
    brightness = pixels.mean(0, keepdims=True)
    return np.asarray(brightness + smoothed(pixels - brightness, sigma))


def with_grain(pixels: Pixels, level: float) -> Pixels:
    """A fixed fine pattern. A model takes a smoothed surface for plastic, and a grainy one for real."""
    return pixels + level * np.random.default_rng(0).standard_normal(pixels.shape[1:], np.float32)


def block_step(pixels: Pixels) -> tuple[float, float]:
    """How much more the picture jumps on a grid of 8 pixels than beside it: as a ratio, and in levels."""
    plane, ratios, steps = grey(pixels), [], []
    for lines in (plane, plane.T):
        jumps = np.minimum(np.abs(np.diff(lines, axis=0)), 0.12).mean(1)
        phases = np.sort([jumps[start::BLOCK].mean() for start in range(BLOCK)])
        ratios.append(phases[-1] / max(phases[-2], 1e-4))
        steps.append(phases[-1] - np.median(phases))
    return float(min(ratios)), float(np.mean(steps))


def _shrunk(pixels: Tensor, levels: Tensor, pilot: Tensor | None = None) -> Tensor:
    """A hard threshold, or with a first estimate Wiener's weights, averaged over shifted grids."""
    total, weights = torch.zeros_like(pixels), torch.full_like(pixels, 1e-12)
    for corner in _GRID_CORNERS[pilot is None :: 2]:
        spectra = _blocks(pixels, *corner).flatten(-2) @ _BASIS.T
        if pilot is None:
            kept = spectra.abs().gt_(2.7 * levels)
        else:
            power = (_blocks(pilot, *corner).flatten(-2) @ _BASIS.T).square_()
            kept = power.div_(power + (levels**2 + 1e-12))
        kept[..., 0] = 1
        trust = kept.sum(-1, keepdim=True).reciprocal_()  # Blocks that need few cosines ring least.
        picture = spectra.mul_(kept).mul_(trust) @ _BASIS
        _blocks(total, *corner).add_(picture.view(*picture.shape[:-1], BLOCK, BLOCK))
        _blocks(weights, *corner).add_(trust[..., None])
    return total.div_(weights)


def _blocks(pixels: Tensor, top: int = 0, left: int = 0) -> Tensor:
    """A view, `[..., block row, block column, 8, 8]`."""
    return pixels[..., top:, left:].unfold(-2, BLOCK, BLOCK).unfold(-2, BLOCK, BLOCK)
