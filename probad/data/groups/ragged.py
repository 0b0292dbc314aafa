"""Reading a ragged column, as one flat array and the span of each row in it."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Column
from probad.backends.ragged import RaggedColumn
from probad.data.alignment import common_index, is_keyed_by, require_same_order
from probad.data.checked_rows import Table
from probad.data.columns import ParsedColumn, is_null, read, widened
from probad.data.containers import Ragged, Raw, cells_of, row_labels
from probad.data.groups.levels import read_levels
from probad.data.labels import AxisLabels
from probad.data.row_names import Mask, RowNames, any_in_row
from probad.errors import DataError

_IN_MEMORY = "a model with a ragged column needs its data in memory"


@dataclass(eq=False, slots=True)
class ParsedRagged(ParsedColumn):
    """A column whose `values` are each row's start and stop in `items`."""

    items: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    groups: AxisLabels | None = None  # the level of each row, if labels split the column
    item_index: Any = None  # pandas' labels for the items of a long column

    def argument(self, values: NDArray[Any]) -> Column:
        return RaggedColumn(values, self.items)

    def with_levels(self, is_kept: Mask) -> ParsedColumn:
        codes = (is_kept.cumsum() - 1)[self.items]
        return replace(self, items=codes, levels=self.kept_levels(is_kept))


def read_ragged(given: Ragged, label: str, *, omit: bool, has_levels: bool) -> ParsedRagged:
    """Parse a ragged column. A row with a missing item raises, or is marked for `omit`."""
    is_raw = isinstance(given.value, Raw)
    column = given.value.value if is_raw else given.value
    if is_raw and has_levels:
        read_levels(given.value, label)
    for part in (column, given.by):
        if isinstance(part, ParsedColumn):
            part.require_in_memory(label, _IN_MEMORY)
    groups, index, is_absent = None, row_labels(column), None
    if given.by is None:
        items, lengths, is_absent = _from_cells(column, label, has_levels)
    else:
        items, lengths, groups = _from_long(column, given.by, label, omit, has_levels)
    if not len(lengths):
        raise DataError(f"{label} is empty: there are no rows to fit.")
    items, stops = items.raw() if is_raw else items, lengths.cumsum()
    spans = np.column_stack([stops - lengths, stops])

    def rows_with(is_bad: Mask) -> Mask:
        return np.diff(np.append(0, is_bad.cumsum())[spans])[:, 0] > 0

    is_missing = np.zeros(len(spans), bool) if is_absent is None or is_raw else is_absent
    is_infinite = np.zeros(len(spans), bool)
    if not items.is_surely_valid():
        is_missing = is_missing | rows_with(items.missing_rows())
        is_infinite = rows_with(any_in_row(np.isinf(items.values))) & ~is_missing
    names = RowNames(np.array(groups.values) if groups else index)
    remedy = "Remove such items, or wrap the column in probad.raw() to pass them to the function."
    if not omit:
        whole = ' nan_policy="omit" drops the whole of each such row.'
        names.reject(is_missing, np.asarray, f"{label} has a missing value", remedy + whole)
    names.reject(is_infinite, np.asarray, f"{label} has an infinite value", remedy)
    null = np.column_stack([is_missing] * 2) if is_missing.any() else None
    flat, index = widened(items.values), None if groups else index
    parts = {"items": flat, "groups": groups, "item_index": items.index}
    return ParsedRagged(label, spans, null, index, levels=items.levels, **parts)


def with_matched_groups(table: Table) -> Table:
    """Check the columns beside a ragged one. Its groups label the rows, if nothing else does."""
    import pandas as pd

    for column in table.values():
        column.require_in_memory(column.label, _IN_MEMORY)
    ragged = {title: c for title, c in table.items() if isinstance(c, ParsedRagged)}
    if not (split := {title: column.groups for title, column in ragged.items() if column.groups}):
        return table
    first, groups = next(iter(split.items()))
    for title, column in table.items():
        if title in split and split[title].values != groups.values:
            raise DataError(
                f"The ragged columns {first} and {title} are split by labels with different "
                "levels, or in a different order, so their rows would not match."
            )
        if len(column.values) != len(groups.values):
            raise DataError(
                f"The labels split {first} into {len(groups.values)} rows, but {title} has "
                f"{len(column.values)}. Give it one value for each level, in the order of the "
                "levels, or make it ragged too."
            )
        if is_keyed_by(column.index, groups):
            require_same_order(column.index, groups, title)
        elif column.index is not None:
            for each in split:
                _require_group_order(column.index, ragged[each], title)
    for one, other in itertools.combinations(split, 2):
        if _has_reordered_items(ragged[one], ragged[other]):
            raise DataError(
                f"In each row, the items of the ragged columns {one} and {other} have the same "
                "pandas labels in different orders, but items are paired by position. Take both "
                "from one table, or pass .to_numpy() if the orders are right as they are."
            )
    if any(column.index is not None for column in table.values()):
        return table
    index = pd.Index(groups.values, name=groups.name or None)
    return {**table, first: replace(table[first], index=index)}


def _require_group_order(index: Any, long: ParsedRagged, title: str) -> None:
    """Raise if a pandas index names one item of each group, but not in the order of the groups."""
    items, count = long.item_index, len(index)
    if items is None or long.groups is None or items.names != index.names or not index.is_unique:
        return
    positions = index.get_indexer(items)
    rows = np.repeat(np.arange(count), np.diff(long.values)[:, 0])[positions >= 0]
    positions, owners = positions[positions >= 0], np.full(count, -1)
    owners[positions] = rows
    is_one_each = (owners[positions] == rows).all() and (np.sort(owners) == np.arange(count)).all()
    if is_one_each and (misplaced := np.flatnonzero(owners != np.arange(count))).size:
        at, levels, by = misplaced[0], long.groups.values, long.groups.name or "id"
        raise DataError(
            f"The pandas labels of {title} are those of one row of the long table for each level, "
            f"but not in the order of the levels: its value {at} comes from a row of "
            f"{levels[owners[at]]!r}, and would be paired with {levels[at]!r}. Take it with "
            f".groupby({by!r}).first(), or pass .to_numpy() if the order is right as it is."
        )


def _has_reordered_items(one: ParsedRagged, other: ParsedRagged) -> bool:
    first, second = one.item_index, other.item_index
    if first is None or second is None or not np.array_equal(one.values, other.values):
        return False
    if first.equals(second) or first.nlevels != second.nlevels or not first.is_unique:
        return False
    rows = np.repeat(np.arange(len(one.values)), np.diff(one.values)[:, 0])
    positions = first.get_indexer(second)
    return bool((positions >= 0).all() and (rows[positions] == rows).all())


def _from_long(
    column: Any, by: Any, label: str, omit: bool, has_levels: bool
) -> tuple[ParsedColumn, NDArray[np.intp], AxisLabels]:
    """Return the items sorted by group, the number in each group, and the groups' labels."""
    items = (read_levels if has_levels else read)(column, label)
    codes = read_levels(by, f"`by` of {label[0].lower()}{label[1:]}")
    if codes.values.shape != items.values.shape[:1]:
        raise DataError(
            f"{codes.label} needs one label for each item, but has shape {codes.values.shape}, "
            f"and the column has shape {items.values.shape}."
        )
    index = common_index({label: items.index, "its `by`": codes.index})
    chosen = np.arange(len(codes.values))
    if codes.null is not None:
        if not omit:
            remedy = 'Fill it in, or pass nan_policy="omit" to drop such items.'
            RowNames(index).reject(codes.null, np.asarray, f"{codes.label} is missing", remedy)
        chosen = chosen[~codes.null]
    order = chosen[np.argsort(codes.values[chosen], kind="stable")]
    null = None if items.null is None else items.null[order]
    index = None if index is None else index[order]
    items = replace(items, values=np.asarray(items.values)[order], null=null, index=index)
    name = getattr(by, "name", None)
    groups = AxisLabels(codes.levels or (), name if isinstance(name, str) else "")
    return items, np.bincount(codes.values[chosen]), groups


def _from_cells(
    column: Any, label: str, has_levels: bool
) -> tuple[ParsedColumn, NDArray[np.intp], Mask]:
    """Return the items of all the rows' arrays, the number in each, and the rows without one."""
    if (cells := cells_of(column)) is None:
        raise DataError(f"{label} must be a list of arrays, not {type(column).__name__}.")
    is_absent = np.fromiter(map(is_null, cells), bool, len(cells))
    lengths, parts = np.zeros(len(cells), np.intp), {}
    for row in np.flatnonzero(~is_absent).tolist():
        cell, own = cells[row], f"{label}, in row {row},"
        part = ParsedColumn(own, np.asarray(cell, object)) if has_levels else read(cell, own)
        if not part.values.ndim:
            raise DataError(
                f"{own} is one value, and not an array. To split a long column into rows, pass "
                "each item's label, as in probad.ragged(column, by=labels)."
            )
        if len(part.values):  # an empty list has no type or width of its own
            lengths[row], parts[row] = len(part.values), part
    if len(shapes := {part.values.shape[1:]: row for row, part in parts.items()}) > 1:
        first, second, *_ = (f"row {row} has {parts[row].values.shape}" for row in shapes.values())
        raise DataError(f"{label} may differ only in its first axis, but {first} and {second}.")
    values = np.concatenate([part.values for part in parts.values()] or [np.zeros(0)])
    if has_levels:
        return read_levels(values, label), lengths, is_absent
    null = None
    if any(part.null is not None for part in parts.values()):
        masks = (
            np.zeros(p.values.shape, bool) if p.null is None else p.null for p in parts.values()
        )
        null = np.concatenate(list(masks))
    return ParsedColumn(label, values, null), lengths, is_absent
