"""Time on a GPU beside do-it-yourself text TTA, ttach, MONAI and one plain pass.

python -m benchmarks.product.gpu text --data DATA --model out/models/sst2
python -m benchmarks.product.gpu photos --data DATA
python -m benchmarks.product.gpu masks --data DATA --model unet.safetensors
python -m benchmarks.product.gpu logs --data DATA
"""

import argparse
import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
import ttach
from torch import nn
from torch.nn import functional

import selecttta
from benchmarks.text.common import SST2_MODEL, DoItYourself, read_split
from benchmarks.vision import photos as vision_photos
from benchmarks.vision import unet as vision_unet
from benchmarks.vision.ttach_views import HorizontalShift, Zoom, channels_last
from selecttta.io.render import format_table
from selecttta_vision.files.images import Picture

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
FLIP_SHIFT = ttach.Compose([ttach.HorizontalFlip(), HorizontalShift([0, 2, 3, -3])])
SCAN = "welllog/scans/30-025-07268_0692.tif"


def one_by_one(run):
    return lambda inputs: [run(inputs[index : index + 1]) for index in range(len(inputs))]


def text(arguments, dtype):
    from transformers import pipeline

    pipe = pipeline(
        "text-classification", arguments.model or SST2_MODEL, device=arguments.device, dtype=dtype
    )
    peer, plain = DoItYourself(pipe), partial(pipe, batch_size=256)
    repair, paper = selecttta.wrap(pipe, views="repair"), selecttta.wrap(pipe, preset="paper")
    fast = selecttta.wrap(pipe, preset="paper", adaptive=True)

    def all_views_at_once(texts):
        results = plain([view for each in texts for view in peer.views(each)], top_k=None)
        first = [
            next(e["score"] for e in result if e["label"] == results[0][0]["label"]) for result in results
        ]
        return np.reshape(first, (len(texts), -1)).mean(1)

    clean, typos = (read_split(arguments.data, name)[0][: arguments.count] for name in ("sst2", "sst2_typos"))
    runners = {"plain pipeline": plain, "do-it-yourself": all_views_at_once, "paper": paper}
    runners |= {"paper, adaptive": fast, "repair": repair, "default": selecttta.wrap(pipe)}
    yield f"{len(clean)} sentences", clean, runners
    yield f"{len(typos)} with typos", typos, {name: runners[name] for name in ("repair", "default")}
    yield "one a call", clean[:30], {name: one_by_one(run) for name, run in runners.items()}


def photos(arguments, dtype):
    from transformers import pipeline

    name = arguments.model or vision_photos.MODEL
    classifier = pipeline("image-classification", name, device=arguments.device, dtype=dtype)
    read, conditions = selecttta.wrap(classifier).engine.adapter.read, vision_photos.CONDITIONS
    chosen = vision_photos.photos(arguments.data, "test")[: arguments.count]
    degraded = (
        vision_photos.degraded(path, conditions[n % len(conditions)]) for n, (path, _) in enumerate(chosen)
    )
    images, model = torch.stack([read(image).pixels for image in degraded]), classifier.model

    def plain(batch, model=model):
        return model(batch).logits.softmax(1)

    views = ttach.Compose([ttach.HorizontalFlip(), Zoom([1, 1.1, 1.2, 1.3])])
    runners = {
        "one pass": plain,
        "ttach": ttach.ClassificationTTAWrapper(plain, views),
        "ttach, channels last": ttach.ClassificationTTAWrapper(
            partial(plain, model=channels_last(model)), views
        ),
        "adaptive=False": selecttta.wrap(
            model, task="image-classification", views="flip_zoom", adaptive=False
        ),
        "adaptive": selecttta.wrap(model, task="image-classification", views="flip_zoom"),
        "default": selecttta.wrap(model, task="image-classification"),
    }
    yield f"{len(images)} photos", images, runners
    yield "one a call", images[:12], {name: one_by_one(run) for name, run in runners.items()}


def masks(arguments, dtype):
    from monai.inferers import sliding_window_inference

    model = vision_unet.load(arguments.model).to(arguments.device, dtype)
    image = torch.from_numpy(Picture(arguments.data / "images/membrane/images/25.png", 1)[:, :, :])
    image, plain = image.to(arguments.device, dtype)[None], nn.Sequential(model, nn.Softmax(1))
    wrap, peer = (
        partial(selecttta.wrap, model, task="segmentation", views="flip_shift"),
        ttach.SegmentationTTAWrapper(plain, FLIP_SHIFT),
    )
    runners = {
        "one pass": plain,
        "ttach": peer,
        "ttach, channels last": ttach.SegmentationTTAWrapper(channels_last(plain), FLIP_SHIFT),
        "mean": wrap(aggregate="mean", adaptive=False),
        "adaptive": wrap(),
        "default": selecttta.wrap(model, task="segmentation"),
    }
    count = min(arguments.count, 64)
    yield f"{count} of 512 x 512", image.repeat(count, 1, 1, 1), runners
    yield "one a call", image, runners
    tiled = partial(sliding_window_inference, roi_size=256, sw_batch_size=64, overlap=0.25, mode="gaussian")
    runners = {
        "MONAI, one pass": partial(tiled, predictor=model),
        "n_views=0": wrap(tile=256, n_views=0),
        "MONAI around ttach": partial(tiled, predictor=peer),
        "mean": wrap(tile=256, aggregate="mean", adaptive=False),
        "adaptive": wrap(tile=256),
    }
    side = int(count**0.5)
    yield f"{512 * side} x {512 * side} in tiles", image.repeat(1, 1, side, side), runners


def logs(arguments, dtype):
    from selecttta_welllog import load_unet, wrap_segmenter
    from selecttta_welllog.cut.strip import ink_of
    from selecttta_welllog.segment.segmenter import segment

    unet, rows = load_unet().to(arguments.device, dtype), 30_000
    job = {"track": "350:740@33000", "depth": {12000: 0, 12000 + rows: rows / 10}, "depth_unit": "ft"}
    digitized = selecttta.digitize(arguments.data / SCAN, curve="GR:API:0:100", model=unet, **job)
    ink = ink_of(digitized.tracks[0].strip.grey)
    plain = nn.Sequential(unet, nn.Softmax(1))

    def in_bands(model, ink):
        """Bands of 512 rows with a halo of 16, all in one batch."""
        strip = torch.from_numpy(ink).to(arguments.device).to(dtype) / 255
        bands = functional.pad(strip, (0, 0, 16, 16 + -len(ink) % 512)).unfold(0, 544, 512).transpose(1, 2)
        return (model(bands[:, None])[:, 1:, 16:-16] * 255).byte().cpu()

    runners = {
        "one pass": partial(in_bands, plain),
        "ttach": partial(in_bands, ttach.SegmentationTTAWrapper(plain, FLIP_SHIFT)),
        "default": partial(segment, wrap_segmenter(unet, styles=["solid"])),
    }
    yield (
        f"segmenting {len(ink):,} rows",
        [ink],
        {name: lambda inks, run=run: run(*inks) for name, run in runners.items()},
    )


def median_times(runners, inputs, rounds):
    """Seconds per runner. They take turns, after a round that is not counted."""
    seconds = defaultdict(list)
    for _ in range(1 + rounds):
        for name, run in runners.items():
            start = time.perf_counter()
            run(inputs)
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(spent[1:]) for name, spent in seconds.items()}


def main():
    parts = {part.__name__: part for part in (text, photos, masks, logs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", help="for masks, the weights from vision_unet.py")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--count", type=int, default=1000, help="the most inputs to time")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    cells = defaultdict(list)
    for dtype in arguments.dtypes:
        for case, inputs, runners in parts[arguments.part](arguments, DTYPES[dtype]):
            for name, seconds in median_times(runners, inputs, arguments.rounds).items():
                cells[case, name].append(f"{1e3 * seconds / len(inputs):.3f}")
    header = ["ms per input", "method", *arguments.dtypes]
    rows = [[*key, *times, *[""] * (len(arguments.dtypes) - len(times))] for key, times in cells.items()]
    print(format_table([header, *rows]))


if __name__ == "__main__":
    main()
