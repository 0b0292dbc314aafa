"""Every method's value, gradient and Hessian, from the centre to the far tails."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest

from probad import distributions as d
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu import RowSum
from tests.distributions.table import METHODS, label
from tests.special.reference import assert_derivatives_close, exact_derivatives

TOLERANCES = (1e-12, 1e-10, 1e-9)


def derivatives(method, x, parameters):
    arguments = [Column(np.array([x], float)), *[Variable()] * len(parameters)]
    return RowSum(method, arguments).hessian(np.array(parameters, float))


@pytest.mark.parametrize(
    ("row", "name", "point"),
    [(row, name, point) for row, name in METHODS for point in row.points],
    ids=label,
)
def test_against_mpmath(row, name, point):
    x, *parameters = point
    *shapes, loc, scale = parameters
    exact = functools.partial(row.exact_method(name), x)
    expected = exact_derivatives(exact, parameters, units=[*shapes, x - loc, scale])
    if expected[0] == -math.inf:  # past the largest float there is no slope to compare
        assert getattr(row.family, name)(*point) == -math.inf
    else:
        computed = derivatives(getattr(row.family, name), x, parameters)
        assert_derivatives_close(computed, expected, TOLERANCES)


@pytest.mark.parametrize(("row", "name"), [m for m in METHODS if "log" not in m[1]], ids=label)
def test_probabilities_are_flat_outside_the_support(row, name):
    parameters = (*row.shapes[0], 0.2, 1.3)
    lower, _ = row.family.support(*parameters)
    for x in (lower - 1, -math.inf, math.inf):
        value, gradient, hessian = derivatives(getattr(row.family, name), x, parameters)
        assert value in (0, 1)
        assert not gradient.any()
        assert not hessian.any()


@pytest.mark.parametrize("family", [d.gamma, d.weibull_min], ids=str)
def test_a_zero_counts_when_the_shape_is_held_at_one(family):
    arguments = [Column(np.zeros(1)), Constant(1.0), Constant(0.0), Variable()]
    computed = RowSum(family.logpdf, arguments).hessian(np.array([2.0]))
    assert_derivatives_close(computed, (-math.log(2), -0.5, 0.25), TOLERANCES)


def test_methods_combine_inside_a_row_function():
    def survival(time, died, age, shape, b0, b1):
        scale = math.exp(b0 + b1 * age)
        if died:
            return d.weibull_min.logpdf(time, shape, 0.0, scale)
        return d.weibull_min.logsf(time, shape, scale=scale)

    def exact(shape, b0, b1):
        total = 0
        for time, died, age in rows:
            hazard = (time / mp.exp(b0 + b1 * age)) ** shape
            total += died * mp.log(shape * hazard / time) - hazard
        return total

    rows = [(40 + 37 * i % 500, int(i % 3 > 0), 45 + 7 * i % 30) for i in range(70)]
    columns = [Column(np.array(column)) for column in zip(*rows, strict=True)]
    point = [1.3, 6.5, -0.01]
    computed = RowSum(survival, [*columns, *[Variable()] * 3]).hessian(np.array(point))
    assert_derivatives_close(computed, exact_derivatives(exact, point), TOLERANCES)
