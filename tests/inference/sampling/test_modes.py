"""Chains that begin in a minor mode, and directions that mix slowly."""

import math

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from probad.mcmc import chain
from tests.inference.sampling.models import problems, sample_warned


@pb.model(x=pb.real())
def two_peaks(lowered, width, x):
    """No chain can cross the barrier at 0. `lowered` is the log of the ratio of the masses."""
    if x > 0:
        return -0.5 * ((x - 1) / 0.02) ** 2 - math.log(0.02)
    return -0.5 * ((x + 1) / width) ** 2 - math.log(width) - lowered


def sides(result):
    return set(np.sign(result["x"]).ravel())


@pytest.mark.parametrize("seed", [1, 2])
def test_a_chain_is_moved_out_of_a_minor_mode(seed, monkeypatch):
    data = {"lowered": 40.0, "width": 0.02}
    result, others = sample_warned(two_peaks, data, seed=seed)
    assert not others and list(problems(result)) == ["multimodal"]
    assert "settled far below the best mode found, as at x = -" in result.problems[0].message
    assert result["x"].mean() == pytest.approx(1, abs=0.002)
    assert (sample_warned(two_peaks, data, seed=seed, threads=1)[0]["x"] == result["x"]).all()
    monkeypatch.setattr("probad.mcmc.minor_modes.restart_trapped", lambda *_: [])
    assert sides(sample_warned(two_peaks, data, seed=seed)[0]) == {-1, 1}


@pytest.mark.parametrize(("lowered", "width"), [(2.0, 0.02), (0.0, 1e-9)])
def test_modes_of_similar_mass_are_reported_however_their_heights_differ(lowered, width):
    result, _ = sample_warned(two_peaks, {"lowered": lowered, "width": width}, seed=1)
    assert sides(result) == {-1, 1} and "several modes" in problems(result)["high_rhat"].message


@pb.model(x=pb.real(shape=20), side=pb.real())
def needle_or_ball(thickness, x, side):
    """Each holds half the mass. A diagonal metric overstates the narrow mode's volume."""
    along, squares = x.mean(), x @ x
    if side < 0:
        return -0.5 * ((side + 10) / 1e-3) ** 2 - 0.5 * squares
    across = ((x - along) ** 2).sum() / thickness**2 + 38 * math.log(thickness)
    return -0.5 * (((side - 10) / 1e-3) ** 2 + across + 20 * along**2)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_chains_are_not_moved_to_a_narrow_mode_of_equal_mass(seed):
    result, others = sample_warned(needle_or_ball, {"thickness": 0.01}, draws=100, seed=seed)
    assert not others and "side" in problems(result)["high_rhat"].parameters


@pb.model(x=pb.real())
def mirrored(position, x):
    return -0.5 * ((abs(x) - position) / (0.05 * position)) ** 2


@pytest.mark.parametrize("position", [1e-6, 1.0, 1e6])
def test_chains_start_apart_around_a_given_start(position):
    for seed in range(5):
        options = {"start": {"x": 0.9 * position}, "draws": 100, "seed": seed}
        result, _ = sample_warned(mirrored, {"position": position}, **options)
        assert sides(result) == {-1, 1} and "high_rhat" in problems(result)


@pb.model(x=pb.real())
def off_centre(boost, x):
    """Only starts above 1 lead to the mode at 1.5, whose log mass is greater by `boost`."""
    return boost - 0.5 * ((x - 1.5) / 0.01) ** 2 if x > 1 else -0.5 * ((x - 0.5) / 0.01) ** 2


@pytest.mark.parametrize(("boost", "code"), [(0.0, "high_rhat"), (50.0, "multimodal")])
def test_a_mode_that_no_chain_starts_near_is_still_found(boost, code):
    for seed in range(8):
        result, _ = sample_warned(off_centre, {"boost": boost}, chains=2, draws=100, seed=seed)
        assert (result["x"] > 1).any() and (boost == 0 or (result["x"] > 1).all())
        assert code in problems(result) or (result["x"] > 1).all()


def test_a_mixture_is_sampled_at_its_best_mode():
    random = np.random.default_rng(5)
    x = random.normal(np.repeat([0, 6, 16], [500, 500, 110]))
    result, _ = sample_warned(d.mixture(d.norm, d.norm), x, draws=200, seed=1)
    assert max(result["loc_0"].mean(), result["loc_1"].mean()) == pytest.approx(16, abs=0.3)


def test_a_family_has_a_chain_in_any_rival_mode():
    half = np.random.default_rng(6).normal(np.repeat([0, 12], [20, 40]))
    x = np.concatenate([half, -half])  # two normals can take either outer cluster
    result, _ = sample_warned(d.mixture(d.norm, d.norm), x, draws=200, seed=1)
    assert set(np.sign(result["loc_0"] + result["loc_1"]).ravel()) == {-1, 1}
    options = {"fixed": {"scale": 0.1}, "start": {"loc": 12.0}, "draws": 200, "seed": 1}
    result, _ = sample_warned(d.cauchy, [-12.1, -12, -11.9, 11.9, 12, 12.1] * 2, **options)
    assert set(np.sign(result["loc"]).ravel()) == {-1, 1} and "high_rhat" in problems(result)


def test_an_angle_whose_bounds_cut_its_mode_has_chains_at_both_ends():
    options = {"fixed": {"kappa": 8.0}, "bounds": {"loc": (-math.pi, math.pi)}, "chains": 8}
    for seed in range(4):
        result, _ = sample_warned(d.vonmises, [2.8, 3.0, 3.1, -2.9] * 3, seed=seed, **options)
        assert set(np.sign(result["loc"]).ravel()) == {-1, 1}


def ridge(x, y):
    return -0.5 * x**2 - 0.5 * ((y - math.sin(2 * x)) / 0.1) ** 2


def test_longer_trajectories_along_a_curved_ridge_keep_the_distribution(monkeypatch):
    options = {"start": {"x": 0.0, "y": 0.0}, "draws": 5000, "target_accept": 0.95, "seed": 1}
    longer = pb.sample(ridge, **options).summary().loc["x"]
    assert abs(longer["mean"]) < 4 * longer["mcse_mean"] and longer["sd"] == pytest.approx(
        1, rel=0.04
    )
    monkeypatch.setattr(chain.Warmup, "depth_and_extra_doublings", lambda *_: (0, 0))
    assert (
        longer["ess_bulk"] > 2 * sample_warned(ridge, **options)[0].summary().loc["x", "ess_bulk"]
    )
