"""What a module's layers tell: its input channels, its kind, and where its features can be read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selecttta import OptionError
from selecttta.forward import watchable, watching
from selecttta.tensors import sent

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
_BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_MOST_NORMS = 16
_FEWEST_PLACES, _ENOUGH_PLACES = 36, 2**9
_FAINTEST_GAIN = 1e-4


def input_channels(model: nn.Module) -> int | None:
    """Those of the first convolution, if there is one."""
    return next((layer.in_channels for layer in model.modules() if isinstance(layer, _CONVOLUTIONS)), None)


def first_with_weights(model: Any) -> nn.Module | None:
    """The first layer that has parameters of its own."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return next((layer for layer in layers if list(layer.parameters(recurse=False))), None)


def is_convolutional(model: Any) -> bool:
    """Whether the model has 2-D convolutions, beyond one that cuts a transformer's patches."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return sum(isinstance(layer, nn.Conv2d) for layer in layers) > is_transformer(model)


def is_transformer(model: Any) -> bool:
    """Whether the model has more linear layers than a head needs."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return sum(isinstance(layer, nn.Linear) for layer in layers) >= 8


def is_quantized(model: Any) -> bool:
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return any("quant" in type(layer).__module__ for layer in layers)


class FeatureTap:
    """Reads one vector per image from a layer while the model runs."""

    def __init__(self, layer: nn.Module | None = None, *, before: bool = False) -> None:
        self.layer, self.before = layer, before

    @classmethod
    def find(cls, model: Any, name: str | None, *, dense: bool) -> "FeatureTap":
        """The named layer's output, else what enters a classifier's head or an encoder's widest layer."""
        layers = watchable(model)
        if name is not None:
            if name not in layers:
                raise OptionError(
                    f"features names an uncompiled layer of the model, and it has none called {name!r}"
                )
            return cls(layers[name])
        linear = [layer for layer in layers.values() if isinstance(layer, nn.Linear)]
        if linear and not dense:
            return cls(linear[-1], before=True)
        convolutions = [(path, layer) for path, layer in layers.items() if isinstance(layer, _CONVOLUTIONS)]
        encoder = [layer for path, layer in convolutions if "encoder" in path or "backbone" in path]
        # The last convolution gives the outputs themselves.
        candidates = encoder or [layer for _, layer in convolutions[:-1]]
        return cls(max(reversed(candidates), key=lambda layer: layer.out_channels, default=None))

    @contextmanager
    def reading(self, count: int) -> Iterator[list[Tensor | None]]:
        """Yields a list that holds each of `count` images' features once the model has run."""
        features: list[Tensor | None] = [None] * count

        def record(inputs: tuple[Any, ...], output: Any) -> None:
            found = inputs if self.before else output
            while isinstance(found, Mapping | tuple | list) and found:
                found = next(iter(found.values())) if isinstance(found, Mapping) else found[-1]
            if isinstance(found, Tensor) and found.ndim > 1 and len(found) == count:
                # Tokens come as [images, tokens, d], and maps as [images, d, *space].
                axes = (1,) if found.ndim == 3 else tuple(range(2, found.ndim))
                pooled = found.mean(axes, dtype=torch.float32) if axes else found.to(torch.float32, copy=True)
                features[:] = pooled.unbind()

        with watching([] if self.layer is None else [self.layer], record):
            yield features


class _Seen(NamedTuple):
    """By one batch norm: `[images, channels]` twice, and then `[channels]`."""

    mean: Tensor
    variance: Tensor
    usual_mean: Tensor
    usual_deviation: Tensor
    gain: Tensor


class NormTap:
    """Reads how each image's activations compare with the running statistics of the first batch norms."""

    def __init__(self, layers: Sequence[Any] = ()) -> None:
        self.layers = layers

    @classmethod
    def find(cls, model: nn.Module | None) -> "NormTap":
        norms = [layer for layer in watchable(model).values() if isinstance(layer, _BATCH_NORMS)]
        # Statistics that are still at their start have seen no data.
        trained = [layer for layer in norms if layer.running_mean is not None and layer.running_mean.any()]
        return cls(trained[:_MOST_NORMS])

    @contextmanager
    def reading(self, count: int) -> Iterator[list[dict[str, Any]]]:
        """Yields each image's notes, which then hold the "moments" of `selecttta.familiarity.shift`."""
        notes: list[dict[str, Any]] = [{} for _ in range(count)]
        found: list[_Seen] = []

        def record(layer: Any, inputs: tuple[Any, ...], output: Any) -> None:
            # A folded layer only hands on what its convolution has already normalised.
            is_folded = not isinstance(inputs[0], Tensor)
            given = output if is_folded else inputs[0]
            if layer.running_mean is None:
                return
            if len(given) != count or (places := given.shape[2:].numel()) < _FEWEST_PLACES:
                return
            step = int((places / _ENOUGH_PLACES) ** (1 / (given.ndim - 2))) | 1
            values = given[:, :, *[slice(None, None, step)] * (given.ndim - 2)].flatten(2).float()
            mean = values.mean(2, keepdim=True)
            variance = (values - mean).square_().mean(2)
            found.append(_Seen(mean[..., 0], variance, *_scale_of(layer, is_folded=is_folded)))

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(watching([layer], partial(record, layer)))
            yield notes
        if found:
            for each, moments in zip(notes, _moments(found), strict=True):
                each["moments"] = moments


def _scale_of(norm: Any, *, is_folded: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Per channel: its usual mean and deviation, and the gain with which the layer passes it on."""
    gain = torch.ones_like(norm.running_mean) if norm.weight is None else norm.weight
    if is_folded:
        return torch.zeros_like(gain) if norm.bias is None else norm.bias, gain, gain
    return norm.running_mean, (norm.running_var + norm.eps).sqrt(), gain


def _moments(layers: Sequence[_Seen]) -> Tensor:
    """`[images, 3, channels]`"""
    mean, variance, centre, unit, gain = (torch.cat(each, -1).float() for each in zip(*layers, strict=True))
    # Early layers tell of light and grain, and later ones more and more of the subject.
    widths = np.array([len(layer.gain) for layer in layers])
    shares = np.repeat(1 / (widths * np.arange(1, len(widths) + 1)), widths)
    offset, weights = (mean - centre) / unit, sent(torch.from_numpy(shares), mean.device, mean.dtype)
    moments = torch.stack([offset, offset.square() + variance / unit.square(), weights.expand_as(mean)], 1)
    return moments.where(gain.abs() > _FAINTEST_GAIN, 0)
