"""Matching a user's data to the arguments of a row function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.backends.arguments import Column, Constant
from probad.errors import DataError
from probad.modeling.arrays import as_numbers, refuse_rows, require_finite
from probad.modeling.model import Signature
from probad.modeling.names import listing, suggestion
from probad.optim.objective import Array


@dataclass(frozen=True, eq=False)
class Shared:
    value: Any


def shared(array: ArrayLike) -> Shared:
    """Mark an array in the data that every row receives whole, such as knots or a lookup table."""
    return Shared(array)


def column_names(data: Any) -> list[Any] | None:
    """The names in a mapping, a data frame or a structured array. None for anything else."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray):
        return None if data.dtype.names is None else list(data.dtype.names)
    for attribute in ("column_names", "columns"):
        # Asking the type keeps a Series with a row of this name from passing for a table.
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    return None


class Data:
    """Checked values for `wanted`, the arguments of a function that are not parameters.

    Messages call a column by its argument's name, unless `labels` has a better one.
    """

    def __init__(
        self,
        data: Any,
        row: Signature,
        wanted: Sequence[str],
        weights: Any,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        names = column_names(data)
        if data is not None and not wanted:
            raise DataError(f"Data was given, but every argument of {row.name} is a parameter.")
        if names is None:
            data = {} if data is None else {wanted[0]: data}
            names = list(data)
        self._source, self._names, self._defaults = data, names, row.defaults

        self.arguments: dict[str, Column | Constant] = {}
        per_row: dict[str, tuple[Any, int]] = {}  # by label: what was given, and its length
        for name in wanted:
            if name in names:
                given, label = self._given(name), (labels or {}).get(name, f"Column {name!r}")
                argument = self.arguments[name] = _read_argument(given, name, label)
                if isinstance(argument, Column):
                    per_row[repr(name)] = given, len(argument.values)
            elif name in row.defaults:
                self.arguments[name] = Constant(row.defaults[name])
            else:
                raise DataError(
                    f"The argument {name!r} of {row.name} is neither a parameter nor in the data, "
                    f"whose columns are: {listing(names)}.{suggestion(name, names)} Pass data by "
                    "name in a dict or a DataFrame; declare a parameter or give it a start."
                )
        if names and not any(name in names for name in wanted):
            raise DataError(
                f"{row.name} takes {listing(wanted)}, but the data's columns are {listing(names)}."
            )

        self.weights: Array | None = None
        self.nobs: float | None = next((length for _, length in per_row.values()), None)
        if weights is not None:
            if not per_row:
                raise DataError("weights need rows to weigh, but the data has no columns.")
            self.weights, self.nobs = _read_weights(weights)
            per_row["weights"] = weights, len(self.weights)
        _require_aligned(per_row)

    def size(self, axis: str, parameter: str) -> int:
        """The number that a string in a parameter's shape stands for."""
        name, dot, position = axis.partition(".")
        context = f"The shape of {parameter} refers to {axis!r}"
        if name in self._names:
            given = self._given(name)
        elif name in self._defaults:
            given = self._defaults[name]
        else:
            raise DataError(
                f"{context}, but the data's columns are: {listing(self._names)}."
                + suggestion(name, self._names)
            )
        value = given.value if isinstance(given, Shared) else given
        shape = np.shape(value)
        if not shape and not dot:
            number = float(as_numbers(value, repr(name)))
            if not (number >= 0 and number.is_integer()):
                raise DataError(f"{context}, which must be a whole number, not {value!r}.")
            return int(number)
        position = position if dot else "0"
        if not (position.isdecimal() and int(position) < len(shape)):
            raise DataError(f"{context}, but {name!r} has shape {shape}. Axes count from 0.")
        return shape[int(position)]

    def _given(self, name: str) -> Any:
        if self._names.count(name) > 1:
            raise DataError(f"The data has {self._names.count(name)} columns named {name!r}.")
        return self._source[name]


def _read_argument(given: Any, name: str, label: str) -> Column | Constant:
    if isinstance(given, Shared):
        return _read_constant(as_numbers(given.value, f"The shared {name!r}"), name)
    values = as_numbers(given, label)
    if values.ndim == 0:
        return _read_constant(values, name)
    if len(values) == 0:
        raise DataError(f"{label} is empty: there are no rows to fit.")
    require_finite(values, label)
    return Column(values)


def _read_constant(values: NDArray[Any], name: str) -> Constant:
    """Infinities pass here, since they make good limits and bin edges."""
    if values.ndim == 0:
        if math.isnan(values):
            raise DataError(f"The data's {name!r} is NaN (missing).")
        return Constant(values.item())
    refuse_rows(values, np.isnan, f"The shared {name!r} is NaN (missing)", "Fill it in.")
    return Constant(values)


def _read_weights(given: Any) -> tuple[Array, float]:
    """The weights, and the number of observations that they stand for."""
    weights = as_numbers(given, "weights").astype(np.float64, copy=False)
    if weights.ndim != 1 or weights.size == 0:
        raise DataError(f"weights needs one number for each row, but has shape {weights.shape}.")
    require_finite(weights, "weights")
    if weights.min() < 0:
        refuse_rows(weights, lambda block: block < 0, "weights is negative", "Correct them.")
    total = float(weights.sum())
    if total == 0:
        raise DataError("All weights are zero: there are no rows to fit.")
    return weights, int(total) if total.is_integer() else total


def _require_aligned(per_row: dict[str, tuple[Any, int]]) -> None:
    if len({length for _, length in per_row.values()}) > 1:
        lengths = listing(f"{label} has {length}" for label, (_, length) in per_row.items())
        raise DataError(
            f"Columns have unequal lengths: {lengths} rows. "
            "If every row should receive an array whole, wrap it in probad.shared()."
        )
    # Rows are paired by position, where pandas would pair them by label.
    indexes = [
        (label, given.index)
        for label, (given, _) in per_row.items()
        if hasattr(getattr(given, "index", None), "equals")
    ]
    for label, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise DataError(
                f"{label} and {indexes[0][0]} have different pandas indexes, so their rows may "
                "not match. Align them with .reindex(), or pair them by position with .to_numpy()."
            )
