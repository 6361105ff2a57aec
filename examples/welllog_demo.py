"""Digitize a generated phone photo of a well log: python examples/welllog_demo.py OUT_DIR"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import selecttta
from selecttta_welllog import curve_error, write_bench
from selecttta_welllog.synthetic import Stroke, generate_log, photograph

ROWS, WIDTH = 1200, 600


def wiggle(rng: np.random.Generator, middle: float) -> np.ndarray:
    """Thick beds with thinner ones in them, in track widths."""
    layers = (
        size * np.interp(np.arange(ROWS), np.linspace(0, ROWS, beds), rng.uniform(-1, 1, beds))
        for beds, size in ((8, 0.2), (40, 0.1), (150, 0.04))
    )
    return middle + sum(layers)


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)
truth = {"GR": wiggle(rng, 0.42), "SP": wiggle(rng, 0.58)}
strokes = [Stroke(truth["GR"], pen_width=3), Stroke(truth["SP"], dashed=True, pen_width=3)]
log = photograph(generate_log(1_000_010, strokes=strokes, width=WIDTH, wear=0.4), seed=0)
Image.fromarray(log.image).save(folder / "photo.jpg", quality=95)

result = selecttta.digitize(
    folder / "photo.jpg",
    track=(round(log.left[0]), round(log.left[0]) + WIDTH),
    depth={0: 5000, ROWS - 1: 5100},
    depth_unit="ft",
    curve=["GR:gAPI:0:150", "SP:mV:-80:20:dashed"],
    well="Generated 1",
    out=folder / "well.las",
)
write_bench(result, folder / "bench.html", truth=truth)
print(result)
print(f"wrote {folder / 'bench.html'}")

rows = result.ties.row_at(result.depth)
for name, places in {"GR": result["GR"] / 150, "SP": (result["SP"] + 80) / 100}.items():
    error = curve_error(places, np.interp(rows, np.arange(ROWS), truth[name]))
    print(f"{name}: MAE {error.mae:.4f} track widths at {error.coverage:.1%} coverage")
