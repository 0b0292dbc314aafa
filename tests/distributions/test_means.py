"""The means of families and their gradients, against differences of independent means."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from probad import distributions as d
from probad.distributions._means.gradient import mean_and_gradient
from tests.distributions.row import label
from tests.distributions.table import ROWS

slow = pytest.mark.slow


def assert_gradient(family, mean, setting, lower=None, rtol=1e-6):
    parameters = family._definition.parameters
    params = {p.name: np.array(value, float) for p, value in zip(parameters, setting, strict=True)}
    variables = [p.name for p in parameters if not p.is_integer]
    found, gradient = mean_and_gradient(family, params, variables, 1, lower)
    assert_allclose(found, mean(*setting), rtol=1e-9, atol=1e-12)
    for name in variables if np.isfinite(found) else ():
        step = 1e-5 * (abs(params[name]) or 1.0)
        ahead, behind = (mean(*(params | {name: params[name] + h}).values()) for h in (step, -step))
        assert_allclose(gradient[name], (ahead - behind) / (2 * step), rtol, 1e-7, err_msg=name)


@slow
@pytest.mark.parametrize("row", ROWS, ids=label)
def test_every_family(row):
    assert_gradient(row.family, row.family.mean, row.settings[0])


@slow
@pytest.mark.parametrize(
    ("family", "setting"),
    [
        *((d.genextreme, (c, 1.0, 2.0)) for c in (0.0, 0.0009, -0.3)),
        *((d.gengamma_prentice, (0.5, 0.6, q)) for q in (0.0, 0.1, -0.7)),
        (d.crystalball, (1.2, 4.0, 1.0, 2.0)),
        (d.double_crystalball, (1.2, 4.0, 0.8, 3.0, 1.0, 2.0)),
        (d.burr12, (2.0, 1.5, 0.0, 2.0)),
    ],
)
def test_formulas_with_branches_or_conditions(family, setting):
    assert_gradient(family, family.mean, setting)


def between(theirs, lower, upper):
    def mean(*setting):
        frozen = theirs(*setting)
        if hasattr(frozen.dist, "pmf"):
            k = np.arange(lower, min(upper, 2000) + 1)
            return np.average(k, weights=frozen.pmf(k))
        low, high = max(lower, frozen.support()[0]), min(upper, frozen.support()[1])
        total = frozen.sf(low) - frozen.sf(high)
        return (
            integrate.quad(lambda x: x * frozen.pdf(x), low, high, epsabs=0, epsrel=1e-12)[0]
            / total
        )

    return mean


@pytest.mark.parametrize(
    ("name", "setting", "lower", "upper"),
    [
        ("norm", (1.0, 2.0), 0.0, 3.0),
        ("norm", (1.0, 2.0), 41.0, math.inf),
        ("poisson", (2.5,), 1, math.inf),
        pytest.param("poisson", (2.5,), 3, 40, marks=slow),
        pytest.param("poisson", (300.0,), 2, math.inf, marks=slow),
        pytest.param("laplace", (1.0, 2.0), -1.0, 5.0, marks=slow),
        pytest.param("pareto", (2.5, 0.0, 1.0), 0.5, 9.0, marks=slow),
        pytest.param("gamma", (0.5, 0.0, 1.0), -math.inf, 3.0, marks=slow),
    ],
)
def test_truncation(name, setting, lower, upper):
    mean = between(getattr(stats, name), lower, upper)
    assert_gradient(d.truncated(name, lower, upper), mean, setting, rtol=1e-5)


@slow
def test_heavy_tails_beyond_a_point_of_entry():
    def mean(b, loc, scale):
        return loc + (3.0 - loc) * b / (b - 1) if b > 1 else math.inf

    for b in (1.2, 0.9):
        assert_gradient(d.pareto, mean, (b, 0.0, 1.0), np.array([3.0]))


def test_point_masses():
    assert_gradient(d.zero_inflated(d.poisson), lambda mu, p: (1 - p) * mu, (2.0, 0.3))
    hurdle = d.hurdle(d.poisson)
    assert_gradient(hurdle, lambda mu, p: (1 - p) / special.exprel(-mu), (0.7, 0.3))


def test_a_mixture():
    params = {"fractions": [0.25, 0.75], "mu_0": np.array([1.0, 2.0]), "mu_1": 5.0}
    mean, gradient = mean_and_gradient(d.mixture(d.poisson, d.poisson), params, list(params), 2)
    assert_allclose(mean, [4.0, 4.25])
    assert_allclose(np.hstack(list(gradient.values())), [[1, 5, 0.25, 0.75], [2, 5, 0.25, 0.75]])
