"""Error per curve by loss, passes and mixing, on clean renders and phone photos of real LAS curves."""

import numpy as np
import torch
from scipy.ndimage import grey_opening
from torch import nn

from benchmarks.welllog.cases import Wells, interval, parser, print_table
from selecttta_welllog import curve_error, load_unet, wrap_segmenter
from selecttta_welllog.choose.curves import trace_alone, tracers
from selecttta_welllog.choose.tracer import Tracer
from selecttta_welllog.cut.strip import ink_of
from selecttta_welllog.segment.segmenter import Maps, segment
from selecttta_welllog.synthetic import GeneratedLog, photograph

MIXING = {
    "mean": {"aggregate": "mean"},
    "STTA": {"aggregate": "stta"},
    "recall-leaning": {"aggregate": "recall"},
    "unregistered": {"aggregate": "mean", "register": False},
}
FIXED = {"Dice": [(2, "mean"), (4, "mean"), *((8, name) for name in MIXING)], "Tversky": [(8, "mean")]}
RAW_INK = "raw ink, no U-Net"
PHOTO_WEAR = 0.3


class Remembering(nn.Module):
    """Runs each view once, however many methods ask for it. `tap` passes on the features that STTA uses."""

    def __init__(self, unet: nn.Module) -> None:
        super().__init__()
        self.unet, self.tap, self.answers = unet, nn.Identity(), {}

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        keys = [hash(image.numpy().tobytes()) for image in batch]
        for key, image in zip(keys, batch, strict=True):
            if key not in self.answers:
                features = []
                with self.unet.middle.register_forward_hook(lambda *call, to=features: to.append(call[-1])):
                    self.answers[key] = self.unet(image[None]), features[0]
        logits, features = map(torch.cat, zip(*map(self.answers.get, keys), strict=True))
        self.tap(features)
        return logits


def methods(models: dict[str, Remembering]) -> dict:
    found = {}
    for loss, model in models.items():
        options = {f"{loss}, 1 pass": {"n_views": 0}, f"{loss}, default": {}}
        for passes, name in FIXED[loss]:
            fixed = {"n_views": passes - 1, "adaptive": False}
            options[f"{loss}, {passes} passes, {name}"] = fixed | MIXING[name]
        found |= {name: wrap_segmenter(model, features="tap", **chosen) for name, chosen in options.items()}
    return found


def raw_ink(ink: np.ndarray) -> Maps:
    """Ink without long straight runs. It cannot tell the styles apart: see `places`."""
    grid = np.maximum(grey_opening(ink, (61, 1)), grey_opening(ink, (1, 61)))
    strokes = (ink - grid).astype(float)
    strokes = (255 * strokes / max(np.percentile(strokes, 99.5), 1)).clip(0, 255).astype(np.uint8)
    return Maps(strokes, np.zeros_like(strokes), 0)


def places(log: GeneratedLog, segmenters: dict) -> dict[str, tuple[np.ndarray, float]]:
    """Each method's [curve, scan row] places, and its passes per tile."""
    strip = log.strip()
    ink, rows = ink_of(strip.grey), strip.strip_rows(np.arange(len(log.left), dtype=float))
    found = {}
    for name, segmenter in [*segmenters.items(), (RAW_INK, None)]:
        if segmenter:
            maps = segment(segmenter, ink)
            traces = [trace_alone(tracer) for tracer in tracers(maps, ink, (False, True)).values()]
        else:
            # The tracer is told one point of each curve, a help that the U-Net does not get.
            maps, row = raw_ink(ink), len(log.left) // 2
            points = [
                strip.locate(row, log.left[row] + log.width * stroke.shape[row]) for stroke in log.strokes
            ]
            tracer = Tracer(maps.solid, maps.dashed, ink)
            traces = [trace_alone(tracer, [own], [other]) for own, other in (points, points[::-1])]
        found[name] = np.array([np.interp(rows, np.arange(len(ink)), t.place) for t in traces]), maps.passes
    return found


def measure(logs: list[GeneratedLog], models: dict[str, Remembering]) -> dict[str, np.ndarray]:
    """Each method's [log, curve, (MAE, coverage, passes)].

    MAE is over the rows that every registered U-Net method read, and the method itself.
    """
    segmenters, results = methods(models), {}
    for log in logs:
        found = places(log, segmenters)
        truth = np.array([stroke.shape for stroke in log.strokes])
        shared = ~np.isnan([found[name][0] for name in segmenters if "unregistered" not in name]).any(0)
        for name, (traced, passes) in found.items():
            errors = map(curve_error, traced, np.where(shared, truth, np.nan))
            coverage = np.mean(~np.isnan(traced), axis=1)
            results.setdefault(name, []).append(
                [(e.mae, c, passes) for e, c in zip(errors, coverage, strict=True)]
            )
        for model in models.values():
            model.answers.clear()
    return {name: np.array(entries) for name, entries in results.items()}


def report_default(photos: dict[str, np.ndarray]) -> None:
    one, default = (photos[f"Dice, {name}"] for name in ("1 pass", "default"))
    statistics = {
        "MAE of the default": lambda one, default: np.nanmean(default),
        "cut in the one-pass error": lambda one, default: 1 - np.nanmean(default) / np.nanmean(one),
    }
    rows = []
    for name, statistic in statistics.items():
        form = ".4f" if "MAE" in name else ".0%"
        rows.append([name])
        for curve in (0, 1):
            columns = [method[:, curve, 0] for method in (one, default)]
            low, high = interval(statistic, *columns)
            rows[-1].append(f"{statistic(*columns):{form}} ({low:{form}} to {high:{form}})")
    print_table(["On photos (95% interval)", "Solid", "Dashed"], rows)
    print(f"The default ran {default[:, 0, 2].mean():.1f} passes per tile on the photos.")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--split", choices=("tuning", "test"), default="test")
    options.add_argument("--logs", type=int, default=12)
    flags = options.parse_args()
    wells = Wells(flags.data, flags.split)
    weights = {"Dice": flags.model or "dice", "Tversky": "tversky"}
    models = {loss: Remembering(load_unet(path)) for loss, path in weights.items()}
    sets = {"Clean": [wells.solid_and_dashed(seed, 0) for seed in range(flags.logs)]}
    sets["Photo"] = [photograph(wells.solid_and_dashed(seed, PHOTO_WEAR), seed) for seed in range(flags.logs)]
    results = {kind: measure(logs, models) for kind, logs in sets.items()}
    rows = [
        [
            name,
            *(
                f"{mae:.4f} ({share:.1%})"
                for kind in sets
                for mae, share, _ in np.nanmean(results[kind][name], 0)
            ),
        ]
        for name in results["Photo"]
    ]
    print_table(["Method", *(f"{kind}, {style}" for kind in sets for style in ("solid", "dashed"))], rows)
    report_default(results["Photo"])


if __name__ == "__main__":
    main()
