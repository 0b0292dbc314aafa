"""The highest log-density at each value of one quantity."""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from probad.inference.ascent import Climber
from probad.inference.optimum import Optimum
from probad.inference.quantities import Quantity
from probad.inference.sections import CurvedSection, Section
from probad.inference.starting import repaired
from probad.inference.verdict import Fault, Verdict, examine
from probad.modeling.chart import chart_of
from probad.modeling.density import Density
from probad.optim.objective import Array, Status

_EVALUATIONS = 300
_MOST_PIVOTS = 4
_OFF_LIMIT = 1e-3  # of the way from a limit to the fit's start


class Outcome(enum.Enum):
    FOUND = enum.auto()
    IMPOSSIBLE = enum.auto()  # no point with this value was found at which the data can occur
    UNBOUNDED = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True, eq=False)
class Point:
    """`drop` is how far the profile is below the fit's maximum, and x is where it gets there."""

    outcome: Outcome
    x: Array
    drop: float = math.inf
    is_regular: bool = True  # whether x is a strict maximum over the other coordinates


class Profile:
    """Of a coordinate of the optimum's chart, given by its index, or of any other quantity.

    Attributes:
        estimate: The quantity at the optimum.
        error: Its standard error with whatever the fit held, which may be 0 or NaN.
    """

    @np.errstate(all="ignore")
    def __init__(self, optimum: Optimum, subject: int | Quantity) -> None:
        self.optimum, self._chart = optimum, optimum.chart
        self.top = Point(Outcome.FOUND, optimum.x, 0.0, not optimum.problems)
        if isinstance(subject, Quantity):
            self._quantity = chart_of(cast(Density, subject), jacobian=False)
            self.estimate, normal = self._quantity.gradient(optimum.x)
            self._coordinate = None
        else:
            self.estimate, normal = float(optimum.x[subject]), np.eye(1, optimum.x.size, subject)[0]
            self._coordinate = subject
        spread = np.where(optimum.root.any(axis=1), normal, 0.0) @ optimum.root
        self.error = math.hypot(*spread)
        # How the coordinates follow the quantity near the optimum.
        self.trend = optimum.root @ (spread / self.error) / self.error if self.error else 0 * normal

    def at(self, value: float, guesses: Sequence[Array]) -> Point:
        """Climb from the best guess. The first must be a point of the profile."""
        near = self._off_limits(guesses[0])
        lower, upper = self._chart.lower, self._chart.upper
        starts = [near, *(np.where((lower < x) & (x < upper), x, near) for x in guesses[1:])]
        best = Point(Outcome.IMPOSSIBLE, near)
        for section in self._sections(value, starts):
            best = _better(best, self._climb(section, starts))
            if best.outcome is Outcome.FOUND and best.is_regular:
                break
            if best.outcome is Outcome.FOUND:
                starts = [self._off_limits(best.x)]
        return best

    def noise(self, point: Point) -> float:
        """How much rounding error its drop has."""
        return Climber(self._chart).noise(point.x)

    def _sections(self, value: float, starts: list[Array]) -> Iterator[Section]:
        """For a quantity, pivots in order of how freely they can change it."""
        chart, near = self._chart, starts[0]
        if self._coordinate is not None:
            yield Section(chart, self._coordinate, value)
            return
        room = np.minimum(near - chart.lower, chart.upper - near)
        size = np.maximum(np.abs(near), np.abs(chart.start))
        size = np.where(np.isfinite(room), room, np.where(size > 0, np.maximum(size, 1.0), 1.0))
        reach = np.fmin(np.abs(chart.hessian(near)[2].diagonal()) ** -0.5, size)
        effects = np.nan_to_num(np.abs(self._quantity.gradient(near)[1]) * reach)
        for pivot in np.argsort(-effects, kind="stable")[:_MOST_PIVOTS].tolist():
            if effects[pivot] > 0:
                yield CurvedSection(chart, pivot, value, self._quantity, near[pivot])

    def _climb(self, section: Section, starts: list[Array]) -> Point:
        climber = Climber(section)
        ys = [x[section.kept] for x in starts]
        if not section.start.size:
            x, value = section.place(ys[0]), climber.value(ys[0])
            if x is None or value == -math.inf:
                return Point(Outcome.IMPOSSIBLE, starts[0])
            outcome = Outcome.UNBOUNDED if value == math.inf else Outcome.FOUND
            return Point(outcome, x, self.optimum.logp - value)
        start = max(ys, key=climber.value)
        if climber.value(start) == -math.inf:
            if section.place(start) is None:
                return Point(Outcome.IMPOSSIBLE, starts[0])
            moved = repaired(section, start, lambda y: _is_smooth(section, y))
            if moved is None:
                return Point(Outcome.IMPOSSIBLE, starts[0])
            start = moved
        point = self._summit(climber, section, start)
        if not point.is_regular:  # from far out on a plateau, a climb may not find its way back
            point = _better(point, self._summit(climber, section, section.start))
        return point

    def _summit(self, climber: Climber, section: Section, start: Array) -> Point:
        ascent = climber.ascend(start, evaluations=_EVALUATIONS)
        verdict = Verdict(ascent) if ascent.status is Status.BAD_START else examine(climber, ascent)
        top, faults = verdict.ascent, verdict.faults
        x = section.place(top.x)
        if x is None or top.status is Status.BAD_START or Fault.UNFINISHED in faults:
            return Point(Outcome.FAILED, self.optimum.x, is_regular=False)
        outcome = Outcome.UNBOUNDED if Fault.UNBOUNDED in faults else Outcome.FOUND
        return Point(outcome, x, self.optimum.logp - top.value, not faults)

    def _off_limits(self, x: Array) -> Array:
        """A climb cannot start on a limit, and is slow to leave one that it has all but reached."""
        chart = self._chart
        return np.where(
            (x == chart.lower) | (x == chart.upper), x + _OFF_LIMIT * (chart.start - x), x
        )


def _better(first: Point, second: Point) -> Point:
    order = [Outcome.FOUND, Outcome.UNBOUNDED, Outcome.FAILED, Outcome.IMPOSSIBLE]
    return min(first, second, key=lambda point: (order.index(point.outcome), point.drop))


def _is_smooth(section: Section, y: Array) -> bool:
    return all(np.isfinite(part).all() for part in section.hessian(y))
