"""The sandwich covariance, which allows for a wrong model, clusters or sampling weights: H⁻¹·B·H⁻¹.

B, the variance of the gradient, is worked out along the columns of the Hessian's covariance factor,
where H is minus the identity.
"""

import math
from dataclasses import replace

import numpy as np

from probad._typing import Array
from probad.inference.mle.cluster_scores import cluster_scores, too_few_clusters
from probad.inference.mle.once_term import OnceTerm
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.terms import Term, TermRole


def wants_sandwich(cov: str | None, density: Density, has_clusters: bool) -> bool:
    """Check the `cov` option, and tell whether it, weights or clusters call for the sandwich."""
    if cov is not None and not (isinstance(cov, str) and cov in ("hessian", "sandwich")):
        raise ValueError(f"cov must be 'hessian' or 'sandwich', not {cov!r}.")
    if cov == "hessian" and density.weight_kind == "sampling":
        raise ValueError(
            "With sampling weights the Hessian alone gives wrong errors, so cov must be "
            "'sandwich'. If the weights are counts, pass weight_kind='frequency'."
        )
    if cov == "hessian" and has_clusters:
        raise ValueError("cluster implies the sandwich, so cov cannot be 'hessian'. Leave it out.")
    if has_clusters and density.nobs is None:
        raise ValueError(
            f"{density.name} has no rows for cluster to label. Write the log-density of one row "
            "with @likelihood."
        )
    if cov == "sandwich" and density.nobs is None:
        raise ValueError(
            f"The sandwich is a sum over independent rows, and {density.name} has no rows. "
            "Write the log-density of one row with @likelihood, or use cov='hessian'."
        )
    return cov == "sandwich" or has_clusters or density.weight_kind == "sampling"


@np.errstate(all="ignore")
def with_sandwich(optimum: Optimum, density: Density, has_clusters: bool = False) -> Optimum:
    """Return the optimum with the sandwich for its covariance, given the same entries at fault."""
    factor, theta_factor = optimum.cov_factor, optimum.theta_cov_factor
    size = math.nan if optimum.x.size else 0.0
    (rows,), theta, problems = density.terms_with(TermRole.ROWS), optimum.theta, optimum.problems
    by_cluster = cluster_scores(rows, theta, theta_factor) if has_clusters else None
    if factor.size:
        variance = _gradient_variance(density, theta, theta_factor, by_cluster)
        variances, axes = spectrum = np.linalg.eigh(variance)
        if by_cluster is not None:
            trusted = theta_factor * optimum.is_trusted[:, None]
            problems += too_few_clusters(len(by_cluster), rows, density.layout, trusted, spectrum)
        factor = factor @ (axes * np.sqrt(variances.clip(0)))
        theta_factor = optimum.objective.tangents(optimum.x, factor)
        size = float(variances.mean()) * optimum.x.size
    return replace(
        optimum,
        cov_factor=factor,
        theta_cov_factor=theta_factor,
        problems=problems,
        is_robust=True,
        n_clusters=None if by_cluster is None else len(by_cluster),
        design_size=size if density.weight_kind == "sampling" else None,
    )


def _gradient_variance(
    density: Density, theta: Array, basis: Array, by_cluster: Array | None
) -> Array:
    """Return B along the columns of `basis`, from the clusters' scores or else the rows'."""
    (rows,), once, prior = map(density.terms_with, (TermRole.ROWS, TermRole.ONCE, TermRole.PRIOR))
    own, along = theta[rows.entries], basis[rows.entries]
    if by_cluster is None:
        square = density.weight_kind == "sampling"
        variance = rows.row_sum.score_products(own, rows.factor * along, square_weights=square)
    else:
        variance = by_cluster.T @ by_cluster
    varying = [term for term in once if basis[term.entries].any()]
    parts = [OnceTerm(term, rows, theta, basis) for term in varying]
    # With an expected count the number of rows is itself random, so their scores are not centred.
    if (prior or parts) and rows.nobs and not any(part.has_count for part in parts):
        free = along.any(axis=1)
        total = rows.factor * rows.row_sum.gradient(own)[1][free] @ along[free]
        count = (density.nobs or 1) if by_cluster is None else len(by_cluster)
        variance -= np.outer(total, total) / count
    # Like an observation, a prior varies by as much as it informs. Without this, what the prior
    # alone determines would have no error.
    variance += _positive_part(_information(prior, theta, basis))
    return variance + sum(part.variance(variance, density.layout) for part in parts)


def _information(terms: list[Term], theta: Array, basis: Array) -> Array:
    """Return minus the Hessian of some terms, along the columns of `basis`."""
    total = np.zeros((basis.shape[1],) * 2)
    for term in terms:
        free = basis[term.entries].any(axis=1)
        along = basis[term.entries][free]
        hessian = term.row_sum.hessian(theta[term.entries])[2][np.ix_(free, free)]
        total -= term.factor * along.T @ hessian @ along
    return total


def _positive_part(matrix: Array) -> Array:
    """Return the part of a symmetric matrix whose eigenvalues are positive."""
    values, axes = np.linalg.eigh(matrix)
    return (axes * values.clip(0)) @ axes.T
