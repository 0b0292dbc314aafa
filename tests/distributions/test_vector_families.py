"""The families whose values or parameters are vectors."""

import math
import pickle
import textwrap

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.backends.arguments import Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from tests.distributions.test_derivatives import TOLERANCES
from tests.special.reference import assert_derivatives_close, exact_derivatives

INF, NAN = math.inf, math.nan
P, ALPHA, MEAN = np.array([0.2, 0.5, 0.3]), np.array([0.7, 2.0, 5.5]), np.array([1.0, -2.0, 0.5])
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
FACTOR = np.linalg.cholesky(COV)
CORRELATION_FACTOR = FACTOR / np.sqrt(np.diag(COV))[:, None]
POINTS = np.array([[0.1, 0.3, 0.6], [0.5, 0.25, 0.25], [1e-9, 0.5, 0.5 - 1e-9], [0.3, 0.3, 0.4]])
COUNTS = np.array([[2, 5, 3], [0, 10, 0], [4, 0, 6]])
FROZEN_NORMAL = d.multivariate_normal(MEAN, COV)


def test_categorical_agrees_with_scipy():
    theirs, frozen = stats.rv_discrete(values=(range(3), P)), d.categorical(P)
    k, q = [-INF, -1, 0, 0.5, 1, 2, 3, INF, NAN], [0, 0.1, 0.2, 0.3, 0.65, 0.75, 1, 1.5]
    for name in ["pmf", "logpmf", "cdf", "logcdf", "sf", "logsf"]:
        with np.errstate(divide="ignore"):
            assert_allclose(getattr(frozen, name)(k), getattr(theirs, name)(k), 1e-14, err_msg=name)
    assert_array_equal(frozen.ppf(q), theirs.ppf(q))
    assert_array_equal(frozen.isf(q), [2, 2, 2, 1, 1, 1, -1, NAN])
    assert_allclose([frozen.mean(), frozen.var(), *frozen.support()], [1.1, 0.49, 0, 2])
    assert_allclose(np.exp(frozen.log_mass([1, 0.5, 2], [2, 1.5, 1])), [0.8, 0.5, 0])
    assert d.categorical.logcdf(0, [1, 1e-30]) == -1e-30
    assert_allclose(d.categorical.pmf([0, 2], POINTS[:2]), [0.1, 0.25])


@pytest.mark.parametrize(
    "params",
    [
        {"mean": MEAN, "cov": COV},
        {"cov": COV},
        {"mean": MEAN},
        {"mean": MEAN, "cov": 2.5},
        {"mean": MEAN, "cov": [1, 2, 3]},
    ],
)
def test_multivariate_normal_agrees_with_scipy(params):
    expected = stats.multivariate_normal.logpdf(POINTS, **params)
    assert_allclose(d.multivariate_normal.logpdf(POINTS, **params), expected, 1e-13)
    assert_allclose(d.multivariate_normal(**params).pdf(x=POINTS[0]), np.exp(expected[0]), 1e-13)


def test_with_no_array_the_multivariate_normal_has_one_variable():
    assert_allclose(d.multivariate_normal.logpdf(MEAN), stats.norm.logpdf(MEAN))
    assert_allclose(d.multivariate_normal(1, 4).logpdf(0.3), stats.norm.logpdf(0.3, 1, 2))


def test_dirichlet_and_multinomial_agree_with_scipy():
    assert_allclose(
        d.dirichlet.logpdf(POINTS, ALPHA), stats.dirichlet.logpdf(POINTS.T, ALPHA), 1e-13
    )
    assert_allclose(d.multinomial.pmf(COUNTS, 10, P), stats.multinomial.pmf(COUNTS, 10, P), 1e-13)
    assert d.dirichlet.logpdf(np.broadcast_to(POINTS, (2, 4, 3)), ALPHA).shape == (2, 4)
    assert d.dirichlet.logpdf(POINTS[:0], ALPHA).shape == (0,)


def test_lkj_cholesky_in_two_dimensions_is_a_beta_distribution():
    r = np.array([-0.9, 0, 0.4])
    factors = [[[1, 0], [each, math.sqrt(1 - each**2)]] for each in r]
    for eta in (0.3, 1, 40):
        expected = stats.beta.logpdf(r, eta, eta, -1, 2)
        assert_allclose(d.lkj_cholesky.logpdf(factors, eta), expected, 1e-12)


def test_nothing_cancels_for_huge_counts():
    p, x = [0.25, 0.5, 0.25], [10**14 + 10**7, 2 * 10**14, 10**14 - 10**7]
    with mp.workdps(50):
        logs = sum(k * mp.log(share) - mp.loggamma(k + 1) for k, share in zip(x, p, strict=True))
        mass = logs + mp.loggamma(sum(x) + 1)
        density = mass + mp.log((sum(x) + 1) * (sum(x) + 2))
    assert_allclose(d.multinomial.logpmf(x, sum(x), p), float(mass), 1e-12)
    assert_allclose(d.dirichlet.logpdf(p, np.add(x, 1)), float(density), 1e-10)


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        (d.categorical.logpmf, (0, [0.5, 0.6]), NAN),
        (d.categorical.cdf, (0, [1.5, -0.5]), NAN),
        (d.multinomial.logpmf, ([3, 0], 3, [1, 0]), 0),
        (d.multinomial.logpmf, ([0, 0], 0, [0.5, 0.5]), 0),
        (d.multinomial.logpmf, ([2, 1], 3, [1, 0]), -INF),
        (d.multinomial.logpmf, ([2, 2], 3, [0.5, 0.5]), -INF),
        (d.multinomial.logpmf, ([1.5, 1.5], 3, [0.5, 0.5]), -INF),
        (d.multinomial.logpmf, ([4, -1], 3, [0.5, 0.5]), -INF),
        (d.multinomial.logpmf, ([NAN, 1], 3, [0.5, 0.5]), NAN),
        (d.multinomial.logpmf, ([2, 1], 3, [0.5, 0.6]), NAN),
        (d.dirichlet.logpdf, ([0, 1], [1, 2]), math.log(2)),
        (d.dirichlet.logpdf, ([0, 0, 1], [0.5, 3, 2]), -INF),
        (d.dirichlet.logpdf, ([0.5, 0.6], [1, 2]), -INF),
        (d.dirichlet.logpdf, ([0.5, 0.5], [0, 2]), NAN),
        (d.lkj_cholesky.logpdf, (FACTOR, 2), -INF),
        (d.lkj_cholesky.logpdf, ([[0.6, 0.8], [0, 1]], 2), -INF),
        (d.lkj_cholesky.logpdf, (CORRELATION_FACTOR, 0), NAN),
        (d.multivariate_normal.logpdf, ([INF, INF, 0], MEAN, COV), -INF),
        (d.multivariate_normal.logpdf, (P, MEAN, COV - np.eye(3)), NAN),
        (d.multivariate_normal.logpdf, (P, MEAN, FACTOR), NAN),
        (d.multivariate_normal.logpdf, (P, MEAN, None, FACTOR.T), NAN),
    ],
)
def test_edges_and_invalid_parameters(method, arguments, expected):
    assert_allclose(method(*arguments), expected, 1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.dirichlet.logpdf(POINTS.T, ALPHA), r"x has the shape \(3, 4\), alpha .* \(3,\)"),
        (lambda: d.dirichlet(2.0), "alpha must be a vector"),
        (lambda: d.dirichlet(), r"dirichlet\(alpha\): missing"),
        (lambda: d.dirichlet.rvs([1, -1]), "not valid"),
        (lambda: d.categorical.logpmf([0, 1], POINTS), "rows do not broadcast"),
        (lambda: d.multivariate_normal([0, 0], COV), "last axes do not agree"),
        (lambda: d.multivariate_normal(cov=POINTS), "cov must be a square matrix"),
        (lambda: d.multivariate_normal(MEAN, COV, FACTOR), "cov or cholesky, not both"),
        (lambda: d.lkj_cholesky(2).rvs(), "needs dim"),
        (lambda: d.lkj_cholesky(2, 2).logpdf(CORRELATION_FACTOR), "must have dim rows"),
        (lambda: d.dirichlet(ALPHA).cdf, "has no method 'cdf'"),
        (lambda: d.truncated(d.categorical, 1), "likelihood of your own"),
        (lambda: d.mixture("dirichlet", "dirichlet"), "d.dirichlet.logpdf"),
        (lambda: pb.fit(stats.multivariate_normal, POINTS), "d.multivariate_normal.logpdf"),
        (lambda: pb.grad(lambda a: d.dirichlet.logpdf(P, a))(2.0), "alpha must be a vector"),
        (lambda: pb.fit(d.categorical, [0, 1.5]), "not a category in 1 row, row 1"),
        (lambda: pb.fit("categorical", [2019, 2020]), "only 2 different values"),
        (lambda: pb.fit(d.categorical, [0, 3], start={"p": P}), "beyond the 3 categories"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError, AttributeError, pb.CompileError), match=message):
        call()


def assert_mean(draws, expected):
    error = draws.std(axis=0) / math.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - expected) <= 4 * error + 1e-12)


def test_draws_have_the_right_moments():
    options = {"size": 20_000, "random_state": 5}
    assert_mean(d.categorical.rvs(P, **options)[:, None] == np.arange(3), P)
    assert_mean(d.multinomial.rvs([10, 4], P, size=(5000, 2), random_state=5), np.outer([10, 4], P))
    for alpha in (ALPHA, ALPHA * 1e-4):
        reference = stats.dirichlet(alpha)
        assert_mean(d.dirichlet.rvs(alpha, **options) ** 2, reference.var() + reference.mean() ** 2)
    z = pickle.loads(pickle.dumps(FROZEN_NORMAL)).rvs(**options) - MEAN
    assert_mean(z[:, None] * z[..., None], COV)
    factors = d.lkj_cholesky.rvs(1.5, dim=4, **options)
    assert_mean((factors @ factors.mT) ** 2, np.where(np.eye(4), 1, 1 / (2 * 1.5 + 3)))
    assert FROZEN_NORMAL.rvs().shape == d.multinomial(3, P).rvs().shape == (3,)


def derivatives_of(function, point, *data):
    arguments = [*[Variable()] * len(point), *map(Constant, data)]
    return CpuRowSum(function, arguments).hessian(np.array(point, float))


def test_derivatives_on_the_simplex_against_mpmath():
    def function(a, b, c, k, counts):
        p = np.array([a, b, 1 - a - b])
        total = d.categorical.logpmf(k, p).sum() + d.categorical.logsf(0, p=(a, 1 - a))
        total += d.multinomial.logpmf(counts, n=10, p=p).sum()
        return total + d.dirichlet.logpdf(p, [c, 1.0, c * c])

    def exact(a, b, c):
        p, alpha = [a, b, 1 - a - b], [c, 1, c * c]
        total = mp.log(p[0] * p[2] ** 2 * (1 - a)) + mp.loggamma(sum(alpha)) + 3 * mp.loggamma(11)
        for share, shape, column in zip(p, alpha, COUNTS.T.tolist(), strict=True):
            total += (shape - 1 + sum(column)) * mp.log(share) - mp.loggamma(shape)
            total -= sum(mp.loggamma(count + 1) for count in column)
        return total

    for point in ([0.2, 0.5, 1.7], [1e-100, 0.25, 0.1], [0.01, 0.02, 30]):
        computed = derivatives_of(function, point, np.array([2, 0, 2]), COUNTS)
        assert_derivatives_close(computed, exact_derivatives(exact, point, digits=200), TOLERANCES)
    with pytest.raises(ValueError, match="x and p must have the same length"):
        derivatives_of(function, point, np.array([2]), COUNTS[:, :2].copy())


def test_derivatives_in_matrices_against_mpmath():
    def function(m, s, r, x):
        mean, cov = np.array([m, 0.0]), np.array([[s * s, r * s], [r * s, 1.0]])
        factor = np.array([[1.0, 0.0], [r, math.sqrt(1 - r * r)]])
        total = d.multivariate_normal.logpdf(x, mean, cov).sum()
        total += d.multivariate_normal.logpdf(mean, cholesky=factor)
        return total + d.lkj_cholesky.logpdf(factor, s) + FROZEN_NORMAL.logpdf((m, s, r))

    def normal(z, cov):
        z, cov = mp.matrix(z), mp.matrix(cov)
        return -((z.T * cov**-1 * z)[0] + mp.log(mp.det(2 * mp.pi * cov))) / 2

    def exact(m, s, r):
        total = sum(normal([u - m, v], [[s * s, r * s], [r * s, 1]]) for u, v in x.tolist())
        total += normal([m, 0], [[1, r], [r, 1]]) + normal(np.array([m, s, r]) - MEAN, COV.tolist())
        return total + (s - 1) * mp.log(1 - r * r) - mp.log(mp.beta(s, 0.5))

    x, point = POINTS[:, :2].copy(), [0.4, 1.7, -0.6]
    expected = exact_derivatives(exact, point, digits=80)
    assert_derivatives_close(derivatives_of(function, point, x), expected, TOLERANCES)
    assert math.isnan(derivatives_of(function, [0.4, 0.0, -0.6], x)[0])


def advised_likelihood(family):
    with pytest.raises(ValueError, match="For one row of the data:") as error:
        pb.fit(family, POINTS)
    names = {"pb": pb, "d": d}
    exec(textwrap.dedent(str(error.value).partition("data:")[2]), names)
    return names["row"]


@pytest.mark.parametrize(
    ("family", "x", "params"),
    [
        (d.dirichlet, P, [ALPHA]),
        (d.multinomial, COUNTS[0], [10, P]),
        (d.lkj_cholesky, CORRELATION_FACTOR, [2.5]),
    ],
    ids=["dirichlet", "multinomial", "lkj_cholesky"],
)
def test_the_advised_likelihood_is_the_familys(family, x, params):
    log_density = family.logpmf if family is d.multinomial else family.logpdf
    assert advised_likelihood(family)(x, params[-1]) == log_density(x, *params)


def test_the_advised_likelihood_fits_a_multivariate_normal():
    x = FROZEN_NORMAL.rvs(200, random_state=2)
    params = pb.fit(advised_likelihood(d.multivariate_normal), x).params
    factor = params["sd"][:, None] * params["L"]
    assert_allclose(params["mu"], x.mean(axis=0), 1e-6)
    assert_allclose(factor @ factor.T, np.cov(x.T, bias=True), 1e-6)


def test_categorical_is_fitted_without_a_size():
    result = pb.fit(d.categorical, [0, 1, 2, 1], weights=[2, 1, 3, 4])
    assert_allclose(result.params["p"], P, 1e-6)
    assert_allclose(result.stderr["p"], np.sqrt(P * (1 - P) / 10), 1e-6)
    assert_allclose(result.distribution.cdf(1), 0.7, 1e-6)
    mode = pb.fit(d.categorical, [0, 1, 1], prior={"p": d.dirichlet([2, 4, 4])}).params["p"]
    assert_allclose(mode, P, 1e-6)
