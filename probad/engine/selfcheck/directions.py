"""The self-check at one point: the directions that it tries, and the error that it raises."""

import math
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Mask
from probad.engine.fingerprint import fingerprint
from probad.engine.selfcheck import source_lines
from probad.engine.selfcheck.differences import (
    Comparison,
    LineFunction,
    Mismatch,
    MismatchError,
    Values,
)
from probad.errors import ProbadWarning

_SMALL = 1e-4  # steps on the scale of a smaller entry may be lost when it is added to another
_TINY = 1e-5  # and they may all lie within the guard of a limit
_MOST_SINGLE = 12  # entries that are also moved one at a time
_UNDERFLOW = 1e-290  # a smaller derivative may have lost digits, or be 0

_HINTS = {
    "custom_jvp": "Check the rule of each custom_jvp function.",
    "stop_gradient": "stop_gradient must not hide anything that changes the value.",
    "odeint": "If odeint's f jumps at a time or a state that moves, end one call there.",
    "quad": "If quad's f has a jump or a kink that moves, split the integral there.",
}

_generator = np.random.default_rng(0)
_PATTERN = _generator.uniform(0.5, 1.5, 1021) * _generator.choice([-1.0, 1.0], 1021)
_PATTERN.flags.writeable = False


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

    def __init__(self, function: Any, along_line: LineFunction, mismatch: Mismatch) -> None:
        super().__init__()
        self._function, self._along_line, self._mismatch = function, along_line, mismatch

    @cached_property
    def explanation(self) -> str:
        """The evidence, the lines and the remedy. Finding the lines runs the function in Python."""
        order, compiled, found, step, _ = self._mismatch
        source = fingerprint(self._function)
        lines = source_lines.candidate_lines(self._function, self._along_line.replay, step)
        return (
            f"Along a test direction the compiled {'first' if order == 1 else 'second'} derivative "
            f"is {compiled:.8g}, but finite differences give {found:.8g}."
            + "".join(f"\n  {line}" for line in lines)
            + "".join(f"\n{hint}" for name, hint in _HINTS.items() if source.mentions(name))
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
    """The comparison of each of a line function's derivatives."""

    def __init__(
        self, along_line: LineFunction, direction: Array, is_log_density: bool, is_one_sided: bool
    ) -> None:
        self.along_line, self.values = along_line, Values(along_line, is_one_sided)
        reach = abs(direction.item(np.abs(direction).argmax()))
        derivatives = [(1, along_line.first, _UNDERFLOW * reach)]
        if not is_one_sided:
            derivatives.append((2, along_line.second, _UNDERFLOW * reach * reach))
        self.comparisons = [
            Comparison(self.values, order, compiled, negligible, is_log_density)
            for order, compiled, negligible in derivatives
            if compiled is not None
        ]

    def mismatch(self, code: source_lines.Traits, needs_jump: bool = False) -> Mismatch | None:
        for comparison in self.comparisons:
            if found := comparison.mismatch(code.branches, code.rounds, needs_jump):
                return found
        return None


class _Check:
    """The trials at one point, each of which raises if it finds a mismatch."""

    def __init__(
        self,
        function: Any,
        point: Array,
        along: Callable[[Array], LineFunction],
        is_log_density: bool,
    ) -> None:
        self._function, self._point, self._along = function, point, along
        self._is_log_density, self.code = is_log_density, source_lines.traits(function)

    def _trial(self, direction: Array, is_one_sided: bool = False) -> _Trial:
        return _Trial(self._along(direction), direction, self._is_log_density, is_one_sided)

    def both_ways(self, scale: Array) -> bool:
        """Move each entry on its scale, and return whether that confirmed the derivatives."""
        trial, code = self._trial(pattern(scale.size) * scale), self.code
        if (mismatch := trial.mismatch(code)) is None:
            return all(each.agrees for each in trial.comparisons)
        # Kinks in several variables can cancel along one direction, so another must agree.
        other = pattern(scale.size, offset=389) * scale
        if not mismatch.has_jump:  # it may be rounding, coarser than even the longest step
            other[code.narrows | ((self._point != 0) & (np.abs(self._point) < _SMALL))] = 0
        if other.any() and self._trial(other).mismatch(code):
            raise WrongDerivativeError(self._function, trial.along_line, mismatch)
        return False

    def outward(self, entries: Mask, *, from_edge: bool) -> None:
        """Move entries away from 0 on the scale of 1, to leave a guard or the domain's edge."""
        signs = np.where(self._point < 0, -1.0, 1.0)
        trial = self._trial(signs * np.abs(pattern(entries.size)) * entries, is_one_sided=True)
        if (mismatch := trial.mismatch(self.code, needs_jump=not from_edge)) is None:
            return
        # If the other side is in the domain too, one slope of a kink is as right as the other.
        if not (from_edge and math.isfinite(trial.values.change(-mismatch.step))):
            raise WrongDerivativeError(self._function, trial.along_line, mismatch)


@np.errstate(all="ignore")
def check(
    function: Any,
    point: Array,
    along: Callable[[Array], LineFunction],
    longest: Array | None = None,
    *,
    is_log_density: bool = False,
) -> bool:
    """Check the derivatives at a point, and return whether they were confirmed.

    `along` gives the function along a direction. Each entry of a direction is on the scale of the
    point's own, or of `longest` if that is less. Raises `WrongDerivativeError`.

    Outside a log-density, the user may have chosen another derivative on purpose. So code with
    `stop_gradient` is not checked there, and code with a rule of `custom_jvp` only warns.
    """
    source = fingerprint(function)
    if not is_log_density and source.mentions("stop_gradient"):
        return True
    try:
        return _check(function, point, along, longest, is_log_density)
    except WrongDerivativeError as error:
        if is_log_density or "custom_jvp" not in source.library_names:
            raise
        message = f"This derivative is not that of the function's value. {error.explanation}"
        warnings.warn(message, ProbadWarning, stacklevel=2)
        return True


def _check(
    function: Any,
    point: Array,
    along: Callable[[Array], LineFunction],
    longest: Array | None,
    is_log_density: bool,
) -> bool:
    size, trials = np.abs(point), _Check(function, point, along, is_log_density)
    is_usual = np.count_nonzero(size) == size.size and size.dot(size) < math.inf  # a quick test
    scale = size if is_usual else np.where((size > 0) & (size < np.inf), size, 1.0)
    scale = scale if longest is None else np.fmin(scale, longest)
    if not np.count_nonzero(scale):
        return True
    is_confirmed = trials.both_ways(scale)
    # A kink in one entry can hide an error in another, and without `longest` so can a steep slope.
    if not trials.code.is_smooth and (longest is None or not is_confirmed):
        for part in _parts(point, scale > 0):
            trials.both_ways(scale * part)
    if trials.code.branches and np.count_nonzero(size < _TINY):
        if (tiny := (size > 0) & (size < _TINY) & (scale > 0)).any():
            trials.outward(tiny, from_edge=False)
        if not is_confirmed and (zeros := (size == 0) & (scale > 0)).any():
            trials.outward(zeros, from_edge=True)
    return is_confirmed


def _parts(point: Array, moves: Mask) -> list[Mask]:
    """Return each entry that moves, or if there are many, those with values that code tests for."""
    if (count := moves.sum()) <= _MOST_SINGLE:
        parts = [np.arange(point.size) == index for index in np.flatnonzero(moves)]
    else:
        parts = [moves & (point == 0), moves & (point != 0) & (point == np.rint(point))]
    return [part for part in parts if 0 < part.sum() < count]
