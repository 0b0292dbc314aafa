"""The highest log-density at each value of one quantity."""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.diagnose import Fault, examine
from probad.inference.intervals.constrained import CurvedSection, Section
from probad.inference.intervals.quantities import Quantity
from probad.inference.optimum import Optimum
from probad.inference.search.feasible_start import repaired
from probad.inference.search.maximizer import Ascent, Climber
from probad.modeling.density import Density
from probad.modeling.transforms.parameterization import chart_of
from probad.optim.result import Status

_EVALUATIONS = 300
_MOST_PIVOTS = 4
_LONGEST_REPAIR = 30.0  # times a coordinate's size
_FINE = 1e-8
_EXACT, _COARSE = 1e-7, 1e-3  # misses of a value, beside its distance from the estimate
_OFF_LIMIT = 1e-3  # of the way from a limit to the fit's start


class Outcome(enum.IntEnum):
    """From best to worst."""

    FOUND = enum.auto()
    UNBOUNDED = enum.auto()
    FAILED = enum.auto()
    IMPOSSIBLE = enum.auto()  # no point with this value was found at which the data can occur
    OUT_OF_RANGE = enum.auto()  # nor any with this value at all


@dataclass(frozen=True, eq=False)
class Point:
    """`drop` is how far the profile is below the fit's maximum, and x is where it gets there."""

    outcome: Outcome
    x: Array
    drop: float = math.inf
    faults: frozenset[Fault] = frozenset()  # of the maximum over the other coordinates
    section: Section | None = None
    is_coarse: bool = False  # whether rounding leaves the quantity a little off its value

    def noise(self) -> float:
        """How much rounding error the drop has: that of the value, and that of x itself."""
        if self.section is None:
            return 0.0
        y = self.x[self.section.kept]
        graininess = np.abs(self.section.hessian(y)[2].diagonal()) * np.spacing(y) ** 2
        return Climber(self.section).noise(y) + float(np.nan_to_num(graininess, posinf=0).sum())


class Profile:
    """Of a coordinate of the optimum's chart, given by its index, or of any other quantity.

    Attributes:
        estimate: The quantity at the optimum.
        error: Its standard error with whatever the fit held, which may be 0 or NaN.
    """

    @np.errstate(all="ignore")
    def __init__(self, optimum: Optimum, subject: int | Quantity) -> None:
        self.optimum, self._chart = optimum, optimum.chart
        self.top = Point(Outcome.FOUND, optimum.x, 0.0)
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
        best = Point(Outcome.OUT_OF_RANGE, near)
        for section in self._sections(value, starts):
            best = _better(best, self._verified(self._climb(section, starts), value))
            if best.outcome is Outcome.FOUND:
                if not best.faults & {Fault.WALL, Fault.KINK}:  # which the pivot may have caused
                    break
                starts = [self._off_limits(best.x)]
        return best

    def _verified(self, point: Point, value: float) -> Point:
        """A climb can drift to where the pivot has too few digits left to keep the quantity."""
        if self._coordinate is not None or point.outcome is not Outcome.FOUND:
            return point
        miss = abs(self._quantity.gradient(point.x)[0] - value) - 8 * math.ulp(value)
        distance = max(abs(value - self.estimate), self.error)
        if miss > _COARSE * distance:
            return replace(point, outcome=Outcome.FAILED)
        return replace(point, is_coarse=miss > _EXACT * distance)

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
        # A pivot with few floats within its reach could not be set finely enough.
        fineness = np.minimum(_FINE * reach / np.abs(np.spacing(near)), 1.0)
        effects = np.nan_to_num(np.abs(self._quantity.gradient(near)[1]) * reach * fineness)
        for pivot in np.argsort(-effects, kind="stable")[:_MOST_PIVOTS].tolist():
            if effects[pivot] > 0:
                yield CurvedSection(chart, pivot, value, self._quantity, near[pivot], reach[pivot])

    def _climb(self, section: Section, starts: list[Array]) -> Point:
        climber = Climber(section)
        section.foresee(x[section.kept] for x in starts)
        heights = [climber.value(x[section.kept]) for x in starts]
        start, height = starts[np.argmax(heights)][section.kept], max(heights)
        if (x := section.place(start)) is None:
            return Point(Outcome.OUT_OF_RANGE, starts[0])
        if height == math.inf:
            return Point(Outcome.UNBOUNDED, x)
        if height == -math.inf:
            moved = _possible_near(section, start) if start.size else None
            if moved is None:
                return Point(Outcome.IMPOSSIBLE, x)
            start = moved
        if not start.size:
            return Point(Outcome.FOUND, x, self.optimum.logp - height)
        point = self._examined(climber, section, climber.ascend(start, evaluations=_EVALUATIONS))
        if point.faults:  # from far out on a plateau, a climb may not find its way back
            afresh = climber.ascend(section.start, evaluations=_EVALUATIONS)
            if self.optimum.logp - afresh.value < point.drop - 1e-9:
                point = _better(point, self._examined(climber, section, afresh))
        return point

    def _examined(self, climber: Climber, section: Section, ascent: Ascent) -> Point:
        if ascent.status is not Status.BAD_START:
            verdict = examine(climber, ascent)
            x, faults = section.place(verdict.ascent.x), frozenset(verdict.faults)
            if x is not None and Fault.UNBOUNDED in faults:
                return Point(Outcome.UNBOUNDED, x, faults=faults)
            if x is not None and Fault.UNFINISHED not in faults:
                drop = self.optimum.logp - verdict.ascent.value
                return Point(Outcome.FOUND, x, drop, faults, section)
        return Point(Outcome.FAILED, self.optimum.x, faults=frozenset([Fault.UNFINISHED]))

    def _off_limits(self, x: Array) -> Array:
        """A climb cannot start on a limit."""
        chart = self._chart
        return np.where(
            (x == chart.lower) | (x == chart.upper), x + _OFF_LIMIT * (chart.start - x), x
        )


def _possible_near(section: Section, start: Array) -> Array | None:
    """Not so far off that only rounding makes it possible. Short steps of a walk cover the rest."""
    furthest = _LONGEST_REPAIR * np.maximum(np.abs(start) + np.abs(section.start), start == 0)

    def is_usable(y: Array) -> bool:
        is_near = (np.abs(y - start) <= furthest).all()
        return bool(is_near) and all(np.isfinite(part).all() for part in section.hessian(y))

    return repaired(section, start, is_usable)


def _better(first: Point, second: Point) -> Point:
    return min(first, second, key=lambda point: (point.outcome, point.is_coarse, point.drop))
