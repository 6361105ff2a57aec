"""Measures and removes specks, noise and JPEG blocks."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from selecttta_vision.rescue.planes import Pixels, each_plane, grey, middle_slice, product, resized, smoothed

BLOCK = 8
_COSINES = fft.dct(np.eye(BLOCK, dtype=np.float32), axis=0, norm="ortho")
_FREQUENCY = np.add.outer(np.arange(BLOCK), np.arange(BLOCK))
_COARSE, _FINE = np.isin(_FREQUENCY, range(1, 5)), np.isin(_FREQUENCY, range(5, 9))
_GRID_OFFSETS = [(row, 3 * row % BLOCK) for row in range(BLOCK)]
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
        spectra = fft.dct(spectra, axis=0, norm="ortho")[1:]
        usable = np.broadcast_to(usable.mean(0) > 0.5, spectra.shape[:2])
    if usable.sum() <= 0.2 * usable.size:
        return 0.0
    # Blocks are chosen by one band and measured in another, so that the choice does not bias the measure.
    coarse, fine = (_power(spectra[usable], band) for band in (_COARSE, _FINE))
    return float(np.sqrt(np.median(fine[coarse <= np.quantile(coarse, 0.3)])))


def noise_spectrum(pixels: Pixels) -> Pixels:
    """The noise's standard deviation by frequency, `[channels, 8, 8]`: for brightness, then for colours.

    A camera's grains are wider than a pixel, and JPEG keeps only the coarse part of any noise.
    """
    powers = np.square(fft.dct(_block_spectra(pixels), axis=0, norm="ortho"))
    shapes = powers[0][:, np.isin(_FREQUENCY, (1, 2))].mean(1)
    calm = powers[:, shapes <= np.quantile(shapes, 0.4)]
    bands = [np.median(calm[..., band == _FREQUENCY], (1, 2)) for band in range(3, 2 * BLOCK - 1)]
    # The coarsest bands chose the blocks, so they cannot measure them too.
    by_band = np.array([1.15 * bands[0]] * 3 + bands) / _MEDIAN_POWER
    return np.asarray(np.sqrt(by_band.T[:, _FREQUENCY]), np.float32)


def _block_spectra(pixels: Pixels) -> Pixels:
    """`[channels, blocks, 8, 8]`"""
    pixels = middle_slice(pixels)
    rows, columns = (side // BLOCK * BLOCK for side in pixels.shape[1:])
    return _spectra(pixels[:, :rows, :columns]).swapaxes(-3, -2).reshape(len(pixels), -1, BLOCK, BLOCK)


def _power(spectra: Pixels, band: NDArray[np.bool_]) -> Pixels:
    weights = (band / band.sum()).astype(np.float32).ravel()
    return product(np.square(spectra).reshape(*spectra.shape[:-2], -1), weights)


def denoised(pixels: Pixels, level: float | Pixels) -> Pixels:
    """Drops the cosines of each block that noise of this level, or of this spectrum, could explain."""
    level = level[:, None, :, None] if isinstance(level, np.ndarray) else level
    across = fft.dct(pixels, axis=0, norm="ortho")  # Channels share their picture, and not their noise.
    pilot = _shrunk(across, level)
    result: Pixels = fft.idct(_shrunk(across, level, pilot), axis=0, norm="ortho")
    return result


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


def _shrunk(pixels: Pixels, level: float | Pixels, pilot: Pixels | None = None) -> Pixels:
    """A hard threshold, or with a first estimate Wiener's weights, averaged over shifted grids."""
    rows, columns = pixels.shape[-2:]
    total, weights = np.zeros_like(pixels), np.zeros_like(pixels)
    pilots = None if pilot is None else _shifted_spectra(pilot)
    for (top, left), spectra in zip(_GRID_OFFSETS, _shifted_spectra(pixels), strict=True):
        if pilots is None:
            kept = (np.abs(spectra) > 2.7 * level).astype(np.float32)
        else:
            power = np.square(next(pilots))
            kept = np.asarray(power / (power + level**2 + 1e-12), np.float32)
        kept[..., 0, :, 0] = 1
        # Blocks that need few cosines ring least.
        trust = 1 / np.einsum("...ikj->...k", kept)[..., None, :, None]
        inside = (..., slice(top, top + rows), slice(left, left + columns))
        blocks = _picture(spectra * kept * trust)
        total += blocks[inside]
        weights += np.broadcast_to(trust, spectra.shape).reshape(blocks.shape)[inside]
    return total / weights


def _shifted_spectra(pixels: Pixels) -> Iterator[Pixels]:
    padded = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(BLOCK, 2 * BLOCK)] * 2, "symmetric")
    rows, columns = ((side // BLOCK + 2) * BLOCK for side in pixels.shape[-2:])
    for top, left in _GRID_OFFSETS:
        yield _spectra(padded[..., BLOCK - top :, BLOCK - left :][..., :rows, :columns])


def _spectra(pixels: Pixels) -> Pixels:
    """`[..., block row, 8, block column, 8]`"""
    *leading, rows, columns = pixels.shape
    down = product(_COSINES, pixels.reshape(-1, BLOCK, columns))
    spectra: Pixels = product(down.reshape(-1, BLOCK), _COSINES.T)
    return spectra.reshape(*leading, rows // BLOCK, BLOCK, columns // BLOCK, BLOCK)


def _picture(spectra: Pixels) -> Pixels:
    *leading, rows, _, columns, _ = spectra.shape
    across = product(spectra.reshape(-1, BLOCK), _COSINES).reshape(-1, BLOCK, columns * BLOCK)
    picture: Pixels = product(_COSINES.T, across)
    return picture.reshape(*leading, rows * BLOCK, columns * BLOCK)
