"""The default on tweets and long reviews, and which of its figures finds its errors."""

import random

import numpy as np
from sklearn.metrics import roc_auc_score
from transformers import pipeline

import selecttta
from benchmarks.text.common import (
    SST2_MODEL,
    change,
    fixed_and_broken,
    parser,
    quoted_half,
    read_split,
    through_cache,
)
from selecttta.io import format_table

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TWEETS = ("vader_tweets", "tweets_emoji", "tweeteval")
LONG = ("imdb_long", "polarity_long")
SIGNS_OF_ERROR = {
    "mixed score": lambda each: -each.probabilities.max(),
    "one-pass score": lambda each: -each.original_probabilities.max(),
    "agreement": lambda each: -each.agreement if each.n_views else -1,
    "changed": lambda each: each.changed,
}


def is_right(predictions, labels):
    return np.array([each.label.lower() for each in predictions]) == np.array(labels)


def gains(wrap, data, names, alone):
    """`alone` holds the settings that give the copies all the weight."""
    rows = [["set", "inputs", "one pass", "copies alone", "fixed / broken", "default", "fixed / broken"]]
    rows[0] += ["default - one pass", "passes"]
    results = {}
    for name in names:
        texts, labels = quoted_half(data, name)
        runs = [wrap(**each).explain(texts, truncation=True) for each in ({"n_views": 0}, alone, {})]
        results[name] = [*(is_right(run, labels) for run in runs), [each.passes for each in runs[-1]]]
    results["pooled"] = np.hstack(list(results.values()))
    for name, (one, *others, passes) in results.items():
        row = [name, str(len(one)), f"{100 * one.mean():.1f}"]
        for right in others:
            row += [f"{100 * right.mean():.1f}", fixed_and_broken(right, one)]
        rows.append([*row, change(others[-1], one, digits=1), f"{np.mean(passes):.2f}"])
    print(format_table(rows), end="\n\n", flush=True)


def finding_errors(wrap, data):
    """The AUROC of each figure, for the errors that remain in the default's answers."""
    rows = [["set", "errors", *SIGNS_OF_ERROR]]
    for name in ("sst2", "sst2_typos", "uci_amazon", *TWEETS, *LONG):
        texts, labels = quoted_half(data, name)
        predictions = wrap().explain(texts, truncation=True)
        wrong = ~is_right(predictions, labels)
        areas = (roc_auc_score(wrong, list(map(sign, predictions))) for sign in SIGNS_OF_ERROR.values())
        rows.append([name, str(wrong.sum()), *(f"{area:.2f}" for area in areas)])
    print(format_table(rows), flush=True)


def reranking(data, count=60):
    """A query is the start of a news item. One document has the item among five others, and one lacks it."""
    items, rng, pairs = read_split(data, "ag_news")[0], random.Random(0), []
    for item in items[:count]:
        documents = rng.sample([item, *rng.sample(items[count:], 5)], 6), rng.sample(items[count:], 6)
        pairs += [{"text": " ".join(item.split()[:8]), "text_pair": " ".join(each)} for each in documents]
    reranker = selecttta.wrap(pipeline("text-classification", model=RERANKER))
    predictions = reranker.explain(pairs, truncation=True, max_length=128)
    scores = np.array([(each.original_probabilities[0], each.probabilities[0]) for each in predictions])
    one, ours = (scores[::2] > scores[1::2]).T
    print(f"right document first, of {count}: {one.sum()} in one pass, {ours.sum()} by default", end=", ")
    print(f"{change(ours, one, digits=1)}, {np.mean([each.passes for each in predictions]):.2f} passes")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=("tweets", "long", "errors", "pairs"))
    arguments = options.parse_args()
    with through_cache(pipeline("text-classification", model=SST2_MODEL), arguments.cache) as wrap:
        if arguments.only in (None, "tweets"):
            gains(wrap, arguments.data, TWEETS, {"n_views": 1, "alpha": 0})
        if arguments.only in (None, "long"):
            gains(wrap, arguments.data, LONG, {"alpha": 0})
        if arguments.only in (None, "errors"):
            finding_errors(wrap, arguments.data)
    if arguments.only in (None, "pairs"):
        reranking(arguments.data)
