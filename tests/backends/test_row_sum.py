"""The `RowSum` protocol on every back end, against the closed forms of a Poisson regression."""

import math

import dask.array as da
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.backends import row_sum
from probad.backends.arguments import Column, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda.rows import GpuRowSum
from probad.backends.native_sum import SUM, run_sum
from probad.data.dask.columns import wrap_column
from probad.data.dask.rows import DaskRows
from probad.engine.runtime.pointers import doubles_at, record_at
from tests.cuda.conftest import _ir_of_every_kernel, simulated_driver  # noqa: F401

N, SIZES = 300, (0, 130, 1, 0, 100, 69)
rng = np.random.default_rng(0)
X, K = rng.normal(size=(N, 3)), rng.poisson(2.0, N).astype(float)
WEIGHTS = rng.integers(4, size=N) / 2
THETA = np.array([0.3, -0.2, 0.1])
MEAN = np.exp(X @ THETA)
VALUES, SCORES = K * (X @ THETA) - MEAN, (K - MEAN)[:, None] * X
HESSIAN = -X.T @ ((WEIGHTS * MEAN)[:, None] * X)


def poisson(k, x, beta):
    eta = x @ beta
    if k > 100:
        raise ValueError("the count is too large")
    return k * eta - math.exp(eta) if k >= 0 else -math.inf


def root(k, x, beta):
    return math.sqrt(k * math.exp(x @ beta))


def on_dask(function, k):
    table = {"k": k, "x": X, "weights": WEIGHTS}
    lazy = {name: wrap_column(da.from_array(a, (SIZES, *a.shape[1:]))) for name, a in table.items()}
    rows = DaskRows(lazy, False, None, None)
    return rows.row_sum(function, [*map(Column, rows.columns), Variable((3,))], rows.weights)


@pytest.fixture(params=["cpu", "cuda", "dask"])
def backend(request):
    return request.param


@pytest.fixture
def make(backend):
    """A function that makes the back end's sum of a row function, given the counts."""
    kind = GpuRowSum if backend == "cuda" else CpuRowSum

    def in_memory(function, k):
        return kind(function, [Column(k), Column(X), Variable((3,))], WEIGHTS)

    if backend == "cuda":
        with simulated_driver():
            yield in_memory
    else:
        yield on_dask if backend == "dask" else in_memory


def test_the_sum_and_its_derivatives(make):
    total, value, gradient = make(poisson, K), WEIGHTS @ VALUES, WEIGHTS @ SCORES
    assert (total.n_rows, total.dim) == (N, 3)
    assert_allclose(total.value(THETA), value, rtol=1e-12)
    for found, expected in [
        (total.gradient(THETA), (value, gradient)),
        (total.hessian(THETA), (value, gradient, HESSIAN)),
        (total.hvp(THETA, X[0]), (value, gradient, HESSIAN @ X[0])),
    ]:
        for ours, exact in zip(found, expected, strict=True):
            assert_allclose(ours, exact, rtol=1e-11)
    total.self_check(THETA)


def test_a_batch_has_the_value_at_each_point(make):
    total, points = make(poisson, K), [THETA, 2 * THETA, THETA]
    expected = [total.value(theta) for theta in points]
    assert list(total.evaluate_batch(iter(points))) == expected
    assert list(total.evaluate_batch([])) == []


@pytest.mark.parametrize("rows", [None, range(130, 131), range(120, 250)])
def test_values_and_gradients_by_row(make, rows):
    total, chosen = make(poisson, K), range(N) if rows is None else rows
    assert_allclose(total.row_values(THETA, rows), VALUES[chosen], atol=1e-13)
    expected = (WEIGHTS[:, None] * SCORES)[chosen]
    assert_allclose(total.row_gradients(THETA, rows), expected, atol=1e-13)


def test_score_products(make, monkeypatch):
    monkeypatch.setattr(row_sum, "_MAX_SCORE_ENTRIES", 4 * 77)
    total, basis = make(poisson, K), np.array([[1.0, 2], [0, 0], [-1, 3]])
    weighted = WEIGHTS[:, None] * SCORES
    assert_allclose(total.score_products(THETA), weighted.T @ SCORES)
    assert_allclose(total.score_products(THETA, square_weights=True), weighted.T @ weighted)
    assert_allclose(total.score_products(THETA, basis), basis.T @ weighted.T @ SCORES @ basis)


def test_a_job_runs_on_each_block_in_order(make):
    def job(total, _rows):
        return total.row_values(THETA)

    assert_allclose(make(poisson, K).map_reduce(job, np.append, None), VALUES, atol=1e-13)


def test_nonfinite_rows_leave_out_those_of_weight_zero(make):
    assert make(poisson, K).nonfinite_rows(THETA) == (-1, 0)
    is_negative = (WEIGHTS == 0) | (np.arange(N) > 200)
    bad = np.flatnonzero(is_negative & (WEIGHTS > 0))
    assert make(poisson, np.where(is_negative, -1.0, K)).nonfinite_rows(THETA) == (bad[0], len(bad))


def test_an_exception_names_the_first_row(make):
    first = 140 + np.flatnonzero(WEIGHTS[140:])[0]
    with pytest.raises(ValueError, match="too large") as raised:
        make(poisson, np.where(np.arange(N) >= 140, 101.0, K)).gradient(THETA)
    assert f"row {first} of the data" in raised.value.__notes__[-1]


def test_a_nan_derivative_is_retried_with_strong_zeros(make):
    total, scores = make(root, K), np.sqrt(K * MEAN)[:, None] * X / 2
    assert_allclose(total.gradient(THETA)[1], WEIGHTS @ scores)
    assert_allclose(total.row_gradients(THETA), WEIGHTS[:, None] * scores, atol=1e-13)
    assert_allclose(total.score_products(THETA), scores.T @ (WEIGHTS[:, None] * scores))


def test_only_the_cpu_offers_a_subsample(make, backend):
    total = make(poisson, K)
    assert total.subsample(N) is None
    part = total.subsample(100)
    assert part.n_rows == 100 if backend == "cpu" else part is None


def test_compiled_code_can_call_a_sum_in_memory(make, backend):
    total = make(poisson, K)
    if backend == "dask":
        assert total.native(1) is None
        return

    @numba.njit
    def call(address, theta, out):
        record = record_at(address, SUM)
        for i in range(3):
            doubles_at(record.x)[i] = theta[i]
        status = run_sum(record, True)
        for i in range(4):
            out[i] = doubles_at(record.y)[i]
        return status

    native, out = total.native(1), np.zeros(4)
    assert call(native.address, THETA, out) == 0
    assert_allclose(out, [WEIGHTS @ VALUES, *WEIGHTS @ SCORES], rtol=1e-11)
