"""The error, Bessel and logistic functions: accuracy, special values and higher derivatives."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import probad as pb
from probad import special
from probad.errors import CompileError
from probad.special._mills_ratio import _hazard_third
from tests.special import exact
from tests.special.reference import assert_identical, largest_ulp_error

COUNT = 80
rng = np.random.default_rng(3)


def between(lower, upper):
    return rng.uniform(lower, upper, COUNT)


def either_side(lower_decade, upper_decade):
    return rng.choice([-1, 1], COUNT) * 10 ** between(lower_decade, upper_decade)


CENTRE = [between(-1.2, 1.2), between(-7, 7), between(-40, 40), either_side(-20, 0)]
LINE = [*CENTRE, either_side(1, 20), either_side(-320, 308)]
LOGISTIC = [*LINE, between(-750, 750)]
PROBABILITIES = [
    *(between(0, 1), 0.5 + either_side(-15, -1), 1 - 10 ** between(-15.9, 0)),
    *(10 ** between(-20, 0), 10 ** between(-323, 0), [5e-324]),
]
# The exact function, the arguments, and the largest error in ulp.
ACCURACY = {
    "erf": (mp.erf, CENTRE, 3),
    "erfc": (mp.erfc, [*CENTRE, between(25, 28)], 8),
    "erfcx": (exact.erfcx, [*CENTRE, between(-27, -25), 10 ** between(1, 308)], 6),
    "erfinv": (mp.erfinv, [between(-1, 1), either_side(-320, 0), 1 - 10 ** between(-15.9, 0)], 8),
    "ndtr": (mp.ncdf, CENTRE, 8),
    "log_ndtr": (exact.log_ndtr, [*CENTRE, -(10 ** between(1, 20)), -(10 ** between(1, 160))], 8),
    "ndtri": (exact.ndtri, PROBABILITIES, 8),
    "i0e": (exact.i0e, LINE, 8),
    "i1e": (exact.i1e, LINE, 8),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), LOGISTIC, 4),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), LOGISTIC, 4),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), LOGISTIC, 4),
    "logit": (exact.logit, PROBABILITIES, 4),
    "log1mexp": (exact.log1mexp, -np.abs(LOGISTIC), 4),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_within_a_few_ulp(name):
    function, ranges, bound = ACCURACY[name]
    x = np.concatenate(ranges)
    assert largest_ulp_error(getattr(special, name)(x), function, x) < bound


@pytest.mark.parametrize("name", sorted(set(ACCURACY) - {"log1mexp", "softplus"}))
def test_special_values_match_scipy(name):
    x = np.array([0, 0.5, 1, -1, 1 + 2**-52, -1e-300, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan])
    computed, expected = getattr(special, name)(x), getattr(scipy.special, name)(x)
    np.testing.assert_allclose(computed, expected, rtol=1e-14)
    assert computed[0] == expected[0]


@pytest.mark.parametrize("function", [special.erf, special.erfinv, special.i1e])
def test_odd_functions_keep_the_sign_of_zero(function):
    assert_identical(function([0.0, -0.0]), np.array([0.0, -0.0]))


def test_special_values_of_the_log_scale_sums():
    inf, nan = math.inf, math.nan
    equal = np.testing.assert_array_equal
    equal(special.softplus([-inf, inf, nan]), [0, inf, nan])
    equal(special.log1mexp([-inf, -0.0, 0.0, 1e-300, inf, nan]), [0, -inf, -inf, nan, nan, nan])
    equal(special.xlog1py([0, 0, 0, 2, 2], [-1, inf, nan, -1, -2]), [0, 0, nan, -inf, nan])
    x = np.array([-inf, -1e308, 0.0, 1e308, inf, nan])
    with np.errstate(all="ignore"):
        equal(special.logaddexp(x, x[:, None]), np.logaddexp(x, x[:, None]))


def one_of(x, which):
    if which == 0:
        return special.log_ndtr(x)
    if which == 1:
        return special.erfcx(x)
    if which == 2:
        return special.i0e(x)
    return special.i1e(x)


@pytest.mark.parametrize(
    ("which", "function"), list(enumerate([exact.log_ndtr, exact.erfcx, exact.i0e, exact.i1e]))
)
def test_third_derivatives(which, function):
    third = pb.grad(pb.grad(pb.grad(one_of)))
    for x in (-1e4 if which == 0 else 1e4, -20, -2.2, 0.3, 6, 12):
        with mp.workdps(40):
            expected = float(mp.diff(function, x, 3))
        assert third(x, which) == pytest.approx(expected, rel=1e-12, abs=0)


def test_the_third_derivative_of_the_normal_hazard():
    for x in (-30, -5, 0, 0.5, 3, 9.99, 10, 30, 1e4):
        with mp.workdps(40):
            expected = float(mp.diff(lambda x: -exact.log_ndtr(-x), x, 4))
        assert _hazard_third(x) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_derivative_of_too_high_an_order_raises():
    with pytest.raises(CompileError, match="_bessel_rho4"):
        pb.grad(pb.grad(pb.grad(pb.grad(lambda x: special.i1e(x)))))(1.0)


@pytest.mark.parametrize(
    ("which", "x", "first", "second"),
    [
        *[(0, -math.inf, math.inf, -1), (0, math.inf, 0, 0), (1, math.inf, 0, 0)],
        *[(2, math.inf, 0, 0), (3, -math.inf, 0, 0), (2, 0, -1, 1.5), (3, 0, 0.5, -1)],
    ],
)
def test_derivatives_at_infinity_and_from_the_right_of_a_kink(which, x, first, second):
    assert pb.grad(one_of)(x, which) == first
    assert pb.hessian(one_of)(x, which) == second
