"""Measures blur, finds its kernel from the spectrum, and undoes it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from selecttta_vision.rescue.planes import Pixels, each_plane, grey, product, resized, smoothed

_WINDOW = 64
_SIDE = 33
_ROUNDS = 10
_TRUST = 0.3
_EDGE = 0.03
_FINEST = 0.35
_SHELVES = (0, 4, 20)
_MOST_RISE = 3.2
_SLOPE = 2.4
"""A sharp photo's power falls with about this power of the frequency."""


class Blur(NamedTuple):
    """A kernel, and the spectrum of the picture and the noise with which it best explains an image."""

    kind: str
    kernel: Pixels
    noise: float


def sharpness(pixels: Pixels) -> float:
    """How steep the strongest edges are, in the softest direction: 1 for steps, and near 0 for ramps."""
    plane = grey(pixels)
    ratios = []
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        rows, columns = plane.shape
        near, far = (
            np.abs(
                plane[steps * down : rows - 6 + steps * down, 6 + steps * right : columns - 6 + steps * right]
                - plane[: rows - 6, 6 : columns - 6]
            )
            for steps in (1, 6)
        )
        ratios.append(
            float((np.square(np.square(near)).mean() + 1e-12) / (np.square(np.square(far)).mean() + 1e-12))
        )
    return float(min(ratios) ** 0.25)


def find_blur(pixels: Pixels) -> Blur:
    """Of some Gaussians, discs, boxes and streaks, the one that best explains the image's spectrum.

    One that would make the picture ring gives way to the best of another kind.
    """
    plane, (kinds, kernels, _) = grey(pixels), _kernels()
    misfits, noises = _misfits(plane)
    ranked = misfits.min(0).argsort()
    firsts = np.sort(np.unique(np.take(kinds, ranked), return_index=True)[1])
    blurs = (Blur(kinds[at], kernels[at], noises[misfits[:, at].argmin()]) for at in ranked[firsts])
    return next(blur for blur in blurs if blur.kind == "none" or not _rings(plane, blur))


def _misfits(plane: Pixels) -> tuple[Pixels, list[float]]:
    """`[shapes of noise, kernels]`, and the strength of the noise under each shape."""
    down, right = (each.ravel() for each in _frequencies(_WINDOW, _WINDOW))
    radius = np.hypot(down, right)
    used = (radius > 1.5 / _WINDOW) & (radius < _FINEST)
    radius, angle = radius[used], np.arctan2(down, right)[used]
    power, shapes = _power(plane).ravel()[used], _kernels()[2][:, used] * radius**-_SLOPE
    low = radius < 4.5 / _WINDOW
    shapes *= np.exp(np.log(power[low] / shapes[:, low]).mean(1, keepdims=True))
    # JPEG drops the finest noise and adds its own below that.
    colours = 1 + np.array(_SHELVES, np.float32)[:, None] / (1 + (radius / 0.25) ** 4)
    floors = np.quantile(power / colours, 0.05, axis=1, keepdims=True).astype(np.float32) * colours
    # The many high frequencies hold mostly noise, and must not drown the few that tell kernels apart.
    weights = radius**-0.5
    misses = np.log(power / (shapes + floors[:, None])) * weights
    # A scene has its own slope and its own main direction, which no kernel should be asked to explain.
    trends = np.stack([np.ones_like(radius), np.log(radius), np.cos(2 * angle), np.sin(2 * angle)])
    basis = torch.linalg.qr(torch.from_numpy(trends * weights).T).Q.numpy()
    misfits = np.square(misses).sum(2) - np.square(product(misses, basis)).sum(2)
    return misfits, np.sqrt(0.7 * floors.max(1)).tolist()


def _rings(plane: Pixels, blur: Blur) -> bool:
    """The right kernel steepens edges. A wrong one repeats them, which adds to the rise and fall in all."""
    padded = np.pad(plane, _SIDE // 2, "edge")
    response = _response(blur.kernel, *padded.shape)
    spectrum = response * fft.rfft2(padded) / (response**2 + _stiffness(blur) / 2 * _slopes(*padded.shape))
    inside = (slice(_SIDE // 2 + 4, -_SIDE // 2 - 4),) * 2
    before, after = (
        np.hypot(*np.gradient(smoothed(each[inside], 2))).mean()
        for each in (padded, fft.irfft2(spectrum, padded.shape))
    )
    return bool(after > _MOST_RISE * before)


def _stiffness(blur: Blur) -> float:
    return 4e-3 + 600 * blur.noise**2


def _slopes(rows: int, columns: int) -> Pixels:
    """The power that each frequency adds to the differences between neighbours."""
    return np.asarray(4 * np.square(np.sin(np.pi * _frequencies(rows, columns))).sum(0))


def deblurred(pixels: Pixels, blur: Blur, caution: float = 1.0) -> Pixels:
    """Deconvolution that prefers few edges, and assumes nothing past the frame.

    More `caution` sharpens less, and rings less.
    """
    shape = pixels.shape[-2:]
    size = [fft.next_fast_len(side + _SIDE, real=True) for side in shape]
    inside = tuple(slice(_SIDE // 2, _SIDE // 2 + side) for side in shape)
    margins = [(_SIDE // 2, whole - side - _SIDE // 2) for whole, side in zip(size, shape, strict=True)]
    response = _response(blur.kernel, *size)
    stiffness = np.float32(caution * _stiffness(blur) / _TRUST)
    divisor = response**2 + stiffness * _slopes(*size)

    def restore(plane: Pixels) -> Pixels:
        sharp = blurred = np.pad(plane, margins, "edge")
        owed, owed_edges = np.zeros_like(plane), np.zeros((2, *size), np.float32)
        for _ in range(_ROUNDS):
            wanted = blurred.copy()
            fitted = (plane + _TRUST * (blurred[inside] + owed)) / (1 + _TRUST)
            owed += blurred[inside] - fitted
            wanted[inside] = fitted - owed
            edges = np.stack([np.roll(sharp, -1, axis) - sharp for axis in (0, 1)]) + owed_edges
            owed_edges = edges * np.minimum(1, _EDGE / np.sqrt(np.square(edges).sum(0) + 1e-12))
            pulls = sum(np.roll(each, 1, axis) - each for axis, each in enumerate(edges - 2 * owed_edges))
            spectrum = (response * fft.rfft2(wanted) + stiffness * fft.rfft2(pulls)) / divisor
            sharp, blurred = fft.irfft2(spectrum, size), fft.irfft2(spectrum * response, size)
        return sharp[inside]

    return each_plane(restore, pixels)


def sharpened(pixels: Pixels, sigma: float, amount: float) -> Pixels:
    return pixels + np.float32(amount) * (pixels - smoothed(pixels, sigma))


def repeated_lines(pixels: Pixels) -> tuple[Pixels, float]:
    """The picture without the lines that only repeat their neighbour, and how much smaller it is."""
    small = pixels
    for axis in (-2, -1):
        jumps = np.abs(np.diff(grey(pixels), axis=axis)).mean(-3 - axis)
        starts = np.flatnonzero(np.r_[True, jumps > 0.1 * jumps.mean()])
        if np.diff(np.r_[starts, len(jumps) + 1])[1:-1].std() > 0.6 if len(starts) > 8 else True:
            return pixels, 1.0
        small = small.take(starts, axis)
    return small, min(whole / part for whole, part in zip(pixels.shape[-2:], small.shape[-2:], strict=True))


def shown_smaller(pixels: Pixels, share: float) -> Pixels:
    """The picture shrunk into the middle of a plain frame of the same size, where its blur is finer."""
    size = pixels.shape[-2:]
    small = resized(pixels, [max(1, round(side * share)) for side in size])
    margins = [
        ((whole - part) // 2, (whole - part + 1) // 2)
        for whole, part in zip(size, small.shape[-2:], strict=True)
    ]
    return each_plane(lambda plane: np.pad(plane, margins, constant_values=plane.mean()), small)


def _power(plane: Pixels) -> Pixels:
    """Welch's spectrum, scaled so that white noise has its variance everywhere."""
    plane = np.pad(plane, [(0, max(0, _WINDOW + 2 - side)) for side in plane.shape], "symmetric")
    steps = [max(_WINDOW // 2, side // 8) for side in plane.shape]
    patches = sliding_window_view(plane, (_WINDOW, _WINDOW))[:: steps[0], :: steps[1]]
    window = np.outer(*[np.hanning(_WINDOW + 2)[1:-1].astype(np.float32)] * 2)
    spectra = fft.rfft2((patches - patches.mean((2, 3), keepdims=True)) * window)
    power: Pixels = np.square(np.abs(spectra)).mean((0, 1)) / np.square(window).sum() + 1e-12
    return power


def _frequencies(rows: int, columns: int) -> Pixels:
    """`[2, rows, columns // 2 + 1]`: down and across."""
    return np.array(np.meshgrid(fft.fftfreq(rows), fft.rfftfreq(columns), indexing="ij"), np.float32)


def _response(kernel: Pixels, rows: int, columns: int) -> Pixels:
    placed = np.pad(kernel, [(0, rows - _SIDE), (0, columns - _SIDE)])
    response: Pixels = fft.rfft2(np.roll(placed, (-(_SIDE // 2),) * 2, (0, 1))).real
    return response


@cache
def _kernels() -> tuple[tuple[str, ...], list[Pixels], Pixels]:
    """Each kernel's kind, its weights, and the share of each frequency's power that a window sees of it."""
    kinds, shapes = zip(*_shapes(), strict=True)
    kernels = [(shape / shape.sum()).astype(np.float32) for shape in shapes]
    taper = np.hanning(_WINDOW + 2)[1:-1]
    overlap = np.fft.ifft(np.abs(np.fft.fft(taper, 2 * _WINDOW)) ** 2).real / np.square(taper).sum()
    gains = []
    for kernel in kernels:
        correlation = fft.irfft2(_response(kernel, 2 * _WINDOW, 2 * _WINDOW).astype(float) ** 2)
        gains.append(fft.rfft2(correlation * np.outer(overlap, overlap)).real[::2, ::2].ravel())
    return kinds, kernels, np.maximum(gains, 1e-12).astype(np.float32)


def _shapes() -> Iterator[tuple[str, Pixels]]:
    down, right = np.mgrid[:_SIDE, :_SIDE].astype(np.float32) - _SIDE // 2
    distance = np.hypot(down, right)
    yield "none", (distance == 0).astype(np.float32)
    for sigma in np.geomspace(0.6, 5, 20):
        yield "soft", np.exp(-0.5 * (distance / sigma) ** 2)
    for radius in np.arange(1.5, 9, 0.25):
        yield "out of focus", np.clip(radius + 0.5 - distance, 0, 1)
    for half in range(1, 7):
        yield "soft", (np.maximum(np.abs(down), np.abs(right)) <= half).astype(np.float32)
    for length in range(5, 24):
        for angle in np.linspace(0, np.pi, 4 * (length // 2), endpoint=False):
            along, across = (
                np.abs(right * np.cos(turn) + down * np.sin(turn)) for turn in (angle, angle + np.pi / 2)
            )
            yield "shaken", np.clip((length + 1) / 2 - along, 0, 1) * np.clip(1 - across, 0, 1)
