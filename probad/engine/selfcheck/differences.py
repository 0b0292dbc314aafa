"""The comparison of a derivative with finite differences, along one direction.

It prefers a missed error to a false alarm. A mismatch needs a plateau: successive step sizes whose
differences agree with each other, from both sides, and not with the derivative. If finer steps
give another slope, that one is the function's own, unless it ends at a jump. A jump shows that it
belongs to a guarded limit, or to one piece of the step function that bisection or rounding gives.
"""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from probad.engine.runtime.exceptions import is_from_compiled_code
from probad.errors import CompileError

# With a round ratio, differences that are all rounding error could agree with each other.
_RATIO = 1 + math.e
_STEPS = [4e-3 / _RATIO**k for k in range(1, 24)]
# These go up to 30% from the point, where the user's loops may not end, so they are a last resort.
_LONG_STEPS = [4e-3 * _RATIO**k for k in (2, 1, 0)]
_LONGER = {b: a for a, b in itertools.pairwise([_RATIO * _LONG_STEPS[0], *_LONG_STEPS, *_STEPS])}
_AGREEMENT = {1: 1e-4, 2: 1e-3}  # relative, for each order
_ROUNDING = 8 * sys.float_info.epsilon
_MARGIN = 100  # a mismatch must be this much larger than all that could explain it
_PLATEAU = 3  # step sizes that must agree on it
_LEAST_JUMP = 1e-4  # as a fraction of the mismatch, since one row of thousands may jump alone
_NEGLIGIBLE_ERRORS = 1e-3  # the shift in a maximum that does not matter, in standard errors


class LineFunction(NamedTuple):
    """A function of the step along a direction, with its compiled derivatives at 0.

    `replay` makes the same call in Python, where the lines that run can be traced. `value` is the
    value at 0, if it is known.
    """

    value_at: Callable[[float], float]
    first: float | None
    second: float | None = None
    replay: Callable[[float], object] | None = None
    value: float | None = None


class Mismatch(NamedTuple):
    """A compiled derivative, and what finite differences give instead down to some step."""

    order: int
    compiled: float
    found: float
    step: float
    has_jump: bool


class MismatchError(CompileError):
    """Finite differences contradict a derivative."""


class _Estimate(NamedTuple):
    step: float
    derivative: float
    noise: float  # a bound on its rounding error
    asymmetry: float  # how much the two sides differ, beyond what a smooth function would
    tolerance: float  # the difference from the compiled derivative that counts as none


class Values:
    """The changes in a line function's value, each computed once. Outside the domain they are NaN.

    If one-sided, it is never evaluated at a negative step, and is continued as an odd function.
    """

    def __init__(self, along_line: LineFunction, is_one_sided: bool) -> None:
        self._value_at, self._is_one_sided = along_line.value_at, is_one_sided
        self.centre = along_line.value_at(0.0) if along_line.value is None else along_line.value
        self._parts: dict[float, tuple[float, float]] = {}

    def change(self, step: float) -> float:
        try:
            return self._value_at(step) - self.centre
        except Exception as error:  # the user's code may raise anything outside its domain
            if is_from_compiled_code(error) or isinstance(error, MismatchError):
                return math.nan
            raise

    def parts(self, step: float) -> tuple[float, float]:
        """Return the odd and the even part of the change."""
        if step not in self._parts:
            ahead = self.change(step)
            behind = -ahead if self._is_one_sided else self.change(-step)
            self._parts[step] = (ahead - behind) / 2, (ahead + behind) / 2
        return self._parts[step]


class Comparison:
    """One derivative beside its finite differences, over decreasing steps until they agree.

    `negligible` is an error too small to count. In a log-density, so is one that would hardly move
    the maximum.
    """

    def __init__(
        self, values: Values, order: int, compiled: float, negligible: float, is_log_density: bool
    ) -> None:
        self._values, self._order, self._compiled = values, order, compiled
        self._negligible, self.agrees = negligible, False
        self._estimates: list[_Estimate] = []
        if not math.isfinite(compiled + values.centre):
            return  # the caller can see that
        step = _LONGER[_STEPS[0]]
        if is_log_density and order == 1 and math.isfinite(even := values.parts(step)[1]):
            curvature = 2 * abs(even) / step**2
            self._negligible = max(negligible, _NEGLIGIBLE_ERRORS * math.sqrt(curvature))
        # Two evaluations usually settle it.
        self.agrees = abs(self._quotient(step) - compiled) <= self._tolerance(step) < math.inf
        for step in () if self.agrees else _STEPS:
            if (estimate := self._estimate(step)) is None:
                continue
            self._estimates.append(estimate)
            gap = abs(estimate.derivative - compiled)
            self.agrees = gap <= estimate.tolerance
            if self.agrees or gap < estimate.noise:
                break

    def mismatch(self, may_branch: bool, may_round: bool, needs_jump: bool) -> Mismatch | None:
        """Look for a mismatch in code that may have branches, and may round values on purpose."""
        estimates = self._estimates
        if len(estimates) < 2:
            return None
        if (plateau := self._plateau(estimates)) is None:
            # A wide guard or a loose tolerance leaves a plateau at the long steps alone.
            first, last = estimates[0], estimates[-1]
            is_apart = _MARGIN * self._gap(first) > abs(self._compiled)
            if not (may_branch and self.agrees and is_apart and self._jumps(last, first)):
                return None
            estimates = [*filter(None, map(self._estimate, _LONG_STEPS)), *estimates]
            if (plateau := self._plateau(estimates)) is None:
                return None
        if (inner := self._inner_slope(plateau, estimates)) is None:
            is_wrong = not needs_jump and not self._is_rounded(plateau)
        else:
            is_wrong = may_branch and self._jumps(inner, plateau)
            is_wrong = is_wrong and (not may_round or self._is_isolated(inner, plateau))
        found = Mismatch(self._order, self._compiled, plateau.derivative, plateau.step, bool(inner))
        return found if is_wrong else None

    def _gap(self, estimate: _Estimate) -> float:
        return abs(estimate.derivative - self._compiled)

    def _quotient(self, step: float) -> float:
        """Return the plain central difference."""
        return self._values.parts(step)[self._order - 1] * self._order / step**self._order

    def _tolerance(self, step: float) -> float:
        # At a maximum the slope is 0, and only the curvature gives its error a scale.
        change = sum(map(abs, self._values.parts(step))) / step if self._order == 1 else 0.0
        return max(_AGREEMENT[self._order] * max(abs(self._compiled), change), self._negligible)

    def _estimate(self, step: float) -> _Estimate | None:
        """Extrapolate the central differences at a step and the next longer, as Richardson did."""
        order, values = self._order, self._values
        near, far = values.parts(step), values.parts(_LONGER[step])
        noise = _ROUNDING * (abs(values.centre) + abs(far[0]) + abs(far[1]))
        if not math.isfinite(near[0] + near[1] + noise):
            return None
        # The wanted part has a term in step**order, and next in step**(order + 2). The other
        # part starts at step**(3 - order), unless there is a kink.
        wanted, other = order - 1, 2 - order
        leading = (_RATIO**2 * near[wanted] - far[wanted] / _RATIO**order) / (_RATIO**2 - 1)
        asymmetry = abs(near[other] - far[other] / _RATIO ** (3 - order))
        scale = order / step**order
        return _Estimate(
            step, leading * scale, noise * scale, asymmetry * scale, self._tolerance(step)
        )

    def _plateau(self, estimates: Sequence[_Estimate]) -> _Estimate | None:
        """Return the last estimate of the coarsest plateau that is not at the derivative."""
        for start in range(len(estimates) - _PLATEAU + 1):
            run = estimates[start : start + _PLATEAU]
            found = run[1].derivative
            spread = max(abs(each.derivative - found) for each in run)
            doubt = spread + run[-1].noise + min(each.asymmetry for each in run)
            is_apart = self._gap(run[1]) > max(_MARGIN * doubt, run[1].tolerance)
            if is_apart and (_MARGIN * spread < abs(found) or self._is_parabola(run[-1])):
                return run[-1]
        return None

    def _is_parabola(self, estimate: _Estimate) -> bool:
        """Tell whether a slope near 0 belongs to a smooth turn, and not to rounding or aliasing."""
        rise = abs(self._values.parts(estimate.step)[1]) / estimate.step
        return self._order == 1 and _MARGIN * (estimate.asymmetry + estimate.noise) < rise

    def _inner_slope(self, plateau: _Estimate, estimates: Sequence[_Estimate]) -> _Estimate | None:
        """Return a finer estimate that is not the plateau's, and yet is not rounding error."""
        finer, gap = [each for each in estimates if each.step < plateau.step], self._gap(plateau)
        for each, following in itertools.zip_longest(finer, finer[1:]):
            change = abs(each.derivative - following.derivative) if following else self._gap(each)
            if 10 * max(change, each.noise) < gap < 4 * abs(each.derivative - plateau.derivative):
                return following or each
        return None

    def _is_rounded(self, plateau: _Estimate) -> bool:
        """Tell whether the plateau is one piece of a step function that follows the derivative."""
        longer = (step for step in reversed([*_LONG_STEPS, *_STEPS]) if step > plateau.step)
        for estimate in filter(None, map(self._estimate, longer)):
            if 2 * self._gap(estimate) < self._gap(plateau):
                return self._jumps(plateau, estimate)
        return False

    def _is_isolated(self, inner: _Estimate, plateau: _Estimate) -> bool:
        """Tell whether the inner slope is local, as in a guard. A step function's recurs."""
        change = self._values.change
        slope = (change(plateau.step + inner.step) - change(plateau.step)) / inner.step
        return self._order == 1 and 4 * abs(slope - plateau.derivative) < self._gap(plateau)

    def _jumps(self, inner: _Estimate, outer: _Estimate) -> bool:
        """Bisect for the step at which the inner slope ends, and tell whether the value jumps."""
        quotient = self._quotient
        gap, origin = abs(outer.derivative - inner.derivative), quotient(inner.step)
        low, high = inner.step, outer.step
        if 20 * abs(quotient(high) - origin) < gap:
            high = _LONGER[high]
        while high > low * (1 + 1e-9):
            # The point itself is rounded as it moves, by a fraction of the step.
            noise = inner.noise * (inner.step / low) ** self._order + gap * _ROUNDING / low
            change = abs(quotient(high) - quotient(low))
            if high < 2 * low and not change > _LEAST_JUMP * gap + 10 * noise:
                return False
            middle = math.sqrt(low * high)
            is_inside = 20 * abs(quotient(middle) - origin) < gap
            low, high = (middle, high) if is_inside else (low, middle)
        return True
