"""Parsing a user's values into numeric arrays that compiled code can read in place."""

import decimal
import itertools
import math
import numbers
import reprlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.backends.cuda.arrays import is_on_gpu
from probad.data import hints
from probad.data.containers import Ragged, Raw, block_columns, row_labels, unpack
from probad.data.labels import Label
from probad.data.row_names import Mask, RowNames, any_in_row
from probad.errors import DataError

_LARGEST_INTEGER = np.iinfo(np.int64).max
_MOST_TESTED_SINGLY = 1 << 14  # entries; a sum needs no memory, but is slower to start
_NULL_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


@dataclass(eq=False, slots=True)
class ParsedColumn:
    """An array of bools, integers or floats, with the metadata of its container.

    A lazy subclass represents rows that are not in memory, and overrides the methods at the end.
    """

    is_lazy: ClassVar[bool] = False

    label: str  # for messages
    values: NDArray[Any]
    null: Mask | None = None  # entries that are null or masked, whose values mean nothing
    index: Any = None  # pandas' labels for the rows
    is_ends: bool = False  # whether it holds ends of censored values, which may be infinite
    title: str = ""  # for messages about several columns, in place of its argument's name
    is_raw: bool = False  # whether NaN and infinities are values like any other
    levels: tuple[Label, ...] | None = None  # what its values stand for, if they are codes

    def is_surely_valid(self) -> bool:
        """Return whether one quick pass shows that no entry is missing or wrongly infinite."""
        if self.null is not None:
            return False
        if self.is_ends or self.is_raw or self.values.dtype.kind != "f":
            return True
        if type(self.values) is np.ndarray and self.values.size <= _MOST_TESTED_SINGLY:
            return np.count_nonzero(np.isfinite(self.values)) == self.values.size
        with np.errstate(all="ignore"):
            return math.isfinite(self.values.sum())

    def missing_rows(self) -> Mask:
        mask = np.isnan(self.values)
        return any_in_row(mask if self.null is None else mask | self.null)

    def with_nan(self) -> NDArray[Any]:
        """Return the values, as floats if that is needed to put NaN for the null ones."""
        return self.values if self.null is None else np.where(self.null, math.nan, self.values)

    def raw(self) -> "ParsedColumn":
        """Return the column with NaN for its null entries, and with no entry invalid."""
        return replace(self, values=self.with_nan(), null=None, is_raw=True)

    def argument(self, values: NDArray[Any]) -> Column:
        """Return the argument of a row function, given the column's rows that are in use."""
        return Column(values)

    def kept_levels(self, is_kept: Mask) -> tuple[Label, ...]:
        return tuple(itertools.compress(self.levels or (), is_kept))

    def flat(self) -> "ParsedColumn":
        null = None if self.null is None else self.null.reshape(-1)
        return replace(self, values=self.values.reshape(-1), null=null)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def labelled(self, label: str) -> "ParsedColumn":
        return self if self.label else replace(self, label=label)

    def squeezed(self) -> "ParsedColumn":
        """Return the column with one number in each row, if its shape is (n, 1)."""
        return self.flat() if self.values.shape[1:] == (1,) else self

    def filled(self, value: float) -> "ParsedColumn":
        """Return a column of the same length with one value in every row."""
        return replace(self, values=np.full(len(self.values), value), null=None)

    def with_levels(self, is_kept: Mask) -> "ParsedColumn":
        """Return the codes for some of the levels. Only rows that are omitted have the others."""
        codes = (is_kept.cumsum() - 1)[self.values]
        return replace(self, values=codes, levels=self.kept_levels(is_kept))

    def require_in_memory(self, label: str, reason: str) -> None:
        """Raise `DataError`, giving the reason, if the column is lazy."""


def read(given: Any, label: str) -> ParsedColumn:
    """Parse an array-like. An array that compiled code can read directly is not copied."""
    if type(given) is np.ndarray and given.dtype.kind in "biuf":
        return ParsedColumn(label, as_native(given))
    if isinstance(given, ParsedColumn):
        return given.labelled(label)
    if isinstance(given, Raw | Ragged):
        raise DataError(
            f"{label} cannot be wrapped in probad.{type(given).__name__.lower()}(), which is for a "
            "column that a function of your own takes."
        )
    index = row_labels(given)
    if (columns := block_columns(given)) is not None:
        return _read_matrix(columns, label, index)
    values, null, is_categorical = unpack(given)
    rows = RowNames(index)
    try:
        array = np.asarray(values)
    except ValueError:
        _reject_ragged(values, label)
    except TypeError:
        if any(map(is_on_gpu, values if isinstance(values, list | tuple) else [values])):
            raise DataError(f"{label} cannot be read. {hints.ON_A_GPU}") from None
        raise
    if is_categorical and array.size:
        detail = f": {_brief_repr(array[0])}. If its values are quantities, convert them to floats."
        raise rows.error(f"{label} is categorical", 0, len(array), f"{detail} {hints.CATEGORIES}")
    if array.dtype.kind in "OSUT":
        # NumPy turns a whole list into text if one item is, which would hide that item.
        objects = np.asarray(values, dtype=object)
        array, null = _from_objects(
            objects if null is None else np.where(null, np.array(None), objects), label, rows
        )
    elif not array.size:
        array = np.zeros(array.shape)
    elif array.dtype.kind not in "biuf":
        bad = array.imag != 0 if array.dtype.kind == "c" else array == array
        _reject_items(array, bad if bad.any() else np.ones(array.shape, dtype=bool), label, rows)
    return ParsedColumn(label, as_native(array), null, index)


def read_column(given: Any, label: str) -> ParsedColumn:
    """Parse an array-like that must have one number in each row, flattening an (n, 1) array."""
    column = read(given, label)
    return column.flat() if isinstance(given, np.matrix) and len(given) == 1 else column.squeezed()


def as_numbers(given: Any, label: str) -> NDArray[Any]:
    """Return the values of an array-like in which no entry may be null or masked."""
    column = read(given, label)
    if column.null is not None:
        if not column.null.ndim:
            raise DataError(f"{label} must be a number or an array of numbers, not {given!r}.")
        problem = f"{label} is missing (null or masked)"
        RowNames(column.index).reject(column.null, np.asarray, problem, "Fill it in.")
    return column.values


def as_native(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array with a type, byte order and alignment that compiled code can read."""
    dtype = array.dtype
    if dtype.kind == "f" and dtype.char not in "fd":
        with np.errstate(over="ignore"):  # an infinity is reported with its row
            return array.astype(np.float64)
    if dtype.kind == "u" and dtype.itemsize == 8 and array.max(initial=0) > _LARGEST_INTEGER:
        return array.astype(np.float64)  # as int64, which compiled code uses, it would be negative
    if dtype.isnative and array.flags.aligned:
        return array
    return array.astype(dtype.newbyteorder("="))


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array as bool, int64 or float64 in C order.

    Arithmetic on whole arrays keeps their type, so narrow ones would wrap around or lose digits.
    """
    wide = {"b": np.bool_, "f": np.float64}.get(array.dtype.kind, np.int64)
    return np.require(array, wide, ["C_CONTIGUOUS", "ALIGNED"])


def is_null(item: Any) -> bool:
    """Tell whether an object stands for a missing value."""
    return type(item).__name__ in _NULL_TYPES or (isinstance(item, float) and math.isnan(item))


def _read_matrix(named: list[tuple[Any, Any]], label: str, index: Any) -> ParsedColumn:
    columns: list[ParsedColumn] = []
    try:
        columns.extend(read(given, f"{label}, at {name!r},") for name, given in named)
    except DataError as error:
        error.rank = len(columns), *error.rank
        raise
    values, null = np.column_stack([column.values for column in columns]), None
    if any(column.null is not None for column in columns):
        null = np.column_stack(
            [np.zeros(c.values.shape, dtype=bool) if c.null is None else c.null for c in columns]
        )
    return ParsedColumn(label, values, null, index)


def _from_objects(
    objects: NDArray[Any], label: str, rows: RowNames
) -> tuple[NDArray[Any], Mask | None]:
    """Return numbers and a mask of nulls. Bools and integers keep their type beside nulls."""

    def has_type_in(kinds: set[type]) -> Mask:
        mask = (type(item) in kinds for item in objects.flat)
        return np.fromiter(mask, dtype=bool, count=objects.size).reshape(objects.shape)

    types = set(map(type, objects.flat))
    nulls = {kind for kind in types if kind.__name__ in _NULL_TYPES}
    reals = {kind for kind in types if issubclass(kind, numbers.Real | decimal.Decimal | np.bool_)}
    reals.discard(np.timedelta64)  # which NumPy counts among its integers
    if foreign := types - nulls - reals:
        _reject_items(objects, has_type_in(foreign), label, rows)
    null = has_type_in(nulls) if nulls else None
    filled = objects if null is None else np.where(null, False, objects)
    if reals and reals <= {bool, np.bool_}:
        return filled.astype(bool), null
    are_whole = reals and all(issubclass(kind, numbers.Integral | np.bool_) for kind in reals)
    if are_whole and all(abs(int(item)) <= _LARGEST_INTEGER for item in filled.flat):
        return filled.astype(np.int64), null
    floats = np.fromiter(map(_as_float, filled.flat), dtype=np.float64, count=filled.size)
    return floats.reshape(filled.shape), null


def _as_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _reject_items(items: NDArray[Any], bad: Mask, label: str, rows: RowNames) -> NoReturn:
    if items.ndim == 0:
        item = items[()]
        hint = hints.ON_A_GPU if is_on_gpu(item) else hints.for_whole(item)
        problem = f"{label} must be a number or an array of numbers, not {_brief_repr(item)}."
        raise DataError(f"{problem} {hint}".strip())
    # One invalid cell makes a CSV reader keep the whole column as text, so report that cell.
    invalid = bad.copy()
    if items.dtype.kind == "O":
        invalid[bad] = [not hints.spells_number(item) for item in items[bad]]
    mask = invalid if invalid.any() else bad
    item, bad_rows = items.flat[mask.argmax()], any_in_row(mask)
    first, count, shown = int(bad_rows.argmax()), int(bad_rows.sum()), f": {_brief_repr(item)}. "
    if invalid.any():
        kind = "a real number" if isinstance(item, complex | np.complexfloating) else "a number"
        raise rows.error(f"{label} is not {kind}", first, count, shown + hints.for_item(item))
    problem = f"{label} is a number written as text"
    raise rows.error(problem, first, count, shown + hints.NUMBERS_AS_TEXT, 1)


def _reject_ragged(nested: Any, label: str) -> NoReturn:
    def shape_of(row: Any) -> tuple[int, ...] | None:
        try:
            return np.shape(row)
        except ValueError:
            return None

    items = list(nested)
    shapes = list(map(shape_of, items))
    odd = [row for row, shape in enumerate(shapes) if shape is None or shape != shapes[0]] or [0]
    problem = f"{label} has rows of unequal length. It departs from the shape of its first row"
    detail = (
        f": {_brief_repr(items[odd[0]])}. Wrap it in probad.ragged(), or give each value a row of "
        "its own with a column of group numbers."
    )
    raise RowNames().error(problem, odd[0], len(odd), detail) from None


def _brief_repr(item: Any) -> str:
    if isinstance(item, str | bytes):
        return reprlib.repr(hints.as_text(item))
    is_brief = isinstance(item, np.generic) or hasattr(item, "isoformat")
    return str(item) if is_brief else reprlib.repr(item)
