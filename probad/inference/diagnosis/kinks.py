"""Standard errors at a maximum that lies on a kink, such as a Laplace distribution's location."""

from dataclasses import replace

import numpy as np

from probad.inference.search.covariance import covariance_factor
from probad.inference.search.result import SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status


def with_expected_information(objective: Objective, result: SearchResult) -> SearchResult:
    """Clear the fault of a kink that the family declares, if it is the only fault.

    The Hessian misses the curvature at a kink, but the variance of the scores has it.
    """
    if result.faults.keys() != {Status.KINK}:
        return result
    declared = [parameter.name for parameter in objective.family_parameters if parameter.has_kink]
    has_kink = np.isin(objective.layout.entry_names(), declared)
    if (result.faults[Status.KINK] & ~has_kink).any():
        return result
    if (information := objective.expected_information(result.x)) is None:
        return result
    tangents = objective.tangents(result.x, np.eye(result.x.size))
    replaced = np.count_nonzero(tangents[has_kink], axis=0) > 0
    hessian = np.where(replaced[:, None] | replaced, -information, result.hessian)
    factor, _ = covariance_factor(hessian)
    return result if factor is None else replace(result, cov_factor=factor, faults={})
