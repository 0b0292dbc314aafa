"""The solvers as compiled code calls them, each with the arguments of its public function."""

import math
from typing import Any

from probad.engine.frontend.overloads import reimplement
from probad.solvers import _ode, _quadrature, _roots
from probad.solvers._adaptive import usable_rtol
from probad.solvers._common import as_arguments, as_number, as_vector
from probad.special._core.implicit import stop_gradient


def root(f: Any, lower: Any, upper: Any, args: Any = ()) -> float:
    return _roots.bracketed_root((as_arguments(args), f), as_number(lower), as_number(upper))


def fsolve(f: Any, x0: Any, args: Any = ()) -> Any:
    return _roots.root_of_system((as_arguments(args), f), as_vector(x0))


def quad(f: Any, lower: Any, upper: Any, args: Any = (), rtol: float = 1e-10) -> float:
    integrand = as_arguments(args), f
    return _quadrature.integral(integrand, as_number(lower), as_number(upper), usable_rtol(rtol))


@reimplement()
def odeint(
    f: Any,
    y0: Any,
    ts: Any,
    args: Any = (),
    t0: Any = 0.0,
    rtol: Any = 1e-8,
    atol: Any = 1e-10,
    stiff: Any = False,
    max_steps: Any = 100_000,
) -> Any:
    by_method = ode_function(_ode.solution, stiff)

    def solve(
        f: Any,
        y0: Any,
        ts: Any,
        args: Any,
        t0: Any,
        rtol: Any,
        atol: Any,
        stiff: Any,
        max_steps: Any,
    ) -> Any:
        return by_method(f, y0, ts, args, (t0, rtol, atol, max_steps, math.inf), stiff)

    return solve


def ode_function(task: Any, stiff: Any) -> Any:
    """Return a function that runs a task of `_ode`. A constant `stiff` compiles only one method."""
    known = (
        stiff
        if isinstance(stiff, bool)
        else getattr(stiff, "literal_value", getattr(stiff, "value", None))
    )
    if known is not None:
        return _with_method(task, bool(known))
    implicit, explicit = _with_method(task, True), _with_method(task, False)

    def either(f: Any, y0: Any, ts: Any, args: Any, options: Any, stiff: Any) -> Any:
        return (
            implicit(f, y0, ts, args, options, stiff)
            if stiff
            else explicit(f, y0, ts, args, options, stiff)
        )

    return either


def _with_method(task: Any, is_stiff: bool) -> Any:
    if is_stiff:
        from probad.solvers._radau import POWER, step
    else:
        from probad.solvers._dormand_prince import POWER, step

    def run(f: Any, y0: Any, ts: Any, args: Any, options: Any, _: Any) -> Any:
        t0, rtol, atol, max_steps, max_step = options
        if not (atol >= 0 and max_steps >= 1 and max_step > 0):
            raise ValueError("atol must not be negative, and the limits on steps must be positive")
        limits = (
            usable_rtol(rtol),
            stop_gradient(atol),
            int(min(max_steps, 1e18)),
            stop_gradient(max_step),
        )
        control = _ode.Control(
            as_vector(ts),
            float(t0),
            limits[0],
            limits[1],
            limits[2],
            limits[3],
            is_stiff,
            POWER,
            step,
        )
        return task(_ode.OdeSystem(as_vector(y0), as_arguments(args), f), control)

    return run
