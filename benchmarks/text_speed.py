"""The fast path beside do-it-yourself TTA: throughput, passes, and the label changes that it keeps."""

import numpy as np
from scipy.stats import binomtest
from transformers import pipeline

import selecttta
from common import SST2_MODEL, DoItYourself, parser, read_split, through_cache, timed
from selecttta.tables import format_table

POOL = ("sst2", "sst2_typos", "advglue_sst2", "tweeteval")
CHANGES_WANTED = 100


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


def pooled_sets(data):
    yield from ((name, read_split(data, name)[0]) for name in POOL)
    # Few labels change on sentiment data. The model doubts these questions, so they fill the pool.
    questions = read_split(data, "trec_coarse", "train")[0]
    for start in range(0, len(questions), 500):
        yield f"trec from {start}", questions[start : start + 500]


def fidelity(wrap, data):
    fast, exhaustive = (wrap("paper", adaptive=flag) for flag in (True, False))
    total = kept = 0
    for name, texts in pooled_sets(data):
        pairs = list(zip(exhaustive.explain(texts), fast.explain(texts), strict=True))
        same = [full.label == quick.label for full, quick in pairs if full.changed]
        extra = sum(quick.changed and not full.changed for full, quick in pairs)
        passes = np.mean([quick.passes for _, quick in pairs])
        print(
            f"{name}: {sum(same)} of {len(same)} kept, {extra} extra, {passes:.2f} passes/input", flush=True
        )
        total, kept = total + len(same), kept + sum(same)
        if total >= CHANGES_WANTED:
            break
    low, high = binomtest(kept, total).proportion_ci(method="wilson")
    print(f"pooled: {kept} of {total} = {kept / total:.1%} (95% interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=("throughput", "fidelity"))
    options.add_argument("--slow-inputs", type=int, default=872)
    arguments = options.parse_args()
    classifier = pipeline("text-classification", model=SST2_MODEL)
    if arguments.only != "fidelity":
        throughput(classifier, read_split(arguments.data, "sst2")[0], arguments.slow_inputs)
    if arguments.only != "throughput":
        with through_cache(classifier, arguments.cache) as wrap:
            fidelity(wrap, arguments.data)
