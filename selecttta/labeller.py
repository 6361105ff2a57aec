"""Gives each record its answer, or a note that says why it has none."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from selecttta.errors import InputError, ModelError, OptionError, ViewError, first_line
from selecttta.hooks import Record
from selecttta.io import printable
from selecttta.windows import in_windows

if TYPE_CHECKING:
    from selecttta.method.engine import Engine
    from selecttta.outcome import Outcome

Row = dict[str, Any]
ADDED_FIELDS = tuple(
    "prediction" + suffix for suffix in ("", "_score", "_views", "_agreement", "_changed", "_note")
)
_MOST_FAILURES_AT_FIRST = 64


class Labeller:
    """An input on which the model fails gets a note. A model that fails on everything ends the run."""

    def __init__(self, engine: "Engine", note_for: Callable[[Any], str | None]) -> None:
        self.engine, self.note_for = engine, note_for
        self._last_answered: Record | None = None
        self._failures: list[str] = []
        """Those before the first answer."""

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        """Each record's fields with its prediction, in order and lazily."""
        for group in in_windows(records, lambda record: self.engine.adapter.window, is_stream=True):
            if taken := {name for record in group for name in ADDED_FIELDS if name in record.fields}:
                raise InputError(f"the input already has a field {min(taken)!r}; rename or remove it")
            yield from self._isolating(group)

    def check_answered(self) -> None:
        """Refuse a run in which the model has only failed."""
        if self._failures and self._last_answered is None:
            raise ModelError(self._failures[0])

    def _isolating(self, records: list[Record]) -> list[Row]:
        """The group is halved until the record that the model fails on stands alone."""
        try:
            return self._together(records)
        except (OptionError, ViewError):
            raise
        except Exception as error:  # A user's model can raise anything.
            reason = first_line(error)
        if half := len(records) // 2:
            return self._isolating(records[:half]) + self._isolating(records[half:])
        self._check_model(f"the model failed on {printable(str(records[0].input))}: {reason}")
        return [_row(records[0], f"the model failed: {reason}")]

    def _check_model(self, failure: str) -> None:
        if self._last_answered is None:
            self._failures.append(failure)
            if len(self._failures) >= _MOST_FAILURES_AT_FIRST:
                self.check_answered()
            return
        try:
            self._together([self._last_answered])
        except Exception as error:
            raise ModelError(f"{failure}; it now fails on earlier inputs too") from error

    def _together(self, records: list[Record]) -> list[Row]:
        rows = [_row(record, record.note) for record in records]
        running: list[tuple[Record, Row]] = []

        def items() -> Iterator[Any]:
            """Read only as the engine asks, so that large inputs are never all in memory."""
            for record, row in zip(records, rows, strict=True):
                if record.input is None:
                    continue
                try:
                    item = self.engine.adapter.read(record.input)
                    row["prediction_note"] = record.note or self.note_for(item)
                except InputError as error:
                    row["prediction_note"] = str(error)
                else:
                    running.append((record, row))
                    yield item

        for place, answer in enumerate(map(_answer, self.engine.run(items()))):
            self._last_answered, row = running[place]
            row.update(zip(ADDED_FIELDS, answer, strict=False))
        return rows


def _row(record: Record, note: str | None) -> Row:
    return record.fields | dict.fromkeys(ADDED_FIELDS) | {"prediction_note": note}


def _answer(outcome: "Outcome") -> tuple[Any, ...]:
    prediction = outcome.prediction()
    label, score = outcome.head.columns(prediction)
    return label, score, prediction.n_views, prediction.agreement, prediction.changed
