"""Tests that every univariate family must pass when it is called from Python."""

import math
import pickle
import warnings

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from probad import distributions as d
from probad.distributions._core.family import Family
from probad.distributions._core.lookup import find_family
from tests.distributions.make_references import FUNCTIONS, load
from tests.distributions.row import label, slow_if_costly
from tests.distributions.table import ROWS
from tests.marks import slow_except

AT_INFINITY = {
    "pdf": [0, 0],
    "logpdf": [-math.inf, -math.inf],
    "cdf": [0, 1],
    "logcdf": [-math.inf, 0],
    "sf": [1, 0],
    "logsf": [0, -math.inf],
}
PROBABILITIES = np.array([0.001, 0.1, 0.37, 0.9, 0.999])

each_family = pytest.mark.parametrize("row", ROWS, ids=label)
each_family_if_cheap = pytest.mark.parametrize("row", slow_if_costly(ROWS), ids=label)


def test_the_table_covers_every_family():
    families = {name for name in d.__all__ if isinstance(getattr(d, name), Family)}
    assert {row.name for row in ROWS} == families


@each_family_if_cheap
def test_agrees_with_scipy(row):
    for setting in row.settings:
        theirs = row.frozen_in_scipy(*setting)
        ends = np.array(theirs.support(), float)
        x = np.array([*theirs.ppf(PROBABILITIES), *(ends + np.array([-1, 1]))[np.isfinite(ends)]])
        for name in [*AT_INFINITY, "ppf", "isf"]:
            at, method = x if name in AT_INFINITY else [0, *PROBABILITIES, 1], row.method(name)
            with warnings.catch_warnings(action="ignore"):
                expected = getattr(theirs, method.__name__)(at)
            assert_allclose(method(at, *setting), expected, 1e-9, err_msg=f"{name}{setting}")
        assert_allclose(row.family.support(*setting), ends, rtol=1e-15)


@each_family
def test_moments_agree_with_scipy(row):
    theirs = row.frozen_in_scipy(*row.settings[0])
    assert_allclose(row.family.mean(*row.settings[0]), theirs.mean(), rtol=1e-9)
    assert_allclose(row.family.var(*row.settings[0]), theirs.var(), rtol=1e-9)


@pytest.mark.slow
@each_family
def test_parameters_may_differ_between_rows(row):
    settings = np.transpose(row.settings)
    for name in ("mean", "var"):
        moment = getattr(row.family, name)
        assert_allclose(moment(*settings), [moment(*each) for each in row.settings], rtol=1e-12)
    draws = row.family.rvs(*settings, size=(2000, len(row.settings)), random_state=5)
    for column, setting in zip(draws.T, row.settings, strict=True):
        assert abs(np.mean(column <= column[0]) - row.family.cdf(column[0], *setting)) < 0.05


@pytest.mark.parametrize("row", [row for row in ROWS if not row.in_scipy], ids=label)
def test_has_scipys_parameters_and_is_found_by_its_object(row):
    theirs = getattr(scipy.stats, row.name)
    names = (theirs.shapes or "").replace(",", " ").split()
    assert [p.name for p in row.parameters] == names + ["loc", "scale"] * (not row.is_discrete)
    for model in (row.family, row.name, theirs):
        assert find_family(model) is row.family


@each_family
def test_values_against_mpmath(row):
    for point, _, expected in load(row):
        for name in FUNCTIONS:
            value = row.method(name)(*point)
            assert_allclose(value, expected[name][0], 1e-12, 1e-307, err_msg=str(point))


@pytest.mark.parametrize(
    "row", slow_except(ROWS, "norm", "gamma", "pareto", "poisson", key=label), ids=label
)
def test_probabilities_are_the_exponentials_of_their_logarithms(row):
    for point, _, _ in load(row):
        for name in FUNCTIONS:
            value = row.method(name)(*point)
            assert_allclose(row.method(name[3:])(*point), math.exp(value), 1e-15, 1e-307)
        assert row.family.cdf(*point) + row.family.sf(*point) == pytest.approx(1, abs=1e-13)


@each_family_if_cheap
def test_quantiles_invert_the_tails(row):
    for (x, *setting), _, expected in load(row):
        for name, tail in [("ppf", "logcdf"), ("isf", "logsf")]:
            value, gradient, _ = expected[tail]
            if -701 < value < -0.01:
                slack = 0 if row.is_discrete else 1e-12 * (abs(x) + abs(value / gradient[0]))
                assert abs(row.method(name)(math.exp(value), *setting) - x) <= slack, (x, setting)


@each_family_if_cheap
def test_infinite_and_missing_values(row):
    for setting in row.settings:
        for name, expected in AT_INFINITY.items():
            computed = row.method(name)([-math.inf, math.inf, math.nan], *setting)
            assert_array_equal(computed, [*expected, math.nan])
        assert np.isnan(row.family.ppf([-0.1, 1.1, math.nan], *setting)).all()


@each_family_if_cheap
def test_an_invalid_parameter_gives_nan(row):
    for position, parameter in enumerate(row.parameters):
        ends = [end for end in (parameter.lower, parameter.upper) if end not in parameter.closed]
        beyond = [end for end in (parameter.lower - 1, parameter.upper + 1) if math.isfinite(end)]
        for value in [*ends, *beyond, math.nan, *[1.5] * parameter.is_integer]:
            setting = [*row.settings[0][:position], value, *row.settings[0][position + 1 :]]
            for name in [*AT_INFINITY, "ppf", "isf"]:
                assert np.isnan(row.method(name)([-math.inf, -1, 0, 0.5, 1], *setting)).all()
            assert np.isnan([*row.family.support(*setting), row.family.mean(*setting)]).all()
            with pytest.raises(ValueError, match="not valid"):
                row.family.rvs(*setting)


@each_family
def test_draws_follow_the_cdf(row):
    for setting in row.settings:
        x, counts = np.unique(
            row.family.rvs(*setting, size=20_000, random_state=7), return_counts=True
        )
        gap = np.abs(np.cumsum(counts) / 20_000 - row.family.cdf(x, *setting)).max()
        assert gap < 2.2 / math.sqrt(20_000), setting  # Kolmogorov's bound at 1 in 10,000


@each_family_if_cheap
def test_freezing_fills_in_the_parameters(row):
    setting = row.settings[0]
    frozen, x = (
        pickle.loads(pickle.dumps(row.family(*setting))),
        row.family.ppf(PROBABILITIES, *setting),
    )
    assert_array_equal(frozen.logsf(x), row.family.logsf(x, *setting))
    assert_array_equal(frozen.support(), row.family.support(*setting))
    assert_array_equal(frozen.rvs(3, 1), row.family.rvs(*setting, size=3, random_state=1))
