"""Adaptation beyond the metric saves gradient evaluations, and preserves the distribution."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probad as pb
from benchmarks.hard_posteriors import shapes
from benchmarks.hard_posteriors.battery import tail_errors
from probad.mcmc.adaptation import preconditioner
from probad.mcmc.kernels.system import IDENTITY
from tests.inference.sampling.models import gaussian, sample_warned
from tests.inference.sampling.test_exactness import assert_marginal


@pb.model(x=pb.real(shape="shapes"))
def log_gammas(shapes, mixing, x):
    """Each entry of `mixing @ x` is the log of a gamma variable."""
    y = mixing @ x
    return shapes @ y - np.exp(y).sum()


def steps(result):
    return result.stats["n_steps"].mean()


def test_skewed_coordinates_are_transformed_and_keep_their_distribution(monkeypatch):
    sizes = np.array([0.5, 1.0, 30.0])
    data = {"shapes": sizes, "mixing": np.diag([1.0, -1e3, 1.0])}
    transformed, _ = sample_warned(log_gammas, data, draws=5000, seed=1)
    y = transformed["x"] @ data["mixing"]
    for entry, shape in enumerate(sizes):
        assert_marginal(y[..., entry], stats.loggamma(shape).cdf)
    assert_allclose(transformed.stats["lp"], y @ sizes - np.exp(y).sum(axis=-1), rtol=1e-12)
    monkeypatch.setattr(preconditioner, "find_skews", lambda *_: (IDENTITY, np.zeros(3)))
    plain, _ = sample_warned(log_gammas, data, draws=5000, seed=1)
    rates = [each.summary()["ess_bulk"].min() / steps(each) for each in (transformed, plain)]
    assert rates[0] > 1.5 * rates[1]


@pb.model(t=pb.real(), y=pb.real(shape="slopes"))
def heavy_ridge(df, unit, slopes, t, y):
    """t / unit is Cauchy if df is 1, and y - slopes * t / unit is normal, of width 0.1."""
    across = (y - slopes * t / unit) / 0.1
    return -0.5 * (df + 1) * math.log1p((t / unit) ** 2) - 0.5 * (across @ across)


@pytest.mark.parametrize(
    ("slopes", "unit", "options"),
    [
        ([0.0, 0.0], 1e-9, {}),
        ([3.0, -0.5], 1.0, {}),
        ([3.0, 0.0], 1e9, {"method": "hmc"}),
        ([3.0, -0.5], 1.0, {"warmup": 1000}),
    ],
)
def test_cauchy_tails_are_reached_and_keep_their_distribution(slopes, unit, options):
    data = {"df": 1.0, "unit": unit, "slopes": np.array(slopes)}
    result, _ = sample_warned(heavy_ridge, data, draws=10_000, seed=1, **options)
    t = result["t"] / unit
    squares = (((result["y"] - t[..., None] * slopes) / 0.1) ** 2).sum(axis=-1)
    assert_marginal(t, stats.cauchy.cdf)
    assert_marginal(squares, stats.chi2(2).cdf)
    assert (np.abs(t) > stats.cauchy.isf(0.002)).mean() == pytest.approx(0.004, rel=0.4)
    assert_allclose(result.stats["lp"], -np.log1p(t * t) - squares / 2, rtol=1e-6, atol=1e-9)
    assert not result.stats["diverging"].any() and steps(result) < 15


def test_a_tail_of_infinite_mass_is_reported():
    data = {"df": -0.5, "unit": 1.0, "slopes": np.zeros(2)}
    assert sample_warned(heavy_ridge, data, seed=1)[0].problems


def test_many_dimensions_take_fewer_steps_and_keep_their_distribution(monkeypatch):
    dim = 100
    data = {"shapes": np.full(dim, 20.0), "mixing": np.eye(dim)}
    result = pb.sample(log_gammas, data, draws=3000, seed=1)
    assert_marginal(np.exp(result["x"]).sum(axis=-1), stats.gamma(20 * dim).cdf)
    assert result["x"].mean() == pytest.approx(special.digamma(20), abs=1e-3)
    assert result["x"].var() == pytest.approx(special.polygamma(1, 20), rel=0.01)
    monkeypatch.setattr(preconditioner, "_safe_curvature", lambda *_: 0.0)
    plain, _ = sample_warned(log_gammas, data, draws=200, seed=1)
    assert result.stats["step_size"].mean() > 1.5 * plain.stats["step_size"].mean()


def test_only_a_default_warm_up_that_mixes_well_ends_early():
    def warmup_steps(precision, **options):
        data = {"precision": np.array(precision), "edge": math.inf}
        return sample_warned(gaussian, data, draws=10, seed=1, **options)[0]._warmup_steps

    assert warmup_steps(np.eye(2)) < 0.6 * warmup_steps(np.eye(2), warmup=400)
    ridge = [[1, 0.999], [0.999, 1]]
    assert warmup_steps(ridge, metric="diag") == warmup_steps(ridge, metric="diag", warmup=400)


def test_a_short_trajectory_does_not_end_at_a_chance_u_turn():
    result = pb.sample(gaussian, {"precision": np.eye(2), "edge": math.inf}, seed=1)
    assert result.stats["n_steps"].min() == 3 and steps(result) < 3.6


@pytest.mark.parametrize(
    ("level", "noise"), [(4e8, 5e7), (2e9, 0.01), (1e-15, 1e-16), (1e40, 1e38)]
)
def test_the_warm_up_finds_a_posterior_in_any_units(level, noise):
    case = shapes.line(80, x_range=(1950, 2000), level=level, noise=noise)
    runs = [case.sample(seed=seed) for seed in range(2)]
    assert not any(run.problems for run in runs)
    assert np.abs(list(tail_errors(runs, case.quantiles()).values())).max() < 4


def test_a_start_keeps_the_chains_from_where_the_model_raises():
    def guarded(a):
        if abs(a - 10) > 5:
            raise ValueError("out of range")
        return -0.5 * ((a - 10) / 1e-3) ** 2

    assert pb.sample(guarded, start={"a": 10.0}, seed=1)["a"].std() == pytest.approx(1e-3, rel=0.1)
