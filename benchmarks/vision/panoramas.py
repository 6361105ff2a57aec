"""Accuracy on panoramas whose subject lies at one end, beyond the processor's centre crop.

python -m benchmarks.vision.panoramas --data DATA
"""

import argparse

from PIL import Image
from sklearn.datasets import load_sample_image
from transformers import pipeline

import selecttta
from benchmarks.vision.rescue import photos
from selecttta.io import format_table


def panorama(path, end):
    """Three photos long. The rest is a lake and the sky above it."""
    photo = Image.open(path).convert("RGB")
    scenery = Image.fromarray(load_sample_image("china.jpg")[60:280, 380:]).resize(
        (3 * photo.width, photo.height)
    )
    scenery.paste(photo, (2 * photo.width * end, 0))
    return scenery


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--photos", type=int, default=30)
    arguments = parser.parse_args()
    chosen, model = (
        photos(arguments.data, "test")[: arguments.photos],
        pipeline("image-classification", model="microsoft/resnet-50"),
    )
    rows = [["views", "photos", "right with one pass", "right", "passes"]]
    for views in ("rescue", "five_crop"):
        answers = selecttta.wrap(model, views=views).explain(
            [panorama(path, n % 2) for n, (path, _) in enumerate(chosen)]
        )
        pairs = list(zip(answers, (truth for _, truth in chosen), strict=True))
        plain = sum(answer.original_probabilities.argmax() == truth for answer, truth in pairs)
        right = sum(answer.probabilities.argmax() == truth for answer, truth in pairs)
        passes = sum(answer.passes for answer in answers) / len(pairs)
        rows.append([views, str(len(pairs)), str(plain), str(right), f"{passes:.1f}"])
    print(format_table(rows))
