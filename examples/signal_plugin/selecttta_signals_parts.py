"""Views, a reader and an adapter for a module that maps `[batch, channels, time]` to logits."""

import numpy as np
import torch

import selecttta
from selecttta.forward import frozen


class Gain(selecttta.View):
    def __init__(self, factor):
        self.name, self.factor = f"gain {factor}", factor

    def apply(self, item, rng):
        return item * self.factor


class Hiss(selecttta.View):
    name, random = "hiss", True

    def apply(self, item, rng):
        noise = torch.from_numpy(rng.normal(size=item.shape)).to(item)
        return item + 0.05 * item.std() * noise


def wobble(adapter):
    return [Gain(0.9), Gain(1.1), Hiss()]


def read_npz(name, labelled=False):
    with np.load(name) as arrays:
        signals, labels = arrays["signals"], arrays["labels"] if labelled else None
    for row, signal in enumerate(signals):
        yield selecttta.Record({"row": row}, signal, target=labels[row] if labelled else None)


class SignalAdapter(selecttta.Adapter):
    task = "signal-classification"

    def __init__(self, model, outputs="logits", labels=None):
        self.model, self.outputs, self.labels = model, outputs, labels

    def read(self, given):
        signal = torch.as_tensor(given, dtype=torch.float32)
        if signal.ndim != 2:
            raise selecttta.InputError(f"a signal is [channels, time], not {tuple(signal.shape)}")
        return signal

    def key(self, item):
        return repr(item.shape).encode() + item.cpu().numpy().tobytes()

    def run(self, items):
        with frozen(self.model):
            return [selecttta.Reading(row) for row in self.model(torch.stack(list(items)))]
