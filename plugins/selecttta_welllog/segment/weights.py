"""Weights and checkpoints on disk, as safetensors."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from selecttta import ModelError
from selecttta.errors import first_line
from selecttta.io import replacing
from selecttta_welllog.segment.unet import UNet

FORMAT = "selecttta-welllog-unet/1"
SHIPPED = {loss: Path(__file__).with_name(f"unet-{loss}.safetensors") for loss in ("dice", "tversky")}


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(packed, metadata | {"format": FORMAT}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ModelError(f"{path} has the format {metadata.get('format')!r}, not {FORMAT!r}")
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelError(f"cannot read {path} as safetensors: {first_line(error)}") from None


def load_unet(weights: str | Path = "dice") -> UNet:
    """The U-Net with shipped weights, "dice" or "tversky", or with those of a file from `train_unet`."""
    return trainable_unet(weights).for_inference()


def trainable_unet(weights: str | Path) -> UNet:
    path = SHIPPED.get(str(weights), Path(weights))
    model = UNet()
    try:
        model.load_state_dict(load_tensors(path)[0])
    except RuntimeError:
        raise ModelError(f"{path} does not hold finished weights of this U-Net") from None
    return model
