"""Counts of the failures of solvers in compiled code, from which a NaN can be explained."""

import enum

import numpy as np

from probad.engine.runtime import linking

SYMBOL = "probad_solver_failures"


class Failure(enum.IntEnum):
    STEP_LIMIT = 0
    STIFF_STEP_LIMIT = 1
    BLOW_UP = 2
    QUADRATURE_LIMIT = 3
    INTEGRAND = 4
    NO_SIGN_CHANGE = 5
    NO_ROOT = 6
    NO_SOLUTION = 7


_REASONS = {
    Failure.STEP_LIMIT: "odeint used all of max_steps (if the system is stiff, pass stiff=True)",
    Failure.STIFF_STEP_LIMIT: "odeint used all of max_steps",
    Failure.BLOW_UP: "odeint could not go on, since the solution or f is not finite",
    Failure.QUADRATURE_LIMIT: "quad did not reach rtol (the integral may diverge, oscillate "
    "without end, have a pole inside, or need a larger rtol)",
    Failure.INTEGRAND: "quad met a limit or a value of f that is NaN, or an infinite value of f",
    Failure.NO_SIGN_CHANGE: "root needs f to have opposite signs at lower and upper",
    Failure.NO_ROOT: "root met a NaN, a pole or a jump of f in place of a root",
    Failure.NO_SOLUTION: "fsolve found no solution from x0",
}
# After these, an answer may exist that the solver did not reach.
_GIVING_UP = [
    Failure.STEP_LIMIT,
    Failure.STIFF_STEP_LIMIT,
    Failure.QUADRATURE_LIMIT,
    Failure.NO_SOLUTION,
]

_counts = np.zeros(len(Failure), np.int64)


class _Counts:
    def address(self) -> int:
        return _counts.ctypes.data


linking.register(SYMBOL, __name__, _Counts())


class FailureWatch:
    """The failures since this was made, on any thread of the process."""

    def __init__(self) -> None:
        self._before = _counts.copy()

    def reasons(self) -> str:
        """Return a clause that names the failures, or an empty string."""
        if _counts.tobytes() == self._before.tobytes():  # as in nearly every fit
            return ""
        return ", and ".join(_REASONS[k] for k in Failure if _counts[k] != self._before[k])

    def has_given_up(self) -> bool:
        return bool((_counts != self._before)[_GIVING_UP].any())
