"""What the text benchmarks share: the data, the do-it-yourself peer and a stopwatch."""

import argparse
import random
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import selecttta
from selecttta.assembly import with_settings
from selecttta.evaluation.cache import cached
from selecttta.evaluation.paired import compare

SST2_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, required=True, help="the folder that holds text/NAME/SPLIT.tsv")
    result.add_argument("--cache", type=Path, default=Path("out/text-cache.sqlite"))
    return result


def read_split(data, name, split=None):
    """Inputs and labels of a set, shuffled. Without `split`, its validation or test split."""
    folder = data / "text" / name
    path = folder / f"{split}.tsv" if split else next(p for p in folder.glob("*.tsv") if p.stem != "train")
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n")[1:] if line]
    random.Random(0).shuffle(rows)
    inputs = [row[0] if len(row) == 2 else {"text": row[0], "text_pair": row[1]} for row in rows]
    return inputs, [row[-1] for row in rows]


@contextmanager
def through_cache(pipe, path):
    """Yield a `wrap` for `pipe` whose outputs are kept at `path`. For accuracy only, never for times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with cached(selecttta.wrap(pipe, n_views=0).engine, path, probe="a probe") as engine:
        yield lambda preset="default", **changes: engine.adapter.wrapper(
            with_settings(engine, preset, **changes)
        )


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


class DoItYourself:
    """Mean TTA as a user would write it: nlpaug views and one batched pipeline call per input."""

    def __init__(self, pipe, n_views=16):
        from nlpaug.augmenter import char, word

        self.pipe, self.per_augmenter = pipe, n_views // 4
        # The four augmenters that work on word level or below without a download.
        self.augmenters = [
            word.RandomWordAug("swap", aug_p=0.1),
            word.RandomWordAug("delete", aug_p=0.1),
            word.SpellingAug(aug_p=0.1),
            char.KeyboardAug(aug_word_p=0.1, aug_char_max=1),
        ]

    def __call__(self, texts):
        random.seed(0)
        np.random.seed(0)
        return np.array([self.one(text) for text in texts])

    def views(self, text):
        copies = [text] * self.per_augmenter
        return [text, *(view for each in self.augmenters for view in each.augment(copies))]

    def one(self, text):
        return np.mean(self.scores(text), axis=0)

    def scores(self, text):
        views = self.views(text)
        results = self.pipe(views, batch_size=len(views), top_k=None, truncation=True)
        labels = self.pipe.model.config.id2label.values()
        scores = [{entry["label"]: entry["score"] for entry in result} for result in results]
        return [[score[label] for label in labels] for score in scores]


def quoted_half(data, name, split=None):
    """The second half of a shuffled set. The default's rules and weights were chosen on the first."""
    inputs, labels = read_split(data, name, split)
    return inputs[len(inputs) // 2 :], labels[len(inputs) // 2 :]


def change(values, baseline, scale=100, digits=2):
    [found] = compare(np.asarray(values, float), np.asarray(baseline, float))
    mean, low, high = (f"{scale * each:+.{digits}f}" for each in found[:3])
    return f"{mean} [{low}, {high}]"


def fixed_and_broken(right, was_right):
    return f"{np.sum(right > was_right)} / {np.sum(right < was_right)}"
