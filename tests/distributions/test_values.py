"""What every family must do from Python and in ordinary Numba code."""

import math
import pickle

import numba
import numpy as np
import pytest
import scipy.stats

from probad import distributions as d
from probad.distributions import norm
from probad.distributions._family import Family
from probad.distributions._lookup import find_family
from tests.distributions.table import METHODS, ROWS, label

AT_THE_ENDS = {
    "pdf": [0, 0],
    "logpdf": [-math.inf, -math.inf],
    "cdf": [0, 1],
    "logcdf": [-math.inf, 0],
    "sf": [1, 0],
    "logsf": [0, -math.inf],
}


def in_scipy(row):
    return getattr(scipy.stats, row.family.name)


def test_the_table_covers_every_method_of_every_family():
    offered = {(name, method) for name in d.__all__ for method in getattr(d, name)._methods}
    assert {(row.family.name, name) for row, name in METHODS} == offered


@pytest.mark.parametrize(("row", "name"), METHODS, ids=label)
def test_agrees_with_scipy(row, name):
    for shapes in row.shapes:
        inner = in_scipy(row).ppf([0.001, 0.1, 0.5, 0.9, 0.999], *shapes, 0, 2)
        x = np.array([-3, 0, 2, *inner])  # with the edges that these supports have
        with np.errstate(all="ignore"):
            expected = getattr(in_scipy(row), name)(x, *shapes, 0, 2)
        computed = getattr(row.family, name)(x, *shapes, scale=2)
        np.testing.assert_allclose(computed, expected, rtol=1e-11, atol=1e-300, err_msg=str(shapes))


@pytest.mark.parametrize(("row", "name"), METHODS, ids=label)
def test_infinite_and_missing_values(row, name):
    for shapes in row.shapes:
        computed = getattr(row.family, name)([-math.inf, math.inf, math.nan], *shapes)
        np.testing.assert_array_equal(computed, [*AT_THE_ENDS[name], math.nan])


@pytest.mark.parametrize(("row", "name"), METHODS, ids=label)
def test_an_invalid_parameter_gives_nan(row, name):
    for position, parameter in enumerate(row.family.parameters):
        parameters = [*row.shapes[0], 0.0, 1.0]
        parameters[position] = np.c_[
            [parameter.lower, parameter.lower - 1, parameter.upper, math.nan]
        ]
        assert np.isnan(getattr(row.family, name)([-math.inf, -1, 0, 1], *parameters)).all()
        assert np.isnan(row.family.support(*parameters)).all()


@pytest.mark.parametrize("row", ROWS, ids=label)
def test_parameters_and_support_are_scipys(row):
    names = [parameter.name for parameter in row.family.parameters]
    assert names == [*(in_scipy(row).shapes or "").replace(",", " ").split(), "loc", "scale"]
    for shapes in row.shapes:
        expected = in_scipy(row).support(*shapes, 3, 2)
        np.testing.assert_allclose(row.family.support(*shapes, 3, scale=2), expected, rtol=1e-15)


@pytest.mark.parametrize(("row", "name"), METHODS, ids=label)
def test_freezing_fills_in_the_parameters(row, name):
    x, scale = np.array([0.5, 1, 3]), np.array([[1.0], [2.0]])
    frozen = pickle.loads(pickle.dumps(row.family(*row.shapes[0], scale=scale)))
    expected = getattr(row.family, name)(x, *row.shapes[0], 0, scale)
    assert expected.shape == (2, 3)
    np.testing.assert_array_equal(getattr(frozen, name)(x), expected)
    np.testing.assert_array_equal(frozen.support(), row.family.support(*row.shapes[0], 0, scale))


def test_methods_work_in_compiled_code_with_keywords_and_defaults():
    def function(x, family):
        tail = d.weibull_min.logsf(x, 2, scale=3)
        return d.norm.logpdf(x, scale=2) + norm.pdf(x) + tail + family.logpdf(x, 0.3, loc=-1)

    compiled = numba.njit(function)
    for x, family in [(1, d.gamma), (1, d.lognorm), (np.array([0.5, 1.5]), d.genextreme)]:
        np.testing.assert_allclose(compiled(x, family), function(x, family), rtol=1e-15)


def test_mistakes_are_explained():
    with pytest.raises(AttributeError, match="norm has no method 'logpmf'; it has logpdf, pdf"):
        d.norm().logpmf(1)
    with pytest.raises(TypeError, match=r"gamma\(a, loc=0.0, scale=1.0\): .*'rate'"):
        d.gamma(2, rate=3)


def test_a_method_must_take_the_declared_parameters():
    with pytest.raises(TypeError, match=r"must end in the arguments \(s, loc"):
        Family("odd", d.lognorm.parameters, support=None, methods=[d.gamma.logpdf], start=None)


@pytest.mark.parametrize("row", ROWS, ids=label)
def test_a_family_is_found_by_name_or_scipy_object(row):
    for model in (row.family, row.family.name, in_scipy(row)):
        assert find_family(model) is row.family


def test_other_models_are_not_taken_for_families():
    class Lookalike(scipy.stats.rv_continuous):
        def _pdf(self, x):
            return np.exp(-abs(x)) / 2

    assert find_family(lambda x, a: -a * x) is None
    with pytest.raises(ValueError, match="Did you mean 'weibull_min'"):
        find_family("Weibull")
    with pytest.raises(ValueError, match="no family named 'kappa4'"):
        find_family(scipy.stats.kappa4)
    with pytest.raises(ValueError, match="not one of SciPy's own"):
        find_family(Lookalike(name="norm"))
