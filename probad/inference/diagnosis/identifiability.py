"""Look around the top of a climb, along the coordinates that are held there."""

import enum
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.active_set import NEGLIGIBLE, own_size
from probad.inference.search.maximizer import NOISY, PROFILE_EVALUATIONS, Ascent, Climber, Mask
from probad.optim.bounds import BoundsTransform
from probad.optim.result import Status

_EARLIER = 100 * NEGLIGIBLE  # how far below the top the climb is taken up again
_WORTH_A_CLIMB = 0.01  # a gain on a walk that has found no fall
_WALK_STEPS = 12
_SCAN_STEPS = 24
_BISECTIONS = 60
_SHORT_JOURNEY = 0.2  # of a coordinate's own size
_MOST_DIRECT = 30  # coordinates in a search without derivatives


class Shape(enum.Enum):
    FLAT = enum.auto()
    LEVELS_OFF = enum.auto()  # it falls on one side only
    PEAK = enum.auto()


class HigherGround(Exception):
    def __init__(self, x: Array) -> None:
        self.x = x


class Probes:
    """Any of them raises `HigherGround` if it finds some. Offsets are in unconstrained units."""

    def __init__(self, climber: Climber, top: Ascent, held: Mask, climb: Ascent) -> None:
        self._climber, self._top, self._held, self._climb = climber, top, held, climb
        self._transform = BoundsTransform(climber.chart.lower, climber.chart.upper)
        self._u = self._transform.unconstrain(top.x)
        self._size = own_size(climber, self._u, top)
        self._noise = climber.noise(top.x)
        self._tolerance = NEGLIGIBLE + 10 * self._noise
        below = [x for x, value in climb.path if value < top.value - _EARLIER - self._tolerance]
        earlier = self._transform.unconstrain(below[-1] if below else climb.path[0][0])
        self._journey = np.nan_to_num(self._u - earlier, posinf=0.0, neginf=0.0)

    def moved(self, which: Mask, offset: Array | float, x: Array | None = None) -> Array:
        x = self._top.x if x is None else x
        return np.where(which, self._transform.constrain(self._u + offset).theta, x)

    def has_moved(self) -> Mask:
        """The coordinates that were still moving when the value had all but stopped rising."""
        return np.abs(self._journey) > 1e-3 * self._size

    def distance(self, which: Mask, x: Array) -> float:
        """How far from the top some coordinates are at x, in their own sizes."""
        return (np.abs(self._transform.unconstrain(x) - self._u) / self._size)[which].max()

    def leave_limits(self, bounds: Mask, walls: Mask) -> None:
        """Once the others have adjusted, a slope may lead away from a limit again."""
        top, chart = self._top, self._climber.chart
        is_pulled = np.where(top.x - chart.lower < chart.upper - top.x, 1, -1) * top.gradient > 0
        for index in np.flatnonzero((bounds & is_pulled) | walls):
            slope, curvature = top.gradient[index], abs(top.hessian[index, index])
            for share in (1.0, 0.03, 1e-3):
                x = top.x.copy()
                x[index] += share * slope / max(curvature, slope**2)
                self._rise_to(x)

    def follow_path(self, which: Mask) -> tuple[Shape, Ascent]:
        """The shape of the profile where the climb was heading, and the profile just before."""
        earlier = self._profile(which, -1.0, self._top)
        depth = self._top.value - earlier.value
        if self._is_level(earlier):
            self._rise_to(earlier.x)
            return Shape.FLAT, earlier
        on_ridge = self._level_stretch(lambda t: self._profile(which, -t, self._top), earlier)
        if on_ridge is not None:
            return Shape.FLAT, on_ridge
        best = last = self._top
        for step in range(_WALK_STEPS):
            previous, last = last, self._profile(which, 0.25 * (2 ** (step + 1) - 1), last)
            noise = 10 * self._climber.noise(last.x)
            gain = last.value - previous.value
            if step and (last.root is None or noise > 0.1 * depth):
                break  # the formulas give out
            if last.value < best.value - noise - min(0.1 * depth, _EARLIER):
                self._rise_to(best.x)
                return Shape.PEAK, earlier
            best = last if last.value > best.value + noise and noise < 10 * NOISY else best
            if step >= 2 and gain < NEGLIGIBLE + noise:
                break
        if best.value > self._top.value + _WORTH_A_CLIMB:
            raise HigherGround(self._inside(best.x))
        is_short = (np.abs(self._journey) < _SHORT_JOURNEY * self._size)[which].all()
        if is_short and best.value - self._top.value < 1e-3 * NEGLIGIBLE:
            return Shape.FLAT, self._top  # the fall behind it was the end of a ridge
        return Shape.LEVELS_OFF, self._profile(which, -0.25, self._top)

    def ridge_from_limit(self, one: Mask) -> Ascent | None:
        """A point inside that is as high as the top, if a level ridge only ends at this limit."""
        top, way = self._top, np.where(one, self._climb.path[0][0] - self._top.x, 0.0)
        if abs(top.gradient[one] @ way[one]) > _EARLIER:
            return None

        def profile(share: float) -> Ascent:
            return self._climber.ascend(top.x + share * way, self._held, PROFILE_EVALUATIONS)

        first = profile(1.0)
        return first if self._is_level(first) else self._level_stretch(profile, first)

    def cross_ridge(self, one: Mask) -> tuple[Shape, Ascent]:
        """The shape of the profile a short way to each side."""
        slope = self._transform.constrain(self._u).scale(np.ones(one.size))
        error = 1 / np.abs(slope * np.sqrt(np.abs(self._top.hessian.diagonal())))
        length = np.clip(error, 0.05 * self._size, 0.5 * self._size)
        sides = [self._profile(one, side, self._top, length) for side in (-1.0, 1.0)]
        best = max(sides, key=lambda each: each.value)
        self._rise_to(best.x)
        return (
            Shape.FLAT if best.value > self._top.value - self._tolerance else Shape.PEAK,
            self._top,
        )

    def scan(self, one: Mask) -> tuple[Shape, Ascent]:
        """The shape along one coordinate alone, and a point towards the side where it falls."""
        size = max(self._size[one][0], min(abs(self._u[one][0]), 1e3))
        falls = [fall for side in (-1, 1) if (fall := self._fall(one, side * size)) is not None]
        if len(falls) != 1:
            return Shape.PEAK if falls else Shape.FLAT, self._top
        adjusted = self._profile(one, 1.0, self._top, np.array(falls))
        if self._is_level(adjusted):
            self._rise_to(adjusted.x)
            return Shape.FLAT, adjusted
        return Shape.LEVELS_OFF, replace(self._top, x=self.moved(one, 0.1 * falls[0]))

    def search_directly(self, rough: Mask) -> None:
        """A ridge of kinks or a slanting wall can stop every move of one coordinate."""
        from scipy.optimize import minimize

        top, free = self._top, rough | ~self._held
        if top.root is None or free.sum() > _MOST_DIRECT:
            return
        slope = self._transform.constrain(self._u).scale(np.ones(free.size))
        errors = np.linalg.norm(top.root, axis=1) / np.abs(slope)
        units = np.where(rough, 0.01 * self._size, errors)[free]

        def point(z: Array) -> Array:
            offset = np.zeros(free.size)
            offset[free] = z * units
            return self.moved(free, offset)

        simplex = np.eye(units.size + 1, units.size, -1)
        options = {"initial_simplex": simplex, "adaptive": True, "xatol": 1e-7, "fatol": 1e-8}
        found = minimize(
            lambda z: -self._climber.value(point(z)), simplex[0], (), "Nelder-Mead", options=options
        )
        self._rise_to(point(found.x))

    def _is_level(self, other: Ascent) -> bool:
        return self._top.value - other.value < 1e-3 * NEGLIGIBLE + 10 * self._noise

    def _level_stretch(self, profile: Callable[[float], Ascent], far: Ascent) -> Ascent | None:
        """A level point, if the profile from the top (0) to `far` (1) is level and then breaks off.

        One that only tends to the top's height is still below it a little way up from its fall.
        """
        level, fallen, depth = 0.0, 1.0, self._top.value - far.value
        for _ in range(_BISECTIONS):
            if depth < 30 * _EARLIER:
                break
            middle = 0.5 * (level + fallen)
            below = self._top.value - self._rise_to(profile(middle).x)
            level, fallen, depth = (
                (middle, fallen, depth) if below < _EARLIER else (level, middle, below)
            )
        if not 1e4 * self._noise < depth < 30 * _EARLIER:
            return None
        nearer = profile(0.9 * fallen)
        return nearer if self._is_level(nearer) else None

    def _fall(self, one: Mask, size: float) -> float | None:
        """The offset at which the value begins to fall, unless its formulas give out first."""
        level, floor = 0.0, self._top.value - _EARLIER - self._tolerance
        for step in range(_SCAN_STEPS):
            offset = size * 2.0 ** (step - 4)
            x = self.moved(one, offset)
            if (value := self._rise_to(x)) >= floor:
                level = offset
            elif step and (value == -math.inf or value > floor - 10 * self._climber.noise(x)):
                return None
            else:
                break
        else:
            return None
        for _ in range(_BISECTIONS):  # a maximum may lie at the edge of the plateau
            if value > floor - _EARLIER:
                break
            middle = 0.5 * (level + offset)
            if (found := self._rise_to(self.moved(one, middle))) >= floor:
                level = middle
            else:
                offset, value = middle, found
        return offset

    def _profile(
        self, which: Mask, share: float, near: Ascent, length: Array | None = None
    ) -> Ascent:
        """Move some held coordinates by a share of their journey, and let the free ones adjust."""
        offset = share * (self._journey if length is None else length)
        starts = [self.moved(which, offset, near.x), self.moved(which | ~self._held, offset)]
        start = max(starts[: 2 if length is None else 1], key=self._climber.value)
        found = self._climber.ascend(start, self._held, PROFILE_EVALUATIONS)
        if found.status is Status.BAD_START:
            return Ascent(found.status, start, -math.inf, found.gradient, found.hessian, None, [])
        return found

    def _rise_to(self, x: Array) -> float:
        """The value at x, unless that is higher ground."""
        chart = self._climber.chart
        if not ((chart.lower <= x) & (x <= chart.upper) & np.isfinite(x)).all():
            return -math.inf
        value = self._climber.value(x)
        gain = value - self._top.value - self._tolerance
        if 0 < gain < math.inf and gain > 10 * self._climber.noise(x):
            raise HigherGround(self._inside(x))
        return value

    def _inside(self, x: Array) -> Array:
        """A climb cannot start on a limit."""
        chart = self._climber.chart
        return np.where((x == chart.lower) | (x == chart.upper), self._climb.x, x)
