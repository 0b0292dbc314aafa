"""Columns of labels, which become integer codes for their levels: the distinct labels, in order."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.backends.dask.partitions import Partitions
from probad.data.columns import ParsedColumn
from probad.data.containers import Raw, categories_of, row_labels
from probad.data.dask.columns import DaskColumn
from probad.data.groups.factorization import factorize
from probad.data.labels import Label, as_labels
from probad.data.row_names import Mask
from probad.errors import DataError


def read_levels(given: Any, label: str) -> ParsedColumn:
    """Parse labels into codes from 0 and their `levels`. For Dask's partitions it takes a pass."""
    if isinstance(given, Raw):
        raise DataError(f"{label} holds labels, so it cannot be raw: a missing one has no code.")
    if isinstance(given, DaskColumn):
        return _DaskLevels.of(given.labelled(label))
    found = _Factorized.of(given.values if isinstance(given, ParsedColumn) else given, label)
    levels = _in_order(found.labels, found.categories, label)
    return found.coded(levels, label, row_labels(given))


class _Factorized(NamedTuple):
    """The distinct `labels`, and each entry's position among them, which is -1 if it is missing."""

    positions: NDArray[np.intp]
    labels: list[Label]
    categories: list[Label] | None  # a categorical's own order

    @classmethod
    def of(cls, given: Any, label: str) -> "_Factorized":
        try:
            positions, distinct = factorize(given)
        except TypeError as error:
            raise DataError(f"{label} must hold text, categories or integers: {error}.") from None
        if not positions.ndim:
            raise DataError(f"{label} must be a column of labels, not {given!r}.")
        if (categories := categories_of(given)) is not None:
            return cls(positions, as_labels(distinct), as_labels(categories))
        if distinct.dtype.kind == "f" and _are_small_integers(floats := np.asarray(distinct)):
            distinct = floats.astype(np.int64)
        if distinct.dtype.kind in "fcO" and set(map(type, distinct.tolist())) != {str}:
            for value in distinct:
                _require_label(value, label)
        return cls(positions, as_labels(distinct), None)

    def coded(self, levels: Sequence[Label], label: str, index: Any) -> ParsedColumn:
        """Return the codes. A missing label gets 0, as does one that only omitted rows have."""
        code_of = dict(zip(levels, itertools.count()))
        codes = np.array([*map(code_of.get, self.labels, itertools.repeat(0)), 0], dtype=np.int64)
        null = self.positions < 0
        mask = null if null.any() else None
        return ParsedColumn(label, codes[self.positions], mask, index, levels=tuple(levels))


def _are_small_integers(values: NDArray[Any]) -> bool:
    return bool(((values == np.floor(values)) & (np.abs(values) < np.float64(2**63))).all())


def _require_label(value: Any, label: str) -> None:
    is_float = isinstance(value, float | np.floating)
    if isinstance(value, complex | np.complexfloating) or (is_float and not value.is_integer()):
        raise DataError(
            f"{label} has the value {value}, but levels are text, categories or integers. "
            "If each such number is a level, make the column categorical."
        )


def _in_order(
    labels: Iterable[Label], categories: list[Label] | None, label: str
) -> tuple[Label, ...]:
    """Return the distinct labels in the order of the categories, or else sorted."""
    distinct = set(labels)
    if categories is not None:
        return tuple(each for each in categories if each in distinct)
    if str in (kinds := set(map(type, distinct))) and len(kinds) > 1:
        texts = {each for each in distinct if isinstance(each, str)}
        numbers = distinct - texts
        raise DataError(
            f"{label} mixes text and numbers, such as {min(texts)!r} and {min(numbers)!r}, so its "
            "levels have no order. Convert all of it to one kind, or make it categorical."
        )
    return tuple(sorted(distinct))


_Seen = tuple[set[Label], set[tuple[Label, ...] | None]]  # labels, and lists of categories


@dataclass(eq=False, slots=True)
class _DaskLevels(DaskColumn):
    """Labels in partitions, each of which is coded by the levels of the whole."""

    @classmethod
    def of(cls, column: Any) -> "_DaskLevels":
        own, key, label = column.collection, column.key, column.label
        partitions = Partitions([own if key is None else own[key]])
        partitions.pair_blocks()
        job, numbers = functools.partial(_seen_in, label), range(len(partitions))
        labels, orders = partitions.map_reduce(job, _merged, numbers) if numbers else _merged([])
        # Categories that differ between partitions were inferred from each, and have no order.
        order = orders.pop() if len(orders) == 1 else None
        levels = _in_order(labels, None if order is None else list(order), label)
        return cls(label, column.values, index=column.index, collection=own, key=key, levels=levels)

    def parse(self, block: Any) -> ParsedColumn:
        own = block if self.key is None else block[self.key]
        return _Factorized.of(own, self.label).coded(self.levels or (), self.label, row_labels(own))

    def with_levels(self, is_kept: Mask) -> ParsedColumn:
        return replace(self, levels=self.kept_levels(is_kept))


def _seen_in(label: str, _number: int, blocks: list[Any]) -> _Seen:
    if not math.prod(blocks[0].shape):  # an empty partition's types are often only a guess
        return set(), set()
    _, labels, categories = _Factorized.of(blocks[0], label)
    return set(labels), {None if categories is None else tuple(categories)}


def _merged(parts: list[_Seen]) -> _Seen:
    labels = {each for own, _ in parts for each in own}
    return labels, {each for _, own in parts for each in own}
