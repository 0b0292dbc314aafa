"""A caller's arguments, in the forms that compiled code reads."""

import numbers
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

_SCALARS = {float: float, np.float64: float, int: int, bool: bool, type(None): None}
_CONTIGUOUS_AND_ALIGNED = 0x101  # NumPy's flags, as in its C API


def kind(value: Any) -> Hashable:
    """What decides a value's type in compiled code."""
    cls = type(value)
    if cls is np.ndarray:
        return value.dtype, value.ndim, value.flags.num & _CONTIGUOUS_AND_ALIGNED
    if isinstance(value, tuple):
        return cls, *map(kind, value)
    return _SCALARS.get(cls, cls)


def map_leaves(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if not isinstance(tree, tuple):
        return change(tree, *others)
    items = [map_leaves(change, *each) for each in zip(tree, *others, strict=True)]
    return getattr(tree, "_make", tuple)(items)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple):
        for item in tree:
            yield from leaves(item)
    else:
        yield tree


def as_constant(value: Any, label: str) -> Any:
    """Lists, Series and the like become arrays. An array that can be read in place is kept."""

    def convert(leaf: Any) -> Any:
        if leaf is None or type(leaf) in (bool, int, float, complex):
            return leaf
        array = _as_array(leaf, label)
        if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
            array = array.astype(np.float64)
        if not (array.dtype.isnative and array.flags.aligned):
            array = array.astype(array.dtype.newbyteorder("="))
        return array if array.ndim else array.item()

    return map_leaves(convert, value)


def as_variable(value: Any, label: str) -> Any:
    """An argument that is differentiated, in float64."""

    def convert(leaf: Any) -> Any:
        array = _as_array(float(leaf) if isinstance(leaf, numbers.Real) else leaf, label)
        if array.dtype.kind == "c":
            raise TypeError(f"{label} is complex. Pass its real and imaginary parts apart.")
        return np.ascontiguousarray(array, np.float64) if array.ndim else float(array)

    return map_leaves(convert, value)


def _as_array(value: Any, label: str) -> np.ndarray:
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise TypeError(f"{label} has masked entries. Fill them in or leave them out.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise TypeError(f"{label} has rows of unequal length. Pass a tuple of arrays.") from None
    if array.dtype.kind not in "biufc":
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{label} must be a number, an array of numbers or a tuple, not {found}.")
    return array
