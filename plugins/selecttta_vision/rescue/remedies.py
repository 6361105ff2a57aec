"""What may be wrong with an image, by its pixels alone, and the ways to mend each fault.

A diagnosis gives no remedy for a picture without its fault, and else the likeliest first. Where sound
photos often show the same signs, the likeliest is to leave it untreated.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from selecttta_vision.rescue import blur, borders, noise, tones
from selecttta_vision.rescue.planes import Pixels, resized

Step = Callable[[Pixels], Pixels]
SMALLEST_SIDE = 24
"""Below this, a picture's own strokes cannot be told from specks, noise or blur."""
SPECKS = 0.005
BLOCKS = 1.15
BLUR = 0.33
_SLIGHT_BLUR = 0.42
_TINY_SIDE = 112


class Remedy(NamedTuple):
    name: str
    """The fault and what is done about it, such as "dark: levels stretched"."""
    apply: Step

    def then(self, other: "Remedy") -> "Remedy":
        name = "; ".join(filter(None, (self.name, other.name)))
        return Remedy(name, lambda pixels: other.apply(self.apply(pixels)))


UNTREATED = Remedy("", lambda pixels: pixels)


def for_frame(pixels: Pixels) -> list[Remedy]:
    if (box := borders.subject_box(pixels)) is None:
        return []
    return [Remedy("framed: subject cut out", lambda pixels: pixels[:, *box])]


def for_specks(pixels: Pixels) -> list[Remedy]:
    if noise.speck_share(pixels) < SPECKS:
        return []
    return [Remedy("specks: removed", noise.without_specks), Remedy("specks: median", noise.median)]


def for_blocks(pixels: Pixels) -> list[Remedy]:
    ratio, step = noise.block_step(pixels)
    if ratio < BLOCKS or step < 0.004:
        return []

    @_shared
    def smooth(pixels: Pixels) -> Pixels:
        return noise.with_smooth_colours(noise.denoised(pixels, 3 * step), 1.5)

    remedies = [
        _grainy("JPEG blocks: smoothed,", smooth, 1.4 * step),
        _smaller("JPEG blocks:"),
        _smaller("JPEG blocks: smoothed,", smooth),
    ]
    return remedies if step > 0.012 and ratio > 1.25 else [UNTREATED, remedies[0]]


def for_tones(pixels: Pixels) -> list[Remedy]:
    """By what photos look like."""
    levels = tones.Levels.of(pixels)
    low, mean, high = (float(each[0]) for each in levels.joined())
    is_tinted = levels.high.min() < 0.55 * high or np.ptp(levels.low) > 0.3
    faults = {
        "dark": high < 0.6 or mean < 0.13,
        "washed out": low > 0.35 and high > 0.95,
        "flat": high - low < 0.55,
        "colour cast": is_tinted,
    }
    if (fault := next((name for name, found in faults.items() if found), None)) is None:
        return []
    stretch = tones.stretch(levels if is_tinted else levels.joined())
    remedies = [
        Remedy(f"{fault}: {'colours balanced' if is_tinted else 'levels stretched'}", stretch),
        Remedy(f"{fault}: light evened out", lambda pixels: tones.evened(stretch(pixels).clip(0, 1))),
    ]
    # Many sound photos are a little dim or tinted, and are worth only one pass.
    is_slight = stretch.gain.max() <= 2.5
    if fault == "flat" or (fault == "dark" and is_slight):  # Mist and shade are seldom even.
        remedies.reverse()
    if is_slight:
        return remedies[:1]
    if not 0.75 < (bent := tones.bent(stretch, pixels)).power < 1.33:
        remedies.append(Remedy(f"{fault}: mid tones {'lifted' if bent.power < 1 else 'lowered'}", bent))
    return remedies


def for_noise(pixels: Pixels) -> list[Remedy]:
    grain = noise.Grain.of(pixels)
    if grain.in_brightness < 0.07 and grain.in_colour < noise.FAINT_COLOUR:
        return []

    @_shared
    def calmed(pixels: Pixels) -> Pixels:
        return np.asarray(0.7 * noise.denoised(pixels, grain.spectrum) + 0.3 * pixels)

    remedies = [Remedy("noise: reduced", calmed), _smaller("noise: reduced,", calmed, 0.75)]
    return remedies if grain.is_coloured or grain.in_brightness > 0.115 else [UNTREATED, remedies[0]]


def for_few_pixels(pixels: Pixels) -> list[Remedy]:
    small, factor = blur.repeated_lines(pixels)
    if factor < 1.4 and min(small.shape[-2:]) >= _TINY_SIDE:
        return []
    size = [round(side * max(1, 2 * _TINY_SIDE / min(pixels.shape[-2:]))) for side in pixels.shape[-2:]]

    def enlarge(pixels: Pixels, amount: float = 0) -> Pixels:
        return resized(blur.sharpened(blur.repeated_lines(pixels)[0], 0.8, amount), size)

    return [
        _grainy("few pixels: smoothed,", enlarge),
        _smaller("few pixels: smoothed,", enlarge),
        _smaller("few pixels: sharpened,", partial(enlarge, amount=0.8), 0.6),
    ]


def for_blur(pixels: Pixels) -> list[Remedy]:
    if (sharpness := blur.sharpness(pixels)) > _SLIGHT_BLUR:
        return []
    if sharpness > BLUR or (found := blur.find_blur(pixels)).kind == "none":
        return [UNTREATED, _smaller("soft:")]
    # A streak is never quite straight, and noise makes any kernel less sure. A wrong one rings.
    caution = 1.5 if found.kind == "shaken" else float(np.clip(250 * found.noise, 0.15, 0.6))
    deblurred = _shared(partial(blur.deblurred, blur=found, caution=caution))
    name = f"{found.kind}: deblurred,"
    return [_grainy(name, deblurred), _smaller(name, deblurred), _smaller(f"{found.kind}:")]


def _shared(step: Step) -> Step:
    """A slow step that several remedies begin with, and that is done once for one picture."""
    done: list[Pixels] = []

    def remembered(pixels: Pixels) -> Pixels:
        if not done or done[0] is not pixels:
            done[:] = pixels, step(pixels)
        return done[1]

    return remembered


def _grainy(name: str, first: Step, level: float = 0.025) -> Remedy:
    return Remedy(f"{name} with grain", lambda pixels: noise.with_grain(first(pixels), level))


def _smaller(name: str, first: Step = UNTREATED.apply, share: float = 0.7) -> Remedy:
    """Whatever spoils the finest detail does less harm in a smaller picture, to some models."""
    return Remedy(f"{name} shown smaller", lambda pixels: blur.shown_smaller(first(pixels), share))


def mended_photos(pixels: Pixels, *, is_familiar: bool = False) -> Iterator[tuple[str, Pixels]]:
    """Up to three named copies, made on demand. Each mends every fault found, in another of its ways.

    The first has no name if it is the photo as it was.
    A photo that the model knows well is left alone, unless it is framed: a model knows web pages too.
    """
    if is_familiar and not for_frame(pixels):
        return
    likeliest, found = pixels, []
    # Within a group, the first fault that is found explains the signs of the others.
    for group in ([for_frame], [for_specks], [for_tones], [for_blocks, for_few_pixels, for_noise, for_blur]):
        if min(likeliest.shape[-2:]) < SMALLEST_SIDE and for_tones not in group:
            continue
        if remedies := next(filter(None, (diagnose(likeliest) for diagnose in group)), ()):
            found.append(remedies)
            likeliest = remedies[0].apply(likeliest).clip(0, 1)
    for index in range(max(map(len, found), default=0)):
        chosen = [remedies[index % len(remedies)] for remedies in found]
        mended = (
            reduce(lambda each, step: step.apply(each).clip(0, 1), chosen, pixels) if index else likeliest
        )
        yield reduce(Remedy.then, chosen).name, mended
