"""Hard posteriors with known tails, and steps that are halved to reach them."""

import math

import numpy as np
import pytest
from scipy import stats

import probad as pb
from benchmarks.hard_posteriors import shapes
from benchmarks.hard_posteriors.battery import HELD_OUT, TUNING, tail_errors
from benchmarks.hard_posteriors.case import LEVELS, by_quadrature, entry, identity
from tests.inference.sampling.models import problems
from tests.inference.sampling.test_exactness import assert_marginal

pytestmark = pytest.mark.filterwarnings("ignore::probad.ProbadWarning")

CASES = TUNING | HELD_OUT
QUICK = "8 noisy means", "slopes, 12 × 20", "half-Cauchy"
# No sampler with a fixed metric crosses these in 1,000 draws, so probad must say that it has not.
INTRACTABLE = "centred", "funnel, width 3", "modes in", "separate modes", "distant modes"


def test_the_quadrature_gives_known_quantiles():
    def normal_and_gamma(x, log_y):
        return -0.5 * (x - 3) ** 2 + 0.5 * log_y - np.exp(log_y)

    found = by_quadrature(normal_and_gamma, {"x": (0, 2, identity), "y": (0, 1, np.exp)})
    np.testing.assert_allclose(found["x"], stats.norm(3).ppf(LEVELS), rtol=1e-3)
    np.testing.assert_allclose(found["y"], stats.gamma(0.5).ppf(LEVELS), rtol=1e-2)


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in CASES
        if not any(each in name for each in INTRACTABLE)
    ],
)
def test_nothing_diverges_and_the_tails_are_right(name):
    runs = [CASES[name].sample(seed=seed) for seed in range(4)]
    assert not any(run.stats["diverging"].any() for run in runs)
    errors = tail_errors(runs, CASES[name].quantiles())
    assert np.abs(list(errors.values())).max() < 4


def test_a_centred_hierarchy_is_reported_or_reaches_its_neck():
    case = CASES["8 noisy means, centred"]
    lowest = case.quantiles()["tau"][0]
    runs = [case.sample(seed=seed) for seed in range(8)]
    assert all(run.problems or (entry(run, "tau") < lowest).mean() > 0.002 for run in runs)
    messages = [problems(run)["low_ess"].message for run in runs if "low_ess" in problems(run)]
    assert any("Where tau is low" in each and "mean + scale * z" in each for each in messages)


@pytest.mark.parametrize("method", ["nuts", "hmc"])
def test_halved_steps_preserve_a_funnel(method):
    result = shapes.funnel(1, 1.5).sample(draws=40_000, method=method, seed=1)
    assert_marginal(result["v"], stats.norm(0, 1.5).cdf)
    assert_marginal(result["x"][..., 0] * np.exp(-result["v"] / 2), stats.norm.cdf)
    assert (result["v"] < stats.norm(0, 1.5).ppf(0.002)).mean() == pytest.approx(0.002, rel=0.3)


def test_a_jump_in_the_density_is_crossed_and_not_halved_for_long():
    def stepped(x):
        return -0.5 * x * x + (5.0 if x > 2 else 0.0)

    result = pb.sample(stepped, start={"x": 0.0}, draws=20_000, target_accept=0.5, seed=1)
    above = math.exp(5) * stats.norm.sf(2)
    assert (result["x"] > 2).mean() == pytest.approx(above / (above + stats.norm.cdf(2)), abs=0.02)
    extra = result.stats["n_steps"] - 2 ** (result.stats["tree_depth"] + 1)
    assert not result.stats["diverging"].any() and np.percentile(extra, 90) < 500
