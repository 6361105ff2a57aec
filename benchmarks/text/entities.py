"""Entity F1 of dslim/bert-base-NER, in one pass and wrapped, on news in several states and on posts.

The constants of the casing were chosen on the first half of the news, the first half of WNUT-17's training
set and the first 300 posts of its development set. This script scores the rest.
"""

import random

import numpy as np
from transformers import pipeline

import selecttta
from benchmarks.text.common import parser
from benchmarks.text.damage import damaged
from benchmarks.text.memo import remember
from selecttta.io import format_table
from selecttta_text.entities.annotations import true_spans
from selecttta_text.entities.files import read_passages

MODEL = "dslim/bert-base-NER"
WNUT_TYPES = {"person": "PER", "location": "LOC", "corporation": "ORG", "group": "ORG"}
STATES = {
    "as written": lambda word: word,
    "lower case": str.lower,
    "capitals": str.upper,
    "headline": lambda word: word[:1].upper() + word[1:],
}


def sentences(data, name, start, count):
    """Words and tags, drawn from those after `start`. A fraction counts from the length of the file."""
    records = read_passages(str(data / "entities" / f"{name}.conll"), labelled=True)
    rest = records[start if start >= 1 else int(start * len(records)) :]
    random.Random(0).shuffle(rest)
    return [(record.input, record.target) for record in rest[:count]]


def counts(found, true, kinds):
    claimed = {(each["start"], each["end"], each["entity_group"]) for each in found}
    claimed = {span for span in claimed if kinds is None or span[2] in kinds.values()}
    true = true if kinds is None else {(*ends, kinds[kind]) for *ends, kind in true if kind in kinds}
    return claimed, true


def score(wrapped, examples, kinds=None):
    """Per sentence: twice the right entities and the claimed plus the true, for one pass and wrapped."""
    tallies, fixed, broken = [], 0, 0
    predictions = wrapped.explain([words for words, _ in examples], is_split_into_words=True)
    for (_, tags), each in zip(examples, predictions, strict=True):
        truth = true_spans(tags, each.content, ())
        (before, true), (after, _) = (
            counts(found, truth, kinds) for found in (each.original_entities, each.entities)
        )
        tallies.append([(2 * len(found & true), len(found) + len(true)) for found in (before, after)])
        fixed += len((before ^ true) - (after ^ true))
        broken += len((after ^ true) - (before ^ true))
    return np.array(tallies), fixed, broken, [each.passes for each in predictions]


def f1(tallies):
    """`[1 + draws, 2]`: on all the sentences, then on bootstrap draws that every state shares."""
    draws = np.random.default_rng(0).integers(len(tallies), size=(2000, len(tallies)))
    sums = np.concatenate([tallies.sum(0)[None], tallies[draws].sum(1)])
    return 100 * sums[..., 0] / sums[..., 1]


def with_interval(values, form):
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:{form}} [{low:{form}}, {high:{form}}]"


def row(name, result, as_written=None):
    tallies, fixed, broken, passes = result
    before, after = f1(tallies).T
    back = "" if as_written is None else with_interval(100 * (after - before) / (as_written - before), ".0f")
    figures = f"{before[0]:.1f}", f"{after[0]:.1f}", with_interval(after - before, "+.1f"), back
    return [name, str(len(tallies)), *figures, f"{fixed} / {broken}", f"{np.mean(passes):.2f}"]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--news", type=int, default=400, help="how many sentences of news")
    arguments.add_argument("--posts", type=int, default=709, help="how many posts of each set")
    options = arguments.parse_args()
    plain = pipeline("token-classification", model=MODEL)
    remember(plain.model, options.cache)
    wrapped = selecttta.wrap(plain)
    news = sentences(options.data, "conll2003_dev", 0.5, options.news)
    rows = [["text", "sentences", "one pass", "wrapped", "change", "% back", "fixed / broken", "passes"]]

    def add(name, result, as_written=None):
        rows.append(row(name, result, as_written))
        print(*rows[-1], sep=" | ", flush=True)

    written = None
    for state, change in STATES.items():
        result = score(wrapped, [(list(map(change, words)), tags) for words, tags in news])
        add(f"news, {state}", result, written)
        if written is None:
            written = f1(result[0])[:, 0]
            cased = [n for (words, _), n in zip(news, result[3], strict=True) if not "".join(words).isupper()]
            print(f"{cased.count(1)} of {len(cased)} sentences that are not all capitals took one pass")
    add(
        "WNUT-17 development",
        score(wrapped, sentences(options.data, "wnut17_dev", 300, options.posts), WNUT_TYPES),
    )
    typos = [(damaged(" ".join(words), "typos").split(" "), tags) for words, tags in news]
    add("news, typos", score(wrapped, typos))
    add(
        "WNUT-17 training",
        score(wrapped, sentences(options.data, "wnut17_train", 0.5, options.posts), WNUT_TYPES),
    )
    print(format_table(rows))


if __name__ == "__main__":
    main()
