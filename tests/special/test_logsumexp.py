import math

import mpmath as mp
import numba
import numpy as np
import pytest
import scipy.special

import probad as pb
from probad.errors import CompileError
from probad.special import logsumexp
from tests.special import exact
from tests.special.reference import assert_derivatives_close, exact_derivatives

inf, nan = math.inf, math.nan
rng = np.random.default_rng(4)
A = rng.normal(0, 3, (2, 3, 4)) + 1000
B = rng.uniform(0, 2, (3, 1))


def assert_close(computed, expected):
    np.testing.assert_allclose(computed, expected, rtol=1e-14, strict=True)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1)])
@pytest.mark.parametrize("b", [None, B, 2])
@pytest.mark.parametrize("keepdims", [False, True])
def test_agrees_with_scipy(axis, b, keepdims):
    assert_close(logsumexp(A, axis, b, keepdims), scipy.special.logsumexp(A, axis, b, keepdims))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (3, None, 3),
        ([], None, -inf),
        ([0, -50], None, math.exp(-50)),
        ([-inf, 2, -inf], None, 2),
        ([-inf, -inf], None, -inf),
        ([inf, 1, inf], None, inf),
        ([1, nan], None, nan),
        ([nan, inf], None, nan),
        ([-50, 0], [1, 1], math.exp(-50)),
        ([inf, 1e4, nan, 2], [0, 0, 0, 1], 2),
        ([1, 2], [0, 0], -inf),
        ([1, 1], [1, -1], -inf),
        ([1, 2], [1, -1], nan),
        ([1, 2], [-1, 1], math.log(math.e**2 - math.e)),
        ([0, 0, 0], [-3, 2, 2], 0),
        ([-inf, -inf], [1, -2], -inf),
        ([1, 2], [1, nan], nan),
        ([1, 2], [inf, 1], inf),
        ([0, 800], [1e300, 1e-300], math.log(1e300)),
    ],
)
def test_special_values(a, b, expected):
    assert_close(logsumexp(a, b=b), float(expected))


def test_an_axis_out_of_range_raises():
    with pytest.raises(np.exceptions.AxisError):
        logsumexp(A, axis=3)


def every_form(a, b, axis):
    return (
        logsumexp(a),
        logsumexp(a, b=b),
        logsumexp(a, axis),
        logsumexp(a, axis=axis, b=b, keepdims=True),
    )


def test_compiled_code_gives_the_same():
    compiled = numba.njit(every_form)
    a = A[:, :, ::2]
    for axis in (0, 1, 2, -3):
        for computed, expected in zip(compiled(a, B, axis), every_form(a, B, axis), strict=True):
            assert_close(computed, expected)
    with pytest.raises(ValueError, match="axis is out of range"):
        compiled(a, B, 3)


def of_array(a):
    return logsumexp(a)


def of_tuple(a):
    return logsumexp((a[0], a[1], a[2]))


def weighted(ab):
    return logsumexp(ab[:3], b=ab[3:])


def derivatives(function, point):
    point = np.array(point, float)
    return (*pb.value_and_grad(function)(point), pb.hessian(function)(point))


@pytest.mark.parametrize("function", [of_array, of_tuple])
def test_derivatives(function):
    for point in [(1, 2, 3), (5, 5, 5), (-300, 0, -40), (1e4, 1e4 - 1, 1e4)]:
        expected = exact_derivatives(exact.logsumexp, point)
        assert_derivatives_close(derivatives(function, point), expected, (1e-14,) * 3)
    expected = math.log(2), [0, 0.5, 0.5], [[0, 0, 0], [0, 0.25, -0.25], [0, -0.25, 0.25]]
    assert_derivatives_close(derivatives(function, (-inf, 0, 0)), expected, (1e-14,) * 3)
    assert pb.grad(function)(np.full(3, -inf)) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    "point", [(1, 2, 3, 0.2, 0.5, 0.3), (1, 2, 9, 1, 2, 0), (1, 2, 9, 3, -0.5, 1e-100)]
)
def test_derivatives_with_weights(point):
    def exactly(*ab):
        return mp.log(mp.fdot(map(mp.exp, ab[:3]), ab[3:]))

    expected = exact_derivatives(exactly, point)
    assert_derivatives_close(derivatives(weighted, point), expected, (1e-13,) * 3)


def test_derivatives_along_an_axis():
    def function(a):
        return logsumexp(a, axis=0, b=B).sum()

    expected = scipy.special.softmax(A[0] - 1000 + np.log(B), axis=0)
    assert_close(pb.grad(function)(A[0] - 1000), expected)


def test_tuples_of_mixed_numbers_and_lists():
    def function(x):
        return logsumexp((0, x)) + logsumexp((x, 0), b=(1, 1.0)) + logsumexp([x, 0.0], axis=0)

    assert_close(pb.grad(function)(0.7), 3 * scipy.special.expit(0.7))


def test_compiled_code_refuses_several_axes():
    with pytest.raises(CompileError, match="axis must be one integer"):
        pb.grad(lambda a: logsumexp(a, axis=(0, 1)))(A[0])
