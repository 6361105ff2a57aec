"""Each feature through each interface, beside its peer and one plain pass, at 1x and 10x size."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import selecttta
from common import SST2_MODEL, DoItYourself, parser, read_split, timed
from damage import damaged
from selecttta.tables import format_table

PLAIN_SCRIPT = f"""
import sys, transformers
texts = open(sys.argv[1]).read().splitlines()
print(transformers.pipeline("text-classification", model="{SST2_MODEL}")(texts, batch_size=16))
"""


@contextmanager
def forward_clock():
    """Yields when the first forward pass began, and the seconds spent in outermost ones."""
    clock, starts = {"first": None, "inside": 0.0}, []

    def enter(module, inputs):
        starts.append(time.time())
        clock["first"] = clock["first"] or starts[0]

    def leave(module, inputs, output):
        start = starts.pop()
        clock["inside"] += 0 if starts else time.time() - start

    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(enter),
        hooks.register_module_forward_hook(leave, always_call=True),
    ):
        yield clock


def load(task, name):
    from transformers import pipeline

    return pipeline(task, model=name)


def latency(arguments):
    """One input per call."""
    text, photo = load("text-classification", SST2_MODEL), load("image-classification", "microsoft/resnet-50")
    tweets = read_split(arguments.data, "tweeteval")[0][:101]
    photos = [str(path) for path in sorted((arguments.data / "images/photos/images").iterdir())[-31:]]
    default = selecttta.wrap(text)
    cases = [
        ("tweets", "plain pipeline", text, tweets),
        ("tweets", "do-it-yourself", DoItYourself(text).one, tweets[:16]),
        ("tweets", "wrapper", default, tweets),
        ("tweets", "explain", default.explain, tweets),
        ("tweets", "paper, adaptive", selecttta.wrap(text, preset="paper", adaptive=True), tweets),
        ("tweets with typos", "wrapper", default, [damaged(tweet, "typos") for tweet in tweets]),
        ("photos", "plain pipeline", photo, photos),
        ("photos", "wrapper", selecttta.wrap(photo), photos),
    ]
    default("a gorgeuos warm-up")
    rows = [["input", "method", "calls", "median ms", "99th percentile ms"]]
    for kind, method, call, inputs in cases:
        times = [1000 * timed(call, given)[0] for given in inputs][1:]
        rows.append(
            [kind, method, str(len(times)), *(f"{each:.0f}" for each in np.percentile(times, (50, 99)))]
        )
    print(format_table(rows))


def throughput(arguments):
    """Many texts per call, in ms per text. The peer is timed on a few and scaled by length."""
    pipe = load("text-classification", SST2_MODEL)
    rows = [["input", "texts", "plain", "do-it-yourself", "wrapper", "explain", "passes", "in forward"]]
    wrapped, peer = selecttta.wrap(pipe), DoItYourself(pipe)
    wrapped("a gorgeuos warm-up"), peer(["a warm-up"])
    for name, count, few in (("tweeteval", 192, 8), ("imdb_original", 16, 1)):
        clean = read_split(arguments.data, name)[0][-2 * count :]
        for kind, texts in (
            (name, clean),
            (f"{name}, typos", [damaged(text, "typos") for text in clean[:count]]),
        ):
            plain, _ = timed(pipe, texts, batch_size=16, truncation=True)
            by_hand = timed(peer, texts[:few])[0] * sum(map(len, texts)) / sum(map(len, texts[:few]))
            with forward_clock() as clock:
                ours, _ = timed(wrapped, texts, truncation=True)
            explained, predictions = timed(wrapped.explain, texts, truncation=True)
            times = (f"{1000 * seconds / len(texts):.1f}" for seconds in (plain, by_hand, ours, explained))
            passes = np.mean([each.passes for each in predictions])
            rows.append([kind, str(len(texts)), *times, f"{passes:.2f}", f"{clock['inside'] / ours:.0%}"])
    print(format_table(rows))


def ablation(arguments):
    """A sweep of 2,400 settings and its report, against one exhaustive run."""
    pipe = load("text-classification", SST2_MODEL)
    texts, labels = (part[:100] for part in read_split(arguments.data, "sst2"))
    selecttta.wrap(pipe, preset="paper")("a short warm-up")
    once, _ = timed(selecttta.wrap(pipe, preset="paper", n_views=32), texts)
    with tempfile.TemporaryDirectory() as out:
        options = {"targets": labels, "model": pipe, "n_views": range(1, 33), "out": out}
        swept, again = (timed(selecttta.ablate, texts, **options)[0] for _ in range(2))
    print(f"one run {once:.1f} s; ablate {swept:.1f} s = {swept / once:.2f}x; from its cache {again:.1f} s")


def command_lines(data, weights, work):
    """Make the inputs in `work`, and yield each command with a word on its size."""
    texts, labels = read_split(data, "subj", "train")
    for count in (1, 200, 2000):
        (work / f"{count}.txt").write_text("".join(text + "\n" for text in texts[:count]))
        yield f"{count} texts", f"classify {count}.txt --out out.jsonl"
        if count < 2000:
            yield f"{count} texts", f"plain-script {count}.txt"
    yield "1 text", "explain wonderfull"
    texts, labels = read_split(data, "uci_amazon")
    rows = "".join(
        f"{damaged(text, 'typos')}\t{label}\n" for text, label in zip(texts[:50], labels, strict=False)
    )
    (work / "labelled.tsv").write_text("text\tlabel\n" + rows)
    for command in ("evaluate", "tune --out tta.json", "ablate --out ablation"):
        yield "50 texts", f"{command} labelled.tsv"
    for count in (10, 100):
        (work / f"photos{count}").mkdir()
        for photo in sorted((data / "images/photos/images").iterdir())[-count:]:
            shutil.copy(photo, work / f"photos{count}")
        yield f"{count} photos", f"classify photos{count} --out out.jsonl"
    shutil.copy(weights, work / "unet.safetensors")
    slice_ = np.array(Image.open(data / "images/membrane/images/25.png"))
    for count in (1, 10):
        Image.fromarray(np.tile(slice_, (count, 2))).save(work / f"{count}.png")
        yield f"1024 x {512 * count}", f"segment {count}.png --model vision_unet:load --tile 256 --out masks"
    for count in (3000, 30000):
        ties = f"--depth 12000=0 --depth {12000 + count}={count // 10} --depth-unit ft"
        scan = (data / "welllog/scans/30-025-07268_0692.tif").resolve()
        yield (
            f"{count} rows",
            f"digitize {scan} --track 350:740@33000 {ties} --curve GR:API:0:100 --out out.las",
        )


def commands(arguments):
    """Each in a new process. Start-up lasts until the first forward pass."""
    rows = [["command", "input", "seconds", "start-up", "in forward, after start-up", "peak MB"]]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
    with tempfile.TemporaryDirectory() as folder:
        lines = [("", "--help"), *command_lines(arguments.data, arguments.weights, Path(folder))]
        for size, line in lines:
            program = ["-m", "selecttta"] if line == "--help" else ["-c", "import product; product.child()"]
            start, quiet = time.time(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(
                [sys.executable, *program, *line.split()], cwd=folder, env=environment, **quiet
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, line
            rows.append(
                [line.split()[0], size, f"{time.time() - start:.2f}", "", "", str(usage.ru_maxrss // 1024)]
            )
            if line == "--help":
                rows[-1][-1] = ""  # A child's peak starts at its parent's.
                continue
            clock = json.loads((Path(folder) / "clock.json").read_text())
            rows[-1][3:5] = (
                f"{clock['first'] - start:.1f}",
                f"{clock['inside'] / (clock['end'] - clock['first']):.0%}",
            )
    print(format_table(rows))


def child():
    from selecttta.cli import main

    with forward_clock() as clock:
        if sys.argv[1] == "plain-script":
            del sys.argv[1]
            exec(PLAIN_SCRIPT)
        else:
            assert main() == 0
    Path("clock.json").write_text(json.dumps({**clock, "end": time.time()}))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, latency, throughput, ablation)}
    options = parser(__doc__)
    options.add_argument("--weights", required=True, help="from vision_unet.py")
    options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = options.parse_args()
    for name in arguments.only:
        print(f"\n{name}: {parts[name].__doc__}", flush=True)
        parts[name](arguments)
