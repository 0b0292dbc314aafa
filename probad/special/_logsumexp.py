"""The function log(Σ b exp(a)), for Python and for compiled code.

The largest term is factored out and is differentiated too, so the others contribute however small
they are. As in `logaddexp`, equal terms share the derivative, even at −inf.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import overload
from numpy.lib.array_utils import normalize_axis_tuple

from probad._numba import tuple_setitem
from probad.special._core import Primitive
from probad.special._core.elementwise import JIT_OPTIONS, jitable
from probad.special._core.intrinsics import intrinsic, select
from probad.special._elementary import exp, log, log1p
from probad.special._elementary.logistic import safe_diff

_REAL = (types.Integer, types.Float, types.Boolean)


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    """Return log(sum(b * exp(a), axis)) without overflow. Terms in which `b` is 0 are ignored.

    In compiled code `axis` is one integer, and `keepdims` must be a constant.
    """
    given = (a,) if b is None else (a, b)
    arrays = np.broadcast_arrays(*(np.array(each, float, copy=None, ndmin=1) for each in given))
    shape = arrays[0].shape
    summed = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    kept = [index for index in range(len(shape)) if index not in summed]
    outer, count = (math.prod(shape[index] for index in axes) for axes in (kept, summed))
    flat = [np.transpose(array, [*kept, *summed]).flatten() for array in arrays]
    sums = _compiled_blocks()(flat[0], None if b is None else flat[1], outer, count, 1)
    result = sums.reshape([shape[index] for index in kept])
    return np.expand_dims(result, summed) if keepdims else result[()]


@Primitive
def _weighted_exp(weight: float, x: float) -> float:
    """Return weight × exp(x), which may be in range when exp(x) is not."""
    root = exp(0.5 * x)
    return select(weight == 0.0, 0.0, weight * root * root)


_weighted_exp.differentiate(lambda weight, x: exp(x), lambda weight, x: _weighted_exp(weight, x))


@jitable
def _sum(a: Any) -> float:
    argmax, shift = 0, -math.inf
    for index in range(len(a)):
        if index == 0 or a[index] > shift:
            argmax, shift = index, a[index]
    rest = 0.0
    for index in range(len(a)):
        if index != argmax:
            rest += exp(safe_diff(a[index], shift))
    return shift + log1p(rest)


@jitable
def _weighted_sum(a: Any, b: Any) -> float:
    argmax, largest, shift, weight = -1, -math.inf, 0.0, 0.0
    for index in range(len(a)):
        size = a[index] + log(abs(b[index]))
        if b[index] != 0.0 and (argmax < 0 or size > largest):
            argmax, largest, shift, weight = index, size, a[index], b[index]
    rest = 0.0
    for index in range(len(a)):
        if index != argmax:
            rest += _weighted_exp(b[index], safe_diff(a[index], shift))
    if 0.0 < weight < math.inf and rest > -weight:
        return shift + log(weight) + log1p(rest / weight)
    if shift == -math.inf:  # every term is 0, whatever the sign of its weight
        return shift + 0.0 * rest
    return shift + log(weight + rest)


@jitable
def _blocks(a: Any, b: Any, outer: int, count: int, inner: int) -> Any:
    """Sum over the middle axis of flat arrays whose shape would be (outer, count, inner)."""
    sums = np.empty(outer * inner)
    for i in range(outer):
        for j in range(inner):
            part = slice(i * count * inner + j, (i + 1) * count * inner, inner)
            sums[i * inner + j] = _sum(a[part]) if b is None else _weighted_sum(a[part], b[part])
    return sums


@functools.cache
def _compiled_blocks() -> Any:
    return numba.njit(**JIT_OPTIONS)(_blocks)


@jitable
def _along(a: Any, b: Any, shape: Any, axis: int) -> tuple[Any, Any, Any]:
    """Return the sums along an axis of flat arrays, and their shape without and with that axis."""
    if not -len(shape) <= axis < len(shape):
        raise ValueError("logsumexp(): axis is out of range")
    axis %= len(shape)
    outer = inner = 1
    moved = shape
    for index in range(len(shape)):
        if index < axis:
            outer *= shape[index]
        elif index > axis:
            inner *= shape[index]
            moved = tuple_setitem(moved, index - 1, shape[index])
    return _blocks(a, b, outer, shape[axis], inner), moved[:-1], tuple_setitem(shape, axis, 1)


@intrinsic
def _as_floats(_typing_context: Any, numbers: Any) -> Any:
    """Convert a tuple of mixed numbers to one of floats, which a loop can index."""
    floats = types.UniTuple(types.float64, len(numbers))

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], numbers, floats)

    return floats(numbers), generate


def check_real(name: str, given: types.Type) -> None:
    items = given.types if isinstance(given, types.BaseTuple) else [getattr(given, "dtype", given)]
    if not items or not all(isinstance(item, _REAL) for item in items):
        raise TypingError(f"{name} must be an array, tuple or list of real numbers, not {given}")


def is_absent(given: Any) -> bool:
    return given is None or isinstance(given, types.NoneType | types.Omitted)


@jitable
def _flattened(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Return a and b as flat arrays, and the shape that they broadcast to."""
    terms = np.atleast_1d(np.asarray(a))
    if b is None:
        return terms.ravel(), None, terms.shape
    weights = np.atleast_1d(np.asarray(b))
    shape = np.broadcast_shapes(terms.shape, weights.shape)
    return np.broadcast_to(terms, shape).ravel(), np.broadcast_to(weights, shape).ravel(), shape


@overload(logsumexp, jit_options=JIT_OPTIONS, strict=False, prefer_literal=True)
def _compiled_logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    check_real("logsumexp(): a", a)
    weighted = not is_absent(b)
    if weighted:
        check_real("logsumexp(): b", b)
    if not is_absent(axis) and not isinstance(axis, types.Integer):
        raise TypingError(f"logsumexp(): axis must be one integer here, not {axis}")
    keep = getattr(keepdims, "literal_value", getattr(keepdims, "value", keepdims))
    if not isinstance(keep, bool):
        raise TypingError("logsumexp(): keepdims must be written as True or False here")
    given = (a, b) if weighted else (a,)
    ndim = max(1, *(getattr(each, "ndim", 1) for each in given))

    if is_absent(axis) and not keep and all(isinstance(each, types.BaseTuple) for each in given):
        # These allocate nothing, so a loop over rows can still vectorise.
        if not weighted:
            return lambda a, axis=None, b=None, keepdims=False: _sum(_as_floats(a))
        if len(a) == len(b):
            return lambda a, axis=None, b=None, keepdims=False: _weighted_sum(
                _as_floats(a), _as_floats(b)
            )
    ones = (1,) * ndim

    def over_all_axes(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
        terms, weights, _ = _flattened(a, b)
        total = _weighted_sum(terms, weights) if weighted else _sum(terms)
        return np.full(ones, total) if keep else total

    def along_axis(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
        terms, weights, shape = _flattened(a, b)
        sums, without_axis, with_axis = _along(terms, weights, shape, axis)
        if keep:
            return sums.reshape(with_axis)
        return sums[0] if ndim == 1 else sums.reshape(without_axis)

    return over_all_axes if is_absent(axis) else along_axis
