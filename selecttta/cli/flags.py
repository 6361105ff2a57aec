"""Flags that several commands share."""

import argparse

from selecttta.registry import sources


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.replace("+", ",").split(",") if part.strip()]


def add_model_flag(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument("--model", required=required, help="a hub name, a folder, or module:factory")
    parser.add_argument("--device", help="where a loaded model runs, such as cpu or cuda:0")
    parser.add_argument("--outputs", help="what a factory's model returns, such as logits or probabilities")
    parser.add_argument("--labels", type=comma_separated, help="a factory's class names, with commas")


def add_tta_flags(parser: argparse.ArgumentParser, *, without: tuple[str, ...] = ()) -> None:
    """The settings of `wrap`, as flags."""
    group = parser.add_argument_group("test-time augmentation")
    switch = argparse.BooleanOptionalAction
    flags: dict[str, dict[str, object]] = {
        "--preset": {"help": "default or paper"},
        "--config": {"help": "a saved file of settings"},
        "--views": {"type": comma_separated, "help": "view names with commas; see `selecttta plugins`"},
        "--n-views": {"type": int, "help": "most views per input; 0 is the plain model"},
        "--aggregate": {"help": "stta, mean, max, vote, ..."},
        "--roles": {"type": comma_separated, "help": "the roles to mix, such as gold,bonus"},
        "--alpha": {"type": float, "help": "the original's largest weight"},
        "--keep-label": {"action": switch, "help": "change scores, never labels"},
        "--adaptive": {"action": switch, "help": "spend views only where they can change the answer"},
        "--gate": {"type": float, "help": "the first-pass margin under which an input gets views"},
        "--seed": {"type": int, "help": "default: 0"},
    }
    for flag, settings in flags.items():
        if flag not in without:
            group.add_argument(flag, **settings)  # type: ignore[arg-type]


def add_source_flags(parser: argparse.ArgumentParser, *, reading: bool = True) -> None:
    """The options that the plugins' sources declare."""
    offered = {name: dict(kind) for source in sources() for name, kind in source.wrap_options.items()}
    if reading:
        offered |= {
            name: {"help": text} for source in sources() for name, text in source.read_options.items()
        }
    group = parser.add_argument_group("by kind of input")
    for name, settings in offered.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)
