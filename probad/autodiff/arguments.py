"""The conversion of a caller's arguments to the forms that compiled code reads.

A tree is a number, an array, or a tuple of trees. Its leaves are the numbers and the arrays.
"""

import inspect
import numbers
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from probad._typing import Args
from probad.backends.cuda.arrays import is_on_gpu

_SCALARS = {float: float, np.float64: float, int: int, bool: bool, type(None): None}
_CONTIGUOUS_AND_ALIGNED = 0x101  # NumPy's flags, as in its C API


def type_key(value: Any) -> Hashable:
    """Return a cheap key that determines a value's type in compiled code."""
    cls = type(value)
    if cls is np.ndarray:
        return value.dtype, value.ndim, value.flags.num & _CONTIGUOUS_AND_ALIGNED
    if isinstance(value, tuple):
        return cls, *map(type_key, value)
    if cls is dict:
        return cls, tuple(value), *map(type_key, value.values())
    return value if cls is str else _SCALARS.get(cls, cls)


def as_positional(name: str, signature: inspect.Signature | None, args: Args, kwargs: Any) -> Args:
    """Put the keywords and the defaults of a call in their positions."""
    if signature is None:
        if kwargs:
            raise TypeError(f"{name} takes no keywords")
        return args
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return tuple(bound.arguments.values())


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
    """Convert an argument that is not differentiated. Only what must be copied is copied."""

    def convert(leaf: Any) -> Any:
        if leaf is None or type(leaf) in (bool, int, float, complex, str):
            return leaf
        if type(leaf) is dict and all(type(key) in (str, int) for key in leaf):
            return {key: as_constant(item, f"{label}[{key!r}]") for key, item in leaf.items()}
        array = _as_array(leaf, label)
        if array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
            array = array.astype(np.float64)
        if not (array.dtype.isnative and array.flags.aligned):
            array = array.astype(array.dtype.newbyteorder("="))
        return array if array.ndim else array.item()

    return map_leaves(convert, value)


def as_variable(value: Any, label: str) -> Any:
    """Convert an argument that is differentiated to float64."""

    def convert(leaf: Any) -> Any:
        array = _as_array(float(leaf) if isinstance(leaf, numbers.Real) else leaf, label)
        if array.dtype.kind == "c":
            raise TypeError(f"{label} is complex. Pass its real and imaginary parts separately.")
        return np.ascontiguousarray(array, np.float64) if array.ndim else float(array)

    return map_leaves(convert, value)


def _as_array(value: Any, label: str) -> np.ndarray:
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise TypeError(f"{label} has masked entries. Fill them in or leave them out.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise TypeError(f"{label} has rows of unequal length. Pass a tuple of arrays.") from None
    except TypeError as error:
        if is_on_gpu(value):
            raise TypeError(
                f'{label} is on a GPU, where only @vectorize(device="cuda") reads it. '
                "Copy it to the host."
            ) from error
        raise
    if array.dtype.kind not in "biufc":
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{label} must be a number, an array of numbers or a tuple, not {found}.")
    return array
