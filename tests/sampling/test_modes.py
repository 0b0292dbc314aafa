"""Chains that begin in a poor mode, and directions that mix slowly."""

import math

import numpy as np
import pytest

import probad as pb
from probad.mcmc import chain
from tests.sampling.models import problems, sample_warned


@pb.model(x=pb.real())
def two_peaks(lowered, width, x):
    """No chain can cross the wall at 0. `lowered` is the log of the ratio of the masses."""
    if x > 0:
        return -0.5 * ((x - 1) / 0.02) ** 2 - math.log(0.02)
    return -0.5 * ((x + 1) / width) ** 2 - math.log(width) - lowered


def sides(result):
    return set(np.sign(result["x"]).ravel())


@pytest.mark.parametrize("seed", [1, 2])
def test_a_chain_is_taken_out_of_a_mode_that_holds_nothing(seed, monkeypatch):
    data = {"lowered": 40.0, "width": 0.02}
    result = pb.sample(two_peaks, data, seed=seed)
    assert result["x"].mean() == pytest.approx(1, abs=0.002)
    assert (pb.sample(two_peaks, data, seed=seed, threads=1)["x"] == result["x"]).all()
    monkeypatch.setattr("probad.mcmc.stranded.rescue", lambda *_: None)
    assert sides(sample_warned(two_peaks, data, seed=seed)[0]) == {-1, 1}


@pytest.mark.parametrize(("lowered", "width"), [(2.0, 0.02), (0.0, 1e-9)])
def test_modes_of_like_mass_are_reported_however_their_heights_differ(lowered, width):
    result, _ = sample_warned(two_peaks, {"lowered": lowered, "width": width}, seed=1)
    assert sides(result) == {-1, 1} and "several modes" in problems(result)["high_rhat"].message


def ridge(x, y):
    return -0.5 * x**2 - 0.5 * ((y - math.sin(2 * x)) / 0.1) ** 2


def test_longer_paths_along_a_curved_ridge_keep_the_distribution(monkeypatch):
    options = {"start": {"x": 0.0, "y": 0.0}, "draws": 5000, "target_accept": 0.95, "seed": 1}
    longer = pb.sample(ridge, **options).summary().loc["x"]
    assert abs(longer["mean"]) < 4 * longer["mcse_mean"] and longer["sd"] == pytest.approx(
        1, rel=0.04
    )
    monkeypatch.setattr(chain.Warmup, "depth_and_shortfall", lambda _: (0, 0))
    assert (
        longer["ess_bulk"] > 2 * sample_warned(ridge, **options)[0].summary().loc["x", "ess_bulk"]
    )
