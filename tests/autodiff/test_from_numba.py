"""Derivatives called inside the user's own @njit code."""

import math

import numba
import numpy as np
import pytest

import probad as pb
from probad.autodiff.executable import Executable


def cubic(v, scale=2.0):
    if v[0] < 0:
        raise ValueError("negative", v[0])
    total = 0.0
    for x in v:
        total += scale * x**3
    return total


gradient, both, hessian = pb.grad(cubic), pb.value_and_grad(cubic), pb.hessian(cubic)
jacobian = pb.jacobian(lambda x: (math.sin(x), 0.0**x))


@numba.njit
def everything(v, scale):
    return gradient(v), both(v, scale=scale), hessian(v, scale), jacobian(2)


def test_results_match_python_as_sizes_change():
    for v in (np.arange(3.0), np.arange(3.0) + 1, np.arange(50.0), np.arange(2.0)):
        slopes, (value, again), matrix, pair = everything(v, 3)
        np.testing.assert_array_equal(slopes, 6 * v**2)
        np.testing.assert_array_equal(again, 9 * v**2)
        np.testing.assert_array_equal(matrix, np.diag(18 * v))
        assert (value, *pair) == (3 * (v**3).sum(), math.cos(2), 0)


def test_exception_reaches_the_caller():
    everything(np.ones(2), 3)
    with pytest.raises(ValueError, match=r"'negative', .*-1\.0"):
        everything(-np.ones(2), 3)


def test_later_calls_stay_out_of_python(monkeypatch):
    slope = pb.grad(cubic)

    @numba.njit
    def descend(v, steps):
        for _ in range(steps):
            v = v - 0.01 * slope(v[::-1], 1.0)[::-1]
        return v

    expected = descend(np.ones(2), 1)
    monkeypatch.setattr(Executable, "run", None)
    for _ in range(99):
        expected -= 0.03 * expected**2
    np.testing.assert_allclose(descend(np.ones(2), 100), expected, rtol=1e-13)


def test_jitted_caller_can_itself_be_differentiated():
    @numba.njit
    def first_slope(v):
        return gradient(v)[0]

    assert first_slope(np.ones(2)) == 6
    assert pb.grad(first_slope)(np.ones(2)).tolist() == [12, 0]
