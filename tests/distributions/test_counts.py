"""The discrete families at the bounds of their parameters, and with counts of any size."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.distributions.table import ROWS
from tests.distributions.test_derivatives import TOLERANCES, derivatives
from tests.hard_cases import cases
from tests.special.reference import assert_derivatives_close, exact_derivatives

INF = math.inf


def row_of(name):
    return next(row for row in ROWS if row.name == name)


def derivatives_of(family, name, point):
    row = row_of(family)
    return derivatives(row.method(name), point, row.variables())


@pytest.mark.parametrize("case_id", ["poisson-zero-count-zero-rate", "nbinom-near-poisson-limit"])
def test_hard_cases(case_id):
    case = cases.load(case_id)
    for point, expected in cases.points(case):
        at = [point[name] for name in ["x", *case["input"]["params"]]]
        cases.assert_point(
            *derivatives_of(case["input"]["family"], "logpmf", at), expected, case["tol"]
        )


@pytest.mark.parametrize(
    ("family", "name", "point", "gradient", "hessian"),
    [
        ("poisson", "logcdf", (0, 0), -1, 0),
        ("poisson", "logcdf", (1, 0), 0, -1),
        ("poisson_log", "logpmf", (0, -INF), 0, 0),
        ("poisson_log", "logpmf", (0, -800), 0, 0),
        ("poisson_log", "logcdf", (0, -INF), 0, 0),
        ("bernoulli", "logpmf", (0, 0), -1, -1),
        ("bernoulli", "logpmf", (1, 1), 1, -1),
        ("bernoulli_logit", "logpmf", (1, INF), 0, 0),
        ("binom", "logpmf", (0, 7, 0), -7, -7),
        ("binom", "logpmf", (7, 7, 1), 7, -7),
        ("binom", "logpmf", (0, 0, 1), 0, 0),
        ("binom", "logcdf", (1, 7, 0), 0, -42),
        ("binom", "logsf", (6, 7, 1), 7, -7),
        ("binom_logit", "logpmf", (0, 7, -INF), 0, 0),
        ("binom_logit", "logsf", (3, 7, INF), 0, 0),
        ("geom", "logpmf", (1, 1), 1, -1),
        ("geom", "logcdf", (1, 1), 1, -1),
        ("geom", "logcdf", (2, 1), 0, -2),
        ("nbinom", "logpmf", (0, 2.5, 1), [0, 2.5], [0, 1, 1, -2.5]),
        ("nbinom", "logcdf", (0, 2.5, 1), [0, 2.5], [0, 1, 1, -2.5]),
        *[
            ("nbinom_mean", name, (0, 0, alpha), [-1, 0], [alpha, 0, 0, 0])
            for name in ("logpmf", "logcdf")
            for alpha in (0, 0.05, 2)
        ],
        ("betabinom", "logpmf", (0, 0, 2, 3), [0, 0], [0, 0, 0, 0]),
    ],
)
def test_a_certain_event_has_one_sided_derivatives(family, name, point, gradient, hessian):
    assert_derivatives_close(
        derivatives_of(family, name, point), (0, gradient, hessian), TOLERANCES
    )


@pytest.mark.parametrize(
    ("family", "setting"),
    [
        ("poisson", (0,)),
        ("poisson_log", (-INF,)),
        ("bernoulli", (0,)),
        ("bernoulli_logit", (-INF,)),
        ("binom", (7, 0)),
        ("binom", (0, 0.5)),
        ("binom_logit", (7, -INF)),
        ("nbinom", (2.5, 1)),
        ("nbinom_mean", (0, 0)),
        ("nbinom_mean", (0, 2)),
        ("betabinom", (0, 2, 3)),
    ],
)
@pytest.mark.slow
def test_all_the_mass_can_be_at_zero(family, setting):
    frozen, k = getattr(d, family)(*setting), [0, 0.5, 1, 2, 5]
    assert frozen.pmf(k).tolist() == [1, 0, 0, 0, 0]
    assert frozen.cdf(k).tolist() == [1] * 5
    assert frozen.logsf(k).tolist() == [-INF] * 5
    assert frozen.ppf(0.99) == frozen.mean() == frozen.var() == frozen.rvs(9, 1).max() == 0


@pytest.mark.parametrize(
    ("family", "point"),
    [
        ("poisson", (10**15 + 10**7, 1e15)),
        ("poisson", (1e200, 3e199)),
        ("binom", (3 * 10**14 + 10**7, 10**15, 0.3)),
        ("nbinom", (7 * 10**14 + 10**7, 3e14, 0.3)),
        ("nbinom_mean", (10**15 + 10**8, 1e15, 1e-15)),
        ("nbinom_mean", (10**15, 4e14, 0.07)),
        ("nbinom_mean", (5, 1e15, 3)),
        ("betabinom", (3 * 10**14, 10**15, 2.5, 4)),
        ("betabinom", (3 * 10**14 + 10**7, 10**15, 3e14, 7e14)),
    ],
)
def test_nothing_cancels_in_the_mass_of_a_huge_count(family, point):
    row = row_of(family)
    count = row.variables().count(False)  # they come first
    counts = [mp.mpf(each) for each in point[:count]]
    expected = exact_derivatives(lambda *rest: row.logpdf(*counts, *rest), point[count:])
    assert_derivatives_close(derivatives_of(family, "logpmf", point), expected, TOLERANCES)


@pytest.mark.parametrize(("a", "b"), [(0.3, 0.5), (2.5, 4), (0.01, 50), (900, 2000), (3e8, 5e8)])
def test_long_tails_of_betabinom_are_the_sums_of_their_masses(a, b):
    n = 30_000
    masses = d.betabinom.logpmf(np.arange(n + 1), n, a, b)
    for k in [0, 70, 4000, 9300, 11_200, 20_000, n - 100, n - 1]:
        tails = [scipy.special.logsumexp(part) for part in np.split(masses, [k + 1])]
        smaller = d.betabinom.logcdf if tails[0] < tails[1] else d.betabinom.logsf
        assert_allclose(smaller(k, n, a, b), min(tails), rtol=1e-12)


def test_a_tail_of_betabinom_with_more_terms_than_could_be_added():
    def logcdf(b):  # for a = 1
        n, k = mp.mpf(10**15), mp.mpf(2 * 10**14)
        return mp.log1p(-mp.gammaprod([n - k + b, n + 1], [n - k, n + b + 1]))

    value, gradient, hessian = derivatives_of("betabinom", "logcdf", (2e14, 1e15, 1, 2.5))
    expected = exact_derivatives(logcdf, [2.5])
    assert_derivatives_close((value, gradient[1], hessian[1, 1]), expected, TOLERANCES)


def test_an_overflow_in_nbinom_mean_does_not_pass_for_a_high_mass():
    assert not d.nbinom_mean.logpmf(5, 1e300, 1e10) > -20


def test_the_mass_of_a_range_of_poisson_counts_includes_its_ends():
    lower, upper = np.array([(2, 4), (3, 3), (1.5, 4.5), (-INF, 0), (2.2, 2.8), (60, 61)]).T
    k = np.arange(70)[:, None]
    expected = (scipy.stats.poisson.pmf(k, 3.7) * ((lower <= k) & (k <= upper))).sum(axis=0)
    assert_allclose(np.exp(d.poisson.log_mass(lower, upper, 3.7)), expected, rtol=1e-12)
    narrow = d.poisson.log_mass(1e12, 1e12 + 2, 1e12)
    assert_allclose(narrow, math.log(3) + d.poisson.logpmf(1e12, 1e12), rtol=1e-12)


def test_nbinom_mean_with_no_dispersion_is_fitted_as_poisson():
    result = pb.fit(d.nbinom_mean, [2, 3, 0, 7], fixed={"alpha": 0})
    assert_allclose([result.params["mu"], result.stderr["mu"]], [3, math.sqrt(3 / 4)], rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "data", "fixed", "message"),
    [
        (d.poisson, [1, 2.5], {}, "not a whole number in 1 row, row 1"),
        (d.poisson, [1, 2, -1], {}, "outside the support .* in 1 row, row 2"),
        (d.geom, [0, 2], {}, "outside the support .* in 1 row, row 0"),
        (d.binom, [3, 8], {"n": 7}, "outside the support .* in 1 row, row 1"),
        (d.binom, [3, 8], {}, "cannot fit the whole number n"),
        (d.binom, [3, 8], {"n": 8.5}, "not defined at n = 8.5"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_what_cannot_be_counts_is_refused(family, data, fixed, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(family, data, fixed=fixed)


def test_underdispersed_counts_are_diagnosed():
    case = cases.load("nbinom-underdispersed")
    x, expected = case["input"]["data"]["x"], case["expect"]
    with pytest.warns(pb.ProbadWarning, match="The limit is the Poisson family"):
        by_size = pb.fit(d.nbinom, x)
    assert by_size.problems[0].code == "no_finite_mle"
    assert math.isnan(by_size.stderr["n"])
    with pytest.warns(pb.ProbadWarning, match="alpha"):
        by_mean = pb.fit(d.nbinom_mean, x)
    assert [problem.code for problem in by_mean.problems] == ["at_bound"]
    assert_allclose(by_mean.stderr["mu"], expected["extra"]["poisson_mean_se"], rtol=1e-6)
    assert_allclose([by_size.loglik, by_mean.loglik], expected["sup_loglik"], atol=1e-4)
