"""Trains the network that keeps weaving curves apart, on generated logs alone and on all cores."""

import argparse
import multiprocessing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits
from torch import nn

from selecttta_welllog.arrays import Pixels, both_ways
from selecttta_welllog.choose.strands import Steps, Strands, cut_steps
from selecttta_welllog.choose.tracer import Tracer
from selecttta_welllog.choose.weaver import WEIGHTS, hypotheses, layers_of, scores, weigh
from selecttta_welllog.cut.strip import ink_of, to_column
from selecttta_welllog.segment.weights import load_unet
from selecttta_welllog.synthetic.wells import weaving_log

FEATURES, HIDDEN = 92, 128
JOBS, LESSONS_PER_JOB = 32, 2
PEAK_RATE = 1e-2
# By the number of strands. More strands cost far more time, and one slow lesson holds up its batch.
MOST_STEPS = {2: 150, 3: 150, 4: 50, 5: 8}


class Example(NamedTuple):
    strands: Strands
    truth: Pixels
    """[curve, strand, row]: the curve runs through the strand's stroke."""


LOGS: list[Example] = []
"""Filled before the workers fork, so that they share it."""


def example(seed: int) -> Example:
    """A generated log as the tracer sees it, with the faults of the U-Net and of the paths."""
    log = weaving_log(seed)
    strip = log.strip()
    ink = ink_of(strip.grey)
    with torch.inference_mode():
        logits = load_unet()(torch.from_numpy(ink)[None, None] / 255)
    solid, dashed = (logits[0].softmax(0)[1:] * 255).round().byte().numpy()
    strands = Tracer(solid, dashed, ink).strands([])
    rows, path = strip.scan_rows(np.arange(len(ink), dtype=float)), strands.path
    shapes = [stroke.on_paper for stroke in log.strokes if not stroke.dashed]
    places = np.array([np.interp(rows, np.arange(len(shape)), shape) for shape in shapes])
    columns = to_column(places[:, None])
    return Example(strands, (path.low - 3 <= columns) & (columns <= path.high + 3) & path.present)


def lesson(rng: np.random.Generator, log: Example) -> tuple[Steps, Pixels] | None:
    """Steps from a random row, either way up and round; and how wrong each [step, curve, strand] is."""
    rows = slice(rng.integers(log.truth.shape[2]), None, rng.choice([-1, 1]))
    strands, truth = log.strands.rows(rows), log.truth[:, :, rows]
    if truth.shape[2] < 2000 or not (truth & strands.clear)[:, :, :8].all(2).any():
        return None
    steps = cut_steps(strands.mirrored() if rng.random() < 0.5 else strands)
    steps = Steps._make(part[: MOST_STEPS[truth.shape[1]]] for part in steps)
    totals, length = np.pad(np.cumsum(truth, 2), ((0, 0), (0, 0), (1, 0))), steps.stop - steps.start
    share = ((totals[..., steps.stop] - totals[..., steps.start]) / length).transpose(2, 0, 1)
    clear = steps.clear[:, None]
    shows = (share * clear).max(2, keepdims=True) > 0.75
    wrong = np.where(clear, share < 0.25, shows) * np.minimum(2 + length / 2, 12)[:, None, None]
    # A curve is numbered by the strand that it starts on. The numbers that are left may go anywhere.
    starts_on = (share[0] > 0.75) & clear[0]
    starts_on &= (starts_on.sum(0) == 1) & (starts_on.sum(1, keepdims=True) == 1)
    return (steps, np.einsum("cn,tcs->tns", starts_on, wrong)) if starts_on.any() else None


def changes(fits: Pixels, evidence: Pixels) -> tuple[Pixels, float]:
    """[step, hypothesis before, hypothesis]: the chance of each change. Then the log weight of all ways."""
    moves = scores(fits)
    to, onward = both_ways(moves.__getitem__, evidence)
    total, before = logsumexp(to[-1]), np.vstack([0 * to[0], to[:-1]])
    return np.exp(before[:, :, None] + moves + (evidence + onward)[:, None] - total), total


def learn(network: nn.Sequential, steps: Steps, wrong: Pixels) -> float:
    """Add to the network's gradient, and return the log loss of the curves' rows, in 500s of rows."""
    choices = hypotheses(wrong.shape[1])
    silence = np.zeros((len(wrong), len(choices)))
    features: list[Pixels] = []
    layers = layers_of({name: weight.numpy() for name, weight in network.state_dict().items()})
    fits = weigh(steps, silence, layers, features)
    believed, total = changes(fits, silence)
    costs = np.einsum("tcs,hcs->thc", wrong, choices)
    chance = np.einsum("th,thc->tc", believed.sum(1), costs == 0) + 1e-4
    rows = (steps.stop - steps.start)[:, None] / 500
    pull = np.einsum("tc,thc->th", rows / chance, costs == 0)
    # Forward-backward is its own adjoint, so nudging the evidence along the pull gives the gradient.
    nudge = 1e-4 / max(pull.max(), 1)
    slopes = (believed - changes(fits, nudge * pull)[0]) / nudge
    # Once a curve is lost, only the chance of the whole true course still teaches the later crossings.
    true, true_total = changes(fits, -costs.sum(2))
    slopes += 0.5 * (believed - true) / np.sqrt(1 + (total - true_total) / 5)
    slopes = np.tensordot(slopes, choices, 1) * steps.clear[:, None, None]
    slopes[0] = 0
    matter = np.abs(slopes) > 1e-3
    network(torch.from_numpy(np.array(features)[matter]))[:, 0].backward(torch.tensor(slopes[matter]).float())
    return float(-(rows * np.log(chance)).sum())


def new_network() -> nn.Sequential:
    hidden = [nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, 1))


def job(weights: Pixels, seed: tuple[int, int]) -> tuple[Pixels, float]:
    """The gradient and the mean loss of a few lessons."""
    rng, network = np.random.default_rng(seed), new_network()
    losses: list[float] = []
    nn.utils.vector_to_parameters(torch.from_numpy(weights), network.parameters())
    while len(losses) < LESSONS_PER_JOB:
        if found := lesson(rng, LOGS[rng.integers(len(LOGS))]):
            losses.append(learn(network, *found))
    gradients = [weight.grad.ravel() for weight in network.parameters() if weight.grad is not None]
    return torch.cat(gradients).numpy(), float(np.mean(losses))


def train(updates: int) -> nn.Sequential:
    torch.manual_seed(0)
    network, losses = new_network(), []
    weights = list(network.parameters())
    optimizers = [
        torch.optim.Muon(weights[0:4:2], weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([*weights[1::2], weights[4]], weight_decay=0.03),
    ]
    with multiprocessing.get_context("fork").Pool() as pool:
        for update in range(updates):
            packed = nn.utils.parameters_to_vector(weights).detach().numpy()
            done = pool.starmap(job, [(packed, (update, number)) for number in range(JOBS)], chunksize=1)
            gradient = torch.from_numpy(np.sum([part for part, _ in done], axis=0))
            for weight, part in zip(
                weights, gradient.split([weight.numel() for weight in weights]), strict=True
            ):
                weight.grad = part.view_as(weight)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = PEAK_RATE * min((update + 1) / 20, 1.01 - update / updates)
                optimizer.step()
            losses += [loss for _, loss in done]
            if update % 100 == 99:
                print(f"update {update + 1}: loss {np.mean(losses[-100 * JOBS :]):.3f}", flush=True)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=2112)
    parser.add_argument("--updates", type=int, default=1300)
    parser.add_argument(
        "--out", type=Path, default=WEIGHTS, help="default: the weights that the package uses"
    )
    flags = parser.parse_args()
    # Each worker has a core to itself.
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    threadpool_limits(1)
    with multiprocessing.get_context("fork").Pool() as pool:
        LOGS.extend(pool.map(example, range(flags.logs), chunksize=4))
    save_file(
        train(flags.updates).state_dict(), flags.out, {"logs": str(flags.logs), "updates": str(flags.updates)}
    )


if __name__ == "__main__":
    main()
