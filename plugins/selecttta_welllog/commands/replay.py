"""`replay`: runs saved settings, one file or a folder of them."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from selecttta import InputError, OptionError, SelectTTAError
from selecttta_welllog.commands.digitize import digitize
from selecttta_welllog.commands.settings import names_code, read_settings
from selecttta_welllog.segment.segmenter import Model


def replay(
    settings: str | os.PathLike[str],
    *,
    model: Model = None,
    device: str | None = None,
    progress: bool = False,
) -> dict[str, str | SelectTTAError]:
    """Run a file from `digitize(save_settings=...)`, or each .json file in a folder.

    Returns each file's summary, or its error: in a folder, one failure does not stop the others.
    """
    run = partial(_run, model=model, written={}, device=device, progress=progress)
    if not (given := Path(settings)).is_dir():
        return {os.fspath(settings): run(given)}
    files = sorted(file for file in given.iterdir() if file.suffix.lower() == ".json" and file.name[0] != ".")
    if not files:
        raise InputError(f"{given} holds no .json settings files")
    outcomes: dict[str, str | SelectTTAError] = {}
    for file in files:
        try:
            outcomes[str(file)] = run(file)
        except SelectTTAError as error:
            outcomes[str(file)] = error.with_traceback(None)
    return outcomes


def _run(file: Path, model: Model, written: dict[Path, Path], **running: Any) -> str:
    keywords = read_settings(file)
    if model is not None:
        keywords["model"] = model
    elif names_code(keywords.get("model")):
        raise OptionError(
            f"a settings file may not run code by itself; allow it with --model {keywords['model']}"
        )
    for path in (keywords[name].resolve() for name in ("out", "overlay") if keywords.get(name)):
        if written.setdefault(path, file) != file:
            raise OptionError(f"{written[path].name} writes {path} too")
    return repr(digitize(**keywords | running))
