"""Zero-inflated and hurdle families."""

import math
import pickle

import mpmath as mp
import numpy as np
import pytest
import scipy.stats as st
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from probad import distributions as d
from tests.distributions.test_derivatives import assert_close, derivatives
from tests.special.reference import exact_derivatives

INF = math.inf
INFLATED, HURDLE = d.zero_inflated(d.poisson), d.hurdle(d.poisson)
SEMICONTINUOUS = d.hurdle(d.expon)
each_count = pytest.mark.parametrize("family", [INFLATED, HURDLE], ids=lambda family: family.name)


def mass(family, k, mu, zero_p):
    own = mu**k * mp.exp(-mu) / mp.factorial(k)
    if family is HURDLE:
        own = own / -mp.expm1(-mu) if k else 0
    return zero_p * (k == 0) + (1 - zero_p) * own


@each_count
def test_counts_agree_with_their_definition(family):
    k, mu, zero_p = np.arange(80), np.array([[0.01], [2.5], [20]]), np.array([[0.3], [0], [0.9]])
    masses = np.vectorize(lambda *at: float(mass(family, *at)))(k, mu, zero_p)
    frozen, below = pickle.loads(pickle.dumps(family(mu, zero_p))), np.cumsum(masses, axis=1)
    assert_allclose(frozen.pmf(k), masses, 1e-12)
    assert_allclose(frozen.cdf(k), below, 1e-12)
    assert_allclose(frozen.sf(k - 1)[:, :20], np.cumsum(masses[:, ::-1], 1)[:, :-21:-1], 1e-12)
    assert_array_equal(frozen.ppf(0.95).ravel(), (below < 0.95).sum(axis=1))
    assert_allclose(frozen.mean().ravel(), masses @ k, 1e-12)
    assert_allclose(frozen.var().ravel(), masses @ k**2 - (masses @ k) ** 2, 1e-12)
    draws = frozen.rvs((3, 10_000), 0)
    assert np.abs((draws[..., None] <= k).mean(axis=1) - below).max() < 0.022
    assert np.isnan(family.pmf(0, [[-1], [1], [1]], [[0.5], [-0.1], [1.1]])).all()


@each_count
def test_derivatives_hold_at_extreme_parameters(family):
    for k in (0, 1, 7):
        for point in [(2.5, 0.3), (1e-3, 0.3), (900, 1e-5), (2.5, 1e-30), (2.5, 1 - 1e-9)]:
            units = np.array([point[0], min(point[1], 1 - point[1])])
            expected = exact_derivatives(
                lambda *p, k=k: mp.log(mass(family, k, *p)), point, units.tolist()
            )
            computed = derivatives(family.logpmf, [k, *point], [False, True, True])
            assert_close(computed, expected, units, False, (k, point))


def test_there_is_a_derivative_at_no_inflation():
    _, gradient, _ = derivatives(INFLATED.logpmf, [0, 2.5, 0], [False, True, True])
    assert_allclose(gradient, [-1, math.expm1(2.5)], 1e-14)


@each_count
def test_a_fit_matches_the_zeros_and_the_mean(family, tmp_path):
    counts = family.rvs(np.full(500, 2.0), 0.35, random_state=1)
    result = pb.fit(family, counts)
    result.save(tmp_path / "fit.probad")
    fitted = pb.load(tmp_path / "fit.probad").distribution
    assert (fitted.name, result.converged) == (family.name, True)
    assert_allclose([fitted.pmf([0] * 2)[0], fitted.mean()], [np.mean(counts == 0), counts.mean()])


def test_a_continuous_family_gains_a_point_mass():
    frozen, x = SEMICONTINUOUS(scale=2, zero_p=0.3), np.array([-1, 0, 1e-9, 3, 900])
    rest = st.expon(scale=2)
    assert_allclose(frozen.pdf(x), np.where(x == 0, 0.3, 0.7 * rest.pdf(x)), 1e-13)
    assert_allclose(frozen.cdf(x), 0.3 * (x >= 0) + 0.7 * rest.cdf(x), 1e-13)
    assert_allclose(frozen.ppf([0, 0.2, 0.3, 0.44, 0.93]), rest.ppf([0, 0, 0, 0.2, 0.9]), 1e-13)
    masses = np.exp(frozen.log_mass([0, 0, 1e-20, -2], [0, 3, 2e-20, -1]))
    assert_allclose(masses, [0.3, 0.3 + 0.7 * rest.cdf(3), 0.35e-20, 0], 1e-13)
    assert_allclose([frozen.mean(), frozen.var()], [1.4, 0.7 * 8 - 1.4**2])


@pytest.mark.slow
def test_the_point_mass_may_lie_inside_the_support():
    frozen, q = d.zero_inflated(d.norm)(1, 2, 0.3), np.array([1e-200, 0.1, 0.4, 0.6, 0.99])
    rest = [1e-200 / 0.7, 1 / 7, st.norm.cdf(-0.5), 3 / 7, 69 / 70]
    assert_allclose(frozen.ppf(q), st.norm.ppf(rest, 1, 2), 1e-13, 1e-15)


@pytest.mark.slow
def test_a_continuous_hurdle_is_fitted_to_exact_and_censored_values():
    x = SEMICONTINUOUS.rvs(scale=2, zero_p=0.3, size=400, random_state=2)
    result, positive = pb.fit(SEMICONTINUOUS, x), x[x > 0]
    assert_allclose(list(result.params.values()), [0, positive.mean(), np.mean(x == 0)], 1e-7)
    # The last row includes the point mass, so it says nothing.
    data = pb.Censored([*np.minimum(x, 3), 0], [*np.where(x < 3, x, INF), INF])
    scale = np.minimum(positive, 3).sum() / (positive < 3).sum()
    found = pb.fit(SEMICONTINUOUS, data).params
    assert_allclose(list(found.values()), [0, scale, np.mean(x == 0)], 1e-7)


@pytest.mark.slow
def test_wrappers_and_intervals_combine():
    family = d.truncated(d.zero_inflated(d.nbinom_mean), upper=30)
    counts = family.rvs(5, 0.4, 0.3, size=3000, random_state=3)
    lower, upper = np.where(counts > 9, 10, counts), np.where(counts > 9, 30, counts)
    result = pb.fit(family, pb.Censored(lower, upper))
    for name, truth in {"mu": 5, "alpha": 0.4, "zero_p": 0.3}.items():
        assert abs(result.params[name] - truth) < 4 * result.stderr[name]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: d.hurdle(d.norm), "no negative values, unlike norm"),
        (lambda: d.hurdle(d.bernoulli), "no value above 1"),
        (lambda: d.hurdle(INFLATED), "two parameters named zero_p"),
        (lambda: d.zero_inflated(d.vonmises), "arbitrary point of a circle"),
        (lambda: d.zero_inflated(d.ordered_logit), "takes vectors"),
        (lambda: d.truncated(SEMICONTINUOUS, upper=3), "both a density and a point mass"),
        (lambda: d.mixture(SEMICONTINUOUS, d.norm), "both a density and a point mass"),
        (
            lambda: pb.fit(d.norm, [1, 2], prior={"scale": SEMICONTINUOUS(zero_p=0.5)}),
            "has a point mass at 0",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
