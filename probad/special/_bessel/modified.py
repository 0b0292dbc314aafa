"""The modified Bessel functions I and K of any real order, with three derivatives.

Each is an integral of exp(±(vt − x cosh t)) through the saddle point at sinh t = v/x: along the
real axis for K, and across it for I. The trapezoidal rule converges geometrically there.
Derivatives are moments of t and cosh t, so they do not cancel as differences of orders would.
Where hypot(v, x) is small, I has its power series.

The kernels take a `rate` of −1, 0 or 1, and give exp(rate x) times the function. In their jets, the
first variable is the order.
"""

import math

from probad.special._bessel.ordinary import gamma_of_next
from probad.special._bessel.scaled import i0e, i1e, right_sign
from probad.special._core import Primitive, accumulate, jitable, select
from probad.special._core.elementwise import Elementwise
from probad.special._core.joint import Derivatives, ThirdDerivatives, joint_primitive
from probad.special._elementary import LOG_2, cos, exp, expm1, log, pow, sin, sqrt
from probad.special._elementary.hyperbolic import asinh, sinh
from probad.special._elementary.inverse_trig import asin, hypot
from probad.special._elementary.trig import cospi, sinpi
from probad.special._gamma import digamma, tetragamma, trigamma
from probad.special._jets import Jet, constant, plus

# An integral is truncated where its exponent has fallen by this much.
_CUTOFF = 55.0
# Above this hypot(v, x), the ends of the path for I add less than exp(−44).
_INTEGRAL_FROM = 22.0
_SERIES_TERMS = 50
_INVALID = Jet(*[math.nan] * 10)
_POLE_OF_K = Jet(*(sign * math.inf for sign in (1, 1, -1, 1, -1, 1, 1, -1, 1, -1)))


@jitable
def _saddle(v: float, x: float) -> tuple[float, float, float]:
    """Return its position, the curvature hypot(v, x) there, and the rule's step."""
    radius = hypot(v, x)
    position = asinh(v / x) if v < 1e100 * x else log(v) - log(x) + LOG_2
    return position, radius, 0.6 / sqrt(radius + 14.0)


@jitable
def _from_moments(m: Jet, weight: float, exponent: float, linear: float, x: float) -> Jet:
    """Multiply moments of t and x cosh t by weight × exp(exponent + linear), and undo that x."""
    if abs(exponent) < 700.0 and abs(linear) < 700.0:  # their sum would be rounded
        c = weight * exp(exponent) * exp(linear)
    else:
        c = weight * exp(0.5 * (exponent + linear)) * exp(0.5 * (exponent + linear))
    return Jet(
        *(c * m.value, c * m.x, c * m.y / x, c * m.xx, c * m.xy / x, c * m.yy / x / x),
        *(c * m.xxx, c * m.xxy / x, c * m.xyy / x / x, c * m.yyy / x / x / x),
    )


@jitable
def _k_jet(rate: float, order: float, x: float) -> Jet:
    """Integrate exp(x (rate − cosh t)) cosh(vt) over t ≥ 0."""
    v = abs(order)
    if not (v < math.inf and 0.0 < x < math.inf):
        limit = _POLE_OF_K if x == 0.0 else constant(0.0)
        return limit if v < math.inf and x >= 0.0 else _INVALID
    saddle, radius, step = _saddle(v, x)
    excess = x * (x / (radius + v))  # radius − v
    right = 2.0 * asinh(math.sqrt(0.5 * _CUTOFF) / sqrt(radius))
    left = min(sqrt(2.0 * _CUTOFF / excess), _CUTOFF / v + sqrt(2.0 * _CUTOFF / v), saddle)
    m = m_t = m_u = m_tt = m_tu = m_uu = m_ttt = m_ttu = m_tuu = m_uuu = 0.0
    for node in range(int((left + right) / step) + 2):
        s, t = node * step - left, node * step + (saddle - left)
        growth, half = expm1(0.5 * s), sinh(0.5 * s)
        fall = 2.0 * (excess * half) * half + ((v * growth) * (growth + 2.0) - v * s)
        height, mirrored = exp(-fall) * select(t == 0.0, 0.5, 1.0), expm1(-2.0 * v * t)
        even, odd = height * (2.0 + mirrored), height * math.copysign(mirrored, order) * t
        u = (rate - 1.0) * x - 2.0 * (x * sinh(0.5 * t)) * sinh(0.5 * t)
        m, m_t, m_u = accumulate(m, even), accumulate(m_t, odd), accumulate(m_u, even * u)
        m_tt, m_tu = accumulate(m_tt, even * t * t), accumulate(m_tu, odd * u)
        m_uu, m_ttt = accumulate(m_uu, even * u * u), accumulate(m_ttt, odd * t * t)
        m_ttu, m_tuu = accumulate(m_ttu, even * t * t * u), accumulate(m_tuu, odd * u * u)
        m_uuu = accumulate(m_uuu, even * u * u * u)
    moments = Jet(m, m_t, m_u, m_tt, m_tu, m_uu, m_ttt, m_ttu, m_tuu, m_uuu)
    return _from_moments(moments, 0.5 * step, v * (saddle - v / (radius + x)), (rate - 1.0) * x, x)


@jitable
def _i_integral(rate: float, v: float, x: float) -> Jet:
    """Integrate exp(x (rate + cosh t) − vt)/(2π) over t = saddle + i angle."""
    saddle, radius, step = _saddle(v, x)
    excess, moments = v * (v / (radius + x)), constant(0.0)  # radius − x
    reach = 2.0 * asin(min(sqrt(0.5 * _CUTOFF / radius), 1.0))
    for node in range(int(reach / step) + 1):
        angle = node * step
        fall, phase = 2.0 * (radius * sin(0.5 * angle)) * sin(0.5 * angle), v * (sin(angle) - angle)
        t, u = complex(-saddle, -angle), complex((1.0 + rate) * x + excess - fall, v * sin(angle))
        w = complex(cos(phase), sin(phase))
        wt, wu = w * t, w * u
        wtt, wuu = wt * t, wu * u
        terms = Jet(
            *(w.real, wt.real, wu.real, wtt.real, (wt * u).real, wuu.real),
            *((wtt * t).real, (wtt * u).real, (wuu * t).real, (wuu * u).real),
        )
        moments = plus(moments, exp(-fall) * select(node == 0, 0.5, 1.0), terms)
    return _from_moments(moments, step / math.pi, excess - v * saddle, (1.0 + rate) * x, x)


@jitable
def _times(a: float, b: float) -> float:
    """Multiply, with 0 for a zero times an infinity, as the series needs at x = 0."""
    return select((a == 0.0) | (b == 0.0), 0.0, a * b)


@jitable
def _i_series(rate: float, v: float, x: float) -> Jet:
    """Sum the derivatives of yⁿ/(k! gamma(k + v + 1)), with y = x/2 and n = 2k + v."""
    y, total = 0.5 * x, constant(0.0)
    # With its coefficient, p_j is yⁿ⁻ʲ. Each is kept apart, since they underflow at different y.
    c = 1.0 / gamma_of_next(v)
    p0, p1, p2, p3 = c * pow(y, v), c * pow(y, v - 1.0), c * pow(y, v - 2.0), c * pow(y, v - 3.0)
    # The derivatives in v of the logarithm of a term.
    g1, g2, g3 = log(y) - digamma(v + 1.0), -trigamma(v + 1.0), -tetragamma(v + 1.0)
    for k in range(_SERIES_TERMS):
        n, second = 2.0 * k + v, g1 * g1 + g2
        falling = n * (v + (2.0 * k - 1.0))
        term = Jet(
            *(p0, _times(p0, g1), _times(p1, 0.5 * n), _times(p0, second)),
            *(_times(p1, 0.5 + _times(0.5 * n, g1)), _times(p2, 0.25 * falling)),
            _times(p0, g1 * (second + 2.0 * g2) + g3),
            _times(p1, g1 + _times(0.5 * n, second)),
            _times(p2, 0.25 * (2.0 * n - 1.0 + _times(falling, g1))),
            _times(p3, 0.125 * falling * (v + (2.0 * k - 2.0))),
        )
        total = plus(total, 1.0, term)
        if k > 2 and p0 <= 1e-21 * total.value:
            break
        inverse = 1.0 / (k + 1.0 + v)
        c = inverse / (k + 1.0)
        p0, p1, p2, p3 = c * p0 * y * y, c * p0 * y, c * p0, c * p1
        g1, g2, g3 = g1 - inverse, g2 + inverse * inverse, g3 - 2.0 * inverse * inverse * inverse
    if rate == 0.0:
        return total
    f = total  # multiply it by exp(−x)
    scaled = Jet(
        *(f.value, f.x, f.y - f.value, f.xx, f.xy - f.x, f.yy - 2.0 * f.y + f.value),
        *(f.xxx, f.xxy - f.xx, f.xyy - 2.0 * f.xy + f.x, f.yyy - 3.0 * (f.yy - f.y) - f.value),
    )
    return plus(constant(0.0), exp(-x), scaled)


@jitable
def _i_jet(rate: float, v: float, x: float) -> Jet:
    """Return the jet for v ≥ 0, x ≥ 0, and a rate of 0 or −1."""
    if not (0.0 <= v < math.inf and x >= 0.0):
        return _INVALID
    if hypot(v, x) < _INTEGRAL_FROM:
        return _i_series(rate, v, x)
    if x == 0.0 or x == math.inf:
        return constant(select(x * (1.0 + rate) > 0.0, math.inf, 0.0))
    return _i_integral(rate, v, x)


@jitable
def _k_third(rate: float, v: float, x: float) -> ThirdDerivatives:
    return _k_jet(rate, v, x)[6:]


@jitable
def _i_third(rate: float, v: float, x: float) -> ThirdDerivatives:
    return _i_jet(rate, v, x)[6:]


@joint_primitive("bessel_k", counts=1, third=_k_third)
def _bessel_k(rate: float, v: float, x: float) -> Derivatives:
    return _k_jet(rate, v, x)[:6]


@joint_primitive("bessel_i", counts=1, third=_i_third)
def _bessel_i(rate: float, v: float, x: float) -> Derivatives:
    return _i_jet(rate, v, x)[:6]


@Primitive
def _parity(v: float) -> float:
    """Return (−1)ᵛ. It is real only at whole numbers, so its derivative is NaN."""
    return select(sinpi(v) == 0.0, cospi(v), math.nan)


_parity.differentiate(lambda v: _parity(v + 0.5))


@jitable
def _reflected_i(rate: float, v: float, x: float) -> float:
    """Extend I to a negative order, and at a whole order to a negative argument."""
    sign, x = (_parity(v), -x) if x < 0.0 else (1.0, x)
    value = _bessel_i(rate, -v if v < 0.0 else v, x)
    if v < 0.0:
        k = _bessel_k(rate, v, x)
        if sinpi(v) != 0.0 or k < math.inf:
            value -= (2 / math.pi) * sinpi(v) * k
    return sign * value


@Elementwise
def iv(v: float, x: float) -> float:
    """Return the modified Bessel function of the first kind, of order v."""
    return _reflected_i(0.0, v, x)


@Elementwise
def ive(v: float, x: float) -> float:
    """Return exp(−|x|) iv(v, x)."""
    return _reflected_i(-1.0, v, x)


@Elementwise
def kv(v: float, x: float) -> float:
    """Return the modified Bessel function of the second kind, of order v."""
    return _bessel_k(0.0, v, x)


@Elementwise
def kve(v: float, x: float) -> float:
    """Return exp(x) kv(v, x)."""
    return _bessel_k(1.0, v, x)


@Elementwise
def k0(x: float) -> float:
    """Return the modified Bessel function of the second kind, of order 0."""
    return _bessel_k(0.0, 0.0, x)


@Elementwise
def k1(x: float) -> float:
    """Return the modified Bessel function of the second kind, of order 1."""
    return _bessel_k(0.0, 1.0, x)


@Elementwise
def k0e(x: float) -> float:
    """Return exp(x) k0(x)."""
    return _bessel_k(1.0, 0.0, x)


@Elementwise
def k1e(x: float) -> float:
    """Return exp(x) k1(x)."""
    return _bessel_k(1.0, 1.0, x)


@jitable
def _unscaled(scaled: float, x: float) -> float:
    root = exp(0.5 * min(abs(x), 1400.0))
    return select(abs(x) == math.inf, math.copysign(math.inf, scaled), scaled * root * root)


@Primitive
def i0(x: float) -> float:
    """Return the modified Bessel function of the first kind, of order 0."""
    return select(abs(x) < 1e-8, 1.0, _unscaled(i0e(x), x))


@Primitive
def i1(x: float) -> float:
    """Return the modified Bessel function of the first kind, of order 1."""
    return _unscaled(i1e(x), x)


@Primitive
def _i1_prime(x: float) -> float:
    return select(abs(x) < 1e-8, 0.5, _unscaled(i0e(x) - i1e(x) / x, x))


i0.differentiate(lambda x: i1(x))
i1.differentiate(lambda x: _i1_prime(x))
_i1_prime.differentiate(
    lambda x: 0.75 * i1(x) + 0.25 * right_sign(x) * _bessel_i(0.0, 3.0, right_sign(x) * x)
)
