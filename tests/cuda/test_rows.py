"""A GPU's kernels against the CPU's."""

import concurrent.futures
import math

import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda import launcher
from probad.backends.cuda.rows import GpuRowSum
from tests.cuda.models import grouped, grouped_data, lifetimes, weibull, with_temporaries

pytestmark = pytest.mark.usefixtures("gpu")

rng = np.random.default_rng(0)


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12 * np.abs(theirs).max())


def both(function, arguments, weights=None):
    function = getattr(function, "__probad_function__", function)
    return GpuRowSum(function, arguments, weights), CpuRowSum(function, arguments, weights)


def grouped_rows(n=3000, groups=5):
    data = grouped_data(n)
    if groups != 5:
        data["group"] = rng.integers(groups, size=n).astype(np.int8)
    variables = [Variable((3,)), Variable((groups,)), Variable()]
    return *both(grouped, [*map(Column, data.values()), *variables]), rng.uniform(1, 2, groups + 4)


@pytest.mark.parametrize("n", [1, 127, 129, 4097, 300_001])
def test_every_row_counts_once(n):
    on_gpu, on_cpu = both(weibull, [Column(lifetimes(n)), Variable(), Variable()])
    assert_close(on_gpu.hessian([1.4, 2.1]), on_cpu.hessian([1.4, 2.1]))


@pytest.mark.parametrize(("n", "groups"), [(3, 5), (20_000, 2), (3000, 45)])
def test_rows_that_share_entries_of_a_vector(n, groups):
    on_gpu, on_cpu, theta = grouped_rows(n, groups)
    assert_close(on_gpu.gradient(theta), on_cpu.gradient(theta))
    assert_close(first := on_gpu.hessian(theta), on_cpu.hessian(theta))
    np.testing.assert_array_equal(on_gpu.hessian(theta)[2], first[2])
    assert_close(on_gpu.hvp(theta, theta[::-1]), on_cpu.hvp(theta, theta[::-1]))


@pytest.mark.parametrize("square_weights", [False, True])
def test_weights_and_results_by_row(square_weights):
    x, weights, theta = lifetimes(), rng.integers(4, size=3000) / 2, np.array([1.4, 2.1])
    x[weights == 0] = -1.0
    on_gpu, on_cpu = both(weibull, [Column(x), Variable(), Variable()], weights)
    basis = np.array([[1.0, 2, 0], [0, -1, 3]])
    assert_close(on_gpu.gradient(theta), on_cpu.gradient(theta))
    assert_close(
        *(
            [each.score_products(theta, basis, square_weights=square_weights)]
            for each in (on_gpu, on_cpu)
        )
    )
    assert_close(*([each.row_gradients(theta, range(7, 90))] for each in (on_gpu, on_cpu)))
    np.testing.assert_allclose(
        on_gpu.row_values(theta, range(5, 99)), on_cpu.row_values(theta, range(5, 99)), 1e-13
    )


def test_temporaries_of_any_size_give_the_same_bits(monkeypatch):
    arguments = [Column(rng.normal(size=700)), Constant(np.linspace(-2, 2, 40)), Variable((40,))]
    theta = rng.uniform(0.5, 1, 40)
    on_gpu, on_cpu = both(with_temporaries, arguments)
    assert_close(roomy := on_gpu.gradient(theta), on_cpu.gradient(theta))
    monkeypatch.setattr(launcher, "_MAX_ARENA", 1)
    np.testing.assert_array_equal(on_gpu.gradient(theta)[1], roomy[1])


def every_kind_of_data(single, flag, codes, strided, extras, a):
    on, table, z, nothing = extras
    total = single * a + codes.sum() * a**2 + strided[1] * table[1, 0] * a + z.imag * a
    return total if flag == on and nothing is None else -total


def test_every_kind_of_data():
    columns = [
        rng.normal(size=600).astype(np.float32)[::-2],
        rng.random(300) < 0.5,
        rng.integers(100, 128, (300, 3)).astype(np.int8),
        np.asfortranarray(rng.normal(size=(300, 2))),
    ]
    extras = True, rng.normal(size=(3, 4)).T[::2], 1 + 2j, None
    on_gpu, on_cpu = both(every_kind_of_data, [*map(Column, columns), Constant(extras), Variable()])
    assert_close(on_gpu.gradient([0.7]), on_cpu.gradient([0.7]))


def dose(x, a, h):
    return math.sqrt(a * x) + (x / a) ** h


def test_a_strong_zero_cancels_an_infinite_derivative():
    on_gpu, on_cpu = both(dose, [Column(np.array([0.0, 1, 2])), Variable(), Variable()])
    assert_close(found := on_gpu.gradient([2.0, 0.5]), on_cpu.gradient([2.0, 0.5]))
    assert np.isfinite(found[1]).all()


def test_an_index_out_of_range_names_the_first_row_and_leaves_the_gpu_usable():
    data = grouped_data()
    data["group"][[1234, 2900]] = 5
    with pytest.raises(IndexError, match="row 1234 of the data"):
        pb.fit(grouped, data, device="cuda")
    on_gpu, on_cpu, theta = grouped_rows()
    assert_close(on_gpu.gradient(theta), on_cpu.gradient(theta))


def test_an_exception_arrives_with_its_message():
    def picky(x, a):
        if x > a:
            raise ArithmeticError(f"{x} is too large")
        return x

    with pytest.raises(ArithmeticError, match=r"301\.0 is too large"):
        GpuRowSum(picky, [Column(np.arange(1000.0)), Variable()]).value([300.0])


def test_python_threads_may_share_a_sum():
    on_gpu, on_cpu, theta = grouped_rows(500)
    points = [theta + k / 50 for k in range(24)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for found, point in zip(pool.map(on_gpu.gradient, points), points, strict=True):
            assert_close(found, on_cpu.gradient(point))
