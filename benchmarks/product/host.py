"""The host's share of a text run, which is nearly all of the time on a GPU. It needs no GPU."""

import gc

import numpy as np

import selecttta
from benchmarks.product.hollow import text_pipeline
from benchmarks.text.common import parser, read_split, timed
from selecttta.io import format_table
from selecttta_text.models import huggingface

SETS = {"uci_amazon": "Product reviews", "sst2": "Film reviews, in lower case", "sst2_typos": "With typos"}
COUNT, ROUNDS = 800, 5


def main(data):
    # The batches that a GPU gets.
    huggingface._tokens_per_batch = lambda device: 16384
    huggingface._PADDING_PER_BATCH["cpu"] = huggingface._PADDING_PER_BATCH["accelerator"]
    pipe = text_pipeline()
    wrapped = selecttta.wrap(pipe)
    wrapped(["a gorgeuos warm-up, with frnds"])
    gc.collect()
    gc.freeze()  # One walk over all that is imported would outweigh a round of either.
    rows = [["texts", "plain, ms", "at first sight", "seen before"]]
    for name, title in SETS.items():
        texts = read_split(data, name)[0][:COUNT]
        rounds = [(timed(pipe, texts, batch_size=256)[0], timed(wrapped, texts)[0]) for _ in range(ROUNDS)]
        plain, ours = np.array(rounds).T
        ratios = (f"{each / np.median(plain):.1f}x" for each in (ours[0], np.median(ours[1:])))
        rows.append([title, f"{1000 * np.median(plain) / len(texts):.2f}", *ratios])
    print(format_table(rows))


if __name__ == "__main__":
    main(parser(__doc__).parse_args().data)
