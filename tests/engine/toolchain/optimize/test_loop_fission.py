"""Loop fission keeps the derivatives of rows with vector parameters, and vectorises them."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.backends.arguments import Column, Variable
from probad.backends.codegen import loops
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import host
from tests.engine.oracle import assert_exact

RANDOM = np.random.default_rng(0)
Y, GROUP, X = RANDOM.normal(size=300), RANDOM.integers(-3, 3, 300), RANDOM.normal(size=(300, 2))
THETA = np.array([0.4, -0.3, 0.2, 0.5, 0.7, -0.6, 1.3])


def multilevel(y, group, X, spread, effects, beta, scale):
    return y * scale - math.exp(spread * effects[group] + X @ beta)


def branching(y, group, X, spread, effects, beta, scale):
    mean = spread * math.tanh(X @ beta)
    if mean > 0.1 * y:  # the middle stage must pass this condition to the tail
        mean *= effects[group] + beta[0]
    return -((y - mean) ** 2) / scale


def scalar_inside_a_loop(y, group, X, spread, effects, beta, scale):
    total = 0.0
    for k in range(len(beta)):
        total += math.sin(spread * beta[k] * X[k])
    return scale * total**2 + y * effects[group]


def arguments(rows=300):
    columns = [Column(each[:rows]) for each in (Y, GROUP, X)]
    return [*columns, Variable(), Variable((3,)), Variable((2,)), Variable()]


@pytest.mark.parametrize("row", [branching, scalar_inside_a_loop])
def test_agrees_with_mpmath(row):
    assert_exact(row, arguments(7), THETA)


@pytest.mark.parametrize("count", [1, 128, 129, 300])
def test_every_row_of_every_block_counts_once(count):
    y, x, member = Y[:count], X[:count], np.eye(3)[GROUP[:count]]
    weights, (spread, scale) = np.arange(1.0, 1 + count) % 3, THETA[[0, -1]]
    slopes = np.column_stack([member @ THETA[1:4], spread * member, x, 0 * y])
    rates = weights * np.exp(spread * slopes[:, 0] + x @ THETA[4:6])
    gradient, hessian = -rates @ slopes, -slopes.T * rates @ slopes
    gradient[-1] = weights @ y
    hessian[0, 1:4] = hessian[1:4, 0] = hessian[0, 1:4] - rates @ member
    rows = CpuRowSum(multilevel, arguments(count), weights)
    for computed in (rows.gradient(THETA), rows.hessian(THETA)):
        expected = scale * gradient[-1] - rates.sum(), gradient, hessian
        for got, exact in zip(computed, expected, strict=False):
            assert_allclose(got, exact, rtol=1e-12, atol=1e-14)


def test_the_arithmetic_around_a_gather_and_a_dot_product_is_vectorised():
    recipe = loops.GradientSum(CpuRowSum(multilevel, arguments())._types)
    code = compile_kernel(multilevel, recipe, host()).optimised_ir
    assert re.search(r"@llvm\.fmuladd\.v\d+f64", code)  # in exp's polynomial
