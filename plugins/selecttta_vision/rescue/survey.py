"""Finds the treatment after which a model knows an image best, by trying those that its pixels call for.

A model may be at home with dark, flat or grainy images, so here the pixels only raise a suspicion.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from selecttta import Copy
from selecttta_vision.rescue import blur, noise, remedies, tones
from selecttta_vision.rescue.planes import Pixels, sheet_of, smoothed, strips_of
from selecttta_vision.rescue.remedies import UNTREATED, Remedy

_CLEAR_LEAD = 0.5
"""By how much a treatment must lower the strangeness, which is a logarithm."""
FAMILIAR = 0.5
"""Few sound images score lower, so there is nothing to gain below this."""
STRANGE = FAMILIAR + _CLEAR_LEAD
_GROSS = 2.5
"""Sound images of a varied set stay below this, even by their batch norms."""
_TIE = 0.15
_EXPOSURE_SLACK = 0.2
_GAIN_STEP = 1.3
_MOST_GAIN_STEPS = 4


class Usual(NamedTuple):
    """The levels of the images that a model knows."""

    mean: Pixels
    """Per channel."""
    deviation: float


class Impression(NamedTuple):
    """What a model makes of an image."""

    strangeness: float
    """0 at home, and about 1 at the edge of what it knows."""
    feels_grain: bool
    """Whether its first layers may be seeing more fine detail than they are used to."""
    whole: Copy | None = None
    """The image with its reading, if it was run in one piece."""


class Survey:
    """Of the parts of one image, which all get the same treatment. Without `usual`, its tones stay."""

    def __init__(
        self,
        values: Sequence[Pixels],
        to_unit: Callable[[Pixels], Pixels],
        usual: Usual | None,
        impression_of: Callable[[Sequence[Pixels]], Impression],
        first: Impression,
    ) -> None:
        self._values, self._to_unit, self.usual, self._impression_of = values, to_unit, usual, impression_of
        self.treatment, self.first, self.best = UNTREATED, first, first
        self._glimpse = to_unit(strips_of(values))

    @cached_property
    def parts(self) -> Sequence[Pixels]:
        """As treated so far."""
        return list(map(self._to_unit, self._values))

    @property
    def damage(self) -> float:
        """From 0 to 1, once a remedy has been adopted: how far the original has fallen behind."""
        return 1 - math.exp(-3 * max(self.first.strangeness - self.best.strangeness, 2 * _TIE))

    def run(self) -> Remedy:
        """Gross faults come first, as they hide the finer ones from the model."""
        self._try(_speck_remedies, _CLEAR_LEAD)
        if self.usual and self._try(partial(self._light_remedies, usual=self.usual), _CLEAR_LEAD):
            self._refine_gain()
        # No texture looks like colour noise, so that goes unless the model misses it.
        if not self._try(_colour_noise_remedies, -0.1):
            self._try(
                partial(_grain_remedies, is_felt=self.best.feels_grain), _CLEAR_LEAD + _TIE, by_degrees=True
            )
        if self.usual:
            self._try(partial(_cast_remedies, usual=self.usual), _CLEAR_LEAD)
        self._try(_blur_remedies, _CLEAR_LEAD)
        return self.treatment

    def _light_remedies(self, pixels: Pixels, usual: Usual) -> Iterator[Remedy]:
        is_gross = self.best.strangeness > _GROSS
        yield from _level_remedies(pixels, usual, is_gross=is_gross)
        if is_gross and len(self._values) == 1:  # Tiles cannot share a map of the light, and would get seams.
            yield from _shade_remedies(pixels, usual)

    def _try(
        self, diagnose: Callable[[Pixels], Iterable[Remedy]], lead: float, *, by_degrees: bool = False
    ) -> bool:
        """Adopt the remedy after which the model knows the image best, if it leads by enough.

        Remedies that go `by_degrees` end with one that does not help at all.
        """
        strangeness = self.best.strangeness
        if lead > 0 and strangeness < FAMILIAR + lead:
            return False
        # Most images are sound, and a few strips show that in a tenth of the time.
        if strangeness < _GROSS and not any(diagnose(self._glimpse)):
            return False
        adopted, to_beat = None, strangeness - lead
        for remedy in diagnose(sheet_of(self.parts)):
            parts = [remedy.apply(part) for part in self.parts]
            if (impression := self._impression_of(parts)).strangeness < to_beat:
                # The likeliest comes first, and keeps its place against one that is only as good.
                adopted, to_beat = (impression, parts, remedy), impression.strangeness - _TIE
            if to_beat < FAMILIAR or (by_degrees and impression.strangeness > strangeness - _TIE):
                break
        if adopted:
            self.best, self.parts, remedy = adopted
            self.treatment, self._glimpse = self.treatment.then(remedy), strips_of(self.parts)
        return adopted is not None

    def _refine_gain(self) -> None:
        for factor in (_GAIN_STEP, 1 / _GAIN_STEP):
            step = [Remedy("", partial(np.multiply, np.float32(factor)))]
            for _ in range(_MOST_GAIN_STEPS):
                if not self._try(lambda _: step, 2 * _TIE):  # noqa: B023
                    break


def _with_room(diagnose: Callable[..., Sequence[Remedy]]) -> Callable[..., Sequence[Remedy]]:
    def guarded(pixels: Pixels, **keywords: Any) -> Sequence[Remedy]:
        return diagnose(pixels, **keywords) if min(pixels.shape[-2:]) >= remedies.SMALLEST_SIDE else ()

    return guarded


_speck_remedies = _with_room(remedies.for_specks)


def _level_remedies(pixels: Pixels, usual: Usual, *, is_gross: bool) -> Iterator[Remedy]:
    calm = smoothed(pixels, 1).reshape(len(pixels), -1)
    # The very brightest spot counts: a field with one cell in it is sparse, and not dark.
    darkest, offset, brightest = (
        float((measure(calm, 1) - usual.mean).mean()) / usual.deviation
        for measure in (np.min, np.mean, np.max)
    )
    # Sound images differ in their exposure too.
    is_off = is_gross or abs(offset) * usual.deviation > _EXPOSURE_SLACK * usual.mean.mean()
    faults = {
        "dark": is_off and (offset < -1 or (offset < -0.25 and brightest < 1.5)),
        "washed out": is_off and offset > 1,
        "flat": brightest - darkest < 2.5,
    }
    fault = next((name for name, found in faults.items() if found), None)
    # A few things on a plain ground make a flat image too, so there the bulk of it must hold something.
    if fault is None or _is_blank(pixels, _bulk_spread if fault == "flat" else np.std):
        return
    gain = np.full_like(usual.mean, usual.mean.mean() / max(calm.mean(), 1e-3))
    yield Remedy(f"{fault}: exposure corrected", tones.Curve(gain, 0 * gain))
    if len(pixels) > 1:
        yield Remedy(f"{fault}: colours balanced", _balanced(pixels, usual))
    for power in (0.75, 0.55) if offset < 0 else (1.6,):
        yield Remedy(f"{fault}: mid tones corrected", _balanced(pixels, usual, power))
    if offset < 0:  # The image may have been a dim one of its kind.
        yield Remedy(f"{fault}: exposure raised", tones.Curve(0.6 * gain, 0 * gain))
    yield Remedy(f"{fault}: levels stretched", tones.stretch(tones.Levels.of(pixels).joined()))
    yield Remedy(f"{fault}: contrast restored", _matched(pixels, usual))


def _shade_remedies(pixels: Pixels, usual: Usual) -> Iterator[Remedy]:
    def evened(pixels: Pixels, reach: float) -> Pixels:
        # The deepest shade shows where black is, better than a guess at the normalisation does.
        shape = (-1, *[1] * (pixels.ndim - 1))
        black = tones.sampled(pixels).min(1).reshape(shape)
        evener = (pixels - black) / (tones.light_on(pixels - black, reach) + 1e-3)
        return np.asarray(black + (usual.mean.reshape(shape) - black) * evener)

    dimmest, brightest = np.quantile(tones.sampled(tones.light_on(pixels - pixels.min(), 0.06)), [0.1, 0.9])
    if dimmest < 0.5 * brightest and not _is_blank(pixels, np.std):
        # A short reach follows the shade closely, and a long one spares large things.
        yield from (Remedy("uneven light: evened out", partial(evened, reach=each)) for each in (0.035, 0.09))


def _cast_remedies(pixels: Pixels, usual: Usual) -> Iterator[Remedy]:
    if np.ptp(tones.sampled(pixels).mean(1) - usual.mean) > max(0.7 * usual.deviation, 0.08):
        yield Remedy("colour cast: colours balanced", _balanced(pixels, usual))


def _balanced(pixels: Pixels, usual: Usual, power: float = 1) -> tones.Curve:
    """Keeps black, and brings each channel to its usual mean."""
    means = (np.maximum(tones.sampled(pixels), 0) ** power).mean(1)
    gain = (np.maximum(usual.mean, 0) / np.maximum(means, 1e-3)) ** (1 / power)
    return tones.Curve(gain, 0 * gain, power)


def _matched(pixels: Pixels, usual: Usual) -> tones.Curve:
    values = tones.sampled(pixels)
    gain = np.full_like(usual.mean, usual.deviation / max(float(values.std(1).mean()), 1e-4))
    return tones.Curve(gain, usual.mean - gain * values.mean(1))


def _is_blank(pixels: Pixels, spread: Callable[[Pixels], Any]) -> bool:
    """Whether there is only noise, which a stretch would turn into things. Smoothing leaves little of it."""
    centred = pixels - pixels.mean((1, 2), keepdims=True)
    return bool(spread(smoothed(centred, 1.5)) <= 0.3 * spread(centred) + 1e-4)


def _bulk_spread(values: Pixels) -> float:
    return float(np.ptp(np.quantile(tones.sampled(values), [0.3, 0.7], axis=1), axis=0).mean())


@_with_room
def _colour_noise_remedies(pixels: Pixels) -> list[Remedy]:
    if len(pixels) != 3:
        return []
    level, grain = noise.noise_level(pixels, colour=True), noise.Grain.of(pixels)
    # A camera's grains are wider than a pixel, as are those of an image that was enlarged.
    if grain.is_coloured and grain.in_colour > 1.5 * level:
        remedies = _denoisers("noise", grain.spectrum, (0.7, 1))
    elif level >= 0.015:
        remedies = _denoisers("noise", level, (1, 0.7, 1.4))
    else:
        return []
    return [*remedies, Remedy("noise: smoothed", partial(smoothed, sigma=1))]


@_with_room
def _grain_remedies(pixels: Pixels, *, is_felt: bool) -> list[Remedy]:
    (ratio, step), level = noise.block_step(pixels), noise.noise_level(pixels)
    if ratio > remedies.BLOCKS and step > max(0.004, level / 3):
        return _denoisers("JPEG blocks", step, (1.5, 3))
    if level <= (0.012 if is_felt else 0.05):  # Faint grain is mostly the texture of things.
        return []
    # A model that knows grainy images misses their grain, so at first half of it stays.
    halved = Remedy("noise: halved", lambda pixels: (pixels + noise.denoised(pixels, level)) / 2)
    return [halved, *_denoisers("noise", level, (0.75, 1.1, 1.7))]


def _denoisers(fault: str, level: float | Pixels, shares: Sequence[float]) -> list[Remedy]:
    return [Remedy(f"{fault}: reduced", partial(noise.denoised, level=share * level)) for share in shares]


@_with_room
def _blur_remedies(pixels: Pixels) -> list[Remedy]:
    if blur.sharpness(pixels) > remedies.BLUR or (found := blur.find_blur(pixels)).kind == "none":
        return []
    return [
        Remedy(f"{found.kind}: deblurred", partial(blur.deblurred, blur=found, caution=each))
        for each in (0.2, 2)
    ]
