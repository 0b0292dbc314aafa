"""The upper tail of the Voigt distribution.

Its derivative in gamma is the imaginary part of the complex profile, which is positive for x > 0.
So the tail is the normal one plus an integral over gamma, or far out an asymptotic series.
"""

import math

import numpy as np

from probad.distributions._shared.gauss_legendre import NODES, WEIGHTS
from probad.special._core import Primitive, jitable, select
from probad.special._core.joint import tuple_entry
from probad.special._elementary import atan2
from probad.special._error_function import ndtr
from probad.special._faddeeva import (
    ASYMPTOTIC_FROM,
    TERMS,
    reciprocal,
    standard_profile,
    times,
    voigt_imag,
    voigt_real,
)

# The tail is the imaginary part of (log(ζ) − Σₖ cₖ (sigma/ζ)²ᵏ)/π, with cₖ = (2k − 1)!!/(2k).
_SERIES = np.array([math.prod(range(1, 2 * k, 2)) / (2 * k) for k in range(1, TERMS)])


@jitable
def _tail(x: float, sigma: float, gamma: float) -> tuple[float]:
    u, v = x / sigma, gamma / sigma
    if u * u + v * v < ASYMPTOTIC_FROM * ASYMPTOTIC_FROM:
        mean = 0.0
        for i in range(len(NODES)):
            mean += WEIGHTS[i] * standard_profile(u, v * NODES[i])[1]
        return (ndtr(-u) + v * mean,)
    inverse = reciprocal((x, gamma))
    ratio = sigma * inverse[0], sigma * inverse[1]
    square, total = times(ratio, ratio), (0.0, 0.0)
    for k in range(len(_SERIES) - 1, -1, -1):
        total = times((total[0] + _SERIES[k], total[1]), square)
    return ((atan2(gamma, x) - total[1]) / math.pi + select(v < 1.0, ndtr(-u), 0.0),)


@Primitive
def voigt_sf(x: float, sigma: float, gamma: float) -> float:
    """Return P(X > x) for x ≥ 0. Scale the arguments so that the largest is near 1."""
    return tuple_entry(_tail, 0.0, (x, sigma, gamma))  # which keeps one copy of the code


voigt_sf.differentiate(
    lambda x, sigma, gamma: -voigt_real(0.0, x, sigma, gamma),
    lambda x, sigma, gamma: -sigma * voigt_real(1.0, x, sigma, gamma),
    lambda x, sigma, gamma: voigt_imag(0.0, x, sigma, gamma),
)
