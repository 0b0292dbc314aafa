"""The softmax function and its logarithm, for Python and for compiled code.

As in `logsumexp`, the largest entry is factored out and is differentiated too. So the logarithm of
a share near 1 keeps its relative accuracy, and so do its derivatives.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import overload
from numpy.lib.array_utils import normalize_axis_tuple

from probad.special._core.elementwise import JIT_OPTIONS, jitable
from probad.special._elementary import exp, log1p
from probad.special._logsumexp import check_real, is_absent


def log_softmax(x: Any, axis: Any = None) -> Any:
    """Return x − logsumexp(x, axis). In compiled code `axis` is one integer."""
    array = np.asarray(x, dtype=float)
    summed = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    last = range(array.ndim - len(summed), array.ndim)
    moved = np.moveaxis(array, summed, last)
    flat = _compiled_blocks()(moved.flatten(), math.prod(array.shape[i] for i in summed), 1)
    return np.moveaxis(flat.reshape(moved.shape), last, summed)[()]


def softmax(x: Any, axis: Any = None) -> Any:
    """Return exp(x)/sum(exp(x), axis) without overflow. In compiled code `axis` is one integer."""
    with np.errstate(under="ignore"):
        return np.exp(log_softmax(x, axis))


@jitable
def _blocks(x: Any, count: int, inner: int) -> Any:
    """Work along the middle axis of a flat array whose shape would be (-1, count, inner)."""
    result = np.empty(len(x))
    for block in range(len(x) // max(count, 1)):
        first = block // inner * count * inner + block % inner
        argmax, shift = 0, x[first] + 0.0
        for k in range(1, count):
            if x[first + k * inner] > shift:
                argmax, shift = k, x[first + k * inner] + 0.0
        rest = 0.0
        for k in range(count):
            if k != argmax:
                rest += exp(x[first + k * inner] - shift)
        own, log_total = 0.0 if abs(shift) < math.inf else math.nan, log1p(rest)
        for k in range(count):
            at = first + k * inner
            result[at] = (own if k == argmax else x[at] - shift) - log_total
    return result


@functools.cache
def _compiled_blocks() -> Any:
    return numba.njit(**JIT_OPTIONS)(_blocks)


@overload(log_softmax, jit_options=JIT_OPTIONS, strict=False)
def _compiled_log_softmax(x: Any, axis: Any = None) -> Any:
    check_real("softmax(): x", x)
    if not is_absent(axis) and not isinstance(axis, types.Integer):
        raise TypingError(f"softmax(): axis must be one integer here, not {axis}")

    def compute(x: Any, axis: Any = None) -> Any:
        array = np.asarray(x)
        count, inner = array.size, 1
        if axis is not None:
            if not -array.ndim <= axis < array.ndim:
                raise ValueError("softmax(): axis is out of range")
            count = array.shape[axis]
            for later in range(axis % array.ndim + 1, array.ndim):
                inner *= array.shape[later]
        return _blocks(array.ravel(), count, inner).reshape(array.shape)

    return compute


@overload(softmax, jit_options=JIT_OPTIONS, strict=False)
def _compiled_softmax(x: Any, axis: Any = None) -> Any:
    return lambda x, axis=None: exp(log_softmax(x, axis))
