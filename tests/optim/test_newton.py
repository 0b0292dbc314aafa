import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.special import expit

from probad.optim.newton import minimize
from probad.optim.result import Evaluation
from probad.optim.status import Status


def rosenbrock(x):
    return Evaluation(rosen(x), rosen_der(x), rosen_hess(x))


def in_one_variable(value, slope, curvature):
    return lambda x: Evaluation(value(x[0]), np.array([slope(x[0])]), np.array([[curvature(x[0])]]))


def quadratic(hessian, centre, offset=0.0):
    def objective(x):
        gradient = hessian @ (x - centre)
        return Evaluation(offset + 0.5 * (x - centre) @ gradient, gradient, hessian)

    return objective


def logistic_regression(design, outcome):
    def objective(beta):
        eta = design @ beta
        value = np.sum(np.logaddexp(0, eta) - outcome * eta)
        hessian = design.T * (expit(eta) * expit(-eta)) @ design
        return Evaluation(value, design.T @ (expit(eta) - outcome), hessian)

    return objective


def product_model(x):
    """(ab − 2)² + (a − 1)². At a = 0 it has neither slope nor curvature in b."""
    a, b = x
    r = a * b - 2
    cross = 2 * (r + a * b)
    return Evaluation(
        r**2 + (a - 1) ** 2,
        np.array([2 * r * b + 2 * (a - 1), 2 * r * a]),
        np.array([[2 * b * b + 2, cross], [cross, 2 * a * a]]),
    )


@pytest.mark.parametrize("start", [[-1.2, 1.0], [0.0, 5.0], [30.0, -40.0], [0.5] * 8])
def test_rosenbrock(start):
    solution = minimize(rosenbrock, np.array(start))
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.x, 1.0, rtol=1e-11)
    assert abs(solution.value) < 1e-18
    assert_allclose(solution.last.hessian, rosen_hess(np.ones(len(start))), rtol=1e-6)


@pytest.mark.parametrize("start", [[0.0, 0.0], [3.0, -2.0]])
def test_a_quadratic_takes_two_evaluations(start):
    objective = quadratic(np.array([[2.0, 1.9], [1.9, 2.0]]), np.array([3.0, -2.0]))
    solution = minimize(objective, np.array(start))
    assert (solution.status, solution.evaluations) == (Status.CONVERGED, 2)
    assert_allclose(solution.x, [3.0, -2.0], rtol=1e-14)


@pytest.mark.parametrize(("objective", "start"), [(rosenbrock, [0, 5]), (product_model, [0, 1])])
def test_the_path_does_not_depend_on_units(objective, start):
    def path(units):
        visited = []

        def rescaled(y):
            visited.append(y / units)
            value, gradient, hessian, _ = objective(y / units)
            return Evaluation(value, gradient / units, hessian / np.outer(units, units))

        assert minimize(rescaled, start * units).status is Status.CONVERGED
        return np.array(visited)

    assert_allclose(path(np.array([2.0**-100, 2.0**90])), path(np.ones(2)), rtol=1e-9)


@pytest.mark.parametrize("factor", [1e-8, 1e12])
def test_precision_does_not_depend_on_the_size_of_the_objective(factor):
    def objective(x):
        return Evaluation(factor * (1 + rosen(x)), factor * rosen_der(x), factor * rosen_hess(x))

    solution = minimize(objective, np.array([0.9, 0.81]))
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.x, 1.0, rtol=1e-10)


def test_converges_when_gains_are_below_the_rounding_of_the_value():
    objective = in_one_variable(
        lambda x: (math.exp(x) - 2 * x + 1e10) - 1e10, lambda x: math.exp(x) - 2, math.exp
    )
    solution = minimize(objective, np.array([3.0]))
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.x, math.log(2), rtol=1e-12)


def test_converges_when_the_minimum_lies_between_two_floats():
    centre, between = 2.0**40, 2.0**-14
    objective = in_one_variable(
        lambda x: 500 * (x - centre - between) ** 2,
        lambda x: 1000 * (x - centre - between),
        lambda x: 1000.0,
    )
    solution = minimize(objective, np.array([0.0]))
    assert (solution.status, solution.x[0]) == (Status.CONVERGED, centre)


@pytest.mark.parametrize("outside", [math.inf, -math.inf, math.nan])
def test_steps_back_from_values_that_are_not_finite(outside):
    # From 100, the Newton step of x − log x ends at −9800.
    objective = in_one_variable(
        lambda x: x - math.log(x) if x > 0 else outside, lambda x: 1 - 1 / x, lambda x: x**-2
    )
    solution = minimize(objective, np.array([100.0]))
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.x, 1.0, rtol=1e-12)


def test_steps_back_from_derivatives_that_are_not_finite():
    objective = in_one_variable(
        lambda x: x - math.log(x) if x > 0 else -5.0,
        lambda x: 1 - 1 / x if x > 0 else math.nan,
        lambda x: x**-2,
    )
    assert_allclose(minimize(objective, np.array([100.0])).x, 1.0, rtol=1e-12)


def test_leaves_an_exact_saddle():
    def objective(x):
        a, b = x
        gradient = np.array([2 * a, 4 * b**3 - 4 * b])
        return Evaluation(a * a + (b * b - 1) ** 2, gradient, np.diag([2, 12 * b * b - 4]))

    solution = minimize(objective, np.zeros(2))
    assert solution.status is Status.CONVERGED
    assert_allclose(np.abs(solution.x), [0, 1], atol=1e-12)


@pytest.mark.parametrize("start", [[0, 1, 0], [100, 0, 0], [0, 10, 0], [0, -3, 5]])
def test_leaves_a_start_where_curvature_all_but_vanishes(start):
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(200), rng.normal(50, 10, 200), rng.normal(size=200)])
    objective = logistic_regression(design, rng.random(200) < expit(design @ [-5, 0.1, 1]))
    solution = minimize(objective, np.array(start, dtype=float))
    assert solution.status is Status.CONVERGED
    assert_allclose(objective(solution.x).gradient, 0, atol=1e-9)


@pytest.mark.parametrize("start", [0.0, 25.0])
def test_an_infimum_at_infinity_is_not_convergence(start):
    design = np.array([[1.0, 0], [1, 0], [1, 0], [1, 1], [1, 1]])
    objective = logistic_regression(design, np.array([0, 1, 0, 1, 1]))
    assert minimize(objective, np.array([0.0, start])).status is Status.FLAT


def test_a_ridge_is_not_convergence_and_is_not_followed():
    solution = minimize(quadratic(np.ones((2, 2)), np.array([1.0, 1.0]), 7.0), np.zeros(2))
    assert solution.status is Status.FLAT
    assert_allclose(solution.x.sum(), 2.0, rtol=1e-12)
    assert np.abs(solution.x).max() < 2


def test_a_constant_is_flat():
    assert minimize(quadratic(np.zeros((2, 2)), np.zeros(2)), np.ones(2)).status is Status.FLAT


def test_stalls_at_a_kink():
    objective = in_one_variable(
        lambda x: abs(x) + 0.1 * x * x, lambda x: math.copysign(1, x) + 0.2 * x, lambda x: 0.2
    )
    solution = minimize(objective, np.array([3.0]))
    assert solution.status is Status.STALLED
    assert abs(solution.x[0]) < 1e-9


def test_an_unbounded_descent_is_not_convergence():
    objective = in_one_variable(lambda x: -x, lambda x: -1.0, lambda x: 0.0)
    solution = minimize(objective, np.zeros(1), max_evaluations=50)
    assert (solution.status, solution.evaluations) == (Status.STEP_LIMIT, 50)
    assert minimize(objective, np.zeros(1)).status is not Status.CONVERGED


def test_reports_a_bad_start():
    objective = in_one_variable(lambda x: math.inf, lambda x: 0.0, lambda x: 1.0)
    assert minimize(objective, np.zeros(1)).status is Status.BAD_START
