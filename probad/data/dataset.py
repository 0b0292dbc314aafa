"""Matching a user's data to the arguments of a log-density."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column, Constant
from probad.data.alignment import require_aligned
from probad.data.checked_rows import WEIGHTS
from probad.data.columns import ParsedColumn, as_numbers, read, read_column
from probad.data.containers import Shared, column_names, column_of
from probad.data.location import HOST, Location
from probad.data.names import entry_name, listing, suggestion
from probad.data.row_names import RowNames
from probad.data.sample import RowSelector
from probad.data.signature import Signature
from probad.data.snapshots import Snapshots
from probad.errors import CompileError, DataError


class Data:
    """Checked values for `wanted`, the arguments of a function that are not parameters.

    `data` and `weights` have been wrapped by `location`. The columns among `arguments`, and
    `weights`, are those of `rows`: a sample with `selector`'s rows, if they are not in memory.
    Without `has_rows`, every array is passed whole. `shape_names` may be given only for their size.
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
        selector: RowSelector | None = None,
        location: Location = HOST,
    ) -> None:
        _require_suitable_options(row, has_rows, weights, nan_policy, location)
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
        columns: dict[str, ParsedColumn] = {}
        by_role: dict[bool, dict[str, Any]] = {True: {}, False: {}}  # by whether they are columns
        for name in wanted:
            if name in names:
                given = column_of(data, name)
                if isinstance(given, Shared):
                    self._keep_shape.add(name)
                if not has_rows:
                    self.arguments[name] = Constant(_read_whole(given, f"The data's {name!r}"))
                elif isinstance(argument := _read_argument(given, name), Constant):
                    self.arguments[name] = argument
                else:
                    self.arguments[name], columns[name] = Column(argument.values), argument
                by_role[name in columns][repr(name)] = given
            elif name in row.defaults:
                self.arguments[name] = Constant(default := row.defaults[name])
                if isinstance(default, np.ma.MaskedArray):
                    self.arguments[name] = Constant(as_numbers(default, f"The default of {name}"))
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

        if weights is not None and not columns:
            raise DataError("weights need rows to weigh, but the data has no columns.")
        self.given_names = [name for name in wanted if name in names]
        require_aligned(by_role[True], by_role[False])
        table = {column.title or repr(name): column for name, column in columns.items()}
        table |= {WEIGHTS: weights} if weights else {}
        self.rows = rows = location.check_rows(table, nan_policy == "omit", selector)
        self.snapshots = Snapshots(location.copy_limit)
        self._keep_arrays([column.label for column in columns.values()])
        self.arguments.update(zip(columns, map(Column, rows.columns), strict=True))
        self.weights, self.nobs, self.n_omitted = rows.weights, rows.nobs, rows.n_omitted

    def _keep_arrays(self, labels: Sequence[str]) -> None:
        """Make the arguments and weights independent of later changes to the user's arrays."""
        keep, rows = self.snapshots.keep, self.rows
        for name, argument in self.arguments.items():
            if isinstance(argument, Constant):
                self.arguments[name] = Constant(keep(argument.value, f"The data's {name!r}"))
        if rows.is_in_memory:  # partitions have checksums of their own
            rows.columns = list(map(keep, rows.columns, labels))
            rows.weights = keep(rows.weights, "The array of weights")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the user's container, which served only for binding and may be large."""
        return vars(self) | {"_source": {}, "_names": []}

    def narrow_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the (n, 1) arrays that are not shared and whose width no parameter takes."""
        narrow = {}
        for name, argument in self.arguments.items():
            value = argument.values if isinstance(argument, Column) else argument.value
            if getattr(value, "shape", ())[1:] == (1,) and name not in self._keep_shape:
                narrow[name] = value
        return narrow

    def replace(self, name: str, argument: Column | Constant) -> None:
        """Replace an argument, in `rows` too, so that a pickle does not hold both versions."""
        self.arguments[name] = argument
        self.rows.columns = [a.values for a in self.arguments.values() if isinstance(a, Column)]

    def not_finite(self) -> str:
        """Return a clause, led by a comma, on the first NaN or infinity in data without rows."""
        for is_bad in (np.isnan, np.isinf):
            for name, argument in self.arguments.items():
                given = argument.value if isinstance(argument, Constant) else None
                if not isinstance(given, float | np.ndarray):
                    continue
                value = np.asarray(given)
                if (bad := is_bad(value)).any():
                    first = np.unravel_index(bad.argmax(), bad.shape)
                    count = f" (1 of {bad.sum()} such entries)" if bad.sum() > 1 else ""
                    return f", and the data's {entry_name(name, first)} is {value[first]}{count}"
        return ""

    def size(self, axis: str, parameter: str) -> int:
        """Return the number that a string in a parameter's shape refers to."""
        name, dot, position = axis.partition(".")
        context = f"The shape of {parameter} refers to {axis!r}"
        if isinstance(argument := self.arguments.get(name), Column):
            given = argument.values
        elif name in self._names:
            given = column_of(self._source, name)
        elif name in self._defaults:
            given = self._defaults[name]
        else:
            raise DataError(
                f"{context}, but the data's columns are: {listing(self._names)}."
                + suggestion(name, self._names)
            )
        value: Any = given.value if isinstance(given, Shared) else given
        value = value.labelled(repr(name)) if isinstance(value, ParsedColumn) else value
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
        elif isinstance(argument, Column):
            return self.rows.n_rows
        elif not isinstance(self._source, Mapping):
            return shape[0] - self.n_omitted  # a table loses rows in its unused columns too
        return shape[int(position)]


def read_weights(weights: Any, data: Any) -> ParsedColumn | None:
    """Parse an array-like, or the column of the data that a string names."""
    if weights is None:
        return None
    label = WEIGHTS
    if isinstance(weights, str):
        weights, label = option_column(WEIGHTS, weights, data)
    column = read_column(weights, label)
    if (shape := column.values.shape) == (0,) or len(shape) != 1:
        raise DataError(f"{label} needs one number for each row, but has shape {shape}.")
    return column


def option_column(option: str, name: str, data: Any) -> tuple[Any, str]:
    """Return the column of the data that an option names, and a label for it."""
    names = column_names(data) or []
    if name not in names:
        raise DataError(
            f"{option} names {name!r}, but the data's columns are: {listing(names)}."
            f"{suggestion(name, names)} Pass a table with that column, or the values."
        )
    return column_of(data, name), f"{option} (column {name!r})"


def _require_suitable_options(
    row: Signature, has_rows: bool, weights: Any, policy: str, location: Location
) -> None:
    if not (isinstance(policy, str) and policy in ("raise", "omit")):
        raise ValueError(f'nan_policy must be "raise" or "omit", not {policy!r}.')
    if location.hardware.is_gpu and not has_rows:
        raise CompileError(
            f"{row.name} is a @model, which has no rows to share among a GPU's threads. "
            'Write one row with @likelihood, or use device="cpu".'
        )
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


def _require_in_memory(given: Any, label: str, reason: str) -> None:
    if isinstance(given, ParsedColumn):
        given.require_in_memory(label, reason)


def _read_argument(given: Any, name: str) -> ParsedColumn | Constant:
    if isinstance(given, Shared):
        label = f"The shared {name!r}"
        _require_in_memory(given.value, label, "every row would need all of it")
        return _read_constant(read(given.value, label), name)
    column = read(given, f"Column {name!r}")
    if column.values.ndim == 0:
        return _read_constant(column, name)
    if len(column.values) == 0:
        raise DataError(f"{column.label} is empty: there are no rows to fit.")
    return column


def _read_constant(column: ParsedColumn, name: str) -> Constant:
    """Read a value for all rows. Infinities are allowed, since they may be bounds or bin edges."""
    values = column.with_nan()
    if values.ndim == 0:
        if math.isnan(values):
            raise DataError(f"The data's {name!r} is NaN (missing).")
        return Constant(values.item())
    remedy = "Fill it in: a shared array has no rows that could be omitted."
    RowNames(column.index).reject(values, np.isnan, f"{column.label} is NaN (missing)", remedy)
    # Arithmetic on whole arrays of narrow integers would wrap around.
    return Constant(values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values)


def _read_whole(given: Any, label: str) -> Any:
    """Read data for a `@model`. NaN is allowed, since the function may be written to skip it."""
    if isinstance(given, Shared):
        given = given.value
    if given is None:
        return None
    _require_in_memory(
        given, label, "a @model needs its arrays whole. Write one row with @likelihood"
    )
    if isinstance(given, tuple) and (hasattr(given, "_fields") or any(map(np.ndim, given))):
        items = (_read_whole(item, label) for item in given)
        return getattr(type(given), "_make", tuple)(items)
    column = read(given, label)
    # As NaN, a missing bool would count as True.
    values = as_numbers(given, label) if column.values.dtype.kind == "b" else column.with_nan()
    if values.ndim == 0:
        return values.item()
    # Arithmetic on whole arrays keeps their type, so narrow ones would wrap around or lose digits.
    wide = {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, np.int64)
    return np.require(values, wide, ["C_CONTIGUOUS", "ALIGNED"])
