"""Array creation functions, and arguments of them, that Numba lacks."""

import functools
from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.overloads import (
    finds_substitutes,
    overload,
    reimplement,
    specialize,
    substitute,
)
from probad.engine.frontend.target import refreshed_context
from probad.engine.language.axes import as_vector, constant, is_none, ndim_of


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


@specialize(np.atleast_1d, when=lambda a: isinstance(a, types.Number))
def _atleast_1d(a: Any) -> Any:
    return np.full(1, a)


@specialize(np.atleast_2d, when=lambda a: isinstance(a, types.Number))
def _atleast_2d(a: Any) -> Any:
    return np.full((1, 1), a)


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


@finds_substitutes
def _for_quadrature_rule(value: Any) -> Any:
    name, module = getattr(value, "__name__", ""), str(getattr(value, "__module__", ""))
    is_numpy = module.startswith("numpy.polynomial") and name.endswith("gauss")
    is_scipy = module.startswith("scipy.special") and name in _SCIPY_RULES
    return _as_constants(value) if is_numpy or is_scipy else None


_SCIPY_RULES = [f"roots_{name}" for name in ("legendre", "hermite", "hermitenorm", "laguerre")]


@functools.cache
def _as_constants(rule: Any) -> Any:
    """Evaluate the nodes and weights of Gaussian quadrature while compiling."""

    @reimplement()
    def nodes_and_weights(count: Any) -> Any:
        nodes, weights = rule(constant(count, "the number of nodes"))
        return lambda count: (nodes.copy(), weights.copy())

    refreshed_context()
    return nodes_and_weights
