"""Profile intervals, on plain functions with known answers."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probad as pb
from probad.inference.intervals.confint import conf_int
from probad.inference.intervals.endpoints import EndpointSearch
from probad.inference.intervals.profile import Profile
from probad.inference.optimum import find_optimum
from probad.inference.search.maximizer import Maximizer
from tests.inference.plain import (  # noqa: F401
    Plain,
    gaussian,
    normal,
    nothing_is_compiled,
    poisson,
)

Z = stats.norm.ppf(0.975)


def profile_interval(objective, name):
    return conf_int(find_optimum(objective), name, 0.95, "profile").to_numpy()[0]


def test_the_mean_of_a_normal_sample():
    data = np.random.default_rng(0).normal(3, 2, 12)
    half_width = data.std() * math.sqrt(math.expm1(Z**2 / 12))
    objective = Plain(normal(data), mean=0.0, sd=(1.0, 0, math.inf))
    expected = data.mean() + np.array([-half_width, half_width])
    assert_allclose(profile_interval(objective, "mean"), expected, rtol=1e-7)


def test_a_count_of_zero_gives_a_one_sided_interval():
    objective = Plain(poisson(np.array([0.0, 5.0])), a=0.0, b=0.0)
    assert_allclose(profile_interval(objective, "a"), [-math.inf, math.log(Z**2 / 2)], rtol=1e-6)


def test_an_interval_stops_at_a_bound():
    objective = Plain(gaussian(np.eye(2), np.array([0.5, 1.0])), a=(1.0, 0, math.inf), b=0.0)
    assert_allclose(profile_interval(objective, "a"), [0, 0.5 + Z], rtol=1e-7)


def test_a_nonlinear_function_of_the_parameters():
    """The total of two Poisson rates has the likelihood of the total count."""

    def total(x):
        return np.exp(x).sum(), np.exp(x), np.diag(np.exp(x))

    optimum = find_optimum(Plain(poisson(np.array([3.0, 5.0])), a=0.0, b=0.0))
    profile = Profile(optimum, Plain(total, a=0.0, b=0.0))
    ends = [EndpointSearch(profile, s, s * math.inf, profile.error).solve(Z) for s in (-1, 1)]

    def excess(rate):
        return rate - 8 - 8 * math.log(rate / 8) - Z**2 / 2

    expected = [optimize.brentq(excess, 1, 8), optimize.brentq(excess, 8, 30)]
    assert_allclose([end.value for end in ends], expected, rtol=1e-7)
    assert_allclose(profile.error, math.sqrt(8), rtol=1e-6)


def test_a_kink_has_an_interval_without_a_second_search(monkeypatch):
    def laplace(x):
        return -2 * abs(x[0] - 0.3), [-2 * np.sign(x[0] - 0.3)], [[0]]

    optimum = find_optimum(Plain(laplace, a=1.0))
    monkeypatch.delattr(Maximizer, "maximize")
    ends = conf_int(optimum, "a", 0.95, "profile").to_numpy()[0]
    assert_allclose(ends, [0.3 - Z**2 / 4, 0.3 + Z**2 / 4], rtol=1e-6)


def test_an_unbounded_fit_has_no_interval():
    objective = Plain(normal(np.array([2.0])), mean=(2.0, 1, 3), sd=(1.0, 0, math.inf))
    with pytest.warns(pb.ProbadWarning, match="no maximum"):
        assert np.isnan(profile_interval(objective, "mean")).all()
