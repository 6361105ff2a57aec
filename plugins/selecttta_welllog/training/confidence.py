"""Trains the network that gives each traced value its chance of being right, on generated logs alone."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from selecttta_welllog.arrays import Floats, Pixels
from selecttta_welllog.choose.confidence import WEIGHTS
from selecttta_welllog.choose.curves import Sheet, land_picks
from selecttta_welllog.choose.traces import GROSS_ERROR
from selecttta_welllog.cut.strip import ink_of
from selecttta_welllog.plan.notation import Curve, Pick, Spot
from selecttta_welllog.plan.scales import Scale
from selecttta_welllog.segment.segmenter import Segmenter
from selecttta_welllog.synthetic.log import GeneratedLog
from selecttta_welllog.synthetic.wells import tidy_log, troubled_log

_HIDDEN, _BATCH, _RATE, _DECAY = 16, 2048, 0.02, 3e-7
# Neighbouring rows say much the same, and few are wrong.
_RIGHT_ROWS_KEPT = 0.1
# A log whose curve is wrong from end to end shows one fault, and not thousands.
_MOST_WRONG_ROWS = 150
# Without good scans among them, every crossing and every gap between dots would count as trouble.
_KINDS = (troubled_log, tidy_log, partial(troubled_log, scribbled=True), tidy_log, troubled_log)


def declared(log: GeneratedLog, rng: np.random.Generator) -> Iterator[Curve]:
    """The curves as a user would give them, who may want only some, and picks one where that is needed."""
    for index, stroke in enumerate(log.strokes):
        several = sum(other.dashed == stroke.dashed for other in log.strokes) > 1
        spot = log.plain_spot(index) if several or rng.random() < 0.2 else None
        if (index == 0 or rng.random() < 0.8) and (spot or not several):
            values = (0, 10) if stroke.tenfold else (1, 2) if stroke.wraps and rng.random() < 0.8 else None
            backup, picks = values and Scale((0, 1), values), (Pick(Spot(*spot), index),) if spot else ()
            yield Curve(str(index), "", Scale((0, 1), (0, 1)), stroke.dashed, backup=backup, picks=picks)


def examples(seed: int) -> list[Pixels]:
    """For each curve of a log, [row, (signs..., whether it is wrong)], before a second opinion and after."""
    log = _KINDS[seed % len(_KINDS)](seed)
    curves, strip = list(declared(log, np.random.default_rng(seed))), log.strip()
    if not curves:
        return []
    ink, segmenter = ink_of(strip.grey), Segmenter("dice")
    maps = segmenter(ink, sorted({curve.style for curve in curves}))
    sheet = Sheet.of(strip, ink, maps, curves, lambda rows: segmenter.mirrored(ink[rows]))
    landed = land_picks(strip, sheet, insist=False)
    picks = {curve.name: [point for picked, point in landed if picked is curve] for curve in curves}
    alone, asked = (each.read(curves, picks, {}) for each in (replace(sheet, mirror=None), sheet))
    rows, found = strip.scan_rows(np.arange(len(ink), dtype=float)), []
    for curve in (curve for curve in curves if len(picks[curve.name]) == len(curve.picks)):
        stroke, (draft, signs), second = (
            log.strokes[int(curve.name)],
            alone[curve.name],
            asked[curve.name].signs,
        )
        values = np.where(draft.lap == 0, draft.place, (curve.backup or curve.scale).value_at(draft.place))
        truth = np.interp(rows, np.arange(len(stroke.shape)), stroke.unrolled(stroke.shape))
        wrong = ~(np.abs(stroke.unrolled(values) - truth) <= GROSS_ERROR)
        judged = (
            (draft.doubt == 0) & (np.minimum(draft.curve_chance, draft.lap_chance) > 0.5) & ~np.isnan(values)
        )
        found += [np.c_[signs, wrong][judged], np.c_[second, wrong][judged & (second != signs).any(1)]]
    return found


def weighted(curves: Sequence[Pixels]) -> tuple[Floats, Floats]:
    """The rows to learn from, and how many each stands for."""
    rng, rows, weights = np.random.default_rng(0), [], []
    for curve in curves:
        wrong = curve[:, -1] > 0
        kept = wrong | (rng.random(len(curve)) < _RIGHT_ROWS_KEPT)
        rows.append(curve[kept])
        weights.append(
            np.where(wrong, _MOST_WRONG_ROWS / max(wrong.sum(), _MOST_WRONG_ROWS), 1 / _RIGHT_ROWS_KEPT)[kept]
        )
    return np.vstack(rows), np.concatenate(weights)


def fit(rows: Floats, weights: Floats, steps: int = 16_000) -> dict[str, Tensor]:
    torch.manual_seed(0)
    table, counts = torch.from_numpy(rows).float(), torch.from_numpy(weights / weights.mean()).float()
    width = table.shape[1] - 1
    network = {
        "hidden": 0.3 * torch.rand(width, _HIDDEN),
        "bias": -2 * torch.rand(_HIDDEN),
        "risk": 0.2 * torch.rand(width + _HIDDEN),
        "base": torch.tensor(-6.0),
    }
    optimizer = torch.optim.Adam([part.requires_grad_() for part in network.values()], _RATE)
    for step in range(steps):
        batch = torch.randint(len(table), (_BATCH,))
        signs, wrong = table[batch, :-1], table[batch, -1]
        hidden = torch.tanh(signs @ network["hidden"] + network["bias"])
        risk = torch.cat([signs, hidden], 1) @ network["risk"] + network["base"]
        size = network["hidden"].square().sum() + network["risk"].square().sum()
        optimizer.zero_grad()
        (binary_cross_entropy_with_logits(risk, wrong, counts[batch]) + _DECAY * size).backward()
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimizer.step()
        for name in ("hidden", "risk"):
            network[name].data.clamp_(min=0)
    return {name: part.detach() for name, part in network.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=800)
    parser.add_argument(
        "--out", type=Path, default=WEIGHTS, help="default: the weights that the package uses"
    )
    flags = parser.parse_args()
    logs = Parallel(-1)(delayed(examples)(seed) for seed in range(flags.logs))
    save_file(fit(*weighted([curve for log in logs for curve in log])), flags.out, {"logs": str(flags.logs)})


if __name__ == "__main__":
    main()
