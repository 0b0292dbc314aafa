"""The functions of `math` that are not primitives. tests/special covers those that are."""

import math

import numba
import numpy as np
import pytest

from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.special._core.primitive import PRIMITIVES
from tests.engine.oracle import assert_exact


def piecewise(k, a, b):
    if k == 0:
        return math.fabs(a) * math.copysign(b, a)
    if k == 1:
        return math.floor(a) * b + math.ceil(b) * a + math.trunc(a) * a
    if k == 2:
        return math.fmod(a, b) * b
    if k == 3:
        return math.remainder(a, b) * b
    if k == 4:
        return math.modf(a)[0] * b + math.modf(b)[1] * a
    if k == 5:
        return math.frexp(a)[0] * b + math.frexp(b)[1] * a + math.ldexp(a * b, -3)
    if k == 6:
        return math.nextafter(a, b) * b + math.ulp(a) * 2.0**52 * b
    if k == 7:
        return math.degrees(a) * math.radians(b)
    if k == 8:
        return math.log(a * a, b) + math.cbrt(a * b) + math.pow(b, 3)
    if k == 9:
        return math.hypot(a, b, 2.0) + math.dist((a, b), (1.0, a))
    if k == 10:
        return math.fsum((a * b, 1e20, a, -1e20)) + math.prod((a, b, a))
    if k == 11:
        return a * b * (math.factorial(23) / math.perm(23, 20) + math.comb(70, 35) / 1e20)
    if k == 12:
        flags = math.isclose(a, a + 1e-12) + math.isfinite(a) + math.isnan(a) + math.isinf(b)
        return flags * a * b
    return a % b * a + a // b * b + max(a, b) * min(a, b, 0.5) + round(a) * b


@pytest.mark.parametrize("point", [(5.3, 1.9), (-2.8, 0.6)])
@pytest.mark.parametrize("k", range(14))
def test_against_python(k, point):
    value, gradient, hessian = CpuRowSum(piecewise, [Constant(k), Variable(), Variable()]).hessian(
        point
    )
    assert value == pytest.approx(piecewise(k, *point), rel=1e-14)

    def slope(function, at, step=1e-4):
        return np.array(
            [(function(at + step * e) - function(at - step * e)) / 2 / step for e in np.eye(2)]
        )

    def first(at):
        return slope(lambda p: piecewise(k, *p), at)

    np.testing.assert_allclose(gradient, first(np.array(point)), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(hessian, slope(first, np.array(point)), rtol=1e-5, atol=1e-5)


def test_no_real_function_is_left_out():
    integers_only = {"gcd", "lcm", "isqrt"}
    newer = {"sumprod", "fma"}
    covered = {*piecewise.__code__.co_names, *PRIMITIVES, "lgamma", *integers_only, *newer}
    functions = {name for name, value in vars(math).items() if callable(value) and name[0] != "_"}
    assert functions - covered == set()


@pytest.mark.skipif(not hasattr(math, "fma"), reason="math.fma and math.sumprod need Python 3.13")
def test_newer_functions():
    def newer(a, b):
        return math.fma(a, b, a) + math.sumprod((a, b), (a, 2.0))

    value, gradient, _ = CpuRowSum(newer, [Variable(), Variable()]).hessian([2.0, 3.0])
    assert (value, *gradient) == (18, 8, 4)


def plain_helper(z, shift=0.5):
    return math.log1p((z - shift) ** 2)


@numba.njit(fastmath=True)
def jitted_helper(z):
    return math.tanh(z)


@numba.njit("f8(f8[::1], i8)")
def declared_helper(v, k):
    return v[k] * v[0]


def test_helpers_loops_and_vector_parameters():
    def row(y, covariates, group, beta, effects, scale):
        mean = covariates @ beta + effects[group, 1] * declared_helper(beta, group)
        for power in range(1, 3):
            mean += jitted_helper(effects[group, 0]) ** power
        return -plain_helper((y - mean) / scale) - plain_helper(scale, shift=y)

    rng = np.random.default_rng(0)
    data = [rng.normal(size=5), rng.normal(size=(5, 2)), np.array([0, 1, 1, 0, 1])]
    variables = [Variable((2,)), Variable((2, 2)), Variable()]
    assert_exact(row, [*map(Column, data), *variables], rng.normal(size=7))


def test_the_users_own_numba_code_is_left_alone():
    def row(a):
        return jitted_helper(a) + np.dot(np.ones(2), np.ones(2))

    CpuRowSum(row, [Variable()]).gradient([0.5])
    assert jitted_helper.signatures == []
    assert jitted_helper(0.5) == pytest.approx(math.tanh(0.5))
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: math.log(x, 2.0) + math.fmod(x, 2.0))(3.0)
