"""Censored data: values of which some are known only to lie in an interval."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.data.alignment import common_index
from probad.data.checked_rows import censored_columns, require_ordered_ends
from probad.data.columns import ParsedColumn, read_column
from probad.data.location import HOST
from probad.errors import DataError


class Censored:
    """Data for a family, with each value somewhere from `lower` to `upper`, ends included.

    Equal ends give an exact value. An open end is infinite, NaN, null or masked, and a row with
    two NaNs is missing. Either argument may be one number for all rows.

        fit(weibull_min, Censored(time, np.where(died, time, np.inf)))
    """

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        parsed = _read_end(lower, "lower"), _read_end(upper, "upper")
        self._lazy: list[ParsedColumn] = []
        if lazy := next((end for end in parsed if end.is_lazy), None):  # checked as it is read
            columns = (e if e.values.ndim else lazy.filled(float(e.with_nan())) for e in parsed)
            self._lazy = [replace(column, is_ends=True) for column in columns]
            vars(self).update(lower=lower, upper=upper)
            return
        self._index = common_index({each.label: each.index for each in parsed})
        ends = [each.with_nan() for each in parsed]
        if ends[0].ndim == ends[1].ndim and (not ends[0].ndim or len(ends[0]) != len(ends[1])):
            raise DataError(
                "Censored needs a lower and an upper end for each row, "
                f"but they have the shapes {ends[0].shape} and {ends[1].shape}."
            )
        self.lower, self.upper = (np.array(end, float) for end in np.broadcast_arrays(*ends))
        require_ordered_ends(self.lower, self.upper, self._index)

    def __len__(self) -> int:
        return len(self.lower if np.ndim(self.lower) else self.upper)

    def __repr__(self) -> str:
        if self._lazy:
            return "<Censored: data in partitions>"
        return f"<Censored: {len(self)} rows, {(self.lower == self.upper).sum()} of them exact>"

    def _columns(self) -> dict[str, ParsedColumn]:
        """Return both ends by name, with infinities for the open ones."""
        lower, upper = self._lazy or censored_columns(self.lower, self.upper, self._index)
        return {"lower": lower, "upper": upper}


def as_censored(data: Any, has_weights: bool, is_discrete: bool = False) -> Censored | None:
    """Return a `Censored`, converting SciPy's `CensoredData`, or None for any other data."""
    if isinstance(data, Censored):
        return data
    stats = sys.modules.get("scipy.stats")  # it is imported if any of its objects exists
    if stats is None or not isinstance(data, stats.CensoredData):
        return None
    if has_weights:
        raise DataError(
            "scipy.stats.CensoredData sorts its rows by their kind, so weights and clusters cannot "
            "be matched to them. Use probad.Censored(lower, upper)."
        )
    exact, left, right, between = data._uncensored, data._left, data._right, data._interval
    above = np.concatenate([right, between[:, 0]])  # SciPy's intervals exclude their lower ends
    above = np.floor(above) + 1 if is_discrete else above
    return Censored(
        np.concatenate([exact, np.full(len(left), -math.inf), above]),
        np.concatenate([exact, left, np.full(len(right), math.inf), between[:, 1]]),
    )


def _read_end(given: Any, name: str) -> ParsedColumn:
    label = f"Censored's {name}"
    column = read_column(HOST.wrap(given, label), label)
    if column.values.ndim > 1:
        raise DataError(f"{label} must be one column, not of the shape {column.values.shape}.")
    return column
