"""Matches the labels of the data to the classes of the model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from selecttta.errors import InputError

_MOST_LISTED = 20


def match_labels(found: Iterable[Any], names: Sequence[str]) -> dict[str, int]:
    """The model's index for each label: all by name, or else by the number in a name, or else by index."""
    plain = {label: _plain(label) for label in sorted({str(label) for label in found})}
    by_name = _by_name(plain.values(), names)
    for table in (by_name, _by_number(names), {str(index): index for index in range(len(names))}):
        if all(label in table for label in plain.values()):
            return {label: table[key] for label, key in plain.items()}
    strangers_first = sorted(plain, key=lambda label: plain[label] in by_name)
    raise InputError(
        f"the data's labels ({_listed(strangers_first)}) do not match the model's ({_listed(names)}) "
        "by name or by index"
    )


def reading_notes(index_of: Mapping[str, int], names: Sequence[str]) -> list[str]:
    """How numbers were read, as they could have been meant another way."""
    read = {_plain(label): names[index] for label, index in index_of.items()}
    pairs = [
        f"{label} is {name!r}" for label, name in read.items() if label.isdigit() and label != _plain(name)
    ]
    return [f"The labels were read so: {', '.join(pairs[:5])}{', and so on' * (len(pairs) > 5)}."] * bool(
        pairs
    )


def _plain(label: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", label.strip())


def _by_name(labels: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Letter case counts only where the model has names that differ in nothing else."""
    exact = {_plain(name): index for index, name in reversed(list(enumerate(names)))}
    folded: dict[str, list[int]] = {}
    for name, index in exact.items():
        folded.setdefault(name.casefold(), []).append(index)
    alike = {label: folded.get(label.casefold(), []) for label in labels}
    return {label: indices[0] for label, indices in alike.items() if len(indices) == 1} | exact


def _by_number(names: Sequence[str]) -> dict[str, int]:
    """For names such as "1 star" and "2 stars", if each holds one number and no two the same."""
    numbers = [re.findall(r"\d+", name) for name in names]
    table = {str(int(each[0])): index for index, each in enumerate(numbers) if len(each) == 1}
    return table if len(table) == len(names) else {}


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(repr, names[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
