"""Uniform access to the tables and columns of NumPy, pandas, Polars and Arrow.

No library is imported before one of its objects is seen.
"""

import functools
import sys
from collections import deque
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probad.data.row_names import Mask
from probad.errors import DataError

_THROUGH_NARWHALS = frozenset({"polars", "pyarrow", "narwhals"})
_LABELLED = frozenset({"pandas", "xarray"})
_MAX_AXES = 64  # of a NumPy array. A list that contains itself has no end.


@dataclass(frozen=True, eq=False)
class Shared:
    value: Any


def shared(array: ArrayLike) -> Shared:
    """Mark an array in the data that every row receives whole, such as knots or a lookup table."""
    return Shared(array)


@dataclass(frozen=True, eq=False)
class Raw:
    value: Any


@dataclass(frozen=True, eq=False)
class Ragged:
    value: Any
    by: Any = None


def raw(column: Any) -> Raw | Ragged | Shared:
    """Mark a column whose infinities and missing values go to the function, the latter as NaN.

    Use it for open ends or missed visits. `nan_policy="omit"` drops no row on its account.
    """
    if isinstance(column, Ragged | Shared):
        return replace(column, value=raw(column.value))
    return column if isinstance(column, Raw) else Raw(column)


def ragged(column: Any, by: Any = None) -> Ragged:
    """Mark a column that gives each row an array of its own length, such as a subject's visits.

    `column` is a list of arrays. With `by`, it is one long column or matrix, and `by` has a label
    for each of its items. There is then a row for each level of `by`, in the order of the levels.
    """
    if isinstance(by, str):
        raise TypeError(f"by takes the labels themselves, as in by=table[{by!r}], not a name.")
    return Ragged(column, by)


class Unpacked(NamedTuple):
    """Values that `np.asarray` converts correctly, and the metadata that it would lose."""

    values: Any
    missing: Mask | None = None
    is_categorical: bool = False


def column_names(data: Any) -> list[Any] | None:
    """Return the names in a mapping, a table or a structured array, or else None."""
    if isinstance(data, np.ndarray):
        return None if data.dtype.names is None else list(data.dtype.names)
    if isinstance(data, Mapping):
        return list(data)
    data = _with_narwhals(data)
    # The type is tested, since a Series may have a row of this name.
    if not hasattr(type(data), "columns"):
        return None
    names = data.columns
    if getattr(names, "nlevels", 1) > 1:  # each name on the top level selects a block
        return list(names.unique(level=0))
    return list(names)


def column_of(table: Any, name: Any) -> Any:
    if isinstance(table, Mapping | np.ndarray):
        return table[name]
    if (count := (column_names(table) or []).count(name)) > 1:
        raise DataError(f"The data has {count} columns named {name!r}.")
    return _with_narwhals(table)[name]


def block_columns(block: Any) -> list[tuple[Any, Any]] | None:
    """Return the names and columns of a table, or None if it converts directly to a matrix."""
    if isinstance(block, Mapping) or not (names := column_names(block)):
        return None
    if "pandas" not in _libraries(block.__class__):
        table = _with_narwhals(block)
        return [(name, table[name]) for name in names]
    first, *others = block.dtypes
    if isinstance(first, np.dtype) and first.kind in "biuf" and all(first == t for t in others):
        return None
    return list(block.items())


def axis_labels(given: Any) -> list[Any]:
    """Return a pandas index or None for each axis of an object of pandas or xarray. Else []."""
    libraries = _libraries(given.__class__)
    if "xarray" in libraries and hasattr(type(given), "indexes") and not isinstance(given, Mapping):
        return [given.indexes.get(dim) for dim in given.dims]
    if "pandas" in libraries:
        return list(getattr(given, "axes", ()))
    index = None if "dask" in libraries else getattr(given, "index", None)
    return [index] if hasattr(index, "equals") else []


def categories_of(given: Any) -> list[Any] | None:
    """Return the categories of a categorical column in their own order, or else None."""
    if "narwhals" in (libraries := _libraries(given.__class__)):
        return categories_of(given.to_native())
    if (categories := getattr(getattr(given, "dtype", None), "categories", None)) is not None:
        # Those of a Polars Categorical are shared by all columns, in no meaningful order.
        return list(categories) if hasattr(categories, "to_list") else None
    if "pandas" in libraries:
        is_arrow = getattr(given, "ndim", 0) == 1 and given.dtype.name.startswith("dictionary")
        return categories_of(sys.modules["pyarrow"].array(given)) if is_arrow else None
    if "pyarrow" in libraries and hasattr(getattr(given, "type", None), "index_type"):
        whole = given.combine_chunks() if hasattr(given, "chunks") else given
        return list(dict.fromkeys(whole.dictionary.to_pylist()))
    return None


def cells_of(column: Any) -> list[Any] | None:
    """Return the cell in each row of a column, or None if it is no column."""
    column = _with_narwhals(column)
    is_column = isinstance(column, Collection) and not isinstance(column, str | bytes | Set)
    if not is_column or column_names(column) is not None or getattr(column, "ndim", 1) == 0:
        return None
    return column.to_list() if hasattr(type(column), "to_list") else list(column)


def axis_names(given: Any) -> tuple[Any, ...]:
    """Return the dimensions of an xarray DataArray, and none for anything else."""
    return tuple(getattr(given, "dims", ())) if "xarray" in _libraries(given.__class__) else ()


def row_labels(given: Any) -> Any:
    """Return the labels of the first axis, as a pandas index, or else None."""
    return next(iter(axis_labels(given)), None)


def has_nested_arrays(given: Any) -> bool:
    """Tell whether a list or the like holds, at any depth, anything with a mask or labels."""
    level = given if _is_nested(type(given)) else ()
    for _ in range(_MAX_AXES):
        kinds: set[Any] = set(map(type, level))
        if any(issubclass(k, np.ma.MaskedArray) or _libraries(k) & _LABELLED for k in kinds):
            return True
        if not any(map(_is_nested, kinds)):
            break
        level = [item for each in level if _is_nested(type(each)) for item in each]
    return False


def nested_arrays(given: Any) -> list[Any]:
    """Return the items of nested lists or tuples, or else the value alone."""
    if isinstance(given, Shared | Raw):
        return nested_arrays(given.value)
    return (
        [a for each in given for a in nested_arrays(each)] if has_nested_arrays(given) else [given]
    )


def _is_nested(kind: type) -> bool:
    return issubclass(kind, (list, tuple, deque))


def _with_none(given: Any) -> Any:
    """Put None for each masked or null entry of nested lists, since NumPy would drop the masks."""
    if _is_nested(type(given)):
        return list(map(_with_none, given))
    values, missing, _ = unpack(given)
    values = values if missing is None else np.where(missing, np.array(None), values)
    return values[()] if isinstance(values, np.ndarray) else values


def unpack(given: Any) -> Unpacked:
    if has_nested_arrays(given):
        return Unpacked(_with_none(given))
    if isinstance(given, np.ma.MaskedArray):
        return Unpacked(given.data, np.ma.getmaskarray(given) if np.ma.is_masked(given) else None)
    libraries = _libraries(given.__class__)
    if "pandas" in libraries and getattr(given, "ndim", 0) == 1:
        return _from_pandas(given)
    series = _with_narwhals(given) if libraries & _THROUGH_NARWHALS else None
    if series is not None and isinstance(series, sys.modules["narwhals"].Series):
        return _from_narwhals(series)
    return Unpacked(given)


def ordered_categories(column: Any) -> list[Any] | None:
    """Return the categories of a categorical column in their order, or None if it has none."""
    if hasattr(getattr(column, "dtype", None), "ordered"):  # pandas
        return list(column.dtype.categories) if column.dtype.ordered else None
    import narwhals as nw

    series = nw.from_native(_with_narwhals(column), series_only=True)
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    return series.to_arrow().dictionary.to_pylist() if nw.is_ordered_categorical(series) else None


@functools.lru_cache(maxsize=64)
def _libraries(kind: type) -> frozenset[str]:
    """Return the top-level packages that define a class and its bases."""
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


def _with_narwhals(data: Any) -> Any:
    """Wrap an object of Polars or Arrow with narwhals, and return any other unchanged."""
    libraries = _libraries(data.__class__)
    if not libraries & _THROUGH_NARWHALS:
        return data
    import narwhals as nw

    if "pyarrow" in libraries:
        arrow = sys.modules["pyarrow"]
        if isinstance(data, arrow.RecordBatch):
            data = arrow.Table.from_batches([data])
        elif isinstance(data, arrow.Array):
            data = arrow.chunked_array([data])
    try:
        data = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The data's columns need names of their own. {error}") from None
    if isinstance(data, nw.LazyFrame):
        raise DataError(
            "The data is a LazyFrame, whose rows are not computed yet. Select the columns that "
            "the model needs and pass its .collect()."
        )
    return data


def _from_pandas(column: Any) -> Unpacked:
    """Unpack a Series, an Index or an extension array."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return Unpacked(column.to_numpy())
    if dtype.name == "category" or dtype.name.startswith("dictionary"):
        return Unpacked(np.asarray(column, dtype=object), is_categorical=True)
    stored = getattr(dtype, "numpy_dtype", None)
    if stored is None or stored.kind not in "biuf":
        return Unpacked(column)
    missing = np.asarray(column.isna())
    if not missing.any():
        return Unpacked(column.to_numpy(dtype=stored))
    return Unpacked(column.to_numpy(dtype=stored, na_value=stored.type(0).item()), missing)


def _from_narwhals(series: Any) -> Unpacked:
    import narwhals as nw

    dtype = series.dtype
    is_number = dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
    if is_number or dtype == nw.Boolean:
        if not series.null_count():
            return Unpacked(series.to_numpy())
        filled = series.fill_null(0 if is_number else False)
        return Unpacked(filled.to_numpy(), series.is_null().to_numpy())
    items = series.to_list()
    if dtype == nw.Array:  # of a fixed width, which is how these libraries hold a matrix
        return Unpacked([np.full(dtype.shape, None).tolist() if r is None else r for r in items])
    objects = np.fromiter(items, dtype=object, count=len(items))
    return Unpacked(objects, is_categorical=dtype in (nw.Categorical, nw.Enum))
