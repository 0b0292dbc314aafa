"""Joining, repeating and differencing, in the forms that Numba lacks."""

from typing import Any

import numpy as np
from numba import TypingError, types

from probad.engine.frontend.idioms import join_rows
from probad.engine.frontend.overloads import (
    reimplement,
    specialize,
)
from probad.engine.language.axes import as_3d, as_vector, constant, from_3d, is_none, ndim_of
from probad.engine.source import define


@reimplement()
def _as_arrays(parts: Any) -> Any:
    if len(parts) == 1:
        return lambda parts: (np.atleast_1d(np.asarray(parts[0])),)
    return lambda parts: _as_arrays(parts[:1]) + _as_arrays(parts[1:])


def _has_non_arrays(parts: Any) -> bool:
    """Detect a tuple whose items are not all arrays, as in `np.concatenate([[0.0], x])`."""
    return isinstance(parts, types.BaseTuple) and not all(isinstance(p, types.Array) for p in parts)


@specialize(np.concatenate, when=lambda a, *_: _has_non_arrays(a) and all(map(ndim_of, a)))
def _concatenate(parts: Any, axis: Any = 0) -> Any:
    return np.concatenate(_as_arrays(parts), axis)


@specialize(np.hstack, when=_has_non_arrays)
def _hstack(parts: Any) -> Any:
    return np.hstack(_as_arrays(parts))


@specialize(join_rows)
def _join_rows(parts: Any) -> Any:
    return np.concatenate(_as_arrays(parts))


@specialize(np.repeat, when=lambda _a, _repeats, axis: isinstance(axis, types.Integer))
def _repeat(a: Any, repeats: Any, axis: int) -> Any:
    source = as_3d(a, axis)
    return from_3d(a, source[:, np.repeat(np.arange(source.shape[1]), repeats)], axis)


@reimplement(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if is_none(prepend) and is_none(append):
        return lambda a, n, axis, prepend, append: _differences(a, n, axis)
    if ndim_of(a) != 1:
        raise TypingError("prepend and append take a vector; use np.concatenate")
    if is_none(prepend):
        return lambda a, n, axis, prepend, append: np.diff(np.append(a, append), n, axis)
    return lambda a, n, axis, prepend, append: _diff(np.append(prepend, a), n, axis, None, append)


def _differences(a: Any, n: int, axis: int) -> Any:
    if n < 0:
        raise ValueError("the order of a difference must not be negative")
    values = np.asarray(a)
    result = as_3d(values, axis).copy()
    for _ in range(n):
        old, (before, length, after) = result, result.shape
        result = np.empty((before, max(length - 1, 0), after), old.dtype)
        for i in range(before):
            for k in range(length - 1):
                for j in range(after):
                    result[i, k, j] = old[i, k + 1, j] - old[i, k, j]
    return from_3d(values, result, axis)


@reimplement(np.meshgrid)
def _meshgrid(x: Any, y: Any, indexing: Any = "xy") -> Any:
    if (order := constant(indexing, "indexing")) not in ("xy", "ij"):
        raise TypingError("meshgrid takes two vectors, and indexing='xy' or 'ij'")

    def by_rows(x: Any, y: Any, indexing: Any) -> Any:
        first, second = as_vector(x), as_vector(y)
        shape = first.size, second.size
        return np.broadcast_to(first[:, None], shape).copy(), np.broadcast_to(second, shape).copy()

    def by_columns(x: Any, y: Any, indexing: Any) -> Any:
        second, first = np.meshgrid(y, x, indexing="ij")
        return first, second

    return by_rows if order == "ij" else by_columns


@reimplement(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if is_none(axis):
        return lambda a, shift, axis: _rolled(np.asarray(a).ravel(), shift, 0).reshape(np.shape(a))
    if not isinstance(axis, types.BaseTuple):
        return lambda a, shift, axis: _rolled(np.asarray(a), shift, axis)
    if not isinstance(shift, types.BaseTuple):
        shifts = "shift, " * len(axis)
        return define(f"lambda a, shift, axis: np.roll(a, ({shifts}), axis)", np=np)
    if len(axis) == 1:
        return lambda a, shift, axis: _rolled(np.asarray(a), shift[0], axis[0])
    return lambda a, shift, axis: np.roll(np.roll(a, shift[0], axis[0]), shift[1:], axis[1:])


def _rolled(a: Any, shift: int, axis: int) -> Any:
    source = as_3d(a, axis)
    result, (before, length, after) = np.empty_like(source), source.shape
    first = -shift % max(length, 1)
    for i in range(before):
        for k in range(length):
            old = first + k - (length if first + k >= length else 0)
            for j in range(after):
                result[i, k, j] = source[i, old, j]
    return from_3d(a, result, axis)


@reimplement(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0) -> Any:
    if ndim_of(f) != 1:
        raise TypingError("gradient takes a vector, and one spacing or its coordinates")
    if ndim_of(spacing):
        return lambda f, spacing: _slopes(np.asarray(f), np.diff(np.asarray(spacing)))
    return lambda f, spacing: _slopes(np.asarray(f), np.full(max(len(f) - 1, 0), spacing))


def _slopes(values: Any, steps: Any) -> Any:
    """Weight the slopes on both sides of each point, which is exact for a parabola."""
    if not 0 < steps.size == values.size - 1:
        raise ValueError("gradient needs two values or more, and a coordinate for each")
    sides = (values[1:] - values[:-1]) / steps
    result = np.empty(values.size, sides.dtype)
    result[0], result[-1] = sides[0], sides[-1]
    for k in range(1, steps.size):
        result[k] = (sides[k - 1] * steps[k] + sides[k] * steps[k - 1]) / (steps[k - 1] + steps[k])
    return result
