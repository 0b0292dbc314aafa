import itertools

import numpy as np
import pytest
import scipy.linalg

import probad as pb
from probad.special import solve_triangular
from tests.engine.language.differences import assert_close, assert_hessian

RNG = np.random.default_rng(0)


def determinant(a):
    return np.linalg.det(a)


def signed_minor(a, rows, columns):
    """The derivative of the determinant in the entries at `rows` and `columns`."""
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        return 0.0
    replaced = a.copy()
    replaced[list(rows)] = np.eye(len(a))[list(columns)]
    return np.linalg.det(replaced)


@pytest.mark.parametrize(
    ("size", "rank"), [(size, rank) for size in range(1, 6) for rank in range(size + 1)]
)
@pytest.mark.slow
def test_determinant_at_every_rank(size, rank):
    rounded = RNG.normal(size=(size, rank)) @ RNG.normal(size=(rank, size))
    exactly = np.diag(np.arange(size) < rank)[RNG.permutation(size)] * 1.5
    for a in (rounded, exactly):
        value, slopes = pb.value_and_grad(determinant)(a)
        assert_close(value, np.linalg.det(a), 1e-12)
        for i, j in np.ndindex(a.shape):
            assert_close(slopes[i, j], signed_minor(a, [i], [j]), 1e-12)
        curvature = pb.hessian(determinant)(a)
        for i, j, k, m in np.ndindex(curvature.shape):
            assert_close(curvature[i, j, k, m], signed_minor(a, [i, k], [j, m]), 1e-11)


def test_third_derivative_of_a_determinant_of_zeros():
    direction = RNG.normal(size=(3, 3))
    third = pb.grad(pb.grad(pb.grad(lambda t: np.linalg.det(t * direction))))
    assert third(0.0) == pytest.approx(6 * np.linalg.det(direction), rel=1e-12)


def test_pivoting_keeps_the_derivative_of_zero_entries():
    def solved(x):
        a = x.reshape(3, 3)
        sign, logarithm = np.linalg.slogdet(a)
        return np.linalg.solve(a, x[:3] + 1.0)[0] * sign + logarithm

    assert_hessian(solved, np.array([0.0, 2, 0, 0, 0, -1, 3, 0, 0]))


def test_failed_cholesky_is_nan_throughout():
    first = pb.value_and_grad(lambda a: np.linalg.cholesky(a)[0, 0])
    assert first(np.diag([4.0, 1.0]))[0] == 2
    for last in (0.0, -1.0, np.nan):
        value, slopes = first(np.diag([4.0, last]))
        assert np.isnan(value) and np.isnan(slopes[0, 0])
    with pytest.raises(ValueError, match="square"):
        first(np.ones((2, 3)))


@pytest.mark.parametrize("imaginary", [0.0, 1j])
def test_solve_triangular_from_python(imaginary):
    a = RNG.normal(size=(4, 4)) + imaginary * RNG.normal(size=(4, 4)) + 3 * np.eye(4)
    for b in (RNG.normal(size=4), RNG.normal(size=(4, 2))):
        for options in itertools.product([0, 1, 2, "N", "T", "C"], [False, True], [False, True]):
            expected = scipy.linalg.solve_triangular(a, b, *options)
            assert_close(solve_triangular(a, b, *options), expected, 1e-14)


@pytest.mark.parametrize(
    "arguments", [(np.eye(2), np.ones(3)), (np.ones(2), np.ones(2)), (np.eye(2), np.ones(2), "X")]
)
def test_solve_triangular_checks_its_arguments(arguments):
    with pytest.raises(ValueError, match="must be"):
        solve_triangular(*arguments)
