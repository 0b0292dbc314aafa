"""The logistic function and its relatives, and sums and differences on the log scale."""

import math

from probad.special._core import Primitive, select
from probad.special._elementary.exponential import LOG_HALF, exp, expm1, log, log1p


@Primitive
def expit(x: float) -> float:
    """Return the logistic function, 1/(1 + exp(−x))."""
    decay = exp(-abs(x))
    return select(x < 0.0, decay, 1.0) / (1.0 + decay)


@Primitive
def _expit_prime(x: float) -> float:
    decay = exp(-abs(x))
    return decay / ((1.0 + decay) * (1.0 + decay))


@Primitive
def tanh_half(x: float) -> float:
    """Return expit(x) − expit(−x), which is tanh(x/2)."""
    change = expm1(-abs(x))
    return math.copysign(change / (2.0 + change), x)


@Primitive
def softplus(x: float) -> float:
    """Return log(1 + exp(x))."""
    return select(x > 0.0, x, 0.0) + log1p(exp(-abs(x)))


@Primitive
def log_expit(x: float) -> float:
    """Return log(expit(x)), accurate in both tails."""
    return -softplus(-x)


@Primitive
def logistic_logpdf(x: float) -> float:
    """Return log(expit(x) expit(−x)), the logistic log-density."""
    return -abs(x) - 2.0 * log1p(exp(-abs(x)))


@Primitive
def logit(p: float) -> float:
    """Return log(p/(1 − p)), the inverse of `expit`."""
    smaller = select(p < 0.5, p, 1.0 - p)
    excess_odds = (1.0 - 2.0 * smaller) / smaller
    size = select(abs(smaller) < 1e-300, -log(smaller), log1p(excess_odds))
    return select(p < 0.5, -size, size)


@Primitive
def _logit_prime(p: float) -> float:
    return 1.0 / (p * (1.0 - p))


@Primitive
def log1mexp(x: float) -> float:
    """Return log(1 − exp(x)) for x ≤ 0."""
    return select(x > LOG_HALF, log(-expm1(x)), log1p(-exp(x)))


@Primitive
def safe_diff(x: float, y: float) -> float:
    """Return x − y, or 0 for equal infinities."""
    return select(x == y, 0.0, x - y)


@Primitive
def logaddexp(x: float, y: float) -> float:
    """Return log(exp(x) + exp(y)). Where x = y, even at −inf, each partial derivative is 1/2."""
    return select(x > y, x, y) + log1p(exp(-abs(safe_diff(x, y))))


@Primitive
def xlog1py(x: float, y: float) -> float:
    """Return x log(1 + y), which is 0 at x = 0 even for y = −1."""
    return select((x == 0.0) & (y == y), 0.0, x * log1p(y))


expit.differentiate(lambda x: _expit_prime(x))
_expit_prime.differentiate(lambda x: -tanh_half(x) * _expit_prime(x))
tanh_half.differentiate(lambda x: 2.0 * _expit_prime(x))
softplus.differentiate(lambda x: expit(x))
log_expit.differentiate(lambda x: expit(-x))
logistic_logpdf.differentiate(lambda x: -tanh_half(x))

logit.differentiate(lambda p: _logit_prime(p))
_logit_prime.differentiate(lambda p: (2.0 * p - 1.0) * _logit_prime(p) * _logit_prime(p))

# The quotient rule never squares a tiny x. Subtracting from 0.0 makes both ±0 give −inf.
log1mexp.differentiate(lambda x: -exp(x) / (0.0 - expm1(x)))

safe_diff.differentiate(lambda x, y: 1.0, lambda x, y: -1.0)
logaddexp.differentiate(lambda x, y: expit(safe_diff(x, y)), lambda x, y: expit(-safe_diff(x, y)))
xlog1py.differentiate(lambda x, y: log1p(y), lambda x, y: x * (1.0 / (1.0 + y)))
