"""The self-check at one point: the directions that it tries, and the error that it raises."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from probad._typing import Array
from probad.engine.selfcheck import suspects
from probad.engine.selfcheck.differences import (
    Comparison,
    Mismatch,
    MismatchError,
    Section,
    Values,
)

_SMALL = 1e-4  # steps on the scale of a smaller entry may be lost when it is added to another
_TINY = 1e-5  # and they may all lie within the guard of a limit
_UNDERFLOW = 1e-290  # a smaller derivative may have lost digits, or be 0

_generator = np.random.default_rng(0)
_PATTERN = _generator.uniform(0.5, 1.5, 1021) * _generator.choice([-1.0, 1.0], 1021)


def is_enabled() -> bool:
    return os.environ.get("PROBAD_SELF_CHECK", "1") != "0"


def pattern(size: int, offset: int = 0) -> Array:
    """Return fixed random numbers of either sign, each near 1 in size."""
    if offset + size <= _PATTERN.size:
        return _PATTERN[offset : offset + size]
    return _PATTERN[(offset + np.arange(size)) % _PATTERN.size]


class WrongDerivativeError(MismatchError):
    """A mismatch, with the lines of the user's code that may cause it.

    `entries` marks the variables whose derivatives are in doubt, if the caller has found them.
    """

    entries: Any = None

    def __init__(self, function: Any, section: Section, mismatch: Mismatch) -> None:
        super().__init__()
        self._function, self._section, self._mismatch = function, section, mismatch

    @functools.cached_property
    def explanation(self) -> str:
        """The evidence, the lines and the remedy. Finding the lines runs the function in Python."""
        order, compiled, found, step, _ = self._mismatch
        lines = suspects.suspect_lines(self._function, self._section.replay, step)
        return (
            f"Along a test direction the compiled {'first' if order == 1 else 'second'} derivative "
            f"is {compiled:.8g}, but finite differences give {found:.8g}."
            + "".join(f"\n  {line}" for line in lines)
            + "\nA derivative follows only the code that runs. It is lost in a branch for one "
            "special value or a guarded limit (use a series there), in bisection or an iteration "
            "that starts at its solution (end with a Newton step), between kinks that cancel, and "
            "in a rounded value. If the code has none of these, please report this. "
            "PROBAD_SELF_CHECK=0 turns the check off."
        )

    def __str__(self) -> str:
        return f"The derivative of this function is wrong at these inputs. {self.explanation}"

    def __reduce__(self) -> tuple[Any, ...]:
        return MismatchError, (str(self),)


class _Trial:
    """The comparison of each of a section's derivatives."""

    def __init__(
        self, section: Section, direction: Array, is_log_density: bool, is_one_sided: bool
    ) -> None:
        self.section, self._is_one_sided = section, is_one_sided
        values, reach = Values(section, is_one_sided), float(abs(direction).max())
        derivatives = [(1, section.first, _UNDERFLOW * reach)]
        if not is_one_sided:
            derivatives.append((2, section.second, _UNDERFLOW * reach * reach))
        self.comparisons = [
            Comparison(values, order, compiled, negligible, is_log_density)
            for order, compiled, negligible in derivatives
            if compiled is not None
        ]

    def mismatch(self, code: suspects.Traits) -> Mismatch | None:
        for comparison in self.comparisons:
            if found := comparison.mismatch(code.branches, code.rounds, self._is_one_sided):
                return found
        return None


@np.errstate(all="ignore")
def check(
    function: Any,
    point: Array,
    along: Callable[[Array], Section],
    longest: Array | None = None,
    *,
    is_log_density: bool = False,
) -> bool:
    """Check the derivatives at a point, and return whether they were confirmed.

    `along` gives the section in a direction. Each entry of a direction is on the scale of the
    point's own, or of `longest` if that is less. Raises `WrongDerivativeError`.
    """
    size, code = np.abs(point), suspects.traits(function)
    scale = np.where((size > 0) & (size < np.inf), size, 1.0)
    scale = scale if longest is None else np.fmin(scale, longest)

    if not scale.any():
        return True

    def trial(direction: Array, is_one_sided: bool = False) -> _Trial:
        return _Trial(along(direction), direction, is_log_density, is_one_sided)

    def below(limit: float) -> Any:
        return (size > 0) & (size < limit) & (scale > 0)

    def is_confirmed(mismatch: Mismatch) -> bool:
        """Try another direction, since kinks in several variables can cancel along one."""
        direction = pattern(point.size, offset=389) * scale
        if mismatch.has_jump:
            return bool(trial(direction).mismatch(code))
        # Without a jump to show its cause, it may be rounding that hides even the longest step.
        direction[below(_SMALL)] = 0
        return bool(not code.narrows and direction.any() and trial(direction).mismatch(code))

    first = trial(pattern(point.size) * scale)
    if mismatch := first.mismatch(code):
        if is_confirmed(mismatch):
            raise WrongDerivativeError(function, first.section, mismatch)
        return False
    if code.branches and size.min() < _TINY and (tiny := below(_TINY)).any():
        # These move on the scale of 1, but not past 0, where their domain may end.
        outward = trial(np.copysign(pattern(point.size), point) * tiny, is_one_sided=True)
        if mismatch := outward.mismatch(code):
            raise WrongDerivativeError(function, outward.section, mismatch)
    return all(each.agrees for each in first.comparisons)
