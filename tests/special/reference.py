"""Reference values and derivatives from mpmath."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np


def largest_ulp_error(computed, exact_function, *arguments):
    """Return the largest error in ulp. Where the exact result overflows, only inf is right."""
    errors = []
    with mp.workdps(40):
        for value, *point in zip(computed, *arguments, strict=True):
            exact = exact_function(*map(mp.mpf, point))
            if math.isinf(float(exact)):
                errors.append(0.0 if value == float(exact) else math.inf)
            else:
                errors.append(float(abs(mp.mpf(value) - exact) / math.ulp(float(exact))))
    return np.max(errors)


def assert_identical(computed, expected):
    """Assert equality in every entry, the sign of zero included."""
    np.testing.assert_array_equal(computed, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(computed)[numbers], np.signbit(expected)[numbers])


def exact_derivatives(function, point, units=None, digits=400):
    """Return the value, gradient and Hessian, by central differences in high precision.

    `units` are the distances over which the function changes, if not the coordinates' sizes.
    """
    units = [abs(unit) or 1 for unit in units or point]
    with mp.workdps(digits):
        step = mp.mpf(10) ** -min(30, digits // 4)
        point = [mp.mpf(x) for x in point]
        coarse = _differences(function, point, [unit * step for unit in units])
        fine = _differences(function, point, [unit * step / 100 for unit in units])
        # An entry that depends on the step is the residue of an exact zero.
        entries = [
            float(b) if abs(a - b) < 1e-16 * abs(b) else 0.0
            for a, b in zip(coarse, fine, strict=True)
        ]
        size = len(point)
        value = float(function(*point))
    return value, np.array(entries[:size]), np.reshape(entries[size:], (size, size))


def _differences(function, point, steps):
    values = {}

    def moved(*moves):
        counts = tuple(sum(sign for i, sign in moves if i == axis) for axis in axes)
        if counts not in values:
            shifted = (x + count * h for x, count, h in zip(point, counts, steps, strict=True))
            values[counts] = function(*shifted)
        return values[counts]

    axes, signs = range(len(point)), (1, -1)
    gradient = [sum(a * moved((i, a)) for a in signs) / (2 * steps[i]) for i in axes]
    hessian = [
        sum(a * b * moved((i, a), (j, b)) for a in signs for b in signs) / (4 * steps[i] * steps[j])
        for i, j in itertools.product(axes, axes)
    ]
    return gradient + hessian


def unpacked(packed, size):
    """Return the value, gradient and Hessian, from a list that ends with the upper triangle."""
    hessian = np.zeros((size, size))
    hessian[np.triu_indices(size)] = packed[1 + size :]
    return packed[0], np.array(packed[1 : 1 + size]), hessian + np.triu(hessian, 1).T


def assert_derivatives_close(computed, expected, tolerances):
    """Compare with one relative tolerance per order. An overflowed result must not be finite."""
    parts = zip(("value", "gradient", "Hessian"), computed, expected, tolerances, strict=True)
    for name, got, exact, tolerance in parts:
        got, exact = np.ravel(got), np.ravel(exact)
        finite = np.isfinite(exact)
        assert not np.isfinite(got[~finite]).any(), name
        np.testing.assert_allclose(got[finite], exact[finite], tolerance, atol=1e-307, err_msg=name)


def exact_third_derivatives(function, point, units=None, digits=120):
    """Return the array of third derivatives, by forward differences in high precision."""
    units = [abs(unit) or 1 for unit in (point if units is None else units)]
    size = len(point)
    result = np.zeros((size,) * 3)
    with mp.workdps(digits):
        steps = [unit * mp.mpf(10) ** -(digits // 5) for unit in units]

        @functools.cache
        def moved(*axes):
            return function(*(x + axes.count(i) * steps[i] for i, x in enumerate(point)))

        for axes in itertools.combinations_with_replacement(range(size), 3):
            subsets = (each for n in range(4) for each in itertools.combinations(axes, n))
            difference = mp.fsum((-1) ** (3 - len(each)) * moved(*each) for each in subsets)
            for index in itertools.permutations(axes):
                result[index] = difference / mp.fprod(steps[i] for i in axes)
    return result
