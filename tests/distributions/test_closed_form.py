"""Cases that finite differences cannot check: kinks, endpoints, and maxima that lie on them."""

import math
import warnings

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.distributions.test_derivatives import TOLERANCES, derivatives
from tests.special.reference import assert_derivatives_close, exact_derivatives


def start(family, x, fixed, weights=None):
    return family._definition.start_for(np.asarray(x, float), weights, fixed)


@pytest.mark.parametrize("name", ["fisk", "genpareto", "pareto"])
def test_undefined_moments_match_scipy(name):
    shapes = [0.2, 0.5, 0.7, 1, 1.5, 2, 7]
    with warnings.catch_warnings(action="ignore"):
        expected = [getattr(scipy.stats, name).stats(shape, 0.2, 1.3) for shape in shapes]
    frozen = getattr(d, name)(shapes, 0.2, 1.3)
    assert_allclose(np.transpose([frozen.mean(), frozen.var()]), expected, rtol=1e-12)


def test_the_variance_of_a_narrow_fisk_does_not_cancel():
    assert_allclose(d.fisk.var(1e9), (math.pi / 1e9) ** 2 / 3, rtol=1e-13)


def test_the_kink_of_laplace_has_the_mean_of_its_one_sided_derivatives():
    value, gradient, _ = derivatives(d.laplace.logpdf, [0.2, 0.2, 2], [True] * 3)
    assert_allclose([value, *gradient], [-math.log(4), 0, 0, -0.5])
    for tail, sign in [(d.laplace.logcdf, 1), (d.laplace.logsf, -1)]:
        value, gradient, _ = derivatives(tail, [0.2, 0.2, 2], [True] * 3)
        assert_allclose([value, *gradient], [-math.log(2), sign / 2, -sign / 2, 0])


@pytest.mark.parametrize(
    ("family", "point", "exact"),
    [
        (d.expon, (0.2, 0.2, 1.3), lambda z: -z),
        (d.halfcauchy, (0.2, 0.2, 1.3), lambda z: -mp.log(mp.pi / 2 * (1 + z * z))),
        (d.genpareto, (0.2, 0.5, 0.2, 1.3), lambda z, c: -(1 + 1 / c) * mp.log1p(c * z)),
        (d.pareto, (1.5, 2.5, 0.25, 1.25), lambda z, b: mp.log(b) - (b + 1) * mp.log(z)),
        (d.uniform, (1.5, 0.25, 1.25), lambda z: 0),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_an_endpoint_has_one_sided_derivatives(family, point, exact):
    expected = exact_derivatives(
        lambda x, *p: exact((x - p[-2]) / p[-1], *p[:-2]) - mp.log(p[-1]), point
    )
    computed = derivatives(family.logpdf, point, [True] * len(point))
    assert_derivatives_close(computed, expected, TOLERANCES)


def test_the_density_at_an_endpoint_depends_on_the_shape():
    at_endpoint = [math.inf, -math.log(2), -math.inf]
    assert_allclose(d.fisk.logpdf(1, [0.5, 1, 2], 1, 2), at_endpoint)
    assert_allclose(d.genpareto.logpdf([2, 3, 5], [-2, -1, -0.5], 1, 2), at_endpoint)
    assert d.rayleigh.logpdf(1, 1, 2) == -math.inf
    _, gradient, hessian = derivatives(d.fisk.logpdf, [0, 1, 0, 2], [True] * 4)
    assert_allclose(gradient[2:], [1, -0.5])
    assert_allclose(hessian[2:, 2:], [[0.5, -0.5], [-0.5, 0.25]])


@pytest.mark.parametrize("family", [d.expon(0, 1e200), d.genpareto(0.3, 0, 1e200)], ids=str)
def test_logcdf_is_accurate_where_z_underflows(family):
    assert_allclose(family.logcdf(1e-200), -400 * math.log(10), rtol=1e-14)


def test_genpareto_quantile_derivatives_near_the_endpoint():
    point = 1e-30, -0.7, 1, 1.5
    expected = exact_derivatives(lambda q, c, loc, scale: loc + scale * (q**-c - 1) / c, point)
    assert_derivatives_close(derivatives(d.genpareto.isf, point, [True] * 4), expected, TOLERANCES)


@pytest.mark.parametrize("name", ["laplace", "expon", "pareto", "uniform"])
@pytest.mark.parametrize("size", [500, 501])
def test_the_start_is_scipys_exact_maximum(name, size):
    theirs, fixed = getattr(scipy.stats, name), {"loc": 0.0} if name == "pareto" else {}
    x = np.random.default_rng(4).pareto(2.5, size) + 1.3
    expected = theirs.fit(x, **{f"f{key}": value for key, value in fixed.items()})
    assert_allclose(list(start(getattr(d, name), x, fixed).values()), expected, rtol=1e-13)


def test_laplace_starts_exactly_at_the_weighted_median():
    assert start(d.laplace, [0.1, 0.7, 0.3, 9], {}, np.array([1, 3, 2, 1]))["loc"] == 0.7


@pytest.mark.parametrize("family", [d.pareto, d.uniform], ids=lambda family: family.name)
def test_rounding_leaves_no_row_outside_the_start(family):
    random = np.random.default_rng(6)
    for loc, scale in random.normal(size=(200, 2)) * 10.0 ** random.uniform(-3, 3, (200, 2)):
        x = loc + abs(scale) * random.uniform(1, 2, 3)
        for fixed in ({}, {"loc": loc}, {"scale": abs(scale)}):
            assert np.isfinite(family.logpdf(x, **start(family, x, fixed))).all(), (x, fixed)


def test_pareto_reports_the_rows_that_no_scale_allows():
    with pytest.raises(pb.DataError, match="2 rows, first in row 2"):
        pb.fit(d.pareto, [1.0, 2.0, 0.0, 3.0, -1.0])
