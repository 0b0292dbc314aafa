"""Walk along a profile to where it has dropped by a given amount."""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.inference.intervals.profile import Outcome, Point, Profile
from probad.optim.bounds import BoundsTransform

_MOST_POINTS = 250
_TOLERANCE = 1e-8  # in √(2·drop), which counts standard errors
_CLOSED = 1e-11  # of a bracket, beside its distance from the estimate
_CLOSED_ON_FAILURE = 1e-3
_HIGHER = 1e-4  # than the fit's maximum
_NOISY = 1e-4
# A profile has levelled off if, this many times its own size away, it drops by less than
# `_LEVEL` as the distance grows e-fold. `_NEARLY` serves where it can be followed no further.
_FAR, _LEVEL = 1e4, 1e-5
_NEARLY_FAR, _NEARLY_LEVEL = 10.0, 1e-2
_FURTHEST = 700.0  # in e-folds
_ENDLESS = 1e150


class End(NamedTuple):
    value: float
    doubt: str = ""  # what a warning should say, to follow "The profile of x"


class Stop(NamedTuple):
    at: float  # how far along the way
    point: Point

    @property
    def height(self) -> float:
        """√(2·drop), which is nearly linear in the quantity."""
        return math.sqrt(2 * max(self.point.drop, 0.0))


class Walk:
    """From the estimate to one `side`, ±1, towards a limit that may be infinite.

    Positions along the way count units of `step` at first, and then e-folds of the distance from
    the estimate, or of the gap to a finite limit. `heads_there` says that the fit itself was on
    its way to this limit.
    """

    def __init__(
        self, profile: Profile, side: int, limit: float, step: float, heads_there: bool = False
    ) -> None:
        self._profile, self._side, self.limit = profile, side, limit
        self._room = abs(limit - profile.estimate)
        self._step, self._heads_there = min(step, self._room), heads_there
        self._size = max(step, abs(profile.estimate))
        self._transform = BoundsTransform(profile.optimum.chart.lower, profile.optimum.chart.upper)
        self.inside = [Stop(0.0, profile.top)]  # in order

    def value(self, at: float) -> float:
        distance = self._step * math.sinh(at)
        if distance > self._room:  # measure from the nearer end, to keep the digits
            return self.limit - self._side * self._room / (1 + distance / self._room)
        return self._profile.estimate + self._side * distance / (1 + distance / self._room)

    def visit(self, at: float, outer: Stop | None = None) -> Stop:
        """The profile at a position beyond the last that is inside."""
        inner, value = self.inside[-1], self.value(at)
        guesses = [inner.point.x]
        if len(self.inside) == 1:
            guesses.append(inner.point.x + (value - self._profile.estimate) * self._profile.trend)
        for other in (*self.inside[-2:-1], outer):
            if other is not None and other.point.outcome is Outcome.FOUND:
                guesses += self._in_line(inner, other, at)
        point = self._profile.at(value, guesses)
        is_suspect = at > 3 or point.drop < -_HIGHER or bool(point.faults)
        if point.outcome is Outcome.FOUND and is_suspect:
            noise = point.noise() - 1e-14 * abs(self._profile.optimum.logp)
            if noise > _NOISY + 1e-3 * max(point.drop, 0.0):
                point = Point(Outcome.FAILED, point.x)
        return Stop(at, point)

    @np.errstate(all="ignore")
    def end(self, goal: float) -> End:
        """Where √(2·drop) reaches `goal`, or the limit if it never does."""
        rounding = 1e-15 * abs(self._profile.optimum.logp)
        outer: Stop | None = None  # the nearest position that is not inside
        sound, misses, gains = list(self.inside), 0, 0
        for _ in range(_MOST_POINTS):
            inner = self.inside[-1]
            if self._is_at_limit(outer):
                return End(self.limit)
            if outer is None:
                at = self._onward(goal)
            elif outer.point.outcome is not Outcome.FOUND and (end := self._given_out(outer)):
                return end
            elif self._is_closed(outer) or (gains > 2 and outer.point.outcome is not Outcome.FOUND):
                at = outer.at  # it may have been a poor start that put this position outside
            elif outer.point.outcome is Outcome.FOUND:
                at = _between(inner, outer, sound, goal)
            else:
                at = inner.at + (outer.at - inner.at) * 0.5 ** (2 ** min(max(misses - 1, 0), 3))
            is_last_try = outer is not None and self._is_closed(outer)
            stop = self.visit(at, None if outer is None or at == outer.at else outer)
            if stop.point.outcome is Outcome.FOUND:
                if stop.point.drop < -_HIGHER - 10 * rounding:
                    return End(math.nan, self._higher(stop))
                if abs(stop.height - goal) < _TOLERANCE * goal + rounding / goal:
                    self.inside.append(stop)
                    return End(self.value(at))
                sound.append(stop)
            if stop.point.outcome is Outcome.FOUND and stop.height < goal:
                self.inside.append(stop)
                outer = None if outer is None or at == outer.at else outer
                misses, gains = 0, 0 if outer is None else gains + 1
            elif is_last_try:
                return self._blocked(stop)
            elif outer and _is_within_edge(inner, stop, outer):
                return self._blocked(outer)
            else:
                outer, misses, gains = stop, misses + 1, 0
        return self._blocked(Stop(self.inside[-1].at, Point(Outcome.FAILED, self._profile.top.x)))

    def _onward(self, goal: float) -> float:
        """Aim for the goal, by steps so short that each point is a good start for the next."""
        inner = self.inside[-1]
        if len(self.inside) == 1:
            return math.asinh(min(0.5 * goal, 1.0))
        before = self.inside[-2]
        longest = min(inner.at + max(1.0, 0.4 * inner.at), _FURTHEST)
        if inner.height <= before.height:
            return longest
        return min(_secant(before, inner, goal), longest)

    def _in_line(self, inner: Stop, other: Stop, at: float) -> list[Array]:
        """Guesses at x from two points: on the declared scale, and on the unconstrained one."""
        first, second, wanted = (self.value(each) for each in (inner.at, other.at, at))
        if first == second:
            return []
        share = (wanted - first) / (second - first)
        u, v = (self._transform.unconstrain(each.point.x) for each in (inner, other))
        bent = self._transform.constrain(u + (at - inner.at) / (other.at - inner.at) * (v - u))
        return [inner.point.x + share * (other.point.x - inner.point.x), bent.theta]

    def _slope(self) -> float:
        """The drop for each e-fold, over the last one or so."""
        inner = self.inside[-1]
        before = [stop for stop in self.inside if stop.at <= inner.at - 0.5]
        if not before:
            return math.inf
        return abs(inner.point.drop - before[-1].point.drop) / (inner.at - before[-1].at)

    def _has_gone(self, factor: float) -> bool:
        """Whether the walk is that many times its own size away, or that much nearer its limit."""
        distance = self._step * math.sinh(self.inside[-1].at)
        return distance > factor * (self._size if math.isinf(self._room) else self._room)

    def _is_at_limit(self, outer: Stop | None) -> bool:
        inner = self.inside[-1]
        if self._room == 0 or inner.at == _FURTHEST:
            return True
        value = self.value(inner.at)
        if value == self.limit or (self._side * value > _ENDLESS and self._has_gone(_FAR)):
            return True
        # Back from a runaway, a profile is level for many powers of ten before it begins to drop.
        is_telling = self._heads_there or inner.point.drop > _HIGHER
        return outer is None and is_telling and self._has_gone(_FAR) and self._slope() < _LEVEL

    def _is_closed(self, outer: Stop) -> bool:
        inner = self.inside[-1]
        has_failed = outer.point.outcome in (Outcome.FAILED, Outcome.UNBOUNDED)
        width = (_CLOSED_ON_FAILURE if has_failed else _CLOSED) * max(inner.at, 1e-2)
        first, second = self.value(inner.at), self.value(outer.at)
        return outer.at - inner.at < width or abs(second - first) <= 2 * math.ulp(first)

    def _given_out(self, outer: Stop) -> End | None:
        """The limit, if the formulas overflow only where the profile has levelled off."""
        inner = self.inside[-1]
        outcome, has_dropped = outer.point.outcome, inner.point.drop > _HIGHER
        if outcome is Outcome.OUT_OF_RANGE or (outcome is Outcome.UNBOUNDED and has_dropped):
            return None
        may_be_edge = outcome is Outcome.IMPOSSIBLE and math.isfinite(self._room)
        if self._heads_there and not has_dropped and not may_be_edge:
            return End(self.limit)
        is_far = self._has_gone(_NEARLY_FAR if math.isinf(self._room) else _FAR)
        if not (is_far and outer.at - inner.at < 1 and self._slope() < _NEARLY_LEVEL):
            return None
        if has_dropped:  # it has to be easing off, and not just setting out
            return End(self.limit) if self._slope() < 0.1 * inner.point.drop else None
        doubt = (
            f"is level as far as {self.value(inner.at):.6g}, and cannot be followed "
            "further. It is taken to have no end on that side"
        )
        return End(self.limit, doubt)

    def _blocked(self, outer: Stop) -> End:
        """The end where a bracket has closed without a crossing."""
        at = self.inside[-1].at
        value = self.value(at if at > _TOLERANCE else 0.0)
        if outer.point.outcome not in (Outcome.UNBOUNDED, Outcome.FAILED):
            return End(value)  # a jump, the edge of the support, or the end of the range
        if outer.point.outcome is Outcome.UNBOUNDED:
            cause = "the likelihood has no maximum over the other parameters"
        else:
            cause = "the fit of the other parameters fails, or rounding error swamps it"
        doubt = f"has not dropped enough at {value:.6g}, and beyond that {cause}. That end is NaN"
        return End(math.nan, doubt)

    def _higher(self, stop: Stop) -> str:
        return (
            f"is higher at {self.value(stop.at):.6g} than at the estimate, by "
            f"{-stop.point.drop:.3g}, so the fit is only a local maximum and that end is NaN. Fit "
            "again with a start there, or keep the fit away from it with bounds"
        )


def _is_within_edge(inner: Stop, stop: Stop, outer: Stop) -> bool:
    """Whether a fit failed only for being within rounding error of where there can be none."""
    is_edge = outer.point.outcome >= Outcome.IMPOSSIBLE and outer.at - inner.at < 10 * _TOLERANCE
    return is_edge and stop.point.outcome is Outcome.FAILED


def _secant(first: Stop, second: Stop, goal: float) -> float:
    if first.height == second.height:
        return math.nan
    return second.at + (goal - second.height) * (second.at - first.at) / (
        second.height - first.height
    )


def _between(inner: Stop, outer: Stop, sound: list[Stop], goal: float) -> float:
    """The secant method while it keeps halving the error, and otherwise bisection."""
    errors = [abs(stop.height - goal) for stop in sound]
    nearest = np.argsort(errors)[:2]
    at = _secant(sound[nearest[1]], sound[nearest[0]], goal)
    is_gaining = len(sound) < 4 or min(errors[-2:]) < 0.5 * min(errors[:-2])
    return at if is_gaining and inner.at < at < outer.at else 0.5 * (inner.at + outer.at)
