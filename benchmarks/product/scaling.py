"""Ten times the input, streamed through each task's default: how time and peak memory grow.

The models cost almost nothing, so that they hide no growth of ours. The peak is read from /proc.
"""

import itertools
import multiprocessing
import tempfile
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch import nn

import selecttta
from benchmarks.product import hollow
from benchmarks.product.clocked import peak_megabytes
from benchmarks.text.common import parser, read_split, timed
from benchmarks.text.damage import damaged
from benchmarks.vision import rescue, unet
from selecttta.io import format_table


def sentences(data):
    """Each comes once, and one in four has typos."""
    texts = read_split(data, "subj", "train")[0] + read_split(data, "sst2", "train")[0]
    return (text if at % 4 else damaged(text, "typos") for at, text in enumerate(texts))


def streamed(wrapped, inputs, **keywords):
    return lambda count: wrapped((each for each in itertools.islice(inputs, count)), **keywords)


def texts(data, task="text-classification", **keywords):
    return streamed(selecttta.wrap(hollow.text_pipeline(task)), sentences(data), **keywords)


def repairs(data):
    unused, folder = sentences(data), tempfile.TemporaryDirectory()

    def run(count):
        (path := Path(folder.name, "texts.txt")).write_text("\n".join(itertools.islice(unused, count)))
        return selecttta.repair(source=path)

    return run


def photos(data):
    paths = itertools.cycle(path for path, _ in rescue.photos(data, "test"))
    return streamed(selecttta.wrap(hollow.photo_pipeline()), map(str, paths))


def masks(data):
    image, model = unet.slices(data, "test")[0][0], unet.UNet(1, 2, (4, 4))
    model(image[None])  # Its batch norms learn the image, so that the rescue has them to read.
    wrapped, tall = selecttta.wrap(model.eval(), task="segmentation", tile=256), image.repeat(1, 66, 2)
    return lambda rows: wrapped.stream(tall[:, :rows])


def keypoints(data):
    wrapped = selecttta.wrap(nn.Conv2d(1, 4, 3, padding=1), task="keypoints")
    images = (torch.rand(1, 64, 64) for _ in itertools.count())
    return streamed(selecttta.Wrapper(wrapped.engine).outcomes, images)


CASES = {
    "Texts": (texts, 1000),
    "Entities": (partial(texts, task="token-classification", aggregation_strategy="simple"), 300),
    "Zero-shot texts": (partial(texts, task="zero-shot-classification", candidate_labels="good, bad"), 600),
    "Texts for `repair`": (repairs, 1000),
    "Photos": (photos, 32),
    "Rows of a mask": (masks, 3072),
    "Images with keypoints": (keypoints, 512),
}


def measure(name, data):
    make, count = CASES[name]
    run, figures = make(data), []
    for size in (count // 2, count, 10 * count):
        seconds, _ = timed(lambda size=size: deque(run(size), maxlen=0))
        figures.append((seconds, peak_megabytes()))
    _, (seconds, peak), (longer, higher) = figures
    return [
        name,
        str(count),
        f"{seconds:.2f}",
        f"{longer / seconds:.1f}x",
        str(peak),
        f"{higher / peak:.2f}x",
    ]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    arguments, rows = options.parse_args(), [["input", "count", "seconds", "for ten times", "peak MB", "and"]]
    for case in arguments.only:
        # A process each, as a peak never falls.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(process.submit(measure, case, arguments.data).result())
    print(format_table(rows))
