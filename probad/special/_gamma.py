"""The gamma function, its logarithm, and the derivatives of that logarithm.

gammaln and its first three derivatives have no branches, so that loops over them vectorise. Each
works on w = |x|: a rational approximation from 1 to STIRLING_FROM, one step of the recurrence below
that, Stirling's series above, and then the reflection formula for negative x. tetragamma needs no
rational approximation, as the terms of its recurrence have one sign.
"""

import math

from probad.special._core import Primitive, jitable, multiply_add, polynomial, select
from probad.special._core.coefficients import (
    BERNOULLI,
    DIGAMMA_DENOMINATOR,
    DIGAMMA_NUMERATOR,
    DIGAMMA_ROOT_HEAD,
    DIGAMMA_ROOT_TAIL,
    DIGAMMA_STIRLING,
    GAMMALN_DENOMINATOR,
    GAMMALN_NUMERATOR,
    GAMMALN_STIRLING,
    SINC,
    STIRLING_FROM,
    TETRAGAMMA_STIRLING,
    TRIGAMMA_DENOMINATOR,
    TRIGAMMA_NUMERATOR,
    TRIGAMMA_STIRLING,
)
from probad.special._elementary import exp, log, nearest_integer, pow

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_SQRT_2PI = math.sqrt(2 * math.pi)

# Factorials are exact floats up to gamma(23), and finite up to 170!.
_LAST_EXACT_GAMMA = 23.0
_HIGHEST_ORDER = 170.0


@jitable
def _sine_over_pi(r: float) -> float:
    """Return sin(πr)/π for |r| ≤ 1/2."""
    return r * polynomial(r * r, SINC)


@jitable
def gammaln_remainder(w: float) -> float:
    """Return gammaln(w) − ((w − 1/2) log(w) − w + log(2π)/2) for w ≥ STIRLING_FROM."""
    inverse = 1.0 / w
    return inverse * polynomial(inverse * inverse, GAMMALN_STIRLING)


@jitable
def digamma_remainder(w: float) -> float:
    """Return log(w) − digamma(w) for w ≥ STIRLING_FROM."""
    inverse = 1.0 / w
    return inverse * multiply_add(inverse, polynomial(inverse * inverse, DIGAMMA_STIRLING), 0.5)


@Primitive
def gammaln(x: float) -> float:
    """Return log |gamma(x)|."""
    w = abs(x)
    log_w = log(w)
    t = select(w < 1.0, w, w - 1.0)
    ratio = polynomial(t, GAMMALN_NUMERATOR) / polynomial(t, GAMMALN_DENOMINATOR)
    small = multiply_add(t * (t - 1.0), ratio, select(w < 1.0, -log_w, 0.0))
    large = multiply_add(w - 0.5, log_w - 1.0, gammaln_remainder(w) + (LOG_SQRT_2PI - 0.5))
    direct = select(w < STIRLING_FROM, small, large)

    offset = abs(w - nearest_integer(w))
    reflected = -log(_sine_over_pi(offset)) - (log_w + direct)
    return select(x < 0.0, select(offset > 0.0, reflected, math.inf), direct)


@Primitive
def digamma(x: float) -> float:
    """Return the digamma function, the derivative of `gammaln`."""
    w = abs(x)
    t = select(w < 1.0, w, w - 1.0)
    ratio = polynomial(t, DIGAMMA_NUMERATOR) / polynomial(t, DIGAMMA_DENOMINATOR)
    small = ((t - DIGAMMA_ROOT_HEAD) - DIGAMMA_ROOT_TAIL) * ratio
    from_one = select(w < STIRLING_FROM, small, log(w) - digamma_remainder(w))
    direct = from_one - select(w < 1.0, math.copysign(1.0 / w, x), 0.0)

    # digamma(−w) = digamma(1 + w) + π cot(πw)
    offset = w - nearest_integer(w)
    cotangent = math.pi * _sine_over_pi(0.5 - abs(offset)) / _sine_over_pi(offset)
    reflected = from_one + select(w < 1.0, 0.0, 1.0 / w) + cotangent
    return select(x < 0.0, select(offset != 0.0, reflected, math.nan), direct)


@Primitive
def trigamma(x: float) -> float:
    """Return the derivative of digamma."""
    w = abs(x)
    inverse = 1.0 / w
    square = inverse * inverse
    t = select(w < 1.0, w, w - 1.0)
    small = polynomial(t, TRIGAMMA_NUMERATOR) / polynomial(t, TRIGAMMA_DENOMINATOR)
    series = multiply_add(inverse, polynomial(square, TRIGAMMA_STIRLING), 0.5)
    from_one = select(w < STIRLING_FROM, small, multiply_add(square, series, inverse))
    direct = from_one + select(w < 1.0, square, 0.0)

    # trigamma(−w) = (π/sin(πw))² − trigamma(1 + w)
    cosecant = 1.0 / _sine_over_pi(w - nearest_integer(w))
    reflected = cosecant * cosecant - (from_one - select(w < 1.0, 0.0, square))
    return select(x < 0.0, reflected, direct)


@Primitive
def tetragamma(x: float) -> float:
    """Return the second derivative of digamma."""
    w = abs(x)
    u, first, second = 1.0 / (w + STIRLING_FROM), 1.0 / (w + 1.0), 1.0 / (w + 2.0)
    series = multiply_add(u, multiply_add(u, polynomial(u * u, TETRAGAMMA_STIRLING), 1.0), 1.0)
    from_one = -(u * u * series + 2.0 * (first * first * first + second * second * second))

    # tetragamma(−w) = tetragamma(1 + w) + 2 cos(πw) (π/sin(πw))³
    offset = w - nearest_integer(w)
    inverse = 1.0 / select(x < 0.0, _sine_over_pi(offset), -w)
    cosine = select(x < 0.0, math.pi * _sine_over_pi(0.5 - abs(offset)), 1.0)
    result = from_one + 2.0 * cosine * inverse * inverse * inverse
    return select((x < 0.0) & (offset == 0.0), math.nan, result)


@jitable
def log_peak(a: float) -> float:
    """Return log(aᵃ exp(−a)/gamma(a)), the maximum log-density of the log of a gamma variate."""
    large = 0.5 * log(a) - LOG_SQRT_2PI - gammaln_remainder(a)
    return select(a < STIRLING_FROM, a * log(a) - a - gammaln(a), large)


@jitable
def log_minus_digamma(a: float) -> float:
    """Return log(a) − digamma(a), the derivative of `log_peak`."""
    return select(a < STIRLING_FROM, log(a) - digamma(a), digamma_remainder(a))


@Primitive
def gamma(x: float) -> float:
    """Return the gamma function: (x − 1)! for a positive integer, and NaN for a negative one."""
    w = abs(x)
    if w > 200.0:  # the result is 0 or ±inf, and only its sign is needed
        first, second = math.inf, 1.0
    elif w > _LAST_EXACT_GAMMA:
        # Two factors, because gamma(w) overflows before gamma(−w) underflows.
        second = pow(w, 0.5 * w - 0.25)
        first = second * exp(-w) * (_SQRT_2PI * exp(gammaln_remainder(w)))
    elif w >= 1.0:
        reduced, second = w, 1.0
        while reduced >= 2.0:
            reduced -= 1.0
            second *= reduced
        first = exp(gammaln(reduced))
    elif x > -0.5:
        return exp(gammaln(1.0 + x)) / x
    else:
        first, second = exp(gammaln(w)), 1.0
    if x > 0.0:
        return first * second

    nearest = nearest_integer(w)
    if nearest == w:
        return math.nan
    sign = -1.0 if nearest_integer(0.5 * nearest) == 0.5 * nearest else 1.0
    return sign / (w * _sine_over_pi(w - nearest) * first) / second


@jitable
def _polygamma_magnitude(n: float, x: float) -> float:
    """Return n! Σₖ (x + k)⁻ⁿ⁻¹ for x > 0: the first terms directly, the rest by Euler–Maclaurin."""
    # The sum is taken relative to (n − 1)!/xⁿ, which overflows only if the result does.
    unit = 1.0 / x
    for j in range(1, int(n)):
        unit *= j / x
    if x == math.inf:
        return unit

    total, k = 0.0, 0.0
    while x + k < 10.0 + n:
        total += n / (x + k) * pow(x / (x + k), n)
        k += 1.0
    z = x + k
    rest, factor, rising = 1.0 + 0.5 * n / z, 1.0, n
    for coefficient in BERNOULLI:
        factor *= rising / z * ((rising + 1.0) / z)
        rising += 2.0
        rest += coefficient * factor
    return unit * (total + rest * pow(x / z, n))


@Primitive
def polygamma(n: float, x: float) -> float:
    """Return the n-th derivative of `digamma`, for an integer n from 0 to 170."""
    if n == 0.0:
        return digamma(x)
    if n == 1.0:
        return trigamma(x)
    if not (2.0 <= n <= _HIGHEST_ORDER and nearest_integer(n) == n):
        return math.nan
    odd = nearest_integer(0.5 * n) != 0.5 * n
    sign = 1.0 if odd else -1.0
    if x > 0.0:
        return sign * _polygamma_magnitude(n, x)

    offset = x + nearest_integer(-x)
    if offset == 0.0:  # a pole: at even orders the one-sided limits differ, and 0 takes the right
        return sign * math.inf if odd or x == 0.0 else math.nan
    # The sum over all integers k has period 1. Subtract the terms with k < 0.
    periodic = _polygamma_magnitude(n, abs(offset))
    periodic += sign * _polygamma_magnitude(n, 1.0 - abs(offset))
    return (sign if offset > 0.0 else 1.0) * periodic - _polygamma_magnitude(n, 1.0 - x)


gammaln.differentiate(lambda x: digamma(x))
digamma.differentiate(lambda x: trigamma(x))
trigamma.differentiate(lambda x: tetragamma(x))
tetragamma.differentiate(lambda x: polygamma(3.0, x))
polygamma.differentiate(None, lambda n, x: polygamma(n + 1.0, x))
gamma.differentiate(lambda x: gamma(x) * digamma(x))
