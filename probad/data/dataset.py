"""Matching a user's data to the arguments of a log-density."""

import copy
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column, Constant
from probad.backends.ragged import RaggedColumn
from probad.data.alignment import require_aligned, require_level_order
from probad.data.arguments import (
    constant_value,
    read_item,
    read_whole,
    read_whole_levels,
    unwrapped,
)
from probad.data.checked_rows import WEIGHTS, Table
from probad.data.columns import ParsedColumn, as_numbers, read_column
from probad.data.containers import Ragged, Shared, column_names, column_of, row_labels
from probad.data.labels import AxisLabels
from probad.data.location import HOST, Location
from probad.data.names import entry_name, listing, suggestion
from probad.data.references import (
    EXTREMES,
    LEVELS,
    column_extremes,
    extremes,
    matrix_labels,
    ragged_size,
    split_reference,
    without_unused_levels,
)
from probad.data.row_names import ColumnMap, Columns
from probad.data.sample import RowSelector
from probad.data.signature import Signature
from probad.data.snapshots import Snapshots
from probad.errors import CompileError, DataError

_EXTRA = "~"  # begins the key of an extra column, which no argument's name does


class Data:
    """Checked values for `wanted`, the arguments of a function that are not parameters.

    `data` and `weights` have been wrapped by `location`. The columns among `arguments`, and
    `weights`, are those of `rows`: a sample with `selector`'s rows, if they are not in memory.
    Without `has_rows`, every array is passed whole. `references` are the strings in the
    parameters' shapes and limits. What they name need not be an argument. Nor are the `extra`
    columns, which are checked with the others and follow them in `rows`.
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
        references: Collection[str] = (),
        selector: RowSelector | None = None,
        location: Location = HOST,
        extra: Table | None = None,
    ) -> None:
        _require_suitable_options(row, has_rows, weights, nan_policy, location)
        names = column_names(data)
        referred = list(map(split_reference, references))
        has_other_use = bool(extra) or any(name in (names or ()) for name, _ in referred)
        if data is not None and names != [] and not wanted and not has_other_use:
            raise DataError(f"Data was given, but every argument of {row.name} is a parameter.")
        weights = read_weights(weights, data)
        if names is None:
            data = {} if data is None else {wanted[0]: data}
            names = list(data)
        self._source, self._names, self._defaults = data, names, row.defaults
        self.has_rows = has_rows
        self.has_only_arrays = True  # whether all is plain NumPy, which has no labels
        self._keep_shape: set[str] = set()
        self.levels: dict[str, AxisLabels] = {}  # of the items that a shape takes them from
        self._extremes: dict[str, tuple[float, float]] = {}
        self.extra_levels: dict[str, Any] = {}  # None for a column of numbers
        self._omit = nan_policy == "omit"
        self._has_levels = {name for name, suffix in referred if suffix == LEVELS}

        self.arguments: dict[str, Column | Constant] = {}
        columns: dict[str, ParsedColumn] = {}
        by_role: dict[bool, dict[str, Any]] = {True: {}, False: {}}  # by whether they are columns
        for name in wanted:
            if name in names:
                given = column_of(data, name)
                if isinstance(argument := self._read(given, name), Constant):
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
        if names and not has_other_use and not any(name in names for name in wanted):
            raise DataError(
                f"{row.name} takes {listing(wanted)}, but the data's columns are {listing(names)}."
            )

        if extra:
            columns |= _keyed_apart(extra, names=wanted)
        if weights is not None and not columns:
            raise DataError("weights need rows to weigh, but the data has no columns.")
        self.given_names = [name for name in wanted if name in names]
        if not self.has_only_arrays:
            require_aligned(by_role[True], by_role[False])
        parsed = columns | self._read_others(referred, columns) if referred else columns
        self.rows = rows = location.check_rows(_table(parsed, weights), self._omit, selector)
        if rows.n_omitted and (recoded := without_unused_levels(parsed, rows)):
            parsed = parsed | recoded
            self.rows = rows = location.check_rows(_table(parsed, weights), self._omit, selector)
        if extra:
            self.extra_levels = {name: parsed[_EXTRA + name].levels for name in extra}
        if referred:
            self._note_references(parsed, by_role[False])
            del rows.columns[len(columns) :]
        self.snapshots = Snapshots(location.copy_limit)
        self._keep_arrays([column.label for column in columns.values()])
        for name, values in zip(columns, rows.columns, strict=True):
            if name in self.arguments:
                self.arguments[name] = parsed[name].argument(values)
        self.weights, self.nobs, self.n_omitted = rows.weights, rows.nobs, rows.n_omitted

    def _read(self, given: Any, name: str) -> ParsedColumn | Constant:
        """Read an item of the data, and note the levels of one that is not a column."""
        has_levels = name in self._has_levels
        if type(given) is not np.ndarray:
            self.has_only_arrays = False
        if isinstance(given, Shared):
            self._keep_shape.add(name)
        if self.has_rows:
            item, is_column = read_item(given, name, omit=self._omit, has_levels=has_levels)
            if is_column:
                return item
        elif has_levels:
            item = read_whole_levels(given, f"The data's {name!r}")
        else:
            return Constant(read_whole(given, f"The data's {name!r}"))
        if item.levels is not None:
            self.levels[name] = AxisLabels(item.levels, name)
        return Constant(constant_value(item, name))

    def _read_others(
        self, referred: Collection[tuple[str, str | None]], columns: Table
    ) -> dict[str, ParsedColumn]:
        """Read what only gives levels or a limit. Return those items that are columns."""
        others, first = {}, next(iter(columns.values()), None)
        for name in dict.fromkeys(n for n, suffix in referred if suffix in (LEVELS, *EXTREMES)):
            if name in self.arguments or name not in self._names:
                continue
            given = column_of(self._source, name)
            item = self._read(given, name)
            if isinstance(item, ParsedColumn):
                is_apart = isinstance(self._source, Mapping) and not item.is_lazy
                if first and not (is_apart and (first.is_lazy or first.shape[0] != item.shape[0])):
                    others[name] = item
                    continue
                item = self._read(Shared(given), name)
            self._extremes[name] = extremes(cast(Constant, item).value)
        return others

    def _note_references(self, columns: Table, whole: Mapping[str, Any]) -> None:
        """Note the columns' levels, and the extremes of those that are no argument."""
        for position, (name, column) in enumerate(columns.items()):
            if name.startswith(_EXTRA):
                continue
            if column.levels is not None:
                self.levels[name] = AxisLabels(column.levels, name)
            elif name not in self.arguments:
                argument = column.argument(column.values)
                self._extremes[name] = column_extremes(self.rows, position, argument)
        for name, levels in self.levels.items():
            require_level_order(whole, levels, row_labels(column_of(self._source, name)))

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

    def with_columns(
        self, names: Sequence[str], compute: ColumnMap, selector: RowSelector | None = None
    ) -> Self:
        """Return a copy in which arguments, computed from all the columns, replace the extra."""
        own = {name: each for name, each in self.arguments.items() if isinstance(each, Column)}
        other = object.__new__(type(self))
        rows = self.rows.mapped(functools.partial(_after_first, len(own), compute), selector)
        kept = zip(own.items(), rows.columns, strict=False)
        arguments = self.arguments | {name: replace(a, values=values) for (name, a), values in kept}
        arguments |= zip(names, map(Column, rows.columns[len(own) :]), strict=True)
        vars(other).update(vars(self), rows=rows, arguments=arguments, weights=rows.weights)
        return other

    @property
    def item_names(self) -> Sequence[str]:
        """The names of all that the user's container has."""
        return self._names

    def whole(self, name: str, taker: str) -> Constant:
        """Return a copy of an item, for a function that takes it whole and not row by row."""
        argument, given = self.arguments.get(name), column_of(self._source, name)
        if isinstance(argument, Constant):
            return Constant(copy.deepcopy(argument.value))
        if isinstance(given, Ragged) or (argument and not self.rows.is_in_memory):
            raise DataError(f"{taker} takes {name!r} whole, so it cannot be ragged or in Dask.")
        if name in self.levels and not argument:
            raise DataError(f"{taker} takes {name!r}, which holds labels. Pass it their codes.")
        value = argument.values if argument else read_whole(given, f"The data's {name!r}")
        if self.weights is not None or self.n_omitted:
            has_rows = getattr(value, "shape", ())[:1] == (self.rows.n_rows + self.n_omitted,)
            if argument or (has_rows and not isinstance(given, Shared)):
                raise DataError(
                    f"{taker} takes the whole column {name!r}, which would ignore the weights or "
                    "the omitted rows. Pass what it needs as another item, in pb.shared."
                )
        return Constant(copy.deepcopy(value))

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
        name, position = split_reference(axis)
        context, dot = f"The shape of {parameter} refers to {axis!r}", position is not None
        if position == LEVELS:
            if name not in self.levels:
                raise self._unknown(context, name)
            return len(self.levels[name].values)
        argument = self.arguments.get(name)
        if isinstance(argument, RaggedColumn) and position not in (None, "0"):
            return ragged_size(argument, str(position), context)
        if isinstance(argument, Column):
            given = argument.values
        elif name in self._names:
            given = column_of(self._source, name)
        elif name in self._defaults:
            given = self._defaults[name]
        else:
            raise self._unknown(context, name)
        value: Any = unwrapped(given)
        value = value.labelled(repr(name)) if isinstance(value, ParsedColumn) else value
        shape = (len(value),) if isinstance(value, tuple) and not dot else np.shape(value)
        if not shape and not dot:
            number = float(as_numbers(value, repr(name)))
            if not (number >= 0 and number.is_integer()):
                raise DataError(f"{context}, which must be a whole number, not {value!r}.")
            return int(number)
        position = "0" if position is None else position
        if not (position.isdecimal() and int(position) < len(shape)):
            raise DataError(f"{context}, but {name!r} has shape {shape}. Axes count from 0.")
        if int(position) > 0:
            self._keep_shape.add(name)
        elif isinstance(argument, Column):
            return self.rows.n_rows
        elif not isinstance(self._source, Mapping):
            return shape[0] - self.n_omitted  # a table loses rows in its unused columns too
        return shape[int(position)]

    def labels(self, axis: str) -> AxisLabels | None:
        """Return the labels, if there are any, for a string in a shape that `size` accepts."""
        name, position = split_reference(axis)
        if position == LEVELS:
            return self.levels[name]
        if position in (None, "0") or name not in self._names:
            return None
        given = unwrapped(column_of(self._source, name))
        if isinstance(given, Ragged):
            return matrix_labels(unwrapped(given.value), 1) if given.by is not None else None
        return None if type(given) is np.ndarray else matrix_labels(given, int(str(position)))

    def extreme(self, limit: str) -> float:
        """Return the number that a limit such as "rt.min" stands for."""
        (name, end), context = split_reference(limit), f"A limit refers to {limit!r}"
        if name in self.levels:
            raise DataError(f"{context}, but {name!r} holds labels.")
        if name not in self._extremes:
            if (argument := self.arguments.get(name)) is None:
                raise self._unknown(context, name)
            if isinstance(argument, Constant):
                self._extremes[name] = extremes(argument.value)
            else:
                columns = [n for n, each in self.arguments.items() if isinstance(each, Column)]
                self._extremes[name] = column_extremes(self.rows, columns.index(name), argument)
        if math.isnan(value := self._extremes[name][EXTREMES.index(str(end))]):
            raise DataError(f"{context}, but {name!r} has no values.")
        return value

    def _unknown(self, context: str, name: str) -> DataError:
        known = f"{context}, but the data's columns are: {listing(self._names)}."
        return DataError(known + suggestion(name, self._names))


def _table(columns: Table, weights: ParsedColumn | None) -> Table:
    """Return the columns by their titles, and then the weights."""
    table = {column.title or repr(name): column for name, column in columns.items()}
    return table | {WEIGHTS: weights} if weights else table


def _keyed_apart(extra: Table, names: Collection[str]) -> dict[str, ParsedColumn]:
    """Return extra columns under keys and titles that differ from those of some arguments."""
    titles = {name: repr(name) + " in a formula" * (name in names) for name in extra}
    return {_EXTRA + name: replace(each, title=titles[name]) for name, each in extra.items()}


def _after_first(count: int, compute: ColumnMap, columns: Columns) -> list[NDArray[Any]]:
    return [*columns[:count], *compute(columns)]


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
