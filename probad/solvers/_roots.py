"""Roots, found as constants and given their derivatives by the implicit function theorem."""

import math
import sys
from typing import Any

import numpy as np

from probad.autodiff.transforms import jvp
from probad.engine.rules.expansions import as_constant, highest_order, increment
from probad.engine.runtime.solver_failures import Failure
from probad.solvers._common import as_number, as_vector, report

_EPSILON, _HUGE = sys.float_info.epsilon, sys.float_info.max / 4
_MOST_BRACKETS = 4200  # twice the bisections that separate any two floats
_MOST_ITERATIONS = 300
_HALVINGS, _DAMPINGS = 12, 24  # the trial steps of an iteration


def refined(x: Any, inverse: Any, given: Any, residual: Any) -> Any:
    """Give a constant root its derivatives. Each step of the chord method adds one order."""
    for _ in range(highest_order()):
        step, better = _product(inverse, residual(x, given)), np.empty(len(x))
        for i in range(len(x)):
            better[i] = x[i] - increment(step[i])
        x = better
    return x


def _value(x: float, equation: Any) -> float:
    args, f = equation
    return as_number(f(x, *args))


def bracketed_root(equation: Any, lower: float, upper: float) -> float:
    x = as_constant(_chandrupatla, equation, lower, upper)
    if highest_order() and x == x:
        inverse = 1.0 / as_constant(_slope, x, equation)
        for _ in range(highest_order()):
            x -= increment(inverse * _value(x, equation))
    return x


def _slope(x: float, equation: Any) -> float:
    return jvp(_value, (x, equation), (1.0, None))[1]


def _chandrupatla(equation: Any, lower: float, upper: float) -> float:
    """Narrow a bracket to the last bit, by inverse quadratic interpolation where that is safe."""
    a, b = max(min(lower, _HUGE), -_HUGE), max(min(upper, _HUGE), -_HUGE)
    fa, fb = _value(a, equation), _value(b, equation)
    if not (fa <= 0 <= fb or fb <= 0 <= fa):
        report(Failure.NO_SIGN_CHANGE)
        return math.nan
    # At a pole or a jump, the values at the ends of the bracket do not fall.
    least, most = min(abs(fa), abs(fb)), max(abs(fa), abs(fb))
    largest_residual, fraction = min(1e3 * least, 1e-3 * (most if most < math.inf else least)), 0.5
    for _ in range(_MOST_BRACKETS):
        best, residual = (a, abs(fa)) if abs(fa) < abs(fb) else (b, abs(fb))
        margin = (_EPSILON * abs(best) + 1e-307) / abs(b - a)
        if residual == 0 or margin > 0.5:
            if residual <= largest_residual and residual < math.inf:
                return best
            break
        x = a + min(max(fraction, margin), 1 - margin) * (b - a)
        x = x if min(a, b) < x < max(a, b) else 0.5 * (a + b)
        fx = _value(x, equation)
        if fx != fx:
            break
        c, fc, b, fb = (a, fa, b, fb) if (fx < 0) == (fa < 0) else (b, fb, a, fa)
        a, fa = x, fx
        xi, phi, fraction = (a - b) / (c - b), (fa - fb) / (fc - fb), 0.5
        if phi * phi < xi and (1 - phi) ** 2 < 1 - xi:
            fraction = fa / (fb - fa) * (fc / (fb - fc)) + (c - a) / (b - a) * (fa / (fc - fa)) * (
                fb / (fc - fb)
            )
    report(Failure.NO_ROOT)
    return math.nan


def _values(x: Any, equation: Any) -> Any:
    args, f = equation
    result = as_vector(f(x.copy(), *args))
    if len(result) != len(x):
        raise ValueError("fsolve's f must return as many numbers as x0 has")
    return result


def root_of_system(equation: Any, start: Any) -> Any:
    x = as_constant(_newton, equation, start)
    if highest_order() and len(x) and x[0] == x[0]:
        inverse = as_constant(_inverse, as_constant(jacobian, x, equation, _values))
        return refined(x, inverse, equation, _values)
    return x


def jacobian(x: Any, given: Any, residual: Any) -> Any:
    """Return a square Jacobian by one direction at a time, which is the quickest to compile."""
    result, seed = np.empty((len(x), len(x))), np.zeros(len(x))
    for j in range(len(x)):
        seed[j] = 1.0
        column = jvp(residual, (x, given), (seed, None))[1]
        seed[j] = 0.0
        for i in range(len(x)):
            result[i, j] = column[i]
    return result


def _inverse(matrix: Any) -> Any:
    return np.linalg.inv(matrix)


def _largest_ratio(change: Any, scale: Any, floor: Any) -> float:
    """Return the largest entry of |change| / max(|scale|, floor), or infinity for a NaN."""
    largest = 0.0
    for i in range(len(change)):
        ratio = abs(change[i]) / max(abs(scale[i]), floor[i], 1e-300)
        largest = max(largest, ratio) if ratio == ratio else math.inf
    return largest


def _newton(equation: Any, start: Any) -> Any:
    """Take Newton steps, shortened until they pass Deuflhard's test, or else Marquardt's steps."""
    size, x = len(start), start.copy()
    typical, nothing = np.empty(size), np.zeros(size)
    for i in range(size):
        typical[i] = abs(x[i]) if x[i] else 1.0
    values, remaining = _values(x, equation).copy(), math.inf
    for _ in range(_MOST_ITERATIONS):
        if _largest_ratio(values, nothing, nothing) == 0:
            return x
        slopes = as_constant(jacobian, x, equation, _values)
        inverse = as_constant(_inverse, slopes)
        step, has_moved = _product(inverse, values), False
        if _largest_ratio(step, x, nothing) < 1e-10:
            return x - step
        remaining = _largest_ratio(step, x, typical)
        # Near a root, only rounding error makes a whole step fail.
        for trial in range(1 if remaining < 1e-9 else _HALVINGS + _DAMPINGS):
            if trial < _HALVINGS and remaining == math.inf:
                continue
            weight = 0.5**trial
            moved = x - (
                weight * step if trial < _HALVINGS else _damped(slopes, values, trial - _HALVINGS)
            )
            new = _values(moved, equation).copy()
            if trial < _HALVINGS:
                has_moved = (
                    _largest_ratio(_product(inverse, new), x, typical)
                    < (1 - weight / 4) * remaining
                )
            else:
                has_moved = new @ new < values @ values
            if has_moved:
                x, values = moved, new
                break
        if not has_moved:
            break
    if remaining < 1e-9:
        return x
    report(Failure.NO_SOLUTION)
    return np.full(size, math.nan)


def _damped(slopes: Any, values: Any, trial: int) -> Any:
    normal = np.empty(slopes.shape)
    for i in range(len(normal)):
        for j in range(len(normal)):
            normal[i, j] = slopes[:, i] @ slopes[:, j]
        normal[i, i] = normal[i, i] * (1 + 4.0 ** (trial - 10)) if normal[i, i] else 1.0
    return _product(as_constant(_inverse, normal), _product(slopes.T, values))


def _product(matrix: Any, vector: Any) -> Any:
    result = np.empty(len(matrix))
    for i in range(len(matrix)):
        result[i] = matrix[i] @ vector
    return result
