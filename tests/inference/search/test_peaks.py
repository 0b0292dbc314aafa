"""Likelihoods with several peaks: the highest is found, and a close rival is reported."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probad as pb
from probad import distributions as d
from probad.inference.optimum import find_optimum
from tests.inference.plain import Plain


def quietly(method, *args, **kwargs):
    """A result, with its codes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ProbadWarning)
        result = method(*args, **kwargs)
    return result, [problem.code for problem in result.problems]


def lorentzian(x, centre):
    return -math.log(math.pi * (1 + (x - centre) ** 2))


@pytest.mark.parametrize("seed", range(10))
def test_the_highest_peak_of_a_heavy_tailed_location(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(-60, 60, 12001)
    x = np.concatenate([rng.normal(rng.uniform(-50, 50), 1, rng.integers(1, 6)) for _ in range(4)])
    curve = stats.cauchy.logpdf(x[:, None], grid).sum(axis=0)
    peaks = np.sort(curve[1:-1][(curve[1:-1] > curve[:-2]) & (curve[1:-1] > curve[2:])])
    for result, codes in (
        quietly(pb.fit, d.cauchy, x, fixed={"scale": 1}),
        quietly(pb.fit, lorentzian, x, start={"centre": np.median(x)}),
    ):
        assert result.converged
        assert result.loglik == pytest.approx(peaks[-1], abs=1e-3)
        assert codes == ["multimodal"] * int(peaks[-1] - peaks[-2] < 2)


def test_peaks_of_equal_height_that_fit_different_rows_are_rivals():
    with pytest.warns(pb.ProbadWarning, match="another peak, at loc = "):
        result = pb.fit(d.cauchy, [-9.0, -8.0, 8.0, 9.0], fixed={"scale": 1})
    assert [(p.code, p.parameters) for p in result.problems] == [("multimodal", ("loc",))]
    assert result.converged and math.isfinite(result.stderr["loc"])


@pb.likelihood(height=pb.positive(), rate=pb.positive(), phase=pb.real())
def wave(t, y, height, rate, phase):
    return -0.5 * (y - height * math.sin(rate * t + phase)) ** 2


@pytest.mark.parametrize("rate", [0.4, 1.6, 2.5])
def test_a_frequency_is_found_and_whole_turns_of_its_phase_are_no_rivals(rate):
    rng = np.random.default_rng(3)
    t = rng.uniform(0, 25, 120)
    y = 2 * np.sin(rate * t + 1) + rng.normal(size=t.size)
    best = optimize.least_squares(lambda p: y - p[0] * np.sin(p[1] * t + p[2]), [2, rate, 1])
    assert pb.fit(wave, {"t": t, "y": y}).loglik == pytest.approx(-best.cost)


@pytest.mark.parametrize("position", [8, 35, 90])
def test_a_narrow_signal_anywhere_in_its_interval(position):
    @pb.likelihood(share=pb.interval(0, 1), centre=pb.interval(0, 100))
    def spectrum(x, share, centre):
        return math.log(share * math.exp(-0.5 * (x - centre) ** 2) / 2.5066 + (1 - share) / 100)

    rng = np.random.default_rng(position)
    x = np.append(rng.uniform(0, 100, 900), rng.normal(position, 1, 70))
    assert pb.fit(spectrum, x).params["centre"] == pytest.approx(position, abs=0.6)


def test_a_mixture_does_not_leave_its_clusters_for_a_spike():
    family, rng = d.mixture(d.norm, d.norm), np.random.default_rng(11)
    for _ in range(15):
        x = rng.normal(np.repeat([0, 6], 20))
        result, _ = quietly(pb.fit, family, x)
        means = sorted([result.params["loc_0"], result.params["loc_1"]])
        assert_allclose(means, [x[:20].mean(), x[20:].mean()], atol=0.3)


def test_a_function_may_refuse_points_far_from_its_peak():
    def guarded(x, mu):
        if abs(mu) > 3:
            raise ValueError("out of range")
        return -math.log1p((x - mu) ** 2)

    assert pb.fit(guarded, [-0.5, 0.0, 0.5], start={"mu": 0.2}).problems == ()


@pytest.mark.parametrize("turns", [-3, 0, 1])
def test_an_angle_ends_on_the_turn_of_its_prior_or_bounds(turns):
    x = np.random.default_rng(8).vonmises(-2.0, 4, 40)
    direction = stats.circmean(x) + math.tau * turns
    options = {"fixed": {"kappa": 4}}
    for given in (
        {"prior": {"loc": d.norm(direction, 0.7)}},
        {"prior": {"loc": d.norm(direction, 0.7)}, "start": {"loc": -2}},
        {"bounds": {"loc": (math.tau * turns, math.tau * (turns + 1))}},
    ):
        assert_allclose(pb.fit(d.vonmises, x, **options, **given).params["loc"], direction)


def test_laplace_reports_a_second_mode_by_its_mass():
    @pb.model(m=pb.real(start=0.9))
    def pair(m, share):
        narrow, wide = d.norm.logpdf(m, 1, 0.02), d.norm.logpdf(m, -4, 0.5)
        return np.logaddexp(math.log(1 - share) + narrow, math.log(share) + wide)

    result, codes = quietly(pb.laplace, pair, {"share": 0.3})
    assert codes == ["multimodal"]
    assert result.sample(10, seed=0)["m"].size == 10
    assert quietly(pb.laplace, pair, {"share": 1e-3})[1] == []


def test_a_slice_goes_on_beyond_refused_points():
    def guarded(x, mu):
        if 2 < mu < 3:
            raise ValueError("out of range")
        return -math.log1p((x - mu) ** 2)

    x = [0.9, 1.0, 1.1, 9.0, 9.0, 9.0, 9.0]
    result, _ = quietly(pb.fit, guarded, x, start={"mu": 1}, bounds={"mu": (0, 12)})
    assert result.params["mu"] == pytest.approx(8.9, abs=0.1)


def test_a_periodic_helper_is_sliced_however_it_is_reached():
    def carrier(t, rate):
        return math.sin(rate * t)

    def row(t, y, rate):
        return -0.5 * (y - carrier(t, rate)) ** 2

    rng = np.random.default_rng(4)
    t = rng.uniform(0, 20, 6000)
    result = pb.fit(row, {"t": t, "y": rng.normal(np.sin(1.7 * t))}, start={"rate": 1.0})
    assert result.params["rate"] == pytest.approx(1.7, abs=0.01)


def test_noise_on_a_far_plateau_is_no_higher_peak():
    def function(x):
        (a,) = x
        bell = np.exp(-0.5 * a * a)
        noise = 3 * np.random.default_rng(abs(hash(float(a)))).random() * (a > 50)
        return 2 * bell + noise, [-2 * a * bell], [[2 * (a * a - 1) * bell]]

    objective = Plain(function, a=0.1)
    objective.has_many_peaks = objective.is_small = True
    optimum = find_optimum(objective)
    assert optimum.problems == () and optimum.theta == pytest.approx(0, abs=1e-6)
