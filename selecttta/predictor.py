"""A predictor for `ray.data.Dataset.map_batches` and `datasets.Dataset.map(batched=True)`."""

import json
import math
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from selecttta import registry
from selecttta.classification import ADDED_FIELDS, label_records
from selecttta.errors import InputError, OptionError, unknown
from selecttta.hooks import Record, Source, is_missing
from selecttta.loading import load_engine, load_model, source_for

Row = dict[str, Any]
Answer = Callable[[list[tuple[Any, ...]]], Iterator[Row]]
# Arrow takes a column's type from each batch, so a column must never be all None.
_ABSENT = dict(zip(ADDED_FIELDS, ("", math.nan, 0, math.nan, False, ""), strict=True))


class Predictor:
    """Adds the columns of `selecttta classify` to a batch. Each worker loads the model once.

    Args:
        model: A hub name, a folder, "module:factory" or a model.
        column: The column of inputs, or two for a pair. By default "text" or "image", as the plugin says.
        command: "classify", or a command that writes files, such as "segment" or "digitize". Its
            summary of each row becomes the `prediction`.
        arguments: Columns that give such a command its keywords of the same name, row by row.
        options: Keywords of the command. `task` is needed to load anything but a text model by name.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        column: str | Sequence[str] | None = None,
        command: str = "classify",
        arguments: Sequence[str] = (),
        **options: Any,
    ) -> None:
        allowed = ["classify", *(name for name, each in registry.commands().items() if each.models)]
        if command not in allowed:
            raise unknown("command", command, allowed)
        if arguments and command == "classify":
            raise OptionError("arguments= is for commands that write files, not for classify")
        self.column = column
        self.model, self.command, self.arguments, self.options = model, command, tuple(arguments), options

    def __getstate__(self) -> Row:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def __call__(self, batch: Mapping[str, Any]) -> Row:
        source, answer = self._loaded
        if not (column := self.column or (source and source.column)):
            raise OptionError("name the column of inputs with column=")
        names = (*([column] if isinstance(column, str) else column), *self.arguments)
        for name in names:
            if name not in batch:
                raise unknown("column", name, batch.keys())
        if taken := [name for name in ADDED_FIELDS if name in batch]:
            raise InputError(f"the data already has a column {taken[0]!r}; rename or remove it")
        answers = list(answer(list(zip(*(batch[name] for name in names), strict=True))))
        added = {
            name: [_cell(each.get(name), absent) for each in answers] for name, absent in _ABSENT.items()
        }
        return {**batch, **added}

    @cached_property
    def _loaded(self) -> tuple[Source | None, Answer]:
        return self._classifier() if self.command == "classify" else self._runner()

    def _classifier(self) -> tuple[Source | None, Answer]:
        task = self.options.get("task")
        is_named = self.model is None or isinstance(self.model, str | os.PathLike)
        source = source_for(task) if is_named else None
        if is_named and source is None:
            raise unknown("task", task, dict.fromkeys(each.task for each in registry.sources()))
        engine, note_for = load_engine(self.model, source, **self.options)

        def record(cells: tuple[Any, ...]) -> Record:
            if any(map(is_missing, cells)):
                return Record({}, note="missing input")
            return Record({}, cells[0] if len(cells) == 1 else cells)

        def answer(rows: list[tuple[Any, ...]]) -> Iterator[Row]:
            for row in label_records(engine, note_for, [record(cells) for cells in rows]):
                if isinstance(row["prediction_score"], dict):  # independent labels
                    row["prediction"], row["prediction_score"] = row["prediction_score"], None
                yield row

        return source or source_for(engine.adapter.task), answer

    def _runner(self) -> tuple[Source | None, Answer]:
        command, options = registry.commands()[self.command], dict(self.options)
        assert command.models is not None
        function = pkgutil.resolve_name(command.function)
        model = load_model(self.model, command.models, options.pop("device", None))

        def answer(rows: list[tuple[Any, ...]]) -> Iterator[Row]:
            for given, *cells in rows:
                values = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
                keywords = {n: v for n, v in zip(self.arguments, values, strict=True) if not is_missing(v)}
                try:
                    if is_missing(given):
                        raise InputError("missing input")
                    result = function(given, model=model, **options | keywords)
                    yield {"prediction": result if isinstance(result, list | dict) else str(result)}
                except (InputError, OptionError) as error:
                    # A wrong option is one row's fault only where rows bring options.
                    if isinstance(error, OptionError) and not self.arguments:
                        raise
                    yield {"prediction_note": str(error)}

        return command.models, answer


def _cell(value: Any, absent: Any) -> Any:
    if value is None:
        return absent
    return json.dumps(value) if isinstance(absent, str) and not isinstance(value, str) else value
