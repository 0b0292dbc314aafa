"""Array creation functions, and arguments of them, that Numba lacks."""

from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.overloads import overload, reimplement, specialize, substitute
from probad.engine.language.axes import as_vector, is_none, ndim_of


@overload(np.asarray)
@overload(np.array)
def _array_of_arrays(rows: Any, dtype: Any = None) -> Any:
    is_tuple = isinstance(rows, types.BaseTuple) and len(rows)
    if not (is_tuple and all(isinstance(row, types.Array) for row in rows)):
        return None
    return lambda rows, dtype=None: np.asarray(np.stack(rows), dtype)


@overload(np.array)
def _array_as_copy(a: Any, dtype: Any = None) -> Any:
    if not isinstance(a, types.Array):
        return None
    if is_none(dtype):
        return lambda a, dtype=None: a.copy()
    return lambda a, dtype=None: a.astype(dtype)


@specialize(np.linspace)
def _linspace(start: float, stop: float, num: Any, endpoint: bool) -> Any:
    return np.linspace(start, stop, num if endpoint else num + 1)[:num]


@reimplement(np.tile)
def _tile(a: Any, reps: Any) -> Any:
    if isinstance(reps, types.Integer):
        return lambda a, reps: _tile_last_axis(a, reps)
    if not isinstance(reps, types.BaseTuple) or len(reps) != 2 or ndim_of(a) > 2:
        raise TypingError("tile takes one count, or two for a vector or a matrix")

    def in_rows(a: Any, reps: Any) -> Any:
        row = _tile_last_axis(np.atleast_2d(np.asarray(a)), reps[1])
        return _tile_last_axis(row.T, reps[0]).T.copy()

    return in_rows


def _tile_last_axis(a: Any, reps: int) -> Any:
    block = np.atleast_1d(np.asarray(a))
    width = block.shape[-1]
    result = np.empty(block.shape[:-1] + (width * reps,), block.dtype)  # noqa: RUF005
    for copy in range(reps):
        result[..., copy * width : (copy + 1) * width] = block
    return result


@substitute(np.diag_indices)
def _diag_indices(n: int) -> Any:
    return np.arange(n), np.arange(n)


@substitute(np.diag_indices_from)
def _diag_indices_from(arr: Any) -> Any:
    rows, columns = arr.shape
    if rows != columns:
        raise ValueError("the matrix must be square")
    return np.diag_indices(rows)


@substitute(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    value = x * 0.0
    for coefficient in as_vector(p):
        value = value * x + coefficient
    return value


@substitute(np.ndim)
def _ndim(a: Any) -> int:
    return np.asarray(a).ndim
