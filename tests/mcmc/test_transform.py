"""The transform's gradient and Jacobian, and its choice from independent draws."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.mcmc.adaptation.transform_search import find_skews, find_stretches
from probad.mcmc.kernels import transform
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.simd import padded
from probad.mcmc.kernels.transform import from_target, new_maps
from tests.mcmc.test_dynamics import CORRELATION, SCALES, Gaussian

log_density = numba.njit(transform.log_density)


def evaluator(target):
    """Return a table of every kind of map, and a function that gives lp, gradient and x."""
    table = np.concatenate(
        [
            new_maps([1, 4], centre=[0.2, -1.0], scale=[1.5, 3.0], skew=[0.6, -0.8]),
            new_maps([4], centre=0.5, scale=2.0, lower=1.4, upper=0.7),
            new_maps([1, 2], slope=[0.3, -8.0]),
            new_maps([1], centre=-0.1, scale=1.2, lower=0.7, upper=1.4),
            new_maps([0], slope=1e-3),
        ]
    )
    system = Metric.diagonal(SCALES).system(target, transform=table)

    def evaluate(w):
        position, gradient = padded(np.array([w, w]))
        lp = log_density(system, position, gradient, -np.inf)
        return lp, gradient[:5], system.x[:5].copy()

    return table, evaluate


def test_the_jacobian_gradient_and_inverse_agree_with_finite_differences():
    target = Gaussian(CORRELATION)
    table, evaluate = evaluator(target)
    for w in SCALES * np.random.default_rng(0).normal(size=(8, 5)):
        lp, gradient, x = evaluate(w)
        pairs = [(evaluate(w + step), evaluate(w - step)) for step in 1e-5 * np.diag(SCALES)]
        slopes, jacobian = (np.array([(a[k] - b[k]) / 2e-5 for a, b in pairs]) for k in (0, 2))
        own = -target.precision @ x
        assert lp - 0.5 * x @ own == pytest.approx(np.linalg.slogdet(jacobian / SCALES)[1], 1e-6)
        assert_allclose(gradient * SCALES, slopes, rtol=1e-6, atol=1e-6)
        assert_allclose(from_target(table, x[None], own[None]), [[w], [gradient]], rtol=1e-9)


@pytest.mark.parametrize("far", [-1e5, 1e5])
def test_the_target_is_not_called_where_a_stretch_overflows(far):
    w = np.array([0, 0, 0, 0, far])
    lp, gradient, _ = evaluator(Gaussian(CORRELATION))[1](w)
    assert lp == -np.inf and np.array_equal(gradient, w)


def stretches(positions, gradients):
    x, g = np.column_stack(positions), np.column_stack(gradients)
    return find_stretches(x, g, find_skews(x, g)[1])


def test_a_ridge_is_sheared_by_its_exact_slope_and_nothing_else_is():
    random = np.random.default_rng(0)
    t, (across, apart) = random.standard_cauchy(100), random.normal(size=(2, 100))
    gradients = -2 * t / (1 + t * t) + 0.25 * across, -across, -apart
    table = stretches([t, 0.25 * t + across, apart], gradients)
    assert table["index"].tolist() == [0, 1] and table["lower"][0] > 1 and table["upper"][0] > 1
    assert_allclose(table["slope"], [0, 0.25], rtol=1e-9)


def test_normal_and_log_gamma_draws_are_not_stretched():
    random = np.random.default_rng(0)
    for _ in range(20):
        z, gamma = random.normal(size=200), random.exponential(size=200)
        assert not stretches([z, np.log(gamma)], [-z, 1 - gamma]).size
