"""Integers give Python's or NumPy's answer or raise, and narrow data is computed in 64 bits."""

import math
import re

import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Column, RowTypes, Variable
from probad.backends.codegen import loops
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import Processor

LARGEST = 2**63 - 1
MULTIPLIER = np.int64(6364136223846793005)


def operation(a, which, m, n):
    """Return the last digits of an operator's result."""
    if which == 0:
        m += n
    elif which == 1:
        m = m - n
    elif which == 2:
        m = m * n
    elif which == 3:
        m = m // n
    elif which == 4:
        m = m % n
    elif which == 5:
        m = divmod(m, n)[0]
    elif which == 6:
        m = m >> n
    elif which == 7:
        m = m << n
    elif which == 8:
        m = m**n
    elif which == 9:
        m = pow(m, n)
    elif which == 10:
        m = m**3
    else:
        m = math.prod((m, n))
    return a * (m % 1_000_003)


def test_python_answer_or_an_error():
    compiled = pb.grad(operation)
    small = [0, 1, 2, 3, 18, 19, 39, 40, 61, 62, 63, 64, 200]
    large = [2_097_151, 2_097_152, 3_037_000_499, 3_037_000_500, LARGEST - 1, LARGEST]
    values = [0, 1, -1, 3, -3, 10, *large, *(-each for each in large)]
    for which in range(12):
        for m in values:
            for n in small if 6 <= which <= 9 else values:
                if n == 0 and 3 <= which <= 5:
                    with pytest.raises(ZeroDivisionError):
                        compiled(1.0, which, m, n)
                    continue
                exact = [m + n, m - n, m * n, 0, 0, 0, 0][which] if which < 7 else 0
                exact = m << n if which == 7 else m**n if which in (8, 9) else exact
                exact = {10: m**3, 11: m * n}.get(which, exact)
                if exact == -LARGEST - 1:  # it fits, but a power may refuse it
                    continue
                if abs(exact) > LARGEST:
                    with pytest.raises(OverflowError):
                        compiled(1.0, which, m, n)
                else:
                    assert compiled(1.0, which, m, n) == operation(1.0, which, m, n), (which, m, n)


def test_a_sum_of_integers_is_checked():
    total = pb.grad(lambda a, n: a * (sum([n for _ in range(4)]) + sum((n, n), 1)))
    assert total(1.0, 5) == 31
    with pytest.raises(OverflowError):
        total(1.0, 2**62)


def masked(a, n):
    state = n
    for step in range(40):
        state = (state * 6364136223846793005 + (step << 60)) & 0xFFFFFFFFFFFF
        state = (state * 25214903917 + 11) % 2**48
    return a * state


def unsigned(a, n):
    state = np.uint64(n)
    for step in range(5):
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9 + step
        state *= 31
    return a * (state >> 20)


def narrow(a, n):
    state, levels = np.uint32(n), np.arange(3).astype(np.uint8)
    for step in range(5):
        state = (state * np.uint32(16777619) - 7) ^ (state << step)
    return a * (~state // 3) + a * np.sum((levels - 1) // 2) + a * (np.int8(100) + np.int8(n))


def explicit(a, n):
    return a * ((n * MULTIPLIER) >> 40) + a * ((np.int64(n) * 2**62 + n) >> 40)


@pytest.mark.parametrize("function", [masked, unsigned, narrow, explicit])
def test_hash_functions_wrap_around(function):
    with np.errstate(over="ignore"):
        assert pb.grad(function)(1.0, 99) == function(1.0, 99)


def test_binomial_coefficients_are_exact_while_a_float_can_be():
    choose = pb.grad(lambda a, n, k: a * math.comb(n, k))
    assert all(choose(1.0, n, k) == math.comb(n, k) for n in range(50, 57) for k in range(n))


def counts(k, n, p):
    return (n - k) * math.log1p(-p) + (k * n + 1) * math.log(p) + k**2 % 3


def test_a_loop_over_rows_is_vectorised_and_names_the_row_that_overflows():
    k, n = np.arange(500), np.full(500, 600)
    arguments = [Column(k), Column(n), Variable()]
    loop = loops.UnrolledSum(RowTypes.of(arguments, None), 2)
    processor = Processor("x86_64-unknown-linux-gnu", "x86-64-v3", "")
    assert re.search(r"^vector\.body", compile_kernel(counts, loop, processor).optimised_ir, re.M)
    rows = CpuRowSum(counts, arguments)
    assert rows.gradient([0.3])[0] == pytest.approx(counts(k, n, 0.3).sum(), rel=1e-13)
    for row, large in (321, 2**56), (123, -LARGEST):
        n[row] = large
        with pytest.raises(OverflowError) as raised:
            rows.gradient([0.3])
        assert f"row {row} of the data" in raised.value.__notes__[-1]


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint16])
def test_narrow_data_is_computed_in_64_bits(dtype):
    def row(values, scale):
        return scale * (
            np.sum(values * values - 1) + values @ values + np.exp(values[0] / values[1])
        )

    stored = np.random.default_rng(4).uniform(20, 127, (6, 5)).astype(dtype)
    slopes = [row(values, 1.0) for values in stored.astype(float)]
    total = CpuRowSum(row, [Column(stored), Variable()])
    assert total.gradient([2.0])[1] == pytest.approx(sum(slopes), rel=1e-14)
    assert pb.grad(lambda a, v: a * (v.sum() - v[0] * 300))(2.0, stored[0]) == pytest.approx(
        stored[0].astype(float).sum() - float(stored[0, 0]) * 300, rel=1e-14
    )
