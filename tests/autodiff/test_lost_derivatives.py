"""Code whose derivative is not that of the function it computes, and sound code that is like it."""

import math

import numba
import numpy as np
import pytest

import probad as pb
from probad.autodiff import checks


def cube_root(a, tolerance):
    left, right = 0.0, 10.0
    while right - left > tolerance:
        centre = 0.5 * (left + right)
        if centre**3 > a:
            right = centre
        else:
            left = centre
    return centre


def relative_growth(r, width):
    if r > 100:
        return 0.0
    if abs(r) < width:
        return 1.0
    return (math.exp(r) - 1) / r


def eccentric_anomaly(m, e):
    angle = m
    while abs(angle - e * math.sin(angle) - m) > 1e-13:
        angle -= (angle - e * math.sin(angle) - m) / (1 - e * math.cos(angle))
    return angle


def power(p, x):
    return x if p == 1 else x**p


def absolute_in_parts(x, c):
    return max(x - c, 0.0) + min(x - c, 0.0) + x * x


def by_mode(a, mode):
    if mode == 2:
        return cube_root(a, 1e-10)
    return a * a


def at_the_edge(a):
    return 1.0 if a == 0 else math.tanh(math.sqrt(a)) / math.sqrt(a)


def at_a_turn(a):
    return a if a == 0 else a * math.sin(a)


def growth_factors(v):
    return np.where(v == 0, 1.0, np.expm1(v) / v).sum()


@pytest.mark.parametrize(
    ("function", "sound", "wrong", "line"),
    [
        (cube_root, None, (5.0, 1e-12), r"if centre\*\*3 > a"),
        (cube_root, None, (5.0, 1e-7), r"if centre\*\*3 > a"),
        (cube_root, None, (5.0, 1e-5), r"if centre\*\*3 > a"),
        (relative_growth, (0.4, 1e-8), (0.0, 1e-8), r"if abs\(r\) < width"),
        (relative_growth, (0.4, 1e-8), (0.0, 1e-3), r"if abs\(r\) < width"),
        (relative_growth, (0.4, 1e-8), (-3e-10, 1e-7), r"if abs\(r\) < width"),
        (eccentric_anomaly, (1.0, 0.3), (0.0, 0.3), "while abs"),
        (power, (1.5, 3.0), (1.0, 3.0), "if p == 1"),
        (absolute_in_parts, (0.5, 2.0), (2.0, 2.0), r"max\(x - c"),
        (by_mode, (5.0, 1), (5.0, 2), r"if centre\*\*3 > a"),
        (at_the_edge, (1.0,), (0.0,), "a == 0"),
        (at_a_turn, (1.0,), (0.0,), "a == 0"),
        (growth_factors, (np.array([1.0, 2.0]),), (np.array([1.0, 0.0]),), "v == 0"),
    ],
)
def test_a_lost_derivative_is_refused_with_its_line(function, sound, wrong, line):
    derivative = pb.grad(function)
    before = sound and derivative(*sound)
    for _ in range(2):
        with pytest.raises(pb.CompileError, match=f"wrong at these inputs(?s:.*){line}"):
            derivative(*wrong)
    np.testing.assert_equal(sound and derivative(*sound), before)


def test_only_the_branch_at_fault_is_named():
    with pytest.raises(pb.CompileError) as info:
        pb.grad(relative_growth)(0.0, 1e-8)
    assert "r > 100" not in str(info.value)


def test_neither_a_steep_slope_nor_a_kink_in_another_variable_hides_it():
    def f(p, b):
        return power(p, 3.0) + b * b + abs(b)

    for b in 1e4, 0.0:
        with pytest.raises(pb.CompileError, match="p == 1"):
            pb.grad(f, (0, 1))(1.0, b)
    v = np.linspace(1, 2, 100_000)
    v[123] = 0
    with pytest.raises(pb.CompileError, match="v == 0"):
        pb.grad(growth_factors)(v)


def test_a_shortcut_that_loses_only_the_second_derivative():
    def bell(x):
        return 1.0 if x == 0 else math.cos(x)

    assert pb.grad(bell)(0.0) == 0
    assert pb.hessian(bell)(0.5) == pytest.approx(-math.cos(0.5))
    with pytest.raises(pb.CompileError, match="x == 0"):
        pb.hessian(bell)(0.0)


def test_a_new_path_is_checked_from_jitted_code():
    slope = pb.grad(power)
    caller = numba.njit(lambda p: slope(p, 3.0))
    assert caller(2.0) == caller(2.0) == pytest.approx(9 * math.log(3))
    with pytest.raises(pb.CompileError, match="p == 1"):
        caller(1.0)


def test_one_element_on_a_new_path_is_checked():
    slopes, exponents = pb.vectorize(power).gradient(p=True), np.linspace(1.1, 2, 20_000)
    np.testing.assert_allclose(slopes(exponents, 3.0)[:, 0], 3**exponents * math.log(3))
    exponents[12_345] = 1
    with pytest.raises(pb.CompileError, match="p == 1"):
        slopes(exponents, 3.0)


def kinked(v):
    total = np.maximum(v, 0.0).sum() - np.abs(v[::2]).sum() + v.max()
    for x in v:
        total += x * x if abs(x) < 1 else 2 * abs(x) - 1
    return total


def test_kinks_are_quiet_and_the_checks_are_few(monkeypatch):
    calls, jacobian = [], checks.jacobian
    monkeypatch.setattr(checks, "jacobian", lambda *args: calls.append(0) or jacobian(*args))
    rng, gradient = np.random.default_rng(0), pb.grad(kinked)
    for _ in range(2000):
        gradient(rng.integers(-4, 5, 6) / 2)
    assert 1 < len(calls) < 40


def awkward(x, kind):
    if kind == 0:
        return np.float32(x + 500.0) - 500.0 + x
    if kind == 1:
        return math.log(1 + x) + x
    if kind == 2:
        return math.floor(x) + x
    if kind == 3:
        return x % 24 + x
    if kind == 4:
        return x + math.sin(x)
    if kind == 5:
        return x + math.copysign(max(abs(x) - 1e-7, 0.0), x)
    if kind == 6:
        return 1 + x / 2 + x * x / 6 if abs(x) < 1e-6 else math.expm1(x) / x
    return math.log(x)


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        (0, [0.7, 1e-5, 40.0]),
        (1, [1e-18, 1e-14, 1e-9]),
        (2, [1e6 + 0.5, 3.0]),
        (3, [1e7 + 0.3, 48.0]),
        (4, [1e6, 1.7e9]),
        (5, [0.0, 1e-9]),
        (6, [0.0, 1e-9, 1e-6]),
        (7, [1e-300, 1e300]),
    ],
)
def test_rounding_and_fine_detail_are_no_alarm(kind, points):
    gradient = pb.grad(awkward)
    for x in points:
        assert gradient._check((x, kind), gradient(x, kind)) in (True, False)


def test_a_derivative_that_underflows_is_no_alarm():
    assert pb.hessian(lambda x: math.log(x))(1e200) == 0
