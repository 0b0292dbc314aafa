"""The maximum of an objective, with its covariance and the reasons to doubt either."""

import functools
import math
import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import listing
from probad.engine.runtime.solver_failures import FailureWatch
from probad.errors import DataError, ProbadError, ProbadWarning
from probad.inference.diagnosis.derivatives import with_checked_derivatives
from probad.inference.diagnosis.diagnose import diagnose, with_expected_information
from probad.inference.diagnosis.explanations import explain
from probad.inference.diagnosis.extreme_units import with_extreme_units
from probad.inference.diagnosis.failed_solvers import with_solver_failures, without_false_edge
from probad.inference.diagnosis.joint_mode import joint_mode, possible_effects
from probad.inference.diagnosis.multimodality import multimodality, rival_peaks
from probad.inference.marginal.latent_estimate import LatentEstimate
from probad.inference.problems import Problem
from probad.inference.progress import search_progress
from probad.inference.search.feasible_start import cannot_start, repaired_start
from probad.inference.search.hessian_free import MOST_DENSE, maximize_without_hessian, too_many
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer, SearchResult
from probad.inference.search.peaks import is_spike, is_worth_slicing, starts_on_other_peaks
from probad.inference.search.quasi_newton import resumed_search
from probad.inference.search.random_starts import random_starts
from probad.inference.search.refusals import unless_refused
from probad.inference.search.warm_start import fast_path
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.optim.result import all_finite
from probad.optim.status import Status

# The faults that leave the point a maximum, those that leave the other parameters their standard
# errors, and those after which the value is not the height of any peak.
_AT_MAXIMUM = {Status.AT_BOUND, Status.SUPPORT_BOUNDARY}
_PARTIAL = _AT_MAXIMUM | {Status.NO_FINITE_MLE, Status.NOT_IDENTIFIED}
_NO_MAXIMUM = {
    Status.UNBOUNDED,
    Status.NOT_CONVERGED,
    Status.DOUBTFUL_DERIVATIVE,
    Status.ROUNDS_TO_ZERO,
    Status.EXTREME_UNITS,
}
_SAME_VALUE = 1e-6
_MOST_PEAK_ROUNDS = 12
_NOISE_MARGIN = 10.0  # the factor by which a gain must exceed the error in the value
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
        n_clusters: The number of clusters that the sandwich sums over, if any were given.
    """

    name: str
    layout: Layout
    theta: Array
    theta_cov_factor: Array
    is_trusted: Mask
    problems: tuple[Problem, ...]
    converged: bool
    is_robust: bool
    n_clusters: int | None = field(default=None, kw_only=True)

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
        redundant: How many of the coordinates the model would be the same without.
        design_size: With sampling weights, the number of coordinates, each counted by its design
            effect. None without them.
        rivals: The x of any other peaks that are nearly as high.
        latents: For a marginal likelihood, the latents at the maximum, if they have a mode.
        restricted: Under REML, the optimum with the objective's own layout. This one's also has
            the coefficients that were integrated out.
        hessian_factor: The `cov_factor` that the sandwich replaced, if it did.
    """

    objective: Objective
    x: Array
    cov_factor: Array
    logp: float
    is_supremum: bool
    redundant: int = 0
    design_size: float | None = None
    rivals: tuple[Array, ...] = ()
    latents: LatentEstimate | None = None
    restricted: "Optimum | None" = None
    hessian_factor: Array | None = None

    def covariance(self) -> Array | None:
        """Return the covariance of theta, NaN where it is not trusted, or None if too large."""
        if self.x.size > MOST_DENSE:
            return None
        cov = self.theta_cov_factor.dot(self.theta_cov_factor.T)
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
    objective: Objective,
    method: str = "auto",
    progress: bool | None = None,
    is_posterior: bool = False,
    n_random: int = 0,
) -> Optimum:
    """Maximise from each start, and diagnose the best result.

    `is_posterior` says that the objective is a proper density, whose peaks matter by their mass.
    `n_random` starts are drawn at random, and added to the objective's own.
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
        is_dense = size <= (MOST_DENSE if objective.has_costly_hessian else _MOST_FOR_NEWTON)
        method = "newton" if is_dense else "newton-cg"
    watch = FailureWatch()
    with search_progress(objective, progress) as callback:
        maximizer = Maximizer(objective, callback)
        result, others = _all_peaks(maximizer, method, n_random)
        result = with_checked_derivatives(
            objective, result, lambda x: _search(maximizer, x, method)
        )
    result = with_extreme_units(objective, with_expected_information(objective, result))
    result = without_false_edge(result, watch)
    problems, rivals = tuple(with_solver_failures(explain(objective, result), watch)), []
    if len(others) > 1 and result.faults.keys() <= _AT_MAXIMUM:
        rivals = rival_peaks(objective, result, others, is_posterior)
        problems += tuple(multimodality(objective, result, each) for each in rivals[:1])

    x, factor, faults = result.x, result.cov_factor, result.faults
    is_trusted = ~np.zeros(layout.start.size, bool)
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
        problems=problems,
        converged=faults.keys() <= _AT_MAXIMUM,
        is_robust=False,
        objective=objective,
        x=x,
        cov_factor=factor,
        logp=result.value,
        is_supremum=_NO_MAXIMUM.isdisjoint(faults),
        redundant=result.redundant,
        rivals=tuple(each.x for each in rivals),
    )


def with_joint_mode(optimum: Optimum, density: Density) -> Optimum:
    """Add the problem `joint_mode`, if the optimum is one of effects and their scale."""
    if not possible_effects(density.layout):
        return optimum
    factor = optimum.cov_factor if optimum.is_trusted.all() and optimum.cov_factor.size else None
    found = joint_mode(density, optimum.objective, optimum.x, factor)
    return replace(optimum, problems=optimum.problems + found) if found else optimum


def _all_peaks(
    maximizer: Maximizer, method: str, n_random: int
) -> tuple[SearchResult, list[SearchResult]]:
    """Return the best result and all the results, from each start and from slices of the best."""
    objective = maximizer.objective
    first = _search(maximizer, objective.start, method)
    if first is None:
        start = repaired_start(objective, lambda x: _is_smooth(objective, x), "The fit")
        first = _search(maximizer, start, method, try_fast_path=False)
    if first is None:
        raise DataError(cannot_start(objective, "The fit"))
    others = (_search(maximizer, objective.coordinates(t), method) for t in objective.other_starts)
    found = [first, *filter(None, others)]
    best = functools.reduce(_better, found)
    for start in random_starts(objective, best, n_random) if n_random and best.x.size else ():
        if (peak := _from_random_start(maximizer, start, method, best)) is not None:
            found.append(peak)
            best = _better(best, peak)
    if not (best.x.size <= _MOST_FOR_NEWTON and is_worth_slicing(objective, first.was_easy)):
        return best, found
    for _ in range(_MOST_PEAK_ROUNDS if _NO_MAXIMUM.isdisjoint(best.faults) else 0):
        starts = starts_on_other_peaks(objective, best)
        peaks = [*filter(None, (_other_peak(maximizer, start, best) for start in starts))]
        found += peaks
        best, before = functools.reduce(_better, peaks, best), best
        if best is before:
            break
    return best, found


def _from_random_start(
    maximizer: Maximizer, start: Array, method: str, best: SearchResult
) -> SearchResult | None:
    if method == "newton" and _NO_MAXIMUM.isdisjoint(best.faults):
        return _other_peak(maximizer, start, best)
    with unless_refused():
        return _search(maximizer, start, method)
    return None


def _other_peak(maximizer: Maximizer, start: Array, best: SearchResult) -> SearchResult | None:
    """Search briefly from a start. Only a result that is above the best is worth a diagnosis."""
    with unless_refused():
        result = fast_path(maximizer, start, _MAX_LOG_STEP)
        result = result or maximizer.maximize(start, None, PROFILE_EVALUATIONS, _MAX_LOG_STEP)
        is_higher = result.status is not Status.BAD_START and result.value > best.value + 1e-3
        if (is_higher or result.cov_factor is not None) and not is_spike(
            maximizer.objective, result, best
        ):
            peak = diagnose(maximizer, result)
            return None if is_higher and _is_rounding(maximizer.objective, peak, best) else peak
    return None


def _is_rounding(objective: Objective, peak: SearchResult, best: SearchResult) -> bool:
    """Tell whether a peak that is no strict maximum owes its height to rounding error.

    Far out, a formula's value can be noise, or can lose a whole term that its derivative keeps.
    """
    if not peak.faults:
        return False
    # At one point alone, a step would pass for noise.
    noise = min(objective.noise(x) for x in (peak.x, peak.x + 1e-8 * (best.x - peak.x)))
    is_noise = peak.value - best.value < _NOISE_MARGIN * noise
    return is_noise or objective.self_check(peak.x) is not None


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
    if result.status is Status.BAD_START:
        return None
    result = diagnose(maximizer, result)
    if maximizer.objective.covariance_blocks and result.faults.keys() - _AT_MAXIMUM:
        with unless_refused():
            if (found := resumed_search(maximizer, result, _MAX_LOG_STEP)) is not None:
                return found
    return result


def _is_smooth(objective: Objective, x: Array) -> bool:
    is_cheap = x.size <= _MOST_FOR_NEWTON and not objective.has_costly_hessian
    parts = objective.dense_hessian(x) if is_cheap else objective.gradient(x)
    return all_finite(*parts)


def _better(first: SearchResult, second: SearchResult) -> SearchResult:
    """Choose a result. Any maximum beats a pole, which shifted families and mixtures all have."""
    is_maximum = [_NO_MAXIMUM.isdisjoint(each.faults) for each in (first, second)]
    if not all(is_maximum):
        return second if is_maximum[1] else first
    margin = -_SAME_VALUE if len(second.faults) < len(first.faults) else _SAME_VALUE
    return second if second.value - first.value > margin else first
