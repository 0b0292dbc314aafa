"""The Voigt profile and the Faddeeva function, for every argument."""

import math
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import overload

from probad.special._core import jitable, stop_gradient
from probad.special._core.elementwise import JIT_OPTIONS, Elementwise
from probad.special._elementary import cos, exp, sin
from probad.special._faddeeva import voigt_imag, voigt_real

_SIGMA = math.sqrt(0.5)  # at which the complex profile is w/√π
_SQRT_PI = math.sqrt(math.pi)


@jitable
def profile_unit(x: float, sigma: float, gamma: float) -> float:
    """Return a unit of length in which no derivative of the profile overflows or underflows."""
    return stop_gradient(max(abs(x), sigma, gamma))


@Elementwise
def voigt_profile(x: float, sigma: float, gamma: float) -> float:
    """Return the density of a normal variate plus a Cauchy one. Either scale may be 0."""
    if not (sigma >= 0.0 and gamma >= 0.0 and x == x):
        return math.nan
    unit = profile_unit(x, sigma, gamma)
    if unit == 0.0 or unit == math.inf:
        return 1.0 / unit
    return voigt_real(0.0, x / unit, sigma / unit, gamma / unit) / unit


@Elementwise
def _wofz_part(x: float, y: float, is_imag: float) -> float:
    """Return the real or the imaginary part. Below the real axis, w(z) = 2 exp(−z²) − w(−z)."""
    if x != x or y != y:
        return math.nan
    sign = -1.0 if y < 0.0 else 1.0
    value, unit = 0.0, profile_unit(x, _SIGMA, sign * y)
    if unit < math.inf:
        u, sigma, v = sign * x / unit, _SIGMA / unit, sign * y / unit
        part = voigt_imag(0.0, u, sigma, v) if is_imag else voigt_real(0.0, u, sigma, v)
        value = sign * _SQRT_PI * part / unit
    size = 2.0 * exp((y - x) * (y + x)) if y < 0.0 else 0.0
    if size != 0.0:
        wave = -sin(2.0 * x * y) if is_imag else cos(2.0 * x * y)
        value += size * wave if wave != 0.0 or size < math.inf else 0.0
    return value


def wofz(z: Any) -> Any:
    """Return the Faddeeva function, exp(−z²) erfc(−iz), of a real or complex number."""
    values = np.array(z, dtype=complex)
    values.real, values.imag = [_wofz_part(values.real, values.imag, part) for part in (0.0, 1.0)]
    return values[()]


@jitable
def _wofz_of_number(z: Any) -> complex:
    return complex(_wofz_part(z.real, z.imag, 0.0), _wofz_part(z.real, z.imag, 1.0))


@overload(wofz, jit_options=JIT_OPTIONS, strict=False)
def _compiled_wofz(z: Any) -> Any:
    if isinstance(z, types.Number):
        return lambda z: _wofz_of_number(z)
    if not (isinstance(z, types.Array) and isinstance(z.dtype, types.Number)):
        raise TypingError(f"wofz(): z must be a number or an array, not {z}")

    def of_array(z: Any) -> Any:
        flat, values = z.ravel(), np.empty(z.size, np.complex128)
        for index in range(z.size):
            values[index] = _wofz_of_number(flat[index])
        return values.reshape(z.shape)

    return of_array
