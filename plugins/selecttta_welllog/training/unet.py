"""Training the U-Net on generated logs."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from joblib import Parallel, cpu_count, delayed
from torch import Tensor
from tqdm import tqdm

from selecttta import OptionError
from selecttta.errors import first_line, unknown
from selecttta.io import check_writable
from selecttta_welllog.cut.strip import STRIP_WIDTH
from selecttta_welllog.segment.unet import CLASSES, UNet
from selecttta_welllog.segment.weights import load_tensors, save_tensors, trainable_unet
from selecttta_welllog.synthetic.log import ink_and_masks

# What a missed pixel costs, against 1 minus that for a false one. Dice is the even case.
MISS_WEIGHTS = {"dice": 0.5, "tversky": 0.7}
_LOG_ROWS = 168
_MOST_LOGS = 200_000
_QUICK_LOOK = 320
_OPTIMIZER = "optimizer/"
_CROP_ROWS, _CROP_COLUMNS = 160, 224
_LOGS_PER_JOB = 250
_PEAK_RATE, _TUNING_RATE = 5e-3, 6e-4


def overlap_loss(logits: Tensor, target: Tensor, miss_weight: float) -> Tensor:
    """Tversky loss over the two curve classes, plus cross-entropy, which keeps probabilities meaningful."""
    log_probabilities = logits.float().log_softmax(1)
    claimed = log_probabilities[:, 1:].exp()
    truth = torch.stack([target == 1, target == 2], 1).float()
    hits, claims, truths = (part.sum((0, 2, 3)) for part in (claimed * truth, claimed, truth))
    overlap = (hits + 1) / ((1 - miss_weight) * claims + miss_weight * truths + 1)
    return 1 - overlap.mean() + 4 * torch.nn.functional.nll_loss(log_probabilities, target)


def draw_logs(seeds: range, device: str) -> Tensor:
    """Return [log, ink or mask, rows, columns], drawn on all cores."""
    logs = torch.empty((len(seeds), 2, _LOG_ROWS, STRIP_WIDTH), dtype=torch.uint8, device=device)
    jobs = [seeds[start : start + _LOGS_PER_JOB] for start in range(0, len(seeds), _LOGS_PER_JOB)]
    drawn = Parallel(min(len(jobs), cpu_count()), return_as="generator")(
        delayed(ink_and_masks)(job, _LOG_ROWS) for job in jobs
    )
    for slots, some in zip(tqdm(logs.split(_LOGS_PER_JOB), "Drawing logs", disable=None), drawn, strict=True):
        slots.copy_(torch.from_numpy(some))
    return logs


def batches(seed: int, logs: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """A flipped crop of each log, most often around a curve: most of a track is empty grid."""
    generator = torch.Generator(logs.device).manual_seed(seed)
    random = partial(torch.rand, generator=generator, device=logs.device)

    def span(first: Tensor, length: int) -> Tensor:
        places = first.long()[:, None] + torch.arange(length, device=logs.device)
        return places.where(random(len(first), 1) < 0.5, places.flip(1))

    for chosen in random(len(logs)).argsort().split(size):
        count = len(chosen)
        on_curve = (logs[chosen, 1, _LOG_ROWS // 2] > 0) & (random(count, 1) < 0.75)
        centre = (on_curve + random(count, STRIP_WIDTH)).argmax(1) + 140 * (random(count) - 0.5)
        columns = span((centre - _CROP_COLUMNS // 2).clamp(0, STRIP_WIDTH - _CROP_COLUMNS), _CROP_COLUMNS)
        rows = span(random(count) * (_LOG_ROWS - _CROP_ROWS), _CROP_ROWS)
        crops = logs[chosen[:, None, None], :, rows[:, :, None], columns[:, None]]
        yield crops[:, None, :, :, 0] / 255, crops[..., 1].long()


class Optimizer:
    """Muon for the hidden convolutions and AdamW for the rest."""

    def __init__(self, model: UNet, rate: float) -> None:
        self._rate = rate
        named = dict(model.named_parameters())
        self._kernels = [
            kernel
            for name, kernel in named.items()
            if kernel.ndim == 4 and kernel.shape[1] > 1 and "head" not in name
        ]
        others = [other for other in named.values() if all(other is not kernel for kernel in self._kernels)]
        # Muon takes matrices only, so it is given views that share the kernels' memory.
        self._matrices = [self._as_matrix(kernel.detach()) for kernel in self._kernels]
        self._parts = [
            torch.optim.Muon(self._matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, weight_decay=0.0, fused=True),
        ]

    @staticmethod
    def _as_matrix(kernel: Tensor) -> Tensor:
        return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)

    def step(self, progress: float) -> None:
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = self._as_matrix(kernel.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = self._rate * min(0.05 + progress * 50, 1.0, (1.01 - progress) / 0.7)
            part.step()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{part}/{index}/{name}": value
            for part, optimizer in enumerate(self._parts)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        saved = [optimizer.state_dict() for optimizer in self._parts]
        for key, value in tensors.items():
            part, index, name = key.split("/")
            parameter = self._parts[int(part)].param_groups[0]["params"][int(index)]
            if value.shape == parameter.shape:
                # Fused AdamW walks through memory, so its state must be laid out as the parameter is.
                value = torch.empty_like(parameter).copy_(value)
            saved[int(part)]["state"].setdefault(int(index), {})[name] = value
        for optimizer, state in zip(self._parts, saved, strict=True):
            optimizer.load_state_dict(state)


@torch.no_grad()
def validate(model: UNet, logs: Tensor, batch: int) -> dict[str, float]:
    """Return each curve class's Dice score."""
    model.eval()
    counts = torch.zeros(len(CLASSES) ** 2, dtype=torch.long, device=logs.device)
    for ink, target in batches(0, logs, batch):
        predicted = model(ink).max(1).indices
        counts += torch.bincount((target * len(CLASSES) + predicted).ravel(), minlength=len(counts))
    confusion = counts.view(len(CLASSES), -1)
    scores = 2 * confusion.diag() / (confusion.sum(0) + confusion.sum(1)).clamp(min=1)
    return dict(zip(CLASSES[1:], scores[1:].tolist(), strict=True))


def train_unet(
    out: str | os.PathLike[str],
    *,
    loss: str = "dice",
    start: str | None = None,
    logs: int = 15_000,
    epochs: int = 9,
    batch: int = 8,
    seed: int = 0,
    device: str = "cpu",
) -> dict[str, float]:
    """Train on 80% of `logs` generated logs, write the weights, and return Dice scores on the other 20%.

    With `start`, those weights are tuned: in small steps, in float32, and with their batch norms fixed.
    Each epoch leaves `OUT.checkpoint`. The same call resumes from it, and on a CPU ends with the same
    weights.
    """
    if loss not in MISS_WEIGHTS:
        raise unknown("loss", loss, MISS_WEIGHTS)
    if not 5 <= logs <= _MOST_LOGS or min(epochs, batch) < 1 or seed < 0:
        raise OptionError(
            f"training needs 5 to {_MOST_LOGS:,} logs, epochs and a batch of 1 or more, and a seed from 0"
        )
    out = check_writable(out)
    checkpoint = out.with_name(out.name + ".checkpoint")
    recipe = {"loss": loss, "logs": str(logs), "epochs": str(epochs), "batch": str(batch), "seed": str(seed)}
    recipe |= {"start": Path(start).name} if start else {}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = trainable_unet(start) if start else UNet()
    try:
        model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    except (RuntimeError, AssertionError) as error:
        raise OptionError(f"cannot train on the device {device!r}: {first_line(error)}") from None
    optimizer = Optimizer(model, _TUNING_RATE if start else _PEAK_RATE)
    done = _resume(checkpoint, recipe, model, optimizer) if checkpoint.exists() else 0

    training, validation = draw_logs(range(seed * logs, (seed + 1) * logs), device).tensor_split(
        [logs * 4 // 5]
    )
    steps = -(-len(training) // batch)
    with tqdm(
        desc="Training", total=epochs * steps, initial=done * steps, unit="step", disable=None
    ) as progress:
        for epoch in range(done, epochs):
            model.train(not start)
            for step, (ink, target) in enumerate(batches(seed * epochs + epoch, training, batch)):
                with torch.autocast(ink.device.type, torch.bfloat16, enabled=not start):
                    logits = model(ink)
                model.zero_grad()
                overlap_loss(logits, target, MISS_WEIGHTS[loss]).backward()
                optimizer.step((epoch * steps + step) / (epochs * steps))
                progress.update()
            state = model.state_dict() | {
                _OPTIMIZER + key: value for key, value in optimizer.tensors().items()
            }
            save_tensors(checkpoint, state, recipe | {"done": str(epoch + 1)})
            scores = validate(model, validation[:_QUICK_LOOK], batch)
            progress.write(f"epoch {epoch + 1} of {epochs}: {describe(scores)}", file=sys.stderr)
    scores = validate(model, validation, batch)
    save_tensors(out, model.state_dict(), recipe | {"validation": describe(scores)})
    checkpoint.unlink()
    return scores


def describe(scores: dict[str, float]) -> str:
    return "Dice " + ", ".join(f"{score:.3f} {name}" for name, score in scores.items())


def _resume(checkpoint: Path, recipe: dict[str, str], model: UNet, optimizer: Optimizer) -> int:
    """Restore both from the checkpoint, and return how many epochs it had done."""
    tensors, metadata = load_tensors(checkpoint)
    for name in (name for name in recipe if metadata.get(name) != recipe[name]):
        raise OptionError(
            f"{checkpoint} is from a run with {name} {metadata.get(name)}; match it or delete it"
        )
    model.load_state_dict({key: tensors.pop(key) for key in model.state_dict()})
    optimizer.restore({key.removeprefix(_OPTIMIZER): value for key, value in tensors.items()})
    return int(metadata["done"])
