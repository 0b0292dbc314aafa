"""The logistic function, and sums and differences of numbers that are given by their logarithms."""

import math

from probad.special._core.intrinsics import select
from probad.special._core.primitive import Primitive
from probad.special._elementary.exponential import LOG_HALF, exp, expm1, log, log1p


@Primitive
def expit(x: float) -> float:
    """The logistic function, 1/(1 + exp(−x))."""
    decay = exp(-abs(x))
    return select(x < 0.0, decay, 1.0) / (1.0 + decay)


@Primitive
def _expit_slope(x: float) -> float:
    decay = exp(-abs(x))
    return decay / ((1.0 + decay) * (1.0 + decay))


@Primitive
def centred_expit(x: float) -> float:
    """expit(x) − expit(−x), which is tanh(x/2)."""
    change = expm1(-abs(x))
    return math.copysign(change / (2.0 + change), x)


@Primitive
def softplus(x: float) -> float:
    """log(1 + exp(x))."""
    return select(x > 0.0, x, 0.0) + log1p(exp(-abs(x)))


@Primitive
def log_expit(x: float) -> float:
    """log(expit(x)), accurate in both tails."""
    return -softplus(-x)


@Primitive
def log_expit_slope(x: float) -> float:
    """log(expit(x) expit(−x)), the logistic log-density."""
    return -abs(x) - 2.0 * log1p(exp(-abs(x)))


@Primitive
def logit(p: float) -> float:
    """log(p/(1 − p)), the inverse of `expit`."""
    smaller = select(p < 0.5, p, 1.0 - p)
    excess_odds = (1.0 - 2.0 * smaller) / smaller
    size = select(abs(smaller) < 1e-300, -log(smaller), log1p(excess_odds))
    return select(p < 0.5, -size, size)


@Primitive
def _logit_slope(p: float) -> float:
    return 1.0 / (p * (1.0 - p))


@Primitive
def log1mexp(x: float) -> float:
    """log(1 − exp(x)) for x ≤ 0."""
    return select(x > LOG_HALF, log(-expm1(x)), log1p(-exp(x)))


@Primitive
def lead(x: float, y: float) -> float:
    """x − y, where equal infinities tie."""
    return select(x == y, 0.0, x - y)


@Primitive
def logaddexp(x: float, y: float) -> float:
    """log(exp(x) + exp(y)). At a tie, even at −inf, each argument has half the slope."""
    return select(x > y, x, y) + log1p(exp(-abs(lead(x, y))))


@Primitive
def xlog1py(x: float, y: float) -> float:
    """x log(1 + y), which is 0 at x = 0 even for y = −1."""
    return select((x == 0.0) & (y == y), 0.0, x * log1p(y))


expit.differentiate(lambda x: _expit_slope(x))
_expit_slope.differentiate(lambda x: -centred_expit(x) * _expit_slope(x))
centred_expit.differentiate(lambda x: 2.0 * _expit_slope(x))
softplus.differentiate(lambda x: expit(x))
log_expit.differentiate(lambda x: expit(-x))
log_expit_slope.differentiate(lambda x: -centred_expit(x))

logit.differentiate(lambda p: _logit_slope(p))
_logit_slope.differentiate(lambda p: (2.0 * p - 1.0) * _logit_slope(p) * _logit_slope(p))

# The rule of a quotient never squares a tiny x. Taking from 0.0 makes both zeros give −inf.
log1mexp.differentiate(lambda x: -exp(x) / (0.0 - expm1(x)))

lead.differentiate(lambda x, y: 1.0, lambda x, y: -1.0)
logaddexp.differentiate(lambda x, y: expit(lead(x, y)), lambda x, y: expit(-lead(x, y)))
xlog1py.differentiate(lambda x, y: log1p(y), lambda x, y: x * (1.0 / (1.0 + y)))
