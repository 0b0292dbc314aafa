"""A regression's Hessian by way of its linear predictors."""

import math

import numpy as np
import pytest
from numpy import dot

from probad.backends.arguments import Column, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda.arrays import UserDeviceArray
from probad.backends.cuda.driver import current_gpu
from probad.backends.cuda.rows import GpuRowSum
from probad.backends.predictors import find_predictors
from tests.cuda.conftest import _ir_of_every_kernel, gpu  # noqa: F401
from tests.engine.oracle import assert_exact

rng = np.random.default_rng(0)
MATRIX, VECTOR = Column(rng.normal(size=(5, 3))), Variable((3,))


def rebinding(X, beta):
    beta = beta * beta
    return X @ beta


def in_a_closure(X, beta):
    def first():
        return beta[0]

    return X @ beta + first()


@pytest.mark.parametrize(
    "row",
    [
        lambda X, beta: X @ beta,
        lambda X, beta: math.exp(beta @ X) if X @ beta < 0 else 1.0,
        lambda X, beta: np.dot(X, beta) + dot(beta, X) + X.dot(beta),
        lambda X, beta: (X * beta).sum() + np.sum(beta * X),
    ],
)
def test_products_are_found(row):
    assert find_predictors(row, [MATRIX, VECTOR]) == {1: 0}
    assert not find_predictors(row, [MATRIX, Variable((1,))])
    assert not find_predictors(row, [Column(np.ones((5, 3, 3))), VECTOR])


@pytest.mark.parametrize(
    "row",
    [
        lambda X, beta: X @ beta + beta[0],
        lambda X, beta: X @ beta + X[0],
        lambda X, beta: X @ beta + len(X),
        lambda X, beta: X @ beta + beta @ beta,
        lambda X, beta: X @ beta + X @ X,
        lambda X, beta: X[1:] @ beta[1:],
        lambda X, beta: X**2 @ beta,
        lambda X, beta: (MATRIX.values[0] if VECTOR else X) @ beta,
        lambda X, beta: np.hypot(X, beta).sum(),
        lambda X, beta: np.max(X * beta),
        lambda X, beta: (X * beta).max(),
        lambda X, beta: np.dot(np.ones(3), X * beta),
        lambda X, beta: X @ beta + sum([b for b in beta]),  # noqa: C416
        rebinding,
        in_a_closure,
    ],
)
def test_any_other_use_rules_it_out(row):
    assert not find_predictors(row, [MATRIX, VECTOR])


def test_a_vector_with_two_matrices_or_with_none_rules_it_out():
    assert not find_predictors(lambda X, Z, b: X @ b * (Z @ b), [MATRIX, MATRIX, VECTOR])
    assert not find_predictors(lambda X, b, c: X @ b + c[0], [MATRIX, VECTOR, VECTOR])


def location_and_scale(y, X, Z, skew, beta, gamma, delta, shift):
    z = (y - X @ beta - shift) * math.exp(-(Z @ gamma))
    return -0.5 * z * z - Z @ gamma + skew * math.sin(z * (X @ delta))


def arguments(n):
    X, Z = np.asfortranarray(rng.normal(size=(n, 3))), rng.integers(2, size=(n, 2)).astype(np.int8)
    variables = [Variable(), Variable((3,)), Variable((2,)), Variable((3,)), Variable()]
    return [*map(Column, (rng.normal(size=n), X, Z)), *variables]


def used_predictors(rows):
    return any(loop[0].__name__ == "PredictorLoop" for loop, _ in rows._regression._kernels)


def test_several_predictors_among_scalars():
    assert used_predictors(assert_exact(location_and_scale, arguments(7), rng.normal(size=10) / 2))


def test_many_weighted_rows_on_any_threads_agree_with_sweeps():
    given, weights, theta = (
        arguments(40_001),
        rng.integers(3, size=40_001) / 2,
        rng.normal(size=10) / 2,
    )
    one, two = (CpuRowSum(location_and_scale, given, weights, threads) for threads in (1, 2))
    value, gradient, hessian = one.hessian(theta)
    np.testing.assert_array_equal(two.hessian(theta)[2], hessian)
    direction = rng.normal(size=10)
    for found, expected in zip(
        (value, gradient, hessian @ direction), one.hvp(theta, direction), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_a_row_of_zeros_cancels_an_infinite_derivative():
    X = Column(np.array([[0.0, 0.0], [1.0, 3.0]]))
    rows = CpuRowSum(lambda X, beta: math.sqrt(X @ beta), [X, Variable((2,))])
    value, gradient, hessian = rows.hessian([1.0, 1.0])
    assert (value, *gradient, *hessian.flat) == (
        2,
        1 / 4,
        3 / 4,
        -1 / 32,
        -3 / 32,
        -3 / 32,
        -9 / 32,
    )


@pytest.mark.usefixtures("gpu")
def test_a_gpu_takes_the_same_route_and_reads_a_matrix_in_place():
    given, theta = arguments(1000), np.linspace(-0.5, 0.5, 10)
    expected = CpuRowSum(location_and_scale, given).hessian(theta)
    given[1] = Column(UserDeviceArray._copy_of(current_gpu(), given[1].values))
    rows = GpuRowSum(location_and_scale, given)
    for found, exact in zip(rows.hessian(theta), expected, strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-10)
    assert used_predictors(rows)
    assert sorted(host.shape for host, _ in rows._copies.values()) == [(1,), (1000,), (1000, 2)]
