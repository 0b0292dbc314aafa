"""The covariance of estimates from a Hessian, and the checks that the Hessian is reliable."""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.modeling.objective import Objective
from probad.optim.quadratic import SINGULAR

# From this condition number, rounding in the Hessian's entries shows in the standard errors.
ILL_CONDITIONED = 1e9
_HUGE_ERROR = 10.0  # a standard error over the size of its estimate
# Below this, a curvature has lost digits to underflow and its inverse may overflow.
_SMALLEST_CURVATURE = 1e-290
_EXTREME = 1e140  # from this size or its inverse, a parameter's curvature may not be a float
# In standard errors. Rounding may spoil the short steps, and a curved valley the long ones.
_DIFFERENCE_STEPS = (1e-4, 1e-2, 1e-6, 1e-8)
_DIFFERENCE_TOLERANCE = 0.1


def covariance_factor(hessian: Array) -> tuple[Array | None, float]:
    """Return an R with R·Rᵀ the inverse of minus the Hessian, and the scaled condition number.

    R is None unless the Hessian is clearly negative definite.
    """
    curvatures, axes, scale = principal_axes(hessian)
    lowest, highest, least_scale = curvatures.item(0), curvatures.item(-1), min(scale.tolist())
    if lowest <= SINGULAR * highest or least_scale * least_scale < _SMALLEST_CURVATURE:
        return None, np.inf
    return axes / np.sqrt(curvatures) / scale[:, None], highest / lowest


@np.errstate(over="ignore")
def principal_axes(hessian: Array) -> tuple[Array, Array, Array]:
    """Return the rising eigenvalues and the eigenvectors of minus a scaled Hessian, and the scale.

    Scaling to a unit diagonal keeps the units of the parameters out of the condition number.
    """
    scale = np.array([math.sqrt(abs(entry)) or 1.0 for entry in hessian.diagonal().tolist()])
    scaled = hessian / -scale / scale[:, None]
    if np.count_nonzero(np.isfinite(scaled)) < scaled.size:
        scaled = np.nan_to_num(scaled)
    curvatures, axes = np.linalg.eigh(scaled)
    return curvatures, axes, scale


def has_huge_errors(cov_factor: Array, x: Array) -> bool:
    """Tell whether some standard error far exceeds its estimate, as it would on a plateau."""
    return any(
        max(map(abs, row), default=0.0) > _HUGE_ERROR * abs(estimate)
        for row, estimate in zip(cov_factor.tolist(), x.tolist(), strict=True)
    )


def is_extreme(theta: Array) -> Mask:
    """Mark the entries that are so large or small that their second derivatives may be lost."""
    size = np.abs(theta)
    return (size > _EXTREME) | ((size > 0) & (size < 1 / _EXTREME))


def is_real_curvature(objective: Objective, x: Array, gradient: Array, cov_factor: Array) -> bool:
    """Check the Hessian behind `cov_factor` against finite differences of the gradient.

    Far out on a plateau (a saturated logistic, a t with 10⁸ degrees of freedom) both are mere
    rounding error, and can look like a maximum by chance. Usually this takes two evaluations.
    """
    # Two directions in whitened coordinates. One moves along every principal axis and the other
    # along every parameter, since either alone can miss the faulty one.
    free = cov_factor.any(axis=1)
    rows = cov_factor[free]
    every_axis = np.ones(cov_factor.shape[1])
    every_parameter = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).sum(axis=0)
    every_parameter /= np.abs(every_parameter).max()

    def agrees(direction: Array, step: float) -> bool:
        moved = x + step * (cov_factor @ direction)
        if not ((objective.lower < moved) & (moved < objective.upper))[free].all():
            return False
        # The Hessian's kernel is compiled already, and the gradient's may not be.
        evaluate = objective.gradient if objective.has_costly_hessian else objective.hessian
        with np.errstate(all="ignore"):
            difference = (gradient - evaluate(moved)[1])[free] @ rows / step
        return bool(np.abs(difference - direction).max() < _DIFFERENCE_TOLERANCE)

    return any(
        agrees(every_axis, step) and agrees(every_parameter, -0.3 * step)
        for step in _DIFFERENCE_STEPS
    )
