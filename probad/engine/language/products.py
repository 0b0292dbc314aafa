"""Matrix products: loops for small arrays, and BLAS for large ones."""

import operator
from typing import Any

import numpy as np
from numba import TypingError, types

from probad._numba import as_dtype
from probad.engine.frontend.overloads import overload, reimplement, substitute
from probad.engine.matrices.products import PRODUCT
from probad.engine.rules.expansions import most_inline
from probad.special._core.elementwise import Inlined

_MISMATCH = "the shapes in a matrix product do not match"


@overload(operator.matmul)
def _matmul(a: Any, b: Any) -> Any:
    if not (isinstance(a, types.Array) and isinstance(b, types.Array)):
        return None
    kind = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type

    def vector_vector(a: Any, b: Any) -> Any:
        if a.size != b.size:
            raise ValueError(_MISMATCH)
        total = kind(0)
        for k in range(a.size):
            total += a[k] * b[k]
        return kind(total)

    def matrix_vector(a: Any, b: Any) -> Any:
        if a.shape[1] != b.size:
            raise ValueError(_MISMATCH)
        result = np.empty(a.shape[0], kind)
        for i in range(a.shape[0]):
            result[i] = a[i] @ b
        return result

    def vector_matrix(a: Any, b: Any) -> Any:
        if a.size != b.shape[0]:
            raise ValueError(_MISMATCH)
        result = np.zeros(b.shape[1], kind)
        for k in range(a.size):
            for j in range(b.shape[1]):
                result[j] += a[k] * b[k, j]
        return result

    def matrix_matrix(a: Any, b: Any) -> Any:
        if a.shape[1] != b.shape[0]:
            raise ValueError(_MISMATCH)
        result = np.zeros((a.shape[0], b.shape[1]), kind)
        for i in range(a.shape[0]):
            for k in range(a.shape[1]):
                for j in range(b.shape[1]):
                    result[i, j] += a[i, k] * b[k, j]
        return result

    versions = {
        (1, 1): vector_vector,
        (2, 1): matrix_vector,
        (1, 2): vector_matrix,
        (2, 2): matrix_matrix,
    }
    if (a.ndim, b.ndim) not in versions:
        raise TypingError("a matrix product takes 1-D and 2-D arrays; loop over a stack")
    if a.ndim + b.ndim == 2 or kind is not np.float64:
        return versions[a.ndim, b.ndim]
    loops = Inlined(versions[a.ndim, b.ndim])

    def by_size(a: Any, b: Any) -> Any:
        if is_small(a.size * (b.shape[-1] if b.ndim == 2 else 1)):
            return loops(a, b)
        if a.shape[-1] != len(b):
            raise ValueError(_MISMATCH)
        result = np.empty(a.shape[:-1] + b.shape[1:])
        if a.ndim == 1:
            PRODUCT(0, result, as_doubles(b).T, as_doubles(a))
        else:
            PRODUCT(0, result, as_doubles(a), as_doubles(b))
        return result

    return by_size


def is_small(multiplications: int) -> bool:
    """Return whether to run loops inline, and not call BLAS."""
    return multiplications <= most_inline()


@reimplement()
def as_doubles(a: Any) -> Any:
    return (lambda a: a) if a.dtype == types.float64 else lambda a: a.astype(np.float64)


@substitute(np.matmul)
def _matmul_function(a: Any, b: Any) -> Any:
    return np.asarray(a) @ np.asarray(b)


@reimplement(np.dot, method="dot")
def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, types.Number) or isinstance(b, types.Number):
        return lambda a, b: a * b
    return lambda a, b: np.asarray(a) @ np.asarray(b)


@substitute(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return np.conj(a.ravel()) @ b.ravel()


@substitute(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.asarray(b).T)
