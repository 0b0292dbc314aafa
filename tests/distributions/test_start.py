"""The start that each family works out from the data."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.stats

from probad import distributions as d
from probad.errors import DataError
from tests.distributions.table import ROWS, label

each_family = pytest.mark.parametrize("row", ROWS, ids=label)


def draw(row, shapes, size):
    """Data, and the parameters that they come from."""
    truth = dict(zip((p.name for p in row.family.parameters), (*shapes, 0.0, 2.0), strict=True))
    return getattr(scipy.stats, row.family.name).rvs(**truth, size=size, random_state=3), truth


def every_choice_of_fixed(truth):
    for count in range(len(truth) + 1):
        yield from map(dict, itertools.combinations(truth.items(), count))


@each_family
@pytest.mark.parametrize("size", [2000, 100_000])
def test_is_near_the_truth(row, size):
    x, truth = draw(row, row.shapes[0], size)
    for fixed in every_choice_of_fixed(truth):
        if row.family.held.keys() <= fixed.keys():
            assert row.family.start(x, None, fixed) == pytest.approx(truth, abs=0.2)


@each_family
@pytest.mark.parametrize("size", [1, 2, 30, 20_000])
def test_covers_every_row_whatever_is_fixed(row, size):
    for shapes in row.shapes:
        x, truth = draw(row, shapes, size)
        for fixed in every_choice_of_fixed(truth):
            start = row.family.start(x, None, fixed)
            assert start.items() >= fixed.items()
            assert np.isfinite(row.family.logpdf(x, **start)).all(), (shapes, fixed)


@each_family
@pytest.mark.parametrize("outlier", [1e-12, 1e12])
def test_covers_one_outlier_among_many_rows(row, outlier):
    x = 1e4 + np.random.default_rng(4).standard_normal(50_000)
    x[12_345] = outlier
    for fixed in ({}, row.family.held):
        assert np.isfinite(row.family.logpdf(x, **row.family.start(x, None, fixed))).all()


@each_family
@pytest.mark.parametrize("x", [[3, 3, 3], [1, 1, 1, 1, 1, 1, 1, 2], [0.1] * 7])
def test_survives_ties(row, x):
    for fixed in ({}, row.family.held):
        assert np.isfinite(row.family.logpdf(x, **row.family.start(np.array(x), None, fixed))).all()


@each_family
@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e6, 1e200])
def test_follows_a_change_of_units(row, unit):
    x, _ = draw(row, row.shapes[0], 50)
    for fixed in ({}, row.family.held):
        expected = row.family.start(x, None, fixed)
        expected["loc"] *= unit
        expected["scale"] *= unit
        assert row.family.start(x * unit, None, fixed) == pytest.approx(expected, rel=1e-9, abs=0)


@each_family
@pytest.mark.parametrize("size", [3000, 60_000])
def test_weights_act_like_repeated_rows(row, size):
    x, _ = draw(row, row.shapes[0], size)
    weights = np.where(x > np.median(x), 4, 1)
    weights[: size // 3], x[: size // 3] = 0, -1e9
    expected = row.family.start(np.repeat(x, weights), None, row.family.held)
    assert row.family.start(x, weights, row.family.held) == pytest.approx(expected, abs=0.1)


def test_needs_a_row_that_counts():
    with pytest.raises(DataError, match="no row with a positive weight"):
        d.norm.start(np.ones(3), np.zeros(3), {})


def test_memory_does_not_grow_with_the_rows():
    x = np.random.default_rng(5).random(2_000_000)
    tracemalloc.start()
    d.weibull_min.start(x, None, {"loc": 0.0})
    d.weibull_min.start(x, x, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) / 2
