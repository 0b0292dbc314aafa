"""Elementwise functions that Numba lacks, or whose special cases there lose a derivative."""

import functools
import math
import operator
import sys
from typing import Any

import numpy as np
from numba import types

from probad.engine.frame import REAL_TYPES
from probad.engine.frontend.overloads import reimplement, specialize, substitute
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


_some_float = functools.partial(_are_scalars, types.Float)
_some_complex = functools.partial(_are_scalars, types.Complex)


@Broadcast
def _select(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


@specialize(np.where, when=_are_real)
def _where(condition: Any, x: Any, y: Any) -> Any:
    """Select in one loop, and return a number rather than an array when given numbers."""
    return _select(condition, x, y)


@reimplement(np.clip, method="clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    """Clip by `minimum` and `maximum`. Numba's takes no scalars, and rounds bounds for integers."""
    if is_none(a_min):
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if is_none(a_max):
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


@specialize(np.sign, when=_some_float)
def _sign(x: Any) -> Any:
    """Return the sign as a constant. At 0 Numba returns x itself, whose derivative is 1."""
    return x if math.isnan(x) else type(x)((x > 0) - (x < 0))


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


@specialize(operator.mod, operator.imod, np.remainder, when=_some_float)
def _remainder(x: Any, y: Any) -> Any:
    """Compute x % y by `fmod`. Numba makes a remainder of 0 a constant, with no derivative."""
    rest = np.fmod(x, y)
    return rest + y if rest != 0 and (rest < 0) != (y < 0) else rest


@specialize(np.fmod, when=lambda *given: all(isinstance(typ, types.Integer) for typ in given))
def _fmod(x: int, y: int) -> int:
    """Compute `fmod` of integers, with the sign of x. Numba treats them as unsigned."""
    rest = x % y
    return rest - y if rest != 0 and (x < 0) != (y < 0) else rest


@specialize(np.floor_divide, when=_some_float)
def _floor_divide(x: Any, y: Any) -> Any:
    """Divide as Python does. Numba floors the rounded quotient, so that 1 // 0.1 is 10."""
    return x // y


@specialize(divmod, np.divmod, when=_some_float)
def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y


# For a complex power Numba calls a C function, which has no body to differentiate.
_POWERS = operator.pow, operator.ipow, pow, np.power


@specialize(*_POWERS, when=lambda z, n: _some_complex(z, n) and isinstance(n, types.Integer))
def _power_by_squaring(z: Any, exponent: int) -> complex:
    result, factor, count = 1 + 0j, z + 0j, abs(exponent)
    while count:
        if count & 1:
            result *= factor
        count >>= 1
        if count:
            factor *= factor
    return np.reciprocal(result) if exponent < 0 else result


@specialize(*_POWERS, when=lambda z, n: _some_complex(z, n) and not isinstance(n, types.Integer))
def _power_by_logarithm(z: Any, exponent: Any) -> complex:
    # At 0 the logarithm has no derivative, though an integer power has.
    if z == 0 and exponent.imag == 0 and exponent.real % 1 == 0:
        return complex(z) ** int(exponent.real)
    if z == 0 and exponent.real > 0:
        return 0j
    return np.exp(exponent * np.log(complex(z)))
