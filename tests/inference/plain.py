"""Objectives with hand-written derivatives, to test inference with nothing compiled."""

import math

import numpy as np
import pytest

from probad.engine import kernel
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective
from probad.modeling.resolved import ResolvedParameter


class Plain(Objective):
    """`function` takes x and returns the value, the gradient and the Hessian.

    Each keyword is a parameter, given by its start or by (start, lower, upper).
    """

    def __init__(self, function, **parameters):
        resolved = []
        for name, given in parameters.items():
            start, lower, upper = (
                given if isinstance(given, tuple) else (given, -math.inf, math.inf)
            )
            resolved.append(ResolvedParameter(name, np.array(start, float), False, lower, upper))
        super().__init__("plain", Layout(resolved))
        self._function = function

    def hessian(self, x):
        with np.errstate(all="ignore"):
            value, gradient, hessian = self._function(x)
        is_list = isinstance(hessian, list)
        return value, np.array(gradient, float), np.array(hessian, float) if is_list else hessian


def normal(data):
    """Return the log-likelihood of a normal sample in its mean and deviation, less a constant."""
    n = len(data)

    def function(x):
        mean, sd = x
        first, second = np.sum(data - mean), np.sum((data - mean) ** 2)
        cross = -2 * first / sd**3
        return (
            -n * np.log(sd) - 0.5 * second / sd**2,
            [first / sd**2, second / sd**3 - n / sd],
            [[-n / sd**2, cross], [cross, n / sd**2 - 3 * second / sd**4]],
        )

    return function


def gaussian(precision, centre):
    """Return a quadratic log-density."""

    def function(x):
        gradient = precision @ (centre - x)
        return 0.5 * (x - centre) @ gradient, gradient, -precision

    return function


def poisson(counts):
    """Return the log-likelihood of independent counts, each in the log of its own rate."""
    return lambda x: (counts @ x - np.exp(x).sum(), counts - np.exp(x), np.diag(-np.exp(x)))


@pytest.fixture(autouse=True)
def nothing_is_compiled(monkeypatch):
    monkeypatch.delattr(kernel, "_get")
