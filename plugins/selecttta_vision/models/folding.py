"""Runs a convolution and the batch norm behind it as one, with weights of our own. The model's stay.

A folded convolution hands on a sealed output, which only its norm can open. A model that does anything else
with it therefore fails, and cannot go wrong unnoticed.
"""

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules import module as global_hooks
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from selecttta.forward import replacing_forwards, watchable

_LARGEST_PROBE = 512


@dataclass(eq=False)
class _Weights:
    """A folded convolution's, in one precision."""

    plain: Sequence[Tensor] = ()
    laid_out: dict[torch.Size, Sequence[Tensor]] = field(default_factory=dict)
    """As oneDNN wants them for lone images of one size."""
    last_size: torch.Size | None = None

    def run(self, layer: Any, norm: Any, images: Tensor) -> Any:
        """oneDNN lays the weights out in every call, unless it is given them so. A lone image feels that."""
        is_plain = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        if len(images) > 1 or not (is_plain and _has_onednn()):
            return layer._conv_forward(images, *self._folded(layer, norm, images.dtype))
        size, geometry = images.shape, (layer.padding, layer.stride, layer.dilation, layer.groups)
        if size == self.last_size and size not in self.laid_out:
            weight, bias = self._folded(layer, norm, images.dtype)
            weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, size)
            self.plain, self.laid_out = (), {size: (weight, bias)}
        self.last_size, weights = size, self.laid_out.get(size) or self._folded(layer, norm, images.dtype)
        return torch.ops.mkldnn._convolution_pointwise(images, *weights, *geometry, "none", [], "")

    def _folded(self, layer: Any, norm: Any, dtype: torch.dtype) -> Sequence[Tensor]:
        if not self.plain:
            moments = norm.running_mean, norm.running_var, norm.eps
            weight, bias = fuse_conv_bn_weights(layer.weight, layer.bias, *moments, norm.weight, norm.bias)
            self.plain = weight.data.to(dtype).clone(memory_format=torch.channels_last), bias.data.to(dtype)
        return self.plain


@dataclass(eq=False)
class _Pair:
    """It names its layers, since holding them could keep their model alive."""

    convolution: str
    norm: str
    between: Sequence[str]
    """The blocks that hold just one of the two, and so would see the sealed output."""
    weights: dict[torch.dtype, _Weights] = field(default_factory=lambda: defaultdict(_Weights))

    def is_free(self, layers: Mapping[str, Any], spared: nn.Module | None) -> bool:
        """Whether its layers are still plain ones, to which nobody listens."""
        convolution, norm, *_ = involved = list(map(layers.get, (self.convolution, self.norm, *self.between)))
        if type(convolution) is not nn.Conv2d or type(norm) is not nn.BatchNorm2d:
            return False
        return not (norm.training or norm.running_mean is None) and not any(
            each is None
            or each is spared
            or each._forward_hooks
            or each._forward_pre_hooks
            or "forward" in vars(each)
            for each in involved
        )


@dataclass(eq=False)
class _Folding:
    pairs: list[_Pair]
    checksums: Tensor = field(default_factory=lambda: torch.empty(0))

    def refresh(self, pairs: Sequence[_Pair], layers: Mapping[str, Any]) -> None:
        """Drop what was folded if the weights have changed. Only their values show a change to `.data`."""
        parts = [torch.tensor([layers[pair.norm].eps for pair in pairs])]
        for pair in pairs:
            (weight, bias), norm = layers[pair.convolution]._parameters.values(), layers[pair.norm]
            vectors = bias, norm.running_mean, norm.running_var, *norm._parameters.values()
            parts += [
                weight.sum((1, 2, 3)),
                weight[0].flatten(),
                *(each for each in vectors if each is not None),
            ]
        if not torch.equal(checksums := torch.cat(parts), self.checksums):
            for pair in self.pairs:
                pair.weights.clear()
            self.checksums = checksums


@dataclass(eq=False, slots=True, weakref_slot=True)
class _Sealed:
    pair: _Pair
    output: Tensor | None


# Kept outside the models and the wrappers, so that a model is studied once and pickles as it did.
_FOLDINGS: WeakKeyDictionary[nn.Module, _Folding] = WeakKeyDictionary()


@contextmanager
def folded(
    model: nn.Module, image: Tensor, spared: nn.Module | None = None, *, in_half: bool = False
) -> Iterator[None]:
    """In this block and thread, the frozen model runs folded, except for the `spared` layer.

    It is studied once, on an image that it takes. After any error, run it again as it is. `in_half`
    rounds each layer's output to bfloat16, but not the image, whose contrast may lie in its last digits.
    """
    if model not in _FOLDINGS:
        _FOLDINGS[model] = _Folding(_pairs_of(model, image[None, :, :_LARGEST_PROBE, :_LARGEST_PROBE]))
    folding, layers = _FOLDINGS[model], dict(model.named_modules())
    is_overheard = global_hooks._global_forward_hooks or global_hooks._global_forward_pre_hooks
    pairs = [] if is_overheard else [pair for pair in folding.pairs if pair.is_free(layers, spared)]
    about: WeakSet[_Sealed] = WeakSet()

    def convolve(pair: _Pair, input: Tensor) -> _Sealed:
        if not (in_half or is_precise(input)):
            raise TypeError("a folded convolution works in float32")
        output = pair.weights[input.dtype].run(layers[pair.convolution], layers[pair.norm], input)
        about.add(sealed := _Sealed(pair, output.bfloat16() if in_half else output))
        return sealed

    def normalise(pair: _Pair, input: _Sealed) -> Tensor:
        output, input.output = input.output, None
        if input.pair is not pair or output is None:
            raise TypeError("a folded norm got another input than its own")
        return output

    forwards: dict[nn.Module, Callable[..., Any]] = {}
    for pair in pairs:
        forwards[layers[pair.convolution]] = partial(convolve, pair)
        forwards[layers[pair.norm]] = partial(normalise, pair)
    if pairs:
        folding.refresh(pairs, layers)
    with replacing_forwards(forwards), torch.autocast("cpu") if in_half else nullcontext():
        yield
    if about:
        raise TypeError("the model has kept the output of a folded convolution")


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
    twin = _twin_of(model)
    with _Flow(twin, convolutions, norms) as flow:
        returned = twin(batch.clone())
    kept = {name for name, output in flow.outputs.values() if output() is not None}
    del returned
    return [
        _Pair(name, norm, sorted(_blocks_around(name) ^ _blocks_around(norm)))
        for name, (norm, *others) in flow.readers.items()
        if norm and not others and name not in kept and flow.sources[norm] == {name}
    ]


def _blocks_around(name: str) -> set[str]:
    return {name[:at] for at, letter in enumerate(name) if letter == "."}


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
        self.sources: dict[str, set[str | None]] = defaultdict(set)
        self._norm: str | None = None
        for name in convolutions:
            model.get_submodule(name).register_forward_hook(partial(self._made, name))
        for name in norms:
            model.get_submodule(name).register_forward_pre_hook(partial(self._entered, name))

    def _made(self, name: str, layer: nn.Module, inputs: Any, output: Tensor) -> None:
        self.outputs[id(output)] = name, ref(output)

    def _entered(self, name: str, layer: nn.Module, inputs: Sequence[Tensor]) -> None:
        self._norm = name
        self.sources[name].add(self._maker(inputs[0]))

    def _maker(self, value: Any) -> str | None:
        name, output = self.outputs.get(id(value), (None, None))
        return name if output and output() is value else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        for name in filter(None, map(self._maker, pytree.tree_leaves((args, kwargs)))):
            self.readers[name].add(self._norm)
        if func is functional.batch_norm:
            self._norm = None
        return func(*args, **(kwargs or {}))
