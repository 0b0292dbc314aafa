"""Matching a user's data to the arguments of a log-density."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.backends.arguments import Column, Constant
from probad.errors import DataError
from probad.modeling.alignment import require_same_order
from probad.modeling.arrays import Reading, as_numbers, read, read_column
from probad.modeling.complete_rows import complete_rows
from probad.modeling.containers import column_names, column_of, pandas_index
from probad.modeling.names import entry_name, listing, suggestion
from probad.modeling.rows import RowNames
from probad.modeling.signature import Signature
from probad.optim.objective import Array


@dataclass(frozen=True, eq=False)
class Shared:
    value: Any


def shared(array: ArrayLike) -> Shared:
    """Mark an array in the data that every row receives whole, such as knots or a lookup table."""
    return Shared(array)


def named_column(table: Any, name: Any) -> Any:
    if (count := (column_names(table) or []).count(name)) > 1:
        raise DataError(f"The data has {count} columns named {name!r}.")
    return column_of(table, name)


def read_weights(weights: Any, data: Any) -> Reading | None:
    """From an array-like, or from the name of a column of the data."""
    if weights is None or isinstance(weights, Reading):
        return weights
    label = "weights"
    if isinstance(weights, str):
        names = column_names(data) or []
        if weights not in names:
            raise DataError(
                f"weights names {weights!r}, but the data's columns are: {listing(names)}."
                f"{suggestion(weights, names)} Pass a table with that column, or the numbers."
            )
        weights, label = named_column(data, weights), f"weights (column {weights!r})"
    reading = read_column(weights, label)
    if (shape := reading.values.shape) == (0,) or len(shape) != 1:
        raise DataError(f"{label} needs one number for each row, but has shape {shape}.")
    return reading


class Data:
    """Checked values for `wanted`, the arguments of a function that are not parameters.

    Without rows, every array is passed whole. `shape_names` may be in the data for their size
    alone. `rows` names a row in use as the user knows it, though `n_omitted` were left out.
    """

    def __init__(
        self,
        data: Any,
        row: Signature,
        wanted: Sequence[str],
        weights: Any,
        *,
        nan_policy: str = "raise",
        has_rows: bool = True,
        shape_names: Collection[str] = (),
    ) -> None:
        _require_suitable_options(row, has_rows, weights, nan_policy)
        names = column_names(data)
        gives_shapes = any(name in shape_names for name in names or ())
        if data is not None and names != [] and not wanted and not gives_shapes:
            raise DataError(f"Data was given, but every argument of {row.name} is a parameter.")
        weights = read_weights(weights, data)
        if names is None:
            data = {} if data is None else {wanted[0]: data}
            names = list(data)
        self._source, self._names, self._defaults = data, names, row.defaults
        self.has_rows = has_rows
        self._keep_shape: set[str] = set()

        self.arguments: dict[str, Column | Constant] = {}
        columns: dict[str, Reading] = {}
        for name in wanted:
            if name in names:
                given = named_column(data, name)
                if isinstance(given, Shared):
                    self._keep_shape.add(name)
                if not has_rows:
                    self.arguments[name] = Constant(_read_whole(given, f"The data's {name!r}"))
                elif isinstance(argument := _read_argument(given, name), Constant):
                    self.arguments[name] = argument
                else:
                    self.arguments[name], columns[name] = Column(argument.values), argument
            elif name in row.defaults:
                self.arguments[name] = Constant(row.defaults[name])
                self._keep_shape.add(name)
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
        self.nobs: float | None = None
        self.rows, self.n_omitted = RowNames(), 0
        if columns:
            self._take_rows(columns, weights, omit=nan_policy == "omit")
        elif weights is not None:
            raise DataError("weights need rows to weigh, but the data has no columns.")
        elif not has_rows:
            present = (name for name in wanted if name in names)
            require_same_order({repr(n): pandas_index(column_of(data, n)) for n in present})

    def __getstate__(self) -> dict[str, Any]:
        """The user's container served only for binding, and may hold much else."""
        return vars(self) | {"_source": {}, "_names": []}

    def _take_rows(self, columns: dict[str, Reading], weights: Reading | None, omit: bool) -> None:
        titled = {column.title or repr(name): column for name, column in columns.items()}
        values, self.rows = complete_rows(titled | ({"weights": weights} if weights else {}), omit)
        for name, title in zip(columns, titled, strict=True):
            self.arguments[name], self.nobs = Column(values[title]), len(values[title])
        self.n_omitted = 0 if self.rows.omitted is None else len(self.rows.omitted)
        if weights is not None:
            self.weights = values["weights"].astype(np.float64, copy=False)
            self.nobs = _total_weight(self.weights, weights.label, self.rows)

    def narrow_arrays(self) -> dict[str, NDArray[Any]]:
        """Those of shape (n, 1), unless they are shared or a parameter's shape counts that 1."""
        narrow = {}
        for name, argument in self.arguments.items():
            value = argument.values if isinstance(argument, Column) else argument.value
            if getattr(value, "shape", ())[1:] == (1,) and name not in self._keep_shape:
                narrow[name] = value
        return narrow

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
        if isinstance(argument := self.arguments.get(name), Column):
            given = argument.values
        elif name in self._names:
            given = named_column(self._source, name)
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
        if int(position) > 0:
            self._keep_shape.add(name)
        elif not isinstance(argument, Column) and not isinstance(self._source, Mapping):
            return shape[0] - self.n_omitted  # a table loses rows in its unused columns too
        return shape[int(position)]


def _require_suitable_options(row: Signature, has_rows: bool, weights: Any, policy: str) -> None:
    if policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy must be "raise" or "omit", not {policy!r}.')
    if weights is not None and not has_rows:
        raise DataError(
            f"{row.name} is a @model, which has no rows for weights to weigh. Pass them as "
            "data and apply them in the function, or write one row with @likelihood."
        )
    if policy == "omit" and not has_rows:
        raise DataError(
            f'{row.name} is a @model, which has no rows for nan_policy="omit" to drop. Drop them '
            "yourself, skip NaN in the function, or write one row with @likelihood."
        )


def _read_argument(given: Any, name: str) -> Reading | Constant:
    if isinstance(given, Shared):
        return _read_constant(read(given.value, f"The shared {name!r}"), name)
    reading = given if isinstance(given, Reading) else read(given, f"Column {name!r}")
    if reading.values.ndim == 0:
        return _read_constant(reading, name)
    if len(reading.values) == 0:
        raise DataError(f"{reading.label} is empty: there are no rows to fit.")
    return reading


def _read_constant(reading: Reading, name: str) -> Constant:
    """Infinities pass here, since they make good limits and bin edges."""
    values = reading.with_nan()
    if values.ndim == 0:
        if math.isnan(values):
            raise DataError(f"The data's {name!r} is NaN (missing).")
        return Constant(values.item())
    fix = "Fill it in: a shared array has no rows that could be omitted."
    RowNames(reading.index).refuse(values, np.isnan, f"{reading.label} is NaN (missing)", fix)
    # Arithmetic on whole arrays of narrow integers would wrap around.
    return Constant(values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values)


def _read_whole(given: Any, label: str) -> Any:
    """Data for a `@model`. NaN passes, since the function may be written to skip it."""
    if isinstance(given, Shared):
        given = given.value
    if given is None:
        return None
    if isinstance(given, tuple) and (hasattr(given, "_fields") or any(map(np.ndim, given))):
        items = (_read_whole(item, label) for item in given)
        return getattr(type(given), "_make", tuple)(items)
    reading = read(given, label)
    # As NaN, a missing bool would pass for True.
    values = as_numbers(given, label) if reading.values.dtype.kind == "b" else reading.with_nan()
    if values.ndim == 0:
        return values.item()
    # Arithmetic on whole arrays keeps their type, so narrow ones would wrap around or lose digits.
    wide = {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, np.int64)
    return np.require(values, wide, ["C_CONTIGUOUS", "ALIGNED"])


def _total_weight(weights: Array, label: str, rows: RowNames) -> float:
    """The number of observations that the weights stand for."""
    if weights.min() < 0:
        rows.refuse(weights, lambda block: block < 0, f"{label} is negative", "Correct them.")
    total = float(weights.sum())
    if total == 0:
        raise DataError("All weights are zero: there are no rows to fit.")
    return int(total) if total.is_integer() else total
