"""Habits of scientific Python that Numba itself refuses."""

import functools
import itertools
import math
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

import probad as pb
from tests.engine.language.differences import assert_close, assert_gradient, assert_hessian

X = np.array([0.31, -0.22, 0.57])


@dataclass
class Constants:
    gravity: float = 9.81
    unused: object = None


CONSTANTS = Constants(unused=object())


def response(dose, link="logit", full=False):
    if np.isscalar(dose):
        dose = np.array([dose])
    if link == "logit":  # noqa: SIM108
        function = np.tanh
    else:
        function = np.sin
    if full:
        return function(dose), dose
    return function(dose)


def branches_on_types(x):
    return response(x[0])[0] * response(x, "other", full=True)[0].sum() * CONSTANTS.gravity


def accumulates(x):
    """Python's += rebinds a number, and changes an array under all its names."""
    total, horner, unused, kept = 0, x[0], 1.5, []
    for z in x:
        total += np.sin(x * z)
        kept.append(total)
        horner = horner * z + x
        if z > 10:
            unused *= x
    return (kept[0] * horner * unused).sum() + np.sum(unused)


def fills_a_list(x):
    values, table = [0] * 3, [[0] * 2 for _ in range(2)]
    for i in reversed(range(3)):
        values[i] = x[i] * (1 + values[i - 2])
        table[i % 2][0] = table[0][0] * x[i] + values[i]
    total = 0.0
    for value in reversed(values):
        values[0] = total = total * value + x[1]
    return total * table[0][0]


def iterates(x):
    pairs = sum(x[i] * x[j] ** 2 for i, j in itertools.combinations(range(3), 2))
    signs = sum(math.exp(a * x[0] + b * x[1]) for a, b in itertools.product((-1, 1), repeat=2))
    steps = sum(a * b * b for a, b in itertools.pairwise(x.tolist()))
    squares = sum(map(lambda a, b: a * b * x[0], x, tuple(x)))
    pairs *= x[min(range(3), key=lambda i: x[i] * x[0])] + max(x, key=abs)
    signs += max(wave := math.sin(x[0]), 0.1) * wave
    return pairs * signs + steps * squares * any([z > 0 for z in x]) + all(x > 0)  # noqa: C419


def scaled(z, power=1, **options):
    return z**power * options.get("scale", 1.0)


@np.vectorize
def hinge(z, knot):
    return z * knot if z > 0 else knot * knot


@functools.cache
def constant(n):
    return math.sqrt(n)


def uses_libraries(x):
    from math import cos

    import numpy.polynomial.legendre as legendre

    with np.errstate(divide="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        nodes, weights = legendre.leggauss(4)
        if x[0] > 1:
            warnings.warn(f"{x[0]:.2f} is large", stacklevel=1)
            return 0.0
    total = weights @ np.exp(x[0] * nodes) + scaled(x[1], scale=cos(x[2]), power=2) + scaled(x[0])
    return total * hinge(x, x[0]).sum() / constant(2)


def joins(x):
    row, columns = np.r_[0, x[:2], 1.0], np.c_[x, x * x] + np.ones([2, 3]).reshape([3, 2])
    slopes = np.gradient(row * row, [0.0, 1.0, 1.5, 4.0]) + np.gradient(row, 0.5)
    return slopes @ row * columns[1, 1] * np.atleast_1d(x[0])[0]


@pytest.mark.parametrize("function", [branches_on_types, uses_libraries])
def test_gradients(function):
    assert_gradient(function, X)


@pytest.mark.slow
@pytest.mark.parametrize("function", [accumulates, fills_a_list, iterates, joins])
def test_hessians(function):
    assert_gradient(function, X)
    assert_hessian(function, X)


def test_strings_and_formatted_messages():
    def price(a, kind="call"):
        if a > 10:
            raise ValueError("%f is too large" % a)  # noqa: UP031
        if a < 0:
            message = f"{a:.2f} is negative for a {kind!r}"
            raise ValueError(message)
        return a * a if kind == "call" else a

    slope = pb.grad(price)
    assert (slope(3.0), slope(3.0, "put")) == (6, 1)
    with pytest.raises(ValueError, match=r"^-1\.00 is negative for a 'call'"):
        slope(-1.0)


@pytest.mark.slow
def test_a_strict_zip_and_a_changed_dataclass():
    constants = Constants(2.0)
    slopes = pb.grad(lambda x, y: sum(a * b for a, b in zip(x, y, strict=True)) * constants.gravity)
    assert_close(slopes(X, X), 2 * X, 0)
    constants.gravity = 3.0
    assert_close(slopes(X, X), 3 * X, 1e-15)
    with pytest.raises(ValueError, match="different lengths"):
        slopes(X, X[1:])
