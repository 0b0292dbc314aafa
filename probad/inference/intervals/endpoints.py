"""The endpoints of a profile interval, by bracketing and the secant method."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.inference.intervals.profile import Profile, ProfilePoint
from probad.optim.status import Status

_MOST_POINTS = 250
_TOLERANCE = 1e-8  # in √(2·drop), which counts standard errors
_CLOSED = 1e-11  # the width of a bracket, relative to its distance from the estimate
_CLOSED_ON_FAILURE = 1e-3
_SMALL_DROP = 1e-4  # the least difference from the fit's maximum that counts as one
_NOISY = 1e-4
# A profile has levelled off if, this many times its own size away, it drops by less than
# `_LEVEL` as the distance grows e-fold. `_NEARLY` serves where it can be followed no further.
_FAR, _LEVEL = 1e4, 1e-5
_NEARLY_FAR, _NEARLY_LEVEL = 10.0, 1e-2
_FURTHEST = 700.0  # in e-folds
_EFFECTIVELY_INFINITE = 1e150


class Endpoint(NamedTuple):
    """One end of an interval. `doubt` is a warning's text, to follow "The profile of x"."""

    value: float
    doubt: str = ""


class ProfileStep(NamedTuple):
    """A point of the profile, with its position `at` in an `EndpointSearch`."""

    at: float
    point: ProfilePoint

    @property
    def z(self) -> float:
        """The likelihood root √(2·drop), which is nearly linear in the quantity."""
        return math.sqrt(2 * max(self.point.drop, 0.0))


class EndpointSearch:
    """Follows a profile from the estimate to one `side`, ±1, towards a bound that may be infinite.

    Positions count units of `step` at first, and then e-folds of the distance from the estimate,
    or of the gap to a finite bound. `was_approaching` says that the fit itself was on its way to
    this bound. `inside` has the steps that are known to lie within the interval, in order.
    """

    def __init__(
        self, profile: Profile, side: int, bound: float, step: float, was_approaching: bool = False
    ) -> None:
        self._profile, self._side, self.bound = profile, side, bound
        self._room = abs(bound - profile.estimate)
        self._step, self._was_approaching = min(step, self._room), was_approaching
        self._size = max(step, abs(profile.estimate))
        self._transform = profile.optimum.objective.transform
        self.inside = [ProfileStep(0.0, profile.maximum)]

    def value(self, at: float) -> float:
        """Return the value of the quantity at a position."""
        distance = self._step * math.sinh(at)
        if distance > self._room:  # measure from the nearer end, to keep the digits
            return self.bound - self._side * self._room / (1 + distance / self._room)
        return self._profile.estimate + self._side * distance / (1 + distance / self._room)

    def evaluate(self, at: float, outer: ProfileStep | None = None) -> ProfileStep:
        """Evaluate the profile at a position beyond the last that is inside."""
        profile, inner, value = self._profile, self.inside[-1], self.value(at)
        guesses = [inner.point.x]
        if len(self.inside) == 1:
            guesses.append(inner.point.x + (value - profile.estimate) * profile.tangent)
        for other in (*self.inside[-2:-1], outer):
            if other is not None and other.point.is_found:
                guesses += self._interpolated(inner, other, at)
        point = profile.at(value, guesses)
        may_be_noisy = at > 3 or point.drop < -_SMALL_DROP or bool(point.faults)
        if point.is_found and may_be_noisy:
            noise = point.noise() - 1e-14 * abs(profile.optimum.logp)
            if noise > _NOISY + 1e-3 * max(point.drop, 0.0):
                point = ProfilePoint(Status.NOT_CONVERGED, point.x)
        return ProfileStep(at, point)

    @np.errstate(all="ignore")
    def solve(self, z: float) -> Endpoint:
        """Find where the likelihood root reaches z. Returns the bound if it never does."""
        rounding = 1e-15 * abs(self._profile.optimum.logp)
        outer: ProfileStep | None = None  # the nearest step that is not inside
        found, misses, gains = list(self.inside), 0, 0
        for _ in range(_MOST_POINTS):
            inner = self.inside[-1]
            if self._is_at_bound(outer):
                return Endpoint(self.bound)
            if outer is None:
                at = self._extrapolate(z)
            elif not outer.point.is_found and (end := self._end_at_breakdown(outer)):
                return end
            elif self._is_closed(outer) or (gains > 2 and not outer.point.is_found):
                at = outer.at  # it may have been a poor start that put this position outside
            elif outer.point.is_found:
                at = _within_bracket(inner, outer, found, z)
            else:
                at = inner.at + (outer.at - inner.at) * 0.5 ** (2 ** min(max(misses - 1, 0), 3))
            is_last_try = outer is not None and self._is_closed(outer)
            step = self.evaluate(at, None if outer is None or at == outer.at else outer)
            if step.point.is_found:
                if step.point.drop < -_SMALL_DROP - 10 * rounding:
                    return Endpoint(math.nan, self._only_local_maximum(step))
                if abs(step.z - z) < _TOLERANCE * z + rounding / z:
                    self.inside.append(step)
                    return Endpoint(self.value(at))
                found.append(step)
            if step.point.is_found and step.z < z:
                self.inside.append(step)
                outer = None if outer is None or at == outer.at else outer
                misses, gains = 0, 0 if outer is None else gains + 1
            elif is_last_try:
                return self._end_without_crossing(step.point.status)
            elif outer and _failed_at_boundary(inner, step, outer):
                return self._end_without_crossing(outer.point.status)
            else:
                outer, misses, gains = step, misses + 1, 0
        return self._end_without_crossing(Status.NOT_CONVERGED)

    def _extrapolate(self, z: float) -> float:
        """Aim for z, by steps so short that each point is a good start for the next."""
        inner = self.inside[-1]
        if len(self.inside) == 1:
            return math.asinh(min(0.5 * z, 1.0))
        before = self.inside[-2]
        longest = min(inner.at + max(1.0, 0.4 * inner.at), _FURTHEST)
        return longest if inner.z <= before.z else min(_secant(before, inner, z), longest)

    def _interpolated(self, inner: ProfileStep, other: ProfileStep, at: float) -> list[Array]:
        """Guess x from two points: linearly on the declared scale, and on the unconstrained one."""
        first, second, wanted = (self.value(each) for each in (inner.at, other.at, at))
        if first == second:
            return []
        fraction = (wanted - first) / (second - first)
        u, v = (self._transform.unconstrain(each.point.x) for each in (inner, other))
        in_u = self._transform.constrain(u + (at - inner.at) / (other.at - inner.at) * (v - u))
        return [inner.point.x + fraction * (other.point.x - inner.point.x), in_u.value]

    def _slope(self) -> float:
        """Return the drop for each e-fold, over the last one or so."""
        inner = self.inside[-1]
        before = [step for step in self.inside if step.at <= inner.at - 0.5]
        if not before:
            return math.inf
        return abs(inner.point.drop - before[-1].point.drop) / (inner.at - before[-1].at)

    def _has_gone(self, factor: float) -> bool:
        """Tell whether the last step is that many sizes away, or that much nearer the bound."""
        distance = self._step * math.sinh(self.inside[-1].at)
        return distance > factor * (self._size if math.isinf(self._room) else self._room)

    def _is_at_bound(self, outer: ProfileStep | None) -> bool:
        inner = self.inside[-1]
        if self._room == 0 or inner.at == _FURTHEST:
            return True
        value, is_far = self.value(inner.at), self._has_gone(_FAR)
        if value == self.bound or (self._side * value > _EFFECTIVELY_INFINITE and is_far):
            return True
        # Back from a diverged estimate, a profile is level for many powers of ten before it drops.
        is_informative = self._was_approaching or inner.point.drop > _SMALL_DROP
        return outer is None and is_informative and is_far and self._slope() < _LEVEL

    def _is_closed(self, outer: ProfileStep) -> bool:
        inner = self.inside[-1]
        has_failed = outer.point.status in (Status.NOT_CONVERGED, Status.UNBOUNDED)
        width = (_CLOSED_ON_FAILURE if has_failed else _CLOSED) * max(inner.at, 1e-2)
        first, second = self.value(inner.at), self.value(outer.at)
        return outer.at - inner.at < width or abs(second - first) <= 2 * math.ulp(first)

    def _end_at_breakdown(self, outer: ProfileStep) -> Endpoint | None:
        """Return the bound, if the formulas overflow only where the profile has levelled off."""
        inner = self.inside[-1]
        status, has_dropped = outer.point.status, inner.point.drop > _SMALL_DROP
        if status is Status.INFEASIBLE or (status is Status.UNBOUNDED and has_dropped):
            return None
        may_be_support = status is Status.BAD_START and math.isfinite(self._room)
        if self._was_approaching and not has_dropped and not may_be_support:
            return Endpoint(self.bound)
        is_far = self._has_gone(_NEARLY_FAR if math.isinf(self._room) else _FAR)
        if not (is_far and outer.at - inner.at < 1 and self._slope() < _NEARLY_LEVEL):
            return None
        if has_dropped:  # it has to be levelling off, and not just beginning to fall
            return Endpoint(self.bound) if self._slope() < 0.1 * inner.point.drop else None
        doubt = (
            f"is level as far as {self.value(inner.at):.6g}, and cannot be followed "
            "further. It is taken to have no end on that side"
        )
        return Endpoint(self.bound, doubt)

    def _end_without_crossing(self, beyond: Status) -> Endpoint:
        """Return the end where a bracket has closed, given the status just beyond it."""
        at = self.inside[-1].at
        value = self.value(at if at > _TOLERANCE else 0.0)
        if beyond is Status.UNBOUNDED:
            cause = "the likelihood has no maximum over the other parameters"
        elif beyond is Status.NOT_CONVERGED:
            cause = "the fit of the other parameters fails, or rounding error swamps it"
        else:
            return Endpoint(value)  # a jump, the boundary of the support, or the end of the range
        doubt = f"has not dropped enough at {value:.6g}, and beyond that {cause}. That end is NaN"
        return Endpoint(math.nan, doubt)

    def _only_local_maximum(self, step: ProfileStep) -> str:
        return (
            f"is higher at {self.value(step.at):.6g} than at the estimate, by "
            f"{-step.point.drop:.3g}, so the fit is only a local maximum and that end is NaN. Fit "
            "again with a start there, or keep the fit away from it with bounds"
        )


def _failed_at_boundary(inner: ProfileStep, step: ProfileStep, outer: ProfileStep) -> bool:
    """Tell whether a search failed only for being within rounding error of the infeasible."""
    is_infeasible = outer.point.status in (Status.BAD_START, Status.INFEASIBLE)
    is_narrow = outer.at - inner.at < 10 * _TOLERANCE
    return is_infeasible and is_narrow and step.point.status is Status.NOT_CONVERGED


def _secant(first: ProfileStep, second: ProfileStep, z: float) -> float:
    if first.z == second.z:
        return math.nan
    return second.at + (z - second.z) * (second.at - first.at) / (second.z - first.z)


def _within_bracket(
    inner: ProfileStep, outer: ProfileStep, found: list[ProfileStep], z: float
) -> float:
    """Take a secant step while that keeps halving the error, and otherwise bisect."""
    errors = [abs(step.z - z) for step in found]
    nearest = np.argsort(errors)[:2]
    at = _secant(found[nearest[1]], found[nearest[0]], z)
    is_gaining = len(found) < 4 or min(errors[-2:]) < 0.5 * min(errors[:-2])
    return at if is_gaining and inner.at < at < outer.at else 0.5 * (inner.at + outer.at)
