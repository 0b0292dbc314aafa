"""Linear algebra at sizes that go to BLAS and LAPACK, and the decompositions that always do."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import threadpoolctl

import probad as pb
from probad.autodiff.functions import as_compiled
from probad.engine.runtime.blas_threads import one_blas_thread
from tests.engine.orders import assert_orders
from tests.marks import slow_except

Q = np.array([0.3, -0.2, 0.5])


def matrices(size, columns=5, seed=0):
    random = np.random.default_rng(seed)
    return (*random.normal(size=(2, size, size)) / size**0.5, random.normal(size=(size, columns)))


def functions(np, scipy_linalg):
    """The same functions, for NumPy and for JAX."""
    triangular, cho_solve, expm = (
        scipy_linalg.solve_triangular,
        scipy_linalg.cho_solve,
        scipy_linalg.expm,
    )

    def products(q, data):
        a, b, c = data
        m = np.sin(q[0] * a + q[1] * b)
        strided = (m.T @ m[::-1])[:, ::2] @ (q[2] * b)[::2] @ c
        return np.sum(strided * c) + np.sum((a[0] * q[1]) @ m @ (m @ b[:, 1])[::-1] * q[0])

    def cholesky(q, data):
        a, b, c = data
        m = a + q[0] * b
        factor = np.linalg.cholesky(m @ m.T + np.exp(q[1]) * np.eye(len(a)))
        z = triangular(factor, c[:, 0] * q[2], lower=True)
        return z @ z + np.sum(factor * b) + np.sum(cho_solve((factor, True), c * q[2]) * c)

    def triangles(q, data):
        a, b, c = data
        m = q[0] * a + q[1] ** 2 * b + np.eye(len(a))
        x = triangular(m, c * q[2], trans=1, lower=False, unit_diagonal=True)
        return np.sum(triangular(m, x, lower=False) * c)

    def general(q, data):
        a, b, c = data
        m = (q[0] * a + q[1] ** 2 * b + np.eye(len(a)))[::-1]
        return np.sum(np.linalg.solve(m, c * q[2]) * c) + np.linalg.solve(m.T, c[:, 1])[3]

    def determinants(q, data):
        a, b, _ = data
        m = (q[0] * a + q[1] * q[2] * b + np.eye(len(a)))[::-1]
        return np.linalg.slogdet(m)[1] + np.linalg.det(m) + np.sum(np.linalg.inv(m) * b)

    def eigenvectors(q, data):
        a, b, c = data
        m = q[0] * a + q[1] * q[2] * b
        values, vectors = np.linalg.eigh(m + m.T)
        return np.sum((c[:, 0] @ vectors) ** 2 * np.exp(values)) + np.linalg.eigvalsh(m + m.T)[1]

    def exponential(q, data):
        a, b, _ = data
        return np.sum(expm(8 * q[0] * a + q[1] * q[2] * b) * b)

    def least_squares(q, data):
        a, b, c = data
        x, residuals, _, _ = np.linalg.lstsq((q[0] * a + q[1] * b)[:, :4], c[:, :2] + q[2])
        return np.sum(x * c[:4, :2]) + residuals.sum()

    every = (
        products,
        cholesky,
        triangles,
        general,
        determinants,
        eigenvectors,
        exponential,
        least_squares,
    )
    return {each.__name__: each for each in every}


OURS, THEIRS = functions(np, scipy.linalg), functions(jnp, jax.scipy.linalg)
CASES = [
    ("eigenvectors", "reverse", 1),
    *((name, mode, 3) for name in OURS for mode in ("reverse", "forward")),
]


@pytest.mark.parametrize("case", slow_except(CASES, CASES[0]), ids=str)
def test_three_orders_match_jax(case):
    name, *sweeps = case
    for size in (6, 50) if name in ("exponential", "eigenvectors") else (50,):
        data = matrices(size)
        assert_orders(
            OURS[name], Q, data, lambda q, data=data: THEIRS[name](q, data), 1e-9, *sweeps
        )


def jax_result(transform, name, data):
    with jax.enable_x64():
        return np.asarray(jax.jit(transform(THEIRS[name]))(Q, data))


def test_the_gradient_of_a_gaussian_process():
    def log_likelihood(q, data):
        t, y = data
        k = np.exp(q[0] - np.exp(q[1]) * (t[:, None] - t) ** 2) + np.exp(q[2]) * np.eye(len(t))
        factor = np.linalg.cholesky(k)
        z = scipy.linalg.solve_triangular(factor, y, lower=True)
        return -0.5 * z @ z - np.log(np.diag(factor)).sum()

    for size in 5, 50, 170:
        t, y = data = tuple(np.random.default_rng(0).normal(size=(2, size)))
        squares, noise = np.exp(Q[1]) * (t[:, None] - t) ** 2, np.exp(Q[2]) * np.eye(size)
        inverse = np.linalg.inv((signal := np.exp(Q[0] - squares)) + noise)
        weights = (np.outer(inverse @ y, inverse @ y) - inverse) / 2
        expected = [np.sum(weights * each) for each in (signal, -squares * signal, noise)]
        np.testing.assert_allclose(pb.grad(log_likelihood)(Q, data), expected, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cholesky", "determinants", "eigenvectors"])
def test_several_directions_at_once(name):
    data = matrices(70)
    np.testing.assert_allclose(
        pb.hessian(OURS[name])(Q, data), jax_result(jax.hessian, name, data), 1e-8
    )


def test_several_directions_in_reverse_and_later_writes():
    def images(q, a):
        m = a * q[0]
        product = m @ m
        m[:] = q[1]  # the adjoint needs the old m
        product[0] *= q[2]
        return (product @ m)[:2, 0]

    a = matrices(20)[0]
    rows = (a @ a).sum(axis=1)[:2] * [Q[2], 1] * Q[0] ** 2 * Q[1]
    expected = np.outer(rows, [2, 1, 1] / Q) * [[1, 1, 1], [1, 1, 0]]
    np.testing.assert_allclose(pb.jacrev(images)(Q, a), expected, 1e-12)


@pytest.mark.slow
def test_a_reverse_sweep_over_a_forward_one():
    cholesky, data = OURS["cholesky"], matrices(40)
    slope = pb.grad(lambda q, data: pb.jvp(cholesky, (q, data), (Q, None))[1])
    np.testing.assert_allclose(slope(Q, data), jax_result(jax.hessian, "cholesky", data) @ Q, 1e-9)


@pytest.mark.slow
def test_rows_with_large_matrices_are_fitted_on_any_number_of_threads():
    def repeated(y, log_length, log_noise):
        t = np.arange(float(len(y)))
        k = np.exp(-(((t[:, None] - t) / np.exp(log_length)) ** 2)) + np.exp(log_noise) * np.eye(
            len(y)
        )
        return pb.distributions.multivariate_normal.logpdf(y, np.zeros(len(y)), k)

    t = np.arange(30.0)
    truth = np.exp(-(((t[:, None] - t) / 3) ** 2)) + 0.2 * np.eye(30)
    y = np.random.default_rng(0).multivariate_normal(0 * t, truth, 600)
    one, two = (
        pb.fit(repeated, {"y": y}, start={"log_length": 1.0, "log_noise": -1.0}, threads=n)
        for n in (1, 2)
    )
    assert one.loglik == two.loglik and not one.problems
    assert abs(one.params["log_length"] - np.log(3)) < 4 * one.stderr["log_length"]


@pytest.mark.slow
def test_failures_are_nan_and_shapes_are_checked():
    each = as_compiled(
        lambda a, b: (np.linalg.cholesky(a), np.linalg.solve(a, b), np.linalg.slogdet(a)[:], a @ b)
    )
    a = np.eye(40)
    a[-1, -1] = 0.0
    factor, x, (sign, logarithm), _ = each._run((a, np.ones(40)))
    assert np.isnan(factor).all() and np.isnan(x).all() and (sign, logarithm) == (0, -np.inf)
    a[-1, -1] = np.nan
    assert np.isnan(each._run((a, np.ones(40)))[0]).all()
    for bad in (np.eye(60), np.ones(59)), (np.ones((60, 59)), np.ones(60)):
        with pytest.raises(ValueError, match=r"shapes|square"):
            each._run(bad)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "rank"), [((9, 4), 4), ((4, 9), 4), ((9, 6), 3), ((5, 5), 0)])
def test_least_squares_of_any_shape_and_rank(shape, rank):
    random = np.random.default_rng(0)
    a = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    b = random.normal(size=shape[0])
    for found, expected in zip(LSTSQ._run((a, b)), np.linalg.lstsq(a, b), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-13, strict=np.ndim(expected) > 0)


LSTSQ = as_compiled(lambda a, b: np.linalg.lstsq(a, b, rcond=None))


@pytest.mark.slow
def test_least_squares_keeps_its_digits_with_collinear_columns():
    t = np.linspace(0, 1, 40)
    a = np.vander(t, 10)
    np.testing.assert_allclose(LSTSQ._run((a, a @ np.ones(10)))[0], 1, 1e-7)


@pytest.mark.slow
def test_the_exponential_of_hard_matrices():
    exponential = as_compiled(lambda a: scipy.linalg.expm(a))
    cases = [
        [[1, 1e8], [0, -1]],
        [[-49, 24], [-64, 31]],
        [[-300, 300], [1e-3, -1e-3]],
        [[0, 0], [0, 0]],
        [[-600, 0], [0, 1]],
    ]
    for a in np.array(cases, float):
        np.testing.assert_allclose(exponential._run((a,)), scipy.linalg.expm(a), 1e-11)
    assert np.isnan(exponential._run((np.full((2, 2), np.inf),))).all()


@pytest.mark.slow
def test_equal_eigenvalues_give_the_right_derivative_or_nan():
    def logarithm(a):
        values, vectors = np.linalg.eigh(a)
        return (vectors * np.log(values) @ vectors.T)[1, 0]

    np.testing.assert_allclose(
        pb.grad(lambda a: np.log(np.linalg.eigvalsh(a)).sum())(2 * np.eye(3)), np.eye(3) / 2
    )
    for a in np.eye(3), np.eye(3) + 1:
        with warnings.catch_warnings(action="ignore"):
            assert np.isnan(pb.grad(logarithm)(a)[1, 0])


def test_the_limit_on_blas_threads_lasts_until_its_last_user_leaves():
    def counts():
        return {
            x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"
        }

    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = counts(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before
