"""The option `starts`, on a likelihood whose peaks the default search does not look for."""

import math

import numpy as np
import pytest
from pytest import approx

import probad as pb
from probad import distributions as d


def wells(x, m):
    """If x has mean 0, there is a peak at each of m = ±3. Any other mean favours one."""
    if m > 50:
        return -math.inf
    return -((m * m - 9) ** 2) / 100 + x * m


def highest(x):
    return max(np.roots([-0.04, 0, 0.36, x]).real)


def fit(x, **options):
    return pb.fit(wells, x + np.resize([-1, 1], 6000), **options)


def test_a_count_or_a_list_finds_the_higher_peak():
    assert fit(0.01, start={"m": -2}).params["m"] < 0
    assert fit(0.01, start={"m": -2}, starts=1).params["m"] < 0
    counted = fit(0.01, start={"m": -2}, starts=8)
    assert counted.params["m"] == approx(highest(0.01))
    assert counted.params == fit(0.01, start={"m": -2}, starts=8).params
    assert fit(0.01, starts=[{"m": -2}, {"m": 2}]).params == approx(counted.params)
    assert fit(0.01, start={"m": 2}, starts=[{"m": -2}]).params == approx(counted.params)
    within = fit(0.01, start={"m": -2}, starts=4, bounds={"m": (-10, 10)})
    assert within.params == approx(counted.params)


@pytest.mark.parametrize("starts", [8, [{"m": 2}]])
def test_a_rival_peak_is_reported(starts):
    with pytest.warns(pb.ProbadWarning, match="another peak"):
        result = fit(2e-5, start={"m": -2}, starts=starts)
    assert [problem.code for problem in result.problems] == ["multimodal"]
    assert result.params["m"] == approx(highest(2e-5))


def test_an_impossible_start_is_skipped_with_a_warning():
    with pytest.warns(pb.ProbadWarning, match="m = 60 is skipped: the log-density is -inf"):
        assert fit(0.01, starts=[{"m": 2}, {"m": 60}]).params["m"] == approx(highest(0.01))


@pytest.mark.parametrize("starts", [10, [{"scale": 9}, {"a": 30}]])
def test_a_single_peak_is_found_as_without(starts):
    x = np.random.default_rng(0).gamma(2, 1e6, 50)
    assert pb.fit(d.gamma, x, starts=starts).params == approx(pb.fit(d.gamma, x).params)


@pytest.mark.parametrize(
    ("starts", "error", "message"),
    [
        (0, ValueError, "at least 1"),
        ([], ValueError, "is empty"),
        (True, TypeError, "a count, or a list"),
        (2.5, TypeError, "a count, or a list"),
        ({"a": 1}, TypeError, "a count, or a list"),
        ([{}, {"b": 1}], ValueError, "starts names 'b'"),
        ([{}, {"a": -1}], ValueError, "strictly within"),
        ([{}, {"loc": -1}], ValueError, "holds loc at 0"),
    ],
)
def test_bad_starts(starts, error, message):
    with pytest.raises(error, match=message):
        pb.fit(d.gamma, [1.0, 2.0, 4.0], starts=starts)
