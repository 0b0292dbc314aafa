"""Recursion is unrolled to a fixed depth, and raises beyond it."""

import math

import numba
import numpy as np
import pytest
from numba.extending import register_jitable

import probad as pb
from tests.engine.language.differences import assert_close, assert_gradient, assert_hessian

X = np.array([0.31, -0.22, 0.57])


def cdf(z):
    if z < 0:
        return 1 - cdf(-z)
    return 1 - 0.5 * math.exp(-z)


def legendre(n, z):
    if n < 2:
        return z if n else 1
    return ((2 * n - 1) * z * legendre(n - 1, z) - (n - 1) * legendre(n - 2, z)) / n


def even(a, depth):
    return odd(a, depth - 1) if depth else a


def odd(a, depth):
    return even(math.sin(a) * a + 1, depth - 1)


@numba.njit
def halves(x, start, stop):
    if stop - start == 1:
        return x[start]
    middle = (start + stop) // 2
    return halves(x, start, middle) * halves(x, middle, stop)


@numba.njit("f8(f8, i8)")
def declared(a, depth):
    return a * declared(a, depth - 1) if depth else a


@register_jitable
def jitable(a, *, depth=2):
    return a * jitable(a, depth=depth - 1) if depth else a


@numba.njit(parallel=True)
def in_parallel(x):
    total = 0.0
    for i in numba.prange(x.size):
        total += x[i] * x[0]
    return total


def recurses(x):
    total = 0.0
    for z in x:
        total += cdf(z) * even(z, 4)
    return total


def with_inner_function(x):
    def power(n):
        return x[0] * power(n - 1) + x[n] if n else 1.0

    return power(2)


def calls_numba(x):
    return halves(x, 0, 3) + declared(x[0], 2) * jitable(x[1]) + in_parallel(x)


def test_direct_and_mutual_recursion():
    assert_gradient(recurses, X)


@pytest.mark.slow
@pytest.mark.parametrize("function", [recurses, with_inner_function, calls_numba])
def test_hessians(function):
    assert_gradient(function, X)
    assert_hessian(function, X)


@pytest.mark.slow
def test_two_calls_reach_five_levels():
    slope = pb.grad(legendre, 1)
    assert_close(slope(5, 0.3), np.polynomial.Legendre.basis(5).deriv()(0.3), 1e-14)
    with pytest.raises(
        RecursionError, match=r"legendre\(\) goes deeper than the 5 levels"
    ) as error:
        slope(6, 0.3)
    assert "legendre(n - 1, z)" in error.value.__notes__[0]


def passes_itself(a):
    return apply(lambda z: passes_itself(z - 1), a) if a > 1 else a


def apply(function, a):
    return function(a)


def test_recursion_through_an_argument_is_refused():
    with pytest.raises(pb.CompileError, match=r"recursion in .* passed on"):
        pb.grad(passes_itself)(2.5)
