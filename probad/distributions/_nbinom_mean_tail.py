"""The tails of the negative binomial by its mean mu and dispersion α, smooth through α = 0.

They are incomplete beta functions with the shape 1/α, but the chain rule through that shape
cancels for small α. There the derivatives in α come from another form: P(X > k) is the integral
of (k + 1) × mass(k + 1; m, α) over log(m) up to log(mu), and P(X ≤ k) is the rest of it.
"""

import math

from probad.distributions._nbinom_mean_density import (
    dispersion_hessian,
    dispersion_score,
    dispersion_third,
    log_nbinom_mean_mass,
)
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core import Primitive, accumulate, jitable, select, stop_gradient, zero_partial
from probad.special._core.joint import tuple_entry
from probad.special._elementary import exp, log, log1mexp
from probad.special._jets import Jet, constant, log_complement, log_of, plus, plus_exp
from probad.special._tail_quadrature import (
    CUTOFF,
    MAX_PANELS,
    NODES,
    THIRD_ORDER_CUTOFF,
    WEIGHTS,
    TailIntegrand,
    integrand_terms,
    panel_width,
)

_CHAIN_RULE_FROM = 0.1
_POISSON_BELOW = 1e-100


@jitable
def log_nbinom_mean_tail(k: float, mu: float, alpha: float, is_upper: bool) -> float:
    """Return log P(X > k) or log P(X ≤ k), for an integer k ≥ 0."""
    if alpha >= _CHAIN_RULE_FROM:
        shape = den = 1.0 / alpha
        correction = 0.0
    else:
        shape = den = 1.0 / stop_gradient(alpha)
        if alpha < _POISSON_BELOW:
            shape, den = math.inf, 1.0
        correction = _alpha_terms(k + 1.0, mu, alpha, 1.0 if is_upper else -1.0)
    if is_upper:
        return log_beta_prime_cdf(k + 1.0, shape, mu, den) + correction
    return log_beta_prime_cdf(shape, k + 1.0, den, mu) + correction


@jitable
def _integrand(count: float, mu: float, alpha: float, side: float) -> TailIntegrand:
    p = 1.0 / (1.0 + alpha * mu)
    tail = TailIntegrand(alpha * mu * p, p, count * p, mu * p, abs(count - mu) * p)
    return TailIntegrand(tail.y, tail.x, tail.beta, tail.alpha, tail.rate) if side < 0.0 else tail


@jitable
def _score_moments(count: float, mu: float, alpha: float, side: float) -> tuple[float, ...]:
    """Return the integral from mu away from the mode, relative to its integrand at mu.

    Then come the score at mu, the mean score minus that, and the derivative of the mean score.
    """
    tail = _integrand(count, mu, alpha, side)
    score_at_mu = dispersion_score(count, mu, alpha)
    mass = sum_shift = sum_second = start = phi = 0.0
    for _ in range(MAX_PANELS):
        width = panel_width(tail, start, phi)
        for i in range(len(NODES)):
            s = start + width * NODES[i]
            phi, m = integrand_terms(tail, s)[0], mu * exp(-side * s)
            weight = width * WEIGHTS[i] * exp(-phi)
            shift = dispersion_score(count, m, alpha) - score_at_mu
            mass = accumulate(mass, weight)
            sum_shift = accumulate(sum_shift, weight * shift)
            second = shift * shift + dispersion_hessian(count, m, alpha)
            sum_second = accumulate(sum_second, weight * second)
        if not phi < CUTOFF:
            break
        start += width
    if not CUTOFF <= phi < math.inf:
        mass = math.nan
    shift = sum_shift / mass
    return mass, score_at_mu, shift, sum_second / mass - shift * shift


@jitable
def _derivs(count: float, mu: float, alpha: float, side: float) -> tuple[float, float, float]:
    """Return ∂/∂α, ∂²/∂α∂mu and ∂²/∂α² of the upper (side 1) or lower (side −1) log-tail."""
    if mu == 0.0:
        return 0.0, 0.0, 0.0
    small_side = 1.0 if mu < count else -1.0
    mass, score_at_mu, shift, d_alpha_alpha = _score_moments(count, mu, alpha, small_side)
    if side == small_side:
        return score_at_mu + shift, -side * shift / mass / mu, d_alpha_alpha
    log_end = log(count) + log_nbinom_mean_mass(count, mu, alpha)
    log_hazard = log_end - log1mexp(log_end + log(mass))
    odds = exp(log_hazard + log(mass))
    d_alpha = -odds * (score_at_mu + shift)
    d_alpha_mu = side * exp(log_hazard - log(mu)) * (score_at_mu - d_alpha)
    return d_alpha, d_alpha_mu, d_alpha * (score_at_mu + shift - d_alpha) - odds * d_alpha_alpha


@jitable
def _log_mass_jet(count: float, m: float, alpha: float) -> Jet:
    """Return the derivatives of the log-pmf in log(m) and α."""
    p = 1.0 / (1.0 + alpha * m)
    odds, score, ratio = m * p, (count - m) * p, (1.0 + alpha * count) * p
    return Jet(
        0.0,
        score,
        dispersion_score(count, m, alpha),
        -odds * ratio,
        -odds * score,
        dispersion_hessian(count, m, alpha),
        odds * ratio * (1.0 - 2.0 * p),
        odds * (2.0 * odds * ratio - count * p),
        2.0 * odds * odds * score,
        dispersion_third(count, m, alpha),
    )


@jitable
def _third_derivs(count: float, mu: float, alpha: float, side: float) -> tuple[float, float, float]:
    """Return ∂³/∂α∂mu², ∂³/∂α²∂mu and ∂³/∂α³ of the log-tail."""
    if mu == 0.0:  # only the masses of 0, 1 and 2 have a term in α mu²
        return select(count == 1.0, 1.0, select(count == 2.0, -1.0, 0.0)), 0.0, 0.0
    small_side = 1.0 if mu < count else -1.0
    tail, at_mu = _integrand(count, mu, alpha, small_side), _log_mass_jet(count, mu, alpha)
    sums, start, phi = constant(0.0), 0.0, 0.0
    for _ in range(MAX_PANELS):
        width = panel_width(tail, start, phi)
        for i in range(len(NODES)):
            s = start + width * NODES[i]
            phi, m = integrand_terms(tail, s)[0], mu * exp(-small_side * s)
            changes = plus(_log_mass_jet(count, m, alpha), -1.0, at_mu)
            sums = plus_exp(sums, width * WEIGHTS[i] * exp(-phi), changes)
        if not phi < THIRD_ORDER_CUTOFF:
            break
        start += width
    if not THIRD_ORDER_CUTOFF <= phi < math.inf:
        return math.nan, math.nan, math.nan
    log_end = constant(log(count) + log_nbinom_mean_mass(count, mu, alpha))
    f = plus(plus(log_end, 1.0, at_mu), 1.0, log_of(sums))
    f = f if side == small_side else log_complement(f)
    return (f.xxy - f.xy) / mu / mu, f.xyy / mu, f.yyy


@Primitive
def _alpha_terms(count: float, mu: float, alpha: float, side: float) -> float:
    """Return 0, with those derivatives of the log-tail that `stop_gradient(alpha)` removes."""
    return 0.0


@Primitive
def _alpha_terms_dmu(count: float, mu: float, alpha: float, side: float) -> float:
    """Return 0, with the same derivatives of the log-tail's derivative in mu."""
    return 0.0


@Primitive
def _alpha_terms_dmu2(count: float, mu: float, alpha: float, side: float) -> float:
    """Return 0, with the derivative in α of the log-tail's second derivative in mu."""
    return 0.0


@Primitive
def _nbinom_tail_dalpha(count: float, mu: float, alpha: float, side: float) -> float:
    return _nbinom_tail_hessian(0.0, count, mu, alpha, side)


@Primitive
def _nbinom_tail_hessian(index: float, count: float, mu: float, alpha: float, side: float) -> float:
    return tuple_entry(_derivs, index, (count, mu, alpha, side))


@Primitive
def third_derivative_of_nbinom_mean_tail(
    index: float, count: float, mu: float, alpha: float, side: float
) -> float:
    return tuple_entry(_third_derivs, index, (count, mu, alpha, side))


def _d_alpha_mu(*at: float) -> float:
    return _nbinom_tail_hessian(1.0, *at)


_alpha_terms.differentiate(zero_partial, _alpha_terms_dmu, _nbinom_tail_dalpha, zero_partial)
_alpha_terms_dmu.differentiate(zero_partial, _alpha_terms_dmu2, _d_alpha_mu, zero_partial)
_alpha_terms_dmu2.differentiate(
    zero_partial,
    zero_partial,
    lambda *at: third_derivative_of_nbinom_mean_tail(0.0, *at),
    zero_partial,
)
_nbinom_tail_dalpha.differentiate(
    zero_partial, _d_alpha_mu, lambda *at: _nbinom_tail_hessian(2.0, *at), zero_partial
)
_nbinom_tail_hessian.differentiate(
    zero_partial,
    zero_partial,
    lambda index, *at: third_derivative_of_nbinom_mean_tail(index - 1.0, *at),
    third_derivative_of_nbinom_mean_tail,
    zero_partial,
)
