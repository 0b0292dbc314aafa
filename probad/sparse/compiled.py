"""The decorator for loops over the entries of sparse matrices."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types

from probad._typing import Array, Indices
from probad.engine.runtime.precompiled import precompiled

F = TypeVar("F", bound=Callable[..., Any])

_TYPES = {
    Array: types.float64[::1],
    Indices: types.intp[::1],
    int: types.intp,
    float: types.float64,
}


def compiled(function: F) -> F:
    """Compile a function when it is first called, for the contiguous vectors of its annotations."""

    def argument_types() -> tuple[Any, ...]:
        return tuple(_TYPES[t] for name, t in function.__annotations__.items() if name != "return")

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return precompiled(function, argument_types)(*args)

    return cast(F, call)
