"""The solution of a triangular linear system by substitution, in differentiable loops."""

import functools
from typing import Any

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import overload

from probad.special._core.elementwise import JIT_OPTIONS, jitable

_TRANS: dict[int | str, int] = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}
_BAD_TRANS = "trans must be 0, 1, 2, 'N', 'T' or 'C'"
_BAD_AXES = "a must be a matrix, and b a vector or a matrix"


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> np.ndarray:
    """Solve `a @ x = b` for a triangular `a`, as `scipy.linalg.solve_triangular` does.

    `trans` is 0 or "N" for that, 1 or "T" to solve with `a.T`, and 2 or "C" with its conjugate.
    Only the triangle named by `lower` is read. A zero on the diagonal gives inf or NaN.
    `b` is never overwritten and nothing is checked for being finite, so the last two do nothing.
    """
    if trans not in _TRANS:
        raise ValueError(_BAD_TRANS)
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise ValueError(_BAD_AXES)
    kind = np.result_type(a, b, np.float64)
    x = np.array(b, kind, order="C")
    _compiled()(np.asarray(a, kind), x, _TRANS[trans], bool(lower), bool(unit_diagonal))
    return x


@jitable
def solution(a: Any, b: Any, trans: int, lower: bool, unit_diagonal: bool, kind: Any) -> Any:
    """Solve in compiled code. The engine replaces this by a version that may call BLAS."""
    return by_substitution(a, b, trans, lower, unit_diagonal, kind)


@jitable
def by_substitution(a: Any, b: Any, trans: int, lower: bool, unit_diagonal: bool, kind: Any) -> Any:
    x = np.ascontiguousarray(b.astype(kind))
    _substitute(a, x, trans, lower, unit_diagonal)
    return x


@jitable
def _substitute(a: Any, x: Any, trans: int, lower: bool, unit_diagonal: bool) -> None:
    """Overwrite the right-hand side `x` with the solution."""
    size = len(x)
    if a.shape[0] != size or a.shape[1] != size:
        raise ValueError("a must be square, with as many rows as b")
    if not 0 <= trans <= 2:
        raise ValueError(_BAD_TRANS)
    columns = x.reshape(size, x.size // max(size, 1))
    is_forward = lower == (trans == 0)
    for step in range(size):
        i = step if is_forward else size - 1 - step
        for column in range(columns.shape[1]):
            rest = columns[i, column]
            for earlier in range(step):
                k = earlier if is_forward else size - 1 - earlier
                rest -= _entry(a, i, k, trans) * columns[k, column]
            columns[i, column] = rest if unit_diagonal else np.divide(rest, _entry(a, i, i, trans))


@jitable
def _entry(a: Any, i: int, k: int, trans: int) -> Any:
    entry = (a[k, i] if trans else a[i, k]) * 1.0
    return entry.conjugate() if trans == 2 else entry


@functools.cache
def _compiled() -> Any:
    return numba.njit(**JIT_OPTIONS)(_substitute)


@overload(solve_triangular, jit_options=JIT_OPTIONS, prefer_literal=True, strict=False)
def _in_compiled_code(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    if getattr(a, "ndim", 0) != 2 or getattr(b, "ndim", 0) not in (1, 2):
        raise TypingError(_BAD_AXES)
    is_complex = any(isinstance(array.dtype, types.Complex) for array in (a, b))
    kind = types.complex128 if is_complex else types.float64
    named = _TRANS.get(trans.literal_value, -1) if isinstance(trans, types.StringLiteral) else None
    code_of = jitable(lambda trans: trans) if named is None else jitable(lambda trans: named)

    def solve(
        a: Any,
        b: Any,
        trans: Any = 0,
        lower: Any = False,
        unit_diagonal: Any = False,
        overwrite_b: Any = False,
        check_finite: Any = True,
    ) -> Any:
        return solution(a, b, int(code_of(trans)), bool(lower), bool(unit_diagonal), kind)

    return solve
