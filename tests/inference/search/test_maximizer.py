"""The search, on plain functions."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import probad as pb
from probad.inference.optimum import find_optimum
from probad.inference.search.maximizer import Maximizer
from probad.modeling.transforms.unconstrained import Unconstrained
from probad.optim.status import Status
from tests.inference.plain import Plain, gaussian, normal, nothing_is_compiled  # noqa: F401

DATA = np.random.default_rng(0).normal(3, 2, 50)
PRECISION = np.array([[2.0, 1.2], [1.2, 1.0]])


@pytest.mark.parametrize("method", ["newton", "newton-cg", "lbfgs"])
def test_a_normal_sample_has_its_closed_form(method):
    optimum = find_optimum(Plain(normal(DATA), mean=-20.0, sd=(0.1, 0, math.inf)), method)
    assert optimum.converged and not optimum.problems
    assert_allclose(optimum.theta, [DATA.mean(), DATA.std()], rtol=1e-10)
    assert_allclose(optimum.covariance(), np.diag([1, 0.5]) * DATA.var() / 50, 1e-6, atol=1e-8)


def test_a_fixed_coordinate_gives_the_conditional_maximum_and_variance():
    objective = Plain(gaussian(PRECISION, np.zeros(2)), a=5.0, b=1.0)
    result = Maximizer(objective).maximize(objective.start, fixed=np.array([False, True]))
    assert result.status is Status.CONVERGED
    assert_allclose(result.x, [-0.6, 1.0])
    assert_allclose(result.cov_factor @ result.cov_factor.T, [[0.5, 0], [0, 0]])


def test_other_coordinates_give_the_same_estimates_and_covariance():
    objective = Plain(normal(DATA), mean=(1.0, -10, 10), sd=(1.0, 0, math.inf))
    declared, other = find_optimum(objective), find_optimum(Unconstrained(objective, False))
    assert_allclose(other.theta, declared.theta, rtol=1e-10)
    assert_allclose(other.covariance(), declared.covariance(), rtol=1e-6, atol=1e-8)


def test_the_highest_of_several_starts_is_kept():
    def two_peaks(x):
        (a,) = x
        return -((a * a - 1) ** 2) + 0.1 * a, [0.1 - 4 * a * (a * a - 1)], [[4 - 12 * a * a]]

    objective = Plain(two_peaks, a=-1.5)
    assert find_optimum(objective).theta[0] < 0
    objective.other_starts = [np.array([1.5])]
    assert_allclose(find_optimum(objective).theta[0], np.roots([-4, 0, 4, 0.1]).max())


def test_an_infeasible_start_is_moved_or_refused():
    def above_three(x):
        gap = x[0] - 3
        return np.log(gap) - gap, [1 / gap - 1], [[-(gap**-2)]]

    assert_allclose(find_optimum(Plain(above_three, a=1.0)).theta, 4)
    with pytest.raises(pb.DataError, match="cannot start from a = 1"):
        find_optimum(Plain(above_three, a=(1.0, 0, 2)))


@pytest.mark.parametrize("size", [5, 3000])
def test_a_sparse_hessian(size):
    precision = sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(size, size))
    centre = np.sin(np.arange(size))
    objective = Plain(gaussian(precision.tocsr(), centre), u=np.zeros(size))
    if size == 5:
        optimum = find_optimum(objective)
        assert_allclose(optimum.covariance(), np.linalg.inv(precision.toarray()))
    else:
        with pytest.warns(pb.ProbadWarning, match="no standard errors"):
            optimum = find_optimum(objective)
    assert optimum.converged
    assert_allclose(optimum.theta, centre, atol=1e-8)


def test_noise_is_measured_and_can_be_declared():
    def rough(x):
        return -(x[0] ** 2) + 1e-4 * math.sin(1e13 * x[0]), -2 * x, [[-2.0]]

    smooth, at = Plain(gaussian(np.eye(1), np.zeros(1)), a=1.0), np.ones(1)
    assert smooth.noise(at) < 1e-14 < 1e-6 < Plain(rough, a=1.0).noise(at)
    smooth.declared_noise = 1e-7
    assert_allclose(Unconstrained(smooth, False).noise(at), 1e-7, rtol=1e-6)
