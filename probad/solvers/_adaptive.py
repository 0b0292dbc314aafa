"""Adaptive methods whose error control covers their derivatives.

A method chooses its steps by an operation that sees every tangent of its error estimates, so
forward sweeps need nothing more. A reverse sweep has no tangents. So the method first runs under a
forward sweep in one direction that moves all its inputs, and logs its steps. The reverse sweep
then differentiates a replay of those.
"""

import math
from typing import Any

import numpy as np

from probad.autodiff.transforms import jvp
from probad.engine.rules import arena
from probad.engine.rules.expansions import (
    as_constant,
    as_constant_in_reverse,
    has_reverse_sweep,
    increment,
    map_floats,
    sum_floats,
)
from probad.engine.runtime.pointers import doubles_at, words_at
from probad.special._core.implicit import stop_gradient

NO_LOG = 0
_COUNT, _CAPACITY, _DATA = range(3)  # the words of a log

# Beyond the first, differences of the value are too rough to check a derivative against.
_LOOSEST_RTOL, _TIGHTEST_RTOL = 1e-6, 1e-14


def usable_rtol(rtol: float) -> float:
    if not rtol >= 0:
        raise ValueError("rtol must not be negative")
    return stop_gradient(min(max(rtol, _TIGHTEST_RTOL), _LOOSEST_RTOL))


def adaptively(problem: Any, settings: Any, solve: Any, replay: Any) -> Any:
    """Return `solve(problem, settings, log)`, or `replay(problem, settings, what that logged)`."""
    if has_reverse_sweep():
        return replay(
            problem, settings, as_constant_in_reverse(_probed_steps, problem, settings, solve)
        )
    return solve(problem, settings, NO_LOG)


def steps_for_value(problem: Any, settings: Any, solve: Any) -> Any:
    log = _new_log()
    solve(problem, settings, log)
    return _contents(log)


def _probed_steps(problem: Any, settings: Any, solve: Any) -> Any:
    log = as_constant(_new_log)
    jvp(_solve_moved, (0.0, problem, settings, solve, log), (1.0, None, None, None, None))
    return as_constant(_contents, log)


def _solve_moved(distance: float, problem: Any, settings: Any, solve: Any, log: int) -> float:
    solve(map_floats(_moved, distance, problem), settings, log)
    return distance


def _moved(distance: float, index: int, x: float) -> float:
    return x + increment(distance * (_pattern(index) * _scale(x)))


def _pattern(index: int) -> float:
    """Return a number near 1 in size, of either sign, that follows no simple rule of the index."""
    bits = (index + 1) * (index + 7919) * 2654435761 % 1021
    return (0.5 + bits / 1021) * (1 - 2 * (bits & 1))


def _scale(x: float) -> float:
    size = abs(stop_gradient(x))
    return size if 0 < size < math.inf else 1.0


def _relative_change(_: None, index: int, x: float) -> float:
    return increment(x * (_pattern(index) / _scale(x)))


def tolerances(problem: Any, rtol: float, atol: float) -> Any:
    """Return those, and a 1 whose tangents measure the relative change of the inputs."""
    return np.array([rtol, atol, math.exp(sum_floats(_relative_change, None, problem))])


def _new_log() -> int:
    return arena.calloc(3, 8)


def record(log: int, numbers: Any) -> None:
    """Add a tuple of floats to a log, if there is one."""
    if log != NO_LOG:
        as_constant(_append, log, numbers)


def _append(log: int, numbers: Any) -> None:
    words = words_at(log)
    count, old = words[_COUNT], doubles_at(words[_DATA])
    if count + len(numbers) > words[_CAPACITY]:
        words[_CAPACITY] = 2 * count + 256
        words[_DATA] = arena.calloc(words[_CAPACITY], 8)
        for k in range(count):
            doubles_at(words[_DATA])[k] = old[k]
    for k, number in enumerate(numbers):
        doubles_at(words[_DATA])[count + k] = number
    words[_COUNT] += len(numbers)


def erase(log: int) -> None:
    """Empty a log, which tells the replay of a failure."""
    if log != NO_LOG:
        as_constant(_clear, log)


def _clear(log: int) -> None:
    words_at(log)[_COUNT] = 0


def _contents(log: int) -> Any:
    result = np.empty(words_at(log)[_COUNT])
    for k in range(len(result)):
        result[k] = doubles_at(words_at(log)[_DATA])[k]
    return result


def mark() -> int:
    """Mark the arena, in code that no reverse sweep differentiates."""
    return as_constant(arena.mark)


def release(mark: int) -> None:
    """Free every array that was made since a mark."""
    as_constant(arena.release, mark)
