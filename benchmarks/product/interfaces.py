"""Each feature through each interface, beside its do-it-yourself peer and one plain pass."""

import inspect
import tempfile
from functools import partial

import numpy as np
import torch

import selecttta
from benchmarks.product import peers
from benchmarks.product.clocked import forward_clock
from benchmarks.product.commands import commands
from benchmarks.text.common import DoItYourself, parser, read_split, timed
from benchmarks.text.damage import damaged
from benchmarks.vision import photos as vision_photos
from benchmarks.vision import unet as vision_unet
from benchmarks.welllog.cases import print_table

METHODS = ("One pass", "Do-it-yourself", "Wrapper", "`explain`")


def text_methods(pipe):
    """A call for each of METHODS, warmed up."""
    wrapped, peer = selecttta.wrap(pipe), DoItYourself(pipe)
    ours = (partial(call, truncation=True) for call in (wrapped, wrapped.explain))
    return warmed([partial(peers.plain_texts, pipe), peer, *ours], ["a gorgeuos warm-up"])


def photo_methods(photo):
    pipe = peers.load("image-classification")
    wrapped = selecttta.wrap(pipe)
    by_hand = (partial(peers.label_photos, pipe, tta=tta) for tta in (False, True))
    return warmed([*by_hand, wrapped, wrapped.explain], [photo])


def mask_methods(weights):
    unet = vision_unet.load(weights)
    wrapped = selecttta.wrap(unet, task="segmentation", tile=256)
    by_hand = (partial(peers.masks, unet, tta=tta) for tta in (False, True))
    # Through `forward`, or the clock would take the wrapper for the model.
    return warmed([*by_hand, wrapped.forward, wrapped.explain], torch.rand(1, 1, 64, 64))


def warmed(calls, inputs):
    for call in calls:
        call(inputs)
    return calls


def photos(data, count, damage=("clean",)):
    paths = [path for path, _ in vision_photos.photos(data, "test")[-count:]]
    return [vision_photos.degraded(path, damage[index % len(damage)]) for index, path in enumerate(paths)]


def latency(arguments):
    """One input per call, in ms: the median, and in brackets the 99th percentile.

    Do-it-yourself gets a fifth of the calls. With so few, the percentile is close to the slowest.
    """
    tweets, pictures = read_split(arguments.data, "tweeteval")[0][:100], photos(arguments.data, 30)
    patches = (
        vision_unet.slices(arguments.data, "test")[0][..., :192, :192].unfold(2, 64, 64).unfold(3, 64, 64)
    )
    for_text = text_methods(peers.load("text-classification"))
    cases = [
        ("Tweets", for_text, tweets),
        ("Tweets with typos", for_text, [damaged(tweet, "typos") for tweet in tweets[:50]]),
        ("Photos", photo_methods(pictures[0]), pictures),
        ("Masks, 64 x 64", mask_methods(arguments.weights), patches.reshape(-1, 1, 64, 64)),
    ]
    rows = []
    for kind, calls, inputs in cases:
        rows.append([kind, str(len(inputs))])
        for method, call in zip(METHODS, calls, strict=True):
            count = len(inputs) // 5 if method == "Do-it-yourself" else len(inputs)
            times = [1000 * timed(call, inputs[index : index + 1])[0] for index in range(count)]
            rows[-1].append("{:.1f} ({:.1f})".format(*np.percentile(times, (50, 99))))
    return ["Input", "Calls", *METHODS], rows


def throughput(arguments):
    """Many inputs per call, in ms per input. Do-it-yourself is timed on a few, and scaled by length."""
    data, for_text = arguments.data, text_methods(peers.load("text-classification"))
    tweets, reviews = (read_split(data, name)[0] for name in ("tweeteval", "imdb_original"))
    for_photos, for_masks = photo_methods(*photos(data, 1)), mask_methods(arguments.weights)
    slices = vision_unet.slices(data, "test")[0]
    cases = [
        ("Tweets", for_text, tweets[-256:], 8),
        ("Tweets with typos", for_text, [damaged(text, "typos") for text in tweets[-384:-256]], 8),
        ("IMDb reviews", for_text, reviews[-32:], 1),
        ("IMDb with typos", for_text, [damaged(text, "typos") for text in reviews[-40:-32]], 1),
        ("Photos", for_photos, photos(data, 32), 4),
        ("Dark, blurred or noisy photos", for_photos, photos(data, 24, vision_photos.CONDITIONS[1:]), 4),
        ("Masks, 64 x 64", for_masks, slices[:8, :, :64, :64].contiguous(), 8),
        ("Masks, 1024 x 1024", for_masks, slices[:1].repeat(1, 1, 2, 2), 1),
    ]
    rows = []
    for kind, (plain, peer, wrapped, explain), inputs, few in cases:
        sizes = [len(each) if isinstance(each, str) else 1 for each in inputs]
        one_pass, by_hand = (
            timed(plain, inputs)[0],
            timed(peer, inputs[:few])[0] * sum(sizes) / sum(sizes[:few]),
        )
        with forward_clock() as clock:
            ours, _ = timed(wrapped, inputs)
        explained, predictions = timed(explain, inputs)
        times = (f"{1000 * seconds / len(inputs):.1f}" for seconds in (one_pass, by_hand, ours, explained))
        passes = np.mean([each.passes for each in predictions])
        rows.append([kind, str(len(inputs)), *times, f"{passes:.2f}", f"{clock['inside'] / ours:.0%}"])
    return ["Input", "Count", *METHODS, "Passes", "Wrapper's time in the model"], rows


def ablation(arguments):
    """A sweep of 2,400 settings on 100 sentences with its report, against one exhaustive run, in seconds."""
    pipe = peers.load("text-classification")
    texts, labels = (part[:100] for part in read_split(arguments.data, "sst2"))
    selecttta.wrap(pipe, preset="paper")("a short warm-up")
    once, _ = timed(selecttta.wrap(pipe, preset="paper", n_views=32), texts)
    with tempfile.TemporaryDirectory() as out:
        options = {"targets": labels, "model": pipe, "n_views": range(1, 33), "out": out}
        swept, again = (timed(selecttta.ablate, texts, **options)[0] for _ in range(2))
    figures = [f"{once:.1f}", f"{swept:.1f}", f"{swept / once:.2f}x", f"{again:.1f}"]
    return ["One 32-view run", "`ablate`", "Ratio", "From its cache"], [figures]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, throughput, commands, ablation)}
    options = parser(__doc__)
    options.add_argument("--weights", required=True, help="from benchmarks.vision.unet")
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = options.parse_args()
    for name in arguments.only:
        print(f"## {name}\n\n{inspect.getdoc(parts[name])}\n", flush=True)
        print_table(*parts[name](arguments))
