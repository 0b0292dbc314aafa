"""The draws have the target distribution."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.mcmc import convergence
from tests.inference.sampling.models import gaussian


def assert_marginal(draws, cdf):
    """Assert that each decile has its share of the draws, within Monte Carlo error."""
    levels = np.linspace(0.1, 0.9, 9)
    is_below = 1.0 * (cdf(draws)[..., None] < levels)
    errors = convergence.mcse_mean(is_below)
    assert errors.max() < 0.012
    assert np.abs((is_below.mean(axis=(0, 1)) - levels) / errors).max() < 4


@pytest.mark.parametrize("method", ["nuts", "hmc"])
@pytest.mark.parametrize("metric", ["auto", "diag", "dense", "low_rank"])
def test_a_correlated_gaussian(method, metric):
    scales = np.array([1e-4, 1.0, 1e5])
    cov = np.outer(scales, scales) * [[1, 0.8, -0.5], [0.8, 1, -0.3], [-0.5, -0.3, 1]]
    data = {"precision": np.linalg.inv(cov), "edge": math.inf}
    result = pb.sample(gaussian, data, method=method, metric=metric, draws=6000, seed=1)
    white = result["x"] @ np.linalg.inv(np.linalg.cholesky(cov)).T
    assert_marginal(white[..., 2], stats.norm.cdf)
    assert_marginal((white**2).sum(axis=-1), stats.chi2(3).cdf)
    assert_allclose(result.stats["lp"], -0.5 * (white**2).sum(axis=-1), rtol=1e-8)
    assert_marginal(2 * result.stats["energy"], stats.chi2(6).cdf)
    assert 0.7 < result.stats["acceptance_rate"].mean() < 0.92
    assert ("tree_depth" in result.stats) == (method == "nuts")


@pb.model(
    above=pb.interval(2, None),
    below=pb.interval(None, -1),
    between=pb.interval(-3, 5),
    shares=pb.simplex(4),
    sorted_=pb.ordered(3),
    times=pb.positive_ordered(2),
    factor=pb.cholesky_corr(3),
)
def constrained(above, below, between, shares, sorted_, times, factor):
    """`between` and `shares` are flat, and so is the matrix whose Cholesky factor is `factor`."""
    lp = -above + below + math.log(factor[1, 1]) - times[0] - times[1]
    return lp - 0.5 * (sorted_[0] ** 2 + sorted_[1] ** 2 + sorted_[2] ** 2)


@pytest.fixture(scope="module")
def constrained_draws():
    return pb.sample(constrained, draws=4000, seed=1, target_accept=0.9)


@pytest.mark.parametrize(
    ("value", "cdf"),
    [
        (lambda p: p["above"], stats.expon(2).cdf),
        (lambda p: -p["below"], stats.expon(1).cdf),
        (lambda p: p["between"], stats.uniform(-3, 8).cdf),
        (lambda p: p["shares"][..., 0], stats.beta(1, 3).cdf),
        (lambda p: p["shares"][..., 3], stats.beta(1, 3).cdf),
        (lambda p: stats.norm.cdf(p["sorted_"][..., 0]), stats.beta(1, 3).cdf),
        (lambda p: stats.norm.cdf(p["sorted_"][..., 1]), stats.beta(2, 2).cdf),
        (lambda p: p["times"][..., 0], stats.expon(scale=0.5).cdf),
        (lambda p: np.diff(p["times"])[..., 0], stats.expon.cdf),
        (lambda p: p["factor"][..., 1, 0], stats.beta(1.5, 1.5, -1, 2).cdf),
        (lambda p: (p["factor"] @ p["factor"].mT)[..., 2, 1], stats.beta(1.5, 1.5, -1, 2).cdf),
    ],
)
def test_each_constraint_gives_its_known_marginal(constrained_draws, value, cdf):
    assert_marginal(value(constrained_draws), cdf)


def test_the_sampler_sees_the_density_that_bind_gives(constrained_draws):
    density = constrained.bind(None)
    for draw in range(3):
        u = density.unconstrain(
            {name: constrained_draws[name][0, draw] for name in constrained_draws}
        )
        assert density(u) == pytest.approx(constrained_draws.stats["lp"][0, draw], rel=1e-10)


@pb.model(mu=pb.real(), sigma=pb.positive())
def one_reading(y, lacks_jacobian, mu, sigma):
    prior = -0.5 * mu**2 + math.log(sigma) - sigma / 2
    lp = prior - 0.5 * ((y - mu) / sigma) ** 2 - math.log(sigma)
    return lp - math.log(sigma) if lacks_jacobian else lp


@pytest.mark.filterwarnings("ignore::probad.ProbadWarning")
@pytest.mark.parametrize("lacks_jacobian", [False, True])
def test_simulation_based_calibration(lacks_jacobian):
    """A value drawn from the prior has a uniform rank among draws from its data's posterior."""
    random, ranks = np.random.default_rng(0), []
    for _ in range(200):
        truth = {"mu": random.normal(), "sigma": random.gamma(2, 2)}
        data = {"y": random.normal(*truth.values()), "lacks_jacobian": lacks_jacobian}
        result = pb.sample(one_reading, data, chains=1, warmup=100, draws=190, seed=random)
        ranks.append([(result[name][0, ::10] < truth[name]).sum() for name in truth])
    tests = (stats.chisquare(np.bincount(each // 4, minlength=5)) for each in np.transpose(ranks))
    least = min(test.pvalue for test in tests)
    assert least < 1e-4 if lacks_jacobian else least > 0.01


def test_a_family_with_a_conjugate_prior_and_weights():
    counts, weights = np.array([0, 1, 2, 5]), np.array([3, 2, 4, 1])
    prior = {"mu": d.gamma(2, scale=0.5)}
    result = pb.sample(d.poisson, counts, weights=weights, prior=prior, draws=3000, seed=1)
    assert_marginal(result["mu"], stats.gamma(2 + counts @ weights, scale=1 / 12).cdf)
