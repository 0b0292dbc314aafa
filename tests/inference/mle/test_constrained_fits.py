"""Fits of constrained parameters and whole models, against answers in closed form."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad import distributions as d


@pb.likelihood(p=pb.simplex("K"))
def categorical(k, p):
    return math.log(p[k])


def fit_counts(counts):
    return pb.fit(categorical, {"k": np.arange(len(counts)), "K": len(counts)}, weights=counts)


@pytest.mark.parametrize("counts", [[12, 30, 7, 51], [1, 10**9, 2], [3, 3]])
def test_multinomial(counts):
    result, n = fit_counts(counts), sum(counts)
    p = np.array(counts) / n
    cov = -np.outer(p, p) / n
    np.fill_diagonal(cov, p * (n - np.array(counts)) / n**2)
    assert result.converged
    assert_allclose(result.params["p"], p, rtol=1e-7)
    assert_allclose(result.cov, cov, rtol=1e-6)
    assert_allclose(result.stderr["p"], np.sqrt(cov.diagonal()), rtol=1e-6)
    assert_allclose(result.aic + 2 * result.loglik, 2 * (len(p) - 1))
    assert_allclose(result.bic + 2 * result.loglik, math.log(n) * (len(p) - 1))


@pytest.mark.parametrize("counts", [[0, 5, 9], [5, 0, 9], [5, 9, 0], [5, 9, 0, 0], [0, 4, 0]])
def test_empty_categories_are_at_a_bound(counts):
    with pytest.warns(pb.ProbadWarning):
        result = fit_counts(counts)
    (problem,) = result.problems
    empty = tuple(f"p[{k}]" for k, count in enumerate(counts) if count in (0, sum(counts)))
    assert (problem.code, problem.parameters) == ("at_bound", empty)
    p = np.array(counts) / sum(counts)
    if p.max() < 1:
        expected = np.where(p > 0, np.sqrt(p * (1 - p) / sum(counts)), math.nan)
        assert_allclose(result.stderr["p"], expected, rtol=1e-5)


def test_a_simplex_with_one_entry_has_nothing_to_fit():
    result = fit_counts([4])
    assert (result.converged, result.aic, result.cov.shape) == (True, 0, (0, 0))


@pb.model(P=pb.simplex(("K", "K")))
def chain(states, P):
    total = 0.0
    for t in range(1, len(states)):
        total += math.log(P[states[t - 1], states[t]])
    return total


def test_a_transition_matrix():
    states = np.random.default_rng(0).choice(3, 400, p=[0.2, 0.3, 0.5])
    counts = np.zeros((3, 3))
    np.add.at(counts, (states[:-1], states[1:]), 1)
    visits = counts.sum(axis=1, keepdims=True)
    P = counts / visits
    result = pb.fit(chain, {"states": states, "K": 3})
    assert_allclose(result.params["P"], P, rtol=1e-8)
    assert_allclose(result.stderr["P"], np.sqrt(P * (1 - P) / visits), rtol=1e-6)
    assert abs(result.corr.loc["P[0,1]", "P[1,1]"]) < 1e-9
    assert (result.nobs, result.bic) == (None, None)
    assert_allclose(result.aic, 2 * 6 - 2 * (counts * np.log(P)).sum())


def test_a_state_never_visited_leaves_its_row_unknown():
    with pytest.warns(pb.ProbadWarning, match=r"do not determine P\[1,0\], P\[1,1\]:"):
        pb.fit(chain, {"states": [0, 0, 0, 1], "K": 2})


def means(y, group, mu, sigma):
    return -0.5 * ((y - mu[group]) / sigma) ** 2 - math.log(sigma)


@pytest.mark.parametrize("declare", [pb.ordered, pb.positive_ordered])
@pytest.mark.parametrize("centres", [[1, 4, 9], [1e-3, 2e-3, 50]])
def test_an_order_that_does_not_bind_changes_no_error(declare, centres):
    data = {"y": np.repeat(centres, 2) + np.tile([-1, 1], 3), "group": np.repeat([0, 1, 2], 2)}
    result = pb.fit(pb.likelihood(mu=declare(3), sigma=pb.positive())(means), data)
    assert_allclose(result.params["mu"], centres, atol=1e-9)
    assert_allclose(result.cov, np.diag([1 / 2] * 3 + [1 / 12]), atol=1e-6)


def test_an_order_that_binds():
    model = pb.likelihood(mu=pb.ordered(3), sigma=pb.positive())(means)
    with pytest.warns(pb.ProbadWarning, match=r"at a bound, with mu\[2\] = 5.5,"):
        result = pb.fit(model, {"y": [0, 1, 6, 7, 4, 5], "group": [0, 0, 1, 1, 2, 2]})
    assert_allclose(result.params["mu"], [0.5, 5.5, 5.5], atol=1e-5)


def test_a_search_leaves_a_constraint_boundary_that_is_not_optimal():
    model = pb.likelihood(mu=pb.ordered(3), sigma=pb.positive())(means)
    data = {"y": [0, 1, 4, 5, 6, 7], "group": [0, 0, 1, 1, 2, 2]}
    result = pb.fit(model, data, start={"mu": [0.5, 5.5, 5.5 + 1e-15]})
    assert_allclose(result.params["mu"], [0.5, 4.5, 6.5])


@pb.likelihood(L=pb.cholesky_corr("x.1"), sd=pb.positive(shape="x.1"))
def correlated(x, L, sd):
    z, total = np.empty(len(x)), 0.0
    for i in range(len(x)):
        rest = x[i] / sd[i]
        for j in range(i):
            rest -= L[i, j] * z[j]
        z[i] = rest / L[i, i]
        total -= 0.5 * z[i] ** 2 + math.log(L[i, i] * sd[i] * math.sqrt(2 * math.pi))
    return total


@pytest.mark.parametrize("rho", [0.6, -0.99999])
def test_a_correlation_matrix(rho):
    n, factor = 200, np.array([[1, 0, 0], [rho, math.sqrt(1 - rho**2), 0], [1, -2, 3]])
    x = np.random.default_rng(0).normal(size=(n, 3)) @ factor.T
    moments = x.T @ x / n
    sd = np.sqrt(moments.diagonal())
    R = moments / np.outer(sd, sd)
    result = pb.fit(correlated, x)
    L, errors = result.params["L"], result.stderr["L"]
    assert_allclose(L, np.linalg.cholesky(R), atol=1e-8)
    assert_allclose(errors[1:, 0], (1 - R[1:, 0] ** 2) / math.sqrt(n), rtol=1e-6)
    assert_allclose(errors[1, 1], abs(R[1, 0]) * L[1, 1] / math.sqrt(n), rtol=1e-6)
    assert_allclose(result.stderr["sd"], sd / math.sqrt(2 * n), rtol=1e-6)
    assert_allclose(result.aic, 2 * 6 - 2 * stats.multivariate_normal(cov=moments).logpdf(x).sum())

    varying = ["L[1,0]", "L[1,1]", "L[2,0]", "L[2,1]", "L[2,2]", "sd[0]", "sd[1]", "sd[2]"]
    summary = result.summary()
    assert (
        list(result.cov) == list(result.corr) == list(summary.index[~summary["fixed"]]) == varying
    )
    assert np.isfinite(result.corr).all(axis=None)
    assert_array_equal(errors[[0, 0, 0, 1], [0, 1, 2, 2]], 0)


def test_an_autoregression_is_least_squares():
    @pb.model(phi=pb.interval(-1, 1), sigma=pb.positive())
    def autoregression(y, phi, sigma):
        return pb.distributions.norm.logpdf(y[1:], phi * y[:-1], sigma).sum()

    y = np.convolve(np.random.default_rng(0).normal(size=300), 0.7 ** np.arange(30), "valid")
    past, present = y[:-1], y[1:]
    phi = past @ present / (past @ past)
    sigma = math.sqrt(np.mean((present - phi * past) ** 2))
    result = pb.fit(autoregression, y)
    assert_allclose(list(result.params.values()), [phi, sigma], rtol=1e-9)
    errors = sigma / np.sqrt([past @ past, 2 * len(past)])
    assert_allclose(list(result.stderr.values()), errors, rtol=1e-6)


def test_fixed_fractions_may_be_rounded():
    family, x = d.mixture(d.norm, d.norm), np.array([-2.5, -1.0, 0.2, 3.0, 3.5, 4.0, 5.2, 6.1])
    fixed = {"loc_0": -1.0, "scale_0": 1.0, "scale_1": 1.0}
    rounded, exact = (
        pb.fit(family, x, fixed=fixed | {"fractions": fractions})
        for fractions in ([0.3333333, 0.6666666], [1 / 3, 2 / 3])
    )
    assert rounded.loglik == pytest.approx(exact.loglik, rel=1e-13)
