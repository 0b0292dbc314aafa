"""The Faddeeva function w in the upper half-plane, as the complex Voigt profile, with derivatives.

The profile is Z = w(ζ/(sigma √2))/(sigma √(2π)) at ζ = x + i gamma, and its real part is the Voigt
density. Z is analytic in ζ and obeys the heat equation in sigma²/2, so every derivative is some
Zₙ = dⁿZ/dxⁿ. The real part keeps its relative accuracy however small gamma is.

Near the origin w comes from the trapezoidal rule, corrected for its pole, and Zₙ from a recurrence.
Farther out that would cancel, and each Zₙ has its asymptotic series.
"""

import math

import numpy as np

from probad.special._core import Primitive, jitable, select, zero_partial
from probad.special._core.joint import tuple_entry
from probad.special._elementary import cos, exp, sin

Complex = tuple[float, float]

# The asymptotic series is accurate to rounding error beyond this |ζ|/sigma.
ASYMPTOTIC_FROM = 10.0
TERMS = 26
# Three derivatives in sigma need this many in x.
_HIGHEST_ORDER = 6
# Zₙ = (i/π) ζ⁻ⁿ⁻¹ Σₖ cₙₖ (sigma/ζ)²ᵏ, with cₙₖ = (−1)ⁿ (2k + n)!/(2ᵏ k!).
_SERIES = np.array(
    [
        [(-1) ** n * math.factorial(2 * k + n) / (2**k * math.factorial(k)) for k in range(TERMS)]
        for n in range(_HIGHEST_ORDER + 1)
    ]
)

# The rule's error is exp(−π²/_STEP²). Its nodes are the even or the odd multiples of _STEP/2.
_STEP = 0.5
_NODES = np.arange(28) * (_STEP / 2)
_WEIGHTS = np.exp(-(_NODES**2)) * np.where(_NODES > 0, 2.0, 1.0) * (_STEP / math.pi)

_SQRT_HALF = math.sqrt(0.5)
_PEAK = 1 / math.sqrt(2 * math.pi)
_NORMAL_UNDERFLOWS = 40.0


@jitable
def times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@jitable
def reciprocal(a: Complex) -> Complex:
    inverse = 1.0 / (a[0] * a[0] + a[1] * a[1])
    return a[0] * inverse, -a[1] * inverse


@jitable
def _complex_exp(real: float, imag: float) -> Complex:
    return exp(real) * cos(imag), exp(real) * sin(imag)


@jitable
def standard_profile(x: float, gamma: float) -> Complex:
    """Return Z for sigma = 1 and |ζ| < ASYMPTOTIC_FROM. The nodes are chosen to avoid the pole."""
    u, v = _SQRT_HALF * x, _SQRT_HALF * gamma
    position = abs(u) / _STEP
    is_odd = abs(position - np.floor(position) - 0.5) > 0.25
    real = imag = 0.0
    for i in range(1 if is_odd else 0, len(_NODES), 2):
        t = _NODES[i]
        weight = _WEIGHTS[i] / (((u - t) * (u - t) + v * v) * ((u + t) * (u + t) + v * v))
        real += weight * (u * u + v * v + t * t)
        imag += weight * ((u - t) * (u + t) + v * v)
    real, imag = v * real, u * imag
    if v < math.pi / _STEP:
        sign, frequency = select(is_odd, 1.0, -1.0), 2.0 * math.pi / _STEP
        wave = _complex_exp(frequency * v, -frequency * u)
        factor = reciprocal((1.0 + sign * wave[0], sign * wave[1]))
        pole = times(_complex_exp((v - u) * (v + u), -2.0 * u * v), factor)
        real, imag = real + 2.0 * pole[0], imag + 2.0 * pole[1]
    return _PEAK * real, _PEAK * imag


@jitable
def _asymptotic(n: int, x: float, sigma: float, gamma: float) -> Complex:
    inverse = reciprocal((x, gamma))
    ratio = sigma * inverse[0], sigma * inverse[1]
    square, total = times(ratio, ratio), (0.0, 0.0)
    for k in range(TERMS - 1, -1, -1):
        total = times(total, square)
        total = total[0] + _SERIES[n, k], total[1]
    for _ in range(n + 1):
        total = times(total, inverse)
    return -total[1] / math.pi, total[0] / math.pi


@jitable
def _by_recurrence(n: int, zeta: Complex, first: Complex, source: float, sigma: float) -> Complex:
    """Return Zₙ from Z₀ at sigma = 1, by Z₁ = i source − ζ Z₀ and Zₖ₊₁ = −k Zₖ₋₁ − ζ Zₖ."""
    current, addend, unit = first, (0.0, source), 1.0 / sigma
    for k in range(1, n + 1):
        product = times(zeta, current)
        following = addend[0] - product[0], addend[1] - product[1]
        current, addend, unit = following, (-k * current[0], -k * current[1]), unit / sigma
    return unit * current[0], unit * current[1]


@jitable
def _order(n: int, x: float, sigma: float, gamma: float, near: Complex, is_far: bool) -> Complex:
    """Return Zₙ. `near` is Z at sigma = 1 or, if `is_far`, the part that the series leaves out."""
    total = _asymptotic(n, x, sigma, gamma) if is_far else (0.0, 0.0)
    if is_far and near[0] == 0.0:
        return total
    source = select(is_far, 0.0, 1.0 / math.pi)
    rest = _by_recurrence(n, (x / sigma, gamma / sigma), near, source, sigma)
    return total[0] + rest[0], total[1] + rest[1]


@jitable
def _profiles(x: float, sigma: float, gamma: float) -> tuple[float, ...]:
    """Return the real and imaginary parts of Z₀ to Z₆, in turn."""
    u, v = x / sigma, gamma / sigma
    is_far, near = not u * u + v * v < ASYMPTOTIC_FROM * ASYMPTOTIC_FROM, (0.0, 0.0)
    if not is_far:
        near = standard_profile(u, v)
    elif v < 1.0 and abs(u) < _NORMAL_UNDERFLOWS:  # the normal density matters for a tiny gamma
        normal = _complex_exp(0.5 * (v - u) * (v + u), -u * v)
        near = _PEAK * normal[0], _PEAK * normal[1]
    at = x, sigma, gamma, near, is_far
    lower = *_order(0, *at), *_order(1, *at), *_order(2, *at), *_order(3, *at)
    return *lower, *_order(4, *at), *_order(5, *at), *_order(6, *at)


@jitable
def _entry(index: float, x: float, sigma: float, gamma: float) -> float:
    entry = tuple_entry(_profiles, index, (x, sigma, gamma))
    return select(index < 2.0 * (_HIGHEST_ORDER + 1), entry, math.nan)


@Primitive
def voigt_real(n: float, x: float, sigma: float, gamma: float) -> float:
    """Return the real part of Zₙ for n ≤ 6. Scale the other arguments so the largest is near 1."""
    return _entry(2.0 * n, x, sigma, gamma)


@Primitive
def voigt_imag(n: float, x: float, sigma: float, gamma: float) -> float:
    """Return the imaginary part of Zₙ, as `voigt_real` does the real part."""
    return _entry(2.0 * n + 1.0, x, sigma, gamma)


voigt_real.differentiate(
    zero_partial,
    lambda n, x, sigma, gamma: voigt_real(n + 1.0, x, sigma, gamma),
    lambda n, x, sigma, gamma: sigma * voigt_real(n + 2.0, x, sigma, gamma),
    lambda n, x, sigma, gamma: -voigt_imag(n + 1.0, x, sigma, gamma),
)
voigt_imag.differentiate(
    zero_partial,
    lambda n, x, sigma, gamma: voigt_imag(n + 1.0, x, sigma, gamma),
    lambda n, x, sigma, gamma: sigma * voigt_imag(n + 2.0, x, sigma, gamma),
    lambda n, x, sigma, gamma: voigt_real(n + 1.0, x, sigma, gamma),
)
