"""Run a row function both through the engine and in mpmath."""

import math
import subprocess
import sys
import types

import mpmath as mp
import numpy as np

from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from tests.special.reference import exact_derivatives


class _ExactMath:
    lgamma = staticmethod(mp.loggamma)
    pow = staticmethod(mp.power)

    def __getattr__(self, name):
        return getattr(mp, name, None) or getattr(math, name)


def in_mpmath(function):
    """The same code, with mpmath for `math`, in its helpers too."""
    function = getattr(function, "py_func", function)
    names = {**function.__globals__, "math": _ExactMath()}
    for name in function.__code__.co_names:
        if isinstance(getattr(names.get(name), "py_func", names.get(name)), types.FunctionType):
            names[name] = in_mpmath(names[name])
    return types.FunctionType(
        function.__code__, names, None, function.__defaults__, function.__closure__
    )


def exact_sum(function, arguments, theta):
    """The value, gradient and Hessian of a sum over rows."""
    exact = in_mpmath(function)
    n_rows = max((len(a.values) for a in arguments if isinstance(a, Column)), default=1)

    def total(*point):
        return sum(exact(*_row(arguments, row, list(point))) for row in range(n_rows))

    return exact_derivatives(total, list(theta))


def _row(arguments, row, point):
    for argument in arguments:
        if isinstance(argument, Variable):
            entries = [point.pop(0) for _ in range(argument.size)]
            yield np.reshape(entries, argument.shape) if argument.shape else entries[0]
        else:
            value = argument.value if isinstance(argument, Constant) else argument.values[row]
            yield value.item() if isinstance(value, np.generic) else value


def assert_exact(function, arguments, theta, rtol=1e-11):
    """Both the gradient's and the Hessian's kernels agree with mpmath. Returns the sum."""
    rows = CpuRowSum(function, arguments)
    expected = exact_sum(function, arguments, theta)
    for computed in (rows.gradient(theta), rows.hessian(theta)):
        for got, exact in zip(computed, expected, strict=False):
            np.testing.assert_allclose(got, exact, rtol, atol=1e-14 * np.max(np.abs(exact)))
    return rows


def needed_strong_zero(rows):
    return any(strong_zero for _, strong_zero in rows._kernels)


def start_python(script, *args):
    """Start a script in a new interpreter. `finish` gives what it printed."""
    command = [sys.executable, "-B", str(script), *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    assert not errors
    return output.strip()
