"""The functions that a log-density calls."""

import math

import numba
import numpy as np
import pytest
from numba import cuda
from numba.extending import register_jitable

import probad as pb
from tests.engine.language.differences import assert_gradient

X = np.array([0.31, -0.22, 0.57])


@numba.vectorize
def picked(a, index):
    return (a, math.exp(a))[index]


@numba.vectorize(["f8(f8, f8)"])
def inverse_power(base, exponent):
    return base**-exponent


def test_vectorize_helpers_keep_their_types():
    def function(x, codes):
        return np.sum(picked(x, codes) * inverse_power(codes + 2, codes)) + picked(x[0], 1)

    assert_gradient(function, X, np.array([0, 1, 1]))


def test_a_device_function_is_compiled_like_any_helper():
    @cuda.jit(device=True)
    def bell(x, width):
        return math.exp(-width * x * x)

    assert pb.grad(lambda x: bell(x, 2.0))(0.5) == pytest.approx(-2 * math.exp(-0.5), rel=1e-14)
    assert pb.grad(bell, "width")(0.5, 2.0) == pytest.approx(-math.exp(-0.5) / 4, rel=1e-14)


def test_a_disabled_compiler_is_named(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(pb.CompileError, match="NUMBA_DISABLE_JIT"):
        pb.grad(lambda x: 17.5 * x)(1.0)


RATE = 2.0


@register_jitable
def scaled(a):
    return RATE * a * a


def test_jitable_helper_follows_its_globals(monkeypatch):
    slope = pb.grad(lambda a: scaled(a) + 1.0)
    assert slope(1.0) == 4.0
    monkeypatch.setitem(globals(), "RATE", 5.0)
    assert slope(1.0) == 10.0


def test_numba_code_of_the_user_is_left_alone():
    """Numba rounds 2 ** -1 to 0, and has no `keepdims`. Neither target may see the other's code."""

    def total(x):
        return x.reshape(1, -1).sum(axis=1, keepdims=True)[0, 0] + x.min()

    assert_gradient(total, X)
    assert numba.njit(lambda x, n: x.sum() * 0 + x.min() * 0 + 2**n)(X, -1) == 0
    assert_gradient(lambda x: x.min() * x.sum(), X)
