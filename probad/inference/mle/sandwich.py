"""The sandwich covariance, which allows for a wrong model, clusters or sampling weights: H⁻¹·B·H⁻¹.

B, the variance of the gradient, is worked out along the columns of the Hessian's covariance factor,
where H is minus the identity. In a marginal likelihood each independent block is a cluster.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.inference.marginal.by_block import BlockLikelihoods
from probad.inference.mle.cluster_scores import cluster_scores, too_few_clusters
from probad.inference.mle.once_term import OnceTerm
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.marginal import Marginal
from probad.modeling.terms import Term, TermRole

_PURPOSE = "The sandwich"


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


def require_blocks(marginal: Marginal) -> None:
    """Raise before a fit, if the sandwich cannot sum over the marginal likelihood's blocks."""
    BlockLikelihoods(marginal, _PURPOSE).clusters()


class _Clusters(NamedTuple):
    """Each cluster's total score along a basis, and the number of equal ones that it stands for."""

    scores: Array
    repeats: Array


@np.errstate(all="ignore")
def with_sandwich(optimum: Optimum, density: Density, has_clusters: bool = False) -> Optimum:
    """Return the optimum with the sandwich for its covariance, given the same entries at fault."""
    factor, theta_factor, latents = optimum.cov_factor, optimum.theta_cov_factor, optimum.latents
    size, problems, clusters = math.nan if optimum.x.size else 0.0, optimum.problems, None
    # These are in the joint density's entries, with any latents held at their mode.
    theta, basis, trusted = optimum.theta, theta_factor, theta_factor * optimum.is_trusted[:, None]
    (rows,) = density.terms_with(TermRole.ROWS)
    used = rows.entries
    if isinstance(objective := optimum.objective, MarginalObjective):
        if latents is None:  # they have no mode, so there are no errors
            return replace(optimum, is_robust=True)
        theta, used = latents.point, objective.marginal.integrand.outer_entries
        basis, trusted = np.zeros((2, theta.size, factor.shape[1]))
        basis[used], trusted[used] = theta_factor, theta_factor * optimum.is_trusted[:, None]
        clusters = _clusters_of_blocks(optimum, objective)
    elif has_clusters:
        scores = cluster_scores(rows, theta, basis)
        clusters = _Clusters(scores, np.ones(len(scores)))
    count = None if clusters is None else round(clusters.repeats.sum())
    if factor.size:
        variances, axes = spectrum = np.linalg.eigh(
            _gradient_variance(density, theta, basis, clusters)
        )
        if count is not None:
            problems += too_few_clusters(count, used, density.layout, trusted, spectrum)
        factor = factor @ (root := axes * np.sqrt(variances.clip(0)))
        theta_factor = optimum.objective.tangents(optimum.x, factor)
        latents = latents and replace(latents, sensitivity=latents.sensitivity @ root)
        size = float(variances.mean()) * optimum.x.size
    return replace(
        optimum,
        cov_factor=factor,
        theta_cov_factor=theta_factor,
        hessian_factor=optimum.cov_factor,
        latents=latents,
        problems=problems,
        is_robust=True,
        n_clusters=count,
        design_size=size if density.weight_kind == "sampling" else None,
    )


def _clusters_of_blocks(optimum: Optimum, objective: MarginalObjective) -> _Clusters:
    parts = BlockLikelihoods(objective.marginal, _PURPOSE, optimum.theta)
    of_part, repeats = parts.clusters()
    sums = np.zeros((repeats.size + 1, optimum.cov_factor.shape[1]))
    np.add.at(sums, of_part, parts.slopes(objective, optimum.x, optimum.cov_factor))
    return _Clusters(sums[:-1], repeats)


def _gradient_variance(
    density: Density, theta: Array, basis: Array, clusters: _Clusters | None
) -> Array:
    """Return B along the columns of `basis`, from the clusters' scores or else the rows'."""
    (rows,), once, prior = map(density.terms_with, (TermRole.ROWS, TermRole.ONCE, TermRole.PRIOR))
    own, along = theta[rows.entries], basis[rows.entries]
    if clusters is None:
        square = density.weight_kind == "sampling"
        variance = rows.row_sum.score_products(own, rows.factor * along, square_weights=square)
    else:
        variance = clusters.scores.T @ (clusters.scores / clusters.repeats[:, None])
    varying = [term for term in once if basis[term.entries].any()]
    parts = [OnceTerm(term, rows, theta, basis) for term in varying]
    # With an expected count the number of rows is itself random, so their scores are not centred.
    if (prior or parts) and rows.nobs and not any(part.has_count for part in parts):
        if clusters is None:
            free, count = along.any(axis=1), density.nobs or 1
            total = rows.factor * rows.row_sum.gradient(own)[1][free] @ along[free]
        else:
            total, count = clusters.scores.sum(axis=0), clusters.repeats.sum()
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
