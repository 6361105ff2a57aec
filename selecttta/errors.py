"""The errors that selecttta raises on purpose. Each message is one line that names the cause."""

from collections.abc import Iterable


class SelectTTAError(Exception):
    """Base of every error below."""


class OptionError(SelectTTAError, ValueError):
    """A keyword, flag or config value is wrong."""


class InputError(SelectTTAError, ValueError):
    """An input or a file cannot be used."""


class ModelError(SelectTTAError, ValueError):
    """The model cannot be loaded or wrapped, or its output is unusable."""


class ViewError(SelectTTAError, ValueError):
    """A view does not suit the task, or made something that the model cannot take."""


def unknown(what: str, value: object, allowed: Iterable[str]) -> OptionError:
    """The error for a value that is not among the allowed ones."""
    return OptionError(f"unknown {what} {value!r}; choose from {', '.join(allowed)}")


def first_line(error: BaseException) -> str:
    """Another library's error, cut to what fits in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
