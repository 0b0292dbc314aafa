import concurrent.futures
import math
import re
import tracemalloc

import numpy as np
import pytest

from benchmarks import rows as workloads
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.codegen import loops
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import host

A, B = Variable(), Variable()


def normal(x, mu, sigma):
    return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma)


def grouped(x, group, means):
    return -0.5 * (x - means[group]) ** 2


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("name", ["weibull", "student_t", "gev", "mixture"])
def test_hessian_loop_is_vectorised(name):
    model = workloads.MODELS[name]
    function = getattr(workloads, name)
    rows = CpuRowSum(function, [Column(np.ones(4)), *[Variable()] * len(model)])
    code = compile_kernel(function, loops.UnrolledSum(rows._types, 2), host()).optimised_ir
    body = re.search(r"^vector\.body:.*?^$", code, re.S | re.M)[0]
    assert len(re.findall(r"fadd reassoc .*<\d+ x double>", body)) >= len(model)
    # No calls to libm, and nothing done a lane at a time.
    assert not re.search(r"call .*@(?!llvm\.(fmuladd|fabs|copysign))|extractelement", body)
    # Of the divisions, those in the parameters alone are hoisted out of the loop.
    vectors = len(re.findall(r"= load <\d+ x double>", body))
    assert len(re.findall(r"= fdiv ", body)) <= vectors * 5


def test_a_row_that_may_be_nan_is_vectorised():
    def line(y, x, a, b):
        return -((y - a * x) ** 2) / b if a * x < 1e300 else math.nan

    rows = CpuRowSum(line, [Column(np.ones(4)), Column(np.ones(4)), A, B])
    code = compile_kernel(line, loops.UnrolledSum(rows._types, 1), host()).optimised_ir
    assert re.search(r"fdiv <\d+ x double>", code)


def test_checks_of_fixed_indices_are_hoisted():
    def line(x, beta):
        return math.exp(beta[0] + beta[1] * x)

    rows = CpuRowSum(line, [Column(np.ones(4)), Variable((1,))])
    code = compile_kernel(line, loops.UnrolledSum(rows._types, 0), host()).optimised_ir
    assert "vector.body" in code  # a loop that can raise is never vectorised
    with pytest.raises(IndexError, match="row 0"):
        rows.value([1.0])


def test_hessian_vector_product():
    x, group = np.arange(6.0), np.array([0, 1, 1, 2, 2, 2])
    rows = CpuRowSum(grouped, [Column(x), Column(group), Variable((3,))])
    value, gradient, product = rows.hvp(np.zeros(3), np.array([1.0, 10, 100]))
    assert (value, *gradient, *product) == (-27.5, 0, 3, 12, -1, -20, -300)


@pytest.mark.parametrize("n", [1, 63, 8192, 8193, 100_001])
def test_sums_match_closed_forms(n):
    x = np.random.default_rng(n).normal(size=n)
    value, gradient, hessian = CpuRowSum(normal, [Column(x), A, B]).hessian([0.5, 2.0])
    first, second = math.fsum(x - 0.5), math.fsum((x - 0.5) ** 2)
    assert value == pytest.approx(-second / 8 - n * math.log(2), rel=1e-13)
    np.testing.assert_allclose(gradient, [first / 4, second / 8 - n / 2], rtol=1e-12)
    expected = [[-n / 4, -first / 4], [-first / 4, n / 4 - 3 * second / 16]]
    np.testing.assert_allclose(hessian, expected, rtol=1e-11)


def test_bit_identical_for_any_thread_count():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=300_007), rng.integers(5, size=300_007)
    cases = [
        (normal, [Column(x), A, B], [0.5, 2.0]),
        (grouped, [Column(x), Column(group), Variable((5,))], np.arange(5.0)),
    ]
    for function, arguments, theta in cases:
        results = [CpuRowSum(function, arguments, threads=n).hessian(theta) for n in (1, 2, 3, 16)]
        for result in results[1:]:
            assert_same(result, results[0])
    np.testing.assert_array_equal(results[0][2], -np.diag(np.bincount(group)))


def test_small_data_skips_the_threads(monkeypatch):
    monkeypatch.setattr("probad.backends.threads._pool", None)
    assert CpuRowSum(normal, [Column(np.zeros(10_000)), A, B], threads=8).value([0.0, 1.0]) == 0


def test_called_from_several_python_threads():
    rows = CpuRowSum(normal, [Column(np.linspace(0, 1, 50_000)), A, B])
    points = [[0.1 * k, 1.0 + k] for k in range(40)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for point, result in zip(points, pool.map(rows.hessian, points), strict=True):
            assert_same(result, rows.hessian(point))


@pytest.mark.parametrize("step", [1, -2])
def test_memory_map_is_read_in_place(tmp_path, step):
    x = np.memmap(tmp_path / "x", np.float64, "w+", shape=4_000_000)[::step]
    CpuRowSum(normal, [Column(x[:1000]), A, B]).hessian([1.0, 1.0])
    tracemalloc.start()
    value, _, _ = CpuRowSum(normal, [Column(x), A, B]).hessian([1.0, 1.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == -0.5 * x.size
    assert peak < 100_000


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int32, bool])
def test_narrow_columns_are_widened(dtype):
    x = np.array([0, 1, 200, 1]).astype(dtype)
    rows = CpuRowSum(lambda x, a: (x * x - 1) * a, [Column(x), A])
    np.testing.assert_array_equal(rows.row_values([1.0]), x.astype(float) ** 2 - 1)


def test_rows_of_a_fortran_matrix():
    matrix = np.asfortranarray(np.arange(12.0).reshape(4, 3))
    rows = CpuRowSum(lambda x, beta: x @ beta, [Column(matrix), Variable((3,))])
    np.testing.assert_array_equal(rows.gradient(np.ones(3))[1], matrix.sum(axis=0))


def test_weights_multiply_and_rows_of_weight_zero_are_skipped():
    weighted = CpuRowSum(
        normal, [Column(np.array([1.0, math.inf, 3.0])), A, B], np.array([2.0, 0, 1])
    )
    repeated = CpuRowSum(normal, [Column(np.array([1.0, 1.0, 3.0])), A, B])
    assert_same(weighted.hessian([0.5, 2.0]), repeated.hessian([0.5, 2.0]))


def test_index_out_of_range_names_the_first_row():
    group = np.zeros(100_000, dtype=int)
    group[[70_001, 90_000]] = 3
    rows = CpuRowSum(grouped, [Column(np.ones(100_000)), Column(group), Variable((3,))], threads=2)
    with pytest.raises(IndexError, match="row 70001") as caught:
        rows.gradient(np.ones(3))
    assert "means[group]" in caught.value.__notes__[0]


class Unphysical(ValueError):
    pass


def test_exception_keeps_its_class_and_computed_message():
    def strict(x, a):
        if x < 0:
            raise Unphysical("negative", x)
        return a * x

    with pytest.raises(Unphysical) as caught:
        CpuRowSum(strict, [Column(np.array([1.0, -2.5, -1.0])), A]).gradient([1.0])
    assert caught.value.args == ("negative", -2.5)
    assert "row 1 " in caught.value.__notes__[-1]


def test_function_that_writes_to_its_arguments_gets_copies():
    def centring(x, beta):
        x -= x.mean()
        beta[0] = 0.0
        return x @ beta

    x, theta = np.array([1.0, 2.0, 6.0]), np.ones(3)
    value, gradient = CpuRowSum(centring, [Constant(x), Variable((3,))]).gradient(theta)
    assert (value, *gradient) == (2, 0, -1, 3)
    assert (*x, *theta) == (1, 2, 6, 1, 1, 1)
