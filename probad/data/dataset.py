"""Matching a user's data to the arguments of a log-density."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad._typing import Array
from probad.backends.arguments import Column, Constant
from probad.backends.dask.rows import Cluster
from probad.backends.hardware import Hardware
from probad.data.alignment import require_same_order
from probad.data.arrays import Reading, as_numbers, read
from probad.data.complete_rows import complete_rows
from probad.data.containers import column_names, column_of, pandas_index
from probad.data.dask.columns import DaskColumn, holds_dask, read_any, refuse_dask
from probad.data.dask.dataset import DaskData, DaskRowNames
from probad.data.dask.sample import Witnesses
from probad.data.names import entry_name, listing, suggestion
from probad.data.rows import BadRows, RowNames, RowTest, find_bad_rows
from probad.data.selection import named_column, read_weights, total_weight
from probad.data.signature import Signature
from probad.errors import DataError


@dataclass(frozen=True, eq=False)
class Shared:
    value: Any


def shared(array: ArrayLike) -> Shared:
    """Mark an array in the data that every row receives whole, such as knots or a lookup table."""
    return Shared(array)


class Data:
    """Checked values for `wanted`, the arguments of a function that are not parameters.

    Without rows, every array is passed whole. `shape_names` may be in the data for their size
    alone. `rows` names a row in use as the user knows it, though `n_omitted` were left out.

    If any column is Dask's, `dask` has them all. The columns here and `weights` are then only a
    sample, which includes the rows that `witnesses` picks.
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
        witnesses: Witnesses | None = None,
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
        self.dask: DaskData | None = None
        if columns:
            self._take_rows(columns, weights, nan_policy == "omit", witnesses)
        elif weights is not None:
            raise DataError("weights need rows to weigh, but the data has no columns.")
        elif not has_rows:
            present = (name for name in wanted if name in names)
            require_same_order({repr(n): pandas_index(column_of(data, n)) for n in present})

    def __getstate__(self) -> dict[str, Any]:
        """The user's container served only for binding, and may hold much else."""
        return vars(self) | {"_source": {}, "_names": []}

    def _take_rows(
        self,
        columns: dict[str, Reading],
        weights: Reading | None,
        omit: bool,
        witnesses: Witnesses | None,
    ) -> None:
        titled = {column.title or repr(name): column for name, column in columns.items()}
        if any(isinstance(each, DaskColumn) for each in (*columns.values(), weights)):
            self.dask = dask = DaskData(titled, weights, omit, witnesses)
            self.arguments.update(zip(columns, map(Column, dask.sample), strict=True))
            self.weights, self.rows = dask.sample_weights, DaskRowNames(data=dask)
            self.nobs, self.n_omitted = dask.nobs, dask.n_omitted
            return
        values, self.rows = complete_rows(titled | ({"weights": weights} if weights else {}), omit)
        for name, title in zip(columns, titled, strict=True):
            self.arguments[name], self.nobs = Column(values[title]), len(values[title])
        self.n_omitted = 0 if self.rows.omitted is None else len(self.rows.omitted)
        if weights is not None:
            self.weights = values["weights"].astype(np.float64, copy=False)
            self.nobs = total_weight(self.weights, weights.label, self.rows)

    def hardware(self, chosen: Hardware) -> Hardware:
        """What sums a function over all the rows, when it is given `arguments` and `weights`."""
        return Cluster(threads=chosen.threads, table=self.dask) if self.dask else chosen

    def weighty_rows(self) -> int | None:
        """The number of rows whose weight is not 0. None without weights."""
        if self.dask:
            return self.dask.n_weighty if self.dask.is_weighted else None
        return None if self.weights is None else int(np.count_nonzero(self.weights))

    def find(self, is_bad: RowTest) -> BadRows | None:
        if self.dask:
            return self.dask.find(is_bad)
        columns = [each.values for each in self.arguments.values() if isinstance(each, Column)]
        return find_bad_rows(columns, self.weights, self.rows.name, is_bad)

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
        value: Any = given.value if isinstance(given, Shared) else given
        value = read_any(value, repr(name)) if holds_dask(value) else value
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
        elif self.dask and isinstance(argument, Column):
            return self.dask.n_rows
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
        refuse_dask(given.value, f"The shared {name!r}", "every row would need all of it")
        return _read_constant(read(given.value, f"The shared {name!r}"), name)
    is_read = isinstance(given, Reading) and given.label
    reading = given if is_read else read_any(given, f"Column {name!r}")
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
    refuse_dask(given, label, "a @model needs its arrays whole. Write one row with @likelihood")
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
