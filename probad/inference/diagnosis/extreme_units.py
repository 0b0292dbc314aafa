"""The test for units so large or small that a float cannot hold a variance or a curvature."""

from dataclasses import replace

import numpy as np

from probad.inference.search.covariance import is_extreme
from probad.inference.search.maximizer import SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status

_LEAST_ERROR, _MOST_ERROR = 1e-153, 1e153  # between which a standard error's square is a float
_AT_BOUNDARY = {Status.AT_BOUND, Status.SUPPORT_BOUNDARY}


def with_extreme_units(objective: Objective, result: SearchResult) -> SearchResult:
    """Give the fault `EXTREME_UNITS` to the entries whose units have spoilt a result."""
    if result.faults.keys() - _AT_BOUNDARY:
        # Any other diagnosis relied on a Hessian that had overflowed or underflowed.
        entries = is_extreme(objective.layout.start) & is_extreme(objective.theta(result.x))
        if entries.any():
            return replace(result, cov_factor=None, faults={Status.EXTREME_UNITS: entries})
        return result
    if result.cov_factor is None or not result.cov_factor.size:
        return result
    factor = np.abs(objective.tangents(result.x, result.cov_factor))
    if factor.item(factor.argmin()) > _LEAST_ERROR and factor.item(factor.argmax()) < _MOST_ERROR:
        return result
    errors = factor.max(axis=1)
    entries = (errors > _MOST_ERROR) | ((errors > 0) & (errors < _LEAST_ERROR))
    for at_boundary in result.faults.values():
        entries &= ~at_boundary
    if not entries.any():
        return result
    return replace(result, faults={**result.faults, Status.EXTREME_UNITS: entries})
