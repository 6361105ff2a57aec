"""The error of a traced curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from selecttta import InputError
from selecttta_welllog.choose.traces import GROSS_ERROR


class CurveError(NamedTuple):
    mae: float
    """Mean absolute error over the rows that have a value, in track widths. NaN if none has."""
    coverage: float
    """The share of the rows with a known truth that have a value."""
    gross: float
    """The share of the rows with a value that are off by more than 0.05 track widths."""


def curve_error(traced: ArrayLike, truth: ArrayLike) -> CurveError:
    """Compare one curve with its truth, row by row, in track widths. NaN is NULL or unknown.

    Error and coverage come together, because leaving out hard rows would lower the error.
    """
    traced, truth = np.asarray(traced, float), np.asarray(truth, float)
    if traced.shape != truth.shape:
        raise InputError(f"the trace has shape {traced.shape} and its truth {truth.shape}")
    errors = np.abs(traced - truth)[~np.isnan(truth)]
    measured = errors[~np.isnan(errors)]
    if not len(measured):
        return CurveError(np.nan, 0.0, np.nan)
    return CurveError(
        float(measured.mean()), len(measured) / len(errors), float(np.mean(measured > GROSS_ERROR))
    )
