"""The tails of the negative binomial by its mean mu and dispersion α, smooth through α = 0.

They are incomplete beta functions with the shape 1/α, but the chain rule through that shape
cancels for small α. There the derivatives in α come from another form: P(X > k) is the integral
of (k + 1) × mass(k + 1; m, α) over log(m) up to log(mu), and P(X ≤ k) is the rest of it.
"""

import math

from probad.distributions._nbinom_mean_density import (
    dispersion_hessian,
    dispersion_score,
    log_nbinom_mean_mass,
)
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core import Primitive, accumulate, jitable, stop_gradient, zero_partial
from probad.special._core.joint import tuple_entry
from probad.special._elementary import exp, log, log1mexp
from probad.special._tail_quadrature import (
    CUTOFF,
    MAX_PANELS,
    NODES,
    WEIGHTS,
    Integrand,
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
def _score_moments(count: float, mu: float, alpha: float, side: float) -> tuple[float, ...]:
    """Return the integral from mu away from the mode, relative to its integrand at mu.

    Then come the score at mu, the mean score minus that, and the derivative of the mean score.
    """
    p = 1.0 / (1.0 + alpha * mu)
    tail = Integrand(alpha * mu * p, p, count * p, mu * p, abs(count - mu) * p)
    if side < 0.0:
        tail = Integrand(tail.y, tail.x, tail.beta, tail.alpha, tail.rate)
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


@Primitive
def _alpha_terms(count: float, mu: float, alpha: float, side: float) -> float:
    """Return 0, with those derivatives of the log-tail that `stop_gradient(alpha)` removes."""
    return 0.0


@Primitive
def _alpha_terms_dmu(count: float, mu: float, alpha: float, side: float) -> float:
    """Return 0, with the same derivatives of the log-tail's derivative in mu."""
    return 0.0


@Primitive
def _nbinom_tail_dalpha(count: float, mu: float, alpha: float, side: float) -> float:
    return _nbinom_tail_hessian(0.0, count, mu, alpha, side)


@Primitive
def _nbinom_tail_hessian(index: float, count: float, mu: float, alpha: float, side: float) -> float:
    return tuple_entry(_derivs, index, (count, mu, alpha, side))


def _d_alpha_mu(*at: float) -> float:
    return _nbinom_tail_hessian(1.0, *at)


_alpha_terms.differentiate(zero_partial, _alpha_terms_dmu, _nbinom_tail_dalpha, zero_partial)
_alpha_terms_dmu.differentiate(zero_partial, zero_partial, _d_alpha_mu, zero_partial)
_nbinom_tail_dalpha.differentiate(
    zero_partial, _d_alpha_mu, lambda *at: _nbinom_tail_hessian(2.0, *at), zero_partial
)
