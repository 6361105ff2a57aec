"""Time beside ttach and MONAI: the same model, views and threads, taking turns in one run.

python -m benchmarks.vision.speed photos --data DATA
python -m benchmarks.vision.speed small --data DATA --weights unet.safetensors
python -m benchmarks.vision.speed large --data DATA --weights unet.safetensors
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
import ttach
from torch import nn

import selecttta
from benchmarks.vision import unet as vision_unet
from benchmarks.vision.ttach_views import Zoom
from selecttta.io.render import format_table

TILE = 256


def channels_last(model):
    """The model in the memory layout that the wrapper uses for views, which ttach's users could add."""
    return lambda images: model(images.clone(memory_format=torch.channels_last))


def race(runners, batches):
    """Each runner's seconds in all, and its outputs. They take turns, so that drift hits all alike."""
    seconds, outputs = dict.fromkeys(runners, 0.0), {name: [] for name in runners}
    for batch in batches:
        for name, run in runners.items():
            start = time.perf_counter()
            outputs[name].append(run(batch))
            seconds[name] += time.perf_counter() - start
    return seconds, {name: torch.cat(parts) for name, parts in outputs.items()}


def photos(arguments):
    from transformers import pipeline

    from benchmarks.vision import photos as vision_photos

    classifier = pipeline("image-classification", model=vision_photos.MODEL)
    read = selecttta.wrap(classifier).engine.adapter.read
    conditions = vision_photos.CONDITIONS
    chosen = vision_photos.photos(arguments.data, "test")[: arguments.count]
    images = [
        vision_photos.degraded(path, conditions[n % len(conditions)]) for n, (path, _) in enumerate(chosen)
    ]
    batches = torch.stack([read(image).pixels for image in images]).split(4)
    model, wrap = (
        classifier.model,
        partial(selecttta.wrap, classifier.model, task="image-classification", views="flip_zoom"),
    )
    default, stta, mean = wrap(), wrap(adaptive=False), wrap(adaptive=False, aggregate="mean")
    views = ttach.Compose([ttach.HorizontalFlip(), Zoom([1, 1.1, 1.2, 1.3])])
    peer = ttach.ClassificationTTAWrapper(lambda batch: model(batch).logits.softmax(1), views)
    runners = {
        "one pass": lambda batch: model(batch).logits.softmax(1),
        "default": lambda batch: default(batch).logits.softmax(1),
        "ttach": peer,
    }
    exhaustive = {
        "ttach": peer,
        "ttach, channels last": ttach.ClassificationTTAWrapper(channels_last(peer.model), views),
        "adaptive=False, mean": lambda batch: mean(batch).logits.softmax(1),
        "adaptive=False, STTA": lambda batch: stta(batch).logits.softmax(1),
    }
    race(runners, batches[:1])
    rows = [["method", "photos", "ms per photo", "speed beside ttach"]]
    # Without a gate the cost does not depend on the photo, so a few are enough.
    for group, part in ((runners, batches), (exhaustive, batches[:3])):
        seconds, outputs = race(group, part)
        count = sum(map(len, part))
        for name, spent in seconds.items():
            rows.append([name, str(count), f"{1e3 * spent / count:.0f}", f"{seconds['ttach'] / spent:.2f}x"])
    print(format_table(rows))
    print(
        f"mean differs from ttach by {(outputs['ttach'] - outputs['adaptive=False, mean']).abs().max():.1e}"
    )


def small(arguments):
    """Cheap models, where the wrapper's own work shows."""
    torch.manual_seed(0)
    unet, images = vision_unet.load(arguments.weights), vision_unet.slices(arguments.data, "test")[0]
    layers = [vision_unet.block(3, 16), nn.MaxPool2d(2), vision_unet.block(16, 32), nn.AdaptiveAvgPool2d(1)]
    cnn = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 10)).eval()
    cases = [
        ("U-Net", unet, images[:2], 2),
        ("U-Net", unet, images[:8, :, :64, :64], 20),
        ("U-Net", unet, images[:1, :, :64, :64], 30),
        ("4-layer classifier", cnn, torch.rand(128, 3, 32, 32), 20),
        ("4-layer classifier", cnn, torch.rand(1, 3, 32, 32), 100),
        ("one 1x1 convolution", nn.Conv2d(1, 2, 1), images[:2], 10),
    ]
    rows = [["model", "batch", "ttach ms", "ttach, channels last", "mean", "STTA", "largest difference"]]
    for name, model, batch, repeats in cases:
        task = "image-classification" if model is cnn else "segmentation"
        kind = ttach.ClassificationTTAWrapper if model is cnn else ttach.SegmentationTTAWrapper
        peer = kind(nn.Sequential(model, nn.Softmax(1)), ttach.aliases.d4_transform())
        wrap = partial(selecttta.wrap, model, task=task, views="d4", adaptive=False)
        runners = {"ttach": peer, "last": kind(channels_last(peer.model), peer.transforms)}
        runners |= {way: nn.Sequential(wrap(aggregate=way), nn.Softmax(1)) for way in ("mean", "stta")}
        race(runners, [batch])
        seconds, outputs = race(runners, [batch] * repeats)
        times = [f"{1e3 * spent / repeats:.1f}" for spent in seconds.values()]
        difference = (outputs["ttach"] - outputs["mean"]).abs().max()
        rows.append([name, "x".join(map(str, batch.shape)), *times, f"{difference:.0e}"])
    print(format_table(rows))


def large_run(method, side, arguments):
    """Seconds, the growth of the process's peak memory in MB, and a part of the output."""
    from monai.inferers import sliding_window_inference

    torch.set_grad_enabled(False)
    model = vision_unet.load(arguments.weights)
    image = vision_unet.slices(arguments.data, "test")[0][:1].repeat(1, 1, side // 512, side // 512)
    views = {"views": "d4", "aggregate": "mean", "adaptive": False} if "d4" in method else {"n_views": 0}
    ours = selecttta.wrap(model, task="segmentation", tile=TILE, **views)
    peer = ttach.SegmentationTTAWrapper(model, ttach.aliases.d4_transform()) if "d4" in method else model

    def run(image):
        if method.startswith("MONAI"):
            return sliding_window_inference(image, (TILE, TILE), 2, peer, overlap=0.25, mode="gaussian")
        return (
            sum(int(band.mask.sum()) for band in ours.stream(image[0])) if "stream" in method else ours(image)
        )

    run(image[..., :TILE, :TILE])
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    output = run(image)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    error = "-"
    if method in ("MONAI", "wrapper"):
        error = (
            f"{(output[..., :448, :448] - model(image[..., :512, :512])[..., :448, :448]).abs().max():.0e}"
        )
    return [method, f"{side}x{side}", f"{seconds:.1f}", f"{(peak - before) / 1024:.0f}", error]


def large(arguments):
    jobs = [(method, 4096) for method in ("MONAI", "wrapper", "stream")]
    jobs += [("stream", 1024), ("MONAI + ttach d4", 1024), ("wrapper, d4", 1024)]
    rows = [["method", "image", "seconds", "added peak MB", "logits differ from untiled by"]]
    for job in jobs:
        # A process each, as a peak can only be read once.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(process.submit(large_run, *job, arguments).result())
    print(format_table(rows))


if __name__ == "__main__":
    parts = {"photos": photos, "small": small, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", required=True)
    parser.add_argument("--weights", help="from vision_unet.py")
    parser.add_argument("--count", type=int, default=200, help="how many photos to time")
    given = parser.parse_args()
    torch.set_grad_enabled(False)
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}, numpy {np.__version__}")
    parts[given.part](given)
