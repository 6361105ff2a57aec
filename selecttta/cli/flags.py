"""Flags that several commands share."""

import argparse
from collections.abc import Mapping
from dataclasses import Field, fields
from typing import Annotated, Any, get_args, get_origin

from selecttta import registry
from selecttta.hooks import Source
from selecttta.settings import Settings


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.replace("+", ",").split(",") if part.strip()]


def add_model_flag(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument("--model", required=required, help="a hub name, a folder, or module:factory")
    parser.add_argument("--device", help="where a loaded model runs, such as cpu or cuda:0")
    parser.add_argument("--outputs", help="what a factory's model returns, such as logits or probabilities")
    parser.add_argument("--labels", type=comma_separated, help="a factory's class names, with commas")


def add_tta_flags(parser: argparse.ArgumentParser, *, without: tuple[str, ...] = ()) -> None:
    """The settings of `wrap`, as flags."""
    flags = {"preset": {"help": "default or paper"}, "config": {"help": "a saved file of settings"}}
    flags |= {each.name: _flag(each) for each in fields(Settings) if get_origin(each.type) is Annotated}
    _add_group(parser, "test-time augmentation", flags, without)


def add_source_flags(parser: argparse.ArgumentParser, *sources: Source, reading: bool = True) -> None:
    """The options that these sources declare, or all that the plugins offer."""
    reference = {"metavar": "PATH", "help": "a file or folder of sound inputs like the training data"}
    flags: dict[str, Mapping[str, Any]] = {"reference": reference}
    if not sources:
        flags["task"] = {"help": "what the model does, where it cannot be told; see `selecttta plugins`"}
    for source in sources or registry.sources():
        flags |= source.wrap_options
        flags |= {name: {"help": text} for name, text in source.read_options.items() if reading}
    _add_group(parser, "by kind of input", flags)


def _flag(setting: Field[Any]) -> dict[str, Any]:
    kind, text = get_args(setting.type)
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction, "help": text}
    parse = next((each for each in get_args(kind) or [kind] if each in (int, float)), str)
    return {"type": comma_separated if isinstance(setting.default, tuple) else parse, "help": text}


def _add_group(
    parser: argparse.ArgumentParser, title: str, flags: Mapping[str, Any], without: tuple[str, ...] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, settings in flags.items():
        if (flag := "--" + name.replace("_", "-")) not in without:
            group.add_argument(flag, **settings)
