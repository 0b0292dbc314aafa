"""Derivatives of the plain Python function, by central differences of the fourth order."""

import re

import numpy as np

import probad as pb

STEP = 2e-4


def along(function, point, direction):
    def at(steps):
        return function(point + steps * STEP * direction)

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * STEP)


def gradient(function, point):
    return np.array([along(function, point, direction) for direction in np.eye(point.size)])


def hessian(function, point):
    return gradient(lambda nearby: gradient(function, nearby), point)


def in_python(function, data):
    def value(point):
        with np.errstate(all="ignore"):
            return function(point.copy(), *(array.copy() for array in data))

    return value


def assert_close(computed, expected, tolerance):
    np.testing.assert_allclose(computed, expected, 0, tolerance * max(1, np.abs(expected).max()))


def assert_gradient(function, point, *data, tolerance=1e-9):
    """The value and the gradient are Python's, and no argument is changed."""
    before = [array.copy() for array in (point, *data)]
    value, slopes = pb.value_and_grad(function)(point, *data)
    for array, original in zip((point, *data), before, strict=True):
        np.testing.assert_array_equal(array, original)
    plain = in_python(function, data)
    assert_close(value, plain(point), tolerance)
    assert_close(slopes, gradient(plain, point), tolerance)


def assert_hessian(function, point, *data, tolerance=1e-6):
    expected = hessian(in_python(function, data), point)
    assert_close(pb.hessian(function)(point, *data), expected, tolerance)


def assert_plain(error):
    """A message has none of Numba's own words, types or names of variables."""
    construct, _, _, *remedy = str(error).splitlines()
    jargon = r"nopython|No implementation|array\(\w+,|Tuple\(|Literal|Function\(|\$|[a-z]\.\d"
    assert not re.search(jargon, " ".join([construct, *remedy]))
