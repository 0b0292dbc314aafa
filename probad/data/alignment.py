"""Checks that pandas indexes agree, since rows are paired by position and not by label."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from probad.errors import DataError


def common_index(indexes: Mapping[str, Any]) -> Any:
    """Return the index that the named columns share, or raise. A column may have None."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for other in labelled[1:]:
        if not _are_equal(labelled[0][1], other[1]):
            raise _misaligned(labelled[0], other)
    return labelled[0][1] if labelled else None


def require_same_order(indexes: Mapping[str, Any]) -> None:
    """Raise if whole arrays that share labels, and so probably pair up, differ in order."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for pair in itertools.combinations(labelled, 2):
        short, long = sorted((index for _, index in pair), key=len)
        if len(short) < len(long):
            is_of_groups = short.names != long.names or np.array_equal(short, range(len(short)))
            if is_of_groups:  # such as a mean for each group, beside the groups' members
                continue
        if not _are_equal(short, long[: len(short)]) and not set(short).isdisjoint(long):
            raise _misaligned(*pair)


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
