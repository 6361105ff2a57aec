"""Accuracy of the default on damaged and on clean text, beside one pass and the alternatives."""

import random

import numpy as np
from transformers import pipeline

from benchmarks.text.common import SST2_MODEL, DoItYourself, change, parser, read_split, through_cache
from benchmarks.text.damage import damaged
from selecttta.io.render import format_table

CLEAN = ("sst2", "uci_amazon", "tweeteval", "imdb_original")


def scores(wrapper, texts):
    return np.array([each.probabilities for each in wrapper.explain(texts, truncation=True)])


def right(probabilities, labels):
    return (probabilities.argmax(1) == (np.array(labels) == "positive")).astype(float)


def losses(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), (np.array(labels) == "positive").astype(int)])


def damaged_sets(data):
    clean, labels = read_split(data, "sst2")
    for name in ("sst2_typos", "sst2_misspelt"):
        yield name, *read_split(data, name)
    for kind in ("ocr", "look-alikes"):
        yield f"sst2, {kind}", [damaged(text, kind) for text in clean], labels
    yield "advglue_sst2", *read_split(data, "advglue_sst2")


def on_damaged_text(wrap, data):
    """The single repair is the default's likeliest copy, in place of the text."""
    plain, single = wrap(n_views=0), wrap(n_views=1, alpha=0.0)
    clean_texts, clean_labels = read_split(data, "sst2")
    clean = right(scores(plain, clean_texts), clean_labels).mean()
    rows = [
        [
            "set",
            "one pass",
            "single repair",
            "default",
            "won back",
            "default - one pass",
            "default - single",
            "passes",
        ]
    ]
    pooled = []
    for name, texts, labels in damaged_sets(data):
        answers = [scores(each, texts) for each in (plain, single, wrap())]
        one, repaired, ours = (right(each, labels) for each in answers)
        won_back = f"{(ours.mean() - one.mean()) / (clean - one.mean()):.0%}" if name[:4] == "sst2" else "-"
        passes = np.mean([each.passes for each in wrap().explain(texts)])
        accuracies = (f"{100 * each.mean():.2f}" for each in (one, repaired, ours))
        rows.append([name, *accuracies, won_back, change(ours, one), change(ours, repaired), f"{passes:.2f}"])
        pooled.append([repaired, ours, losses(answers[1], labels), losses(answers[2], labels)])
    repaired, ours, repaired_loss, our_loss = np.hstack(pooled)
    print(f"clean sst2: {100 * clean:.2f}\n{format_table(rows)}")
    print(f"pooled, default - single repair: accuracy {change(ours, repaired)}", end=", ")
    print(f"log loss {change(our_loss, repaired_loss, 1, 4)}\n", flush=True)


def on_clean_text(wrap, data):
    rows, pooled = (
        [["set", "inputs", "one pass", "default", "change", "log loss", "its change", "passes"]],
        [],
    )
    for name in (*CLEAN, "pooled"):
        if name != "pooled":
            texts, labels = read_split(data, name)
            predictions = wrap().explain(texts, truncation=True)
            before = np.array([each.original_probabilities for each in predictions])
            after = np.array([each.probabilities for each in predictions])
            figures = [score(each, labels) for score in (right, losses) for each in (before, after)]
            pooled.append([*figures, [each.passes for each in predictions]])
        one, ours, loss, our_loss, passes = np.hstack(pooled if name == "pooled" else pooled[-1:])
        accuracy = [f"{100 * one.mean():.2f}", f"{100 * ours.mean():.2f}", change(ours, one)]
        log_loss = [f"{loss.mean():.4f}", change(our_loss, loss, 1, 4)]
        rows.append([name, str(len(one)), *accuracy, *log_loss, f"{passes.mean():.3f}"])
    print(format_table(rows), end="\n\n", flush=True)


def random_edits(wrap, pipe, data, count):
    """The two methods that run 16 views of every input, on the first `count` of each shuffled set."""
    plain, peer = wrap(n_views=0), DoItYourself(pipe)
    rows = [["set", "inputs", "one pass", "do-it-yourself mean", "paper", "default"]]
    for name, texts, labels in damaged_sets(data):
        texts, labels = texts[:count], labels[:count]
        random.seed(0)
        np.random.seed(0)
        views = [view for text in texts for view in peer.views(text)]
        by_hand = scores(plain, views).reshape(len(texts), 17, 2).mean(1)
        answers = scores(plain, texts), by_hand, scores(wrap("paper"), texts), scores(wrap(), texts)
        rows.append([name, str(len(texts)), *(f"{100 * right(each, labels).mean():.2f}" for each in answers)])
    print(format_table(rows), flush=True)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=("repairs", "random-edits"))
    options.add_argument("--slow-inputs", type=int, default=872)
    arguments = options.parse_args()
    classifier = pipeline("text-classification", model=SST2_MODEL)
    with through_cache(classifier, arguments.cache) as wrap:
        if arguments.only != "random-edits":
            on_damaged_text(wrap, arguments.data)
            on_clean_text(wrap, arguments.data)
        if arguments.only != "repairs":
            random_edits(wrap, classifier, arguments.data, arguments.slow_inputs)
