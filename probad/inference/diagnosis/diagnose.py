"""Diagnosis of a search that ended without a strict maximum.

Coordinates are fixed until the rest have a strict maximum. The profile over the fixed ones then
tells a ridge from a supremum at infinity, and shows which other parameters move with them. If a
test finds a better point, the search goes on from there.
"""

import math
from dataclasses import replace

import numpy as np

from probad._typing import Array, Mask
from probad.data.labels import parameter_of
from probad.inference.diagnosis.active_set import NEGLIGIBLE, ActiveSet, typical_size
from probad.inference.diagnosis.identifiability import BetterPointFound, ProfileTests
from probad.inference.diagnosis.unboundedness import out_of_range, unbounded
from probad.inference.search.change_points import best_steps, step_ranges
from probad.inference.search.covariance import covariance_factor
from probad.inference.search.edges import Edge
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer, SearchResult
from probad.inference.search.nested import maximize_nested
from probad.modeling.objective import Objective
from probad.modeling.regression.specification import coefficients_of
from probad.optim.status import Status

_RESTARTS = 6
# An entry lies on a ridge if it moves by this fraction of the fixed coordinate's own effect.
_ON_RIDGE = 1e-4
# In standard errors: an estimate or an error that changes less than this is unaffected.
_UNAFFECTED = 0.1
_NEARER_STEPS = 24  # towards a bound, each of which halves the gap
_MOST_NOISE = 1e-3  # the bound on the error in the value, on the way there


@np.errstate(all="ignore")
def diagnose(maximizer: Maximizer, result: SearchResult) -> SearchResult:
    """Return a strict maximum, or else a result whose `faults` say why there is none."""
    objective, active = maximizer.objective, None
    for _ in range(_RESTARTS):
        if result.cov_factor is not None:
            return result
        if (rising := unbounded(maximizer, result)).any():
            travelled = rising * (result.x - result.start)
            direction = objective.tangents(result.x, travelled[:, None])[:, 0]
            return replace(result, faults={Status.UNBOUNDED: direction != 0}, direction=direction)
        if (limit := _slow_limit(maximizer, result)) is not None:
            return limit
        active = ActiveSet(maximizer, result)
        if ranges := step_ranges(objective, active.result):
            return _at_best_steps(maximizer, active.result, ranges)
        try:
            if active.at_support.any() and _is_false_edge(objective, active, result.start):
                named = _entries(objective, result.x, active.at_support)
                return replace(active.result, faults={Status.ROUNDS_TO_ZERO: named})
            if active.result.cov_factor is None:
                break
            found = _Classifier(maximizer, active, result).classify()
            return (Status.KINK in found.faults and _along_valley(maximizer, active)) or found
        except BetterPointFound as better:
            further = maximizer.maximize(better.x)
        if further.status is Status.BAD_START:
            break
        result = replace(further, path=result.path + further.path)
    if result.cov_factor is not None:
        return result
    if active and (nested := _along_valley(maximizer, active)):
        return nested
    # Name the coordinates whose gradient has not vanished, or else all of them.
    is_sloped = result.gradient**2 > NEGLIGIBLE * np.abs(result.hessian.diagonal())
    named = _entries(objective, result.x, is_sloped if is_sloped.any() else ~is_sloped)
    return replace(result, faults={Status.NOT_CONVERGED: named})


def with_expected_information(objective: Objective, result: SearchResult) -> SearchResult:
    """Clear the fault of a kink that the family declares, if it is the only fault.

    The Hessian misses the curvature at a kink, such as that of a Laplace distribution's location,
    but the variance of the scores has it.
    """
    if result.faults.keys() != {Status.KINK}:
        return result
    declared = [parameter.name for parameter in objective.family_parameters if parameter.has_kink]
    declared += map(coefficients_of, list(declared))
    has_kink = np.isin(list(map(parameter_of, objective.layout.entry_names())), declared)
    if (result.faults[Status.KINK] & ~has_kink).any():
        return result
    if (information := objective.expected_information(result.x)) is None:
        return result
    tangents = objective.tangents(result.x, np.eye(result.x.size))
    replaced = np.count_nonzero(tangents[has_kink], axis=0) > 0
    hessian = np.where(replaced[:, None] | replaced, -information, result.hessian)
    factor, _ = covariance_factor(hessian)
    return result if factor is None else replace(result, cov_factor=factor, faults={})


def _at_best_steps(
    maximizer: Maximizer, result: SearchResult, ranges: dict[int, tuple[float, float]]
) -> SearchResult:
    """Maximise over coordinates in which the value changes by steps, and give them their fault."""
    best = best_steps(maximizer, result, ranges)
    stepped = _entries(maximizer.objective, best.x, np.isin(np.arange(best.x.size), list(ranges)))
    if best.cov_factor is None and unbounded(maximizer, best).any():
        return replace(best, faults={Status.NOT_CONVERGED: stepped})
    return replace(best, faults={Status.KINK: stepped})


def _slow_limit(maximizer: Maximizer, result: SearchResult) -> SearchResult | None:
    """Diagnose a value that nears its limit so slowly that it still rises where the floats end."""
    objective, transform = maximizer.objective, maximizer.objective.transform
    if not (one := out_of_range(maximizer, result)).any():
        return None
    path = np.array([x for x, _ in result.path])
    u = np.array([transform.unconstrain(x)[one].item() for x in path])
    halfway = path[np.abs(u - 0.5 * (u[0] + u[-1])).argmin()]
    before, best = (maximizer.maximize(x, one, PROFILE_EVALUATIONS) for x in (halfway, result.x))
    if before.cov_factor is None or not best.value > before.value + NEGLIGIBLE:
        return None
    errors = np.linalg.norm(objective.tangents(before.x, before.cov_factor), axis=1)
    change = objective.theta(best.x) - objective.theta(before.x)
    moves = np.abs(change) > _UNAFFECTED * errors
    return replace(best, faults={Status.NO_FINITE_MLE: moves}, direction=change * moves)


def _is_false_edge(objective: Objective, active: ActiveSet, start: Array) -> bool:
    """Tell whether rounding made the edge of the support at which a search stopped.

    Raises `BetterPointFound` if the value rises along the edge.
    """
    best, free = active.result, ~active.at_bound
    if not math.isfinite(best.value):
        return False
    edge = Edge(objective, best, start, free)
    if edge.is_rounding_error():
        return True
    if (active.fixed & free).sum() > 1:  # an edge that blocks only one coordinate is not oblique
        x, value = edge.highest_point()
        if value > best.value + NEGLIGIBLE + 10 * objective.noise(x):
            raise BetterPointFound(objective.off_bounds(x, start))
    return False


def _along_valley(maximizer: Maximizer, active: ActiveSet) -> SearchResult | None:
    """Return a strict maximum by a nested search, if only one coordinate is collinear."""
    one, best, objective = active.collinear, active.result, maximizer.objective
    if active.fixed.sum() != 1 or not one.any():
        return None
    size = typical_size(objective, objective.transform.unconstrain(best.x), best)[one].item()
    return maximize_nested(maximizer, best, one, size)


def _entries(objective: Objective, x: Array, coordinates: Mask) -> Mask:
    """Mark the entries of theta that depend on some coordinates."""
    return np.count_nonzero(objective.tangents(x, np.eye(x.size)[:, coordinates]), axis=1) > 0


class _Classifier:
    """Gives each coordinate of an active set its fault, along with the entries that follow it."""

    def __init__(self, maximizer: Maximizer, active: ActiveSet, search: SearchResult) -> None:
        self._objective, self._active, self._best = maximizer.objective, active, active.result
        self._maximizer, self._start = maximizer, search.start
        self._has_stalled = search.status is Status.STALLED
        self._tests = ProfileTests(maximizer, active, search)
        self._faults: dict[Status, Mask] = {}
        self._on_ridge, self._nearing_bound = np.zeros((2, search.x.size), dtype=bool)
        self._direction = np.zeros(self._objective.layout.start.size)

    def classify(self) -> SearchResult:
        active, tests, best = self._active, self._tests, self._best
        singles = np.eye(best.x.size, dtype=bool)
        tests.try_leaving_boundaries()
        for one in singles[active.at_bound]:
            if (on_ridge := tests.ridge_from_bound(one)) is not None:
                self._add_ridge(on_ridge, one)
            else:
                self._add(Status.AT_BOUND, _entries(self._objective, best.x, one))
        self._add(Status.SUPPORT_BOUNDARY, _entries(self._objective, best.x, active.at_support))

        remaining = active.flat | active.collinear
        if (drifting := remaining & tests.has_drifted()).any() and self._explains_drift(drifting):
            remaining &= ~drifting
        nonsmooth = np.zeros_like(remaining)
        for one in singles[remaining]:
            cause, beside = tests.scan(one) if active.flat[one][0] else tests.on_both_sides(one)
            if cause is Status.NO_FINITE_MLE:
                self._add_divergence(one, beside, 1.0)
            elif cause is Status.NOT_IDENTIFIED:
                self._add_ridge(beside, one)
            else:
                nonsmooth |= one
        if nonsmooth.any():
            tests.try_nelder_mead(nonsmooth | active.at_support)
        # A limiting model may well have a kink, as the step that is the limit of a logistic has.
        fault = Status.NO_FINITE_MLE if Status.NO_FINITE_MLE in self._faults else Status.KINK
        self._add(fault, _entries(self._objective, best.x, nonsmooth))
        if self._faults.keys() == {Status.AT_BOUND} and self._nearing_bound.any():
            best = self._nearer_to_bounds()
        redundant = self._count_redundant()
        return replace(best, faults=self._faults, direction=self._direction, redundant=redundant)

    def _nearer_to_bounds(self) -> SearchResult:
        """Move coordinates on towards their bounds, for as long as the value is accurate.

        The value can be so flat near a bound that a search stops well short of it.
        """
        objective, best, fixed = self._objective, self._best, self._active.fixed
        is_lower = best.x - objective.lower < objective.upper - best.x
        bounds = np.where(is_lower, objective.lower, objective.upper)
        which = self._nearing_bound & np.isfinite(bounds)
        for _ in range(_NEARER_STEPS if which.any() else 0):
            x = np.where(which, bounds + 0.5 * (best.x - bounds), best.x)
            nearer = self._maximizer.maximize(x, fixed, PROFILE_EVALUATIONS)
            noise = objective.noise(nearer.x)
            is_level = nearer.value > best.value - NEGLIGIBLE - 10 * noise
            if nearer.cov_factor is None or noise > _MOST_NOISE or not is_level:
                break
            # The errors are the same to many digits, and are more accurate further out.
            best = replace(best, x=nearer.x, value=max(best.value, nearer.value - 10 * noise))
        return best

    def _count_redundant(self) -> int:
        """Count the coordinates on ridges, but for those that only another's fault made idle.

        The position of an absent signal has no effect at the maximum, but it was searched over.
        """
        on_ridge, flat = self._on_ridge, self._active.flat
        if (on_ridge & flat).any() and len(self._faults) > 1:
            has_effect = self._objective.dense_hessian(self._start)[2].any(axis=0)
            on_ridge = on_ridge & ~(flat & has_effect)
        return int(on_ridge.sum())

    def _explains_drift(self, drifting: Mask) -> bool:
        """Test the drifting coordinates together, and tell whether that found their fault."""
        cause, before = self._tests.along_drift(drifting)
        is_joint = self._active.collinear[drifting].any() or self._moves_free_coordinate(before)
        if cause is Status.NO_FINITE_MLE:
            distance = self._tests.distance(drifting, before.x)
            self._add_divergence(drifting, before, distance, self._tests.settling(drifting, before))
        elif cause is Status.NOT_IDENTIFIED and is_joint:
            self._add_ridge(before, drifting)
        elif cause is Status.KINK and not self._has_stalled:
            self._add_ridge(self._best, drifting)  # a smooth peak with no curvature, as of −x⁴
            self._on_ridge &= ~drifting
        else:
            return False
        return True

    def _add(self, fault: Status, entries: Mask) -> None:
        """Record a fault for those of some entries that have none yet."""
        for earlier in self._faults.values():
            entries = entries & ~earlier
        if entries.any():
            self._faults[fault] = entries | self._faults.get(fault, False)

    def _errors(self, result: SearchResult) -> Array:
        if result.cov_factor is None:
            return np.full(self._direction.size, math.nan)
        return np.linalg.norm(self._objective.tangents(result.x, result.cov_factor), axis=1)

    def _moves_free_coordinate(self, other: SearchResult) -> bool:
        """Tell whether a free coordinate differs between the maximum and another profile point."""
        assert self._best.cov_factor is not None
        errors = np.linalg.norm(self._best.cov_factor, axis=1)
        is_apart = np.abs(self._best.x - other.x) > _UNAFFECTED * errors
        return bool((is_apart & ~self._active.fixed).any())

    def _add_divergence(
        self, fixed: Mask, before: SearchResult, distance: float, settles: Mask | bool = False
    ) -> None:
        """Record each entry whose estimate or error differs from that a `distance` before."""
        objective, layout, best = self._objective, self._objective.layout, self._best
        errors, change = self._errors(best), objective.theta(best.x) - objective.theta(before.x)
        most = _UNAFFECTED * min(max(distance, 0.02), 1.0) * errors
        stays = np.maximum(abs(change), abs(errors - self._errors(before))) <= most
        self._direction = np.where(stays, self._direction, change)
        pinned = objective.at_constraint_boundary(best.x, np.where(fixed, best.x - before.x, 0.0))
        has_bound = np.isfinite(np.where(change < 0, layout.lower, layout.upper))
        if (stays | pinned | has_bound | settles).all():
            self._add(Status.AT_BOUND, pinned | (~stays & has_bound))
            self._nearing_bound |= fixed
        else:
            self._add(Status.AT_BOUND, pinned)
            self._add(Status.NO_FINITE_MLE, ~stays)

    def _add_ridge(self, point: SearchResult, fixed: Mask) -> None:
        """Record each entry that changes along the ridge's tangent at a point."""
        factor, objective = point.cov_factor, self._objective
        self._on_ridge |= fixed
        if factor is None:
            entries = _entries(objective, point.x, np.ones_like(fixed))
        else:
            coupling = np.where(self._active.fixed[:, None], 0.0, point.hessian[:, fixed])
            tangent = np.eye(point.x.size)[:, fixed] + factor @ (factor.T @ coupling)
            effects = np.sqrt(np.abs(point.hessian.diagonal()[fixed]))
            moves = np.abs(objective.tangents(point.x, tangent))
            entries = (moves - _ON_RIDGE * np.outer(self._errors(point), effects)).max(axis=1) > 0
        self._add(Status.NOT_IDENTIFIED, entries)
