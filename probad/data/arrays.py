"""A user's numbers as arrays that the back end can read in place, or the reason why not."""

import decimal
import math
import numbers
import reprlib
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from probad.backends.cuda.arrays import is_on_gpu
from probad.backends.cuda.resident import Resident
from probad.data import advice
from probad.data.containers import block_columns, pandas_index, unpack
from probad.data.rows import Marks, RowNames, by_row
from probad.errors import DataError

_LARGEST_INTEGER = np.iinfo(np.int64).max
_NULL_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


@dataclass(eq=False, slots=True)
class Reading:
    """An array of bools, integers or floats, with what its container knew besides."""

    label: str  # for messages
    values: NDArray[Any]
    null: Marks | None = None  # entries that are null or masked, whose values mean nothing
    index: Any = None  # pandas' labels for the rows
    is_ends: bool = False  # of censored values, which may be infinite
    title: str = ""  # beside other columns, if its argument's name would mean nothing to the user

    def has_only_numbers(self) -> bool:
        """True if one quick pass shows that no entry is missing or wrongly infinite."""
        if self.null is not None:
            return False
        if self.is_ends or self.values.dtype.kind != "f":
            return True
        with np.errstate(all="ignore"):
            return math.isfinite(self.values.sum())

    def missing_rows(self) -> Marks:
        marks = np.isnan(self.values)
        return by_row(marks if self.null is None else marks | self.null)

    def with_nan(self) -> NDArray[Any]:
        """The values, as floats if that is needed to put NaN for the null ones."""
        return self.values if self.null is None else np.where(self.null, math.nan, self.values)

    def flat(self) -> "Reading":
        null = None if self.null is None else self.null.reshape(-1)
        return replace(self, values=self.values.reshape(-1), null=null)


def read(given: Any, label: str) -> Reading:
    """An array that compiled code can read as it is, or a container's own, is not copied."""
    if type(given) is np.ndarray and given.dtype.kind in "biuf":
        return Reading(label, _native(given))
    if isinstance(given, Resident):
        is_usable = given.size and given.ndim and given.dtype.kind != "c"
        return (
            Reading(label, _native(cast(Any, given)))
            if is_usable
            else read(np.asarray(given), label)
        )
    index = pandas_index(given)
    if (columns := block_columns(given)) is not None:
        return _side_by_side([read(c, f"{label}, at {n!r},") for n, c in columns], label, index)
    values, null, is_categorical = unpack(given)
    rows = RowNames(index)
    try:
        array = np.asarray(values)
    except ValueError:
        _refuse_ragged(values, label)
    if is_categorical and array.size:
        raise DataError(
            f"{label} is categorical {rows.in_rows(0, len(array))}: {_shown(array[0])}. If its "
            f"values are quantities, convert them to floats. {advice.CATEGORIES}"
        )
    if array.dtype.kind in "OSUT":
        # NumPy turns a whole list into text if one item is, which would hide the culprit.
        objects = np.asarray(values, dtype=object)
        array, null = _from_objects(
            objects if null is None else np.where(null, np.array(None), objects), label, rows
        )
    elif not array.size:
        array = np.zeros(array.shape)
    elif array.dtype.kind not in "biuf":
        bad = array.imag != 0 if array.dtype.kind == "c" else array == array
        _refuse_items(array, bad if bad.any() else np.ones(array.shape, dtype=bool), label, rows)
    return Reading(label, _native(array), null, index)


def read_column(given: Any, label: str) -> Reading:
    """As `read`, where only one number a row can be meant, so that an (n, 1) array is flat."""
    reading = read(given, label)
    shape = reading.values.shape
    if shape[1:] == (1,) or (isinstance(given, np.matrix) and shape[0] == 1):
        return reading.flat()
    return reading


def as_numbers(given: Any, label: str) -> NDArray[Any]:
    """The values of something in which no entry may be null or masked."""
    reading = read(given, label)
    if reading.null is not None:
        if not reading.null.ndim:
            raise DataError(f"{label} must be a number or an array of numbers, not {given!r}.")
        fault = f"{label} is missing (null or masked)"
        RowNames(reading.index).refuse(reading.null, np.asarray, fault, "Fill it in.")
    return reading.values


def _native(array: NDArray[Any]) -> NDArray[Any]:
    dtype = array.dtype
    if dtype.kind == "f" and dtype.char not in "fd":
        with np.errstate(over="ignore"):  # an infinity is reported with its row
            return array.astype(np.float64)
    if dtype.kind == "u" and dtype.itemsize == 8 and array.max(initial=0) > _LARGEST_INTEGER:
        return array.astype(np.float64)  # as int64, which compiled code uses, it would be negative
    if dtype.isnative and array.flags.aligned:
        return array
    return array.astype(dtype.newbyteorder("="))


def _side_by_side(columns: list[Reading], label: str, index: Any) -> Reading:
    values, null = np.column_stack([column.values for column in columns]), None
    if any(column.null is not None for column in columns):
        null = np.column_stack(
            [np.zeros(c.values.shape, dtype=bool) if c.null is None else c.null for c in columns]
        )
    return Reading(label, values, null, index)


def _from_objects(
    objects: NDArray[Any], label: str, rows: RowNames
) -> tuple[NDArray[Any], Marks | None]:
    """Bools stay bools and integers stay integers, even beside missing entries."""

    def has_type_in(kinds: set[type]) -> Marks:
        marks = (type(item) in kinds for item in objects.flat)
        return np.fromiter(marks, dtype=bool, count=objects.size).reshape(objects.shape)

    types = set(map(type, objects.flat))
    nulls = {kind for kind in types if kind.__name__ in _NULL_TYPES}
    reals = {kind for kind in types if issubclass(kind, numbers.Real | decimal.Decimal | np.bool_)}
    reals.discard(np.timedelta64)  # which NumPy counts among its integers
    if foreign := types - nulls - reals:
        _refuse_items(objects, has_type_in(foreign), label, rows)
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


def _refuse_items(items: NDArray[Any], bad: Marks, label: str, rows: RowNames) -> NoReturn:
    if items.ndim == 0:
        item = items[()]
        fix = advice.ON_A_GPU if is_on_gpu(item) else advice.advice_on_whole(item)
        raise DataError(
            f"{label} must be a number or an array of numbers, not {_shown(item)}. {fix}".strip()
        )
    # One odd cell makes a CSV reader keep the whole column as text, and that cell is the culprit.
    odd = bad.copy()
    if items.dtype.kind == "O":
        odd[bad] = [not advice.spells_number(item) for item in items[bad]]
    marks = odd if odd.any() else bad
    item, bad_rows = items.flat[marks.argmax()], by_row(marks)
    where = f"{rows.in_rows(int(bad_rows.argmax()), int(bad_rows.sum()))}: {_shown(item)}"
    if odd.any():
        kind = "a real number" if isinstance(item, complex | np.complexfloating) else "a number"
        raise DataError(f"{label} is not {kind} {where}. {advice.advice_on(item)}")
    raise DataError(f"{label} is a number written as text {where}. {advice.NUMBERS_AS_TEXT}")


def _refuse_ragged(nested: Any, label: str) -> NoReturn:
    def shape_of(row: Any) -> tuple[int, ...] | None:
        try:
            return np.shape(row)
        except ValueError:
            return None

    items = list(nested)
    shapes = list(map(shape_of, items))
    odd = [row for row, shape in enumerate(shapes) if shape is None or shape != shapes[0]] or [0]
    raise DataError(
        f"{label} has rows of unequal length. It departs from the shape of its first row "
        f"{RowNames().in_rows(odd[0], len(odd))}: {_shown(items[odd[0]])}. Give each value a row "
        "of its own with a column of group numbers, or pad the rows and pass their lengths."
    ) from None


def _shown(item: Any) -> str:
    if isinstance(item, str | bytes):
        return reprlib.repr(advice.as_text(item))
    is_brief = isinstance(item, np.generic) or hasattr(item, "isoformat")
    return str(item) if is_brief else reprlib.repr(item)
