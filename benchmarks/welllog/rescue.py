"""The U-Net's Dice on new logs, and whether the `rescue` views help on faded, bled and photographed ones."""

from dataclasses import replace

import numpy as np

import selecttta
from benchmarks.welllog.cases import Wells, parser, print_table
from selecttta_welllog import curve_error, wrap_segmenter
from selecttta_welllog.choose.curves import trace_alone, tracers
from selecttta_welllog.cut.strip import ink_of
from selecttta_welllog.segment.segmenter import segment
from selecttta_welllog.segment.weights import trainable_unet
from selecttta_welllog.synthetic import GeneratedLog, photograph
from selecttta_welllog.synthetic.wear import bleed
from selecttta_welllog.training.unet import describe, draw_logs, validate


def faded(log: GeneratedLog, seed: int) -> GeneratedLog:
    noise = np.random.default_rng(seed).normal(0, 3, log.image.shape)
    return replace(log, image=(235 - 0.15 * (255 - log.image) + noise).astype(np.uint8))


def bled(log: GeneratedLog, seed: int) -> GeneratedLog:
    pen = min(stroke.pen_width for stroke in log.strokes)
    return replace(log, image=255 - bleed(np.random.default_rng(seed), 255 - log.image, pen, log.width / 400))


def errors(log: GeneratedLog, segmenter) -> list[tuple[float, float]]:
    """Each curve's share of rows that are right, and that are wrong."""
    strip = log.strip()
    ink = ink_of(strip.grey)
    rows, found = strip.scan_rows(np.arange(len(ink), dtype=float)), []
    for tracer, stroke in zip(
        tracers(segment(segmenter, ink), ink, (False, True)).values(), log.strokes, strict=True
    ):
        error = curve_error(
            trace_alone(tracer).place, np.interp(rows, np.arange(len(stroke.shape)), stroke.shape)
        )
        wrong = error.coverage * np.nan_to_num(error.gross)
        found.append((error.coverage - wrong, wrong))
    return found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--logs", type=int, default=3, help="of each kind")
    flags = options.parse_args()
    # The rescue reads the batch norms, which `load_unet` folds away.
    unet, wells = trainable_unet(flags.model or "dice").eval(), Wells(flags.data, "test")
    print(describe(validate(unet, draw_logs(range(10**7, 10**7 + 240), "cpu"), 16)))
    segmenters = {
        "One pass": wrap_segmenter(unet, n_views=0),
        "flip_shift": wrap_segmenter(unet),
        "rescue": selecttta.wrap(
            unet, task="segmentation", channels=1, views="rescue", tile=(320, None), halo=16
        ),
    }
    rows = []
    for harm in (faded, bled, photograph) if flags.logs else ():
        logs = [harm(wells.solid_and_dashed(seed, 0.3), seed) for seed in range(flags.logs)]
        shares = (np.mean([errors(log, each) for log in logs], axis=(0, 1)) for each in segmenters.values())
        rows.append([harm.__name__, *(f"{right:.1%}, {wrong:.2%}" for right, wrong in shares)])
    print_table(["Right, wrong", *segmenters], rows)


if __name__ == "__main__":
    main()
