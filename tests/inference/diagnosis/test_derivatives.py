"""Fits of likelihoods that lose a derivative, at the start or everywhere."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import probad as pb
from probad import distributions as d

RNG = np.random.default_rng(13)
EXCESSES = stats.genpareto.rvs(0.25, scale=2, size=300, random_state=RNG)
POSITIVE = (1 + 0.4 * RNG.normal(3, 0.8, 200)) ** 2.5


@pb.likelihood(scale=pb.positive(), shape=pb.real())
def pareto_excess(x, scale, shape):
    if shape == 0:
        return -math.log(scale) - x / scale
    base = 1 + shape * x / scale
    return -math.log(scale) - (1 + 1 / shape) * math.log(base) if base > 0 else -math.inf


@pb.likelihood(mu=pb.real(), sigma=pb.positive(), power=pb.real())
def box_cox(y, mu, sigma, power):
    z = math.log(y) if abs(power) < 1e-8 else (y**power - 1) / power
    return -0.5 * ((z - mu) / sigma) ** 2 - math.log(sigma) + (power - 1) * math.log(y)


@pb.likelihood(scale=pb.positive(), k=pb.positive())
def weibull(x, scale, k):
    if k == 1:
        return -math.log(scale) - x / scale
    return math.log(k / scale) + (k - 1) * math.log(x / scale) - (x / scale) ** k


@pb.likelihood(mu=pb.real(start=5), variance=pb.positive(start=2))
def bisected(x, mu, variance):
    low, high = 0.0, 1000.0
    for _ in range(60):
        sd = (low + high) / 2
        if sd * sd < variance:
            low = sd
        else:
            high = sd
    return -0.5 * (x - mu) ** 2 / variance - math.log(sd)


@pytest.mark.parametrize("method", ["newton", "lbfgs"])
def test_a_branch_for_a_shape_of_zero_does_not_trap_the_search(method):
    result = pb.fit(pareto_excess, EXCESSES, method=method)
    assert result.converged and not result.problems
    assert result.params["shape"] == pytest.approx(
        stats.genpareto.fit(EXCESSES, floc=0)[0], abs=1e-3
    )


def test_nor_when_a_prior_makes_the_start_look_like_a_maximum():
    def cost(p):
        return -stats.genpareto.logpdf(EXCESSES, p[1], 0, p[0]).sum() - stats.norm.logpdf(p[1])

    expected = optimize.minimize(cost, [2, 0.2], method="Nelder-Mead").x
    result = pb.fit(pareto_excess, EXCESSES, prior={"shape": d.norm(0, 1)})
    assert not result.problems
    assert list(result.params.values()) == pytest.approx(expected, abs=1e-3)


def test_nor_does_a_guarded_limit():
    result = pb.fit(box_cox, POSITIVE)
    assert not result.problems
    assert result.params["power"] == pytest.approx(stats.boxcox(POSITIVE)[1], abs=1e-5)


def test_nor_does_a_tie_at_one():
    result = pb.fit(weibull, POSITIVE)
    assert not result.problems
    assert result.params["k"] == pytest.approx(stats.weibull_min.fit(POSITIVE, floc=0)[0], rel=1e-4)


@pytest.mark.parametrize("infer", [pb.fit, pb.laplace])
def test_a_derivative_in_doubt_withholds_the_errors(infer):
    with pytest.warns(pb.ProbadWarning, match=r"derivative in variance(?s:.*)sd \* sd < variance"):
        result = infer(bisected, POSITIVE)
    assert [(p.code, p.parameters) for p in result.problems] == [
        ("doubtful_derivative", ("variance",))
    ]
    assert np.isnan(list(result.stderr.values())).all()
    assert infer is pb.laplace or not result.converged


def test_the_sampler_lists_it_too():
    with pytest.warns(pb.ProbadWarning):
        result = pb.sample(
            bisected, POSITIVE[:10], draws=20, warmup=20, chains=1, seed=0, max_depth=3
        )
    assert "doubtful_derivative" in [problem.code for problem in result.problems]


def test_a_bound_density_is_checked_on_each_new_path():
    density = pareto_excess.bind(EXCESSES)
    density.value_and_grad([0.5, 0.2])
    with pytest.raises(pb.CompileError, match="shape == 0"):
        density.value_and_grad([0.5, 0.0])


def test_huge_data_does_not_accuse_a_family():
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(d.norm, 1e300 * POSITIVE / 100)
    assert "doubtful_derivative" not in [problem.code for problem in result.problems]
