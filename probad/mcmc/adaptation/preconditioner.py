"""What the warm-up learns of the target's shape: a metric, bends and the integrator's curvature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.skew_transform import LEAST_GAIN, NO_BENDS, find_bends, straightened

_EASY_DIMENSIONS = 3  # in which plain leapfrog crosses a standard normal in three steps
_FEWEST_FOR_CURVATURE = 30  # draws
_MOST_MISFIT = 1.3  # of any one coordinate

Estimator = Callable[[Array, Array], Metric]  # from positions and gradients


class Geometry(NamedTuple):
    """The metric is of the coordinates that the bends straighten."""

    metric: Metric
    curvature: float = 0.0
    bends: Array = NO_BENDS


def without_bends(estimate: Estimator, positions: Array, gradients: Array) -> Geometry:
    metric = estimate(positions, gradients)
    return Geometry(metric, _safe_curvature(metric, positions, gradients))


def with_useful_bends(
    estimate: Estimator, positions: Array, gradients: Array, old: Metric
) -> Geometry:
    has_misfit = _misfits(old, positions, gradients).max() > LEAST_GAIN
    if not has_misfit or not (bends := find_bends(positions, gradients)).size:
        return without_bends(estimate, positions, gradients)
    rows = straightened(bends, positions, gradients)
    bent = without_bends(estimate, *rows)._replace(bends=bends)
    if not old.stretches.size and not bent.metric.stretches.size:
        return bent
    plain = without_bends(estimate, positions, gradients)  # a bend may curve a straight ridge
    gain = _misfits(plain.metric, positions, gradients).sum() - _misfits(bent.metric, *rows).sum()
    return bent if gain > 0 else plain


def _safe_curvature(metric: Metric, positions: Array, gradients: Array) -> float:
    """That of the Gaussian which the integrator should follow exactly, in whitened coordinates.

    It leaves a standard normal of any size the errors that it would have in a few dimensions. The
    steps then grow, which risks divergences if any coordinate is far from normal.
    """
    count, dim = positions.shape
    if dim <= _EASY_DIMENSIONS or count < _FEWEST_FOR_CURVATURE:
        return 0.0
    wanted = 1 - math.sqrt(_EASY_DIMENSIONS / dim)
    limit = _MOST_MISFIT * wanted  # the less there is to gain, the less risk it is worth
    worst = float(_misfits(metric, positions, gradients).max())
    return wanted * min(1.0, 3 * (1 - worst / limit)) if worst < limit else 0.0


@np.errstate(all="ignore")
def _misfits(metric: Metric, positions: Array, gradients: Array) -> Array:
    """The variance of x + gradient in each whitened coordinate, which is 0 for a Gaussian."""
    errors = np.add(*metric.whitened(positions, gradients))
    errors -= errors.sum(axis=0) / len(errors)
    return np.vecdot(errors.T, errors.T) / len(errors)
