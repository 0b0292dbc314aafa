"""The profile log-density: the highest value that is possible at each value of one quantity."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.diagnose import diagnose
from probad.inference.intervals.constrained import FixedCoordinate, FixedQuantity
from probad.inference.intervals.folded import quick_maximum
from probad.inference.optimum import Optimum
from probad.inference.search.feasible_start import feasible_point
from probad.inference.search.maximizer import Maximizer, SearchResult
from probad.modeling.objective import Objective
from probad.modeling.transforms.parameterization import parameterize
from probad.optim.result import all_finite
from probad.optim.status import Status

_EVALUATIONS = 300
_MOST_PIVOTS = 4
_LONGEST_REPAIR = 30.0  # times a coordinate's size
_PIVOT_RESOLUTION = 1e-8
# Residuals of the constraint, relative to the target's distance from the estimate.
_EXACT, _COARSE = 1e-7, 1e-3
_OFF_BOUND = 1e-3  # of the way from a bound to the fit's start
_BEST_TO_WORST = (
    Status.CONVERGED,
    Status.UNBOUNDED,
    Status.NOT_CONVERGED,
    Status.BAD_START,
    Status.INFEASIBLE,
)


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """The maximum x under the constraint, which is `drop` below the fit's maximum.

    Attributes:
        status: `CONVERGED` if the drop is known. `BAD_START` if the data are impossible wherever
            the constraint was met, and `INFEASIBLE` if it was met nowhere.
        faults: Those of the maximum over the other coordinates.
        is_coarse: Whether rounding leaves the quantity a little off its target.
    """

    status: Status
    x: Array
    drop: float = math.inf
    faults: frozenset[Status] = frozenset()
    constrained: FixedCoordinate | None = None
    is_coarse: bool = False

    @property
    def is_found(self) -> bool:
        return self.status is Status.CONVERGED

    def noise(self) -> float:
        """Estimate the rounding error of the drop: that of the value, and that of x itself."""
        if self.constrained is None:
            return 0.0
        x = self.constrained.from_inner(self.x)
        of_x = np.abs(self.constrained.hessian(x)[2].diagonal()) * np.spacing(x) ** 2
        return self.constrained.noise(x) + float(np.nan_to_num(of_x, posinf=0).sum())


class Profile:
    """The profile of one coordinate, given by its index, or of any function of theta.

    Attributes:
        estimate: The quantity at the optimum.
        error: Its standard error given the entries at fault, which may be 0 or NaN.
        tangent: The derivative of the profile's x in the quantity, at the optimum.
    """

    @np.errstate(all="ignore")
    def __init__(self, optimum: Optimum, subject: int | Objective) -> None:
        self.optimum, self._objective, factor = optimum, optimum.objective, optimum.cov_factor
        self.maximum = ProfilePoint(Status.CONVERGED, optimum.x, 0.0)
        if isinstance(subject, Objective):
            self._quantity, self._coordinate = parameterize(subject, jacobian=False), None
            self.estimate, normal = self._quantity.gradient(optimum.x)
        else:
            self.estimate, normal = float(optimum.x[subject]), np.eye(1, optimum.x.size, subject)[0]
            self._coordinate = subject
        whitened = np.where(factor.any(axis=1), normal, 0.0) @ factor
        self.error = math.hypot(*whitened)
        self.tangent = factor @ (whitened / self.error) / self.error if self.error else 0 * normal

    def at(self, target: float, guesses: Sequence[Array]) -> ProfilePoint:
        """Maximise from the best of some guesses, of which the first is a point of the profile."""
        near = self._interior(guesses[0])
        lower, upper = self._objective.lower, self._objective.upper
        starts = [near, *(np.where((lower < x) & (x < upper), x, near) for x in guesses[1:])]
        best = ProfilePoint(Status.INFEASIBLE, near)
        for constrained in self._eliminations(target, starts[0]):
            best = _better(best, self._verified(self._maximize(constrained, starts), target))
            if best.is_found:
                # The choice of pivot may have caused these two.
                if not best.faults & {Status.SUPPORT_BOUNDARY, Status.KINK}:
                    break
                starts = [self._interior(best.x)]
        return best

    def _verified(self, point: ProfilePoint, target: float) -> ProfilePoint:
        """Check the constraint, since a search can go where the pivot has too few digits for it."""
        if self._coordinate is not None or not point.is_found:
            return point
        residual = abs(self._quantity.gradient(point.x)[0] - target) - 8 * math.ulp(target)
        distance = max(abs(target - self.estimate), self.error)
        if residual > _COARSE * distance:
            return replace(point, status=Status.NOT_CONVERGED)
        return replace(point, is_coarse=residual > _EXACT * distance)

    def _eliminations(self, target: float, near: Array) -> Iterator[FixedCoordinate]:
        """Yield the constrained objective for each pivot, by how freely it changes the quantity."""
        objective = self._objective
        if self._coordinate is not None:
            yield FixedCoordinate(objective, self._coordinate, target)
            return
        room = np.minimum(near - objective.lower, objective.upper - near)
        size = np.maximum(np.abs(near), np.abs(objective.start))
        size = np.where(np.isfinite(room), room, np.where(size > 0, np.maximum(size, 1.0), 1.0))
        scale = np.fmin(np.abs(objective.dense_hessian(near)[2].diagonal()) ** -0.5, size)
        # A pivot with few floats within its scale could not be set finely enough.
        fineness = np.minimum(_PIVOT_RESOLUTION * scale / np.abs(np.spacing(near)), 1.0)
        effects = np.nan_to_num(np.abs(self._quantity.gradient(near)[1]) * scale * fineness)
        for i in np.argsort(-effects, kind="stable")[:_MOST_PIVOTS].tolist():
            if effects[i] > 0:
                yield FixedQuantity(objective, i, target, self._quantity, near[i], scale[i])

    def _maximize(self, constrained: FixedCoordinate, guesses: list[Array]) -> ProfilePoint:
        maximizer, starts = Maximizer(constrained), [constrained.from_inner(x) for x in guesses]
        constrained.evaluate_batch(starts)
        values = [constrained.comparable_value(x) for x in starts]
        start, value = starts[np.argmax(values)], max(values)
        if (x := constrained.solve(start)) is None:
            return ProfilePoint(Status.INFEASIBLE, guesses[0])
        if value == math.inf:
            return ProfilePoint(Status.UNBOUNDED, x)
        if value == -math.inf:
            moved = _feasible_near(constrained, start) if start.size else None
            if moved is None:
                return ProfilePoint(Status.BAD_START, x)
            start = moved
        if not start.size:
            return ProfilePoint(Status.CONVERGED, x, self.optimum.logp - value)
        found = quick_maximum(constrained, start) if constrained.has_costly_hessian else None
        if found and (x := constrained.solve(found[0])) is not None:
            drop = self.optimum.logp - found[1]
            return ProfilePoint(Status.CONVERGED, x, drop, constrained=constrained)
        point = self._diagnosed(constrained, maximizer.maximize(start, None, _EVALUATIONS))
        if point.faults:  # from far out on a plateau, a search may not find its way back
            restarted = maximizer.maximize(constrained.start, None, _EVALUATIONS)
            if self.optimum.logp - restarted.value < point.drop - 1e-9:
                point = _better(point, self._diagnosed(constrained, restarted))
        return point

    def _diagnosed(self, constrained: FixedCoordinate, result: SearchResult) -> ProfilePoint:
        if result.status is not Status.BAD_START:
            result = diagnose(Maximizer(constrained), result)
            x, faults = constrained.solve(result.x), frozenset(result.faults)
            if x is not None and Status.UNBOUNDED in faults:
                return ProfilePoint(Status.UNBOUNDED, x, faults=faults)
            if x is not None and Status.NOT_CONVERGED not in faults:
                drop = self.optimum.logp - result.value
                return ProfilePoint(Status.CONVERGED, x, drop, faults, constrained)
        faults = frozenset([Status.NOT_CONVERGED])
        return ProfilePoint(Status.NOT_CONVERGED, self.optimum.x, faults=faults)

    def _interior(self, x: Array) -> Array:
        return self._objective.off_bounds(x, x + _OFF_BOUND * (self._objective.start - x))


def _feasible_near(constrained: FixedCoordinate, start: Array) -> Array | None:
    """Find a feasible start near this one.

    A point far away may be feasible through rounding alone. The endpoint search gets to distant
    points by short steps instead.
    """
    furthest = _LONGEST_REPAIR * np.maximum(np.abs(start) + np.abs(constrained.start), start == 0)

    def is_usable(x: Array) -> bool:
        is_near = (np.abs(x - start) <= furthest).all()
        return bool(is_near) and all_finite(*constrained.hessian(x))

    return feasible_point(constrained, start, is_usable)


def _better(first: ProfilePoint, second: ProfilePoint) -> ProfilePoint:
    return min(first, second, key=lambda p: (_BEST_TO_WORST.index(p.status), p.is_coarse, p.drop))
