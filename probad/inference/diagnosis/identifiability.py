"""Tests of the profile over the active set, which tell why its coordinates have no maximum.

A profile that is flat on both sides shows `NOT_IDENTIFIED`, one that falls on one side only
`NO_FINITE_MLE`, and one that falls on both, though the Hessian showed no curvature, `KINK`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from probad._typing import Array, Mask
from probad.inference.diagnosis.active_set import NEGLIGIBLE, ActiveSet, typical_size
from probad.inference.search.maximizer import NOISY, PROFILE_EVALUATIONS, Maximizer, SearchResult
from probad.optim.status import Status

_SMALL_DROP = 100 * NEGLIGIBLE  # the least fall from the maximum that counts as one
_WORTH_RESTARTING = 0.01  # a gain along a profile that has shown no fall
_EXTRAPOLATION_STEPS = 12
_SCAN_STEPS = 24
_BISECTIONS = 60
_SHORT_DRIFT = 0.2  # of a coordinate's typical size
_WIDE_PLATEAU = 1.0  # likewise, on each side
_MOST_DERIVATIVE_FREE = 30  # coordinates


class BetterPointFound(Exception):
    """Raised by a test that finds a higher value at `x`, from which the search should go on."""

    def __init__(self, x: Array) -> None:
        self.x = x


class ProfileTests:
    """Tests around the maximum of the free coordinates. Any may raise `BetterPointFound`.

    `search` is the original search. Its drift is how far each coordinate went after the value
    had all but stopped rising. Drifts and offsets are in unconstrained coordinates.
    """

    def __init__(self, maximizer: Maximizer, active: ActiveSet, search: SearchResult) -> None:
        self._maximizer, self._active, self._search = maximizer, active, search
        self._objective, self._best = objective, best = maximizer.objective, active.result
        self._transform = objective.transform
        self._u = self._transform.unconstrain(best.x)
        self._derivative = self._transform.constrain(self._u).derivative
        self._size = typical_size(objective, self._u, best)
        self._noise = objective.noise(best.x)
        self._tolerance = NEGLIGIBLE + 10 * self._noise
        self._floor = best.value - _SMALL_DROP - self._tolerance
        below = [x for x, value in search.path if value < self._floor]
        earlier = self._transform.unconstrain(below[-1] if below else search.start)
        self._drift = np.nan_to_num(self._u - earlier, posinf=0.0, neginf=0.0)

    def has_drifted(self) -> Mask:
        """Mark the coordinates that were still moving when the value had all but stopped rising."""
        return np.abs(self._drift) > 1e-3 * self._size

    def distance(self, which: Mask, x: Array) -> float:
        """Return how far some coordinates of x are from the maximum, in their typical sizes."""
        return (np.abs(self._transform.unconstrain(x) - self._u) / self._size)[which].max()

    def try_leaving_boundaries(self) -> None:
        """Step off each boundary, since the gradient may point inwards once the rest adjust."""
        best, objective, active = self._best, self._objective, self._active
        inwards = np.where(best.x - objective.lower < objective.upper - best.x, 1, -1)
        is_pulled = active.at_bound & (inwards * best.gradient > 0)
        for index in np.flatnonzero(is_pulled | active.at_support):
            slope, curvature = best.gradient[index], abs(best.hessian[index, index])
            for fraction in (1.0, 0.03, 1e-3):
                x = best.x.copy()
                x[index] += fraction * slope / max(curvature, slope**2)
                self._try(x)

    def along_drift(self, which: Mask) -> tuple[Status, SearchResult]:
        """Classify the profile in the direction of the drift. Also returns a point just behind."""
        best = self._best
        earlier = self._profile(which, -1.0, best)
        depth = best.value - earlier.value
        if self._is_level(earlier):
            self._try(earlier.x)
            return Status.NOT_IDENTIFIED, earlier
        on_ridge = self._level_stretch(lambda t: self._profile(which, -t, best), earlier)
        if on_ridge is not None:
            return Status.NOT_IDENTIFIED, on_ridge
        highest = last = best
        for step in range(_EXTRAPOLATION_STEPS):
            previous, last = last, self._profile(which, 0.25 * (2 ** (step + 1) - 1), last)
            noise = 10 * self._objective.noise(last.x)
            if step and (last.cov_factor is None or noise > 0.1 * depth):
                break  # the formulas have lost their accuracy
            if last.value < highest.value - noise - min(0.1 * depth, _SMALL_DROP):
                self._try(highest.x)
                return Status.KINK, earlier
            if last.value > highest.value + noise and noise < 10 * NOISY:
                highest = last
            if step >= 2 and last.value - previous.value < NEGLIGIBLE + noise:
                break
        if highest.value > best.value + _WORTH_RESTARTING:
            raise BetterPointFound(self._objective.off_bounds(highest.x, self._search.x))
        is_short = (np.abs(self._drift) < _SHORT_DRIFT * self._size)[which].all()
        if is_short and highest.value - best.value < 1e-3 * NEGLIGIBLE:
            return Status.NOT_IDENTIFIED, best  # the fall behind it was the end of a ridge
        return Status.NO_FINITE_MLE, self._profile(which, -0.25, best)

    def settling(self, which: Mask, before: SearchResult) -> Mask:
        """Mark the entries of theta that tend to finite limits as coordinates near their bounds.

        `before` is the point behind the maximum that `along_drift` returned.
        """
        objective, best = self._objective, self._best
        bounds = np.where(best.x < before.x, objective.lower, objective.upper)
        shrinkage = ((best.x - bounds) / (before.x - bounds))[which].max()
        theta = objective.theta(best.x)
        if not shrinkage < 1:  # it is NaN without a bound
            return np.zeros(theta.size, dtype=bool)
        middle, first = (
            objective.theta(before.x),
            objective.theta(self._profile(which, -0.5, before).x),
        )
        return np.abs(theta - middle) < shrinkage**0.25 * np.abs(middle - first)

    def ridge_from_bound(self, one: Mask) -> SearchResult | None:
        """Return an interior point as high as the maximum, if a ridge only ends at this bound."""
        best, inwards = self._best, np.where(one, self._search.start - self._best.x, 0.0)
        if abs(best.gradient[one] @ inwards[one]) > _SMALL_DROP:
            return None

        def profile(fraction: float) -> SearchResult:
            return self._maximize(best.x + fraction * inwards)

        first = profile(1.0)
        return first if self._is_level(first) else self._level_stretch(profile, first)

    def on_both_sides(self, one: Mask) -> tuple[Status, SearchResult]:
        """Classify the profile from a short step to each side."""
        error = 1 / np.abs(self._derivative * np.sqrt(np.abs(self._best.hessian.diagonal())))
        length = np.clip(error, 0.05 * self._size, 0.5 * self._size)
        sides = [self._profile(one, side, self._best, length) for side in (-1.0, 1.0)]
        higher = max(sides, key=lambda each: each.value)
        self._try(higher.x)
        is_level = higher.value > self._best.value - self._tolerance
        return Status.NOT_IDENTIFIED if is_level else Status.KINK, self._best

    def scan(self, one: Mask) -> tuple[Status, SearchResult]:
        """Classify the value along one coordinate alone. Also returns a point towards its fall."""
        size = max(self._size[one][0], min(abs(self._u[one][0]), 1e3))
        falls = [fall for side in (-1, 1) if (fall := self._fall(one, side * size)) is not None]
        # A parameter that another's nearness to its bound makes idle still acts at its own ends.
        is_wide = len(falls) == 2 and min(map(abs, falls)) > _WIDE_PLATEAU * size
        if is_wide and self._active.at_bound.any():
            return Status.NOT_IDENTIFIED, self._best
        if len(falls) != 1:
            return Status.KINK if falls else Status.NOT_IDENTIFIED, self._best
        adjusted = self._profile(one, 1.0, self._best, np.array(falls))
        if self._is_level(adjusted):
            self._try(adjusted.x)
            return Status.NOT_IDENTIFIED, adjusted
        return Status.NO_FINITE_MLE, replace(self._best, x=self._moved(one, 0.1 * falls[0]))

    def try_nelder_mead(self, nonsmooth: Mask) -> None:
        """Search without derivatives, since an oblique kink or boundary blocks each coordinate."""
        from scipy.optimize import minimize

        factor, free = self._best.cov_factor, nonsmooth | ~self._active.fixed
        if factor is None or free.sum() > _MOST_DERIVATIVE_FREE:
            return
        errors = np.linalg.norm(factor, axis=1) / np.abs(self._derivative)
        units = np.where(nonsmooth, 0.01 * self._size, errors)[free]

        def point(z: Array) -> Array:
            offset = np.zeros(free.size)
            offset[free] = z * units
            return self._moved(free, offset)

        def loss(z: Array) -> float:
            return -self._objective.comparable_value(point(z))

        simplex = np.eye(units.size + 1, units.size, -1)
        options = {"initial_simplex": simplex, "adaptive": True, "xatol": 1e-7, "fatol": 1e-8}
        self._try(point(minimize(loss, simplex[0], method="Nelder-Mead", options=options).x))

    def _is_level(self, other: SearchResult) -> bool:
        return self._best.value - other.value < 1e-3 * NEGLIGIBLE + 10 * self._noise

    def _level_stretch(
        self, profile: Callable[[float], SearchResult], far: SearchResult
    ) -> SearchResult | None:
        """Return a level point, if the profile from the maximum (0) to `far` (1) is level at first.

        A profile that only tends to the maximum is still below it a little way before its fall.
        """
        level, fallen, depth = 0.0, 1.0, self._best.value - far.value
        for _ in range(_BISECTIONS):
            if depth < 30 * _SMALL_DROP:
                break
            middle = 0.5 * (level + fallen)
            if (drop := self._best.value - self._try(profile(middle).x)) < _SMALL_DROP:
                level = middle
            else:
                fallen, depth = middle, drop
        if not 1e4 * self._noise < depth < 30 * _SMALL_DROP:
            return None
        nearer = profile(0.9 * fallen)
        return nearer if self._is_level(nearer) else None

    def _fall(self, one: Mask, size: float) -> float | None:
        """Return the offset at which the value begins to fall, unless it loses accuracy first."""
        level, floor = 0.0, self._floor
        for step in range(_SCAN_STEPS):
            offset = size * 2.0 ** (step - 4)
            x = self._moved(one, offset)
            if (value := self._try(x)) >= floor:
                level = offset
            elif step and (value == -math.inf or value > floor - 10 * self._objective.noise(x)):
                return None
            else:
                break
        else:
            return None
        for _ in range(_BISECTIONS):  # a maximum may lie at the edge of the plateau
            if value > floor - _SMALL_DROP:
                break
            middle = 0.5 * (level + offset)
            if (found := self._try(self._moved(one, middle))) >= floor:
                level = middle
            else:
                offset, value = middle, found
        return offset

    def _profile(
        self, which: Mask, multiple: float, near: SearchResult, length: Array | None = None
    ) -> SearchResult:
        """Move some fixed coordinates by a multiple of their drift or `length`, and maximise."""
        offset = multiple * (self._drift if length is None else length)
        starts = [self._moved(which, offset, near.x)]
        if length is None:
            starts.append(self._moved(which | ~self._active.fixed, offset))
        start = max(starts, key=self._objective.comparable_value)
        found = self._maximize(start)
        is_infeasible = found.status is Status.BAD_START
        return replace(found, x=start, value=-math.inf) if is_infeasible else found

    def _maximize(self, start: Array) -> SearchResult:
        return self._maximizer.maximize(start, self._active.fixed, PROFILE_EVALUATIONS)

    def _moved(self, which: Mask, offset: Array | float, x: Array | None = None) -> Array:
        """Return x, by default the maximum, with some coordinates offset from the maximum's."""
        x = self._best.x if x is None else x
        return np.where(which, self._transform.constrain(self._u + offset).value, x)

    def _try(self, x: Array) -> float:
        """Return the value at x, or raise `BetterPointFound` if it is clearly above the maximum."""
        objective = self._objective
        if not ((objective.lower <= x) & (x <= objective.upper) & np.isfinite(x)).all():
            return -math.inf
        value = objective.comparable_value(x)
        gain = value - self._best.value - self._tolerance
        if 0 < gain < math.inf and gain > 10 * objective.noise(x):
            raise BetterPointFound(objective.off_bounds(x, self._search.x))
        return value
