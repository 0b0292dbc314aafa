"""Choose what goes with a metric: the skew transform, and the settings of the integrator."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.adaptation.mass_matrix import MIN_GAIN, centred
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.skew_transform import inverse, unskew
from probad.mcmc.kernels.system import NO_SKEWS

_SKEWS = np.array([0.0, -0.4, 0.4, -0.6, 0.6, -0.8, 0.8])  # the candidates
_SKEW_SCALE = 1.5  # in standard deviations
_MIN_RELATIVE_GAIN = 0.3  # the fraction of a coordinate's Fisher divergence that a skew must remove
_MIN_DRAWS_FOR_SKEW, _MIN_DRAWS_FOR_INTEGRATOR = 60, 30
_LOW_DIM = 3  # in which plain leapfrog crosses a standard normal in three steps
HIGH_CAUTION, _MAX_CAUTION = 3.0, 4.0
_NEARLY_NORMAL = 0.6  # a Fisher divergence that no coordinate exceeds
_MAX_FISHER_DIVERGENCE = 1.3  # of any one coordinate, per unit of curvature

Estimator = Callable[[Array, Array], Metric]  # from positions and gradients


class Preconditioner(NamedTuple):
    """All that the warm-up adapts but the step size. The metric acts after the skew is removed."""

    metric: Metric
    curvature: float = 0.0
    caution: float = 1.0  # the factor by which the integrator's errors should be reduced
    skews: Array = NO_SKEWS


def fit_linear(estimate: Estimator, positions: Array, gradients: Array) -> Preconditioner:
    """Fit a metric and the integrator's settings, with no skew transform."""
    metric = estimate(positions, gradients)
    if len(positions) < _MIN_DRAWS_FOR_INTEGRATOR:
        return Preconditioner(metric)
    worst = float(_fisher_divergences(metric, positions, gradients).max())
    caution = min((worst / _NEARLY_NORMAL) ** 2, _MAX_CAUTION) if worst > _NEARLY_NORMAL else 1.0
    return Preconditioner(metric, _safe_curvature(worst, positions.shape[1]), caution)


def fit_with_skews(
    estimate: Estimator, positions: Array, gradients: Array, old: Metric
) -> Preconditioner:
    """Fit a preconditioner, with a skew transform if that lowers the Fisher divergence."""
    draws = positions, gradients
    is_non_normal = _fisher_divergences(old, *draws).max() > MIN_GAIN
    if not is_non_normal or not (skews := find_skews(*draws)).size:
        return fit_linear(estimate, *draws)
    unskewed = unskew(skews, *draws)
    skewed = fit_linear(estimate, *unskewed)._replace(skews=skews)
    if not old.eigenvalues.size and not skewed.metric.eigenvalues.size:
        return skewed
    linear = fit_linear(estimate, *draws)  # the transform may curve a linear correlation
    before = _fisher_divergences(linear.metric, *draws).sum()
    return skewed if before > _fisher_divergences(skewed.metric, *unskewed).sum() else linear


@np.errstate(all="ignore")
def find_skews(positions: Array, gradients: Array) -> Array:
    """Return the skew table of the coordinates that a transform brings clearly nearer to normal."""
    (columns,) = (_marginal_divergences(positions, gradients) > MIN_GAIN).nonzero()
    if len(positions) < _MIN_DRAWS_FOR_SKEW or not columns.size:
        return NO_SKEWS
    x, g = positions[:, columns], gradients[:, columns]
    centres = x.sum(axis=0) / len(x)
    x -= centres
    scales = _SKEW_SCALE * np.sqrt(np.vecdot(x.T, x.T) / len(x))
    losses = _marginal_divergences(*inverse(x / scales, g * scales, _SKEWS[:, None, None]))
    gains = losses[0] - losses.min(axis=0)
    table = np.column_stack([columns, centres, scales, _SKEWS[losses.argmin(axis=0)]])
    return table[gains > np.maximum(MIN_GAIN, _MIN_RELATIVE_GAIN * losses[0])]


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


def _marginal_divergences(x: Array, g: Array) -> Array:
    """Return the variance of x + g in each column, at the scale that minimises it."""
    count = x.shape[-2]
    x, g = (each.mT - (np.ones(count) @ each)[..., None] / count for each in (x, g))
    return 2 / count * (np.sqrt(np.vecdot(x, x) * np.vecdot(g, g)) + np.vecdot(x, g))
