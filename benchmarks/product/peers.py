"""What a user might write in place of each command: with TTA by hand, or as one plain pass.

    python peers.py SCRIPT INPUT [tta]

Each script imports only what it needs, because its start-up is timed too.
"""

import sys
from pathlib import Path

BAND, HALO = 256, 32


def load(task):
    from transformers import pipeline

    from selecttta_text.plugin import DEFAULT_MODEL
    from selecttta_vision.plugin import PHOTOS

    return pipeline(task, model=DEFAULT_MODEL if task == "text-classification" else PHOTOS.default_model)


def plain_texts(pipe, texts):
    """Batched, and sorted by length so that little is padded."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    results = pipe([texts[index] for index in order], batch_size=16, truncation=True)
    return [result["label"] for _, result in sorted(zip(order, results, strict=True))]


def label_texts(pipe, texts, tta):
    if not tta:
        return plain_texts(pipe, texts)
    from benchmarks.text.common import DoItYourself

    return [pipe.model.config.id2label[index] for index in DoItYourself(pipe)(texts).argmax(1)]


def label_photos(pipe, photos, tta):
    """The mean of ttach's eight flips and zooms, in channels-last memory."""
    if not tta:
        return [result[0]["label"] for result in pipe(photos, batch_size=4)]
    import torch
    import ttach
    from transformers.image_utils import load_image

    from benchmarks.vision.ttach_views import Zoom, channels_last

    views = ttach.Compose([ttach.HorizontalFlip(), Zoom([1, 1.1, 1.2, 1.3])])
    tuned = channels_last(pipe.model)
    model = ttach.ClassificationTTAWrapper(lambda batch: tuned(batch).logits.softmax(1), views)
    labels = []
    for start in range(0, len(photos), 4):
        batch = pipe.image_processor(list(map(load_image, photos[start : start + 4])), return_tensors="pt")
        with torch.inference_mode():
            labels += model(batch["pixel_values"]).argmax(1).tolist()
    return [pipe.model.config.id2label[index] for index in labels]


def flips_and_shifts(unet):
    """The mean of ttach's eight flips and shifts, which are the views of a well log."""
    import ttach
    from torch import nn

    from benchmarks.vision.ttach_views import HorizontalShift

    views = ttach.Compose([ttach.HorizontalFlip(), HorizontalShift([0, 2, 3, -3])])
    return ttach.SegmentationTTAWrapper(nn.Sequential(unet, nn.Softmax(1)), views).eval()


def flips(unet):
    """The mean of ttach's three flips and the original, in channels-last memory."""
    import ttach

    from benchmarks.vision.ttach_views import channels_last

    views = ttach.Compose([ttach.HorizontalFlip(), ttach.VerticalFlip()])
    tuned = channels_last(unet)
    return ttach.SegmentationTTAWrapper(lambda batch: tuned(batch).softmax(1), views)


def masks(unet, images, tta):
    """In bands with a halo, since a large image leaves the cache and runs slower."""
    import torch

    model, bands = flips(unet) if tta else unet, []
    for top in range(0, images.shape[2], BAND):
        halo = min(top, HALO)
        with torch.inference_mode():
            bands.append(model(images[:, :, top - halo : top + BAND + HALO])[:, :, halo : halo + BAND])
    return torch.cat(bands, 2).max(1).indices


def log_unet():
    """A factory for `digitize`, whose tracing has no peer: ttach takes the place of its TTA."""
    from selecttta_welllog import load_unet

    return flips_and_shifts(load_unet())


def read_labelled(file):
    rows = [line.split("\t") for line in Path(file).read_text().splitlines()[1:]]
    return [text for text, _ in rows], [label.upper() for _, label in rows]


def texts(file, tta):
    print(label_texts(load("text-classification"), Path(file).read_text().splitlines(), tta))


def photos(folder, tta):
    print(label_photos(load("image-classification"), sorted(map(str, Path(folder).iterdir())), tta))


def segment(file, tta):
    import numpy as np
    import torch
    from PIL import Image

    from benchmarks.vision import unet as vision_unet

    image = torch.from_numpy(np.array(Image.open(file)))[None, None] / 255
    Image.fromarray(masks(vision_unet.load(), image, tta)[0].byte().numpy()).save("mask.png")


def evaluate(file, tta):
    (given, labels), pipe = read_labelled(file), load("text-classification")
    for each in {False, tta}:
        print(each, sum(map(str.__eq__, label_texts(pipe, given, each), labels)) / len(labels))


def sweep(file, n_views):
    """Accuracy by count of views and weight of the original, from one run of the views."""
    import numpy as np

    from benchmarks.text.common import DoItYourself

    (given, labels), pipe = read_labelled(file), load("text-classification")
    scores = np.array(list(map(DoItYourself(pipe, n_views).scores, given)))
    targets = [pipe.model.config.label2id[label] for label in labels]
    for count in range(1, scores.shape[1]):
        for alpha in (0, 0.25, 0.5, 0.75, 0.9):
            mixed = alpha * scores[:, 0] + (1 - alpha) * scores[:, 1 : count + 1].mean(1)
            print(count, alpha, np.mean(mixed.argmax(1) == targets))


def thumbnail(file, _):
    """Less than `preview` does, which also finds the tracks."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None
    Image.open(file).convert("L").reduce(8).save("thumbnail.png")


if __name__ == "__main__":
    scripts = {script.__name__: script for script in (texts, photos, segment, evaluate, thumbnail)}
    scripts |= {"tune": lambda file, _: sweep(file, 16), "ablate": lambda file, _: sweep(file, 32)}
    scripts[sys.argv[1]](sys.argv[2], sys.argv[3:] == ["tta"])
