"""Elementwise functions that Numba lacks, or whose special cases there lose a derivative."""

import math
import operator
import sys
from typing import Any

import numpy as np
from numba import types

from probad.engine.frame import REAL_TYPES
from probad.engine.frontend.overloads import overload, reimplement, substitute
from probad.engine.language.axes import is_none
from probad.engine.language.ufuncs import Broadcast
from probad.special._core.elementwise import Elementwise

_HUGE = sys.float_info.max


def _are_real(*given: Any) -> bool:
    """Return whether all types are real numbers or arrays of them."""
    return all(isinstance(t.dtype if isinstance(t, types.Array) else t, REAL_TYPES) for t in given)


def _are_scalars(kind: type, *given: Any) -> bool:
    """Return whether all types are numbers, and some are of the given kind."""
    are_numbers = all(isinstance(typ, types.Number) for typ in given)
    return are_numbers and any(isinstance(typ, kind) for typ in given)


@Broadcast
def _select(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


@overload(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    """Select in one loop, and return a number rather than an array when given numbers."""
    if _are_real(condition, x, y):
        return lambda condition, x, y: _select(condition, x, y)
    return None


@reimplement(np.clip, method="clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    """Clip by `minimum` and `maximum`. Numba's takes no scalars, and rounds bounds for integers."""
    if is_none(a_min):
        return lambda a, a_min=None, a_max=None: np.minimum(a, a_max)
    if is_none(a_max):
        return lambda a, a_min=None, a_max=None: np.maximum(a, a_min)
    return lambda a, a_min=None, a_max=None: np.minimum(np.maximum(a, a_min), a_max)


@overload(np.sign)
def _sign(x: Any) -> Any:
    """Return the sign as a constant. At 0 Numba returns x itself, whose derivative is 1."""

    def sign(x: Any) -> Any:
        return x if math.isnan(x) else type(x)((x > 0) - (x < 0))

    return sign if isinstance(x, types.Float) else None


@substitute(np.signbit)
@Elementwise
def signbit(x: float) -> bool:
    return math.copysign(1.0, x) < 0


@substitute(np.heaviside)
@Elementwise
def heaviside(x1: float, x2: float) -> float:
    return x2 if x1 == 0 else 0.5 + 0.5 * np.sign(x1)


@substitute(np.sinc)
@Elementwise
def sinc(x: float) -> float:
    """Compute sinc, by its series near 0, where the quotient's derivatives would cancel."""
    angle = math.pi * x
    if not abs(angle) < 1:
        return math.sin(angle) / angle
    total = 1.0
    for k in range(12, 0, -1):
        total = 1.0 - total * (angle * angle) * (1 / (2 * k * (2 * k + 1)))
    return total


@substitute(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: float = _HUGE, neginf: float = -_HUGE
) -> Any:
    if not copy:
        raise ValueError("nan_to_num cannot work in place: assign its result")
    return _finite(x, nan, posinf, neginf)


@Elementwise
def _finite(x: float, nan: float, posinf: float, neginf: float) -> float:
    return x if math.isfinite(x) else nan if math.isnan(x) else posinf if x > 0 else neginf


@substitute(np.isclose)
@Elementwise
def isclose(
    a: float, b: float, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    if math.isfinite(a) and math.isfinite(b):
        return abs(a - b) <= atol + rtol * abs(b)
    return a == b or (equal_nan != 0 and math.isnan(a) and math.isnan(b))


@substitute(np.allclose)
def _allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@overload(np.remainder)
@overload(operator.imod)
@overload(operator.mod)
def _remainder(x: Any, y: Any) -> Any:
    """Compute x % y by `fmod`. Numba makes a remainder of 0 a constant, with no derivative."""

    def by_fmod(x: Any, y: Any) -> Any:
        rest = np.fmod(x, y)
        return rest + y if rest != 0 and (rest < 0) != (y < 0) else rest

    return by_fmod if _are_scalars(types.Float, x, y) else None


@overload(np.fmod)
def _fmod(x: Any, y: Any) -> Any:
    """Compute `fmod` of integers, which Numba treats as unsigned."""

    def with_sign_of_x(x: Any, y: Any) -> Any:
        rest = x % y
        return rest - y if rest != 0 and (x < 0) != (y < 0) else rest

    return with_sign_of_x if all(isinstance(typ, types.Integer) for typ in (x, y)) else None


@overload(np.floor_divide)
def _floor_divide(x: Any, y: Any) -> Any:
    """Divide as Python does. Numba floors the rounded quotient, so that 1 // 0.1 is 10."""
    return (lambda x, y: x // y) if _are_scalars(types.Float, x, y) else None


@overload(np.divmod)
@overload(divmod)
def _divmod(x: Any, y: Any) -> Any:
    return (lambda x, y: (x // y, x % y)) if _are_scalars(types.Float, x, y) else None


@overload(np.power)
@overload(pow)
@overload(operator.ipow)
@overload(operator.pow)
def _complex_power(z: Any, exponent: Any) -> Any:
    """Compute a complex power, for which Numba calls a C function."""

    def by_squaring(z: Any, exponent: Any) -> complex:
        result, factor, count = 1 + 0j, z + 0j, abs(exponent)
        while count:
            if count & 1:
                result *= factor
            count >>= 1
            if count:
                factor *= factor
        return np.reciprocal(result) if exponent < 0 else result

    def by_logarithm(z: Any, exponent: Any) -> complex:
        # At 0 the logarithm has no derivative, though an integer power has.
        if z == 0 and exponent.imag == 0 and exponent.real % 1 == 0:
            return complex(z) ** int(exponent.real)
        if z == 0 and exponent.real > 0:
            return 0j
        return np.exp(exponent * np.log(complex(z)))

    if not _are_scalars(types.Complex, z, exponent):
        return None
    return by_squaring if isinstance(exponent, types.Integer) else by_logarithm
