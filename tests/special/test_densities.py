"""The kernels beneath the beta and t families, where their textbook formulas cancel or overflow."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest

from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu import RowSum
from probad.special._beta_density import log_beta_density
from probad.special._t_density import t_centre, t_fall
from probad.special._t_tail import log_t_tail
from tests.special import exact
from tests.special.make_incomplete_reference import jets, log_beta_tails
from tests.special.reference import assert_derivatives_close, exact_derivatives, unpacked

TOLERANCES = (1e-13, 1e-11, 1e-9)
T_TAIL, T_DENSITY, BETA_DENSITY = range(3)


def any_of(_, which, a, b, c, d):
    if which == T_TAIL:
        return log_t_tail(a, b, c)
    return t_centre(b) - t_fall(a, b, c) if which == T_DENSITY else log_beta_density(a, b, c, d)


@functools.cache
def row_sum(which):
    return RowSum(any_of, [Column(np.zeros(1)), Constant(which), *[Variable()] * 4])


def derivatives(which, *point):
    value, gradient, hessian = row_sum(which).hessian(np.array([*point, 1.0][:4], float))
    return value, gradient[: len(point)], hessian[: len(point), : len(point)]


def exact_t(y, df, scale):
    square = (y / scale) ** 2
    both = log_beta_tails(df / 2, mp.mpf(0.5), df / (df + square), square / (df + square))[0]
    centre = mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(mp.pi * df) / 2
    return both - mp.log(2), centre - (df + 1) / 2 * mp.log1p(square / df)


@pytest.mark.parametrize(
    "point",
    [
        *itertools.product([1e-7, 1.2, 1.5, 50.0], [0.003, 1.0, 49.0, 51.0, 1e14], [1.3]),
        *[(1e6, 1e14, 1.3), (1e8, 1e14, 1.3), (3e10, 0.6, 1.0), (1e100, 2.5, 1e-60)],
    ],
    ids=str,
)
def test_t(point):
    y, df, scale = point
    digits = 72 + 4 * int(abs(math.log10(y / scale)) + abs(math.log10(df)))
    for which, jet in enumerate(jets(exact_t, point, digits)):
        assert_derivatives_close(derivatives(which, *point), unpacked(jet, 3), TOLERANCES)


@pytest.mark.parametrize("y", [-1e20, -9.0, 0.0, 0.5, 2.0, 40.0, 1e20])
def test_t_with_infinite_df_is_normal(y):
    formulas = {
        T_TAIL: lambda y, _, scale: exact.log_ndtr(-y / scale),
        T_DENSITY: lambda y, _, scale: -((y / scale) ** 2 + mp.log(2 * mp.pi)) / 2,
    }
    for which, formula in formulas.items():
        expected = exact_derivatives(formula, (y, 1, 1.3))
        assert_derivatives_close(derivatives(which, y, math.inf, 1.3), expected, TOLERANCES)


def exact_beta(left, right, a, b):
    x = left / (left + right)
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - mp.log(mp.beta(a, b))


@pytest.mark.parametrize(
    "point",
    [
        *[(0.3, 0.7, 1, 1), (1e-100, 1, 1, 2.5), (1, 3e-31, 2.3, 0.2), (0.6, 1.4, 1e-6, 1e-5)],
        *[(2e-12, 1, 2.9, 1e12), (4e-12, 1, 3.1, 1e12), (0.4001, 0.6, 8e7, 1.2e8), (1, 9, 40, 7)],
    ],
    ids=str,
)
def test_beta(point):
    expected = exact_derivatives(exact_beta, point)
    assert_derivatives_close(derivatives(BETA_DENSITY, *point), expected, (1e-12, 1e-10, 1e-12))


@pytest.mark.parametrize(
    ("a", "b", "value"),
    [(1, 1, 0), (1, 2.5, math.log(2.5)), (0.5, 4, math.inf), (2, 4, -math.inf), (5, 4, -math.inf)],
)
def test_beta_at_its_ends(a, b, value):
    for point in [(0, 1, a, b), (1, 0, b, a)]:
        assert derivatives(BETA_DENSITY, *point)[0] == pytest.approx(value, rel=1e-15, abs=0)
    if a == 1:
        _, gradient, hessian = derivatives(BETA_DENSITY, 0, 1, a, b)
        assert (gradient[0], hessian[0, 0]) == (1 - b, b - 1)
