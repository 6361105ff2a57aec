"""What may be wrong with an image, by its pixels alone, and the ways to mend each fault.

A diagnosis gives no remedy for a picture without its fault, and else the likeliest first.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from selecttta_vision.rescue import blur, borders, noise, tones
from selecttta_vision.rescue.planes import Pixels, resized

SMALLEST_SIDE = 24
"""Below this, a picture's own strokes cannot be told from specks, noise or blur."""
SPECKS = 0.005
BLOCKS = 1.15
BLUR = 0.33
_TINY_SIDE = 112


class Remedy(NamedTuple):
    name: str
    """The fault and what is done about it, such as "dark: levels stretched"."""
    apply: Callable[[Pixels], Pixels]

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

    def smooth(pixels: Pixels) -> Pixels:
        return noise.with_smooth_colours(noise.denoised(pixels, 3 * step), 1.5)

    def hide(pixels: Pixels) -> Pixels:
        return noise.with_grain(noise.with_smooth_colours(pixels, 3), 2 * step)

    return [
        Remedy(
            "JPEG blocks: smoothed, with grain", lambda pixels: noise.with_grain(smooth(pixels), 1.4 * step)
        ),
        Remedy("JPEG blocks: hidden in grain", hide),
        Remedy(
            "JPEG blocks: smoothed, shown smaller", lambda pixels: blur.shown_smaller(smooth(pixels), 0.7)
        ),
    ]


def for_tones(pixels: Pixels) -> list[Remedy]:
    """By what photos look like."""
    levels = tones.Levels.of(pixels)
    low, mean, high = (float(each[0]) for each in levels.joined())
    is_tinted = levels.high.min() < 0.55 * high or np.ptp(levels.low) > 0.3
    faults = {
        "dark": high < 0.6 or mean < 0.13,
        "washed out": (mean > 0.8 and low > 0.15) or (low > 0.35 and high > 0.95),
        "flat": high - low < 0.55,
        "colour cast": is_tinted,
    }
    if (fault := next((name for name, found in faults.items() if found), None)) is None:
        return []
    stretch = tones.stretch(levels if is_tinted else levels.joined())
    remedies = [Remedy(f"{fault}: {'colours balanced' if is_tinted else 'levels stretched'}", stretch)]
    if not 0.75 < (bent := tones.bent(stretch, pixels)).power < 1.33:
        remedies.append(Remedy(f"{fault}: mid tones {'lifted' if bent.power < 1 else 'lowered'}", bent))
    # Many sound photos are a little dim or tinted, and are worth only one pass.
    return remedies if stretch.gain.max() > 2.5 else remedies[-1:]


def for_noise(pixels: Pixels) -> list[Remedy]:
    level = noise.noise_level(pixels)
    is_coloured = level > 0.02 and noise.noise_level(pixels, colour=True) > 0.02
    if level < 0.06 and not is_coloured:
        return []

    def calmed(pixels: Pixels) -> Pixels:
        return np.asarray(0.7 * noise.denoised(pixels, level) + 0.3 * pixels)

    return [
        Remedy("noise: reduced", calmed),
        Remedy("noise: reduced, edges sharpened", lambda pixels: blur.sharpened(calmed(pixels), 1.5)),
        Remedy("noise: colours smoothed", partial(noise.with_smooth_colours, sigma=2)),
    ][: 3 if is_coloured else 1]  # Grey grain is often fur or gravel, and is worth only one pass.


def for_few_pixels(pixels: Pixels) -> list[Remedy]:
    small, factor = blur.repeated_lines(pixels)
    if factor < 1.4 and min(small.shape[-2:]) >= _TINY_SIDE:
        return []
    size = [round(side * max(1, 2 * _TINY_SIDE / min(pixels.shape[-2:]))) for side in pixels.shape[-2:]]

    def enlarge(pixels: Pixels, amount: float = 0) -> Pixels:
        return resized(blur.sharpened(blur.repeated_lines(pixels)[0], 0.8, amount), size)

    return [
        Remedy("few pixels: sharpened, with grain", lambda pixels: noise.with_grain(enlarge(pixels, 0.8))),
        Remedy("few pixels: enlarged smoothly", enlarge),
        Remedy("few pixels: shown smaller", lambda pixels: blur.shown_smaller(enlarge(pixels, 0.8), 0.6)),
    ]


def for_blur(pixels: Pixels) -> list[Remedy]:
    if blur.sharpness(pixels) > BLUR or (found := blur.find_blur(pixels)).kind == "none":
        return []
    # A streak is never quite straight, and a wrong guess at it rings.
    caution = 1.5 if found.kind == "shaken" else 0.15
    bold, gentle = (partial(blur.deblurred, blur=found, caution=each * caution) for each in (1, 4))
    return [
        Remedy(f"{found.kind}: deblurred, with grain", lambda pixels: noise.with_grain(bold(pixels))),
        Remedy(f"{found.kind}: deblurred gently", gentle),
        Remedy(
            f"{found.kind}: deblurred, shown smaller", lambda pixels: blur.shown_smaller(bold(pixels), 0.7)
        ),
    ]


def mended_photos(pixels: Pixels, *, is_familiar: bool = False) -> Iterator[tuple[str, Pixels]]:
    """Up to three named copies, made on demand. Each mends every fault found, in another of its ways.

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
