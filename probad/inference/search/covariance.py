"""The covariance of estimates, from a Hessian of the log-likelihood that deserves belief."""

import numpy as np

from probad._typing import Array
from probad.modeling.transforms.parameterization import Chart
from probad.optim.quadratic import SINGULAR

# Below this, a curvature has lost digits to underflow and its inverse may overflow.
_SMALLEST_CURVATURE = 1e-290
# In standard errors. Rounding may spoil the short steps, and a bent valley the long ones.
_PROBE_LENGTHS = (1e-4, 1e-2, 1e-6, 1e-8)
_PROBE_TOLERANCE = 0.1


def covariance_root(hessian: Array) -> tuple[Array | None, float]:
    """An R with R·Rᵀ the inverse of minus the Hessian, and the scaled condition number.

    R is None unless the Hessian is clearly definite.
    """
    curvatures, axes, scale = principal_axes(hessian)
    lowest, highest, least_scale = curvatures.item(0), curvatures.item(-1), min(scale.tolist())
    if lowest <= SINGULAR * highest or least_scale * least_scale < _SMALLEST_CURVATURE:
        return None, np.inf
    return axes / np.sqrt(curvatures) / scale[:, None], highest / lowest


def principal_axes(hessian: Array) -> tuple[Array, Array, Array]:
    """Rising eigenvalues and eigenvectors of minus the Hessian, once `scale` is divided out.

    Scaling to a unit diagonal keeps the units of the parameters out of the condition number.
    """
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1.0
    with np.errstate(over="ignore"):
        scaled = hessian / -scale / scale[:, None]
    if np.count_nonzero(np.isfinite(scaled)) < scaled.size:
        scaled = np.nan_to_num(scaled)
    curvatures, axes = np.linalg.eigh(scaled)
    return curvatures, axes, scale


def is_real_curvature(chart: Chart, x: Array, gradient: Array, root: Array) -> bool:
    """Whether the gradient changes around x as the Hessian behind `root` says it should.

    Far out on a plateau (a saturated logistic, a t with 10⁸ degrees of freedom) both are mere
    rounding error, and can look like a maximum by chance. Usually this takes two passes.
    """
    # Two directions in the coordinates that `root` whitens. One moves along every principal axis
    # and the other along every parameter, since either alone can miss the faulty one.
    moves = root.any(axis=1)
    every_axis = np.ones(root.shape[1])
    every_parameter = (root[moves] / np.linalg.norm(root[moves], axis=1, keepdims=True)).sum(axis=0)
    every_parameter /= np.abs(every_parameter).max()

    def agrees(direction: Array, step: float) -> bool:
        probe = x + step * (root @ direction)
        if not ((chart.lower < probe) & (probe < chart.upper))[moves].all():
            return False
        with np.errstate(all="ignore"):
            response = (gradient - chart.hessian(probe)[1])[moves] @ root[moves] / step
        return bool(np.abs(response - direction).max() < _PROBE_TOLERANCE)

    return any(
        agrees(every_axis, length) and agrees(every_parameter, -0.3 * length)
        for length in _PROBE_LENGTHS
    )
