"""The default around classifiers trained on the user's own texts, and on text that it should leave alone."""

import functools
import itertools
import random
import re
from collections import Counter, defaultdict

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from symspellpy import SymSpell, Verbosity
from transformers import AutoModel, AutoTokenizer

import selecttta
from benchmarks.text.common import change, fixed_and_broken, parser, quoted_half, read_split
from benchmarks.text.damage import damaged
from selecttta.io import format_table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TASK = "text-classification"
_EMOJI = {"joy": "😂😊😍🎉😎🙌", "sadness": "😭😢💔😞😔🥀", "anger": "😡😤🤬👿🙄🔪"}
_embeddings = {}


@functools.cache
def _encoder():
    return AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).eval()


@torch.inference_mode()
def embed(texts):
    tokenizer, model = _encoder()
    new = sorted(set(texts) - _embeddings.keys(), key=len)
    for batch in (new[start : start + 32] for start in range(0, len(new), 32)):
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        summed = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        _embeddings.update(zip(batch, torch.nn.functional.normalize(summed).numpy(), strict=True))
    return np.array([_embeddings[text] for text in texts])


def fitted(features, texts, labels):
    return make_pipeline(features, LogisticRegression(C=10, max_iter=300)).fit(texts, labels)


def symspell(training_texts):
    """The rival: each unseen word of four letters or more becomes the nearest training word."""
    speller = SymSpell()
    for word, count in Counter(re.findall("[a-z]+", " ".join(training_texts).lower())).items():
        speller.create_dictionary_entry(word, count)

    def nearest(match):
        return speller.lookup(match[0].lower(), Verbosity.TOP, 2, include_unknown=True)[0].term

    return lambda text: re.sub("[A-Za-z]{4,}", nearest, text)


def on_own_words(data):
    results = defaultdict(list)
    for name in ("hint3_curekart", "banking77", "hinglish"):
        training, (texts, labels) = read_split(data, name, "train"), quoted_half(data, name)
        respelt = list(map(symspell(training[0]), texts))
        words, embeddings = (
            fitted(TfidfVectorizer(), *training),
            fitted(FunctionTransformer(embed), *training),
        )
        for kind, model, reference in (
            ("TF-IDF", words, None),
            ("MiniLM, reference", embeddings, training[0]),
            ("MiniLM", embeddings, None),
        ):
            wrapped = selecttta.wrap(model, task=TASK, reference=reference)
            right = np.array([model.predict(texts), model.predict(respelt), wrapped.predict(texts)]) == labels
            results[kind, name].append(right)
            results[kind, "pooled"].append(right)
    rows = [["model", "set", "inputs", "one pass", "SymSpell", "default", "default - one pass"]]
    for key in sorted(results):
        one, rival, ours = np.hstack(results[key])
        counts = (fixed_and_broken(each, one) for each in (rival, ours))
        rows.append([*key, str(len(one)), f"{100 * one.mean():.1f}", *counts, change(ours, one, digits=1)])
    print(format_table(rows), end="\n\n", flush=True)


def on_jargon(data):
    for part, texts in (
        ("quoted half", quoted_half(data, "bc5cdr")[0]),
        ("all", read_split(data, "bc5cdr")[0]),
    ):
        repairs = selecttta.repair(texts)
        edits = [
            f"{each.original[start:end]} > {new}" for each in repairs for start, end, new, _ in each.edits
        ]
        print(f"bc5cdr, {part}: {sum(bool(each.edits) for each in repairs)} of {len(texts)} respelt: {edits}")


def on_confidence(data):
    """A repair is right if the clean sentence holds every word that it put in."""
    results, clean = [], quoted_half(data, "sst2")[0]
    for name in ("sst2_typos", "sst2_misspelt"):
        for found, meant in zip(selecttta.repair(quoted_half(data, name)[0]), clean, strict=True):
            if found.edits:
                is_right = all(
                    re.search(rf"\b{re.escape(edit.replacement)}\b", meant) for edit in found.edits
                )
                results.append((found.confidence, is_right))
    confidence, right = np.array(results).T
    for low, high in itertools.pairwise((0, 0.5, 0.9, 0.99, 1.01)):
        chosen = (low <= confidence) & (confidence < high)
        print(f"confidence from {low}: {chosen.sum()} texts, mean {confidence[chosen].mean():.3f}", end=", ")
        print(f"right {right[chosen].mean():.3f}")


def messy_sets(data):
    """Sets whose labels lie in the mess alone, made from clean sentences, and one of real tweets."""
    sentences, rng = read_split(data, "sst2", "train")[0][:1600], random.Random(0)

    def link(text):
        return f"{text} http://{rng.choice(text.split())}{rng.randrange(99)}.biz/{rng.randrange(999)}"

    spoilers = {
        "links": link,
        "misspellings": lambda text: damaged(text, rng.choice(["leet", "typos", "stretched"])),
    }
    for name, spoil in spoilers.items():
        labels = [rng.choice(["ham", "spam"]) for _ in sentences]
        texts = [
            spoil(text) if label == "spam" else text for text, label in zip(sentences, labels, strict=True)
        ]
        yield f"spam by {name}", texts, labels
    labels = [rng.choice(list(_EMOJI)) for _ in sentences]
    texts = [f"{text} {rng.choice(_EMOJI[label])}" for text, label in zip(sentences, labels, strict=True)]
    yield "emotion by emoji", texts, labels
    yield "tweets_emoji", *read_split(data, "tweets_emoji")


def on_mess_as_signal(data):
    """Each model is wrapped as it is, and as a function that hides its vectorizer."""
    rows = [["set", "features", "inputs", "one pass", "estimator", "function, reference", "function"]]
    for name, texts, labels in messy_sets(data):
        half = len(texts) // 2
        for kind, features in {
            "words": TfidfVectorizer(),
            "words and signs": TfidfVectorizer(token_pattern=r"\w+|\S"),
            "characters": TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4)),
        }.items():
            model = fitted(features, texts[:half], labels[:half])
            hidden = functools.partial(type(model).predict_proba, model)
            answers = [
                model.predict_proba(texts[half:]),
                selecttta.wrap(model).predict_proba(texts[half:]),
                selecttta.wrap(hidden, task=TASK, reference=texts[:half])(texts[half:]),
                selecttta.wrap(hidden, task=TASK)(texts[half:]),
            ]
            one, *others = (model.classes_[each.argmax(1)] == labels[half:] for each in answers)
            counts = (fixed_and_broken(each, one) for each in others)
            rows.append([name, kind, str(len(one)), f"{100 * one.mean():.1f}", *counts])
    print(format_table(rows), end="\n\n", flush=True)


PARTS = {
    "own-words": on_own_words,
    "mess": on_mess_as_signal,
    "jargon": on_jargon,
    "confidence": on_confidence,
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS)
    arguments = options.parse_args()
    for part in [arguments.only] if arguments.only else PARTS:
        PARTS[part](arguments.data)
