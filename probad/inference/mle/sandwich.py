"""The covariance that allows for a wrong model or for sampling weights: H⁻¹·B·H⁻¹.

B, the variance of the gradient, is worked out along the columns of the Hessian's covariance root,
where H is minus the identity.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from probad._typing import Array
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.terms import Role, Term

# The share of the information along a direction from which `once` counts as a measurement.
_MEASURES = 0.1


@dataclass(frozen=True, eq=False)
class RobustOptimum(Optimum):
    """`effective_size` is the number of free coordinates, each counted by its design effect."""

    effective_size: float = math.nan
    is_robust = True


def wants_sandwich(cov: str | None, density: Density) -> bool:
    """Read the `cov` option."""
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
def with_sandwich(optimum: Optimum) -> RobustOptimum:
    """The same optimum with the sandwich for its covariance. What was held stays held."""
    root, size = optimum.root, math.nan if optimum.x.size else 0.0
    if root.size:
        variance = _gradient_variance(
            optimum.chart.density, optimum.theta, optimum.theta_cov_factor
        )
        spreads, axes = np.linalg.eigh(variance)
        root = root @ (axes * np.sqrt(spreads.clip(0)))
        size = float(spreads.mean()) * optimum.x.size
    return replace(RobustOptimum(**vars(optimum)), root=root, effective_size=size)


def design_aic(optimum: Optimum) -> float:
    """AIC with weights of mean 1, and with the penalty that their unevenness calls for."""
    likelihood = optimum.chart.density.terms_with(Role.ROWS, Role.ONCE)
    size = optimum.effective_size if isinstance(optimum, RobustOptimum) else math.nan
    return 2 * size - 2 * sum(term.value(optimum.theta) for term in likelihood)


def _gradient_variance(density: Density, theta: Array, basis: Array) -> Array:
    (rows,), once, prior = map(density.terms_with, (Role.ROWS, Role.ONCE, Role.PRIOR))
    own, along = theta[rows.entries], basis[rows.entries]
    variance = rows.row_sum.score_products(
        own, rows.factor * along, square_weights=density.weight_kind == "sampling"
    )
    if once:  # the number of rows is itself random, so their scores are not centred
        variance += _measured_by_once(rows, once, theta, basis)
    elif prior and density.nobs:  # which keeps the scores from summing to zero
        moves = along.any(axis=1)
        total = rows.factor * rows.row_sum.gradient(own)[1][moves] @ along[moves]
        variance -= np.outer(total, total) / density.nobs
    # Like an observation, a prior varies by as much as it informs. Without this, what the prior
    # alone determines would have no error.
    return variance + _above(_information(prior, theta, basis), 0.0)


def _measured_by_once(rows: Term, once: list[Term], theta: Array, basis: Array) -> Array:
    """The information in `once` beyond that of an expected count, as from a constraint term.

    A count ∫f has the curvature ∫f″, which the sum of f″/f over the rows estimates.
    """
    information = _information(once, theta, basis)
    if not _above(information, _MEASURES).any():
        return np.zeros_like(information)
    products = rows.factor * rows.row_sum.score_products(theta[rows.entries], basis[rows.entries])
    of_a_count = _above(products - _information([rows], theta, basis), 0.0)
    # Sampling weights scale `once`. Its information has that factor once, and its variance twice.
    return rows.factor * _above(information - of_a_count, _MEASURES)


def _information(terms: list[Term], theta: Array, basis: Array) -> Array:
    """Minus the Hessian of some terms, along the columns of `basis`."""
    total = np.zeros((basis.shape[1],) * 2)
    for term in terms:
        moves = basis[term.entries].any(axis=1)
        along = basis[term.entries][moves]
        hessian = term.row_sum.hessian(theta[term.entries])[2][np.ix_(moves, moves)]
        total -= term.factor * along.T @ hessian @ along
    return total


def _above(matrix: Array, least: float) -> Array:
    """The part of a symmetric matrix whose eigenvalues exceed `least`."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.where(values > least, values, 0.0)) @ axes.T
