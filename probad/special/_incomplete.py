"""The regularised incomplete gamma and beta functions, and their logarithms."""

import math

from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._core.elementwise import Elementwise, jitable
from probad.special._elementary import exp, expm1


@jitable
def _log_degenerate(is_valid: bool, is_certain: bool) -> float:
    """Return a log-tail of a distribution that has all its mass at one endpoint."""
    if not is_valid:
        return math.nan
    return 0.0 if is_certain else -math.inf


@jitable
def _gamma_limit_exists(a: float, x: float) -> bool:
    return x >= 0.0 and x != a


@Elementwise
def log_gammainc(a: float, x: float) -> float:
    """Return log(gammainc(a, x)), accurate in both tails."""
    if a == 0.0 or a == math.inf:
        return _log_degenerate(_gamma_limit_exists(a, x), a == 0.0)
    return log_beta_prime_cdf(a, math.inf, x, 1.0)


@Elementwise
def log_gammaincc(a: float, x: float) -> float:
    """Return log(gammaincc(a, x)), accurate in both tails."""
    if a == 0.0 or a == math.inf:
        return _log_degenerate(_gamma_limit_exists(a, x), a != 0.0)
    return log_beta_prime_cdf(math.inf, a, 1.0, x)


@Elementwise
def gammainc(a: float, x: float) -> float:
    """Return the regularised lower incomplete gamma function, ∫₀ˣ tᵃ⁻¹ e⁻ᵗ dt/gamma(a)."""
    return 0.0 - expm1(log_gammaincc(a, x))  # this form has the right derivative at x = 0 too


@Elementwise
def gammaincc(a: float, x: float) -> float:
    """Return the regularised upper incomplete gamma function, 1 − gammainc(a, x)."""
    return exp(log_gammaincc(a, x))


@jitable
def _is_degenerate(a: float, b: float) -> bool:
    return a == 0.0 or b == 0.0 or a == math.inf or b == math.inf


@jitable
def _beta_limit_exists(a: float, b: float, x: float) -> bool:
    return a >= 0.0 and b >= 0.0 and a != b and 0.0 <= x <= 1.0


@Elementwise
def log_betainc(a: float, b: float, x: float) -> float:
    """Return log(betainc(a, b, x)), accurate in both tails."""
    if _is_degenerate(a, b):
        return _log_degenerate(_beta_limit_exists(a, b, x), x > 0.0 if a < b else x == 1.0)
    return log_beta_prime_cdf(a, b, x, 1.0 - x)


@Elementwise
def log_betaincc(a: float, b: float, x: float) -> float:
    """Return log(betaincc(a, b, x)), accurate in both tails."""
    if _is_degenerate(a, b):
        return _log_degenerate(_beta_limit_exists(a, b, x), x == 0.0 if a < b else x < 1.0)
    return log_beta_prime_cdf(b, a, 1.0 - x, x)


@Elementwise
def betainc(a: float, b: float, x: float) -> float:
    """Return the regularised incomplete beta function, ∫₀ˣ tᵃ⁻¹ (1 − t)ᵇ⁻¹ dt/B(a, b)."""
    # At each endpoint, only the logarithm that is 0 there has finite derivatives.
    return 0.0 - expm1(log_betaincc(a, b, x)) if x < 0.5 else exp(log_betainc(a, b, x))


@Elementwise
def betaincc(a: float, b: float, x: float) -> float:
    """Return 1 − betainc(a, b, x), accurately for x near 1."""
    return exp(log_betaincc(a, b, x)) if x < 0.5 else 0.0 - expm1(log_betainc(a, b, x))
