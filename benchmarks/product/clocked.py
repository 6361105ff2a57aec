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
    from torch.nn.modules import module as hooks

    clock, starts = {"first": None, "inside": 0.0}, []

    def enter(module, inputs):
        starts.append(time.time())
        clock["first"] = clock["first"] or starts[0]

    def leave(module, inputs, output):
        start = starts.pop()
        clock["inside"] += 0 if starts else time.time() - start

    with (
        hooks.register_module_forward_pre_hook(enter),
        hooks.register_module_forward_hook(leave, always_call=True),
    ):
        yield clock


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
