"""The covariance of estimates, from the Hessian of the log-likelihood."""

import numpy as np

from probad.optim.objective import Array
from probad.optim.quadratic import SINGULAR


def covariance(hessian: Array) -> Array | None:
    """The inverse of minus the Hessian, or None unless that is clearly positive definite."""
    curvatures, axes, scale = principal_axes(hessian)
    if not curvatures[0] > SINGULAR * curvatures[-1]:
        return None
    root = axes / np.sqrt(curvatures) / scale[:, None]
    return root @ root.T


def principal_axes(hessian: Array) -> tuple[Array, Array, Array]:
    """Rising eigenvalues and eigenvectors of minus the Hessian, once `scale` is divided out.

    Scaling to a unit diagonal keeps the units of the parameters out of the condition number.
    """
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1.0
    curvatures, axes = np.linalg.eigh(-hessian / scale / scale[:, None])
    return curvatures, axes, scale
