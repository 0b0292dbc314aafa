"""The incomplete gamma and beta functions, against stored mpmath results and against SciPy."""

import functools
import itertools
import json
import math

import mpmath as mp
import numba
import numpy as np
import pytest
import scipy.special

import probad as pb
from probad import special
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.errors import CompileError
from probad.special._beta_prime_cdf import log_beta_prime_cdf
from probad.special._beta_prime_third import third_at_zero_den
from tests.special.make_incomplete_reference import (
    PATH,
    central_differences,
    log_beta_prime_tails,
    log_beta_tails,
    log_gamma_tails,
)
from tests.special.reference import assert_derivatives_close, exact_third_derivatives, unpacked
from tests.special.third_order import assert_third_close

TOLERANCES = (1e-12, 1e-9, 1e-7)
NAMES = ("gammainc", "gammaincc", "betainc", "betaincc")
AT_ZERO_DEN = numba.njit(third_at_zero_den)


def any_of(_, which, a, b, x, den):
    if which == 0:
        return special.gammainc(a, x)
    if which == 1:
        return special.gammaincc(a, x)
    if which == 2:
        return special.betainc(a, b, x)
    if which == 3:
        return special.betaincc(a, b, x)
    if which == 4:
        return special.log_gammainc(a, x)
    if which == 5:
        return special.log_gammaincc(a, x)
    if which == 6:
        return special.log_betainc(a, b, x)
    if which == 7:
        return special.log_betaincc(a, b, x)
    return log_beta_prime_cdf(a, b, x, den)


@functools.cache
def row_sum(name):
    which = [*NAMES, *(f"log_{name}" for name in NAMES), "log_beta_prime_cdf"].index(name)
    return CpuRowSum(any_of, [Column(np.zeros(1)), Constant(which), *[Variable()] * 4])


def derivatives(name, *point):
    axes = {2: [0, 2], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[len(point)]
    full = np.ones(4)
    full[axes] = point
    value, gradient, hessian = row_sum(name).hessian(full)
    return value, gradient[axes], hessian[np.ix_(axes, axes)]


def value_of(name, *point):
    return derivatives(name, *point)[0]


@pytest.mark.parametrize("side", ["lower", "upper"])
def test_both_tails_from_tiny_shapes_to_huge_ones(side):
    order = [0, 1, 2, 3] if side == "lower" else [1, 0, 3, 2]
    for point, lower, upper in json.loads(PATH.read_text()):
        value, gradient, hessian = derivatives("log_beta_prime_cdf", *np.array(point)[order])
        computed = value, gradient[order], hessian[np.ix_(order, order)]
        expected = unpacked(lower if side == "lower" else upper, 4)
        assert_derivatives_close(computed, expected, TOLERANCES)


@pytest.mark.parametrize(
    "point",
    [
        (2.5, 3.1),
        (4.37, 4.38),
        (3, 1e-120),
        (2.5, 600),
        (0.3, 1e4),
        (2, 3.5, 0.3),
        (1e4, 0.7, 0.97),
        (3, 2, 1e-9),
    ],
)
def test_public_functions_in_every_argument(point):
    def exact(*arguments):
        x = arguments[-1]
        logs = log_gamma_tails(*arguments) if len(point) == 2 else log_beta_tails(*arguments, 1 - x)
        # The tail near 1 is the complement of the small one, so its derivatives are negated.
        return [*logs, mp.exp(min(logs))]

    *logs, small = central_differences(exact, point, 80)
    large = [1 - small[0], *-np.array(small[1:])]
    plain = [small, large] if logs[0][0] < logs[1][0] else [large, small]
    names = NAMES[:2] if len(point) == 2 else NAMES[2:]
    for name, packed in zip(
        [*(f"log_{name}" for name in names), *names], logs + plain, strict=True
    ):
        assert_derivatives_close(
            derivatives(name, *point), unpacked(packed, len(point)), TOLERANCES
        )


@pytest.mark.parametrize(("a", "b", "x"), [(3e11, 7e11, 0.30001), (1e9, 1e15, 9.99e-7)])
def test_one_minus_x_is_not_rounded(a, b, x):
    with mp.workdps(50):
        exact = log_beta_tails(*map(mp.mpf, (a, b, x)), 1 - mp.mpf(x))
    computed = [value_of(name, a, b, x) for name in ("log_betainc", "log_betaincc")]
    np.testing.assert_allclose(computed, np.array(exact, float), rtol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_special_values_match_scipy(name):
    shapes = (-1, 0, 0.5, 2, math.inf, math.nan)
    xs = (-math.inf, -1, 0, 0.25, 1, 2, math.inf, math.nan)
    points = list(itertools.product(*[shapes] * (2 if "beta" in name else 1), xs))
    expected = getattr(scipy.special, name)(*np.transpose(points))
    np.testing.assert_allclose([value_of(name, *point) for point in points], expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "point", "first", "second"),
    [
        ("gammainc", (1, 0), 1, -1),
        ("gammainc", (2, 0), 0, 1),
        ("gammainc", (3, 0), 0, 0),
        ("log_gammaincc", (1, 0), -1, 0),
        ("betainc", (1, 3, 0), 3, -6),
        ("betainc", (2, 3, 0), 0, 12),
        ("betainc", (3, 1, 1), 3, 6),
        ("betaincc", (3, 2, 1), 0, 12),
    ],
)
def test_one_sided_derivatives_at_the_endpoints(name, point, first, second):
    _, gradient, hessian = derivatives(name, *point)
    np.testing.assert_allclose(gradient, [0] * (len(point) - 1) + [first], rtol=1e-15)
    np.testing.assert_allclose(hessian[-1, -1], second, rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "point"),
    [("log_gammaincc", (1, 2)), ("log_gammainc", (1, 0.2)), ("betainc", (1, 1, 0.3))],
)
def test_shapes_of_one(name, point):
    formula = {
        "log_gammaincc": lambda a, x: mp.log(mp.gammainc(a, x, regularized=True)),
        "log_gammainc": lambda a, x: mp.log(mp.gammainc(a, 0, x, regularized=True)),
        "betainc": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    }[name]
    (expected,) = central_differences(lambda *at: [formula(*at)], point, 80)
    for got, exact in zip(derivatives(name, *point), unpacked(expected, len(point)), strict=True):
        np.testing.assert_allclose(got, exact, rtol=1e-12, atol=1e-14)


def test_extreme_arguments_give_tails_that_add_up_to_one():
    shapes = (1e-100, 1e-8, 1, 1e30, 1e300)
    for a, b, num in itertools.product(shapes, (*shapes, math.inf), (1e-250, 1e-8, 1, 1e250)):
        lower = value_of("log_beta_prime_cdf", a, b, num, 1)
        upper = value_of("log_beta_prime_cdf", b, a, 1, num)
        assert np.logaddexp(lower, upper) == pytest.approx(0, abs=1e-13), (a, b, num)


def test_the_median_of_a_huge_shape():
    # P(a, a) = 1/2 + 1/(3√(2πa)) + O(1/a√a)
    for a in (1e10, 1e20, 1e300):
        expected = 0.5 + 1 / (3 * math.sqrt(2 * math.pi * a))
        assert value_of("gammainc", a, a) == pytest.approx(expected, rel=1e-12)


def test_python_calls_broadcast():
    a, x = np.array([[0.5], [30]]), np.array([0.1, 7, 40])
    expected = scipy.special.gammaincc(a, x)
    np.testing.assert_allclose(special.gammaincc(a, x), expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize(
    "point",
    [
        (2.5, math.inf, 3.1, 1.25),
        (1e-6, math.inf, 1e-9, 1.0),
        (0.07, math.inf, 0.03, 1.25),
        (400.0, math.inf, 900.0, 1.25),
        (1.5, 23.0, 0.4, 3.3),
        (1e-4, 0.3, 2.6, 1.0),
        pytest.param((0.5, 1e7, 3e-7, 1.0), marks=pytest.mark.slow),
    ],
)
def test_third_derivatives_of_both_tails(point):
    tails = functools.cache(log_beta_prime_tails)
    swapped = [point[i] for i in (1, 0, 3, 2)]
    for at, exact in [
        (point, lambda *own: tails(*own)[0]),
        (swapped, lambda b, a, den, num: tails(a, b, num, den)[1]),
    ]:
        floor = np.abs(derivatives("log_beta_prime_cdf", *at)[1][2] * at[2])
        assert_third_close(log_beta_prime_cdf, exact, at, np.isfinite(at), at, floor)


@pytest.mark.parametrize("a", [2.5, math.inf])
@pytest.mark.parametrize("b", [1.0, 2.0, 3.0, 4.5])
def test_third_derivatives_at_an_endpoint_are_the_limits(a, b):
    def exact(shape, num, den):
        return log_beta_prime_tails(mp.mpf(b), shape, den + mp.mpf(1e-40), num)[1]

    def exact_gamma(_, num, den):
        return log_gamma_tails(mp.mpf(b), (den + mp.mpf(1e-40)) / num)[1]

    limits = exact_third_derivatives(
        exact if a < math.inf else exact_gamma, [min(a, 9.0), 1.25, 0.0], digits=80
    )
    order = [(i, j, k) for k in range(4) for j in range(k + 1) for i in range(j + 1)]
    for index, computed in zip(order, AT_ZERO_DEN(a, b, 1.25), strict=True):
        if 1 not in index:
            expected = limits[tuple(max(axis - 1, 0) for axis in index)]
            assert computed == pytest.approx(expected, rel=1e-12, abs=1e-12), index
        else:  # den to the power b has no derivative in b beyond that order
            assert math.isnan(computed) if index.count(3) >= b else computed == 0, index


@pytest.mark.slow
def test_a_fourth_derivative_is_refused():
    with pytest.raises(CompileError, match="third_derivative_of_incomplete_gamma_or_beta"):
        pb.grad(pb.grad(pb.grad(pb.grad(lambda a: special.log_gammainc(a, 2.0)))))(1.5)
