"""An infinite slope times a zero one is 0 if the zero is structural, and never a wrong number."""

import math

import numpy as np
import pytest

import probad as pb
from probad.engine.toolchain import pipeline
from probad.engine.toolchain.enzyme_fixes.strong_zero import calls_guards
from probad.engine.toolchain.targets.machine import ENTRY, host
from tests.engine.language.differences import assert_close, gradient, hessian
from tests.marks import slow_except


@pytest.fixture(autouse=True)
def _without_self_check(monkeypatch):
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")


def assert_right_or_nan(found, truth):
    assert np.all(np.isnan(found) | np.isclose(found, truth, 1e-12, 0)), found


def through_poles(x, shift):
    """Each entry has a derivative from the right at x = 0."""
    root = math.sqrt(x[1])
    return (
        math.cosh(math.sqrt(x[0] + 1 - shift)),
        root * root,
        np.logaddexp(math.log(x[2]), 0.0),
        (1 - math.exp(-math.sqrt(x[3]))) ** 2,
        np.cbrt(x[4] ** 3),
        math.acos(1 - x[5]) ** 2,
        1 / (1 + 1 / x[6]),
        (x[7] ** 0.25) ** 4.0,
    )


SLOPES = np.array([0.5, 1, 1, 1, 1, 2, 1, 1])


def test_a_pole_and_a_stationary_point_in_either_mode():
    def total(x, shift):
        return sum(through_poles(x, shift)) + 3 * x[8]

    point, slopes = np.zeros(9), np.append(SLOPES, 3)
    for found in pb.grad(total)(point, 1.0), pb.jacfwd(total)(point, 1.0):
        assert_right_or_nan(found, slopes)
        assert found[8] == 3


@pytest.mark.slow
def test_smooth_functions_of_a_distance_of_zero():
    def kernels(x):
        r = math.sqrt(5 * x[0] * x[0])
        length = math.hypot(x[1], x[2])
        matern = (1 + r + r * r / 3) * math.exp(-r)
        return matern + length**2 + math.sqrt(x[3] ** 4) + abs(x[4] + 1j * x[5]) ** 2 + x[6] ** 2

    found = pb.hessian(kernels)(np.zeros(7))
    assert_right_or_nan(found, np.diag([-5 / 3, 2, 2, 2, 2, 2, 2]))
    assert found[6].tolist() == [0] * 6 + [2]


def test_a_length_of_zero_is_a_kink():
    def lengths(x):
        return np.linalg.norm(x) + math.sqrt(x[0] ** 2 + x[1] ** 2) + np.sqrt(np.sum(x**2)) + x[0]

    assert pb.grad(lengths)(np.zeros(2)).tolist() == [1, 0]


def test_squared_norms_along_an_axis():
    def squares(points):
        by_row = np.linalg.norm(points, axis=1) ** 2
        return by_row.sum() + (np.linalg.norm(points, 2, 0, keepdims=True) ** 2).sum()

    found = pb.hessian(squares)(np.array([[0.0, 0.0], [0.0, 3.0]]))
    np.testing.assert_array_equal(found.reshape(4, 4), 4 * np.eye(4))


def test_a_norm_that_is_changed_before_it_is_squared():
    def changed(points):
        lengths = np.linalg.norm(points, axis=1)
        lengths[0] = 0.0
        return (lengths**2).sum()

    assert_close(pb.grad(changed)(np.ones((2, 2))), [[0, 0], [2, 2]], 1e-15)


def zero_dose(x, data):
    dose = data[0]
    rising = math.cos(math.sqrt(dose * x[0] * x[1])) + (dose * x[0] / x[1]) ** x[2]
    falling = 1 / (1 + (x[0] / dose) ** x[2])
    on_log_scale = math.sqrt(np.exp(x[1] + x[2] * np.log(dose)))
    return (rising + falling + on_log_scale) * x[0] * x[1] * x[2]


def out_of_range(x, data):
    logistic = 1 / (1 + np.exp(1000 * x[0] * x[1]))
    mixture = np.logaddexp(np.log(x[2] * np.exp(-2000 * x[0])), x[1] ** 2)
    return (logistic + np.exp(-np.exp(800 * x[2])) + mixture + np.sqrt(logistic)) * x[0]


def distances_to_itself(x, data):
    scaled = data / x[0] + x[1] * data**2
    r = np.sqrt((scaled[:, None] - scaled) ** 2)
    return np.sum(x[2] * (1 + r) * np.exp(-r)) ** 2


def unused_pole(x, data):
    root = math.sqrt(x[2] - 1)
    return x[0] * x[1] + data[0] * root + (root if data[1] < 0 else 0.0)


@pytest.mark.parametrize(
    "function",
    slow_except(
        [zero_dose, out_of_range, distances_to_itself, unused_pole],
        distances_to_itself,
        unused_pole,
    ),
)
def test_structural_zeros_cancel_infinities(function):
    point, data = np.array([1.3, 0.8, 1.0]), np.array([0.0, 0.4, 1.1])

    def plain(x):
        with np.errstate(all="ignore"):
            return x[0] * x[1] if function is unused_pole else function(x, data)

    assert_close(pb.jacfwd(function)(point, data), gradient(plain, point), 1e-9)
    for row, direction in zip(hessian(plain, point), np.eye(3), strict=True):
        slopes, change = pb.jvp(pb.grad(function), (point, data), (direction, None))
        assert_close(slopes, gradient(plain, point), 1e-9)
        assert_close(change, row, 1e-6)


def test_an_infinite_slope_stays_beside_exact_zeros():
    def roots(x):
        return np.array([math.sqrt(x[0]), math.cos(x[1]) + math.sqrt(x[0])])

    assert pb.jacrev(roots)(np.zeros(2)).tolist() == [[math.inf, 0], [math.inf, 0]]


@pytest.mark.parametrize(("count", "are_called"), [(20, False), (2100, True)])
def test_guards_are_inlined_unless_they_are_many(count, are_called):
    products = "".join(f"  %x{k + 1} = fmul double %x{k}, %y\n" for k in range(count))
    signature = f"double @{ENTRY}(double %x0, double %y)"
    derivative = f"define {signature} {{\n{products}  ret double %x{count}\n}}\n"
    hoisted, _ = pipeline.hoist([derivative], "", None, True, host())
    assert calls_guards(pipeline.emit([hoisted], host())[1]) == are_called
