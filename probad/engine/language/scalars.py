"""The real functions of `math` that are not primitives, and their NumPy counterparts."""

import math
from typing import Any

import numpy as np
from numba import types

from probad.engine.frontend.integers import checked_add, checked_multiply
from probad.engine.frontend.overloads import reimplement, specialize, substitute
from probad.engine.language.axes import ndim_of
from probad.special._core.elementwise import Elementwise
from probad.special._core.intrinsics import from_bits, select, to_bits
from probad.special._core.primitive import PRIMITIVES, Primitive
from probad.special._elementary.exponential import reduce_log, with_log_limits
from probad.special._elementary.logistic import logaddexp


def logb(x: float) -> float:
    mantissa, exponent = reduce_log(abs(x))
    return with_log_limits(abs(x), exponent - select(mantissa < 1.0, 1.0, 0.0))


def nextafter(x: float, y: float) -> float:
    if not (x < y or y < x):
        return y if x == y else math.nan
    if x == 0.0:
        return math.copysign(5e-324, y)
    return from_bits(to_bits(x) + (1 if (x < y) == (x > 0.0) else -1))


_binary_exponent = Primitive(logb)
_binary_exponent.differentiate(lambda x: 0.0)
_next_after = substitute(np.nextafter)(Primitive(nextafter))
_next_after.differentiate(lambda x, y: 1.0, lambda x, y: 0.0)

# Numba writes np.cbrt as a power, which is inexact and has no derivative at 0.
substitute(math.cbrt, np.cbrt)(PRIMITIVES["cbrt"])


@specialize(math.log)
def _log_in_base(x: float, base: float) -> float:
    return math.log(x) / math.log(base)


@specialize(float, when=lambda x: isinstance(x, types.Boolean))
def _float_of_boolean(x: bool) -> float:
    return np.float64(x)


@specialize(math.hypot, when=lambda *coordinates: len(coordinates) != 2)
def _hypot(*coordinates: float) -> float:
    length = 0.0
    for coordinate in coordinates:
        length = np.hypot(length, coordinate)
    return length


@substitute(math.dist)
def _dist(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for index in range(len(p)):
        length = np.hypot(length, p[index] - q[index])
    return length


@substitute(math.fmod)
def _fmod(x: float, y: float) -> float:
    return np.fmod(np.float64(x), np.float64(y))


@substitute(math.remainder)
def _remainder(x: float, y: float) -> float:
    """Compute the IEEE remainder. Reducing modulo 2|y| keeps the parity that breaks ties."""
    size = abs(np.float64(y))
    rest = np.fmod(abs(np.float64(x)), 2 * size)
    if 2 * rest > size:
        rest -= size
        if 2 * rest >= size:
            rest -= size
    return -rest if x < 0 else rest


@substitute(math.modf)
def _modf(x: float) -> tuple[float, float]:
    whole = np.trunc(np.float64(x))
    return 0.0 if math.isinf(x) else x - whole, whole


@substitute(math.ldexp, np.ldexp)
@Elementwise
def ldexp(x: float, exponent: float) -> float:
    """Scale in three factors, since 2 ** exponent may be out of range when the result is not."""
    exponent = min(max(exponent, -2200.0), 2200.0)
    third = np.trunc(exponent / 3)
    return x * np.exp2(exponent - 2 * third) * np.exp2(third) * np.exp2(third)


@substitute(math.frexp)
def _frexp(x: float) -> tuple[float, int]:
    exponent = int(_binary_exponent(x)) + 1 if x != 0 and math.isfinite(x) else 0
    return ldexp(x, -exponent), exponent


@substitute(math.ulp)
def _ulp(x: float) -> float:
    return np.exp2(np.maximum(_binary_exponent(x) - 52, -1074.0))


@substitute(math.isclose)
def _isclose(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    gap = abs(a - b)
    return a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@substitute(math.fsum)
def _fsum(terms: Any) -> float:
    """Sum by Neumaier's compensation, which is nearly but not exactly as accurate as Python."""
    total = compensation = 0.0
    for term in terms:
        new = total + term
        compensation += (total - new) + term if abs(total) >= abs(term) else (term - new) + total
        total = new
    return total + compensation if math.isfinite(total) else total


@reimplement()
def _checked_product(a: Any, b: Any) -> Any:
    are_integers = all(types.unliteral(typ) == types.int64 for typ in (a, b))
    return (lambda a, b: checked_multiply(a, b)) if are_integers else lambda a, b: a * b


@specialize(
    sum, when=lambda terms: getattr(terms, "dtype", None) == types.int64 and ndim_of(terms) < 2
)
def _sum_of_integers(terms: Any) -> int:
    total = 0
    for term in terms:
        total = checked_add(total, term)
    return total


@substitute(math.prod)
def _prod(factors: Any, start: Any = 1) -> Any:
    for factor in factors:
        start = _checked_product(start, factor)
    return start


# Counts are returned as floats, because int64 would silently overflow from 21! on.
@substitute(math.factorial)
def _factorial(n: int) -> float:
    return math.perm(n, n)


@substitute(math.perm)
def _perm(n: int, k: int) -> float:
    if n < 0 or k < 0 or n % 1 or k % 1:
        raise ValueError("a count must be a non-negative integer")
    count = 1.0
    for step in range(int(min(k, 171))):  # by then it has overflowed
        count *= n - step
    return count if k <= n else 0.0


@substitute(math.comb)
def _comb(n: int, k: int) -> float:
    if n < 0 or k < 0 or n % 1 or k % 1:
        raise ValueError("a count must be a non-negative integer")
    count = 1.0
    for step in range(int(min(k, n - k, 1100))):  # by then it has overflowed
        # Dividing first keeps every count below 2 ** 53 exact.
        rest = np.fmod(count, step + 1.0) if count < 2.0**53 else 0.0
        count = (count - rest) / (step + 1) * (n - step) + rest * (n - step) / (step + 1)
    return count if k <= n else 0.0


if hasattr(math, "sumprod"):  # Python 3.12

    @substitute(math.sumprod)
    def _sumprod(p: Any, q: Any) -> float:
        if len(p) != len(q):
            raise ValueError("inputs are not the same length")
        total = 0.0
        for index in range(len(p)):
            total += p[index] * q[index]
        return total


if hasattr(math, "fma"):  # Python 3.13

    @substitute(math.fma)
    def _fma(x: float, y: float, z: float) -> float:
        return x * y + z


# Numba's version has a special case for x == y that gives the whole derivative to x.
substitute(np.logaddexp)(logaddexp)


@substitute(np.logaddexp2)
@Elementwise
def logaddexp2(x: float, y: float) -> float:
    return logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)
