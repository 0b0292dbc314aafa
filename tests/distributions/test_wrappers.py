"""Interval masses, truncation and mixtures, alone and together."""

import itertools
import math
import pickle

import mpmath as mp
import numpy as np
import pytest
import scipy.stats as st
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.distributions.test_derivatives import TOLERANCES, assert_close, derivatives
from tests.special.reference import assert_derivatives_close, exact_derivatives

INF = math.inf
TWO_NORMALS = d.mixture(d.norm, d.norm)


def normal_mass(lower, upper, loc, scale):
    a, b = (lower - loc) / scale, (upper - loc) / scale
    return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)


@pytest.mark.parametrize(
    "ends", [(-1, 2), (1, 2), (50, 51), (-51, -50), (-9, 9), (3, INF), (-INF, -60), (1, 1 + 1e-9)]
)
def test_the_mass_of_an_interval(ends):
    point = 0.2, 1.3
    expected = exact_derivatives(lambda *p: mp.log(normal_mass(*ends, *p)), point)
    computed = derivatives(d.norm.log_mass, [*ends, *point], [False, False, True, True])
    assert_derivatives_close(computed, expected, TOLERANCES)


def test_the_mass_of_an_interval_includes_its_ends():
    lower, upper = np.array([2, 2, 1.5, -3, 2.2, 3, 200]), np.array([4, 2, 4.5, 0, 2.8, 2, 202])
    counts = np.arange(300)
    inside = (lower[:, None] <= counts) & (counts <= upper[:, None])
    expected = inside @ st.poisson.pmf(counts, 3.5)
    assert_allclose(np.exp(d.poisson.log_mass(lower, upper, 3.5)), expected, rtol=1e-12)
    ends = [-INF, 1, math.nan], [INF, 1, 0]
    np.testing.assert_array_equal(d.norm.log_mass(*ends), [0, -INF, math.nan])


@pytest.mark.parametrize("limits", [(-1, 2), (3, None), (None, -40), (-30, 30)])
def test_a_truncated_normal_agrees_with_scipy(limits):
    ours = pickle.loads(pickle.dumps(d.truncated("norm", *limits)(0.5, 2)))
    lower, upper = -INF if limits[0] is None else limits[0], limits[1] or INF
    theirs = st.truncnorm((lower - 0.5) / 2, (upper - 0.5) / 2, 0.5, 2)
    probabilities = np.array([0, 1e-4, 0.3, 0.9, 1])
    x = np.array([lower - 1, *theirs.ppf(probabilities[1:-1]), upper + 1])
    for name in ("logpdf", "cdf", "logsf"):
        assert_allclose(getattr(ours, name)(x), getattr(theirs, name)(x), rtol=1e-9, err_msg=name)
    assert_allclose(ours.ppf(probabilities), theirs.ppf(probabilities), rtol=1e-10)
    assert_allclose([ours.mean(), ours.var()], theirs.stats(), rtol=1e-8)
    assert st.kstest(ours.rvs(2000, 0), theirs.cdf).pvalue > 1e-3


def test_a_zero_truncated_poisson():
    positive, k = d.truncated(d.poisson, lower=1), np.arange(6)
    probabilities = np.where(k > 0, st.poisson.pmf(k, 1.5), 0) / -math.expm1(-1.5)
    assert_allclose(positive.pmf(k, 1.5), probabilities, rtol=1e-13)
    assert_allclose(positive.cdf(k, 1.5), np.cumsum(probabilities), rtol=1e-13)
    assert positive.ppf([1e-9, 0.6, 0.9], 1.5).tolist() == [1, 2, 3]
    counts = positive.rvs(1.5, size=400, random_state=0)
    assert_allclose(pb.fit(positive, counts).distribution.mean(), counts.mean(), rtol=1e-9)
    with pytest.raises(pb.DataError, match=r"outside the support .* row 1"):
        pb.fit(positive, [1, 0, 2])


def test_new_limits_are_not_compiled_again(monkeypatch):
    x = 3 + np.random.default_rng(0).rayleigh(size=100)
    for _ in range(2):  # the search itself is compiled at its second use
        pb.fit(d.truncated(d.norm, lower=3), x)
    monkeypatch.setattr("probad.engine.kernel.compile_kernel", None)
    assert pb.fit(d.truncated(d.norm, 2.9, 50), x).converged


def test_a_mixture_against_mpmath():
    def exact(x, share, *p):
        return mp.log(share * mp.npdf(x, *p[:2]) + (1 - share) * mp.npdf(x, *p[2:]))

    def logpdf(x, share, loc_0, scale_0, loc_1, scale_1):
        return TWO_NORMALS.logpdf(x, (share, 1 - share), loc_0, scale_0, loc_1, scale_1=scale_1)

    for x, share in [(1.1, 0.3), (90, 0.3), (1.1, 0), (1.1, 1), (-9, 0), (9, 0)]:
        point = share, 0.2, 1.9, 3.1, 2
        expected = exact_derivatives(lambda *p, x=x: exact(x, *p), point)
        computed = derivatives(logpdf, [x, *point], [False, *[True] * 5])
        assert_close(computed, expected, np.ones(5), False, point)


def test_a_mixture_from_python():
    frozen = d.mixture(d.norm, d.expon)([0.3, 0.7], 1, 2, scale_1=3)
    parts, x = (st.norm(1, 2), st.expon(0, 3)), np.array([-60, -1, 0.5, 4, 90])
    for name in ("pdf", "cdf", "sf"):
        expected = 0.3 * getattr(parts[0], name)(x) + 0.7 * getattr(parts[1], name)(x)
        assert_allclose(getattr(frozen, name)(x), expected, rtol=1e-12)
    assert_allclose(frozen.ppf(frozen.cdf(x[:-1])), x[:-1], rtol=1e-12)
    assert_allclose([frozen.mean(), frozen.var()], [2.4, 0.3 * 5 + 0.7 * 18 - 2.4**2])
    assert st.kstest(frozen.rvs(2000, 0), frozen.cdf).pvalue > 1e-3
    assert np.isnan(d.mixture(d.norm, d.expon).pdf(1, [0.3, 0.6]))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("truth", [(0, 1, 4, 0.5), (0, 1, 0.2, 6)])
def test_a_mixture_is_fitted_without_a_start(truth, unit):
    x = TWO_NORMALS.rvs([0.7, 0.3], *truth, size=1000, random_state=1) * unit
    result = pb.fit(TWO_NORMALS, x)
    names = ["loc_0", "scale_0", "loc_1", "scale_1"]
    start = dict(zip(names, np.multiply(truth, unit), strict=True), fractions=[0.7, 0.3])
    assert_allclose(result.loglik, pb.fit(TWO_NORMALS, x, start=start).loglik, rtol=1e-12)


@pytest.mark.slow
def test_wrappers_censoring_and_weights_combine():
    family = d.truncated(d.mixture(d.gumbel_r, d.expon), lower=0.5)
    truth = {"fractions": [0.4, 0.6], "loc_0": 8, "scale_0": 1, "scale_1": 2}
    edges = np.array([0.5, *range(1, 13), INF])
    counts = np.histogram(family.rvs(**truth, size=5000, random_state=2), edges)[0]
    result = pb.fit(family, pb.Censored(edges[:-1], edges[1:]), weights=counts)

    def loglik(share, loc, scale, mean):
        cdf = share * st.gumbel_r.cdf(edges, loc, scale) + (1 - share) * st.expon.cdf(
            edges, 0, mean
        )
        return counts @ np.log(np.diff(cdf) / (1 - cdf[0]))

    rows = result.summary().loc[["fractions[0]", "loc_0", "scale_0", "scale_1"]]
    best, errors = rows["estimate"].to_numpy(), rows["stderr"].to_numpy()
    assert_allclose(result.loglik, loglik(*best), rtol=1e-12)
    assert (np.abs(best - [0.4, 8, 1, 2]) < 4 * errors).all()
    for step, side in itertools.product(np.diag(errors), (-1e-3, 1e-3)):
        assert loglik(*(best + side * step)) < result.loglik


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="is empty"):
        d.truncated(d.poisson, 1.2, 1.8)
    with pytest.raises(ValueError, match="limits that differ from row to row"):
        d.truncated(d.norm, [0, 1])
    with pytest.raises(TypeError, match="Give the parameters to the family that it returns"):
        d.truncated(d.norm(0, 1), 0)
    with pytest.raises(ValueError, match="only some are discrete"):
        d.mixture(d.norm, d.poisson)
    with pytest.raises(ValueError, match="fractions needs 2 entries"):
        TWO_NORMALS.pdf(0, [1.0])
