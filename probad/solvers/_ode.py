"""The control of an ODE solver's steps, which end exactly on each time that is asked for."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from probad.engine.rules.expansions import as_constant
from probad.engine.runtime.solver_failures import Failure
from probad.solvers import _adaptive
from probad.solvers._common import as_vector, report
from probad.solvers._error_norms import STEP_ERROR
from probad.special._core.implicit import stop_gradient

_SHORTEST = 8 * sys.float_info.epsilon  # step, relative to the time
_MOST_FORCED = 8  # successive shortest steps that may fail the test, as at a jump of f
_ENTRIES = 3  # in the log of a step: its end, the index of that in ts or -1, and if it starts at t0


class OdeSystem(NamedTuple):
    """An initial value problem."""

    y0: Any
    args: Any
    f: Any


class Control(NamedTuple):
    """The times and the options. The error estimate of `step` grows as its length to `power`."""

    ts: Any
    t0: float
    rtol: float
    atol: float
    max_steps: int
    max_step: float
    is_stiff: bool
    power: float
    step: Any


def rate(system: OdeSystem, t: float, y: Any) -> Any:
    result = as_vector(system.f(t, y, *system.args))
    if len(result) != len(y):
        raise ValueError("odeint's f must return one rate for each entry of y0")
    return result


def solution(system: OdeSystem, control: Control) -> Any:
    return _adaptive.adaptively(system, control, _solve, _replay)


def step_times(system: OdeSystem, control: Control) -> Any:
    """Return the end of each step that the value alone needs, as constants."""
    return as_constant(_adaptive.steps_for_value, system, control, _solve)[::_ENTRIES]


def _visits(ts: Any, t0: float) -> tuple[Any, int]:
    """Return the indices of the times from t0 upwards and then downwards, and how many are up."""
    order, below = np.argsort(ts), 0
    for t in ts:
        below += t < t0
    visits = np.empty(len(ts), np.int64)
    for k in range(len(ts)):
        visits[k] = order[below + k if below + k < len(ts) else len(ts) - 1 - k]
    return visits, len(ts) - below


def _solve(system: OdeSystem, control: Control, log: int) -> Any:
    ts, t0, size = control.ts, control.t0, len(system.y0)
    visits, upwards = as_constant(_visits, ts, t0)
    tolerances = _adaptive.tolerances(system, control.rtol, control.atol)
    states, y, errors = np.empty((len(ts), size)), np.empty(size), np.empty(2)
    t, length, done, steps, forced, is_new = t0, math.inf, 0, 0, 0, True
    while done < len(ts):
        index, now = visits[done], stop_gradient(t)
        if is_new:
            t, now = t0, stop_gradient(t0)
            last = visits[upwards - 1 if done < upwards else -1]
            length = min(length, 0.02 * abs(stop_gradient(ts[last]) - now))
            for i in range(size):
                y[i] = system.y0[i]
        gap, shortest = stop_gradient(ts[index]) - now, _SHORTEST * abs(now) + 1e-300
        length = max(min(length, control.max_step), shortest)
        # Only the times that were asked for have derivatives, since f may jump at any other.
        arrives = not abs(gap) > 1.05 * length
        end = ts[index] if arrives else now + math.copysign(min(length, 0.5 * abs(gap)), gap)
        taken, mark = abs(stop_gradient(end) - now), _adaptive.mark()
        step = control.step(system, t, y, end - t, control, True)
        STEP_ERROR(0, errors, step, y, tolerances)
        of_value = stop_gradient(errors[0])
        error = max(of_value, stop_gradient(errors[1]))
        is_forced = (
            error > 1 and taken < 2 * shortest and of_value < math.inf and forced < _MOST_FORCED
        )
        is_accepted = error <= 1 or is_forced
        for i in range(size if is_accepted else 0):
            y[i] = states[index, i] = step[0, i]
        _adaptive.release(mark)
        factor = min(max(0.85 * error ** (-1 / control.power), 0.1), 6.0)
        length = max(length, taken * factor) if arrives and factor > 1 else taken * factor
        steps += not (is_accepted and arrives)
        if is_accepted:
            _adaptive.record(log, (end, float(index if arrives else -1), float(is_new)))
            t, done, forced = end, done + arrives, forced + 1 if is_forced else 0
            is_new = arrives and done == upwards
            length = math.inf if is_new else length
        if steps > control.max_steps or not (is_accepted or 2 * shortest <= taken < math.inf):
            at_limit = Failure.STIFF_STEP_LIMIT if control.is_stiff else Failure.STEP_LIMIT
            report(at_limit if steps > control.max_steps else Failure.BLOW_UP)
            _adaptive.erase(log)
            return np.full(states.shape, math.nan)
    return states


def _replay(system: OdeSystem, control: Control, log: Any) -> Any:
    count, size = len(log) // _ENTRIES, len(system.y0)
    states, path = np.full((len(control.ts), size), math.nan), np.empty((count + 1, size))
    for i in range(size):
        path[0, i] = system.y0[i]
    t = control.t0
    for k in range(count):
        index, is_new = int(log[_ENTRIES * k + 1]), log[_ENTRIES * k + 2] > 0
        start, end = (
            control.t0 if is_new else t,
            control.ts[index] if index >= 0 else log[_ENTRIES * k],
        )
        step = control.step(system, start, path[0 if is_new else k], end - start, control, False)
        for i in range(size):
            path[k + 1, i] = step[0, i]
        for i in range(size if index >= 0 else 0):
            states[index, i] = step[0, i]
        t = end
    return states
