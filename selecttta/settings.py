"""The options of a run, their checks, and the config file that stores them."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any

from selecttta.errors import OptionError, unknown
from selecttta.io import write_json

ROLES = ("gold", "bonus", "potential", "risk")
MAX_VIEWS = 1024
CONFIG_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `selecttta.wrap` that mean the same for every kind of model.

    Each annotated one is a flag of the commands, with that help.
    """

    views: Annotated[Any, "view names with commas; see `selecttta plugins`"] = ()
    n_views: Annotated[int | None, "most views per input; 0 is the plain model"] = None
    aggregate: Annotated[str | Callable[..., Any], "stta, mean, max, vote, ..."] = "stta"
    roles: Annotated[tuple[str, ...], "the roles to mix, such as gold,bonus"] = ("gold", "bonus", "potential")
    alpha: Annotated[float, "the original's largest weight"] = 0.5
    keep_label: Annotated[bool, "change scores, never labels"] = False
    adaptive: Annotated[bool, "spend views only where they can change the answer"] = True
    gate: Annotated[float, "the first-pass margin under which an input gets views"] = 0.9
    seed: Annotated[int, "default: 0"] = 0
    weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        views = tuple(self.views) if type(self.views) in (list, tuple) else (self.views,)
        object.__setattr__(self, "views", views)
        several = isinstance(self.roles, list | tuple | set | frozenset)
        roles = tuple(self.roles) if several else (self.roles,)
        for role in roles:
            if role not in ROLES:
                raise unknown("role", role, ROLES)
        object.__setattr__(self, "roles", tuple(role for role in ROLES if role in roles))
        if self.n_views is not None:
            self._check_number("n_views", int, 0, MAX_VIEWS)
        self._check_number("seed", int, 0, 2**64)
        self._check_number("alpha", float, 0, 1)
        self._check_number("gate", float, 0, 1)
        try:
            object.__setattr__(self, "weights", tuple(map(float, self.weights)))
        except (TypeError, ValueError):
            raise OptionError(f"weights must be a list of numbers, not {self.weights!r}") from None
        if not all(0 <= weight < math.inf for weight in self.weights):
            raise OptionError(f"weights must be finite and not negative, not {self.weights!r}")
        if self.aggregate == "weighted" and not self.weights:
            raise OptionError('aggregate="weighted" needs weights: the original\'s, then one per view')
        for name in ("keep_label", "adaptive"):
            if getattr(self, name) not in (True, False):
                raise OptionError(f"{name} must be True or False, not {getattr(self, name)!r}")

    def _check_number(self, name: str, kind: type, low: int, high: int) -> None:
        value: Any = getattr(self, name)
        is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            noun = "a whole number" if kind is int else "a number"
            raise OptionError(f"{name} must be {noun} from {low} to {high}, not {value!r}")
        object.__setattr__(self, name, kind(value))


SETTING_NAMES = tuple(field.name for field in fields(Settings))


def save_config(path: str | os.PathLike[str], keywords: Mapping[str, Any]) -> None:
    """Write keywords of `wrap` as a config file."""
    for name, value in keywords.items():
        try:
            json.dumps(value)
        except TypeError:
            raise OptionError(f"a config holds names and numbers only, and {name} is {value!r}") from None
    write_json(path, {"format_version": CONFIG_VERSION, **keywords})


def load_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keywords of `wrap` that a config file holds."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot read the config {path}: {error}") from None
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if version != CONFIG_VERSION:
        raise OptionError(
            f"the config {path} has format_version {version!r}; this release reads {CONFIG_VERSION}"
        )
    return dict(content)
