"""Runs a convolution and the batch norm behind it as one, with weights of our own. The model's stay."""

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, ref

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from selecttta.forward import replacing_forwards, watchable

_LARGEST_PROBE = 512
_DESCRIPTIONS = (int, torch.Size, torch.dtype, torch.device)
"""An operation that returns one of these has not read a tensor's values."""


class StrayError(RuntimeError):
    """The model took another path than when it was studied, and a folded output went astray."""


@dataclass(eq=False)
class _Pair:
    convolution: Any
    norm: Any
    weights: dict[bool, tuple[Any, Tensor, Tensor]] = field(default_factory=dict)
    """As laid out for lone images of one size, and as they are for batches: the size, weight and bias."""

    @property
    def is_free(self) -> bool:
        """Whether both layers are still plain ones, to which nobody listens."""
        layers = self.convolution, self.norm
        return (*map(type, layers), self.norm.training) == (nn.Conv2d, nn.BatchNorm2d, False) and not any(
            layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer) for layer in layers
        )

    def sources(self) -> list[Any]:
        own, norm = self.convolution._parameters, self.norm._parameters
        moments = (self.norm._buffers[name] for name in ("running_mean", "running_var"))
        return [own["weight"], own["bias"], *moments, norm["weight"], norm["bias"]]

    def run(self, images: Tensor) -> Any:
        """oneDNN lays the weights out in every call, unless it is given them so. A lone image feels that."""
        layer = self.convolution
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        is_plain = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        lays_out = len(images) == 1 and is_plain and _has_onednn()
        size = images.shape if lays_out else None
        if lays_out not in self.weights or self.weights[lays_out][0] != size:
            weight, bias, mean, variance, scale, offset = self.sources()
            weight, bias = fuse_conv_bn_weights(weight, bias, mean, variance, self.norm.eps, scale, offset)
            weight = weight.data.clone(memory_format=torch.channels_last)
            if lays_out:
                weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, size)
            self.weights[lays_out] = size, weight, bias.data
        _, *weights = self.weights[lays_out]
        if lays_out:
            return torch.ops.mkldnn._convolution_pointwise(images, *weights, *geometry, "none", [], "")
        return layer._conv_forward(images, *weights)


@dataclass(eq=False)
class _Folding:
    pairs: list[_Pair]
    state: tuple[list[Any], Tensor] = field(default_factory=lambda: ([], torch.empty(0)))

    def refresh(self, pairs: Sequence[_Pair]) -> None:
        """Drop what was folded if the weights have changed. Only their values show a change to `.data`."""
        marks, values = [], []
        for pair in pairs:
            weight, *vectors = (each for each in pair.sources() if each is not None)
            marks.append((id(weight), weight.is_inference() or weight._version, pair.norm.eps))
            values += [weight[0].flatten(), weight[:, 0, 0, 0], *vectors]
        sample = torch.cat(values)
        if marks != self.state[0] or not torch.equal(sample, self.state[1]):
            for pair in pairs:
                pair.weights.clear()
            self.state = marks, sample


# Kept outside the models and the wrappers, so that a model is studied once and pickles as it did.
_FOLDINGS: WeakKeyDictionary[nn.Module, _Folding] = WeakKeyDictionary()


@contextmanager
def folded(model: nn.Module, image: Tensor, spared: nn.Module | None = None) -> Iterator[None]:
    """In this block and thread, the frozen model runs folded, except for the `spared` layer.

    It is studied once, on an image that it takes.
    """
    if model not in _FOLDINGS:
        _FOLDINGS[model] = _Folding(_pairs_of(model, image[None, :, :_LARGEST_PROBE, :_LARGEST_PROBE]))
    folding = _FOLDINGS[model]
    unclaimed: dict[_Pair, Tensor] = {}

    def convolve(pair: _Pair, input: Tensor) -> Tensor:
        if pair in unclaimed or input.ndim != 4 or not is_precise(input):
            raise StrayError
        unclaimed[pair] = pair.run(input)
        return unclaimed[pair]

    def normalise(pair: _Pair, input: Tensor) -> Tensor:
        if unclaimed.pop(pair, None) is not input:
            raise StrayError
        return input

    forwards: dict[nn.Module, Callable[..., Any]] = {}
    pairs = [pair for pair in folding.pairs if pair.is_free and spared not in (pair.convolution, pair.norm)]
    for pair in pairs:
        forwards |= {pair.convolution: partial(convolve, pair), pair.norm: partial(normalise, pair)}
    if pairs:
        folding.refresh(pairs)
    try:
        with replacing_forwards(forwards):
            yield
        if unclaimed:
            raise StrayError
    except StrayError:
        folding.pairs = []
        raise


def is_precise(images: Tensor) -> bool:
    """Whether work on them is in float32 on a CPU, where a faster route stays within 1e-4."""
    return images.is_cpu and images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def _pairs_of(model: nn.Module, batch: Tensor) -> list[_Pair]:
    """The convolutions whose every output goes to one batch norm, and nowhere else."""
    layers = watchable(model)
    convolutions = [name for name, layer in layers.items() if type(layer) is nn.Conv2d]
    norms = [name for name, layer in layers.items() if type(layer) is nn.BatchNorm2d]
    if not (convolutions and norms):
        return []
    try:
        twin = _twin_of(model)
        flow = _Flow(twin, convolutions, norms)
        with torch.random.fork_rng(devices=[]), flow:
            returned = twin(batch.clone())
    except Exception:  # A model refuses a copy, or a plain batch, in its own way.
        return []
    kept = {name for name, output in flow.outputs.values() if output() is not None}
    del returned
    return [
        _Pair(layers[name], layers[norm])
        for name, (norm, *others) in flow.readers.items()
        if norm and not others and name not in kept and flow.sources[norm] == {name}
    ]


def _twin_of(model: nn.Module) -> nn.Module:
    """A copy with the same weights and no hooks, so that the model and its listeners see no extra pass."""
    shared: dict[int, Any] = {id(weight): weight for weight in model.parameters()}
    for layer in model.modules():
        shared |= {id(hooks): OrderedDict() for hooks in (layer._forward_hooks, layer._forward_pre_hooks)}
    return copy.deepcopy(model, shared)


class _Flow(TorchFunctionMode):
    """Follows the outputs of the named convolutions. None stands for anything that has no name."""

    def __init__(self, model: nn.Module, convolutions: Sequence[str], norms: Sequence[str]) -> None:
        super().__init__()
        self.outputs: dict[int, tuple[str, ref[Tensor]]] = {}
        self.readers: dict[str, set[str | None]] = defaultdict(set)
        self.sources: dict[str | None, set[str | None]] = defaultdict(set)
        self._norm: str | None = None
        for name in convolutions:
            model.get_submodule(name).register_forward_hook(partial(self._made, name))
        for name in norms:
            model.get_submodule(name).register_forward_pre_hook(partial(self._entered, name))

    def _made(self, name: str, layer: nn.Module, inputs: Any, output: Tensor) -> None:
        self.outputs[id(output)] = name, ref(output)

    def _entered(self, name: str, layer: Any, inputs: Sequence[Tensor]) -> None:
        self._norm = None if layer.running_mean is None else name
        self.sources[name].add(self._maker(inputs[0]))

    def _maker(self, value: Any) -> str | None:
        name, output = self.outputs.get(id(value), (None, None))
        return name if output and output() is value else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        reader = None
        if func is functional.batch_norm:
            reader, self._norm = self._norm, None
        if type(result) not in _DESCRIPTIONS:
            for name in filter(None, map(self._maker, pytree.tree_leaves((args, kwargs)))):
                self.readers[name].add(reader)
        return result
