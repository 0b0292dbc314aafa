"""Diagnosis of a search that ended without a strict maximum.

Coordinates are fixed until the rest have a strict maximum. The profile over the fixed ones then
tells a ridge from a supremum at infinity, and shows which other parameters move with them. If a
test finds a better point, the search goes on from there.
"""

import math
from dataclasses import replace

import numpy as np

from probad._typing import Array, Mask
from probad.inference.diagnosis.active_set import NEGLIGIBLE, ActiveSet
from probad.inference.diagnosis.identifiability import BetterPointFound, ProfileTests
from probad.inference.diagnosis.unboundedness import unbounded
from probad.inference.search.covariance import covariance_factor
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status

_RESTARTS = 6
# An entry lies on a ridge if it moves by this fraction of the fixed coordinate's own effect.
_ON_RIDGE = 1e-4
# In standard errors: an estimate or an error that changes less than this is unaffected.
_UNAFFECTED = 0.1


@np.errstate(all="ignore")
def diagnose(maximizer: Maximizer, result: SearchResult) -> SearchResult:
    """Return a strict maximum, or else a result whose `faults` say why there is none."""
    objective = maximizer.objective
    for _ in range(_RESTARTS):
        if result.cov_factor is not None:
            return result
        if (rising := unbounded(maximizer, result)).any():
            travelled = rising * (result.x - result.start)
            direction = objective.tangents(result.x, travelled[:, None])[:, 0]
            return replace(result, faults={Status.UNBOUNDED: direction != 0}, direction=direction)
        active = ActiveSet(maximizer, result)
        if active.result.cov_factor is None:
            break
        try:
            return _Classifier(maximizer, active, result).classify()
        except BetterPointFound as found:
            further = maximizer.maximize(found.x)
        if further.status is Status.BAD_START:
            break
        result = replace(further, path=result.path + further.path)
    if result.cov_factor is not None:
        return result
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


def _entries(objective: Objective, x: Array, coordinates: Mask) -> Mask:
    """Mark the entries of theta that depend on some coordinates."""
    return np.count_nonzero(objective.tangents(x, np.eye(x.size)[:, coordinates]), axis=1) > 0


class _Classifier:
    """Gives each coordinate of an active set its fault, along with the entries that follow it."""

    def __init__(self, maximizer: Maximizer, active: ActiveSet, search: SearchResult) -> None:
        self._objective, self._active, self._best = maximizer.objective, active, active.result
        self._has_stalled = search.status is Status.STALLED
        self._tests = ProfileTests(maximizer, active, search)
        self._faults: dict[Status, Mask] = {}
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
        if nonsmooth.any() or active.at_support.sum() > 1:
            tests.try_nelder_mead(nonsmooth | active.at_support)
        # A limiting model may well have a kink, as the step that is the limit of a logistic has.
        fault = Status.NO_FINITE_MLE if Status.NO_FINITE_MLE in self._faults else Status.KINK
        self._add(fault, _entries(self._objective, best.x, nonsmooth))
        return replace(best, faults=self._faults, direction=self._direction)

    def _explains_drift(self, drifting: Mask) -> bool:
        """Test the drifting coordinates together, and tell whether that found their fault."""
        cause, before = self._tests.along_drift(drifting)
        is_joint = self._active.collinear[drifting].any() or self._moves_free_coordinate(before)
        if cause is Status.NO_FINITE_MLE:
            self._add_divergence(drifting, before, self._tests.distance(drifting, before.x))
        elif cause is Status.NOT_IDENTIFIED and is_joint:
            self._add_ridge(before, drifting)
        elif cause is Status.KINK and not self._has_stalled:
            self._add_ridge(self._best, drifting)  # a smooth peak with no curvature, as of −x⁴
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

    def _add_divergence(self, fixed: Mask, before: SearchResult, distance: float) -> None:
        """Record each entry whose estimate or error differs from that a `distance` before."""
        objective, layout, best = self._objective, self._objective.layout, self._best
        errors, change = self._errors(best), objective.theta(best.x) - objective.theta(before.x)
        most = _UNAFFECTED * min(max(distance, 0.02), 1.0) * errors
        stays = np.maximum(abs(change), abs(errors - self._errors(before))) <= most
        self._direction = np.where(stays, self._direction, change)
        pinned = objective.at_constraint_boundary(best.x, np.where(fixed, best.x - before.x, 0.0))
        has_bound = np.isfinite(np.where(change < 0, layout.lower, layout.upper))
        if (stays | pinned | has_bound).all():
            self._add(Status.AT_BOUND, pinned | ~stays)
        else:
            self._add(Status.AT_BOUND, pinned)
            self._add(Status.NO_FINITE_MLE, ~stays)

    def _add_ridge(self, point: SearchResult, fixed: Mask) -> None:
        """Record each entry that changes along the ridge's tangent at a point."""
        factor, objective = point.cov_factor, self._objective
        if factor is None:
            entries = _entries(objective, point.x, np.ones_like(fixed))
        else:
            coupling = np.where(self._active.fixed[:, None], 0.0, point.hessian[:, fixed])
            tangent = np.eye(point.x.size)[:, fixed] + factor @ (factor.T @ coupling)
            effects = np.sqrt(np.abs(point.hessian.diagonal()[fixed]))
            moves = np.abs(objective.tangents(point.x, tangent))
            entries = (moves - _ON_RIDGE * np.outer(self._errors(point), effects)).max(axis=1) > 0
        self._add(Status.NOT_IDENTIFIED, entries)
