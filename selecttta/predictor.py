"""A predictor for `ray.data.Dataset.map_batches` and `datasets.Dataset.map(batched=True)`."""

import json
import math
import os
import pkgutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from selecttta import registry
from selecttta.errors import InputError, OptionError, unknown
from selecttta.hooks import Record, Source, is_missing
from selecttta.labeller import ADDED_FIELDS, Labeller, Row
from selecttta.loading import load_engine, load_model, source_for, task_of
from selecttta.provenance import files_digest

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
        self.column, self._loaded_from = column, ""
        self.model, self.command, self.arguments, self.options = model, command, tuple(arguments), options

    def __getstate__(self) -> Row:
        """`datasets.map` reuses the results of a function that pickles as it did before."""
        files = self._files()
        if files != self._loaded_from:
            vars(self).pop("_loaded", None)
        # What a hub name or a factory loads, and what a command writes, shows only by running it.
        is_known = self.command == "classify" and (not self._is_named or os.path.isdir(self.model or ""))
        state = {name: value for name, value in vars(self).items() if name != "_loaded"}
        return state | {"_loaded_from": files if is_known else uuid.uuid4().hex}

    @property
    def _is_named(self) -> bool:
        return self.model is None or isinstance(self.model, str | os.PathLike)

    def _files(self) -> str:
        return files_digest({"model": self.model, **self.options})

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
        self._loaded_from = self._files()
        return self._classifier() if self.command == "classify" else self._runner()

    def _classifier(self) -> tuple[Source | None, Answer]:
        task = self.options.get("task") or task_of(self.model, self.options)
        source = source_for(task) if self._is_named else None
        if self._is_named and source is None:
            raise unknown("task", task, dict.fromkeys(each.task for each in registry.sources()))
        labeller = Labeller(*load_engine(self.model, source, **self.options))
        source = source or source_for(labeller.engine.adapter.task)

        def record(cells: tuple[Any, ...]) -> Record:
            try:
                inputs = tuple(_input(cell, source) for cell in cells)
            except InputError as error:
                return Record({}, note=str(error))
            return Record({}, inputs[0] if len(inputs) == 1 else inputs)

        def answer(rows: list[tuple[Any, ...]]) -> Iterator[Row]:
            for row in labeller.rows(map(record, rows)):
                if isinstance(row["prediction_score"], dict):  # independent labels
                    row["prediction"], row["prediction_score"] = row["prediction_score"], None
                yield row

        return source, answer

    def _runner(self) -> tuple[Source | None, Answer]:
        command, options = registry.commands()[self.command], dict(self.options)
        owners: dict[str, object] = {}
        assert command.models is not None
        function = pkgutil.resolve_name(command.function)
        model = load_model(self.model, command.models, options.pop("device", None))

        def answer(rows: list[tuple[Any, ...]]) -> Iterator[Row]:
            for given, *cells in rows:
                values = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
                keywords = {n: v for n, v in zip(self.arguments, values, strict=True) if not is_missing(v)}
                try:
                    given, keywords = (
                        _input(given, command.models),
                        {**command.row_keywords, **options, **keywords},
                    )
                    out = os.path.realpath(keywords.get("out") or "")
                    if os.path.isfile(out) and owners.get(out, str(given)) != str(given):
                        raise InputError(
                            f"{out} holds another row's result; give each its own with arguments="
                        )
                    result, owners[out] = function(given, model=model, **keywords), str(given)
                    yield {"prediction": result if isinstance(result, list | dict) else str(result)}
                except (InputError, OptionError) as error:
                    # A wrong option is one row's fault only where rows bring options.
                    if isinstance(error, OptionError) and not self.arguments:
                        raise
                    yield {"prediction_note": str(error)}

        return command.models, answer


def _input(cell: Any, source: Source | None) -> Any:
    if is_missing(given := source.from_cell(cell) if source else cell):
        raise InputError("missing input")
    return given


def _cell(value: Any, absent: Any) -> Any:
    if value is None:
        return absent
    return json.dumps(value) if isinstance(absent, str) and not isinstance(value, str) else value
