import math

import mpmath as mp
import numpy as np
import pytest

from probad.special import digamma, gamma, gammaln, polygamma
from tests.special.reference import assert_identical, largest_ulp_error

rng = np.random.default_rng(2)


def between(lower, upper):
    return rng.uniform(lower, upper, 60)


def around(centre):
    return centre + rng.choice([-1, 1], 60) * 10 ** between(-15, -1)


POSITIVE = np.concatenate(
    [
        *(between(*ends) for ends in [(0, 1), (1, 3), (3, 6), (6, 30), (30, 175)]),
        *(around(centre) for centre in [1, 1.4616321449683623, 2, 3, 23]),
        10 ** between(-300, 300),
    ]
)
NEGATIVE = np.concatenate(
    [between(-2, 0), between(-30, -2), between(-190, -165), around(-1), -(10 ** between(-90, 0))]
)
EVERYWHERE = np.concatenate([POSITIVE, NEGATIVE])


def exact_gammaln(x):
    return mp.loggamma(x).real


def test_gamma():
    assert largest_ulp_error(gamma(EVERYWHERE), mp.gamma, EVERYWHERE) < 16


def test_gamma_gives_exact_factorials():
    assert gamma(np.arange(1, 24)).tolist() == [float(math.factorial(n)) for n in range(23)]


@pytest.mark.parametrize(("function", "exact"), [(gammaln, exact_gammaln), (digamma, mp.digamma)])
def test_relative_accuracy_holds_next_to_the_positive_zeros(function, exact):
    assert largest_ulp_error(function(POSITIVE), exact, POSITIVE) < 16


@pytest.mark.parametrize(("function", "exact"), [(gammaln, exact_gammaln), (digamma, mp.digamma)])
def test_negative_arguments(function, exact):
    with mp.workdps(40):
        expected = [float(exact(mp.mpf(x))) for x in NEGATIVE]
    # Both have zeros between their poles, where the reflection formula keeps absolute accuracy.
    np.testing.assert_allclose(function(NEGATIVE), expected, rtol=4e-15, atol=4e-15)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 11, 60])
def test_polygamma(n):
    x = EVERYWHERE[n % 5 :: 5]
    with mp.workdps(40):
        expected = [float(mp.polygamma(n, mp.mpf(value))) for value in x]
    np.testing.assert_allclose(polygamma(n, x), expected, rtol=2e-14, atol=1e-307)


def test_polygamma_of_order_zero_is_digamma():
    assert_identical(polygamma(0, EVERYWHERE), digamma(EVERYWHERE))


def test_polygamma_is_nan_for_other_orders():
    assert np.isnan(polygamma([-1, 0.5, 2.5, 171, 1e300, math.inf, math.nan], 2.0)).all()


def test_poles_and_infinities():
    inf, nan = math.inf, math.nan
    x = [0.0, -0.0, -1.0, -4.0, -1e300, inf, -inf, nan]
    assert_identical(gamma(x), np.array([inf, -inf, nan, nan, nan, inf, nan, nan]))
    assert_identical(gammaln(x), np.array([inf, inf, inf, inf, inf, inf, inf, nan]))
    assert_identical(digamma(x), np.array([-inf, inf, nan, nan, nan, inf, nan, nan]))
    assert_identical(polygamma(1, x), np.array([inf, inf, inf, inf, inf, 0.0, nan, nan]))
    assert_identical(polygamma(2, x), np.array([-inf, -inf, nan, nan, nan, -0.0, nan, nan]))
    assert_identical(polygamma(3, x), np.array([inf, inf, inf, inf, inf, 0.0, nan, nan]))
    assert_identical(gamma([171.7, -200.5, -201.5]), np.array([inf, -0.0, 0.0]))
    assert_identical(gammaln([1.0, 2.0]), np.zeros(2))
