"""Time beside ttach and MONAI: the same model, views and threads, taking turns in one run.

python -m benchmarks.vision.speed photos --data DATA
python -m benchmarks.vision.speed masks --data DATA --weights unets
python -m benchmarks.vision.speed small --data DATA --weights unets
python -m benchmarks.vision.speed large --data DATA --weights unets
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import ttach
from torch import nn

import selecttta
from benchmarks.product.peers import flips
from benchmarks.vision import unet as vision_unet
from benchmarks.vision.intervals import interval
from benchmarks.vision.masks import dice
from benchmarks.vision.ttach_rescues import Rescues
from benchmarks.vision.ttach_views import channels_last
from selecttta.io.render import format_table
from selecttta_vision.models import routes

TILE = 256
DAMAGED = 44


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
    """Sound photos beside the plain pipeline, and damaged ones beside ttach with every view of the rescue."""
    from transformers import pipeline

    from benchmarks.vision import rescue

    classifier = pipeline("image-classification", model=arguments.model)
    wrapped, chosen = selecttta.wrap(classifier), rescue.photos(arguments.data, "test")[: arguments.count]
    tuned = channels_last(classifier.model)

    def in_ttach(images):
        def model(batch):
            pixels = classifier.image_processor(batch, return_tensors="pt")["pixel_values"]
            return tuned(pixels).logits.softmax(1)

        return ttach.ClassificationTTAWrapper(model, ttach.Compose([Rescues()]))(images).argmax(1)

    def numbered(run, **keywords):
        numbers = {label: number for number, label in classifier.model.config.id2label.items()}
        return lambda images: torch.tensor([numbers[each[0]["label"]] for each in run(images, **keywords)])

    plain = {"plain": numbered(classifier), "plain, batches of 4": numbered(classifier, batch_size=4)}
    ours = {"default": numbered(wrapped)}
    clean = [rescue.damaged(path, "clean") for path, _ in chosen]
    bad = [rescue.damaged(path, rescue.kind_for(at, 0)) for at, (path, _) in enumerate(chosen[:DAMAGED])]
    rows = [["photos", "count", "method", "right", "ms per photo", "time beside the first"]]
    for name, images, runners in (
        ("clean", clean, plain | ours),
        ("damaged", bad, ours | {"ttach": in_ttach}),
    ):
        race(runners, [images[:1]])
        seconds, answers = race(runners, [images[at : at + 4] for at in range(0, len(images), 4)])
        truth, first = (
            torch.tensor([label for _, label in chosen[: len(images)]]),
            seconds[next(iter(runners))],
        )
        for method, spent in seconds.items():
            figures = (
                int((answers[method] == truth).sum()),
                f"{1e3 * spent / len(images):.0f}",
                f"{spent / first:.2f}x",
            )
            rows.append([name, str(len(images)), method, *map(str, figures)])
    print(format_table(rows))


def masks(arguments):
    """The default on sound images, beside the mean of ttach's three flips."""
    rows = [["set", "images a call", "ttach ms", "default ms", "speed", "ttach's Dice gain", "the default's"]]
    for name, recipe in vision_unet.RECIPES.items():
        model = vision_unet.load(arguments.weights / f"{name}.safetensors", name)
        images, truths = vision_unet.slices(arguments.data, "test", name)
        images = recipe.normalised(images).contiguous()
        runners = {
            "ttach": flips(model),
            "default": selecttta.wrap(model, task="segmentation"),
            "one pass": model,
        }
        for count in (1, 4):
            race(runners, [images[:count]])
            seconds, outputs = race(runners, images.split(count))
            theirs, own, plain = (
                np.array(
                    [
                        dice(*pair, recipe.classes)
                        for pair in zip(each.max(1).indices.numpy(), truths.numpy(), strict=True)
                    ]
                )
                for each in outputs.values()
            )
            times = [f"{1e3 * seconds[method] / len(images):.0f}" for method in ("ttach", "default")]
            speed = f"{seconds['ttach'] / seconds['default']:.2f}x"
            rows.append(
                [name, str(count), *times, speed, interval(theirs - plain, 2), interval(own - plain, 2)]
            )
    print(format_table(rows))


def small(arguments):
    """Cheap models, where the wrapper's own work shows."""
    torch.manual_seed(0)
    unet, images = (
        vision_unet.load(arguments.weights / "membrane.safetensors"),
        vision_unet.slices(arguments.data, "test")[0],
    )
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
    model = vision_unet.load(arguments.weights / "membrane.safetensors")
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
    parts = {"photos": photos, "masks": masks, "small": small, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", required=True)
    parser.add_argument(
        "--weights", type=Path, help="the folder of SET.safetensors from benchmarks.vision.unet"
    )
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--count", type=int, default=200, help="how many clean photos to time")
    parser.add_argument("--float32", action="store_true", help="as on a processor without bfloat16")
    given = parser.parse_args()
    if given.float32:
        routes._has_bfloat16 = lambda: False
    torch.set_grad_enabled(False)
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}, numpy {np.__version__}")
    parts[given.part](given)
