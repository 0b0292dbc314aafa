"""Where Numba's own code has the right value, but a special case that loses a derivative."""

import math

import mpmath as mp
import numpy as np

import probad as pb
from tests.engine.language.differences import assert_gradient, assert_hessian


def test_sinc_at_and_near_zero():
    points = np.array([0.0, 1e-9, -1e-4, 0.3, 0.33, 2.5])
    curvature = pb.hessian(lambda x: np.sinc(x).sum())(points)
    with mp.workdps(40):
        exact = [float(mp.diff(mp.sincpi, x, 2, h=1e-12)) for x in points]
    np.testing.assert_allclose(np.diag(curvature), exact, 1e-13)


def test_interp_on_its_knots():
    knots, heights = np.array([0.0, 1.0, 3.0]), np.array([1.0, 3.0, 2.0])
    value, slopes = pb.value_and_grad(lambda x: np.interp(x, knots, heights).sum())(knots)
    assert value == 6
    np.testing.assert_array_equal(slopes, [2, -0.5, -0.5])


def test_phase_that_starts_at_zero():
    def wave(x):
        phases = (np.arange(3.0) - x[0]) % 1.0
        return np.sin(2 * np.pi * phases).sum() + math.sin(2 * math.pi * (x[1] % 1.0 + x[2] % 1))

    assert_gradient(wave, np.zeros(3))


def test_complex_powers_of_zero_and_to_the_second():
    def powers(x):
        z = complex(x[0], x[1])
        return (z**2 + z**2.0 + (z + 1j) ** (x[2] + 2)).real

    assert_gradient(powers, np.zeros(3))
    assert_hessian(powers, np.zeros(3))


def test_squared_norm_at_the_origin():
    def penalty(x):
        length = np.linalg.norm(x)
        return length**2 + np.linalg.norm(2 * x) ** 2

    np.testing.assert_array_equal(pb.hessian(penalty)(np.zeros(2)), 10 * np.eye(2))


def test_limits_of_integers_are_not_rounded():
    def clipped(x, counts):
        return np.clip(counts, x[0], x[1] * np.ones(3)).sum()

    value, slopes = pb.value_and_grad(clipped)(np.array([0.5, 2.5]), np.array([0, 2, 7]))
    assert value == 5
    np.testing.assert_array_equal(slopes, [1, 1])


def test_single_precision_sum_does_not_stall():
    data = np.array([2.0**24, *[1.0] * 100], np.float32)
    assert pb.grad(lambda a, data: a * data.sum())(1.0, data) == 2**24 + 100


def test_a_boolean_as_a_float():
    assert pb.grad(lambda a, flag: a * float(flag) + a * float(a > 0))(1.5, True) == 2
