"""The commands' part of interfaces.py. Every run is a new process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.text.common import read_split
from benchmarks.text.damage import damaged
from benchmarks.vision import photos as vision_photos

HERE = Path(__file__).resolve().parent
HEADER = ["Command", "Input", "Seconds", "Do-it-yourself", "One pass", "Start-up", "In the model", "Peak MB"]


class Run(NamedTuple):
    line: str
    scale: float = 1
    """For a slow peer that runs on a sample: how many times larger the whole input is."""


def text_cases(data, work):
    def save(name, texts):
        (work / name).write_text("".join(text + "\n" for text in texts))
        return name

    plots = read_split(data, "subj", "train")[0]
    typos = [damaged(tweet, "typos") for tweet in read_split(data, "tweeteval")[0][-100:]]
    reviews = read_split(data, "imdb_original")[0][-20:]
    for size, texts, for_peer, for_plain in (
        ("1 text", plots[:1], 1, 1),
        ("200 texts", plots[:200], 20, 200),
        ("2,000 texts", plots[:2000], 20, 200),
        ("100 tweets with typos", typos, 10, 100),
        ("20 IMDb reviews", reviews, 2, 20),
    ):
        kind, length = "plots" if texts[0] == plots[0] else len(texts), len("".join(texts))
        runs = [
            Run(f"peers texts {save(f'{kind}-{n}.txt', texts[:n])} {how}", length / len("".join(texts[:n])))
            for n, how in ((for_peer, "tta"), (for_plain, ""))
        ]
        yield size, f"classify {save(f'{len(texts)}.txt', texts)} --out out.jsonl", *runs
        if len(texts) == 1:
            yield size, ("explain", texts[0]), *runs


def study_cases(data, work):
    pairs = zip(*read_split(data, "uci_amazon"), strict=True)
    rows = [f"{damaged(text, 'typos')}\t{label}\n" for text, label in pairs]
    for count in (10, 100):
        (work / f"{count}.tsv").write_text("".join(["text\tlabel\n", *rows[:count]]))
    for line in ("evaluate", "evaluate --preset paper", "tune --out tta.json", "ablate --out ablation{}"):
        for count in (10,) if "paper" in line else (10, 100):
            peer = Run(
                f"peers {line.split()[0]} 10.tsv tta", len("".join(rows[:count])) / len("".join(rows[:10]))
            )
            size = f"{count} texts with typos" + ", `paper`" * ("paper" in line)
            yield size, f"{line.format(count)} {count}.tsv", peer, Run(f"peers evaluate {count}.tsv")


def photo_cases(data, work):
    paths = [path for path, _ in vision_photos.photos(data, "test")[-100:]]
    for name, count in (("photos10", 10), ("photos100", 100), ("huge", 0)):
        (work / name).mkdir()
        for path in paths[:count]:
            shutil.copy(path, work / name)
    Image.open(paths[0]).resize((6000, 4000)).save(work / "huge/photo.jpg")
    for count in (10, 100):
        peers = Run("peers photos photos10 tta", count / 10), Run(f"peers photos photos{count}")
        yield f"{count} photos", f"classify photos{count} --out out.jsonl", *peers
    yield (
        "6000 x 4000 photo",
        "explain huge/photo.jpg",
        Run("peers photos huge tta"),
        Run("peers photos huge"),
    )


def mask_cases(data, work):
    membrane = np.array(Image.open(data / "images/membrane/images/25.png"))
    for count in (1, 10):
        Image.fromarray(np.tile(membrane, (count, 2))).save(work / f"{count}.png")
        peers = Run(f"peers segment {count}.png tta"), Run(f"peers segment {count}.png")
        yield (
            f"1024 x {512 * count}",
            f"segment {count}.png --model benchmarks.vision.unet:load --tile 256 --out masks",
            *peers,
        )


def log_cases(data, work):
    scans = (data / "welllog/scans").resolve()
    for name, scan in (
        ("scan.tif", "30-025-07268_0692.tif"),
        ("short.tif", "BXG57.tif"),
        ("long.tif", "AHB57.tif"),
    ):
        shutil.copy(scans / scan, work / name)
    ways = {
        "ours": "",
        "peer": "--n-views 0 --model benchmarks.product.peers:log_unet --outputs probabilities",
        "plain": "--n-views 0",
    }
    for count in (3000, 30000):
        ties = f"--depth 12000=0 --depth {12000 + count}={count // 10} --depth-unit ft"
        job = f"digitize scan.tif --track 350:740@33000 {ties} --curve GR:API:0:100 --out out.las"
        ours, *others = (f"{job} {flags} --save-settings {way}.json" for way, flags in ways.items())
        yield f"{count:,} rows", ours, *(Run(f"selecttta {line}") for line in others)
        if count == 3000:
            others = ("peer.json --model benchmarks.product.peers:log_unet", "plain.json")
            yield f"{count:,} rows", "replay ours.json", *(Run(f"selecttta replay {line}") for line in others)
    for size, name in (("1856 x 19,404", "short.tif"), ("2400 x 241,008", "long.tif")):
        yield size, f"preview {name} --out preview.png", None, Run(f"peers thumbnail {name}")


@cache
def measure(work, *words):
    """The run's clock, with its start and its seconds in all."""
    start = time.time()
    program = [sys.executable, HERE / "clocked.py", *words]
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
    if (run := subprocess.run(program, cwd=work, env=environment, capture_output=True, text=True)).returncode:
        sys.exit(f"{' '.join(words)} failed:\n{run.stderr}")
    return {"start": start, "seconds": time.time() - start} | json.loads((work / "clock.json").read_text())


def seconds_of(work, run):
    if run is None:
        return ""
    clock = measure(work, *run.line.split())
    if run.scale == 1:
        return f"{clock['seconds']:.1f}"
    return f"~{clock['seconds'] + (run.scale - 1) * (clock['end'] - clock['first']):.0f}"


def commands(arguments):
    """Start-up lasts until the first forward pass; the model's share is of the time after it.

    With ~, the script ran on a sample, and its time after start-up is scaled to the whole input.
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copy(arguments.weights, work / "unet.safetensors")
        cases = [("", "--help", None, None), ("", "plugins", None, None)]
        for make in (text_cases, study_cases, photo_cases, mask_cases, log_cases):
            cases += make(arguments.data, work)
        for size, line, *others in cases:
            words = line.split() if isinstance(line, str) else line
            clock = measure(work, "selecttta", *words)
            times = [f"{clock['seconds']:.1f}", *(seconds_of(work, run) for run in others)]
            model = ["", ""]
            if first := clock.get("first"):
                model = [f"{first - clock['start']:.1f}", f"{clock['inside'] / (clock['end'] - first):.0%}"]
            rows.append([f"`{words[0]}`", size, *times, *model, str(clock["peak"])])
    return HEADER, rows
