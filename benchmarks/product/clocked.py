"""Runs a module as a program, and writes its time in the model and its peak memory to clock.json.

    python clocked.py MODULE ARGUMENT...

The peak is read from /proc, so this needs Linux.
"""

import json
import re
import runpy
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

WITHOUT_A_MODEL = {"--help", "plugins", "preview", "thumbnail"}


@contextmanager
def forward_clock():
    """Yields when the first forward pass began, and the seconds spent in outermost ones."""
    from torch import nn

    # Not by global hooks, under which no batch norm is folded.
    clock, call, depth = {"first": None, "inside": 0.0}, nn.Module.__call__, 0

    def clocked(module, *arguments, **keywords):
        nonlocal depth
        depth, start = depth + 1, time.time()
        clock["first"] = clock["first"] or start
        try:
            return call(module, *arguments, **keywords)
        finally:
            depth -= 1
            clock["inside"] += 0 if depth else time.time() - start

    nn.Module.__call__ = clocked
    try:
        yield clock
    finally:
        nn.Module.__call__ = call


def peak_megabytes():
    """ru_maxrss would start at the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


if __name__ == "__main__":
    del sys.argv[0]
    with nullcontext({}) if sys.argv[1] in WITHOUT_A_MODEL else forward_clock() as clock:
        try:
            runpy.run_module(sys.argv[0], run_name="__main__")
        finally:
            peak = peak_megabytes()
            Path("clock.json").write_text(json.dumps({**clock, "end": time.time(), "peak": peak}))
