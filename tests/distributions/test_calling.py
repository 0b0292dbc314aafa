"""The ways to call a family, which all families share."""

import pickle

import numba
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from probad.distributions import norm
from probad.distributions._core.lookup import find_family

PRIOR = d.lognorm(0.5, scale=2)


def test_parameters_broadcast():
    x, scale = np.array([0.5, 1, 3]), np.array([[1.0], [2.0]])
    expected = scipy.stats.weibull_min(1.5, scale=scale)
    assert_allclose(d.weibull_min.cdf(x, 1.5, scale=scale), expected.cdf(x), rtol=1e-14)
    assert_allclose(d.weibull_min(1.5, scale=scale).cdf(x), expected.cdf(x), rtol=1e-14)
    assert_allclose(d.weibull_min.var(1.5, scale=scale), expected.var(), rtol=1e-14)
    assert d.weibull_min.rvs(1.5, scale=scale, size=(2, 4)).shape == (2, 4)
    assert isinstance(d.weibull_min.cdf(1, 1.5), float)
    assert d.weibull_min.cdf([], 1.5).shape == (0,)


def test_methods_work_in_compiled_code_with_keywords_and_defaults():
    def function(x, family):
        tail = d.weibull_min.logsf(x, 2, scale=3) + PRIOR.logpdf(x)
        return d.norm.logpdf(x, scale=2) + norm.pdf(x) + tail + family.logpdf(x, 0.3, loc=-1)

    compiled = numba.njit(function)
    for x in (1, np.array([0.5, 1.5])):
        assert_allclose(compiled(x, d.lognorm), function(x, d.lognorm), rtol=1e-15)


def test_a_changed_frozen_distribution_is_not_stale(monkeypatch):
    gradient = pb.grad(lambda x: PRIOR.logpdf(x))
    assert gradient(2.0) == pytest.approx(-0.5)
    monkeypatch.setitem(globals(), "PRIOR", d.lognorm(1, scale=2 * np.e))
    assert gradient(2.0) == pytest.approx(0, abs=1e-15)


def test_mistakes_are_explained():
    with pytest.raises(AttributeError, match="norm has no method 'logpmf'; it has logpdf, pdf"):
        d.norm().logpmf(1)
    with pytest.raises(TypeError, match=r"gamma\(a, loc=0.0, scale=1.0\): .*'rate'"):
        d.gamma(2, rate=3)
    with pytest.raises(ValueError, match=r"size=3 does not fit parameters of the shape \(2,\)"):
        d.norm.rvs([0, 1], size=3)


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


def test_arrays_broadcast_under_a_derivative_as_in_numpy():
    def total(loc, x, scale):
        return d.norm.logpdf(x, loc, scale).sum()

    gradient, scale = pb.grad(total), np.array([1, 2, 4], np.int32)
    loc = np.array([[0.5], [-1.0]])
    for x in (np.arange(12.0).reshape(3, 4).T[::2], np.arange(12.0).reshape(3, 4).T[::4]):
        expected = ((x - loc) / scale**2).sum(axis=1, keepdims=True)
        assert_allclose(gradient(loc, x, scale), expected, rtol=1e-14)
    with pytest.raises(ValueError, match=r"logpdf\(\) have shapes that do not broadcast"):
        gradient(loc, np.arange(12.0).reshape(3, 4).T[1:], scale)


def test_a_family_is_pickled_by_name_and_a_wrapper_by_its_arguments():
    for family in (d.norm, d.dirichlet):
        assert pickle.loads(pickle.dumps(family)) is family
    wrapper = d.truncated(d.mixture(d.norm, d.expon), lower=1)
    assert repr(pickle.loads(pickle.dumps(wrapper))) == repr(wrapper)
    with pytest.raises(ValueError, match="no family named"):
        find_family(wrapper.name)
