"""Families that compiled code freezes or wraps, and their moments there."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d
from tests.distributions.table import ROWS
from tests.engine.language.differences import assert_gradient

WITH_ARRAYS = d.norm([0.0, 1.0, 2.0], 2.0)


def log_likelihood(frozen, x):
    return frozen.logpdf(x).sum()


def frozen_inside(x):
    means = 2 * x
    frozen = d.norm(means, scale=x[1])
    means[0] = 100.0  # it has a copy, as in Python
    total = log_likelihood(frozen, x) + WITH_ARRAYS.logpdf(x).sum() + frozen.mean().sum()
    for k in range(3):
        member = d.expon(0, x[k]) if k else d.expon()
        total += member.sf(x=x[2]) * member.var()
    return total


def test_freezing():
    assert_gradient(frozen_inside, np.array([0.3, 1.7, 0.9]))


@pytest.mark.slow
def test_freezing_in_numba_itself():
    @numba.njit
    def function(x):
        mixed = d.mixture(d.truncated(d.norm, x[0]), d.gamma)
        density = mixed((0.3, 0.7), x[1], 1, 2).pdf(x[2]) + d.t(5, x[0] * x[:2]).std().sum()
        return density + d.categorical(x / x.sum()).pmf(1)

    x = np.array([0.3, 1.7, 0.9])
    assert_allclose(function(x), function.py_func(x), 1e-13)


def test_truncation_at_variable_limits():
    def ours(x):
        total = 0.0
        for shift in (0.0, 0.5):
            total += d.truncated(d.norm, x[0] - shift, x[1]).logpdf(x[2], scale=x[1])
        return total + (d.truncated(d.norm, lower=x[0])(1, 2).cdf(x[2]) if x[0] > 0 else 0.0)

    def theirs(x):
        rows = stats.truncnorm.logpdf(x[2], (x[0] - np.array([0, 0.5])) / x[1], 1, scale=x[1])
        return rows.sum() + stats.truncnorm.cdf(x[2], (x[0] - 1) / 2, np.inf, 1, 2)

    x, steps = np.array([0.3, 1.7, 0.9]), 1e-4 * np.eye(3)

    def slopes(function, x):
        return np.array([function(x + step) - function(x - step) for step in steps]) / 2e-4

    value, gradient = pb.value_and_grad(ours)(x)
    assert_allclose(value, theirs(x), 1e-13)
    assert_allclose(gradient, slopes(theirs, x), 1e-6)
    assert_allclose(pb.hessian(ours)(x), slopes(lambda at: slopes(theirs, at), x), 1e-5, 1e-6)


@pytest.mark.slow
def test_wrappers_nest():
    def function(x):
        counts = d.zero_inflated(d.truncated(stats.poisson, 1.5, 7.5))
        twice = d.truncated(d.truncated(d.expon, x[0]), upper=x[1])
        mixed = d.mixture(twice, d.truncated(d.norm, -x[0], None))
        total = counts.pmf(2, x[1], x[0]) + d.truncated(d.poisson, 1.5).pmf(3, x[1])
        return (
            total + mixed.pdf(x[2], (0.4, 0.6), 0, x[1], 1, 2) + d.hurdle(d.geom).pmf(2, 0.2, x[0])
        )

    assert_gradient(function, np.array([0.3, 1.7, 0.9]))


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_moments_agree_with_python(row):
    family = row.family
    gradient = pb.jacfwd(lambda p: np.array([family.mean(*p), family.var(*p)]))
    moments = numba.njit(lambda p: (family.mean(*p), family.var(*p), family(*p).std()))
    for setting in row.settings:
        p = tuple(map(float, setting))
        assert_allclose(moments(p), (family.mean(*p), family.var(*p), family.std(*p)), 1e-12)
    p = np.array(row.settings[0], dtype=float)
    found, is_finite = gradient(tuple(p)), np.isfinite(moments(tuple(p))[:2])
    for index, step in enumerate(1e-6 * np.diag(np.where(p, p, 1))):
        if not row.parameters[index].is_integer and is_finite.any():
            ends = [np.array(moments(tuple(p + s))[:2])[is_finite] for s in (step, -step)]
            expected = (ends[0] - ends[1]) / (2 * step[index])
            assert_allclose(found[index][is_finite], expected, 1e-6, 1e-7)


@pytest.mark.slow
def test_moments_of_wrappers():
    mixed, counts, rain = d.mixture(d.gamma, d.t), d.hurdle(d.poisson), d.zero_inflated(d.gamma)

    def function(x):
        frozen = mixed((x[0], 1 - x[0]), x[1], 0, x[2], 5, x[2])
        total = frozen.mean() * frozen.std() + mixed.mean((1.0, 0.0), x[1], 0, 1, 0.5)
        return total + counts.mean(x[1], x[0]) * counts.var(x[1], x[0]) + rain.var(x[1], 0, 2, x[0])

    assert_gradient(function, np.array([0.3, 1.7, 0.9]))


def test_a_mean_in_derived():
    x = np.random.default_rng(0).gamma(3, 2, 200)
    found = pb.fit(d.gamma, x).derived(lambda a, scale: (d.gamma(a, 0, scale).mean(), a * scale))
    assert_allclose(found.iloc[0], found.iloc[1], 1e-12)
    assert_allclose(found.estimate[0], x.mean(), 1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: d.truncated(d.norm, 0.0).mean(x), "truncated(norm).mean"),
        (lambda x: d.truncated(d.norm(x), 0.0).pdf(x), "Give the parameters to the family that"),
        (lambda x: d.truncated(d.norm, np.zeros(2)).pdf(x), "lower must be one number or None"),
        (lambda x: d.mixture(d.norm, d.poisson).pdf(x), "only some are discrete"),
        (lambda x: d.gamma(scale=x).pdf(x), "missing a required argument: 'a'"),
        (lambda x: d.norm(x)(x), "is frozen, so it cannot be called"),
    ],
)
def test_mistakes_are_explained(function, message):
    with pytest.raises(pb.CompileError) as refusal:
        pb.grad(function)(0.5)
    construct, _place, source, *remedy = str(refusal.value).splitlines()
    assert "lambda x" in source  # which also has the expected text
    assert message in " ".join([construct, *remedy])
