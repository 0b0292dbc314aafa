"""The sandwich covariance, which allows for a wrong model or for sampling weights: H⁻¹·B·H⁻¹.

B, the variance of the gradient, is worked out along the columns of the Hessian's covariance factor,
where H is minus the identity.
"""

import math
from dataclasses import replace

import numpy as np

from probad._typing import Array
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.terms import Term, TermRole

# The fraction of the information along a direction from which `once` counts as a measurement.
_MEASUREMENT = 0.1


def wants_sandwich(cov: str | None, density: Density) -> bool:
    """Check the `cov` option, and tell whether it or the weights call for the sandwich."""
    if cov is not None and not (isinstance(cov, str) and cov in ("hessian", "sandwich")):
        raise ValueError(f"cov must be 'hessian' or 'sandwich', not {cov!r}.")
    if cov == "hessian" and density.weight_kind == "sampling":
        raise ValueError(
            "With sampling weights the Hessian alone gives wrong errors, so cov must be "
            "'sandwich'. If the weights are counts, pass weight_kind='frequency'."
        )
    if cov == "sandwich" and density.nobs is None:
        raise ValueError(
            f"The sandwich is a sum over independent rows, and {density.name} has no rows. "
            "Write the log-density of one row with @likelihood, or use cov='hessian'."
        )
    return cov == "sandwich" or density.weight_kind == "sampling"


@np.errstate(all="ignore")
def with_sandwich(optimum: Optimum, density: Density) -> Optimum:
    """Return the optimum with the sandwich for its covariance, given the same entries at fault."""
    factor, theta_factor = optimum.cov_factor, optimum.theta_cov_factor
    size = math.nan if optimum.x.size else 0.0
    if factor.size:
        variances, axes = np.linalg.eigh(_gradient_variance(density, optimum.theta, theta_factor))
        factor = factor @ (axes * np.sqrt(variances.clip(0)))
        theta_factor = optimum.objective.tangents(optimum.x, factor)
        size = float(variances.mean()) * optimum.x.size
    return replace(
        optimum,
        cov_factor=factor,
        theta_cov_factor=theta_factor,
        is_robust=True,
        design_size=size if density.weight_kind == "sampling" else None,
    )


def _gradient_variance(density: Density, theta: Array, basis: Array) -> Array:
    """Return B along the columns of `basis`."""
    (rows,), once, prior = map(density.terms_with, (TermRole.ROWS, TermRole.ONCE, TermRole.PRIOR))
    own, along = theta[rows.entries], basis[rows.entries]
    variance = rows.row_sum.score_products(
        own, rows.factor * along, square_weights=density.weight_kind == "sampling"
    )
    if once:  # the number of rows is itself random, so their scores are not centred
        variance += _measured_by_once(rows, once, theta, basis)
    elif prior and density.nobs:  # a prior keeps the scores from summing to zero
        free = along.any(axis=1)
        total = rows.factor * rows.row_sum.gradient(own)[1][free] @ along[free]
        variance -= np.outer(total, total) / density.nobs
    # Like an observation, a prior varies by as much as it informs. Without this, what the prior
    # alone determines would have no error.
    return variance + _eigenpart(_information(prior, theta, basis), 0.0)


def _measured_by_once(rows: Term, once: list[Term], theta: Array, basis: Array) -> Array:
    """Return the information in `once` beyond that of an expected count, as from a constraint term.

    A count ∫f has the curvature ∫f″, which the sum of f″/f over the rows estimates.
    """
    information = _information(once, theta, basis)
    if not _eigenpart(information, _MEASUREMENT).any():
        return np.zeros_like(information)
    products = rows.factor * rows.row_sum.score_products(theta[rows.entries], basis[rows.entries])
    of_a_count = _eigenpart(products - _information([rows], theta, basis), 0.0)
    # Sampling weights scale `once`. Its information has that factor once, and its variance twice.
    return rows.factor * _eigenpart(information - of_a_count, _MEASUREMENT)


def _information(terms: list[Term], theta: Array, basis: Array) -> Array:
    """Return minus the Hessian of some terms, along the columns of `basis`."""
    total = np.zeros((basis.shape[1],) * 2)
    for term in terms:
        free = basis[term.entries].any(axis=1)
        along = basis[term.entries][free]
        hessian = term.row_sum.hessian(theta[term.entries])[2][np.ix_(free, free)]
        total -= term.factor * along.T @ hessian @ along
    return total


def _eigenpart(matrix: Array, least: float) -> Array:
    """Return the part of a symmetric matrix whose eigenvalues exceed `least`."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.where(values > least, values, 0.0)) @ axes.T
