"""Writes records as JSON and CSV, so that other programs read back what was meant."""

import base64
import csv
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from selecttta.io.files import PathLike, replacing

Records = Iterable[Mapping[str, Any]]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*")


def plain(value: Any) -> Any:
    """The value in JSON's terms, which have no NaN, infinity, date or bytes."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def json_line(record: Mapping[str, Any]) -> str:
    return json.dumps(plain(record)) + "\n"


def write_json(path: PathLike, content: Mapping[str, Any], *, like: object = None) -> None:
    with replacing(path, like=like) as temporary:
        temporary.write_text(json.dumps(plain(content), indent=2) + "\n", encoding="utf-8")


def write_json_lines(path: PathLike, records: Records, *, like: PathLike | None = None) -> None:
    with replacing(path, like=like) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(map(json_line, records))


def write_csv(path: PathLike, records: Records, *, like: PathLike | None = None) -> None:
    """`records` is read twice, first for the columns. `like` is as for `replacing`."""
    columns = dict.fromkeys(name for record in records for name in record)
    with (
        replacing(path, like=like) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(plain(record.get(name))) for name in columns] for record in records)


def _cell(value: Any) -> str:
    """A text that a spreadsheet would run as a formula goes behind an apostrophe."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
