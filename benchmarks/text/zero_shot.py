"""Accuracy and time of facebook/bart-large-mnli as a zero-shot classifier, plain and wrapped."""

import numpy as np
from transformers import pipeline

import selecttta
from benchmarks.text.common import parser, read_split, timed
from benchmarks.text.damage import damaged
from benchmarks.text.memo import remember
from selecttta.evaluation.paired import compare
from selecttta.io import format_table

MODEL = "facebook/bart-large-mnli"
SIZES = {"tweet_emotion": (150, 30), "ag_news": (80, 30)}  # as written, and with typos
GATE = 0.2  # wordings for the closest calls only, as any more cost too much to be a default
TIMED = {"tweet_emotion": 12, "ag_news": 4}


def answers(wrapped, texts, labels, truths):
    """`[2, texts]`: whether one pass is right and whether the wrapper is."""
    found = wrapped.explain(texts, labels)
    right = [
        [each.original_label == truth, each.label == truth]
        for each, truth in zip(found, truths, strict=False)
    ]
    return np.array(right, dtype=float).T


def row(name, views, right, cost):
    [change] = compare(right[1], right[0])
    accuracies = (f"{100 * each.mean():.1f}" for each in right)
    interval = f"{100 * change.mean:+.1f} [{100 * change.low:+.1f}, {100 * change.high:+.1f}]"
    return [name, views, str(right.shape[1]), *accuracies, interval, f"{change.rose} / {change.fell}", cost]


def counted_tokens(plain):
    """A list that gets the size of each batch from now on."""
    tokens = []
    plain.model.register_forward_pre_hook(
        lambda _, __, inputs: tokens.append(int(inputs["attention_mask"].sum())), with_kwargs=True
    )
    return tokens


def accuracy(plain, data, view_sets):
    rows = [["text", "views", "inputs", "one pass", "wrapped", "change", "fixed / broken", "tokens"]]
    tokens = counted_tokens(plain)
    for views in view_sets:
        wrapped, one_pass = (
            selecttta.wrap(plain, views=views.split("+"), gate=GATE),
            selecttta.wrap(plain, n_views=0),
        )
        for state in ("as written", "typos")[: 1 + ("wordings" not in views)]:
            pooled = []
            for name, (clean, with_typos) in SIZES.items():
                texts, truths = read_split(data, name)
                labels = sorted(set(truths))
                texts = (
                    [damaged(text, state) for text in texts[:with_typos]]
                    if state == "typos"
                    else texts[:clean]
                )
                tokens.clear()
                one_pass(texts, labels)
                first = sum(tokens)
                pooled.append(answers(wrapped, texts, labels, truths))
                rows.append(row(f"{name}, {state}", views, pooled[-1], f"{sum(tokens) / first - 1:.2f}x"))
                print(*rows[-1], sep=" | ", flush=True)
            rows.append(row(f"both, {state}", views, np.hstack(pooled), ""))
    print(format_table(rows))


def times(plain, data):
    """The two take turns, with one call for each text."""
    wrapped, tokens = selecttta.wrap(plain), counted_tokens(plain)
    for classify in (plain, wrapped):
        classify("a frist call loads teh word lists 🙂 #WarmUp", ["one"])
    for name, count in TIMED.items():
        texts, truths = read_split(data, name)
        labels, seconds, read = sorted(set(truths)), np.zeros(2), np.zeros(2)
        for text in texts[:count]:
            for at, classify in enumerate((plain, wrapped)):
                tokens.clear()
                seconds[at] += timed(classify, text, labels)[0]
                read[at] += sum(tokens)
        ratios = f"{seconds[1] / seconds[0]:.2f}x the time for {read[1] / read[0]:.2f}x the tokens"
        print(f"{name}: {seconds[0] / count:.2f} s a text plain; wrapped, {ratios}", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--views", nargs="+", default=["readable"], help="such as readable+wordings")
    arguments.add_argument("--times", action="store_true", help="measure times in place of accuracy")
    options = arguments.parse_args()
    plain = pipeline("zero-shot-classification", model=MODEL)
    if options.times:
        times(plain, options.data)
    else:
        remember(plain.model, options.cache)
        accuracy(plain, options.data, options.views)


if __name__ == "__main__":
    main()
