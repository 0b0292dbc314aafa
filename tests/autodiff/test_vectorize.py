import math
import re

import numba
import numpy as np
import pytest
import scipy.special

import probad as pb
from probad.backends.arguments import Column, Variable, VariableColumn
from probad.backends.codegen import loops
from probad.backends.cpu.rows import CpuRowMap
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import host


@pb.vectorize
def f(x, a, b=2.0):
    return math.exp(-a * x**2) * math.erf(b * x)


def closed_forms(x, a, b):
    """The value, and the gradient and Hessian in a and b."""
    x, a, b = np.broadcast_arrays(x, a, b)
    value = np.exp(-a * x**2) * scipy.special.erf(b * x)
    in_b = 2 / math.sqrt(math.pi) * x * np.exp(-(a + b**2) * x**2)
    gradient = np.stack([-(x**2) * value, in_b], axis=-1)
    second_row = np.stack([-(x**2) * in_b, -2 * b * x**2 * in_b], axis=-1)
    return value, gradient, np.stack([-(x**2)[..., None] * gradient, second_row], axis=-2)


@pytest.mark.parametrize(
    "args",
    [
        (np.linspace(-2, 2, 50_001), 1, 2),
        (np.linspace(-2, 2, 6)[:, None], [1, 2, 3], (0.5, 1.0, 1.5)),
        (np.linspace(-2, 2, 12)[::-3], np.arange(8.0)[::2], np.float32(0.5)),
        (0.5, 1, 2),
        (np.zeros((0, 3)), 1, 2),
    ],
)
def test_broadcasting(args):
    functions = f, f.gradient(b=True, a=True), f.hessian(a=True, b=True, x=False)
    for function, expected in zip(functions, closed_forms(*args), strict=True):
        computed = function(*args)
        assert computed.shape == expected.shape
        np.testing.assert_allclose(computed, expected, rtol=1e-13)


def test_keywords_and_defaults():
    x = np.array([0.3, 0.7])
    np.testing.assert_array_equal(f.gradient(a=True)(x, a=1), f.gradient(a=True)(x, 1, 2.0))
    np.testing.assert_array_equal(f(a=1, x=x), f(x, 1, 2.0))


def test_integers_stay_integers_unless_differentiated():
    @pb.vectorize(device="cpu")
    def pick(k, a):
        return (a, a * a, 1 / a)[k]

    np.testing.assert_array_equal(
        pick.gradient(a=True)([0, 1, 2], [4, 4, 4]), [[1], [8], [-1 / 16]]
    )


def test_nan_has_nan_derivatives_and_zeros_are_strong_elsewhere():
    @pb.vectorize
    def power(x, h):
        return x**h if h > 0 else math.nan

    slopes = power.gradient(h=True)([0.0, 1.0, 2.0], [2, 2, -1])
    np.testing.assert_array_equal(slopes, [[0], [0], [math.nan]])


def test_inside_compiled_code():
    def total(x, a):
        return f(x, a).sum() + f(1, a, b=1)

    x = np.array([0.3, 0.7])
    value, gradient, _ = closed_forms(np.append(x, 1), 1.5, np.array([2, 2, 1]))
    assert pb.grad(total, "a")(x, 1.5) == pytest.approx(gradient[:, 0].sum(), rel=1e-14)
    assert numba.njit(total)(x, 1.5) == pytest.approx(value.sum(), rel=1e-14)


@pytest.mark.parametrize("method", ["gradient", "hessian"])
def test_self_check(method):
    @pb.vectorize
    def staircase(x, a):
        return (np.floor(a * 2.0**80) / 2.0**80) ** 2 * x

    with pytest.raises(pb.CompileError, match="wrong at these inputs"):
        getattr(staircase, method)(a=True)(np.linspace(1, 2, 500), np.linspace(1, 3, 500))


def test_bad_input():
    with pytest.raises(TypeError, match="'c' is not among the arguments: x, a, b"):
        f.gradient(c=True)
    with pytest.raises(TypeError, match="b=True"):
        f.hessian()
    with pytest.raises(ValueError, match="broadcast"):
        f(np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="Argument x must be a number"):
        f(["1"], 1)
    with pytest.raises(ValueError, match="device"):
        pb.vectorize(device="tpu")


def test_the_loop_is_vectorised():
    def row(x, a, b):
        return math.exp(-a * x**2) * math.log1p(b * x)

    rows = CpuRowMap(row, [Column(np.ones(2)), VariableColumn(np.ones(2)), Variable()])
    code = compile_kernel(row, loops.UnrolledMap(rows._types, 2), host()).optimised_ir
    assert re.search(r"store <\d+ x double>", code)
    assert "vector.body" in code


def test_integers_become_the_nearest_floats_in_vectorised_code():
    random = np.random.default_rng(0)
    bits = random.integers(-(2**63), 2**63, 500) >> random.integers(0, 64, 500)
    integers = np.concatenate([[0, -1, 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63), -(2**32)], bits])
    found = pb.vectorize(lambda k, scale: k * scale)(integers, 1.0)
    assert found.tobytes() == integers.astype(float).tobytes()
