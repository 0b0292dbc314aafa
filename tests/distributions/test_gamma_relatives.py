"""The limits and endpoints of t, beta and invgamma, which the shared tests do not reach."""

import math

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from probad import distributions as d
from tests.distributions.test_derivatives import derivatives


@pytest.mark.parametrize("name", ["logpdf", "logcdf", "logsf", "ppf", "isf"])
@pytest.mark.parametrize("df", [1e300, math.inf])
def test_t_becomes_normal(name, df):
    for at in [-1e6, -30, 0.2, 0.9, 12] if "log" in name else [1e-100, 0.3, 0.501, 0.99]:
        value, gradient, hessian = derivatives(getattr(d.t, name), [at, df, 0.2, 1.3], [True] * 4)
        _, first, second = normal = derivatives(getattr(d.norm, name), [at, 0.2, 1.3], [True] * 3)
        assert_allclose(value, normal[0], 1e-12)
        assert_allclose(gradient, np.insert(first, 1, 0), 1e-11, 1e-290)
        second = np.insert(np.insert(second, 1, 0, axis=0), 1, 0, axis=1)
        assert_allclose(hessian, second, 1e-9, 1e-290)


def test_the_median_of_t_is_exactly_loc():
    assert_array_equal(d.t.ppf(0.5, [0.01, 1, 4.5, math.inf]), 0)


def test_t_draws_at_infinite_df():
    x = d.t.rvs(math.inf, 0.2, 1.3, size=5000, random_state=1)
    assert scipy.stats.kstest(x, "norm", (0.2, 1.3)).pvalue > 1e-3


@pytest.mark.parametrize("name", ["t", "invgamma"])
def test_moments_that_do_not_exist(name):
    shapes = np.array([0.5, 1, 1.5, 2, 2.5])
    assert_allclose(getattr(d, name).mean(shapes), getattr(scipy.stats, name).mean(shapes))
    assert_allclose(getattr(d, name).var(shapes), getattr(scipy.stats, name).var(shapes))


def test_beta_at_rounded_endpoints():
    lowest, highest = d.beta.support(1, 1, 0.1, 0.2)
    expected = [math.inf, 3 / 0.2, 0, 0]
    assert_allclose(d.beta.pdf(lowest, [0.5, 1, 2, 9], 3, 0.1, 0.2), expected, 1e-14)
    assert_allclose(d.beta.pdf(highest, 3, [0.5, 1, 2, 9], 0.1, 0.2), expected, 1e-14)


def test_beta_with_shapes_of_one_is_exactly_flat():
    assert_array_equal(d.beta.logpdf([0, 0.3, 1], 1, 1), 0)


@pytest.mark.parametrize(("x", "a", "b", "sign"), [(0, 1, 2.5, -1), (1, 2.5, 1, 1)])
def test_beta_has_finite_derivatives_at_an_endpoint_whose_shape_is_one(x, a, b, sign):
    value, gradient, hessian = derivatives(d.beta.logpdf, [x, a, b, 0, 1], [True] * 5)
    assert_allclose([value, gradient[0], hessian[0, 0]], [math.log(2.5), sign * 1.5, -1.5], 1e-14)


def test_invgamma_vanishes_at_its_endpoint():
    assert_array_equal(d.invgamma.pdf([0, 5e-324], [[0.5], [7]]), 0)
