"""Label the `text` column of Parquet files on Ray: python ray_parquet.py IN OUT [MODEL]

It joins the cluster that RAY_ADDRESS names, or starts a local one.
"""

import sys

import ray

import selecttta


def label_parquet(source, target, model=None, workers=2, predictor=selecttta.Predictor):
    ray.data.read_parquet(source).map_batches(
        predictor,
        fn_constructor_kwargs={"model": model, "column": "text"},
        batch_size=256,
        compute=ray.data.ActorPoolStrategy(size=workers),
    ).write_parquet(target)


if __name__ == "__main__":
    label_parquet(*sys.argv[1:])
