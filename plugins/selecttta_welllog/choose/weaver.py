"""Follows all the curves of one style at once, and weighs every way of sharing the strands among them.

In each step, a hypothesis gives each curve a strand. It remembers where each of its curves was last seen and
what it has looked like. A small network scores each strand as the continuation of each such curve.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from selecttta_welllog.arrays import Floats
from selecttta_welllog.choose.strands import END_TRAITS, LOOKS, Steps
from selecttta_welllog.cut.strip import TRACK_WIDTH
from selecttta_welllog.trace.paths import apart

WEIGHTS = Path(__file__).with_name("weaver.safetensors")
_LEAVING = -6.0
_BARRED = -1e3
_LONG_AGO = -10_000

Layers = Sequence[tuple[Floats, Floats]]


def layers_of(tensors: Mapping[str, Floats]) -> Layers:
    return [(tensors[f"{layer}.weight"].T, tensors[f"{layer}.bias"]) for layer in (0, 2, 4)]


@cache
def shipped_layers() -> Layers:
    return layers_of(load_file(WEIGHTS))


@cache
def hypotheses(count: int) -> Floats:
    """[hypothesis, curve, strand]: 1 where the curve is. The first puts curve n on strand n."""
    return np.eye(count, dtype=np.float32)[list(permutations(range(count)))]


def weigh(steps: Steps, evidence: Floats, layers: Layers, features: list[Floats] | None = None) -> Floats:
    """[step, hypothesis before, curve, strand]: what it scores, in nats, to take the curve to the strand.

    The curves start as in the first hypothesis. `evidence` [step, hypothesis] is what the picks say.
    The network's inputs are added to `features`, for training.
    """
    count = steps.clear.shape[1]
    orders = hypotheses(count).argmax(2)
    # A curve out of sight has no reason to change strands, and would only crowd out a real alternative.
    idle = ~steps.clear[:, :, None] & ~steps.clear[:, None]
    moving = (_BARRED * idle + _LEAVING * steps.held[:, :, None]) * (1 - np.eye(count))
    tails = np.zeros((*orders.shape, steps.tail.shape[2]))
    tails[..., :2] = _LONG_AGO
    memory = np.zeros((*orders.shape, *steps.moments.shape[2:]))
    belief = np.zeros(len(orders))
    fits = np.empty((len(steps.start), len(orders), count, count), np.float32)
    for step, clear in enumerate(steps.clear):
        fit = _features(tails, memory, steps.head[step], steps.ahead[step])
        if features is not None:
            features.append(fit)
        fit = fit.reshape(-1, fit.shape[-1])
        for weight, bias in layers[:-1]:
            fit = np.maximum(fit @ weight + bias, 0)
        fit = (fit @ layers[-1][0] + layers[-1][1]).reshape(-1, count, count)
        fits[step] = fit * clear + moving[step][orders] if step else _BARRED * (1 - np.eye(count))
        ways = belief[:, None] + scores(fits[step])
        # Each hypothesis takes over the memory of the likeliest one that leads to it.
        belief, best = np.logaddexp.reduce(ways) + evidence[step], ways.argmax(0)
        tails = np.where(clear[orders, None], steps.tail[step][orders], tails[best])
        memory = memory[best] * steps.kept[step][orders] + steps.moments[step][orders]
    return fits


def scores(fits: Floats) -> Floats:
    """[..., hypothesis before, hypothesis], from the fits of one step or of all."""
    choices = hypotheses(fits.shape[-1])
    return np.asarray(fits.reshape(*fits.shape[:-2], -1) @ choices.reshape(len(choices), -1).T)


def _features(tails: Floats, memory: Floats, heads: Floats, ahead: Floats) -> Floats:
    """[hypothesis, curve, strand, feature]: how each strand's head meets each curve's tail and memory."""
    tails = tails[:, :, None]
    change = heads[:, :8] - tails[..., :8]
    rows, move = change[..., :1], change[..., 2:3]
    # The edges of the track meet, as on a drum.
    wrap = TRACK_WIDTH * np.rint(move / TRACK_WIDTH)
    move = move - wrap
    gap = apart(heads[:, 3:4] - wrap, heads[:, 4:5] - wrap, tails[..., 3:4], tails[..., 4:5])
    near = np.minimum(rows, 30)
    weight = memory[:, :, None, :, 0] + 1e-3
    mean = memory[:, :, None, :, 1] / weight
    spread = np.sqrt(np.maximum(memory[:, :, None, :, 2] / weight - mean**2, 0) + 0.02)
    unlike = (ahead[:, None, : len(LOOKS)] - mean) * (weight > 0.01)
    shape = rows.shape[:3]
    relative = [
        rows / 2 - 0.5,
        move / 2,
        gap.clip(0) / 2,
        move - near * tails[..., 6:7],
        move - near * heads[:, 6:7],
        change[..., 5:],
        wrap / 200,
        unlike.reshape(*shape, -1),
        (np.abs(unlike) / spread).reshape(*shape, -1),
    ]
    parts = [
        np.arcsinh(np.concatenate(relative, 3)) / 1.5,
        change[..., 1:2] == 0,
        tails[..., END_TRAITS],
        heads[:, END_TRAITS],
        ahead[:, len(LOOKS) :],
        ahead[:, 2:5] / 2,
        np.log(spread).reshape(*shape[:2], 1, -1) / 2,
        np.log1p(weight[..., 2, ::5]) / 3 - 1,
    ]
    features, at = np.empty((*shape, sum(part.shape[-1] for part in parts)), np.float32), 0
    for part in parts:
        features[..., at : (at := at + part.shape[-1])] = part
    return features
