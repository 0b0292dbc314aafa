"""Matching a user's data to the arguments of a log-density."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.backends.arguments import Column, Constant
from probad.errors import DataError
from probad.modeling.arrays import as_numbers, refuse_rows, require_finite
from probad.modeling.names import entry_name, listing, suggestion
from probad.modeling.signature import Signature
from probad.optim.objective import Array


@dataclass(frozen=True, eq=False)
class Shared:
    value: Any


@dataclass(frozen=True, eq=False)
class Checked:
    """A column that may hold infinities, with the pandas index that it came with, if any."""

    values: NDArray[Any]
    index: Any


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

    Messages call a column by its argument's name, unless `labels` has a better one. Without
    rows, every array is passed whole. `shape_names` may be in the data for their size alone.
    """

    def __init__(
        self,
        data: Any,
        row: Signature,
        wanted: Sequence[str],
        weights: Any,
        labels: Mapping[str, str] | None = None,
        *,
        has_rows: bool = True,
        shape_names: Collection[str] = (),
    ) -> None:
        if weights is not None and not has_rows:
            raise DataError(
                f"{row.name} is a @model, which has no rows for weights to weigh. Pass them as "
                "data and apply them in the function, or write one row with @likelihood."
            )
        names = column_names(data)
        gives_shapes = any(name in shape_names for name in names or ())
        if data is not None and names != [] and not wanted and not gives_shapes:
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
                argument = self.arguments[name] = (
                    _read_argument(given, name, label)
                    if has_rows
                    else Constant(_read_whole(given, f"The data's {name!r}"))
                )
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
        if names and not gives_shapes and not any(name in names for name in wanted):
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
        if not has_rows:
            _require_same_order({repr(name): data[name] for name in wanted if name in names})

    def not_finite(self) -> str:
        """A clause, led by a comma, on the first NaN or infinity in data that has no rows."""
        for is_bad in (np.isnan, np.isinf):
            for name, argument in self.arguments.items():
                value = np.asarray(0.0)
                if isinstance(argument, Constant) and isinstance(
                    argument.value, float | np.ndarray
                ):
                    value = np.asarray(argument.value)
                if (bad := is_bad(value)).any():
                    first = np.unravel_index(bad.argmax(), bad.shape)
                    count = f" (1 of {bad.sum()} such entries)" if bad.sum() > 1 else ""
                    return f", and the data's {entry_name(name, first)} is {value[first]}{count}"
        return ""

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
        shape = (len(value),) if isinstance(value, tuple) and not dot else np.shape(value)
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
    values = given.values if isinstance(given, Checked) else as_numbers(given, label)
    if values.ndim == 0:
        return _read_constant(values, name)
    if len(values) == 0:
        raise DataError(f"{label} is empty: there are no rows to fit.")
    if not isinstance(given, Checked):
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


def _read_whole(given: Any, label: str) -> Any:
    """Data for a `@model`. NaN passes, since the function may be written to skip it."""
    if isinstance(given, Shared):
        given = given.value
    if given is None:
        return None
    if isinstance(given, tuple) and (hasattr(given, "_fields") or any(map(np.ndim, given))):
        items = (_read_whole(item, label) for item in given)
        return getattr(type(given), "_make", tuple)(items)
    values = as_numbers(given, label)
    if values.ndim == 0:
        return values.item()
    # Arithmetic on whole arrays keeps their type, so narrow ones would wrap around or lose digits.
    if values.dtype.kind == "u" and values.max(initial=0) > np.iinfo(np.int64).max:
        raise DataError(f"{label} holds integers too large for int64. Convert them to floats.")
    wide = {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, np.int64)
    return np.require(values, wide, ["C_CONTIGUOUS", "ALIGNED"])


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
    indexes = _pandas_indexes({label: given for label, (given, _) in per_row.items()})
    for label, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise _misaligned(label, indexes[0][0])


def _require_same_order(arrays: Mapping[str, Any]) -> None:
    """Whole arrays need not pair up, but those of one length that share labels probably do."""
    for (first, index), (second, other) in itertools.combinations(_pandas_indexes(arrays), 2):
        if len(index) == len(other) and not index.equals(other) and set(index) & set(other):
            raise _misaligned(second, first)


def _pandas_indexes(arrays: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [
        (label, given.index)
        for label, given in arrays.items()
        if hasattr(getattr(given, "index", None), "equals")
    ]


def _misaligned(label: str, other: str) -> DataError:
    """Rows are paired by position, where pandas would pair them by label."""
    return DataError(
        f"{label} and {other} have different pandas indexes, so their rows may "
        "not match. Align them with .reindex(), or pair them by position with .to_numpy()."
    )
