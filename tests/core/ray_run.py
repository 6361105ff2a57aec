"""Runs the Ray example with two workers, one of which is killed in mid-run. See test_predictor.py."""

import os
import runpy
import signal
import socket
import sys
from pathlib import Path

import ray

import selecttta

example, folder = sys.argv[1], Path(sys.argv[2])
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []


class Doomed(selecttta.Predictor):
    batches = 0

    def __call__(self, batch):
        labelled = super().__call__(batch)
        self.batches += 1
        (folder / f"worker-{os.getpid()}").touch()
        if self.batches == 2 and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return labelled


ray.init(
    address="local",
    num_cpus=4,
    include_dashboard=False,
    _node_ip_address="127.0.0.1",
    object_store_memory=2**28,
)
label_parquet = runpy.run_path(example)["label_parquet"]
label_parquet(str(folder / "in"), str(folder / "out"), str(folder / "model"), predictor=Doomed)
ray.shutdown()
