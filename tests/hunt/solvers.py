"""The oracle's solvers and rules, as plain iterations on dual numbers. They suit mild problems."""

import numpy as np

from tests.hunt.duals import Dual


def stop_gradient(x):
    return np.frompyfunc(lambda each: Dual(Dual.of(each).value), 1, 1)(x)


def custom_jvp(function):
    """Ignore the rule, and differentiate the code."""
    function.defjvp = lambda rule: rule
    return function


def root(f, lower, upper, args=()):
    """Bisect, and then take secant steps of a fixed slope until the derivatives settle too."""
    lower, upper = Dual.of(lower).value, Dual.of(upper).value
    for _ in range(24):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if f(Dual(middle), *args).value < 0 else (lower, middle)
    slope = (f(Dual(upper), *args).value - f(Dual(lower), *args).value) / (upper - lower)
    x = Dual(lower)
    for _ in range(7):
        x = x - f(x, *args) * (1 / slope)
    return x


def quad(f, lower, upper, args=()):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    half = (Dual.of(upper) - lower) * 0.5
    return half * sum(
        w * f(lower + half * (1 + x), *args) for x, w in zip(nodes, weights, strict=True)
    )


def odeint(f, y0, ts, args=(), **_):
    """Extrapolate the midpoint rule, as Gragg did, to the one time in `ts`."""
    (end,), column = ts, []
    for level in range(1, 9):
        step = Dual.of(end) * (0.5 / level)
        before, y = y0, y0 + f(Dual(0.0), y0, *args) * step
        for k in range(1, 2 * level):
            before, y = y, before + f(step * k, y, *args) * (2 * step)
        older, column = column, [y]
        for k, old in enumerate(older, 1):
            column.append(column[-1] + (column[-1] - old) * (1 / ((level / (level - k)) ** 2 - 1)))
    return column[-1][None]
