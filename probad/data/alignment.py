"""Checks that the labels of pandas and xarray agree, since entries are paired by position."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from probad.data.containers import axis_labels, axis_names, nested_arrays
from probad.data.labels import AxisLabels, Labels, as_label, subscripts
from probad.data.names import listing
from probad.errors import DataError

_MAX_COMPARED = 16


def common_index(indexes: Mapping[str, Any]) -> Any:
    """Return the index that the named columns share, or raise. A column may have None."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for other in labelled[1:]:
        if not _are_equal(labelled[0][1], other[1]):
            raise _misaligned(labelled[0], other)
    return labelled[0][1] if labelled else None


class _Axis(NamedTuple):
    """A labelled axis of one of the user's arrays."""

    title: str
    labels: Any
    array: int  # which array it belongs to
    is_first: bool
    is_column: bool  # whether its array is split into rows


def require_aligned(columns: Mapping[str, Any], whole: Mapping[str, Any]) -> None:
    """Raise if arrays that share labels, and so probably pair up, have them in different orders.

    `columns` are split into rows, whose labels `common_index` compares. `whole` are not.
    """
    given = [(title, array, True) for title, array in columns.items()]
    given += [(title, array, False) for title, array in whole.items()]
    arrays = [
        (title if len(items) == 1 else f"item {k} of {title}", item, is_column and len(items) == 1)
        for title, array, is_column in given
        if type(array) is not np.ndarray
        for items in [nested_arrays(array)]
        for k, item in enumerate(items)
        if axis_labels(item)
    ]
    if not arrays:
        return
    axes = [
        _Axis(f"axis {k} of {title}" if k else title, labels, number, not k, is_column)
        for number, (title, array, is_column) in enumerate(arrays)
        for k, labels in enumerate(axis_labels(array))
        if labels is not None
    ]
    for pair in _pairs(axes):
        if pair[0].array != pair[1].array and _differ_in_order(*pair, has_rows=bool(columns)):
            raise _misaligned(*((axis.title, axis.labels) for axis in pair))
    for (title, array, is_column), (other_title, other, is_other_column) in _pairs(arrays):
        dims, other_dims = axis_names(array), axis_names(other)
        common = [dim for dim in dims if dim in other_dims]
        is_split_otherwise = is_column and is_other_column and common and dims[0] != other_dims[0]
        if is_split_otherwise or common != [dim for dim in other_dims if dim in dims]:
            raise DataError(
                f"{title} has the dimensions {dims} and {other_title} has {other_dims}, but axes "
                "are matched by position. Put them in one order with .transpose(), with the rows "
                "first, or pass .to_numpy() if they are right as they are."
            )
    shapes = (getattr(item, "shape", ()) for each in whole.values() for item in nested_arrays(each))
    longest = max((shape[0] for shape in shapes if shape), default=0)
    for axis in axes:
        is_table = axis.labels.name is not None and (columns or len(axis.labels) < longest)
        if is_table and not axis.is_column and _are_shuffled_codes(axis.labels):
            raise _shuffled(axis.title, axis.labels)


def require_entry_order(given: Any, name: str, title: str, own: Labels = ()) -> None:
    """Raise if values are indexed by a parameter's positions, labels or entries, out of order."""
    for labels, axis in itertools.zip_longest(axis_labels(given), own):
        if labels is None:
            continue
        if axis and is_keyed_by(labels, axis):
            require_same_order(labels, axis, title)
            continue
        shape = (len(axis.values if axis else labels),)
        for display in (False, True):
            entries = [f"{name}[{each}]" for each in subscripts(shape, (axis,), display=display)]
            if set(labels) == set(entries) and list(labels) != entries:
                raise _shuffled(title, labels)
        if _are_shuffled_codes(labels):
            raise _shuffled(title, labels)


def require_level_order(whole: Mapping[str, Any], levels: AxisLabels, rows: Any) -> None:
    """Raise if an array that codes would index is labelled by their levels, in another order.

    `rows` is the pandas index, if any, of the column that has the levels.
    """
    for title, given in whole.items():
        for index in (index for each in nested_arrays(given) for index in axis_labels(each)):
            if is_keyed_by(index, levels) and not (rows is not None and _are_equal(index, rows)):
                require_same_order(index, levels, title)


def is_keyed_by(index: Any, labels: AxisLabels) -> bool:
    """Tell whether a pandas index holds some of these labels, and not by chance as row numbers."""
    if index is None or not index.is_unique:
        return False
    own = set(map(as_label, index))
    if index.dtype.kind not in "iu" or (labels.name and index.name == labels.name):
        return not own.isdisjoint(labels.values)
    return own == set(labels.values) and not np.array_equal(index, range(len(index)))


def require_same_order(index: Any, labels: AxisLabels, title: str) -> None:
    """Raise unless a pandas index holds just these labels, in their order."""
    if (own := tuple(map(as_label, index))) != labels.values:
        raise DataError(
            f"The labels of {title} are {listing(map(repr, own))}, but its entries are taken by "
            f"position, and stand for {listing(map(repr, labels.values))}. Put them in that order "
            "with .loc[...], or pass .to_numpy() if the order is right as it is."
        )


def _pairs(items: list[Any]) -> list[tuple[Any, Any]]:
    """Return all pairs of a few items. Many are paired with the first few."""
    return [(a, b) for k, a in enumerate(items[:_MAX_COMPARED]) for b in items[k + 1 :]]


def _differ_in_order(first: _Axis, second: _Axis, has_rows: bool) -> bool:
    short, long = sorted((first.labels, second.labels), key=len)
    if first.is_first and second.is_first and not has_rows:
        is_of_groups = short.names != long.names or np.array_equal(short, range(len(short)))
        if len(short) < len(long) and is_of_groups:  # a mean for each group, beside its members
            return False
        return not _are_equal(short, long[: len(short)]) and not set(short).isdisjoint(long)
    if len(short) < len(long) or all(axis.is_first and axis.is_column for axis in (first, second)):
        return False
    is_numbered = short.dtype.kind in "iu" and (short.name is None or short.name != long.name)
    if is_numbered and first.is_first != second.is_first:
        return False  # rows and columns that are both merely numbered
    return not _are_equal(short, long) and set(short) == set(long)


def _are_shuffled_codes(labels: Any) -> bool:
    """Tell whether labels are the integers from 0 or from 1, in another order."""
    if labels.dtype.kind not in "iu" or labels.is_monotonic_increasing or not labels.is_unique:
        return False
    return bool(labels.min() in (0, 1) and labels.max() - labels.min() == len(labels) - 1)


def _shuffled(title: str, labels: Any) -> DataError:
    return DataError(
        f"The labels of {title} are not in order: they begin {labels[:3].tolist()}. Entries are "
        "taken by position, and not by label. Sort it, as with .sort_index(), or pass .to_numpy() "
        "if its order is right as it is."
    )


def _are_equal(index: Any, other: Any) -> bool:
    # pandas finds the same labels unequal if only one side stores them in a nullable type.
    if index.dtype != other.dtype:
        index, other = index.astype(object), other.astype(object)
    return bool(index.equals(other))


def _misaligned(first: tuple[str, Any], second: tuple[str, Any]) -> DataError:
    (name, index), (other_name, other) = sorted((first, second), key=lambda each: len(each[1]))
    if len(index) != len(other):
        difference = f"{name} has {len(index)} rows and {other_name} has {len(other)}"
    else:
        # Labels compare as indexes do, in which NaN equals NaN.
        start, stop = 0, len(index)
        while stop - start > 1:
            middle = (start + stop) // 2
            agree = _are_equal(index[start:middle], other[start:middle])
            start, stop = (middle, stop) if agree else (start, middle)
        labels = [each[start:stop].tolist()[0] for each in (index, other)]
        difference = f"row {start} has the labels {labels[0]!r} and {labels[1]!r}"
    if not (index.is_unique and other.is_unique):
        remedy = "Labels repeat, so they cannot tell which rows belong together."
    elif set(index) <= set(other):
        remedy = f"To match them by label, select from {other_name} with .loc[the other's index]."
    else:
        remedy = "Each has labels that the other lacks: .align(join='inner') keeps the common ones."
    return DataError(
        f"There are different pandas indexes on {name} and {other_name}, so their rows may not "
        f"match: {difference}. {remedy} It is safest to put both in one DataFrame before "
        "filtering or sorting it. If their order is right as it is, pass .to_numpy()."
    )
