"""probad's solvers with the arguments and results of SciPy's.

A tolerance is used only if it is tighter than probad's own, and a limit on iterations is ignored.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import TypingError

from probad.engine.frontend.overloads import reimplement
from probad.engine.language.axes import constant, is_none
from probad.solvers import _calls, _ode
from probad.solvers._common import as_arguments, as_vector

_RTOL, _ATOL, _MAX_STEPS = 1e-8, 1e-10, 100_000
_IS_STIFF = dict.fromkeys(("RK23", "RK45", "DOP853"), False) | dict.fromkeys(
    ("Radau", "BDF", "LSODA"), True
)


def brentq(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = 0, rtol: Any = 0, maxiter: Any = 0
) -> float:
    return _calls.root(f, a, b, args)


def fsolve(
    func: Any, x0: Any, args: Any = (), fprime: Any = None, *, xtol: Any = 0, maxfev: Any = 0
) -> Any:
    return _calls.fsolve(func, x0, args)


def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = 0,
    epsrel: Any = 1,
    limit: Any = 0,
    points: Any = None,
) -> tuple[float, float]:
    """Return the integral, and the tolerance that it meets."""
    rtol, total = min(epsrel, 1e-10) if epsrel > 0 else 1e-10, 0.0
    if points is None:
        total = _calls.quad(func, a, b, args, rtol)
    else:
        cuts, start = np.sort(as_vector(points)), float(min(a, b))
        for k in range(len(cuts) + 1):
            if k == len(cuts) or start < cuts[k] < max(a, b):
                end = cuts[k] if k < len(cuts) else float(max(a, b))
                total, start = total + _calls.quad(func, start, end, args, rtol), end
        total = total if a <= b else -total
    return total, rtol * abs(total)


def _state_first(t: float, y: Any, args: Any, f: Any) -> Any:
    return f(y, t, *args)


def _time_first(t: float, y: Any, args: Any, f: Any) -> Any:
    return f(t, y, *args)


@reimplement()
def _tighter(given: Any, own: Any) -> Any:
    return (
        (lambda given, own: own)
        if is_none(given)
        else lambda given, own: min(as_vector(given).min(), own)
    )


@reimplement()
def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    mxstep: Any = 0,
    tfirst: Any = False,
) -> Any:
    """SciPy's switches to a stiff method by itself, so this always uses one."""
    solve = _calls.ode_function(_ode.solution, True)
    f = _time_first if constant(tfirst, "tfirst") else _state_first

    def run(
        func: Any,
        y0: Any,
        t: Any,
        args: Any,
        Dfun: Any,
        rtol: Any,
        atol: Any,
        hmax: Any,
        mxstep: Any,
        tfirst: Any,
    ) -> Any:
        ts, longest = as_vector(t), hmax if hmax > 0 else math.inf
        options = (
            ts[0],
            _tighter(rtol, _RTOL),
            _tighter(atol, _ATOL),
            max(mxstep, _MAX_STEPS),
            longest,
        )
        return solve(f, y0, ts, (as_arguments(args), func), options, True)

    return run


class OdeResult(NamedTuple):
    t: Any
    y: Any
    success: bool
    status: int


@reimplement()
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    args: Any = None,
    rtol: Any = None,
    atol: Any = None,
    max_step: Any = math.inf,
    jac: Any = None,
) -> Any:
    name = method if isinstance(method, str) else constant(method, "method")
    if name not in _IS_STIFF:
        raise TypingError(f"solve_ivp's method must be one of {', '.join(_IS_STIFF)}")
    solve, steps = (
        _calls.ode_function(x, _IS_STIFF[name]) for x in (_ode.solution, _ode.step_times)
    )

    def own_times(fun: Any, y0: Any, span: Any, args: Any, options: Any, _: Any) -> Any:
        inner = steps(fun, y0, span[1:], args, options, True)[:-1]
        return np.concatenate((span[:1], inner, span[1:]))

    def given_times(fun: Any, y0: Any, span: Any, args: Any, options: Any, t_eval: Any) -> Any:
        return as_vector(t_eval)

    times = own_times if is_none(t_eval) else given_times

    def run(
        fun: Any,
        t_span: Any,
        y0: Any,
        method: Any,
        t_eval: Any,
        args: Any,
        rtol: Any,
        atol: Any,
        max_step: Any,
        jac: Any,
    ) -> Any:
        span = as_vector(t_span)
        if len(span) != 2:
            raise ValueError("t_span must have two entries")
        options = span[0], _tighter(rtol, _RTOL), _tighter(atol, _ATOL), _MAX_STEPS, max_step
        ts = times(fun, y0, span, args, options, t_eval)
        states = solve(fun, y0, ts, args, options, True)
        has_failed = states.size > 0 and math.isnan(states[0, 0])
        return OdeResult(ts, states.T, not has_failed, -1 if has_failed else 0)

    return run
