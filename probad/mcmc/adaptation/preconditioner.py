"""Choose what goes with a metric: the transform, and the settings of the integrator."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.adaptation.mass_matrix import MIN_GAIN, centred
from probad.mcmc.adaptation.transform_search import find_skews, find_stretches
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.system import IDENTITY
from probad.mcmc.kernels.transform import from_target

_MIN_DRAWS_FOR_INTEGRATOR = 30
_LOW_DIM = 3  # in which plain leapfrog crosses a standard normal in three steps
HIGH_CAUTION, _MAX_CAUTION = 3.0, 4.0
_NEARLY_NORMAL = 0.6  # a Fisher divergence that no coordinate exceeds
_MAX_FISHER_DIVERGENCE = 1.3  # of any one coordinate, per unit of curvature

_Draws = tuple[Array, Array]  # positions and gradients
Estimator = Callable[[Array, Array], Metric]  # from positions and gradients


class Preconditioner(NamedTuple):
    """All that the warm-up adapts but the step size. The metric is in the sampler's coordinates."""

    metric: Metric
    curvature: float = 0.0
    caution: float = 1.0  # the factor by which the integrator's errors should be reduced
    transform: Any = IDENTITY


def fit_linear(estimate: Estimator, positions: Array, gradients: Array) -> Preconditioner:
    """Fit a metric and the integrator's settings, with no transform."""
    metric = estimate(positions, gradients)
    if len(positions) < _MIN_DRAWS_FOR_INTEGRATOR:
        return Preconditioner(metric)
    worst = float(_fisher_divergences(metric, positions, gradients).max())
    caution = min((worst / _NEARLY_NORMAL) ** 2, _MAX_CAUTION) if worst > _NEARLY_NORMAL else 1.0
    return Preconditioner(metric, _safe_curvature(worst, positions.shape[1]), caution)


def fit_with_transform(
    estimate: Estimator, positions: Array, gradients: Array, old: Metric
) -> Preconditioner:
    """Fit a preconditioner, with a transform if that brings the draws nearer to normal."""
    draws = positions, gradients
    if not _fisher_divergences(old, *draws).max() > MIN_GAIN:
        return fit_linear(estimate, *draws)
    skews, divergences = find_skews(*draws)
    plain = _fit_with_skews(estimate, draws, skews, old)
    stretches = find_stretches(*draws, divergences, plain.caution >= HIGH_CAUTION)
    if not stretches.size:
        return plain
    inner = from_target(stretches, *draws)
    stretched = _fit_with_skews(estimate, inner, find_skews(*inner)[0], old)
    stretched = stretched._replace(transform=np.concatenate([stretched.transform, stretches]))
    if not plain.metric.eigenvalues.size:
        return stretched
    before, after = (_total_divergence(each, draws) for each in (plain, stretched))
    return stretched if after < before else plain  # a stretch too may curve a linear correlation


def _fit_with_skews(estimate: Estimator, draws: _Draws, skews: Any, old: Metric) -> Preconditioner:
    if not skews.size:
        return fit_linear(estimate, *draws)
    unskewed = from_target(skews, *draws)
    skewed = fit_linear(estimate, *unskewed)._replace(transform=skews)
    if not old.eigenvalues.size and not skewed.metric.eigenvalues.size:
        return skewed
    linear = fit_linear(estimate, *draws)  # the transform may curve a linear correlation
    before = _fisher_divergences(linear.metric, *draws).sum()
    return skewed if before > _fisher_divergences(skewed.metric, *unskewed).sum() else linear


def _total_divergence(fitted: Preconditioner, draws: _Draws) -> float:
    return float(_fisher_divergences(fitted.metric, *from_target(fitted.transform, *draws)).sum())


def _safe_curvature(worst: float, dim: int) -> float:
    """Choose the curvature of the modified leapfrog, which is 0 for the ordinary one.

    It cuts the energy error on a standard normal of any dimension to that in `_LOW_DIM`. The step
    size then grows, which risks divergent transitions if any coordinate is far from normal.
    """
    if dim <= _LOW_DIM:
        return 0.0
    wanted = 1 - math.sqrt(_LOW_DIM / dim)
    limit = _MAX_FISHER_DIVERGENCE * wanted  # the less there is to gain, the less risk it is worth
    return wanted * min(1.0, 3 * (1 - worst / limit)) if worst < limit else 0.0


@np.errstate(all="ignore")
def _fisher_divergences(metric: Metric, positions: Array, gradients: Array) -> Array:
    """Return the variance of x + gradient in each whitened coordinate: 0 for a standard normal."""
    errors = centred(np.add(*metric.whiten(positions, gradients)))
    return np.vecdot(errors.T, errors.T) / len(errors)
