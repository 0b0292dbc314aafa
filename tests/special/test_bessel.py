"""Bessel functions of any order, and their derivatives, against mpmath."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import probad as pb
from probad import special

ORDERS = [0, 1e-9, 0.3, 0.5, 1, 2.5, 7, 21.5, 60.2, 299.9, -0.4, -1, -2.7, -30.5]
ARGUMENTS = [1e-200, 1e-9, 0.02, 0.9, 2.1, 7.7, 21.9, 22.1, 24.9, 25.1, 61, 290, 690, 3000, 1e9]
POINTS = [*itertools.product(ORDERS, ARGUMENTS), (700.5, 460), (460.5, 700), (1e4, 1e9)]


def besselk(v, x, **options):
    """Take the difference of two I for a moderate x, where mpmath's own K is slow."""
    if x > max(150, 3 * abs(v)):
        return mp.besselk(v, x)
    digits = mp.mp.dps
    with mp.workdps(3 * digits + int(x)):
        v += mp.mpf(10) ** -digits * mp.isint(v)
        return (
            mp.pi / 2 * (mp.besseli(-v, x, **options) - mp.besseli(v, x, **options)) / mp.sinpi(v)
        )


EXACT = {"iv": (mp.besseli, 0), "ive": (mp.besseli, -1), "kv": (besselk, 0)}
EXACT |= {"kve": (besselk, 1)}
DEGREES = [(a, total - a) for total in (1, 2, 3) for a in range(total + 1)]


@functools.cache
def unscaled(function, v, x, _digits):
    return function(mp.mpf(v), mp.mpf(x), maxprec=30_000, maxterms=100_000)


def exact(name, v, x):
    function, rate = EXACT[name]
    return unscaled(function, mp.mpf(v), mp.mpf(x), mp.mp.dps) * mp.exp(rate * mp.mpf(x))


def modified(which, v, x):
    if which < 2:
        return special.ive(v, x) if which else special.iv(v, x)
    return special.kve(v, x) if which == 3 else special.kv(v, x)


@pb.vectorize
def values(which, v, x):
    return special.jv(v, x) if which == 4 else modified(which, v, x)


def test_values_of_the_modified_functions():
    for which, name in enumerate(EXACT):
        with mp.workdps(25):
            expected = [float(exact(name, *point)) for point in POINTS]
        assert_allclose(values(which, *np.transpose(POINTS)), expected, 1e-12, 1e-305, err_msg=name)


def test_values_of_the_first_kind():
    """Where it oscillates, the error is relative to the amplitude."""
    zeros = [(v, float(mp.besseljzero(v, k))) for v in (0, 1, 2.5) for k in (1, 7, 30)]
    v, x = np.transpose(
        [*POINTS, *zeros, (2000.5, 1500), (1500, 2000.5), (3.5, 1e200), (-5, -4.2), (4, -30)]
    )
    with mp.workdps(25):
        expected = [
            float(unscaled(mp.besselj, *point, 25).real) for point in zip(v, x, strict=True)
        ]
    amplitude = np.where(abs(x) > abs(v), np.minimum(1, abs(x) ** -0.5), 0)
    found, is_finite = values(4, v, x), np.isfinite(expected)
    np.testing.assert_array_equal(found[~is_finite], np.array(expected)[~is_finite])
    found, expected, amplitude = (np.array(a)[is_finite] for a in (found, expected, amplitude))
    errors = abs(found - expected) / (abs(expected) + amplitude + 1e-290)
    assert errors.max() < 1e-13, (v[is_finite][errors.argmax()], x[is_finite][errors.argmax()])


def test_poles_and_the_ends_of_the_domain():
    orders = [0, 1, 2, 0.5, -1, -2, -0.5, -1.5, 40, math.nan]
    v, x = np.transpose([*itertools.product(orders, [0, -1.5, math.nan])])
    for which, name in enumerate([*EXACT, "jv"]):
        expected = getattr(scipy.special, name)(v, x)
        expected[np.isnan(v)] = math.nan
        if name in ("iv", "ive", "jv"):  # SciPy's are inf of either sign, or NaN
            expected[(x == 0) & (v == -0.5)], expected[(x == 0) & (v == -1.5)] = math.inf, -math.inf
        assert_allclose(values(which, v, x), expected, 1e-13, err_msg=name)
    assert values(np.arange(4), 1.5, math.inf).tolist() == [math.inf, 0, 0, 0]
    assert np.isnan(values(np.arange(5), math.inf, 1.0)).all()
    assert_allclose(values(2, 0.0, 5e-324), float(mp.besselk(0, 5e-324)), 1e-13)


def along(r, s, t, which, point, directions):
    v, x = point + r * directions[0] + s * directions[1] + t * directions[2]
    return modified(which, v, x)


def differences(name, v, x, units):
    """Return the derivatives of each degree, in the given units."""
    with mp.workdps(90):
        step = mp.mpf(10) ** -18

        def at(i, j):
            return exact(name, v + i * step * units[0], x + j * step * units[1])

        def difference(a, b):
            pairs = itertools.product(range(a + 1), range(b + 1))
            signed = (
                (-1) ** (a + b - i - j) * math.comb(a, i) * math.comb(b, j) * at(i, j)
                for i, j in pairs
            )
            return float(mp.fsum(signed) / step ** (a + b))

        return np.array([difference(*degree) for degree in DEGREES])


@pytest.mark.slow
def test_three_derivatives_in_the_order_and_the_argument():
    first = pb.grad(along, 0)
    sweeps = first, pb.grad(first, 1), pb.grad(pb.grad(first, 1), 2)
    points = [*itertools.product([0, 0.3, 2.5, 60.2, -0.4, -2], [1e-3, 0.9, 21.5, 23, 400, 1e7])]
    for (which, name), (v, x) in itertools.product(enumerate(EXACT), [*points, (1.5, 1e-40)]):
        if x > 700 and name in ("iv", "kv"):
            continue
        # The distances over which it changes.
        units = max(1, math.sqrt(x)), x if name.endswith("e") else min(x, 1)
        found = []
        for a, b in DEGREES:
            directions = np.diag(units)[([0] * a + [1] * b + [0, 0])[:3]]
            found.append(sweeps[a + b - 1](0.0, 0.0, 0.0, which, np.array([v, x]), directions))
        expected, floor = differences(name, v, x, units), abs(values(which, v, x))
        assert_allclose(found, expected, 1e-11, 1e-10 * floor, err_msg=f"{name}({v}, {x})")


def of_whole_orders(x):
    ordinary = special.j0(x), special.j1(x), special.jv(2.5, 1 + x * x)
    first = special.i0(x), special.i1(x), special.iv(2, x), special.iv(3, x)
    return np.array(ordinary + first + (special.k0(1 + x * x), special.k1e(1 + x * x)))


@pytest.mark.slow
def test_three_derivatives_at_fixed_orders():
    functions = [
        *(mp.j0, mp.j1, lambda x: mp.besselj(2.5, 1 + x * x)),
        *(functools.partial(mp.besseli, v) for v in range(4)),
        lambda x: besselk(0, 1 + x * x),
        lambda x: besselk(1, 1 + x * x) * mp.exp(1 + x * x),
    ]
    derivative = of_whole_orders
    for order in (1, 2, 3):
        derivative = pb.jacfwd(derivative)
        for x in (0.0, 1e-200, 1e-7, -0.7, 2.404825557695773, 9.0):
            with mp.workdps(30):
                expected = [float(mp.diff(each, x, order).real) for each in functions]
            assert_allclose(derivative(x), expected, 1e-12, 1e-14, err_msg=f"{order} at {x}")


def test_a_matern_kernel_in_a_loop_and_under_a_branch():
    def total(p, distances):
        result = 0.0
        for r in distances:
            z = r / p[1]
            result += z ** p[0] * scipy.special.kv(p[0], z) if r > 0 else 1.0
        return result

    def reference(v, length):
        return sum((r / length) ** v * besselk(v, r / length) for r in (0.25, 2))

    with mp.workdps(20):
        hessian = [float(mp.diff(reference, (1.3, 0.8), (2 - k, k))) for k in (0, 1, 1, 2)]
    found = pb.hessian(total)(np.array([1.3, 0.8]), np.array([0.25, 0, 2]))
    assert_allclose(found.ravel(), hessian, 1e-12)


@pytest.mark.slow
def test_what_is_not_provided_is_refused():
    with pytest.raises(pb.CompileError, match=r"^.*jv"):
        pb.grad(lambda v: special.jv(v, 2.0))(1.5)
    with pytest.raises(pb.CompileError, match="bessel_k"):
        pb.grad(pb.grad(pb.grad(pb.grad(lambda x: special.kv(1.5, x)))))(2.0)
    in_order, in_x = pb.grad(lambda v, x: special.iv(v, x), (0, 1))(2.0, -1.5)
    assert math.isnan(in_order)
    assert_allclose(in_x, scipy.special.ivp(2, -1.5))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["j0", "j1", "k0", "k1", "k0e", "k1e", "iv"])
def test_from_python(name):
    arguments = [[[0.5], [3]]] * (name == "iv") + [[0, 0.3, 11]]
    expected = getattr(scipy.special, name)(*arguments)
    assert_allclose(getattr(special, name)(*arguments), expected, 1e-13)
