"""Hessians from differences of a gradient, and BFGS, on functions with known answers."""

import numpy as np
import pytest

from probad.optim import quasi_newton
from probad.optim.differences import DifferencedHessian


def differenced(gradient, size, lower=-np.inf):
    bounds = np.full(size, lower), np.full(size, np.inf)
    return DifferencedHessian(lambda x: (0.0, gradient(x)), lambda x, _: gradient(x), *bounds)


def poisson(design):
    """Return the gradient of a Poisson regression whose maximum is at 0."""
    return lambda x: -np.expm1(design @ x) @ design


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1, 1e9], [1e12, 1e12, 1e-12]])
def test_steps_follow_the_units(units):
    design = np.random.default_rng(0).normal(size=(50, 3)) * units
    np.testing.assert_allclose(
        differenced(poisson(design), 3)(np.zeros(3))[2], -design.T @ design, rtol=2e-3
    )


def test_a_tiny_eigenvalue_keeps_its_digits():
    t = np.linspace(-9, 9, 50)
    design = np.c_[np.ones(50), 500 + t, (500 + t) ** 2]
    hessian = differenced(poisson(design), 3)(np.zeros(3))[2]
    variance = 1 / np.sum((t**2 - np.mean(t**2)) ** 2)
    assert -np.linalg.inv(hessian)[2, 2] == pytest.approx(variance, rel=1e-4)


@pytest.mark.parametrize(
    "gradient",
    [
        poisson(np.array([[1.0, 2], [3, 6], [-1, -2]])),
        lambda x: 100 * (5 - np.sum(np.add(x, [1, 2]) ** 2)) * np.add(x, [1, 2]),
    ],
    ids=["straight", "curved"],
)
def test_a_ridge_has_no_curvature(gradient):
    least, most = np.sort(np.abs(np.linalg.eigvalsh(differenced(gradient, 2)(np.zeros(2))[2])))
    assert least < 1e-14 * most


def test_no_step_crosses_a_bound():
    def gradient(x):
        assert (x >= 0).all()
        return -np.exp(x) - x[::-1] / 2

    hessian = differenced(gradient, 2, lower=0.0)(np.array([0.0, 1.0]))[2]
    np.testing.assert_allclose(hessian, [[-1, -0.5], [-0.5, -np.e]], rtol=1e-5)


def test_a_product_along_a_direction():
    design, direction = np.random.default_rng(1).normal(size=(50, 3)), np.array([1e3, -2e3, 5e2])
    _, product = differenced(poisson(design), 3).product(np.zeros(3), direction)
    np.testing.assert_allclose(product, -design.T @ design @ direction, rtol=1e-6)


def test_bfgs_follows_a_curved_valley_and_backs_away_from_nan():
    def function(x, _accuracy=0.0):
        a, b = x
        gradient = np.array([400 * a * (b - a * a) + 2 * (1 - a), -200 * (b - a * a)])
        return -100 * (b - a * a) ** 2 - (1 - a) ** 2 if b > -0.5 else np.nan, gradient

    start = np.array([-1.2, 1.0])
    x, _, is_stationary = quasi_newton.maximize(
        function, start, (*function(start), -np.eye(2)), np.full(2, np.inf), 100
    )
    assert is_stationary
    np.testing.assert_allclose(x, 1, atol=1e-4)
