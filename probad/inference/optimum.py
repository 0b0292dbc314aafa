"""The maximum of an objective, with its covariance and the reasons to doubt either."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import listing
from probad.errors import DataError, ProbadError, ProbadWarning
from probad.inference.diagnosis.derivatives import with_checked_derivatives
from probad.inference.diagnosis.diagnose import diagnose, with_expected_information
from probad.inference.diagnosis.explanations import explain
from probad.inference.problems import Problem
from probad.inference.progress import search_progress
from probad.inference.search.feasible_start import cannot_start, repaired_start
from probad.inference.search.hessian_free import MOST_DENSE, maximize_without_hessian, too_many
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.inference.search.warm_start import fast_path
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.optim.result import all_finite
from probad.optim.status import Status

# The faults that leave the point a maximum, those that leave the other parameters their standard
# errors, and those after which the value is not the height of any peak.
_AT_MAXIMUM = {Status.AT_BOUND, Status.SUPPORT_BOUNDARY}
_PARTIAL = _AT_MAXIMUM | {Status.NO_FINITE_MLE, Status.NOT_IDENTIFIED}
_NO_MAXIMUM = {Status.UNBOUNDED, Status.NOT_CONVERGED, Status.DOUBTFUL_DERIVATIVE}
_SAME_VALUE = 1e-6
_METHODS = ("auto", "newton", "newton-cg", "lbfgs")
_MOST_FOR_NEWTON = 100
# From a poor start, a long step that improves one parameter can move another onto a plateau or
# to a spurious maximum.
_MAX_LOG_STEP = 2.0


@dataclass(frozen=True, eq=False)
class PointEstimate:
    """The part of a fit that a saved file keeps, which is enough for Wald inference.

    Attributes:
        theta_cov_factor: An R with R·Rᵀ the covariance of theta, given the entries at fault.
        is_trusted: The entries of theta that this covariance holds for.
        is_robust: Whether it is the sandwich.
    """

    name: str
    layout: Layout
    theta: Array
    theta_cov_factor: Array
    is_trusted: Mask
    problems: tuple[Problem, ...]
    converged: bool
    is_robust: bool

    def entries_with(self, fault: Status) -> Mask:
        """Mark the entries of theta that are named by a problem with this fault's code."""
        named = [name for p in self.problems if p.code == fault.code for name in p.parameters]
        return np.isin(self.layout.entry_names(), named)

    def with_objective(self, purpose: str) -> "Optimum":
        """Return this as an `Optimum`, or raise if its data is gone or has been modified."""
        if not isinstance(self, Optimum):
            raise needs_model(purpose)
        self.objective.require_unchanged()
        return self


@dataclass(frozen=True, eq=False)
class Optimum(PointEstimate):
    """A point estimate with the objective that it maximises.

    Attributes:
        x, cov_factor: The point and the factor of its covariance, in the objective's coordinates.
        is_supremum: Whether `logp` is a peak's height or a plateau's, as a profile needs.
        design_size: With sampling weights, the number of coordinates, each counted by its design
            effect. None without them.
    """

    objective: Objective
    x: Array
    cov_factor: Array
    logp: float
    is_supremum: bool
    design_size: float | None = None

    def covariance(self) -> Array | None:
        """Return the covariance of theta, NaN where it is not trusted, or None if too large."""
        if self.x.size > MOST_DENSE:
            return None
        cov = self.theta_cov_factor @ self.theta_cov_factor.T
        if self.problems:
            cov[~self.is_trusted] = cov[:, ~self.is_trusted] = math.nan
        return cov


def needs_model(purpose: str) -> ProbadError:
    """Return the error for asking a loaded result to do what needs its model."""
    return ProbadError(
        f"{purpose} needs the model and its data, which a result from probad.load() does not "
        "have. Run the model on its data again, or keep results with pickle, which holds both."
    )


def find_optimum(
    objective: Objective, method: str = "auto", progress: bool | None = None
) -> Optimum:
    """Maximise from each start, and diagnose the best result.

    Raises `DataError` if the start is infeasible and cannot be repaired.
    """
    layout, size = objective.layout, objective.start.size
    if method not in _METHODS:
        raise ValueError(f"method must be one of {listing(map(repr, _METHODS))}, not {method!r}.")
    if size > MOST_DENSE:
        if method == "newton":
            raise ValueError(f'{too_many(size)} Use method="auto".')
        message = f"{too_many(size)} The estimates will have no standard errors."
        warnings.warn(message, ProbadWarning, stacklevel=3)
    if method == "auto":
        method = "newton" if size <= _MOST_FOR_NEWTON else "newton-cg"
    with search_progress(objective, progress) as callback:
        result = _best_of_all_starts(Maximizer(objective, callback), method)

    x, factor, faults = result.x, result.cov_factor, result.faults
    is_trusted = np.ones(layout.start.size, dtype=bool)
    if factor is None or faults.keys() - _PARTIAL:
        is_trusted, factor = ~layout.varying(), np.zeros((x.size, 0))
    for entries in faults.values():
        is_trusted &= ~entries
    # With no columns to map, a constraint's Jacobian is not formed, since it may be too large.
    theta_factor = objective.tangents(x, factor) if factor.size else np.zeros((is_trusted.size, 0))
    return Optimum(
        name=objective.name,
        layout=layout,
        theta=objective.theta(x),
        theta_cov_factor=theta_factor,
        is_trusted=is_trusted,
        problems=explain(objective, result),
        converged=faults.keys() <= _AT_MAXIMUM,
        is_robust=False,
        objective=objective,
        x=x,
        cov_factor=factor,
        logp=result.value,
        is_supremum=_NO_MAXIMUM.isdisjoint(faults),
    )


def _best_of_all_starts(maximizer: Maximizer, method: str) -> SearchResult:
    objective = maximizer.objective
    best = _search(maximizer, objective.start, method)
    if best is None:
        start = repaired_start(objective, lambda x: _is_smooth(objective, x), "The fit")
        best = _search(maximizer, start, method, try_fast_path=False)
    if best is None:
        raise DataError(cannot_start(objective, "The fit"))
    for theta in objective.other_starts:
        best = _better(best, _search(maximizer, objective.coordinates(theta), method) or best)
    best = with_checked_derivatives(objective, best, lambda x: _search(maximizer, x, method))
    return with_expected_information(objective, best)


def _search(
    maximizer: Maximizer, start: Array, method: str, try_fast_path: bool = True
) -> SearchResult | None:
    """Search from one start and diagnose the result. Returns None if the start is infeasible.

    Whatever the method, Newton's finishes the search if a dense Hessian can be formed.
    """
    if method != "newton" and start.size:
        if not _is_smooth(maximizer.objective, start):
            return None
        result = maximize_without_hessian(maximizer, start, method)
        if start.size > MOST_DENSE:
            return result
        # Diagnosis reads a divergence from the path, so Newton's method has to travel it.
        start = start if result.faults.keys() & _PARTIAL else result.x
    elif try_fast_path and (found := fast_path(maximizer, start, _MAX_LOG_STEP)) is not None:
        return found
    result = maximizer.maximize(start, max_log_step=_MAX_LOG_STEP)
    return None if result.status is Status.BAD_START else diagnose(maximizer, result)


def _is_smooth(objective: Objective, x: Array) -> bool:
    parts = objective.dense_hessian(x) if x.size <= _MOST_FOR_NEWTON else objective.gradient(x)
    return all_finite(*parts)


def _better(first: SearchResult, second: SearchResult) -> SearchResult:
    """Choose a result. Any maximum beats a pole, which shifted families and mixtures all have."""
    is_maximum = [_NO_MAXIMUM.isdisjoint(each.faults) for each in (first, second)]
    if not all(is_maximum):
        return second if is_maximum[1] else first
    margin = -_SAME_VALUE if len(second.faults) < len(first.faults) else _SAME_VALUE
    return second if second.value - first.value > margin else first
