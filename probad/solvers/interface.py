"""The public solvers. From Python each compiles its function, and warns of a failure."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from probad._typing import Array
from probad.autodiff.arguments import as_constant, as_variable
from probad.autodiff.functions import CompiledFunction
from probad.engine.frontend.closures import lifted
from probad.engine.frontend.overloads import finds_substitutes
from probad.engine.frontend.target import refreshed_context
from probad.engine.lru import LRUCache
from probad.engine.runtime.solver_failures import FailureWatch
from probad.errors import ProbadWarning

Function = Callable[..., Any]


def odeint(
    f: Function,
    y0: Any,
    ts: Any,
    args: Any = (),
    *,
    t0: float = 0.0,
    rtol: float = 1e-8,
    atol: float = 1e-10,
    stiff: bool = False,
    max_steps: int = 100_000,
) -> Array:
    """Solve dy/dt = f(t, y, *args) from y(t0) = y0, and return a row for each time in `ts`.

    The times may be in any order, and on either side of `t0`. `stiff` chooses an implicit method.
    The tolerances hold for the derivatives too. A failure gives NaN throughout.
    """
    if not isinstance(stiff, bool | np.bool_):
        raise TypeError(f"stiff must be True or False, not {stiff!r}.")
    numbers = _numbers(t0=t0, rtol=rtol, atol=atol, max_steps=max_steps)
    given = _vector(y0, "y0"), _vector(ts, "ts"), *numbers
    return _run(_stiff_ode if stiff else _explicit_ode, f, args, given)


def root(f: Function, lower: float, upper: float, args: Any = ()) -> float:
    """Return an x between `lower` and `upper` at which f(x, *args) is 0, to the last bit.

    `f` must have opposite signs at the two ends. If it has not, the result is NaN.
    """
    return _run(_root, f, args, _numbers(lower=lower, upper=upper))


def fsolve(f: Function, x0: Any, args: Any = ()) -> Array:
    """Return a vector x at which f(x, *args) is all 0, by a search from `x0`, or else NaN."""
    return _run(_fsolve, f, args, (_vector(x0, "x0"),))


def quad(f: Function, lower: float, upper: float, args: Any = (), *, rtol: float = 1e-10) -> float:
    """Return the integral of f(x, *args) from `lower` to `upper`, which may be infinite.

    `f` may have a pole at a limit. The tolerance holds for the derivatives too. If it cannot be
    met, the result is NaN.
    """
    return _run(_quad, f, args, _numbers(lower=lower, upper=upper, rtol=rtol))


@finds_substitutes
def _compiled_version(value: object) -> Any:
    if not any(value is each for each in (odeint, root, fsolve, quad)):
        return None
    return getattr(compiled_module("_calls"), value.__name__)  # type: ignore[attr-defined]


@functools.cache
def compiled_module(name: str) -> ModuleType:
    """Import a module of this package while compiling, and install its overloads."""
    module = importlib.import_module(f"{__package__}.{name}")
    refreshed_context()
    return module


def _numbers(**named: Any) -> tuple[float, ...]:
    for name, value in named.items():
        if not isinstance(as_variable(value, name), float):
            raise TypeError(f"{name} must be one number. Loop over several.")
    return tuple(map(float, named.values()))


def _vector(value: Any, name: str) -> Array:
    array = np.atleast_1d(as_variable(list(value) if isinstance(value, tuple) else value, name))
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, but has shape {array.shape}.")
    return array


def _explicit_ode(f: Any, args: Any, given: Any) -> Any:
    y0, ts, t0, rtol, atol, max_steps = given
    return odeint(f, y0, ts, args, t0=t0, rtol=rtol, atol=atol, max_steps=max_steps)


def _stiff_ode(f: Any, args: Any, given: Any) -> Any:
    y0, ts, t0, rtol, atol, max_steps = given
    return odeint(f, y0, ts, args, t0=t0, rtol=rtol, atol=atol, stiff=True, max_steps=max_steps)


def _root(f: Any, args: Any, given: Any) -> Any:
    return root(f, given[0], given[1], args)


def _fsolve(f: Any, args: Any, given: Any) -> Any:
    return fsolve(f, given[0], args)


def _quad(f: Any, args: Any, given: Any) -> Any:
    return quad(f, given[0], given[1], args, rtol=given[2])


class _CompiledSolver(CompiledFunction):
    def _replay(self, args: Any) -> None:
        """Do nothing, since a call in Python would only come back here."""


_compiled: LRUCache[tuple[Any, int], tuple[CompiledFunction, Function]] = LRUCache(256)


def _run(solver: Function, f: Function, args: Any, given: tuple[Any, ...]) -> Any:
    if not callable(f):
        raise TypeError(f"f must be a function, not {type(f).__name__}.")
    function, captured = lifted(f)
    compile_solver = functools.partial(_compile, solver, function)
    compiled = _compiled.get((solver, id(function)), lambda: (compile_solver(), function))[0]
    args = as_constant(args if isinstance(args, tuple) else (args,), "args")
    watch = FailureWatch()
    result = compiled._run((captured, args, given))
    if np.isnan(result).any():
        reason = watch.reasons() or "an input is not finite"
        warnings.warn(f"The result is NaN: {reason}.", ProbadWarning, stacklevel=3)
    return result


def _compile(solver: Function, function: Function) -> CompiledFunction:
    """Compile a solver for a function that takes the values which it captured first."""

    def of_one(x: Any, captured: Any, args: Any) -> Any:
        return function(*(captured + (x,) + args))  # noqa: RUF005 - Numba takes only one star

    def of_two(t: Any, y: Any, captured: Any, args: Any) -> Any:
        return function(*(captured + (t, y) + args))  # noqa: RUF005

    f = of_two if solver in (_explicit_ode, _stiff_ode) else of_one

    def run(captured: Any, args: Any, given: Any) -> Any:
        return solver(f, (captured, args), given)

    return _CompiledSolver(run)
