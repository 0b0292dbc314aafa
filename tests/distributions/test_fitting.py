"""Every family is fitted without a start, in any units."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.distributions.row import label, slow_if_costly
from tests.distributions.table import ROWS

ENDPOINTS = {"uniform": {"loc", "scale"}, "pareto": {"scale"}, "loguniform": {"a", "b"}}

each_family = pytest.mark.parametrize("row", ROWS, ids=label)
each_family_if_cheap = pytest.mark.parametrize("row", slow_if_costly(ROWS), ids=label)


def draw(row, setting, size):
    """Data from SciPy, and the parameters that they come from."""
    truth = dict(zip((p.name for p in row.parameters), map(float, setting), strict=True))
    return row.frozen_in_scipy(*setting).rvs(size=size, random_state=3), truth


def not_fitted(row, truth):
    """Return the parameters that a fit fixes by default, or that the user must specify."""
    definition = row.family._definition
    names = [*definition.default_fixed, *definition.must_specify]
    return {p.name: truth[p.name] for p in row.parameters if p.name in names or p.is_integer}


def start(row, x, fixed, weights=None):
    return row.family._definition.start_for(np.asarray(x), weights, fixed)


@each_family
@pytest.mark.filterwarnings("ignore:.*edge of the support meets the data")
def test_recovers_known_parameters_in_any_units(row):
    x, truth = draw(row, row.settings[0], 5000)
    fixed = not_fitted(row, truth)
    result = pb.fit(row.family, x, fixed=fixed)
    assert result.converged
    assert result.loglik >= row.method("logpdf")(x, **truth).sum()
    # An endpoint of the support has no standard error, and is found to within about 1/n.
    at_endpoint = {name for problem in result.problems for name in problem.parameters}
    assert at_endpoint == ENDPOINTS.get(row.name, set())
    errors = result.stderr | dict.fromkeys(at_endpoint, 2 * truth.get("scale", 1) / len(x))
    for name in truth.keys() - fixed.keys():
        assert abs(result.params[name] - truth[name]) < 4 * errors[name], name
    for unit in (1e-6, 1e6) if row.has_units else ():
        scaled = pb.fit(row.family, x * unit, fixed=row.in_units(fixed, unit))
        for name in truth.keys() - fixed.keys():
            gap = row.in_units(scaled.params, 1 / unit)[name] - result.params[name]
            assert abs(gap) < 1e-6 * errors[name], name
            moved = row.in_units({name: scaled.params[name] + scaled.stderr[name]}, 1 / unit)[name]
            assert_allclose(moved - result.params[name] - gap, result.stderr[name], rtol=1e-6)


@each_family
@pytest.mark.parametrize("size", [1, 2, 30, 20_000])
def test_the_start_covers_every_row_whatever_is_fixed(row, size):
    for setting in row.settings:
        x, truth = draw(row, setting, size)
        x = x[np.isfinite(row.method("logpdf")(x, **truth))]  # a draw can round to an open end
        known = {p.name: truth[p.name] for p in row.parameters if p.is_integer}
        for count in range(len(truth) + 1):
            for fixed in map(dict, itertools.combinations(truth.items(), count)):
                found = start(row, x, known | fixed)
                assert np.isfinite(row.method("logpdf")(x, **found)).all(), (setting, fixed)


@each_family_if_cheap
def test_the_start_survives_ties_and_outliers(row):
    setting = row.settings[0]
    x, truth = draw(row, setting, 50_000)
    lowest, highest = row.family.ppf(1e-12, *setting), row.family.isf(1e-12, *setting)
    far = highest * 1e9 if row.family.support(*setting)[1] == np.inf else highest
    for data in ([x[0]] * 3, [x[0]] * 7 + [x.max()], [*x, lowest], [*x, far]):
        found = start(row, data, not_fitted(row, truth))
        assert np.isfinite(row.method("logpdf")(data, **found)).all(), data[-1]


@pytest.mark.parametrize("row", [row for row in ROWS if row.has_units], ids=label)
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_start_follows_a_change_of_units(row, unit):
    x, truth = draw(row, row.settings[0], 50)
    for fixed in ({}, not_fitted(row, truth)):
        expected = row.in_units(start(row, x, fixed), unit)
        found = start(row, x * unit, row.in_units(fixed, unit))
        assert found == pytest.approx(expected, rel=1e-9, abs=0)


@each_family
@pytest.mark.parametrize("size", [3000, 60_000])
def test_the_start_takes_weights_like_repeated_rows(row, size):
    x, truth = draw(row, row.settings[0], size)
    weights, fixed = np.where(x > np.median(x), 4, 1), not_fitted(row, truth)
    weights[: size // 3], x[: size // 3] = 0, -1e9
    expected = start(row, np.repeat(x, weights), fixed)
    assert start(row, x, fixed, weights) == pytest.approx(expected, rel=0.1, abs=0.1)


def test_the_start_needs_a_positive_weight():
    with pytest.raises(pb.DataError, match="no row with a positive weight"):
        d.norm._definition.start_for(np.ones(3), np.zeros(3), {})


def test_the_starts_memory_does_not_grow_with_the_rows():
    x = np.random.default_rng(5).random(2_000_000)
    tracemalloc.start()
    d.weibull_min._definition.start_for(x, None, {"loc": 0.0})
    d.weibull_min._definition.start_for(x, x, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) / 2


@pytest.mark.slow
@pytest.mark.parametrize("row", [row for row in ROWS if row.is_costly], ids=label)
def test_recovers_known_parameters_from_truncated_intervals(row):
    x, truth = draw(row, row.settings[0], 20_000)
    edges = np.quantile(x, [0.001, 0.005, 0.02, *np.arange(1, 10) / 10, 0.98, 0.995])
    counts = np.histogram(x, [*edges, np.inf])[0]
    data, fixed = pb.Censored(edges, [*edges[1:], np.inf]), not_fitted(row, truth)
    fixed |= {"a": truth["a"]} if row.name == "loguniform" else {}  # it lies below the truncation
    result = pb.fit(d.truncated(row.family, edges[0]), data, weights=counts, fixed=fixed)
    assert result.converged
    for name in truth.keys() - fixed.keys():
        assert abs(result.params[name] - truth[name]) < 4 * result.stderr[name], name
