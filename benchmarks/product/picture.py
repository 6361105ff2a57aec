"""The README's picture: chosen examples, with the answers that the models give.

python -m benchmarks.product.picture docs/gains.png
"""

import io
import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image
from transformers import pipeline

import selecttta
from benchmarks.text.common import SST2_MODEL
from benchmarks.vision.damage import KINDS

TEXTS = ["an exellent and beatiful flim", "no homework this weekend 😀 #sohappy"]
DAMAGE = [("turned", 2), ("blurred", 0)]
WRONG, RIGHT, QUIET = "#b3261e", "#1b6e3c", "#555555"


def leading_view(answer):
    return max(answer.views, key=lambda view: view.share)


def caption(figure, left, top, answer):
    for shift, title, label, colour in (
        (0, "One pass", answer.original_label, WRONG),
        (0.23, "Wrapped", answer.label, RIGHT),
    ):
        name = max(label.split(", "), key=len).lower()
        figure.text(left + shift, top, f"{title}: {name}", color=colour, weight="bold")


def main(path):
    figure = Figure(figsize=(10, 3.5))
    for left, text in zip((0.01, 0.52), TEXTS, strict=True):
        [answer] = selecttta.wrap(pipeline("text-classification", model=SST2_MODEL)).explain(text)
        figure.text(left, 0.93, f"Given: {text}")
        figure.text(left, 0.86, f"Read as: {leading_view(answer).content}", color=QUIET)
        caption(figure, left, 0.79, answer)
    classify = selecttta.wrap(pipeline("image-classification", model="microsoft/resnet-50"))
    for left, (kind, seed) in zip((0.01, 0.52), DAMAGE, strict=True):
        photo = Image.fromarray(load_sample_image("china.jpg")[:, :427]).resize((256, 256))
        [answer] = classify.explain(KINDS[kind](photo, np.random.default_rng(seed)))
        view = leading_view(answer)
        for shift, shown, title in ((0, answer, "Given"), (0.23, view, view.name.capitalize())):
            axes = figure.add_axes((left + shift, 0.1, 0.185, 0.53), anchor="W")
            axes.imshow(Image.open(io.BytesIO(shown.picture())))
            axes.set_axis_off()
            figure.text(left + shift, 0.65, title, color=QUIET if shift else "black")
        caption(figure, left, 0.03, answer)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
