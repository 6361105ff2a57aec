"""The fast path beside do-it-yourself TTA: throughput, passes, and the label changes that it keeps."""

from pathlib import Path

import numpy as np
from scipy.stats import binomtest
from transformers import pipeline

import selecttta
from benchmarks.text.common import SST2_MODEL, DoItYourself, parser, read_split, through_cache, timed
from benchmarks.text.damage import damaged
from benchmarks.text.finetune import EPOCHS
from selecttta.assembly import with_settings
from selecttta.evaluation.cache import cached
from selecttta.evaluation.study import open_study
from selecttta.io.render import format_table

POOL = ("sst2", "sst2_typos", "advglue_sst2", "tweeteval", "uci_amazon", "sst2_misspelt")


def throughput(pipe, texts, slow_inputs):
    """The two exhaustive methods are timed on the first `slow_inputs` of the shuffled texts."""
    plain = ("plain pipeline, batch_size=16", lambda batch: pipe(batch, batch_size=16), 1, texts)
    peer = ("do-it-yourself, 16 views", DoItYourself(pipe), 17, texts[:slow_inputs])
    ours = [
        (name, selecttta.wrap(pipe, **options).explain, None, texts[:count])
        for name, options, count in [
            ("n_views=0", {"n_views": 0}, None),
            ("default", {}, None),
            ("paper, adaptive=True", {"preset": "paper", "adaptive": True}, None),
            ("paper, adaptive=False", {"preset": "paper"}, slow_inputs),
        ]
    ]
    results = []
    for name, run, passes, batch in [peer, plain, *ours]:
        run(["a gorgeuos warm-up, neither good nor bad", "it is what it is"])
        seconds, output = timed(run, batch)
        passes = passes or np.mean([prediction.passes for prediction in output])
        # Per character, so that a part of the set stands for the whole of it.
        whole = seconds * sum(map(len, texts)) / sum(map(len, batch))
        results.append((name, len(batch), passes, 1000 * whole / len(texts)))
    rows = [["method", "inputs", "passes/input", "ms/input", "x do-it-yourself", "cost in plain passes"]]
    for name, count, passes, ms in results:
        ratios = f"{results[0][3] / ms:.1f}", f"{ms / results[1][3]:.2f}"
        rows.append([name, str(count), f"{passes:.2f}", f"{ms:.1f}", *ratios])
    print(format_table(rows), flush=True)


def compare_paths(name, engine, inputs):
    """Print and return how many labels all 16 views change, and how many of those the fast path matches."""
    full, quick = (
        engine.adapter.wrapper(with_settings(engine, "paper", adaptive=flag)).explain(inputs)
        for flag in (False, True)
    )
    same = [one.label == other.label for one, other in zip(full, quick, strict=True) if one.changed]
    extra = sum(other.changed and not one.changed for one, other in zip(full, quick, strict=True))
    passes = np.mean([each.passes for each in quick])
    print(
        f"{name}: {len(inputs)} inputs, {sum(same)} of {len(same)} kept, {extra} extra, {passes:.2f} passes",
        flush=True,
    )
    return np.array([sum(same), len(same)])


def fidelity(pipe, arguments):
    """This model changes few labels, so the models of reproduce.py fill the pool."""
    with through_cache(pipe, arguments.cache) as wrap:
        counts = sum(compare_paths(name, wrap().engine, read_split(arguments.data, name)[0]) for name in POOL)
    print_pooled("DistilBERT", *counts)
    for task in EPOCHS:
        inputs, labels = (part[:500] for part in read_split(arguments.data, task))
        study = open_study(inputs, targets=labels, model=str(arguments.models / task))
        with cached(study.engine, arguments.reproduction / task / "cache.sqlite", study.probe) as engine:
            counts += compare_paths(task, engine, inputs)
            counts += compare_paths(f"{task} with typos", engine, [damaged(each, "typos") for each in inputs])
    print_pooled("all", *counts)


def print_pooled(name, kept, total):
    low, high = binomtest(kept, total).proportion_ci(method="wilson")
    print(f"{name}: {kept} of {total} = {kept / total:.1%} (95% interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=("throughput", "fidelity"))
    options.add_argument("--slow-inputs", type=int, default=872)
    options.add_argument("--models", type=Path, default=Path("out/models"))
    options.add_argument("--reproduction", type=Path, default=Path("out/reproduction"))
    arguments = options.parse_args()
    classifier = pipeline("text-classification", model=SST2_MODEL)
    if arguments.only != "fidelity":
        throughput(classifier, read_split(arguments.data, "sst2")[0], arguments.slow_inputs)
    if arguments.only != "throughput":
        fidelity(classifier, arguments)
