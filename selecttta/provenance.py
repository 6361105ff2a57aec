"""The files that a run reads, so that none is overwritten and none changes unnoticed."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from selecttta import registry
from selecttta.errors import InputError
from selecttta.io import check_writable, digest
from selecttta.io.files import PathLike
from selecttta.loading import factory_file, find_source
from selecttta.settings import load_config

_RESULT_SUFFIXES = (".csv", ".jsonl", ".html", ".sqlite", ".partial", ".lock")
_LARGEST_HASHED = 2**24


def check_outputs(outputs: Iterable[PathLike | None], data: Any, options: Mapping[str, Any]) -> None:
    """Refuse, before any work, outputs that would replace one another, the data or what `options` name."""
    targets: list[Path] = []
    for path in filter(None, outputs):
        if (target := check_writable(path, _inputs(data, options))) in targets:
            raise InputError(f"cannot write two results to {path}; choose another name")
        targets.append(target)


def files_digest(options: Mapping[str, Any]) -> str:
    """Changes with any file that a command's keywords name, such as a model's, a config or a lexicon."""

    def stamp(file: Path) -> object:
        status = file.stat()
        if status.st_size > _LARGEST_HASHED:
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return hashlib.sha256(file.read_bytes()).digest()

    return digest([stamp(file) for file in _named_files(options) if file.is_file()])


def _inputs(data: Any, options: Mapping[str, Any]) -> Iterator[object]:
    if isinstance(data, str | os.PathLike):
        yield from ["/dev/stdin"] if data == "-" else _data_files(data, options.get("task"))
    elif isinstance(data, list | tuple):
        yield from data
    yield from _named_files(options)


def _data_files(path: PathLike, task: str | None = None) -> list[Path]:
    if not os.path.isdir(path):
        return [Path(path)]
    lister = find_source(os.fspath(path), task).files
    return list(lister(os.fspath(path)) if lister else sorted(Path(path).rglob("*")))


def _named_files(options: Mapping[str, Any]) -> Iterator[Path]:
    model, config = options.get("model"), options.get("config")
    wrapped_with = model.engine.options if model is not None and hasattr(model, "engine") else {}
    keywords = {**(load_config(config) if config else {}), **wrapped_with, **options}
    paths = {name: value for name, value in keywords.items() if isinstance(value, str | os.PathLike)}
    for name in ("config", *(name for task in registry.tasks().values() for name in task.options)):
        if name in paths and os.path.isfile(paths[name]):
            yield Path(paths[name])
    if "reference" in paths:
        yield from _data_files(paths["reference"])
    if "model" in paths:
        path = factory_file(os.fspath(paths["model"])) or Path(paths["model"])
        yield from (file for file in [path, *sorted(path.glob("*"))] if not _is_result(file))


def _is_result(file: Path) -> bool:
    """People keep figures and configs in a model's folder, and write them again."""
    if file.suffix == ".json" and file.is_file():
        return b'\n  "format_version": ' in file.read_bytes()
    return file.suffix in _RESULT_SUFFIXES
