import math

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.optim.bounds import BoundsTransform, after_step, constrain_one, derivatives_at

LOWER = np.array([-math.inf, 2.0, -math.inf, -1.0])
UPPER = np.array([math.inf, math.inf, 3.0, 4.0])


def exact(u):
    return [u[0], 2 + mpmath.exp(u[1]), 3 - mpmath.exp(u[2]), -1 + 5 / (1 + mpmath.exp(-u[3]))]


@pytest.mark.parametrize("last", [-6.0, -0.4, 0.0, 0.9, 3.0])
def test_values_and_chain_rule(last):
    u, direction = np.array([0.3, -1.2, 0.8, last]), np.array([1.0, -2.0, 0.5, 1.5])
    transform = BoundsTransform(LOWER, UPPER)
    point = transform.constrain(u)
    assert_allclose(point.value, np.array(exact(u), dtype=float), rtol=1e-14)
    assert_allclose(transform.unconstrain(point.value), u, atol=1e-13)

    def derivative(orders):
        return float(
            mpmath.diff(lambda *v: mpmath.sin(mpmath.fdot(direction, exact(v))), u, orders)
        )

    angle, unit = direction @ point.value, np.eye(4, dtype=int)
    gradient, hessian = point.pull_back(
        math.cos(angle) * direction, -math.sin(angle) * np.outer(direction, direction)
    )
    assert_allclose(gradient, [derivative(i) for i in unit], rtol=1e-11)
    assert_allclose(hessian, [[derivative(i + j) for j in unit] for i in unit], rtol=1e-11)


@pytest.mark.parametrize(
    ("lower", "upper", "value"), [(0, 1, 1e-200), (-1, 0, -1e-200), (-1e300, 1e300, 0.123)]
)
def test_small_values_keep_their_digits(lower, upper, value):
    transform = BoundsTransform(np.array([lower], dtype=float), np.array([upper], dtype=float))
    assert_allclose(
        transform.constrain(transform.unconstrain(np.array([value]))).value, value, 1e-12
    )


@pytest.mark.parametrize("u", [-6.0, -0.4, 0.0, 0.01, 0.9, 3.0])
def test_the_functions_of_one_number_are_the_same_transform(u):
    transform, at = BoundsTransform(LOWER, UPPER), np.full(4, u)
    point, (log_jacobian, its_gradient, _) = transform.constrain(at), transform.log_jacobian(at)
    compiled = numba.njit(lambda u, lower, upper: constrain_one(u, lower, upper))
    columns = np.transpose([compiled(u, *bounds) for bounds in zip(LOWER, UPPER, strict=True)])
    assert_allclose(columns[[0, 1, 3]], [point.value, point.derivative, its_gradient], rtol=1e-14)
    assert_allclose(columns[2].sum(), log_jacobian, rtol=1e-14)

    bounded = list(zip(point.value, LOWER, UPPER, strict=True))
    derivatives = np.transpose([derivatives_at(*each) for each in bounded])
    assert_allclose(derivatives, point[1:], rtol=1e-12)
    moved = [after_step(x, 0.7, lower, upper) for x, lower, upper in bounded]
    assert_allclose(moved, transform.constrain(at + 0.7).value, rtol=1e-13)
