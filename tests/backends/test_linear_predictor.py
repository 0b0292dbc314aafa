"""A declared linear predictor on every back end, against closed forms with dense matrices."""

import math
import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from probad.backends.arguments import Column, Predictor, Variable, map_row_arrays, row_arrays
from probad.backends.cpu import rows as cpu_rows
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda.rows import GpuRowSum
from probad.backends.design import DenseBlock, IndexedBlock, InterceptBlock
from probad.backends.row_sum import group_scores
from probad.data.dask.columns import wrap_column
from probad.data.dask.rows import DaskRows
from probad.engine.selfcheck import WrongDerivativeError
from tests.cuda.conftest import _ir_of_every_kernel, simulated_driver  # noqa: F401
from tests.engine.test_interrupts import ENDLESS, settled, signalled

N = 300


def normal(y, mean, shift, log_scale):
    if y > 100:
        raise ValueError("the response is too large")
    z = (y - mean - shift) * math.exp(-log_scale)
    return -0.5 * z * z - log_scale if y > -100 else -math.inf


def with_array(y, group, effects, eta):
    """A Poisson regression that indexes an array, and also takes a product of its entries."""
    total = eta + effects[group] * effects[0]
    return y * total - math.exp(total)


def root(eta):
    return math.sqrt(eta)


def dense(predictor, n):
    """Return the design as a matrix."""
    parts = [np.zeros((n, 0))]
    for block in predictor.blocks:
        if isinstance(block, IndexedBlock):
            codes = block.codes.reshape(n, -1, 1)
            values = 1.0 if block.values is None else block.values.reshape(codes.shape)
            parts.append(((codes == np.arange(block.size)) * values).sum(axis=1))
        else:
            parts.append(block.values.reshape(n, -1) if block.arrays else np.ones((n, 1)))
    return np.hstack(parts)


class Example:
    """Arguments for `normal` with every kind of block, and the exact derivatives."""

    def __init__(self, n=N):
        rng = np.random.default_rng(0)
        x, pairs = rng.normal(size=n), rng.integers(-1, 4, size=(n, 2))
        mean = [
            InterceptBlock(),
            DenseBlock(x),
            IndexedBlock(rng.integers(-1, 5, size=n).astype(np.int8), 5),
            DenseBlock(rng.normal(size=(n, 3)).astype(np.float32)),
            IndexedBlock(pairs, 4, rng.normal(size=(n, 2))),  # a row may have a code twice
            DenseBlock(np.asfortranarray(rng.integers(-2, 3, size=(n, 2)))),
        ]
        scale = [IndexedBlock(rng.integers(3, size=n).astype(np.uint16), 3, x), DenseBlock(x > 0)]
        self.y, self.weights = rng.normal(size=n), rng.integers(4, size=n) / 2
        self.mean, self.scale = Predictor(mean, rng.normal(size=2 * n)[::-2]), Predictor(scale)
        self.theta = rng.normal(size=self.mean.size + 1 + self.scale.size) / 5
        self.direction = rng.normal(size=self.theta.size)
        X, Z = np.c_[dense(self.mean, n), np.ones(n)], dense(self.scale, n)
        X, Z = np.c_[X, 0 * Z], np.c_[0 * X, Z]
        precision = np.exp(-Z @ self.theta)
        z = (self.y - X @ self.theta - self.mean.offset) * precision
        self.values = -0.5 * z * z - Z @ self.theta
        self.scores = (z * precision)[:, None] * X + (z * z - 1)[:, None] * Z
        w = self.weights
        mixed = -2 * (X.T * (w * z * precision)) @ Z
        self.hessian = (
            mixed + mixed.T - (X.T * (w * precision**2)) @ X - 2 * (Z.T * (w * z * z)) @ Z
        )
        self.value, self.gradient = w @ self.values, w @ self.scores

    def arguments(self, y=None):
        return [Column(self.y if y is None else y), self.mean, Variable(), self.scale]

    def check(self, total):
        first = self.value, self.gradient
        assert_close([total.value(self.theta)], first[:1])
        assert_close(total.gradient(self.theta), first)
        assert_close(total.hessian(self.theta), [*first, self.hessian])
        assert_close(total.hvp(self.theta, self.direction), [*first, self.hessian @ self.direction])


EXAMPLE = Example()


def assert_close(found, expected):
    for ours, exact in zip(found, expected, strict=True):
        assert_allclose(ours, exact, rtol=0, atol=1e-12 * np.abs(exact).max())


def on_dask(function, arguments, weights):
    """Make each distinct array a lazy column, and build the arguments from the checked sample."""
    arrays = {str(id(array)): array for array in reversed(row_arrays(arguments))}
    arrays |= {} if weights is None else {"weights": weights}
    lazy = {name: wrap_column(da.from_array(a, (130, *a.shape[1:]))) for name, a in arrays.items()}
    rows = DaskRows(lazy, False, None, None)
    sample = dict(zip(arrays, rows.columns, strict=False))
    arguments = map_row_arrays(arguments, lambda array: sample[str(id(array))])
    return rows.row_sum(function, arguments, rows.weights)


@pytest.fixture(params=["cpu", "cuda", "dask"])
def make(request):
    if request.param == "cuda":
        with simulated_driver():
            yield GpuRowSum
    else:
        yield on_dask if request.param == "dask" else CpuRowSum


def test_the_sum_and_its_derivatives(make):
    total = make(normal, EXAMPLE.arguments(), EXAMPLE.weights)
    assert (total.n_rows, total.dim) == (N, 21)
    EXAMPLE.check(total)
    total.self_check(EXAMPLE.theta)


def test_results_by_row_and_by_group(make):
    total, theta = make(normal, EXAMPLE.arguments(), EXAMPLE.weights), EXAMPLE.theta
    weighted, rows = EXAMPLE.weights[:, None] * EXAMPLE.scores, range(120, 270)
    assert_close([total.row_values(theta, rows)], [EXAMPLE.values[rows]])
    assert_close([total.row_gradients(theta, rows)], [weighted[rows]])
    assert_close([total.score_products(theta)], [weighted.T @ EXAMPLE.scores])
    groups = np.arange(N) % 7
    by_group = np.eye(7)[groups].T @ weighted
    assert_close([group_scores(total, theta, np.eye(total.dim), groups, 7)], [by_group])


def test_sparse_scores_give_the_same_products(monkeypatch):
    for name, value in {"MIN_SPARSE_DIM": 0, "MIN_SPARSITY": 1, "MAX_SPARSE_ENTRIES": 999}.items():
        monkeypatch.setattr(cpu_rows, f"_{name}", value)
    total, theta = CpuRowSum(normal, EXAMPLE.arguments(), EXAMPLE.weights), EXAMPLE.theta
    assert len(list(total.sparse_score_blocks(theta))) > 1
    basis, groups = np.tril(EXAMPLE.hessian, -1)[:, :5], np.arange(N) % 7
    scores = EXAMPLE.scores @ basis
    weighted = EXAMPLE.weights[:, None] * scores
    assert_close([total.score_products(theta, basis)], [weighted.T @ scores])
    assert_close([total.score_products(theta, basis, square_weights=True)], [weighted.T @ weighted])
    assert_close([group_scores(total, theta, basis, groups, 7)], [np.eye(7)[groups].T @ weighted])


def test_a_factor_with_many_levels_is_never_dense():
    n, levels = 100_000, 1000
    codes = np.random.default_rng(4).integers(levels, size=n)
    total, counts = CpuRowSum(root, [Predictor([IndexedBlock(codes, levels)])]), np.bincount(codes)
    total.row_gradients = None  # which would be (rows, levels)
    assert_array_equal(total.hessian(np.ones(levels))[2], np.diag(counts / -4))
    assert_array_equal(total.score_products(np.ones(levels)), np.diag(counts / 4))


def test_bad_rows_are_named_unless_their_weight_is_zero(make):
    weights, theta = EXAMPLE.weights, EXAMPLE.theta
    is_bad = (weights == 0) | (np.arange(N) > 200)
    bad = np.flatnonzero(is_bad & (weights > 0))
    total = make(normal, EXAMPLE.arguments(np.where(is_bad, -101.0, EXAMPLE.y)), weights)
    assert total.nonfinite_rows(theta) == (bad[0], len(bad))
    total = make(normal, EXAMPLE.arguments(np.where(is_bad, 101.0, EXAMPLE.y)), weights)
    with pytest.raises(ValueError, match="too large") as raised:
        total.hessian(theta)
    assert f"row {bad[0]} of the data" in raised.value.__notes__[-1]


def test_an_array_variable_beside_a_predictor(make):
    rng = np.random.default_rng(1)
    y, group = rng.poisson(2.0, N).astype(float), rng.integers(3, size=N)
    theta, direction = rng.normal(size=(2, 3 + EXAMPLE.scale.size)) / 3
    own = np.eye(3)[group]
    J = np.c_[own * theta[0] + np.outer(theta[group], [1, 0, 0]), dense(EXAMPLE.scale, N)]
    eta = J[:, 3:] @ theta[3:] + theta[group] * theta[0]
    residual = y - np.exp(eta)
    first, hessian = ((y * eta - np.exp(eta)).sum(), residual @ J), -(J.T * np.exp(eta)) @ J
    hessian[0, :3] += residual @ own
    hessian[:3, 0] += residual @ own
    total = make(with_array, [Column(y), Column(group), Variable((3,)), EXAMPLE.scale], None)
    assert_close(total.gradient(theta), first)
    assert_close(total.hessian(theta), [*first, hessian])
    assert_close(total.hvp(theta, direction), [*first, hessian @ direction])
    assert_close([total.row_gradients(theta, range(5, 200))], [(residual[:, None] * J)[5:200]])


def test_a_covariate_of_zero_cancels_an_infinite_derivative(make):
    blocks = [DenseBlock(np.array([0.0, 1.0])), IndexedBlock(np.array([-1, 0]), 1, np.full(2, 3))]
    value, gradient, hessian = make(root, [Predictor(blocks)], None).hessian(np.ones(2))
    assert (value, *4 * gradient, *-32 * hessian.ravel()) == (2, 1, 3, 1, 3, 3, 9)


def test_over_dask_an_array_that_is_not_a_checked_column_is_refused():
    rows = DaskRows({"x": wrap_column(da.ones(10))}, False, None, None)
    with pytest.raises(ValueError, match="one of the checked columns"):
        rows.row_sum(root, [Predictor([DenseBlock(2 * rows.columns[0])])], None)


def test_threads_change_no_digit():
    large = Example(40_001)
    one, two = (CpuRowSum(normal, large.arguments(), large.weights, threads) for threads in (1, 2))
    large.check(two)
    assert_array_equal(one.hessian(large.theta)[2], two.hessian(large.theta)[2])
    one.self_check(large.theta)
    assert one.check_new_path(large.theta, "hessian")
    part = one.subsample(20_000)
    assert part.n_rows == 20_000
    assert_allclose(2 * part.value(large.theta), large.value, rtol=0.05)


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
def test_no_design_is_compiled_in(dtype):
    """Each case has another width and another type, and its largest number tests the sign."""
    first = CpuRowSum(root, [Predictor([InterceptBlock()])])
    first.hessian([1.0])
    rng, kind = np.random.default_rng(2), np.dtype(dtype)
    X = rng.integers(1, 100, size=(N, 1 + kind.num)).astype(kind)
    X[0] = np.iinfo(kind).max if kind.kind in "iu" else 1
    total, wide = CpuRowSum(root, [Predictor([DenseBlock(X)])]), X.astype(float)
    eta = wide.sum(axis=1)
    expected = np.sqrt(eta).sum(), 0.5 / np.sqrt(eta) @ wide, -0.25 * (wide.T * eta**-1.5) @ wide
    assert_close(total.hessian(np.ones(1 + kind.num)), expected)
    assert total._kernels == first._kernels


def test_a_predictor_may_be_only_an_offset():
    total = CpuRowSum(root, [Predictor(offset=np.array([1, 4, 9]))])
    assert (total.dim, total.value(np.zeros(0))) == (0, 6)


def test_raw_covariates_lose_no_more_than_the_rounding_of_the_result():
    rng, n = np.random.default_rng(3), 200_000
    year = rng.integers(1990, 2020, size=n)
    columns = [year, year**2, rng.lognormal(10, 1, n)]
    predictor = Predictor([InterceptBlock(), *map(DenseBlock, columns)])
    hessian = CpuRowSum(root, [predictor]).hessian([1.0, 0, 0, 0])[2]
    X = dense(predictor, n)
    assert_allclose(hessian, [[math.fsum(a * b) / -4 for a in X.T] for b in X.T], rtol=1e-15)


def test_a_pickled_predictor_gives_the_same_sum():
    arguments = pickle.loads(pickle.dumps(EXAMPLE.arguments()))
    EXAMPLE.check(CpuRowSum(normal, arguments, EXAMPLE.weights))


def test_python_computes_the_same_predictor():
    theta = EXAMPLE.theta[: EXAMPLE.mean.size]
    found = [EXAMPLE.mean.at(row, theta) for row in range(N)]
    assert_close([found], [dense(EXAMPLE.mean, N) @ theta + EXAMPLE.mean.offset])


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (lambda: [IndexedBlock(np.array([0, 3]), 3)], "code 3 is out of range"),
        (lambda: [IndexedBlock(np.zeros(2), 3)], "codes are integers"),
        (lambda: [IndexedBlock(np.array([0, 1]), 3, np.ones((2, 1)))], "have values of"),
        (lambda: [DenseBlock(np.ones((2, 2, 2)))], "one or two axes"),
        (lambda: [DenseBlock(np.ones(2)), DenseBlock(np.ones(3))], "unequal lengths"),
        (lambda: [DenseBlock(np.ones(2, complex))], "cannot read"),
        (lambda: [DenseBlock(np.ones(2, np.dtype(float).newbyteorder()))], "cannot read"),
    ],
)
def test_a_bad_design_is_refused(blocks, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CpuRowSum(root, [Predictor(blocks())])


def test_a_row_may_take_a_gradient_itself():
    slope = pb.grad(lambda x: x**4 / 4)
    x = np.arange(3.0)
    total = CpuRowSum(lambda eta: slope(eta), [Predictor([DenseBlock(x)])])
    assert_close(total.hvp([2.0], [1.0]), [72, 108, 108])
    assert_close(total.hessian([2.0]), [72, 108, 108])
    mixed = CpuRowSum(
        lambda eta, b: slope(eta) * b[0], [Predictor([DenseBlock(x)]), Variable((1,))]
    )
    with pytest.raises(pb.CompileError, match="scalar parameters"):
        mixed.gradient([1.0, 1.0])


def test_the_self_check_sees_a_wrong_derivative_in_one_coefficient(monkeypatch):
    small = Example(100)
    total, wrong = CpuRowSum(normal, small.arguments(), small.weights), small.gradient.copy()
    wrong[3] += 10
    monkeypatch.setattr(total, "gradient", lambda theta: (small.value, wrong))
    with pytest.raises(WrongDerivativeError) as raised:
        total.self_check(small.theta)
    assert np.flatnonzero(raised.value.entries).tolist() == [3]


def test_ctrl_c_ends_a_sum(monkeypatch):
    arguments = [Column(np.array([ENDLESS])), Predictor([InterceptBlock()])]
    total = CpuRowSum(lambda steps, eta: settled(steps) * eta, arguments)
    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        total.value([1.0])


def test_a_row_that_allocates_memory():
    def row(eta, count):
        return np.exp(eta * np.arange(count)).sum()

    counts = np.array([1, 2, 3])
    total = CpuRowSum(row, [Predictor([InterceptBlock()]), Column(counts)])
    value, gradient = total.gradient(np.log([2.0]))
    np.testing.assert_allclose([value, *gradient], [1 + 3 + 7, 0 + 2 + 10])
